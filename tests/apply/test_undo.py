"""Undo takes off its own patch and nothing else."""

from unittest import mock

import pytest

import lazypatch
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2), (0, 2, 1)])
def test_undo_in_any_order_is_exact(load, order):
    load(M + "\nkept = [f]")
    patches = [
        lazypatch.replace("m:f", two, early=False),
        lazypatch.around("m:f", plus(10), early=False),
        lazypatch.around("m:f", plus(100), early=False),
    ]
    import m

    expected = 112
    for index in order:
        patches[index].undo()
        expected -= (1, 10, 100)[index]
        assert (m.f(), patches[index].state) == (expected, "undone")
    assert m.f is m.kept[0]
    assert lazypatch.patches() == ()


def test_undo_leaves_a_foreign_value(project):
    project.write({"m.py": M})
    import m

    patch = lazypatch.around("m:f", plus(10))
    m.f = two
    patch.undo()
    assert m.f is two


def test_undone_wrapper_that_is_still_held_passes_through(project):
    project.write({"m.py": M})
    import m

    patch = lazypatch.around("m:f", plus(10))
    with mock.patch("m.f"):
        patch.undo()
    assert m.f() == 1


@pytest.mark.parametrize("foreign", [None, len])
def test_undo_leaves_a_foreign_value_on_an_instance(project, foreign):
    instance = type("C", (), {"f": two})()
    patch = lazypatch.around((instance, "f"), plus(10))
    instance.f = foreign
    patch.undo()
    assert vars(instance) == {"f": foreign}


@pytest.mark.parametrize("at_exit", ["int", "lazypatch.uninstall"])
def test_undo_from_a_finalizer_is_quiet_at_the_very_end(project, at_exit):
    program = f"""
        import atexit, lazypatch, colorsys
        class Owner:
            patch = lazypatch.replace("colorsys:hls_to_rgb", print)
            def __del__(self): self.patch.undo()
        owner = Owner()
        atexit.register({at_exit})
    """
    project.write({"program.py": program})
    assert project.python("program.py").stderr == ""
