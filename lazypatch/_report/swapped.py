"""Finding a patch whose function is still in place, but has been given other code.

IPython's ``%autoreload`` does that when the target's file is saved. It does the same when the
patch's own file is saved, and then the patch is as its author wants it.
"""

import os

from lazypatch._cpython import FunctionType
from lazypatch._layers.layer import FIRST_PATCH_TIME
from lazypatch._layers.stack import Stack
from lazypatch._registry import Record
from lazypatch._source.reading import edited_texts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType


def find(record: Record, stack: Stack) -> "str | None":
    for reference, first in (record.first_code or {}).items():
        function = reference()
        if function is not None and function.__code__ is not first and _is_lost(function, first):
            return (
                f"other code has swapped the code of the patch's function {first.co_name}, as "
                "IPython's %autoreload does; register the patch again with a new function, or "
                "exclude the target's module from reloading"
            )
    return None


def _is_lost(function: FunctionType, first: "CodeType") -> bool:
    code = function.__code__
    if code == first or code.co_filename in edited_texts:  # an edit of ours has come or gone
        return False
    if (code.co_code, code.co_names) == (first.co_code, first.co_names):
        if code.co_consts is first.co_consts:  # only its flags or its name have changed
            return False
    # A tracer moves the code to another function, which it keeps as an attribute and calls.
    for held in list(dict.values(vars(function))):
        if type(held) is FunctionType and held.__code__ is first:
            return False
    return code.co_name != first.co_name or not _was_saved_meanwhile(first.co_filename)


def _was_saved_meanwhile(file: str) -> bool:
    try:
        return os.stat(file).st_mtime > FIRST_PATCH_TIME
    except (OSError, ValueError):
        return False
