"""Writing a file so that a reader sees the old one or the new one, never half of it."""

import os
import sys


def write_report(path: str, text: str) -> bool:
    """Write the file of ``--report``. If that fails, say why and return False."""
    path = path.replace("{pid}", str(os.getpid()))
    try:
        write_atomically(path, text)
    except OSError as error:
        sys.stderr.write(f"lazypatch: cannot write the report to {path}: {error.strerror}\n")
        return False
    return True


def write_atomically(path: str, text: str, newer_than: "float | None" = None) -> None:
    """``newer_than`` is a time that the file's modification time must pass by at least a second."""
    if _write_to_stream(path, text):
        return
    path = os.path.realpath(path)
    draft = f"{path}.{os.getpid()}.tmp"
    try:
        with open(draft, "w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
            stream.write(text)
        if newer_than is not None and os.path.getmtime(draft) < newer_than + 1:
            os.utime(draft, (newer_than + 1, newer_than + 1))
        os.replace(draft, path)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)


def _write_to_stream(path: str, text: str) -> bool:
    """Append to a path that is no ordinary file. False if it is one, and can be replaced.

    A pipe cannot be replaced. Nor may the log file to which /dev/stderr leads, or the log is lost.
    """
    if not os.path.exists(path):
        return False
    destination: str | int = path
    for standard in (sys.__stdout__, sys.__stderr__):
        if standard and not standard.closed and _is_open_as(path, standard.fileno()):
            standard.flush()
            destination = standard.fileno()
    is_descriptor = path.startswith(("/dev/fd/", "/proc/"))
    if destination == path and os.path.isfile(path) and not is_descriptor:
        return False
    with open(destination, "a", encoding="utf-8", closefd=destination == path) as stream:
        stream.write(text)
    return True


def _is_open_as(path: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except OSError:
        return False
