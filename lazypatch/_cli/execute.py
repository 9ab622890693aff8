"""``lazypatch exec``: running any command so that the Pythons it starts are patched."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec

from lazypatch._cli import config, system
from lazypatch._cli.options import Command
from lazypatch._jobs import is_disabled, verdict

_FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGWINCH", "SIGBREAK")
_FORWARDED = (*_FROM_KEYBOARD, "SIGHUP", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM")


def main(command: Command) -> int:
    plan = config.plan_for(command)
    if plan.sets:
        _warn_of_isolation(command.operands[0])
    own = config.begin_job(command, plan)
    try:
        status = _supervise(command.operands)
    except (OSError, ValueError) as error:
        verdict.end_job(own, [])
        problem = getattr(error, "strerror", None) or error
        sys.stderr.write(f"lazypatch: cannot run {command.operands[0]!r}: {problem}\n")
        return 126 if isinstance(error, PermissionError) else 127
    needs_python = command.strict and status == 0 and not is_disabled()
    is_passed = verdict.conclude(own, verdict.end_job(own, []), needs_python)
    if status < 0:  # a signal has ended the command, so end by the same one
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return system.exit_code(status) or int(not is_passed)


def _warn_of_isolation(command: str) -> None:
    """Warn of a script that starts Python with -E, -I or -S, and so skips ``_boot``.

    pipx writes ``#!/venv/bin/python -E``. For a long path, that call is on the second line.
    """
    folders = [""] if os.sep in command else os.get_exec_path()
    paths = (os.path.join(folder, command) for folder in folders)
    path = next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), "")
    if not os.access(path, os.R_OK):
        return
    with open(path, "rb") as stream:
        first, _, rest = stream.read(4096).partition(b"\n")
    line = rest.partition(b"\n")[0] if rest.startswith(b"'''exec'") else first
    _, python, options = line.rpartition(b"python")
    for word in options.split()[1 - options.startswith(b" ") :] if first[:2] == b"#!" else ():
        flag = word[1:].lstrip(b"bBdiOPqsuvx")[:1].decode("latin-1")
        if python and word.startswith(b"-") and flag in ("E", "I", "S"):
            sys.stderr.write(
                f"lazypatch: {path} starts Python with -{flag}, so exec cannot patch it; "
                f"name its Python in front, as in 'lazypatch exec python {path}'\n"
            )
            return


def _supervise(arguments: list[str]) -> int:
    """Run the command as a child, and pass signals on to it."""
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
    children.append(system.start(arguments, close_fds=False, preexec_fn=_life_line()))
    for number in early:
        children[0].send_signal(number if os.name == "posix" else signal.SIGTERM)
    return children[0].wait()


def _life_line() -> "Callable[[], object] | None":
    """SIGKILL cannot be passed on. So on Linux the kernel is told to end the command with us."""
    if sys.platform != "linux" or find_spec("_ctypes") is None:
        return None
    import ctypes

    set_option, on_parents_death = ctypes.CDLL(None).prctl, 1
    return lambda: set_option(on_parents_death, signal.SIGKILL)


def _is_in_foreground() -> bool:
    """A terminal sends its signals to the command too, which must not get them twice."""
    try:
        with open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return os.name == "nt"
