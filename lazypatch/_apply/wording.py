"""Wording the error of a patch that has failed. Nothing here changes the patch or the cause."""

from lazypatch._errors import PatchConflict, PatchError, Refusal, describe
from lazypatch._layers.stack import Conflict, LayerFailure
from lazypatch._registry import Record


def failure(record: Record, cause: Exception) -> "tuple[PatchError, str]":
    """The error that users see, and the part of its message that says what went wrong."""
    kind, problem, shown_cause = _explain(record, cause)
    reason = f"\nreason for the patch: {record.reason}" if record.reason else ""
    message = f"cannot patch {record.target.text} (from {record.origin}): {problem}{reason}"
    return _new_error(kind, (message,), shown_cause), problem


def repeated_failure(record: Record) -> PatchError:
    """A failed patch's error once more, without the traceback that it got the first time."""
    assert record.error is not None
    return _new_error(type(record.error), record.error.args, record.error.__cause__)


def _explain(
    record: Record, cause: Exception
) -> "tuple[type[PatchError], str, BaseException | None]":
    """The error's class, the problem in words, and the exception to show as its cause."""
    if isinstance(cause, LayerFailure):
        if cause.record is record:
            return _explain(record, cause.cause)
        blame = f"the wrapper from {cause.record.origin} fails on it: {describe(cause.cause)}"
        return PatchError, blame, cause.cause
    if isinstance(cause, Conflict):
        return PatchConflict, str(cause), None
    if isinstance(cause, Refusal):
        return PatchError, str(cause), cause.__cause__
    if isinstance(cause, PatchError) and type(cause) not in (PatchError, PatchConflict):
        return type(cause), str(cause), cause  # the user's own subclass, which their callers catch
    # Another patch has failed in an import for this one. Name the first failure, and not the chain.
    while type(cause) is PatchError and type(cause.__cause__) is PatchError:
        cause = cause.__cause__
    return PatchError, describe(cause), cause


def _new_error(
    kind: "type[PatchError]", args: "tuple[object, ...]", cause: "BaseException | None"
) -> PatchError:
    error = kind.__new__(kind, *args)  # the __init__ of a subclass may take other arguments
    error.__cause__ = cause
    return error
