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


@pytest.mark.forked
@pytest.mark.parametrize("name", ["lazy_import", "member_descriptor"])
def test_class_with_the_name_of_a_built_in_type(project, name):
    project.write({"m.py": f"class {name}: pass\nx = {name}()\nclass C:\n  x = x\nc = C()"})
    lazypatch.replace("m:x", 5)
    lazypatch.replace("m:c.x", 6)
    import m

    assert (m.x, m.c.x) == (5, 6)
