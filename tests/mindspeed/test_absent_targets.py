"""Absent names are added, and ``create_dummy`` makes absent modules."""

import importlib
import sys

import pytest

import lazypatch
from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from lazypatch.mindspeed import Patch
from tests.mindspeed.support import CLASS, a_wrapper, apply, register, three
from tests.support import M, two

pytestmark = pytest.mark.forked


@pytest.mark.parametrize("create_dummy", [False, True])
def test_name_that_a_module_lacks_is_added(write, create_dummy):
    write({"m.py": M})
    register("m.added", two, create_dummy=create_dummy)
    register("m.added", a_wrapper)
    register("m.wrapped", a_wrapper, create_dummy=create_dummy)
    apply()
    import m

    assert m.added() == "a(2)"
    with pytest.raises(TypeError, match="'NoneType' object is not callable"):
        m.wrapped()
    manager.remove_patches()
    assert not {"added", "wrapped"} & set(vars(m))


@pytest.mark.parametrize("file", ["m.py", "m/__init__.py"])
def test_name_that_a_class_lacks_is_added_with_create_dummy(write, file):
    write({file: CLASS})
    register("m.C.added", two, create_dummy=True)
    register("m.C.wrapped", a_wrapper, create_dummy=True)
    apply()
    from m import C

    assert C().added() == 2
    with pytest.raises(RuntimeError, match="no exist"):
        C().wrapped()
    assert "m.C" not in sys.modules


def test_absent_modules_are_made(project):
    register("gone.sub.g", three)  # needs the dummy of the next line
    register("gone.sub.f", two, create_dummy=True)
    register("gone.other.h", a_wrapper, create_dummy=True)
    apply()
    import gone.other
    from gone.sub import f, g

    assert (f, g) == (two, three)
    with pytest.raises(TypeError, match="'NoneType' object is not callable"):
        gone.other.h()
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("gone.unnamed")
    manager.remove_patches()
    assert importlib.util.find_spec("gone") is None


@pytest.mark.parametrize("file", ["p.py", "p/__init__.py"])
def test_absent_module_below_a_real_one_is_made(write, file):
    write({file: "REAL = True"})
    register("p.gone.g", three)
    register("p.gone.f", two, create_dummy=True)
    register("p.far.away.f", two, create_dummy=True)
    apply()
    import p.gone
    from p.far.away import f

    assert (p.REAL, p.gone.f, p.gone.g, f) == (True, two, three, two)
    manager.remove_patches()
    assert not {"gone", "far"} & set(vars(p))
    assert not [name for name in sys.modules if name.startswith("p.")]


def test_dummy_survives_a_change_of_its_patch(project):
    register("gone.f", two, create_dummy=True)
    apply()
    import gone

    register("gone.f", three, force_patch=True)
    apply()
    assert sys.modules["gone"] is gone
    assert gone.f is three


def test_create_dummy_counts_in_any_registration(project):
    register("gone.f", a_wrapper)
    register("gone.f", two, create_dummy=True)
    apply()
    assert importlib.import_module("gone").f() == "a(2)"


def test_broken_module_is_not_replaced_by_a_dummy(project):
    project.write({"m.py": "import gone"})
    register("m.f", two, create_dummy=True)
    apply()
    with pytest.raises(ModuleNotFoundError, match="gone"):
        importlib.import_module("m")
    with pytest.raises(ModuleNotFoundError, match="gone"):
        Patch.parse_path("m", "f", True)


def test_name_without_a_dot_is_the_module(write):
    write({"m.py": M})
    register("m")
    register("gone", create_dummy=True)
    apply()
    import gone
    import m

    assert m.f() == 1
    for module in (m, gone):
        patch = manager.patches_info[module.__name__]
        assert (patch.orig_module_name, patch.orig_func_name) == (module.__name__, None)
        assert (patch.orig_module, patch.orig_func) == (module, None)


def test_path_that_names_its_class_twice(write):
    write({"m.py": CLASS})
    register("m.C.C.method", a_wrapper)
    apply()
    import m

    assert m.C().method() == "a(1)"
    assert [(each.target, each.state) for each in lazypatch.patches()] == [
        ("m.C.method", "applied")
    ]
    manager.remove_patches()
    assert m.C().method() == 1


def test_new_on_a_class_that_has_none(write):
    write({"m.py": "class C:\n  def __init__(self, size): self.size = size"})
    register("m.C.__new__", lambda cls, size: size)
    apply()
    import m

    assert m.C(3) == 3
    manager.remove_patches()
    assert m.C(3).size == 3
