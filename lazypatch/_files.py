"""Files: writing one so that a reader never sees half of it, and the folders that we use."""

import _io
import os
import sys
import time

from lazypatch._hints import Callable, Iterator


def cache_folder() -> str:
    """Empty if the user has no home."""
    if chosen := os.environ.get("LAZYPATCH_CACHE"):
        return os.path.abspath(os.path.expanduser(chosen))
    bases = (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser(os.path.join("~", ".cache")))
    return next((os.path.join(base, "lazypatch") for base in bases if os.path.isabs(base)), "")


def cache_folders() -> "Iterator[str]":
    """The places to try in turn. The second is made only if someone asks for it."""
    return filter(None, (find() for find in (cache_folder, _temporary_folder)))


def _temporary_folder() -> str:
    """For a user whose home cannot be written. Empty unless it is that user's alone."""
    if os.name != "posix":
        return ""
    base = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
    folder = os.path.join(base, f"lazypatch-cache-{os.geteuid()}")
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        status = os.lstat(folder)
    except OSError:
        return ""
    return folder if status.st_uid == os.geteuid() and not status.st_mode & 0o077 else ""


def write_report(path: str, text: str) -> bool:
    """Write the file of ``--report``. If that fails, say why and return False."""
    path = path.replace("{pid}", str(os.getpid()))
    try:
        if not _write_to_stream(path, text):
            write_atomically(path, text.encode())
    except OSError as error:
        sys.stderr.write(f"lazypatch: cannot write the report to {path}: {error.strerror}\n")
        return False
    return True


def write_atomically(path: str, data: bytes, newer_than: "float | None" = None) -> None:
    """``newer_than`` is a time that the file's modification time must pass by at least a second."""
    path = os.path.realpath(path)
    draft = f"{path}.{os.urandom(8).hex()}.tmp"
    try:
        with _io.open(draft, "xb") as stream:  # a test may have mocked the built-in one
            stream.write(data)
        if os.name == "posix" and newer_than is None and os.path.exists(path):
            os.chmod(draft, os.stat(path).st_mode)
        if newer_than is not None and os.path.getmtime(draft) < newer_than + 1:
            os.utime(draft, (newer_than + 1, newer_than + 1))
        patiently(lambda: os.replace(draft, path))
    finally:
        if os.path.exists(draft):
            os.unlink(draft)


def patiently(step: "Callable[[], object]") -> None:
    """Windows neither replaces nor deletes a file that a reader has open, if only for a moment."""
    for pause in (0.01, 0.05, 0.2, 0.5) if os.name == "nt" else ():
        try:
            step()
            return
        except PermissionError:
            time.sleep(pause)
    step()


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
