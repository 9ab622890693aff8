"""Wording a failure."""

import os

from lazypatch import _cpython
from lazypatch._errors import PatchConflict, PatchError
from lazypatch._registry import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import TracebackType

_PRIVATE_FILES = os.path.join(os.path.dirname(__file__), "_")


class Refusal(Exception):
    """Why something cannot be done, from code that does not know which patch wanted it."""


class LayerFailure(Exception):
    """A layer of a stack could not be built."""

    def __init__(self, record: Record, cause: Exception) -> None:
        self.record = record
        self.cause = cause


def failure(record: Record, cause: Exception) -> PatchError:
    """The error that users see."""
    if isinstance(cause, LayerFailure):
        if cause.record is record:
            return failure(record, cause.cause)
        blame = f"the wrapper from {cause.record.origin} fails on it: {describe(cause.cause)}"
        return _error(PatchError, record, blame, cause.cause)
    if isinstance(cause, Conflict):
        return _error(PatchConflict, record, str(cause), None)
    if isinstance(cause, Refusal):
        return _error(PatchError, record, str(cause), cause.__cause__)
    if isinstance(cause, PatchError) and type(cause) not in (PatchError, PatchConflict):
        return _error(type(cause), record, str(cause), cause)  # its callers catch that class
    return _error(PatchError, record, describe(cause), cause)


class Conflict(Refusal):
    def __init__(self, rival: Record) -> None:
        reason = f" ({rival.reason})" if rival.reason else ""
        super().__init__(
            f"it is also replaced at {rival.origin}{reason}; "
            "pass override=True to the later patch if that one should win"
        )


def describe(error: BaseException) -> str:
    text = str(error)
    if isinstance(error, Refusal):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def suggest(name: str, candidates: "Iterable[object]") -> str:
    """A question that offers the nearest candidate, or nothing if none is near."""
    try:
        from difflib import get_close_matches
    except ImportError:  # the failure is inside one of the modules that difflib needs
        return ""
    names = {item.lower(): item for item in candidates if type(item) is str and item != name}
    matches = get_close_matches(name.lower(), names, n=1)
    return f"; did you mean {names[matches[0]]!r}?" if matches else ""


def without_machinery(traceback: "TracebackType | None") -> "TracebackType | None":
    """The same traceback without lazypatch's and importlib's frames."""
    kept = []
    while traceback is not None:
        file = traceback.tb_frame.f_code.co_filename
        if not file.startswith((_PRIVATE_FILES, _cpython.IMPORTLIB_FILE[:-1])):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        traceback = type(entry)(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def _error(
    kind: type[PatchError], record: Record, problem: str, cause: BaseException | None
) -> PatchError:
    reason = f"\nreason for the patch: {record.reason}" if record.reason else ""
    record.problem = problem
    message = f"cannot patch {record.target.text} (from {record.origin}): {problem}{reason}"
    error = kind.__new__(kind, message)  # a subclass may take other arguments
    if cause is not None:
        cause.__traceback__ = without_machinery(cause.__traceback__)
    error.__cause__ = cause
    return error
