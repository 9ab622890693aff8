"""``--strict`` and ``--report``: the verdict at the end of a process."""

import atexit
import os
import sys

from lazypatch import _cpython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


class _Verdict:
    """What this process is to do at its end."""

    is_arranged = is_strict = False
    status: object = None  # the exit status that the program last asked for
    report_file = ""
    pid = 0  # of the process that asked for the report; a fork must not overwrite it


def arrange(is_strict: bool, report_file: str) -> None:
    _Verdict.is_strict |= is_strict
    _Verdict.report_file = report_file or _Verdict.report_file
    _Verdict.pid = os.getpid()
    if not _Verdict.is_arranged:
        _Verdict.is_arranged = True
        atexit.register(_give_verdict)  # the first to register runs last
    if is_strict and sys.exit.__module__ == "sys" and _cpython.is_starting():
        # An exit handler is not told the exit status. The launcher sees the SystemExit go by, but
        # here Python runs the program itself, so only sys.exit() can tell us.
        sys.exit = _exit


def note_status(code: object) -> None:
    _Verdict.status = code


def _exit(status: object = None, /) -> "NoReturn":
    """Exit the interpreter by raising SystemExit(status)."""
    note_status(status)
    raise SystemExit if status is None else SystemExit(status)


def _give_verdict() -> None:
    is_passed = False
    try:
        from lazypatch._report import checks

        report = checks.verify()
        if _Verdict.is_strict and not report.ok:
            sys.stderr.write(f"lazypatch: --strict: not every patch is in force\n{report}\n")
        is_passed = _write(report.to_dict()) and (report.ok or not _Verdict.is_strict)
    finally:
        if not is_passed and not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            status = _Verdict.status  # a program's own failure is kept
            _end_with(status % 256 or 1 if isinstance(status, int) else 1)


def _end_with(status: int) -> None:
    """Make the process end with this status, which an exit handler has no plain way to do.

    ``os._exit`` would cut Python's shutdown short, and files would lose their buffers. So the C
    library is told to call ``_exit(status)`` after that shutdown.
    """
    try:
        import ctypes

        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)
    except (AttributeError, ImportError, OSError, TypeError):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def _write(document: object) -> bool:
    file = _Verdict.report_file
    if not file or ("{pid}" not in file and os.getpid() != _Verdict.pid):
        return True
    from lazypatch._report.files import write_report
    from lazypatch._report.findings import to_json

    return write_report(file, to_json(document))
