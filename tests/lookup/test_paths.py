"""Which object a dotted target names."""

import pytest

import lazypatch
from tests.support import M, plus

pytestmark = pytest.mark.forked


def test_path_through_an_alias_of_a_module(project):
    project.write({"p/__init__.py": "from p import state as mpu", "p/state.py": M})
    lazypatch.around("p.mpu.f", plus(10))
    import p.state

    assert p.state.f() == 11


def test_submodule_wins_over_an_attribute_in_the_dotted_spelling(project):
    project.write({"p/__init__.py": "class m:\n  def f(): return 5", "p/m.py": M})
    lazypatch.around("p.m.f", plus(10))
    import p

    assert p.m.f() == 5
    assert __import__("p.m").m.f() == 11
