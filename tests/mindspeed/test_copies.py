"""Copies of a patched name are rebound as MindSpeed rebinds them."""

import sys
import types

import pytest

import lazypatch
from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from tests.mindspeed.support import a_wrapper, apply, b_decorator, register
from tests.support import M, two

pytestmark = pytest.mark.forked


def test_copies_are_rebound_and_restored(write):
    write({"m.py": M, "u.py": "from m import f", "v.py": "from m import f as g", "w.py": M})
    was_loaded = "v" in sys.modules
    register("m.f", a_wrapper)
    apply()
    import u
    import v
    import w

    assert (u.f(), v.g(), w.f()) == ("a(1)", 1 if was_loaded else "a(1)", 1)
    manager.remove_patches()
    assert (u.f(), v.g()) == (1, 1)


def test_borrowed_name(write):
    write({"lib.py": M, "m.py": "from lib import f", "u.py": "from lib import f"})
    register("m.f", two)
    apply()
    import lib
    import m
    import u

    assert lib.f is m.f is u.f is two
    manager.remove_patches()
    assert (lib.f(), m.f(), u.f()) == (1, 1, 1)


def test_name_borrowed_under_a_new_name_leaves_the_lender_alone(write):
    write({"lib.py": M, "m.py": "from lib import f as impl", "u.py": "from m import impl"})
    register("m.impl", two)
    register("m.impl", a_wrapper)
    apply()
    import lib
    import m
    import u

    assert (lib.f(), m.impl(), u.impl()) == (1, "a(2)", "a(2)")
    register("m.impl", b_decorator)
    apply()
    assert (lib.f(), m.impl(), u.impl()) == (1, "b(a(2))", "b(a(2))")
    manager.remove_patches()
    assert lib.f is m.impl is u.impl


@pytest.mark.parametrize("remove", [manager.remove_patches, lazypatch.uninstall])
def test_copy_beside_the_wrapper_is_rebound(project, remove):
    feature = "from m import f, f as old\ndef f_wrapper(fn): return lambda: fn() + old()"
    project.write({"m.py": M, "feature.py": feature})
    import feature

    register("m.f", feature.f_wrapper)
    apply()
    assert feature.f() == 2
    remove()
    assert feature.f is feature.old


def test_the_scripts_own_copy_follows_every_change(project):
    project.write({"m.py": M})
    program = """
        from lazypatch.mindspeed import MindSpeedPatchesManager as manager, apply_patch
        def ten_wrapper(fn): return lambda: fn() + 10

        manager.register_patch("m.f", lambda: 2)
        manager.apply_patches()
        from m import f
        manager.register_patch("m.f", ten_wrapper)
        manager.apply_patches()
        print(f())
        manager.remove_patches()
        print(f())

        del f
        manager.register_patch("m.f", lambda: 2)
        manager.apply_patches()
        from m import f
        apply_patch("m.f", lambda: 3)
        print(f())
    """
    assert project.code(program) == "12\n1\n3\n"


def test_replacement_keeps_the_copy_that_it_calls(project):
    project.write({"m.py": M, "feature.py": "from m import f\ndef new(): return f() + 10"})
    import feature
    import m

    register("m.f", feature.new)
    apply()
    assert m.f() == 11


def test_replacement_keeps_its_own_name(project):
    project.write({"m.py": M, "feature.py": "def f(): return 2"})
    import feature
    import m

    register("m.f", feature.f)
    apply()
    register("m.f", a_wrapper)
    apply()
    assert (m.f(), feature.f()) == ("a(2)", 2)
    manager.remove_patches()
    assert (m.f(), feature.f()) == (1, 2)


def test_equal_values_elsewhere_are_not_copies(write):
    write({"m.py": "LIMIT = 1\nf = None", "u.py": "LIMIT = 1\nf = None"})
    register("m.LIMIT", 5)
    register("m.f", two)
    apply()
    import m
    import u

    assert (m.LIMIT, m.f, u.LIMIT, u.f) == (5, two, 1, None)


def test_bystanders_are_not_woken(project):
    class Touchy(types.ModuleType):
        def __getattribute__(self, name):
            raise AssertionError(name)

    project.write({"m.py": M})
    import m

    sys.modules.update(touchy=Touchy("touchy"), blocked=None)
    try:
        register("m.f", two)
        apply()
    finally:
        del sys.modules["touchy"], sys.modules["blocked"]
    assert m.f is two


def test_original_that_a_third_module_has_saved_under_another_name(project):
    helper = "from m import f as plain\ndef twice(): return 2 * plain()"
    project.write({"m.py": M, "helper.py": helper})
    import helper

    register("m.f", lambda: helper.twice())
    apply()
    assert sys.modules["m"].f() == 2


def test_copy_that_was_taken_under_another_name_is_patched_again(project):
    project.write({"m.py": M, "jit.py": "import m\nfuser = m.f", "u.py": "from jit import fuser"})
    register("m.f", two)
    apply()
    import jit
    import u

    manager.remove_patches()
    assert (jit.fuser(), u.fuser()) == (1, 1)
    register("m.f", two)
    register("m.f", a_wrapper)
    apply()
    assert (jit.fuser(), u.fuser()) == ("a(2)", "a(2)")


@pytest.mark.parametrize("names", ["x", "*"])
@pytest.mark.parametrize(("old", "new"), [(None, two), (1, 5), ("a", "b")])
def test_plain_data_that_was_imported(write, old, new, names):
    write(
        {"m.py": f"x = {old!r}", "u.py": f"from m import {names}", "unrelated.py": f"x = {old!r}"}
    )
    register("m.x", new)
    apply()
    import u
    import unrelated

    assert (u.x, unrelated.x) == (new, old)
    manager.remove_patches()
    assert (u.x, unrelated.x) == (old, old)


def test_none_that_a_failed_import_has_left(project):
    project.write({"u.py": "try:\n  from gone import f\nexcept ImportError:\n  f = None"})
    import u

    register("gone.f", two, create_dummy=True)
    apply()
    assert u.f is two
    manager.remove_patches()
    assert u.f is None


def test_module_that_holds_a_method_under_its_name(write):
    write({"m.py": "class C:\n  " + M, "u.py": "from m import C\nf = g = C.f"})
    import u

    register("m.C.f", two)
    apply()
    assert (u.f(), u.g()) == (2, 1)
    manager.remove_patches()
    assert u.f is u.g
