"""An interrupt inside user code leaves no attribute half patched and no lock held."""

import _imp
import importlib
import sys
import threading

import pytest

import lazypatch
from lazypatch import PatchError, ref
from tests.support import M, plus, tag, two

pytestmark = [
    pytest.mark.forked,
    pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit, RecursionError]),
]

FILES = {
    "m.py": M + "\ndef g(): return 1\nclass A:\n    def f(self): return 1\nclass B(A): pass",
    "u.py": "from m import f, g",
    "other.py": M,
    "trap.py": """
        kind = None

        def recurse():  # CPython 3.13.0 has no limit for a function that takes *args
            recurse()

        def spring(*args):
            if kind is RecursionError:
                recurse()
            if kind is not None:
                raise kind

        def decorator(function):
            spring()
            return lambda *args: f"trap({function(*args)})"
    """,
    "r.py": "import trap\ntrap.spring()\ndef new(): return 2",
}
PLACES = {
    "decorator": lambda trap: lazypatch.wrap("m:f", trap.decorator),
    "early decorator": lambda trap: lazypatch.wrap("m:f", trap.decorator, early=True),
    "callback": lambda trap: lazypatch.on_import("m", trap.spring),
    "ref": lambda trap: lazypatch.replace("m:f", ref("r:new")),
    "when": lambda trap: lazypatch.replace("m:f", two, when=lambda: not trap.spring()),
}
WHEN_LOADED = [place for place in PLACES if "early" not in place]


@pytest.fixture
def trap(project):
    project.write(FILES)
    return importlib.import_module("trap")


def interrupted(trap, kind, action):
    """An Exception must come out as a PatchError, and any other interrupt unchanged."""
    trap.kind = kind
    with pytest.raises(PatchError if issubclass(kind, Exception) else kind) as caught:
        action()
    trap.kind = None
    assert isinstance(caught.value.__cause__ or caught.value, kind)
    assert_nothing_is_locked()


def assert_nothing_is_locked():
    def work():
        sys.modules.pop("other", None)
        with lazypatch.replace("other:f", two):
            results.append(importlib.import_module("other").f())

    results = []
    assert not _imp.lock_held()
    assert not any(lock() and lock().count for lock in importlib._bootstrap._module_locks.values())
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(30)
    assert results == [2]


@pytest.mark.parametrize("place", WHEN_LOADED)
def test_interrupted_call_registers_nothing(trap, kind, place):
    import m
    import u

    older = lazypatch.wrap("m:f", tag("older"), order=1)
    before = dict(vars(m)), dict(vars(u))
    interrupted(trap, kind, lambda: PLACES[place](trap))
    assert (vars(m), vars(u)) == before
    assert lazypatch.patches() == (older,)
    assert PLACES[place](trap).state == "applied"


@pytest.mark.parametrize("place", WHEN_LOADED)
def test_interrupted_group_leaves_none_of_its_patches(trap, kind, place):
    import m
    import u

    def register():
        with lazypatch.group("all or nothing"):
            lazypatch.around("m:g", plus(10))
            PLACES[place](trap)

    before = dict(vars(m)), dict(vars(u))
    interrupted(trap, kind, register)
    assert (vars(m), vars(u)) == before
    lazypatch.around("m:g", plus(100))
    assert u.g() == 101  # the group has ended, so a new patch reaches copies at once


@pytest.mark.parametrize("place", PLACES)
def test_interrupted_import_can_be_tried_again(trap, kind, place):
    lazypatch.around("m:g", plus(10))
    patch = PLACES[place](trap)
    lazypatch.around("m:g", plus(100), order=1)
    interrupted(trap, kind, lambda: importlib.import_module("u"))
    assert "m" not in sys.modules
    assert "applied" not in [patch.state for patch in lazypatch.patches()]
    if kind is RecursionError:  # a failed patch fails each later import
        patch.undo()
    import u

    assert u.g() == 111
    assert {patch.state for patch in lazypatch.patches()} == {"applied"}


@pytest.mark.parametrize("place", PLACES)
def test_interrupted_reload_is_mended_by_the_next(trap, kind, place):
    lazypatch.around("m:g", plus(10))
    patch = PLACES[place](trap)
    import m
    import u

    sys.modules.pop("r", None)
    interrupted(trap, kind, lambda: importlib.reload(m))
    patch.undo()
    importlib.reload(m)
    assert (m.f(), u.f(), m.g(), u.g()) == (1, 1, 11, 11)
    lazypatch.uninstall()
    assert (m.g(), u.g()) == (1, 1)


def test_interrupted_rebuild_under_a_new_layer(trap, kind):
    import m
    import u

    outer = lazypatch.wrap("m:f", trap.decorator)
    interrupted(trap, kind, lambda: lazypatch.replace("m:f", two))
    assert m.f() == u.f() == "trap(1)"
    assert (lazypatch.patches(), outer.state) == ((outer,), "applied")


def test_interrupted_undo_is_done_or_not_done(trap, kind):
    import m
    import u

    inner = lazypatch.replace("m:f", two)
    outer = lazypatch.wrap("m:f", trap.decorator)
    interrupted(trap, kind, inner.undo)
    assert m.f is u.f
    outcomes = [("applied", "applied", "trap(2)"), ("undone", "failed", 1)]
    assert (inner.state, outer.state, m.f()) in outcomes
    lazypatch.uninstall()
    assert m.f() == u.f() == 1


def test_interrupted_undo_of_a_group_can_be_finished(trap, kind):
    import m
    import u

    with lazypatch.group("two targets") as group:
        lazypatch.replace("m:f", two)
        lazypatch.around("m:g", plus(10))
    lazypatch.wrap("m:f", trap.decorator)
    interrupted(trap, kind, group.undo)
    assert m.f is u.f and m.g is u.g
    assert m.g() == {"applied": 11, "undone": 1}[group.patches[1].state]
    group.undo()
    assert m.f() == u.f() in ("trap(1)", 1)
    assert m.g() == u.g() == 1


def test_interrupted_rebuild_of_an_inherited_method(trap, kind):
    import m

    heir = lazypatch.wrap("m:B.f", trap.decorator)
    interrupted(trap, kind, lambda: lazypatch.replace("m:A.f", two))
    assert (m.A().f(), lazypatch.patches()) == (1, (heir,))
    if kind is RecursionError:  # the older decorator raises on the restored method too
        assert (m.B().f(), heir.state) == (1, "failed")
        assert [finding.kind for finding in lazypatch.verify().findings] == ["failed"]
    else:
        assert (m.B().f(), heir.state) == ("trap(1)", "applied")


def test_interrupted_failure_callback_leaves_the_group_undone(trap, kind):
    import m
    import u

    trap.kind = kind
    with pytest.raises(kind), lazypatch.group("falls", on_failure=trap.spring):
        lazypatch.around("m:g", plus(10))
        lazypatch.replace("m:misspelt", two)
    assert_nothing_is_locked()
    assert m.g() == u.g() == 1


def test_interrupted_patch_set_leaves_nothing_and_loads_again(project, trap, kind):
    source = "import lazypatch, trap\nlazypatch.replace('m:g', lambda: 2)\ntrap.spring()"
    project.write({"patches.py": source})
    import m
    import u

    trap.kind = kind
    with pytest.raises(KeyboardInterrupt if kind is KeyboardInterrupt else PatchError):
        lazypatch.install(project.root / "patches.py")
    assert_nothing_is_locked()
    assert (m.g(), u.g(), lazypatch.patches()) == (1, 1, ())
    trap.kind = None
    lazypatch.install(project.root / "patches.py")
    assert m.g() == u.g() == 2
