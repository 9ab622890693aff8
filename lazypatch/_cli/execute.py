"""``lazypatch exec``: running any command so that the Pythons it starts are patched."""

import os
import signal
import sys

from lazypatch._cli import config
from lazypatch._cli.options import Command
from lazypatch._jobs import Plan, inherited

_FORWARDED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH")
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGWINCH")


def main(command: Command) -> int:
    plan = config.plan_for(command)
    try:
        if plan.sets:
            _warn_of_isolation(command.operands[0])
        if plan.ledgers:
            return _run_strictly(command.operands, plan)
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


def _warn_of_isolation(command: str) -> None:
    """Warn of a script that starts Python with -E, -I or -S, and so skips our ``sitecustomize``.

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


def _run_strictly(arguments: list[str], plan: Plan) -> int:
    """Run the command. Fail if a Python in it has had a problem, or if none has loaded the sets."""
    import tempfile

    from lazypatch._jobs import ledger

    descriptor, plan.receipt = tempfile.mkstemp(prefix="lazypatch-")
    os.close(descriptor)
    try:
        plan.export()
        status = _supervise(arguments)
        was_loaded = os.path.getsize(plan.receipt) > 0
    finally:
        os.unlink(plan.receipt)
        complaint = ledger.close(plan.ledgers[0], has_patches=bool(inherited().sets))
    if was_loaded and status <= 0:  # a Python that fails for its own problems has named them
        sys.stderr.write(complaint)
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
    return status or int(bool(complaint))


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
