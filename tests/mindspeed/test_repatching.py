"""MindSpeed's ``repatch`` removes every patch, then registers and applies a new set."""

import functools
import importlib

import pytest

import lazypatch
from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from tests.mindspeed.support import a_wrapper, apply, register, three
from tests.support import M, two

pytestmark = pytest.mark.forked

SOURCES = {
    "defined": {"m.py": M},
    "added to a module": {"m.py": ""},
    "added to a dummy": {},
}


@pytest.mark.parametrize("second", [two, three], ids=["same", "different"])
@pytest.mark.parametrize("source", SOURCES)
def test_copies_get_the_second_replacement(write, project, source, second):
    write(SOURCES[source])
    project.write({"u.py": "from m import f", "v.py": "from u import f"})
    register("m.f", two, create_dummy=True)
    apply()
    import u
    import v

    assert u.f is v.f is two
    for _ in range(2):
        manager.remove_patches()
        register("m.f", second, create_dummy=True)
        apply()
        assert importlib.import_module("m").f is u.f is v.f is second
    assert lazypatch.verify().ok


@pytest.mark.parametrize("source", ["added to a module", "added to a dummy"])
def test_copy_of_an_added_name_is_none_in_between(write, project, source):
    write(SOURCES[source])
    project.write({"u.py": "from m import f"})
    register("m.f", two, create_dummy=True)
    apply()
    import u

    manager.remove_patches()
    assert u.f is None
    register("m.f", three)
    register("m.f", a_wrapper)
    apply()
    assert u.f() == "a(3)"


def test_module_that_holds_a_dummy_sees_the_second_set(project):
    project.write({"u.py": "import gone.ops\nfrom gone import ops"})
    register("gone.ops.f", two, create_dummy=True)
    register("gone.ops.dropped", two, create_dummy=True)
    apply()
    import u

    manager.remove_patches()
    register("gone.ops.f", three, create_dummy=True)
    apply()
    assert u.gone.ops.f is u.ops.f is three
    assert not hasattr(u.ops, "dropped")


def test_names_that_share_a_stub_part_ways(project):
    project.write({"u.py": "from gone import f, g"})
    register("gone.f", two, create_dummy=True)
    register("gone.g", two, create_dummy=True)
    apply()
    import u

    manager.remove_patches()
    register("gone.f", three, create_dummy=True)
    register("gone.g", two, create_dummy=True)
    apply()
    assert (u.f, u.g) == (three, two)


def test_feature_that_is_turned_off_leaves_no_copy_in_the_adaptor(write):
    write({"m.py": M, "mindspeed_feature.py": "from m import f"})
    register("m.f", two)
    apply()
    import mindspeed_feature

    assert mindspeed_feature.f is two
    manager.remove_patches()
    apply()
    assert mindspeed_feature.f() == 1


def test_copy_beside_a_partial_wrapper(project):
    source = """
        from m import f

        def scale(factor, function):
            return lambda: factor * function()
    """
    project.write({"m.py": M, "feature.py": source})
    import feature
    import m

    for factor in (10, 20):
        wrapper = functools.partial(feature.scale, factor)
        wrapper.__name__ = "scale_wrapper"
        register("m.f", wrapper)
        apply()
        assert m.f() == feature.f() == factor
        manager.remove_patches()
        assert m.f() == feature.f() == 1
