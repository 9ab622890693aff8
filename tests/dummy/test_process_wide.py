"""Dummies that every module sees: ``dummy()`` and ``missing="dummy"``."""

import importlib
import importlib.metadata
import importlib.util
import sys

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


def test_patch_makes_the_modules_on_its_path(project):
    patch = lazypatch.replace("apex.norm.fused:layer_norm", two, missing="dummy")
    assert "apex" not in sys.modules
    from apex.norm import fused

    assert (fused.layer_norm, patch.state, lazypatch.verify().ok) == (two, "applied", True)
    with pytest.raises(ModuleNotFoundError):
        import apex.other  # noqa: F401
    patch.undo()
    assert importlib.util.find_spec("apex") is None


def test_absent_submodule_of_a_real_package(project):
    project.write({"p/__init__.py": ""})
    lazypatch.replace("p.gone.f", two, missing="dummy")
    from p.gone import f

    assert f is two


def test_typo_does_not_hide_behind_a_dummy(project):
    project.write({"m.py": M})
    lazypatch.replace("m:ff", two, missing="dummy")
    with pytest.raises(PatchError, match="did you mean 'f'"):
        import m  # noqa: F401


def test_process_wide_dummy(project):
    patch = lazypatch.dummy("gone", version="3.5.0")
    lazypatch.replace("gone.deep.er:f", two)
    lazypatch.around("gone.deep.er:f", plus(10))
    assert (importlib.metadata.version("gone"), "gone" in sys.modules) == ("3.5.0", False)
    import gone.deep.er

    assert (gone.__version__, gone.deep.er.f(), patch.state) == ("3.5.0", 12, "applied")
    assert gone.__spec__.origin == "lazypatch dummy"
    patch.undo()
    assert not [name for name in sys.modules if name.startswith("gone")]
    with pytest.raises(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("gone")
