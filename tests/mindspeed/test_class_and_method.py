"""A method patch goes on the class that the patches before it have left there."""

import importlib

import pytest

from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from tests.mindspeed.support import a_wrapper, apply, register

pytestmark = pytest.mark.forked

FILES = {
    "p/__init__.py": "from p.core import Layer\nfrom p import core as short",
    "p/core.py": """
        class Layer:
            def run(self): return "old"
    """,
    "user.py": "from p.core import Layer",
}
FEATURE = """
    import p.core

    class Fused(p.core.Layer):
        def run(self): return f"fused({super().run()})"
"""

spellings = pytest.mark.parametrize("path", ["p.core.Layer", "p.Layer", "user.Layer"])


def run(self):
    return "new"


@pytest.fixture
def fused(project):
    project.write({**FILES, "feature.py": FEATURE})
    import feature
    import user  # noqa: F401

    return feature.Fused


@spellings
@pytest.mark.parametrize("apply_between", [False, True])
@pytest.mark.parametrize(("new", "result"), [(run, "new"), (a_wrapper, "a(old)")])
def test_method_first_patches_the_original_class(fused, path, apply_between, new, result):
    register(f"{path}.run", new)
    if apply_between:
        apply()
    register("p.core.Layer", fused)
    apply()
    import user

    assert user.Layer().run() == f"fused({result})"
    manager.remove_patches()
    assert (user.Layer().run(), fused().run()) == ("old", "fused(old)")


@spellings
@pytest.mark.parametrize("apply_between", [False, True])
@pytest.mark.parametrize(("new", "result"), [(run, "new"), (a_wrapper, "a(fused(old))")])
def test_class_first_patches_the_replacement(fused, path, apply_between, new, result):
    register("p.core.Layer", fused)
    if apply_between:
        apply()
    register(f"{path}.run", new)
    apply()
    import user

    assert (user.Layer().run(), fused.__base__().run()) == (result, "old")
    manager.remove_patches()
    assert (user.Layer().run(), fused().run()) == ("old", "fused(old)")


@pytest.mark.parametrize("method_first", [True, False])
@pytest.mark.parametrize("class_path", ["p.core.Layer", "p.Layer"])
@pytest.mark.parametrize("method_path", ["p.core.Layer", "p.Layer", "p.short.Layer"])
def test_order_decides_whether_or_not_the_class_is_loaded(
    write, method_path, class_path, method_first
):
    class Unrelated:
        def run(self):
            return "unrelated"

    write(FILES)
    patches = [(f"{method_path}.run", a_wrapper), (class_path, Unrelated)]
    for patch in patches if method_first else reversed(patches):
        register(*patch)
    apply()
    assert importlib.import_module("user").Layer is Unrelated
    original = manager.patches_info[class_path].orig_func
    expected = ("a(old)", "unrelated") if method_first else ("old", "a(unrelated)")
    assert (original().run(), Unrelated().run()) == expected


@spellings
def test_method_first_again_after_remove_patches(fused, path):
    for _ in range(2):
        register(f"{path}.run", a_wrapper)
        register("p.core.Layer", fused)
        apply()
        assert fused().run() == "fused(a(old))"
        manager.remove_patches()


@spellings
def test_method_patch_survives_when_the_class_patch_is_turned_off(fused, path):
    register("p.core.Layer", fused)
    register(f"{path}.run", run)
    apply()
    manager.remove_patches()
    register(f"{path}.run", run)
    apply()
    import user

    assert (user.Layer().run(), fused().run()) == ("new", "fused(new)")
