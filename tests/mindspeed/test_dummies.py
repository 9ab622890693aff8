"""A dummy is an ordinary entry in ``sys.modules``, and holds only what patches put there."""

import importlib
import importlib.util
import sys

import pytest

import lazypatch
from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from tests.mindspeed.support import apply, register, three
from tests.support import two

pytestmark = pytest.mark.forked


@pytest.mark.parametrize(
    "statement",
    [
        "from gone import other",
        "from gone.ops import other",
        "from gone.other import f",
        "import gone.ops.other",
    ],
)
def test_guarded_import_of_an_unpatched_name_falls_back(project, statement):
    guarded = f"try:\n    {statement}\n    HAVE = True\nexcept ImportError:\n    HAVE = False"
    project.write({"u.py": guarded})
    register("gone.ops.f", two, create_dummy=True)
    apply()
    assert importlib.import_module("u").HAVE is False


def test_dummy_below_a_real_package_has_only_patched_names(write):
    write({"p/__init__.py": ""})
    register("p.gone.f", two, create_dummy=True)
    apply()
    import p.gone

    assert [name for name in dir(p.gone) if not name.startswith("__")] == ["f"]
    assert not hasattr(p.gone, "other")


def test_name_is_absent_until_a_later_patch_adds_it(project):
    register("gone.f", two, create_dummy=True)
    apply()
    import gone

    assert not hasattr(gone, "g")
    register("gone.g", three)
    apply()
    assert gone.g is three


@pytest.fixture(params=["imported", "never imported"])
def hidden(request, project):
    """The dummy ``gone``, after the adaptor has deleted it to hide it from other libraries."""
    register("gone.ops.f", two, create_dummy=True)
    register("gone.g", two, create_dummy=True)
    apply()
    if request.param == "imported":
        importlib.import_module("gone.ops")
    return sys.modules.pop("gone")


def test_deleted_dummy_is_not_found(hidden):
    assert importlib.util.find_spec("gone") is None
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("gone")


def test_deleted_dummy_keeps_its_patches_and_submodules(hidden):
    from gone.ops import f

    assert f is hidden.g is hidden.ops.f is two
    assert "gone" not in sys.modules


def test_unrelated_work_does_not_bring_a_deleted_dummy_back(hidden):
    register("elsewhere.f", two, create_dummy=True)
    apply()
    lazypatch.verify()
    assert importlib.util.find_spec("gone") is None


def test_deleted_dummy_can_be_removed_and_made_again(hidden):
    manager.remove_patches()
    assert not {"gone", "gone.ops"} & set(sys.modules)
    register("gone.ops.f", three, create_dummy=True)
    apply()
    import gone.ops

    assert gone.ops.f is three
    del sys.modules["gone"]
    assert importlib.util.find_spec("gone") is None
