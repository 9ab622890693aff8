"""The functions beside the manager, such as ``apply_patch``."""

import importlib
import random
import sys

import pytest

import lazypatch
from lazypatch import mindspeed
from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from tests.mindspeed.support import a_wrapper, apply, b_decorator, c_wrapper, register, three
from tests.support import M, two

pytestmark = pytest.mark.forked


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
