"""Calling a function, the *judge*, at the end of a process, however it ends.

An exit handler is enough only for an orderly end. A forked worker ends with ``os._exit``, and
uvicorn's workers raise SIGTERM once they have shut down. multiprocessing ends a pool's workers and
its daemons with SIGTERM. A handler for that signal would not do: in Python none runs during a call
to C, and then the worker would not end at all. So the parent first *asks* with another signal,
which does no harm if it goes unheard; see ``workers``.
"""

import _imp
import _io
import os
import sys

from lazypatch._cpython import modules_being_imported
from lazypatch._hints import TYPE_CHECKING, Callable, NoReturn

if TYPE_CHECKING:
    import signal as _signal
else:  # a bare interpreter has only this part
    import _signal

QUESTION = getattr(_signal, "SIGURG", None)  # a process ignores it by default
_exit_at_once = os._exit


class _End:
    # Is told whether the end is orderly. Returns whether the exit status may stay as it is.
    judge: "Callable[[bool], bool]"
    status: object = None  # the exit status that the launched program has asked for
    judged_in = 0  # the process in which the judge has been called; a fork has an end of its own
    is_passed = is_answering = False


def watch(judge: "Callable[[bool], bool]") -> None:
    """The exit handler is that of ``_patch``, which calls ``end_in_order``."""
    _End.judge = judge
    exit_at_once, raise_at_once = os._exit, _signal.raise_signal

    def _exit(status: int) -> "NoReturn":
        """Exit to the system with specified status, without normal exit processing."""
        is_passed = status.__index__() != 0  # a program's own failure is kept
        try:
            is_passed = _judge_once(is_orderly=False) or is_passed
        finally:
            exit_at_once(status if is_passed else 1)

    def raise_signal(signalnum: int, /) -> None:
        """Send a signal to the executing process."""
        try:
            if signalnum == _signal.SIGTERM and _signal.getsignal(signalnum) == _signal.SIG_DFL:
                _judge_once(is_orderly=False)
        finally:
            raise_at_once(signalnum)

    for module, function in ((os, _exit), (_signal, raise_signal)):
        function.__module__, function.__qualname__ = module.__name__, function.__name__  # pickle
        setattr(module, function.__name__, function)
    if (
        sys.modules.get("signal")
        and vars(sys.modules["signal"]).get("raise_signal") is raise_at_once
    ):
        vars(sys.modules["signal"])["raise_signal"] = raise_signal


def listen(answer: "Callable[[], None]") -> None:
    """Have a worker call ``answer`` when its parent asks. The parent asks until it has."""

    def handle(*_: object) -> None:
        # The signal comes between any two lines, where a patch or a module may be half ready.
        is_loading = any(name.startswith("lazypatch") for name in modules_being_imported())
        if not (
            _End.is_answering or _End.judged_in == os.getpid() or _imp.lock_held() or is_loading
        ):
            _End.is_answering = True
            try:
                answer()
            except Exception:  # the worker's own code must not get this. It is asked again.
                pass
            finally:
                _End.is_answering = False

    try:
        if QUESTION is not None and _signal.getsignal(QUESTION) == _signal.SIG_DFL:
            _signal.signal(QUESTION, handle)
    except ValueError:  # this is not the main thread
        pass


def note_status(code: object) -> None:
    _End.status = code


def end_in_order() -> None:
    if not _judge_once(is_orderly=True):
        if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            status = _End.status  # a program's own failure is kept
            _end_with(status % 256 or 1 if isinstance(status, int) else 1)


def _judge_once(is_orderly: bool) -> bool:
    if _End.judged_in != os.getpid():
        _End.judged_in = os.getpid()
        _End.is_passed = _End.judge(is_orderly)
    return _End.is_passed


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
