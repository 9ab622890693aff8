"""lazypatch.mindspeed does what MindSpeed's patch_utils does, without importing its targets."""

import ast
import functools
import importlib
import pathlib
import random
import sys
import types

import pytest

import lazypatch
from lazypatch import PatchError, mindspeed
from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from lazypatch.mindspeed import Patch
from tests.support import ROOT, M, two

pytestmark = pytest.mark.forked

register, apply = manager.register_patch, manager.apply_patches

CLASS = """
    class C:
        def method(self): return 1
        @staticmethod
        def static(): return 1
        @classmethod
        def of_class(cls): return 1
        class Inner:
            def method(self): return 1
"""


def tagging(label, suffix="wrapper"):
    def decorate(function):
        @functools.wraps(function)
        def tagged(*args, **kwargs):
            return f"{label}({function(*args, **kwargs)})"

        return tagged

    decorate.__name__ = f"{label}_{suffix}"
    return decorate


a_wrapper, b_decorator, c_wrapper = tagging("a"), tagging("b", "decorator"), tagging("c")


def three(*args):
    return 3


def next_line():
    return f"{__file__}:{sys._getframe(1).f_lineno + 1}"


@pytest.fixture(params=["loaded", "not loaded"])
def write(request, project):
    """Writes modules. In one of the two runs of a test, also imports them before any patch."""

    def write(files):
        project.write(files)
        for path in files if request.param == "loaded" else ():
            importlib.import_module(path[:-3].removesuffix("/__init__").replace("/", "."))

    return write


# When patches take effect


def test_nothing_happens_before_apply(project):
    project.write({"m.py": M})
    register("m.f", two)
    register("gone.g", two, create_dummy=True)
    import m

    assert m.f() == 1
    assert importlib.util.find_spec("gone") is None
    apply()
    assert m.f is two


def test_apply_imports_no_target(project):
    project.write({"p/__init__.py": "", "p/m.py": M})
    register("p.m.f", two)
    register("p.m.g", a_wrapper, create_dummy=True)
    register("p")
    register("gone.g", two, create_dummy=True)
    apply()
    assert not {"p", "p.m", "gone"} & set(sys.modules)
    from p.m import f

    assert f is two


def test_registration_after_apply_waits_for_the_next(project):
    project.write({"m.py": M})
    register("m.f", a_wrapper)
    apply()
    register("m.f", b_decorator)
    import m

    assert m.f() == "a(1)"
    apply()
    assert m.f() == "b(a(1))"


def test_second_apply_does_only_what_changed(write):
    write({"m.py": M + "\ndef g(): return 1"})
    seen = []

    def counting_wrapper(function):
        seen.append(function.__name__)
        return a_wrapper(function)

    register("m.f", counting_wrapper)
    register("m.g", counting_wrapper)
    apply()
    import m

    f, natives = m.f, lazypatch.patches()
    apply()
    assert lazypatch.patches() == natives
    register("m.g", b_decorator)
    apply()
    assert (m.f, m.f(), m.g(), seen) == (f, "a(1)", "b(a(1))", ["f", "g"])


def test_apply_from_inside_the_target(project):
    project.write({"m.py": "import adaptor\n" + M, "adaptor.py": ADAPTOR})
    import m

    assert (m.f(), m.added) == (2, 5)


ADAPTOR = """
    from lazypatch.mindspeed import MindSpeedPatchesManager as manager
    manager.register_patch("m.f", lambda: 2)
    manager.register_patch("m.added", 5)
    manager.apply_patches()
"""


def test_reload_is_patched_once(write):
    write({"lib.py": M, "m.py": M + "\nfrom lib import f as impl"})
    for name in ("m.f", "m.impl", "m.added"):
        register(name, a_wrapper)
    apply()
    import m

    importlib.reload(m)
    assert (m.f(), m.impl()) == ("a(1)", "a(1)")
    with pytest.raises(RuntimeError, match="no exist"):
        m.added()


def test_apply_works_again_after_uninstall(write):
    write({"m.py": M})
    register("m.f", a_wrapper)
    apply()
    lazypatch.uninstall()
    import m

    assert m.f() == 1
    apply()
    assert m.f() == "a(1)"


LAZY = {
    "p/__init__.py": """
        import importlib
        __all__ = ["f", "C"]
        def __getattr__(name):
            if name not in __all__:
                raise AttributeError(name)
            return getattr(importlib.import_module("p.impl"), name)
    """,
    "p/impl.py": M + "\nclass C:\n    def method(self): return 1",
}


