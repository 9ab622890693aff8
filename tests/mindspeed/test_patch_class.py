"""The attributes and methods of ``Patch``."""

import sys

import pytest

from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from lazypatch.mindspeed import Patch
from tests.mindspeed.support import CLASS, a_wrapper, apply, b_decorator, c_wrapper, register
from tests.support import M, two

pytestmark = pytest.mark.forked


def test_patch_attributes(write):
    write({"m.py": CLASS})
    patch = Patch("m.C.method", two, False)
    patch.set_patch_func(a_wrapper)
    assert (patch.orig_module_name, patch.orig_func_name) == ("m.C", "method")
    assert (patch.patch_func, patch.patch_func_id, patch.wrappers) == (two, id(two), [a_wrapper])
    assert patch.orig_module is patch.orig_func is patch.final_patch_func is None
    assert not patch.is_applied
    patch.apply_patch()
    assert patch.is_applied
    original = patch.orig_func
    from m import C

    assert (patch.orig_module, patch.final_patch_func) == (C, C.method)
    assert (original(C()), C().method(), patch.orig_func_id) == (1, "a(2)", id(original))
    assert manager.patches_info == {}
    patch.remove_patch()
    assert C.method is patch.orig_func is original
    assert patch.patch_func is patch.final_patch_func is None
    assert (patch.wrappers, patch.is_applied) == ([a_wrapper], False)


def test_wrappers_can_be_assigned(write):
    write({"m.py": M})
    register("m.f", a_wrapper)
    register("m.f", b_decorator)
    apply()
    manager.patches_info["m.f"].wrappers = [b_decorator, a_wrapper, lambda f: c_wrapper(f)]
    apply()
    import m

    assert m.f() == "c(a(b(1)))"


def test_parse_path(project):
    project.write({"p/__init__.py": "from p.m import C", "p/m.py": CLASS})
    owner, value = Patch.parse_path("p.m.C", "method", False)
    m = sys.modules["p.m"]
    assert (owner, value) == (m.C, m.C.method)
    assert Patch.parse_path("p.C.Inner", "method", True) == (m.C.Inner, m.C.Inner.method)
    assert Patch.parse_path("p.m", "C", False) == (m, m.C)
    assert Patch.parse_path("p.m", None, False) == Patch.parse_path("p.m", "x", False) == (m, None)
    with pytest.raises(RuntimeError, match="no exist x of"):
        Patch.parse_path("p.m.C", "x", False)
    with pytest.raises(RuntimeError, match="function x no exist"):
        Patch.parse_path("p.m.C", "x", True)[1]()
    for path in ("gone.sub", "p.gone"):
        with pytest.raises(ModuleNotFoundError):
            Patch.parse_path(path, "f", False)
        assert Patch.parse_path(path, "f", True) == (sys.modules[path], None)
