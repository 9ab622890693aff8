"""A dummy is not used if the module is installed, or if a guard says no."""

import importlib
import importlib.metadata
import importlib.util

import pytest

import lazypatch
from tests.support import M

pytestmark = pytest.mark.forked


@pytest.mark.parametrize("visible_to", [None, "user"])
@pytest.mark.parametrize(
    ("installed", "statement", "error"),
    [
        (M, "import real\nassert real.f() == 1", None),
        (M, "import real.sub", "real.sub"),
        ("import lacking", "import real", "lacking"),
        ("import real.part", "import real", "real.part"),
    ],
)
def test_installed_module_is_used_even_if_broken(project, visible_to, installed, statement, error):
    project.write({"real/__init__.py": installed, "user.py": statement})
    patch = lazypatch.dummy("real", visible_to=visible_to)
    if error is None:
        importlib.import_module("user")
        assert patch.state == "skipped"
    else:
        with pytest.raises(ModuleNotFoundError, match=error):
            importlib.import_module("user")


@pytest.mark.parametrize("visible_to", [None, "user"])
def test_guard_turns_a_dummy_off(project, visible_to):
    project.write({"user.py": "import gone"})
    patch = lazypatch.dummy("gone", visible_to=visible_to, when=lambda: False)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("user")
    assert patch.state == "skipped"