@pytest.mark.parametrize("first", ["p", "p.impl"])
def test_lazy_package(project, first):
    project.write(LAZY)
    import p

    register("p.f", a_wrapper)
    register("p.C.method", a_wrapper)
    register("p.C.added", two, create_dummy=True)
    register("p.added", two)
    apply()
    assert "p.impl" not in sys.modules
    module = importlib.import_module(first)
    assert (module.f(), module.C().method(), module.C().added()) == ("a(1)", "a(1)", 2)
    assert p.added is two


def test_name_that_a_lazy_class_lacks_is_an_error(project):
    project.write(LAZY)
    register("p.C.typo", two)
    apply()
    with pytest.raises(PatchError, match="no exist typo"):
        importlib.import_module("p").C()


def test_script_can_be_a_target(project):
    program = """
        from lazypatch.mindspeed import apply_patch
        def f(): return 1
        apply_patch("__main__.f", lambda: 2)
        print(f())
    """
    assert project.code(program) == "2\n"


# Replacements and wrappers


def test_wrappers_stack_in_order_over_the_replacement_each_once(write):
    write({"m.py": M})
    for new in (a_wrapper, two, b_decorator, a_wrapper):
        register("m.f", new)
    apply()
    import m

    assert m.f() == "b(a(2))"


@pytest.mark.parametrize("new", [two, dict, 0, False, "text", functools.partial(two), sys])
def test_anything_else_replaces(write, new):
    write({"m.py": M})
    register("m.f", new)
    with pytest.raises(RuntimeError, match=r"^the patch of f exist !$"):
        register("m.f", three)
    apply()
    import m

    assert m.f is new


def test_force_patch(write):
    write({"m.py": M, "u.py": "from m import f"})
    register("m.f", two)
    register("m.f", a_wrapper)
    apply()
    register("m.f", three, force_patch=True)
    apply()
    import u

    assert u.f() == "a(3)"


def test_none_installs_a_function_that_raises(write):
    write({"m.py": M + "\ndef g(): return 1"})
    register("m.f")
    register("m.g", a_wrapper)
    register("m.g", None)
    apply()
    import m

    for name in "fg":
        with pytest.raises(RuntimeError, match=rf"^function m\.{name} no exist$"):
            getattr(m, name)(1, key=2)


def test_methods_keep_their_kind(write):
    write({"m.py": CLASS})
    for name in ("method", "static", "of_class", "Inner.method"):
        register(f"m.C.{name}", a_wrapper)
    apply()
    from m import C

    assert {C().method(), C().static(), C.of_class(), C.Inner().method()} == {"a(1)"}


def test_method_of_a_replaced_class(write):
    write({"m.py": CLASS})

    class New:
        def extra(self):
            return 2

    register("m.C", New)
    register("m.C.extra", a_wrapper)
    apply()
    import m

    assert m.C().extra() == "a(2)"


def test_later_of_two_spellings_wins(write):
    write({"p/__init__.py": "from p import state as mpu", "p/state.py": M})
    register("p.state.f", two)
    register("p.mpu.f", three)
    apply()
    import p

    assert p.state.f is three


@pytest.mark.parametrize(
    ("name", "error"),
    [("", ValueError), ("m..f", ValueError), ("m:f", ValueError), (two, TypeError)],
)
def test_bad_name_registers_nothing(name, error):
    with pytest.raises(error, match="target"):
        register(name, two)
    assert manager.patches_info == {}


# Copies


def test_copies_are_rebound_and_restored(write):
    write({"m.py": M, "u.py": "from m import f", "v.py": "from m import f as g", "w.py": M})
    register("m.f", a_wrapper)
    apply()
    import u
    import v
    import w

    assert (u.f(), v.g(), w.f()) == ("a(1)", "a(1)", 1)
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


# What is not there


@pytest.mark.parametrize("create_dummy", [False, True])
def test_name_that_a_module_lacks_is_added(write, create_dummy):
    write({"m.py": M})
    register("m.added", two, create_dummy=create_dummy)
    register("m.added", a_wrapper)
    register("m.wrapped", a_wrapper, create_dummy=create_dummy)
    apply()
    import m

    assert m.added() == "a(2)"
    with pytest.raises(RuntimeError, match=r"function m\.wrapped no exist"):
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


