"""Generated values of ``LAZYPATCH``."""

import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import lazypatch
from lazypatch import PatchError
from tests.system.fuzz.support import SETS, fuzz, names_only_our_files, near_sets

pytestmark = pytest.mark.forked


def loaded_sets():
    return [patch.target[len("target_") : -len(":f")] for patch in lazypatch.patches()]


blanks = st.sampled_from(["", " ", "\t", " \n"])


@fuzz
@given(items=st.lists(st.tuples(blanks, st.sampled_from([*SETS, ""]), blanks), max_size=6))
def test_variable_loads_each_set_once_and_in_order(sets, monkeypatch, items):
    monkeypatch.setenv("LAZYPATCH", ",".join(map("".join, items)))
    try:
        lazypatch.install()
        assert loaded_sets() == list(dict.fromkeys(SETS[item] for _, item, _ in items if item))
    finally:
        lazypatch.uninstall()


@fuzz
@given(text=near_sets.filter(lambda text: not re.search("[\0\ud800-\udc7f\udd00-\udfff]", text)))
def test_variable_loads_all_or_names_the_bad_item(sets, monkeypatch, text):
    items = [item.strip() for item in text.split(",") if item.strip()]
    assume(all(map(names_only_our_files, items)))
    monkeypatch.setenv("LAZYPATCH", text)
    try:
        lazypatch.install()
    except PatchError as error:
        assert "named in LAZYPATCH" in str(error)
        assert any(item in str(error) or repr(item) in str(error) for item in items)
        assert loaded_sets() == []
    else:
        assert bool(loaded_sets()) == bool(items)
    finally:
        lazypatch.uninstall()
