"""``remove_wrappers`` and ``remove_patches``."""

import pytest

import lazypatch
from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from tests.mindspeed.support import a_wrapper, apply, b_decorator, c_wrapper, register, three
from tests.support import M, two

pytestmark = pytest.mark.forked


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
