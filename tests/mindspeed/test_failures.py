"""A registration that fails is named, and the others stay as they were."""

import importlib
import sys

import pytest

import lazypatch
from lazypatch import PatchError
from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from tests.mindspeed.support import CLASS, a_wrapper, apply, register, three
from tests.support import M, two

pytestmark = pytest.mark.forked


def next_line():
    return f"{__file__}:{sys._getframe(1).f_lineno + 1}"


@pytest.mark.parametrize(
    ("name", "error"),
    [("", ValueError), ("m..f", ValueError), ("m:f", ValueError), (two, TypeError)],
)
def test_bad_name_registers_nothing(name, error):
    with pytest.raises(error, match="target"):
        register(name, two)
    assert manager.patches_info == {}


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
