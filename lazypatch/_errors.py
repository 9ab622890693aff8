"""The exceptions, and the pieces from which their messages are made.

Neither public exception is an ImportError or an AttributeError. Libraries catch those around
optional imports and attributes, and a failed patch must not be swallowed there.
"""

import _warnings
import sys

from lazypatch._cpython import IMPORTLIB_FILE, is_loaded_and_running, is_private_file, namespace
from lazypatch._hints import Callable, Iterable, TracebackType


class PatchError(Exception):
    """A patch cannot be put in force."""

    __module__ = "lazypatch"


class PatchConflict(PatchError):
    """Two patches replace or redirect the same target."""

    __module__ = "lazypatch"


class Refusal(Exception):
    """Why something cannot be done, from code that does not know which patch wanted it.

    Users never see one: ``_engine/turn.py`` turns it into a PatchError that names the patch.
    """

    def in_full(self) -> str:
        """For ``lazypatch check``, whose message need not fit a screen."""
        return str(self)


class Conflict(Refusal):
    """Users get a PatchConflict for this one."""


class Missing(Refusal):
    """The target is not there, which ``missing="skip"`` excuses.

    Saying so well means searching for similar names. So the words may come from a function, which
    is called only if they are needed.
    """

    def __init__(self, problem: "str | Callable[[], str]") -> None:
        self._problem = problem

    def __str__(self) -> str:
        return self._problem if isinstance(self._problem, str) else self._problem()


class Needless(Exception):
    """There is nothing for a patch to do, so it is skipped. The message says why."""


class NotYet(Refusal):
    """Something that a patch needs cannot be imported until ``module`` has finished executing."""

    def __init__(self, module: str, needed: str = "an import that it needs") -> None:
        super().__init__(f"{needed} fails while {module} is still executing")
        self.module = module


class ImportBanned(BaseException):
    """Stops a look-up that was about to import ``file``. No ``except Exception`` catches it."""

    def __init__(self, file: "str | None") -> None:
        self.file = file


def running_module_blamed_by(error: BaseException) -> "str | None":
    """The half-run module in which this error, or one that led to it, has missed a name."""
    cause: BaseException | None = error
    seen = set()
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        name = None
        if isinstance(cause, AttributeError):
            name = namespace(cause.obj).get("__name__")
            if is_loaded_and_running(f"{name}.{cause.name}"):  # not yet bound in its package
                return f"{name}.{cause.name}"
        elif isinstance(cause, ImportError):
            name = cause.name
        if is_loaded_and_running(name):
            return name
        cause = cause.__cause__ or cause.__context__
    return None


class UsingLibraries:
    """Around lazypatch's own use of a library, such as ``packaging``, while it applies a patch.

    Any import can be the one that has made the patch due, even that of a module which the library
    needs. If the library trips over such a half-run module, the patch waits for it.
    """

    def __init__(self, purpose: str = "an import that it needs") -> None:
        self._purpose = purpose

    def __enter__(self) -> None:
        return None

    def __exit__(self, error_type: object, error: "BaseException | None", _: object) -> None:
        blamed = running_module_blamed_by(error) if isinstance(error, Exception) else None
        if blamed is not None:
            raise NotYet(blamed, self._purpose) from error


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


def is_slip(typed: str, meant: str) -> bool:
    """Whether one slip of the hand makes the first name of the second, as in ``colors``.

    Packages are often named after others, as ujson, httpx and psycopg2 are. So another first
    letter, one more at the end, or a digit is no slip.
    """
    if typed[:1] != meant[:1] or typed.startswith(meant) or abs(len(typed) - len(meant)) > 1:
        return False
    start = next((i for i, each in enumerate(typed) if each != meant[i : i + 1]), len(typed))
    one, other = typed[start:], meant[start:]
    if len(meant.rpartition(".")[2]) < 4 or one[:1].isdigit() or other[:1].isdigit():
        return False
    is_swap = one[1::-1] + one[2:] == other
    return is_swap or one == other[1:] or one[1:] in (other, other[1:])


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
