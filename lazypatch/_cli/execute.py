"""``lazypatch exec``: running any command so that the Pythons it starts are patched."""

import os
import signal
import sys

from lazypatch._cli import config
from lazypatch._cli.options import Command
from lazypatch._start.plan import Plan
from lazypatch._start.switch import is_disabled

_FORWARDED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH")
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGWINCH")


def main(command: Command) -> int:
    plan = config.plan_for(command)
    try:
        if plan.strict and not is_disabled():
            return _run_with_receipt(command.operands, plan)
        if not plan.is_empty:
            plan.export()
        if os.name == "nt":  # there, exec starts a new process and does not wait for it
            return _supervise(command.operands)
        for name in ("SIGPIPE", "SIGXFSZ"):  # Python ignores these, and the command would too
            signal.signal(getattr(signal, name), signal.SIG_DFL)
        os.execvp(command.operands[0], command.operands)
    except (OSError, ValueError) as error:
        problem = getattr(error, "strerror", None) or error
        sys.stderr.write(f"lazypatch: cannot run {command.operands[0]!r}: {problem}\n")
        return 126 if isinstance(error, PermissionError) else 127


def _run_with_receipt(arguments: list[str], plan: Plan) -> int:
    """Run the command, and fail if no Python in it has shown that it loaded the sets."""
    import tempfile

    descriptor, plan.receipt = tempfile.mkstemp(prefix="lazypatch-")
    os.close(descriptor)
    try:
        plan.export()
        status = _supervise(arguments)
        was_loaded = os.path.getsize(plan.receipt) > 0
    finally:
        os.unlink(plan.receipt)
    if status < 0:  # a signal has ended the command, so end by the same one
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    if status == 0 and not was_loaded:
        sys.stderr.write(
            "lazypatch: --strict: no process loaded the patch sets; the command starts no Python "
            "that has lazypatch, or runs it with -I, -E or -S, or resets PYTHONPATH\n"
        )
        return 1
    return status


def _supervise(arguments: list[str]) -> int:
    """Run the command as a child, and pass signals on to it."""
    import subprocess

    children: list[subprocess.Popen[bytes]] = []
    early: list[int] = []  # signals that come before the child exists

    def forward(number: int, _: object) -> None:
        if not children:
            early.append(number)
        elif not (signal.Signals(number).name in _FROM_KEYBOARD and _is_in_foreground()):
            children[0].send_signal(number)

    for name in _FORWARDED:
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), forward)
    children.append(subprocess.Popen(arguments, close_fds=False))
    for number in early:
        children[0].send_signal(number)
    return children[0].wait()


def _is_in_foreground() -> bool:
    """A terminal sends its signals to the command too, which must not get them twice."""
    try:
        with open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return os.name == "nt"
