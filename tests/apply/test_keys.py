"""A patch with a ``key`` takes the place of the earlier one with that key on its target."""

import importlib
import sys
from importlib import import_module

import pytest

import lazypatch
from lazypatch import PatchConflict, PatchError
from tests.support import M, kinds, plus, tag, two

pytestmark = pytest.mark.forked


@pytest.mark.parametrize("in_place", [False, True])
def test_it_keeps_the_place_among_the_layers(load, in_place):
    load(M)
    first = lazypatch.wrap("m:f", tag("old"), key="cell", in_place=in_place)
    outer = lazypatch.wrap("m:f", tag("outer"), key="other")
    for label in ("newer", "new"):
        last = lazypatch.wrap("m.f", tag(label), key="cell", in_place=in_place)
    m = import_module("m")
    assert (m.f(), first.state, lazypatch.patches()) == ("outer(new(1))", "undone", (outer, last))
    assert importlib.reload(m).f() == "outer(new(1))" and lazypatch.verify().ok
    last.undo()
    assert m.f() == "outer(1)"


def test_replacement_has_no_conflict_with_itself_and_stays_overridden(load):
    load(M)
    lazypatch.replace("m:f", int, key="cell")
    winner = lazypatch.replace("m:f", str, override=True)
    lazypatch.replace("m:f", two, key="cell")
    assert import_module("m").f is str
    winner.undo()
    assert import_module("m").f is two


def test_other_targets_and_other_keys_are_left_alone(project):
    project.write(
        {
            "m.py": M + "\nclass C: f = staticmethod(f)\nT = {1: f, 2: f}",
            "user.py": "from m import f",
        }
    )
    m, user = import_module("m"), import_module("user")
    one, other = m.C(), m.C()
    targets = ("m:f", "user:f", "m:T[1]", "m:T[2]", (one, "f"), (other, "f"))
    for target in targets * 2:
        lazypatch.around(target, plus(1), key="cell")
    assert [each() for each in (m.f, user.f, m.T[1], m.T[2], one.f, other.f)] == [2, 3, 2, 2, 2, 2]
    assert len(lazypatch.patches()) == len(targets)


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("targets", [("p:f", "p.core:f"), ("p.core:f", "p:f")])
@pytest.mark.parametrize("verb", ["around", "replace"])
def test_other_spellings(project, targets, verb, is_loaded):
    project.write({"p/__init__.py": "from p.core import f", "p/core.py": M})
    if is_loaded:
        import_module("p")
    payloads = (plus(10), plus(1)) if verb == "around" else (int, two)
    for target, payload in zip(targets, payloads, strict=True):
        last = getattr(lazypatch, verb)(target, payload, key="cell")
    assert (import_module("p").f(), lazypatch.patches(), kinds()) == (2, (last,), [])
    live = getattr(lazypatch, verb)((sys.modules["p"], "f"), payloads[1], key="cell")
    assert (sys.modules["p"].f(), lazypatch.patches()) == (2, (live,))


def test_earlier_patch_stays_if_the_new_one_fails(project):
    project.write({"m.py": M})
    m, first = import_module("m"), lazypatch.around("m:f", plus(1), key="cell")
    with pytest.raises(PatchError):
        lazypatch.wrap("m:f", lambda f: 1 / 0, key="cell")
    with pytest.raises(PatchError):
        lazypatch.edit("m:f", "gone", "2", key="cell")
    assert (m.f(), lazypatch.patches()) == (2, (first,))
    lazypatch.around("m:f", plus(5), key="cell", when=lambda: False)
    assert m.f() == 1


def test_failed_patch_gives_way(project):
    project.write({"m.py": M})
    lazypatch.wrap("m:f", lambda f: None, key="cell")
    with pytest.raises(PatchError):
        import_module("m")
    lazypatch.replace("m:f", two, key="cell")
    assert (import_module("m").f(), kinds()) == (2, [])


def test_edit(load):
    load(M)
    for new in ("return 10", "return 20", "return 20"):
        lazypatch.edit("m:f", "return 1", new, key="cell")
    assert (import_module("m").f(), len(lazypatch.patches()), kinds()) == (20, 1, [])


def test_verbs_for_modules(project):
    project.write({"m.py": M, "p/a.py": ""})
    seen = []
    for _ in range(3):
        lazypatch.on_import("m", seen.append, key="cell")
        lazypatch.on_import("p.*", seen.append, key="cell")
        lazypatch.dummy("gone", key="cell")
        lazypatch.redirect("old", "m", key="cell")
        modules = [import_module(name) for name in ("old", "p.a", "gone")]
        assert [each.state for each in lazypatch.patches()] == ["applied"] * 4
    seen.clear()
    list(map(importlib.reload, modules[:2]))
    assert seen == modules[:2]


def test_conflict_with_the_same_line_offers_a_key():
    with pytest.raises(PatchConflict, match="give it a key="):
        for _ in range(2):
            lazypatch.replace("m:f", two)
    lazypatch.replace("m:g", two)
    with pytest.raises(PatchConflict, match=r"should win$"):
        lazypatch.replace("m:g", int)


def test_bad_key():
    with pytest.raises(TypeError, match="key= takes a string"):
        lazypatch.replace("m:f", two, key=1)
    with pytest.raises(TypeError, match="no option 'key'"):
        lazypatch.group("g", key="cell")
