"""The layers on one attribute: their order, conflicts, and what gets stored."""

import pytest

import lazypatch
from lazypatch import PatchConflict, PatchError
from tests.layers.support import CLASSES
from tests.support import M, plus, tag, two

pytestmark = pytest.mark.forked


def test_replacement_lies_under_wrappers_in_their_order(load):
    load(M)
    lazypatch.wrap("m:f", tag("outer"), order=1)
    lazypatch.wrap("m.f", tag("first"))
    lazypatch.wrap("m:f", tag("second"))
    lazypatch.replace("m:f", two)
    import m

    assert m.f() == "outer(second(first(2)))"
    assert lazypatch.original("m:f")() == 1
    assert [patch.state for patch in lazypatch.patches("m")] == ["applied"] * 4


def test_second_replacement_names_both_origins(load):
    load(M)
    first = lazypatch.replace("m:f", two)
    with pytest.raises(PatchConflict) as caught:
        lazypatch.replace("m.f", lambda: 3)
    assert first.origin in str(caught.value)
    assert str(caught.value).count(__file__) == 2
    assert lazypatch.patches() == (first,)
    override = lazypatch.replace("m:f", lambda: 3, override=True)
    import m

    assert m.f() == 3
    override.undo()
    assert m.f is two


def test_skipped_replacement_does_not_conflict(load):
    load(M)
    skipped = lazypatch.replace("m:f", lambda: 3, when=lambda: False)
    lazypatch.replace("m:f", two)
    import m

    assert (m.f, skipped.state) == (two, "skipped")


def test_same_wrapper_counts_once(load):
    load(M)
    wrapper = plus(10)
    first, _ = lazypatch.around("m:f", wrapper), lazypatch.around("m.f", wrapper)
    import m

    assert m.f() == 11
    first.undo()
    assert m.f() == 11


def test_values_are_stored_without_a_proxy(load):
    load("LIMIT = 1\n" + M)
    lazypatch.replace("m:LIMIT", None)
    lazypatch.wrap("m:f", lambda function: two)
    import m

    assert m.LIMIT is None
    assert m.f is two


def test_added_name_is_absent_again(load):
    load(CLASSES)
    with lazypatch.group("added", missing="add") as added:
        lazypatch.replace("m:g", two)
        lazypatch.replace("m:Base.g", two)
        lazypatch.around("m:g", plus(10))
    import m

    assert (m.g(), m.Base().g()) == (12, 2)
    with pytest.raises(PatchError, match="no original"):
        lazypatch.original("m:g")
    added.undo()
    assert "g" not in vars(m)
    assert "g" not in vars(m.Base)
