"""Giving a process another exit status from an exit handler, without cutting its shutdown short."""

import _io
import sys

from lazypatch._hints import Callable
from lazypatch._jobs.endings import exit_at_once


def end_with(status: int) -> None:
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
        self._status, self._flush, self._exit = status, flush, exit_at_once

    def __del__(self) -> None:
        self._flush()
        self._exit(self._status)