@pytest.mark.parametrize("new", [two, a_wrapper])
def test_name_that_a_class_lacks_is_an_error(write, new):
    write({"m.py": CLASS})
    origin = next_line()
    register("m.C.added", new)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="no exist added of") as caught:
            apply()
            importlib.import_module("m")
        assert origin in str(caught.value)
    manager.remove_patches()
    assert not hasattr(importlib.import_module("m").C, "added")


def test_absent_modules_are_made(project):
    register("gone.sub.g", three)  # needs the dummy of the next line
    register("gone.sub.f", two, create_dummy=True)
    register("gone.other.h", a_wrapper, create_dummy=True)
    apply()
    import gone.other
    from gone.sub import f, g

    assert (f, g) == (two, three)
    with pytest.raises(PatchError, match="not installed"):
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


@pytest.mark.parametrize("name", ["gone", "gone.f", "gone.sub.f"])
def test_absent_package_fails_apply_and_changes_nothing(write, name):
    write({"m.py": M})
    register("m.f", two)
    origin = next_line()
    register(name, two)
    with pytest.raises(ModuleNotFoundError) as caught:
        apply()
    assert caught.value.name == "gone"
    assert origin in str(caught.value)
    assert importlib.import_module("m").f() == 1


def test_absent_submodule_fails_its_parent(project):
    project.write({"p/__init__.py": "", "p/training.py": M})
    register("p.trainign.f", two)
    apply()
    with pytest.raises(PatchError, match="did you mean 'training'") as caught:
        importlib.import_module("p")
    assert not isinstance(caught.value, ImportError)


def test_absent_submodule_of_a_loaded_package_fails_apply(project):
    project.write({"p/__init__.py": M})
    import p

    register("p.f", two)
    register("p.gone.f", two)
    with pytest.raises(ModuleNotFoundError, match="no submodule 'gone'"):
        apply()
    assert p.f() == 1
    del manager.patches_info["p.gone.f"]
    apply()
    assert p.f is two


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


def test_late_failure_leaves_other_patches_on(project):
    project.write({"loaded.py": M, "later.py": M, "bad.py": CLASS})
    import loaded

    for name in ("loaded.f", "later.f", "bad.C.typo"):
        register(name, two)
    apply()
    with pytest.raises(PatchError):
        importlib.import_module("bad")
    assert loaded.f is importlib.import_module("later").f is two


def test_failing_wrapper_names_its_registration(write):
    write({"m.py": M})

    def broken_wrapper(function):
        raise KeyError("cause")

    register("m.f", a_wrapper)
    origin = next_line()
    register("m.f", broken_wrapper)
    with pytest.raises(PatchError, match="KeyError") as caught:
        apply()
        importlib.import_module("m")
    assert origin in str(caught.value)
    manager.remove_wrappers("m.f", "broken_wrapper")
    apply()
    assert importlib.import_module("m").f() == "a(1)"


def test_failed_apply_keeps_what_was_in_force(project):
    project.write({"m.py": M + "\nclass C: pass", "u.py": "from m import f"})
    import u

    register("m.f", two)
    register("m.f", a_wrapper)
    apply()
    register("m.f", three, force_patch=True)
    register("m.C.typo", two)
    with pytest.raises(RuntimeError):
        apply()
    assert u.f() == "a(2)"


def test_reports_name_each_registration(project):
    project.write({"m.py": M})
    first = next_line()
    register("m.f", two)
    second = next_line()
    register("m.f", a_wrapper)
    apply()
    findings = lazypatch.verify().findings
    assert [(each.kind, each.patch.origin) for each in findings] == [
        ("pending", first),
        ("pending", second),
    ]


# Removing


@pytest.mark.parametrize(
    ("names", "left"),
    [("b_decorator", "c(a(2))"), (["a_wrapper", "c_wrapper", "other"], "b(2)"), (None, 2)],
)
def test_remove_wrappers(write, names, left):
    write({"m.py": M})
    for new in (two, a_wrapper, b_decorator, c_wrapper):
        register("m.f", new)
    apply()
    manager.remove_wrappers("m.f", names)
    import m

    assert m.f() == "c(b(a(2)))"
    apply()
    assert m.f() == left


def test_remove_wrappers_checks():
    register("m.f", a_wrapper)
    with pytest.raises(ValueError, match=r"m\.g"):
        manager.remove_wrappers("m.g", None, remove_check=False)
    with pytest.raises(RuntimeError, match=r"removed nothing.*a_wrapper"):
        manager.remove_wrappers("m.f", "wrapper")
    manager.remove_wrappers("m.f", "wrapper", remove_check=False)
    assert manager.patches_info["m.f"].wrappers == [a_wrapper]


