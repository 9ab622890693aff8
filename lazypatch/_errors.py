"""The exceptions, and the pieces from which their messages are made.

Neither public exception is an ImportError or an AttributeError. Libraries catch those around
optional imports and attributes, and a failed patch must not be swallowed there.
"""

import _warnings
import sys

from lazypatch._cpython import IMPORTLIB_FILE, is_private_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import TracebackType


class PatchError(Exception):
    """A patch cannot be put in force."""

    __module__ = "lazypatch"


class PatchConflict(PatchError):
    """Two patches replace the same target."""

    __module__ = "lazypatch"


class Refusal(Exception):
    """Why something cannot be done, from code that does not know which patch wanted it.

    Users never see one: ``_apply/wording.py`` turns it into a PatchError that names the patch.
    """


class NotYet(Refusal):
    """Something that a patch needs cannot be imported until ``module`` has finished executing."""

    def __init__(self, module: str) -> None:
        super().__init__(f"an import that it needs fails while {module} is still executing")
        self.module = module


def describe(error: BaseException) -> str:
    text = str(error)
    if isinstance(error, Refusal):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def suggest(name: str, candidates: "Iterable[object]") -> str:
    """A "did you mean" to end a message with, or nothing if no candidate is near."""
    try:
        from difflib import get_close_matches
    except (AttributeError, ImportError):  # one of the modules that difflib needs is half run
        return ""
    names = {item.lower(): item for item in candidates if type(item) is str and item != name}
    matches = get_close_matches(name.lower(), names, n=1)
    return f"; did you mean {names[matches[0]]!r}?" if matches else ""


def warn(message: str) -> None:
    """The warning names the line of the user's code that has led to it."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and is_private_file(frame.f_code.co_filename):
        frame, level = frame.f_back, level + 1
    _warnings.warn(f"lazypatch: {message}", RuntimeWarning, level)


def locations(traceback: "TracebackType | None") -> "tuple[str, str]":
    """The ``file:line`` at which a traceback starts, and the one that raised. Both may be empty."""
    places = []
    while traceback is not None:
        places.append(f"{traceback.tb_frame.f_code.co_filename}:{traceback.tb_lineno}")
        traceback = traceback.tb_next
    return (places[0], places[-1]) if places else ("", "")


def without_machinery(traceback: "TracebackType | None") -> "TracebackType | None":
    """A copy of the traceback without lazypatch's and importlib's frames."""
    kept = []
    while traceback is not None:
        file = traceback.tb_frame.f_code.co_filename
        if not (is_private_file(file) or file.startswith(IMPORTLIB_FILE[:-1])):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        traceback = type(entry)(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback
