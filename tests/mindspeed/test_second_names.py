"""Targets that are a second name for an object, as after ``Impl = Kernel``."""

import importlib

import pytest

import lazypatch
from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from tests.mindspeed.support import a_wrapper, apply, register, three
from tests.support import M, two

pytestmark = pytest.mark.forked

CHOICES = ["from lib import f\nimpl = f", "from lib import f as impl"]


@pytest.mark.parametrize("loaded", [(), ("m",), ("rival",), ("m", "rival")], ids=str)
@pytest.mark.parametrize("choice", CHOICES, ids=["assigned", "imported"])
def test_loaded_module_that_made_the_same_choice_follows(project, choice, loaded):
    project.write({"lib.py": M, "m.py": choice, "rival.py": choice})
    for name in loaded:
        importlib.import_module(name)
    register("m.impl", two)
    apply()
    import lib
    import m
    import rival

    # As in MindSpeed, a module that loads later takes the name from lib, which is not patched.
    assert (lib.f(), m.impl(), rival.impl()) == (1, 2, 2 if "rival" in loaded else 1)
    manager.remove_patches()
    assert m.impl is rival.impl is lib.f


def test_other_choices_stay(write):
    write(
        {
            "lib.py": M + "\ndef g(): return 5",
            "other_object.py": "from lib import g as impl",
            "other_name.py": "from lib import f as backend",
            "m.py": CHOICES[0],
        }
    )
    import other_name
    import other_object

    register("m.impl", two)
    apply()
    import m

    assert (m.impl(), m.f(), other_object.impl(), other_name.backend()) == (2, 1, 5, 1)


@pytest.fixture
def stubbed(project):
    """``m.impl`` is a second name for a stub, which is also the replacement of two patches."""
    project.write(
        {
            "stubs.py": "def stub(): return 0",
            "m.py": "from gone import f, g\nimpl = f\nother = g",
            "u.py": "from m import impl, other",
        }
    )
    from stubs import stub

    def register_stubs():
        register("gone.f", stub, create_dummy=True)
        register("gone.g", stub, create_dummy=True)
        apply()

    register_stubs()
    return register_stubs


@pytest.mark.parametrize("first", ["stubs", "m", "u"])
@pytest.mark.parametrize(("new", "result"), [(two, 2), (a_wrapper, "a(0)")])
def test_second_name_for_a_stub(stubbed, first, new, result):
    importlib.import_module(first)
    register("m.impl", new)
    apply()
    import gone
    import m
    import u

    assert m.impl() == u.impl() == result
    assert gone.f() == gone.g() == m.f() == m.other() == u.other() == 0
    assert lazypatch.verify().ok


@pytest.mark.parametrize("second", [two, three], ids=["same", "different"])
def test_second_name_for_a_stub_is_patched_again(stubbed, second):
    import m
    import u

    register("m.impl", two)
    apply()
    manager.remove_patches()
    stubbed()
    register("m.impl", second)
    apply()
    assert m.impl is u.impl is second
    assert m.f() == m.other() == u.other() == 0