def test_remove_patches_restores_and_forgets(write):
    write({"m.py": M})
    register("m.f", two)
    register("m.f", a_wrapper)
    apply()
    manager.remove_patches()
    patch = manager.patches_info["m.f"]
    assert (patch.patch_func, patch.wrappers, patch.is_applied) == (None, [], False)
    apply()
    import m

    assert (m.f(), lazypatch.patches()) == (1, ())
    register("m.f", three)
    apply()
    assert m.f is three


@pytest.mark.parametrize("seed", range(8))
def test_any_history_gives_what_is_registered(project, seed):
    files = {"m.py": M, "lib.py": M, "spec.py": "from lib import f as impl"}
    files |= {f"u{index}.py": "from m import f\nfrom spec import impl" for index in range(8)}
    project.write(files)
    choose = random.Random(seed).choice
    homes = {"m.f": "f", "spec.impl": "impl"}
    in_force = dict.fromkeys(homes, 1)
    for _ in range(150):
        name = choose(list(homes))
        step = choose(["wrap", "wrap", "replace", "unwrap", "import", "apply", "apply", "remove"])
        if step == "wrap":
            register(name, choose([a_wrapper, b_decorator, c_wrapper]))
        elif step == "replace":
            register(name, choose([two, three]), force_patch=True)
        elif step == "unwrap" and name in manager.patches_info:
            manager.remove_wrappers(name, choose(["a_wrapper", "b_decorator"]), False)
        elif step == "import":
            module = importlib.import_module(f"u{choose(range(8))}")
            globals()[homes[name]] = getattr(module, homes[name])  # beside the wrappers
        elif step == "remove":
            manager.remove_patches()
            in_force = dict.fromkeys(homes, 1)
        elif step == "apply":
            apply()
            for name, patch in manager.patches_info.items():
                value = patch.patch_func or (lambda: 1)
                in_force[name] = functools.reduce(lambda f, w: w(f), patch.wrappers, value)()
        for module in filter(
            None, map(sys.modules.get, [__name__, *(file[:-3] for file in files)])
        ):
            for name, last in homes.items():
                if last in vars(module):
                    expected = 1 if module.__name__ == "lib" else in_force[name]
                    assert getattr(module, last)() == expected


# Patch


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


# Functions


def test_get_func_name():
    assert mindspeed.get_func_name("a.b") == "a.b"
    assert mindspeed.get_func_name(random.Random.seed) == "random.Random.seed"


def test_dummy_function_wrapper():
    with pytest.raises(RuntimeError, match=r"^function a\.b no exist$"):
        mindspeed.dummy_function_wrapper("a.b")(1, key=2)


@pytest.mark.parametrize(
    ("files", "is_available"),
    [
        ([], False),
        (["megatron/core/__init__.py"], False),
        (["megatron/training/__init__.py"], True),
        (["megatron/training/arguments.py"], True),
        (["megatron/__init__.py", "megatron/training.py"], True),
    ],
)
def test_is_megatron_training_available(project, files, is_available):
    project.write(dict.fromkeys(files, "raise SystemExit('imported')"))
    assert mindspeed.is_megatron_training_available() is is_available
    assert "megatron" not in sys.modules


@pytest.mark.parametrize("files", [{}, {"megatron/core/__init__.py": ""}])
def test_dummy_is_not_megatron_training(project, files):
    project.write(files)
    register("megatron.training.get_args", two, create_dummy=True)
    apply()
    assert not mindspeed.is_megatron_training_available()
    assert importlib.import_module("megatron.training").get_args is two
    assert not mindspeed.is_megatron_training_available()


def test_apply_patch_replaces_now_whatever_the_name(write):
    write({"m.py": M, "u.py": "from m import f"})
    register("m.f", two)
    apply()
    mindspeed.apply_patch("m.f", three)
    mindspeed.apply_patch("m.f", a_wrapper)
    apply()
    import u

    assert u.f is a_wrapper
    manager.remove_patches()
    assert u.f() == 1


def test_reset_patch_v2(write):
    write({"m.py": M})
    register("m.f", two)
    register("m.f", a_wrapper)
    apply()
    mindspeed.reset_patch_v2("m.f")
    mindspeed.reset_patch_v2("m.unknown")
    register("m.f", b_decorator)
    apply()
    assert importlib.import_module("m").f() == "b(2)"


