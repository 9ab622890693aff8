"""The settings, strategies and checks that the fuzz tests share."""

import importlib.util
import os
import sys

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from lazypatch import PatchError
from lazypatch._cli import options

EXAMPLES = 10_000 if os.environ.get("LONG_TESTS") else 150
fuzz = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


def joined(*pieces):
    """Text that is near the grammar: its pieces in any order, with any character between."""
    piece = st.one_of(*[st.sampled_from(pieces)] * 4, st.characters())
    return st.lists(piece, max_size=8).map("".join)


def patch_set(name):
    return f"import lazypatch\nlazypatch.replace('target_{name}:f', 1)"


def assert_is_clear(error):
    assert type(error) in (ValueError, TypeError, PatchError, options.UsageError)
    assert 10 < len(str(error)) < 3000


SETS = {"one.py": "one", "./one.py": "one", "set_two": "two", "a b/é.py": "three"}
SET_FILES = {"one.py": "one", "set_two.py": "two", "a b/é.py": "three"}
near_sets = joined(*SETS, ",", ".", "/", ".py", " ", "~", "-", ":", "\\", "x" * 300, "\udcff")


def names_only_our_files(item):
    """Loading a set runs it, so a generated name must not hit anything else by chance."""
    top = item.partition(".")[0]
    if os.path.isdir(item):  # it stands for the diffs below it
        return not os.path.relpath(item).startswith("..")
    if os.path.isfile(item):
        return os.path.relpath(item) in SET_FILES
    is_taken = top in sys.modules or (top.isidentifier() and importlib.util.find_spec(top))
    return top in ("one", "set_two") or not is_taken
