"""The file through which all processes of a job tell ``--strict`` of their problems.

The launcher or ``exec`` owns a ledger, and reads it at its end. The others append to it, and the
first to do so makes it, so a job in which all goes well writes nothing. Each line has a process id,
a key and a text. A later line with the same id and key takes its place, and an empty text takes
the problem back.
"""

import os
import sys

from lazypatch._hints import Collection, Iterable
from lazypatch._jobs.sets import temporary_name

HAS_PATCHES = "has-patches"  # the key of a line that is no problem
_NO_PATCH = (
    "lazypatch: --strict: there is no patch set and no patch; give -p, set LAZYPATCH, or run in "
    "the folder whose pyproject.toml has [tool.lazypatch]\n"
)
_MOST_SHOWN = 20


def new_name() -> str:
    """A ledger for this process to own. The name has its id, which lasts through ``os.exec``."""
    return f"{temporary_name()}.{os.getpid()}"


def is_own(path: str) -> bool:
    return path.endswith(f".{os.getpid()}")


def enter(paths: "Iterable[str]", key: str, text: str) -> None:
    """One write to a file that is open for appending does not mix with those of other processes."""
    first_line = text.partition("\n")[0].encode("utf-8", "backslashreplace")
    for path in paths:
        try:
            with open(path, "ab", buffering=0, opener=_open_privately) as stream:
                stream.write(f"{os.getpid()} {key} ".encode() + first_line + b"\n")
        except OSError as error:
            sys.stderr.write(f"lazypatch: --strict: cannot write to {path}: {error.strerror}\n")


def close(path: str, has_patches: bool, known: "Collection[str]" = ()) -> str:
    """Remove the ledger, and return what there is to complain of, less the ``known`` texts."""
    entries: dict[tuple[str, str], str] = {}
    if os.path.exists(path):
        with open(path, "rb") as stream:
            for line in stream:
                pid, key, text = line.decode("utf-8", "replace").rstrip("\n").split(" ", 2)
                entries[pid, key] = text
        os.unlink(path)
    if not (has_patches or entries):
        return _NO_PATCH
    by_text = {text: pid for (pid, _), text in entries.items() if text and text not in known}
    lines = [f"lazypatch: --strict: in process {pid}: {text}\n" for text, pid in by_text.items()]
    if len(lines) > _MOST_SHOWN:
        lines[_MOST_SHOWN:] = [f"lazypatch: --strict: and {len(lines) - _MOST_SHOWN} more\n"]
    return "".join(lines)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