def test_clear_wrapper_v2(write):
    write({"m.py": M, "u.py": "from m import f"})
    register("m.f", a_wrapper)
    register("m.f", b_decorator)
    apply()
    import m
    import u

    original = lazypatch.original("m.f")
    mindspeed.clear_wrapper_v2("m.f", m.f)
    assert m.f is u.f is original
    assert manager.patches_info["m.f"].wrappers == []
    register("m.f", c_wrapper)
    apply()
    assert (m.f(), u.f()) == ("c(1)", "c(1)")
    register("m.f", two)
    apply()
    assert (m.f(), u.f()) == ("c(2)", "c(2)")
    manager.remove_patches()
    assert m.f is u.f is original


# The module itself


def test_built_on_the_public_api():
    used = set()
    for file in pathlib.Path(mindspeed.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                used |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, (ast.Attribute, ast.alias)):
                used.add(ast.unparse(node))
    names = {name.split(".")[1] for name in used if name.startswith("lazypatch.")}
    assert {"group"} <= names <= {*lazypatch.__all__, "mindspeed"}


def test_migration_page_names_everything():
    page = (ROOT / "docs" / "mindspeed.md").read_text()
    table = page.partition("## The native verbs")[2].partition("\n## ")[0]
    names = [*mindspeed.__all__, *dir(manager), *dir(Patch("m.f", two, False))]
    public = {name for name in names if name[0] != "_"} - {manager.__name__}
    assert {name for name in public if name not in table} == set()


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


MEGATRON = """
    import functools, sys
    from lazypatch.mindspeed import MindSpeedPatchesManager as manager
    from lazypatch.mindspeed import is_megatron_training_available
    import lazypatch

    if sys.argv[1] == "loaded":
        import megatron.core.models.gpt.gpt_layer_specs
    calls = []

    def spy_wrapper(function):
        @functools.wraps(function)
        def spy(*args, **kwargs):
            calls.append(function.__name__)
            return function(*args, **kwargs)
        return spy

    class Norm:
        pass

    core = "megatron.core."
    manager.register_patch(core + "utils.divide", spy_wrapper)
    manager.register_patch(core + "mpu.get_tensor_model_parallel_world_size", lambda: 8)
    manager.register_patch(core + "transformer.TransformerConfig.__post_init__", spy_wrapper)
    manager.register_patch(core + "tensor_parallel.utils.VocabUtility."
                           "vocab_range_from_global_vocab_size", spy_wrapper)
    manager.register_patch(core + "models.gpt.gpt_layer_specs.LNImpl", Norm)
    manager.register_patch(core + "parallel_state.get_ring_group", lambda: "ring")
    manager.register_patch("megatron.training.get_args", lambda: "args", create_dummy=True)
    manager.register_patch("torch_npu.npu_rms_norm", create_dummy=True)
    manager.apply_patches()
    manager.apply_patches()
    assert not is_megatron_training_available()
    assert ("torch" in sys.modules) == ("megatron" in sys.modules) == (sys.argv[1] == "loaded")

    import torch_npu
    from megatron.core import parallel_state, utils
    from megatron.core.models.gpt import gpt_layer_specs
    from megatron.core.tensor_parallel import layers
    from megatron.core.tensor_parallel.utils import VocabUtility
    from megatron.core.transformer import TransformerConfig, torch_norm
    from megatron.training import get_args

    calls.clear()
    TransformerConfig(num_layers=2, hidden_size=8, num_attention_heads=2)
    assert VocabUtility().vocab_range_from_global_vocab_size(100, 1, 4) == (25, 50)
    assert calls == ["__post_init__", "vocab_range_from_global_vocab_size", "divide"], calls
    assert layers.divide is utils.divide
    assert layers.get_tensor_model_parallel_world_size() == 8
    assert gpt_layer_specs.LNImpl is Norm is not torch_norm.WrappedTorchNorm
    assert (parallel_state.get_ring_group(), get_args()) == ("ring", "args")
    assert not is_megatron_training_available()
    assert lazypatch.verify().ok, lazypatch.verify()

    manager.remove_patches()
    calls.clear()
    TransformerConfig(num_layers=2, hidden_size=8, num_attention_heads=2)
    assert layers.divide(6, 3) == 2 and calls == []
    assert gpt_layer_specs.LNImpl is torch_norm.WrappedTorchNorm
    assert not hasattr(parallel_state, "get_ring_group")
    print("done")
"""


@pytest.mark.heavy
@pytest.mark.parametrize("state", ["loaded", "not loaded"])
def test_real_megatron(project, state):
    project.write({"program.py": MEGATRON})
    assert project.python("program.py", state).stdout.endswith("done\n")
