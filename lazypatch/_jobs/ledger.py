"""The ledger, through which the processes of a job tell its first one what they have found.

That first process *owns* the ledger, and reads it at its end. The others append *entries*, which
are lists of words; ``verdict`` says what they mean. A job can lie inside another, so a process may
have several ledgers.

A job must not pass because an entry was lost, and a right one must not fail because it has emptied
its temporary folder. So a ledger has two places, which nothing is likely to destroy at once:

- The main one is a file in the owner's memory, which the others open as ``/proc/PID/fd/N``. Where
  there is no such thing, it lies in the user's cache folder.
- The spare is a temporary file, which gets a copy of each problem. It also serves a worker that
  may not open the main one, as after ``gunicorn --user``. A right job seldom makes it.

Where even a write fails, as on a full disk, the main file's permissions can still be changed. That
is how a process says that an entry is missing.
"""

import os
import sys

from lazypatch._hints import TypeAlias
from lazypatch._jobs import decode, encode, read_variable, write_variable
from lazypatch._jobs.sets import temporary_name

Entry: TypeAlias = "list[str]"

VARIABLE = "_LAZYPATCH_LEDGERS"
_OPEN, _INCOMPLETE, _CLOSED = 0o600, 0o400, 0o000
_APPEND = os.O_WRONLY | os.O_APPEND


class Ledger:
    """All its fields are text, as they are in the environment."""

    def __init__(
        self, owner: str, main: str, spare: str, rule: str, report: str, *sets: str
    ) -> None:
        self.owner, self.main, self.spare = owner, main, spare
        self.rule = rule  # "strict", "default" or "no-strict" for a command, and else empty
        self.report = report  # where the job's report goes, if one is wanted
        self.sets = sets  # the keys of those that the command has named

    @classmethod
    def open(cls, rule: str = "", report: str = "", *sets: str) -> "Ledger":
        ledger = cls(str(os.getpid()), "", temporary_name(), rule, report, *sets)
        ledger.make_main()
        return ledger

    @property
    def row(self) -> "list[str]":
        return [self.owner, self.main, self.spare, self.rule, self.report, *self.sets]

    @property
    def is_open(self) -> bool:
        mode = self._mode()
        if mode is None:
            return not self._is_deleted() and self._has_owner()
        return mode != _CLOSED

    def make_main(self) -> None:
        name = os.path.basename(self.spare)
        try:
            self.main = f"/proc/{self.owner}/fd/{_open_in_memory(name)}"
            if name in os.readlink(self.main):  # /proc may be missing, or another namespace's
                return os.chmod(self.main, _OPEN)
        except OSError:
            pass
        from lazypatch._files import cache_folder

        self.main = os.path.join(cache_folder(), name)
        try:
            os.makedirs(cache_folder(), 0o700, exist_ok=True)
            os.close(os.open(self.main, os.O_CREAT, _OPEN))
        except OSError:  # the spare has to do
            self.main = ""

    def enter(self, entries: "list[Entry]", is_problem: bool = False) -> bool:
        """False if the owner may never see them."""
        line = f"\n{encode(entries)}\n".encode("utf-8", "surrogateescape")
        mode = self._mode()
        if not self.is_open:
            return False
        is_in_main = mode is not None and _append(self.main, line, _APPEND)
        if is_problem or not is_in_main:
            is_in_spare = _append(self.spare, line, _APPEND | os.O_CREAT)
            if is_problem and mode is not None and not (is_in_main or is_in_spare):
                os.chmod(self.main, _INCOMPLETE)
        return is_in_main

    def read(self) -> "list[Entry]":
        """A line that is torn gives the entry ``["lost", why]``."""
        return self._read(self._mode())

    def _read(self, mode: "int | None") -> "list[Entry]":
        entries: list[Entry] = []
        for path in (self.main,) * (mode is not None) + (self.spare,):
            try:
                with open(path, "rb", buffering=0) as stream:
                    lines = stream.read().decode("utf-8", "surrogateescape").split("\n")
            except OSError:
                continue
            for found in map(decode, filter(None, lines)):
                entries += [["lost", "its report is torn"]] if found is None else found
        return entries

    def close(self) -> "list[Entry]":
        """Read it for the last time. Whoever comes later has to speak for themselves."""
        entries = self._read(mode := self._mode())
        if mode is None and not os.access(os.path.dirname(self.spare), os.W_OK):
            entries.append(["lost", "the job has neither its own file nor a temporary folder left"])
        elif mode is None and self._is_deleted():
            entries.append(["lost", f"the job's file {self.main} has been deleted"])
        elif mode is not None and not mode & 0o200:
            entries.append(["lost", "it could not write its report"])
        if mode is not None:
            os.chmod(self.main, _CLOSED if self.main.startswith("/proc/") else _OPEN)
        for path in (self.main, self.spare):
            try:
                _delete(path)
            except OSError:  # it was never made, or is in memory
                pass
        return entries

    def _mode(self) -> "int | None":
        """None if the main file is out of reach. On another machine, its path means another."""
        try:
            is_in_memory = self.main.startswith("/proc/")
            if is_in_memory and os.path.basename(self.spare) not in os.readlink(self.main):
                return None
            return os.stat(self.main).st_mode & 0o777
        except OSError:
            return None

    def _is_deleted(self) -> bool:
        """Whether a main file on the disk is gone, and its folder is not. Closing does that."""
        is_on_disk = bool(self.main) and not self.main.startswith("/proc/")
        return is_on_disk and os.access(os.path.dirname(self.main), os.R_OK | os.X_OK)

    def _has_owner(self) -> bool:
        try:
            if self.main.startswith("/proc/"):  # this also sees one that has only just ended
                os.readlink(f"/proc/{self.owner}/exe")
            elif os.name == "posix":
                os.kill(int(self.owner), 0)
        except OSError as error:
            return isinstance(error, PermissionError)
        return True


def inherited() -> "list[Ledger]":
    return [Ledger(*row) for row in read_variable(VARIABLE)]


def export(ledgers: "list[Ledger]") -> None:
    if ledgers:
        write_variable(VARIABLE, [ledger.row for ledger in ledgers])
    else:
        os.environ.pop(VARIABLE, None)


def _delete(path: str) -> None:
    if os.name == "nt":
        from lazypatch._files import patiently

        return patiently(lambda: os.unlink(path))
    return os.unlink(path)


def _open_in_memory(name: str) -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    # conda's builds of Python lack that function.
    descriptor = os.open(path := f"/dev/shm/{name}", os.O_RDWR | os.O_CREAT | os.O_EXCL, _OPEN)
    os.unlink(path)
    return descriptor


def _open_to_append(path: str, flags: int) -> int:
    """On Windows, O_APPEND is a seek and then a write. So there a writer shuts out the others."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt
        import time

        only_append, no_other_writer, existing, or_new, is_in_use = 4, 5, 3, 4, 32
        way, deadline = or_new if flags & os.O_CREAT else existing, time.monotonic() + 10
        while True:
            try:
                handle = _winapi.CreateFile(path, only_append, no_other_writer, 0, way, 0, 0)
                return msvcrt.open_osfhandle(handle, os.O_WRONLY)
            except OSError as error:
                if error.winerror != is_in_use or time.monotonic() > deadline:
                    raise
                time.sleep(0.001)
    return os.open(path, flags, _OPEN)


def _append(path: str, line: bytes, flags: int) -> bool:
    """One write to a file that is open for appending does not mix with those of other processes."""
    try:
        descriptor = _open_to_append(path, flags)
        try:
            return os.write(descriptor, line) == len(line)
        finally:
            os.close(descriptor)
    except OSError:
        return False
