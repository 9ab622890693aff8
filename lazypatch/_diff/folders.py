"""Which diffs a folder stands for."""

import os

from lazypatch._errors import PatchError
from lazypatch._hints import Iterator

SERIES = "series"
MAX_FILES = 10_000


def diffs_in(folder: str) -> "Iterator[str]":
    """Their paths: those that its quilt series names, or else all below it, in path order."""
    pending, seen = [folder], set()
    for _ in range(MAX_FILES):
        if not pending:
            return
        path = pending.pop()
        if os.path.isfile(series := os.path.join(path, SERIES)):
            yield from _listed(series)
        elif not os.path.isdir(path):
            yield from [path] * path.lower().endswith((".patch", ".diff"))
        elif (real := os.path.realpath(path)) not in seen:  # a link may lead back
            seen.add(real)
            try:
                names = sorted(os.listdir(path), reverse=True)
            except OSError as error:
                raise PatchError(f"cannot read the folder {path}: {error.strerror}") from None
            names = [e for e in names if e[0] != "." and not e.endswith("cover-letter.patch")]
            pending += (os.path.join(path, name) for name in names)
    raise PatchError(f"the folder {folder} has over {MAX_FILES:,} files, too many for one of diffs")


def has_diffs(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, SERIES)) or bool(list(diffs_in(folder)))


def _listed(series: str) -> "Iterator[str]":
    try:
        with open(series, "rb") as stream:
            lines = stream.read().decode("utf-8-sig", "surrogateescape").splitlines()
    except OSError as error:
        raise PatchError(f"cannot read {series}: {error.strerror}") from None
    for number, line in enumerate(lines, 1):
        if words := f" {line}".expandtabs().partition(" #")[0].split():
            path = os.path.join(os.path.dirname(series), words[0])
            # What is installed shows how much of a path to strip, so -pN is not needed.
            unknown = [each for each in words[1:] if not (each[:2] == "-p" and each[2:].isdigit())]
            if "\0" in line:
                raise PatchError(f"{series} holds NUL bytes, as UTF-16 does; save it as UTF-8")
            if unknown:
                raise PatchError(f"{series}:{number} has {unknown[0][:40]!r}; only -pN is known")
            if not os.path.isfile(path):
                raise PatchError(f"{series}:{number} names {words[0][:200]!r}, which is no file")
            yield path
