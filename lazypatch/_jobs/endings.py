"""Calling a function, the *judge*, at the end of a process, however it ends.

An exit handler is enough only for an orderly end. A forked worker ends with ``os._exit``, a program
can call ``os.exec``, and uvicorn's workers raise SIGTERM once they have shut down. ``asking`` sees
to those that multiprocessing terminates.
"""

import os
import sys

from lazypatch._hints import TYPE_CHECKING, Any, Callable, NoReturn
from lazypatch._registry import load

if TYPE_CHECKING:
    import signal as _signal
else:  # a bare interpreter has only this part
    import _signal

exit_at_once = os._exit  # Python's own


class _End:
    # Is told whether the end is orderly. Returns whether the exit status may stay as it is.
    judge: "Callable[[bool], bool]"
    status: object = None  # the exit status that the launched program has asked for
    judged_in = 0  # the process in which the judge has been called; a fork has an end of its own
    is_passed = False
    replaced: "list[tuple[object, Any, object]]" = []  # noqa: RUF012 (module, ours and the old)


def watch(judge: "Callable[[bool], bool]", before_exec: "Callable[[], None]") -> None:
    """The exit handler is that of ``_patch``, which calls ``end_in_order``."""
    _End.judge = judge
    exit_next, raise_at_once = os._exit, _signal.raise_signal

    def _exit(status: int) -> "NoReturn":
        """Exit to the system with specified status, without normal exit processing."""
        is_passed = status.__index__() != 0  # a program's own failure is kept
        try:
            is_passed = _judge_once(is_orderly=False) or is_passed
        finally:
            exit_next(status if is_passed else 1)

    def raise_signal(signalnum: int, /) -> None:
        """Send a signal to the executing process."""
        try:
            if signalnum == _signal.SIGTERM and _signal.getsignal(signalnum) == _signal.SIG_DFL:
                _judge_once(is_orderly=False)
        finally:
            raise_at_once(signalnum)

    def announcing(real: "Any") -> "Any":
        def execute(*args: object, **kwargs: object) -> object:
            before_exec()
            return real(*args, **kwargs)

        execute.__name__, execute.__doc__ = real.__name__, real.__doc__
        return execute

    ours = [(os, _exit), (os, announcing(os.execv)), (os, announcing(os.execve))]
    for module, function in (*ours, (_signal, raise_signal)):
        function.__module__, function.__qualname__ = module.__name__, function.__name__  # pickle
        _End.replaced.append((module, function, getattr(module, function.__name__)))
        setattr(module, function.__name__, function)
    if (
        sys.modules.get("signal")
        and vars(sys.modules["signal"]).get("raise_signal") is raise_at_once
    ):
        vars(sys.modules["signal"])["raise_signal"] = raise_signal


def note_status(code: object) -> None:
    _End.status = code


def end_in_order() -> None:
    is_passed = _judge_once(is_orderly=True)
    for module, ours, old in _End.replaced:  # they would keep all of lazypatch alive to the last
        if getattr(module, ours.__name__) is ours:
            setattr(module, ours.__name__, old)
    if not is_passed:
        if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            status = _End.status  # a program's own failure is kept
            try:
                end_with = load("lazypatch._jobs.status:end_with")
            except ImportError:  # the program has left the process unable to import
                end_with = exit_at_once
            status = status if isinstance(status, int) else 1
            end_with((status % 256 if os.name == "posix" else status) or 1)


def is_judged() -> bool:
    return _End.judged_in == os.getpid()


def _judge_once(is_orderly: bool) -> bool:
    if not is_judged():
        _End.judged_in = os.getpid()
        _End.is_passed = _End.judge(is_orderly)
    return _End.is_passed
