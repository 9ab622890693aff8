"""Calling a function, the *judge*, once at the end of a process, however it ends.

An exit handler is enough only for an orderly end. Under ``--strict`` we hear of two more: a forked
worker ends with ``os._exit``, and uvicorn's workers raise SIGTERM once they have shut down.
"""

import _io
import atexit
import os
import sys

from lazypatch import _cpython
from lazypatch._hints import TYPE_CHECKING, Callable, NoReturn

if TYPE_CHECKING:
    import signal as _signal
else:  # a bare interpreter has only this part
    import _signal

_exit_at_once, _raise_at_once = os._exit, _signal.raise_signal


class _End:
    # Is told whether the end is orderly. Returns whether the exit status may stay as it is.
    judge: "Callable[[bool], bool]"
    status: object = None  # the exit status that the program last asked for
    judged_in = 0  # the process in which the judge has been called; a fork has an end of its own
    is_passed = False


def watch_orderly_end(judge: "Callable[[bool], bool]") -> None:
    _End.judge = judge
    atexit.register(_end_in_order)  # the first to register runs last


def watch_other_ends() -> None:
    os._exit = _exit_without_handlers
    if _cpython.is_starting():
        # An exit handler is not told the exit status. The launcher sees the SystemExit go by, but
        # here Python runs the program itself, so only sys.exit() can tell us.
        sys.exit = _exit if sys.exit.__module__ == "sys" else sys.exit
    for module in filter(None, map(sys.modules.get, ("_signal", "signal"))):
        vars(module)["raise_signal"] = _raise_signal


def note_status(code: object) -> None:
    _End.status = code


def _exit(status: object = None, /) -> "NoReturn":
    """Exit the interpreter by raising SystemExit(status)."""
    note_status(status)
    raise SystemExit if status is None else SystemExit(status)


def _exit_without_handlers(status: int) -> "NoReturn":
    """Exit to the system with specified status, without normal exit processing."""
    is_passed = status.__index__() != 0  # a program's own failure is kept
    try:
        is_passed = _judge_once(is_orderly=False) or is_passed
    finally:
        _exit_at_once(status if is_passed else 1)


def _raise_signal(signalnum: int, /) -> None:
    """Send a signal to the executing process."""
    try:
        if signalnum == _signal.SIGTERM and _signal.getsignal(signalnum) == _signal.SIG_DFL:
            _judge_once(is_orderly=False)
    finally:
        _raise_at_once(signalnum)


def _judge_once(is_orderly: bool) -> bool:
    if _End.judged_in != os.getpid():
        _End.is_passed, _End.judged_in = False, os.getpid()
        _End.is_passed = _End.judge(is_orderly)
    return _End.is_passed


def _end_in_order() -> None:
    is_passed = False
    try:
        is_passed = _judge_once(is_orderly=True)
    finally:
        if not is_passed and not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            status = _End.status  # a program's own failure is kept
            _end_with(status % 256 or 1 if isinstance(status, int) else 1)


def _end_with(status: int) -> None:
    """Make the process end with this status, which an exit handler has no plain way to do.

    ``os._exit`` would cut Python's shutdown short, and files would lose their buffers. So the C
    library is told to call ``_exit(status)`` after that shutdown.
    """
    flush = _flusher()
    flush()  # the free-threaded build may close a file before the buffer that lies over it
    try:
        import ctypes

        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)
    except (AttributeError, ImportError, OSError, TypeError):
        vars(sys)["_lazypatch_last"] = _LastObject(status, flush)


def _flusher() -> "Callable[[], None]":
    """A function that flushes all open files. It needs no global, since those may be gone."""
    import gc

    objects, is_file_type, kind_of = gc.get_objects, _io._IOBase.__subclasscheck__, type

    def flush() -> None:
        for value in objects():
            try:
                if is_file_type(kind_of(value)):
                    value.flush()
            except:  # noqa: E722 (it is closed, say)
                pass

    return flush


class _LastObject:
    """Ends the process when ``sys`` is cleared, which comes after all other modules."""

    def __init__(self, status: int, flush: "Callable[[], None]") -> None:
        self._status, self._flush, self._exit = status, flush, _exit_at_once

    def __del__(self) -> None:
        self._flush()
        self._exit(self._status)
