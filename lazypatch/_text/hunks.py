"""The changes that a diff makes. ``placing`` says where each hunk goes.

A diff is kept as bytes, as git keeps it, so it fits a file in any encoding. Line ends are left out
on both sides.
"""

from lazypatch._errors import Missing, Needless, Refusal
from lazypatch._text import BOM, OBSOLETE, Change, SourceTree
from lazypatch._text.placing import Fit, Hunk, Lines, Misfit


class FileChange(Change):
    """What a diff does to a module that stays. A rename is a Deletion and an Addition."""

    made_from: "str | None" = None  # the module of which an Addition is a copy, or the new name
    blob = b""  # the start of git's hash of the file that it was made for

    def __init__(
        self, diff_file: str, path: str, module: str, hunks: "list[Hunk]", lines: range
    ) -> None:
        self.diff_file, self.module, self.hunks = diff_file, module, hunks
        self.path = path  # as the diff has it, with its a/ or b/
        self.lines = lines  # the numbers of its lines in the diff

    @property
    def is_package(self) -> bool:
        return self.path.rpartition("/")[2] == "__init__.py"

    def names(self) -> "dict[Hunk, str]":
        """What each hunk is called in a message."""
        return {
            hunk: f"hunk {number} of {self.path} ({self.diff_file}:{hunk.line})"
            for number, hunk in enumerate(self.hunks, 1)
        }

    def blocks(self, text: bytes) -> "list[tuple[int, range, int]]":
        found, fit = [], _fit(Lines(text), self.hunks, is_backwards=False)
        for number, (hunk, span) in enumerate(fit.spans.items() if fit else (), 1):
            start = span.start
            for run in hunk.marks.split(" "):
                found += [(number, range(start, start + run.count("-")), run.count("+"))] * bool(
                    run
                )
                start += run.count("-") + 1
        return found

    def is_blind_in(self, text: bytes) -> bool:
        """A hunk that only adds lines, and has no context, has nothing to go by but its number."""
        has_such = any(not hunk.old.lines for hunk in self.hunks)
        return has_such and bool(text) and not _has_hash(text, self.blob)

    def apply(self, text: "bytes | None", before: SourceTree) -> "bytes | None":
        if text is None:
            raise Missing(f"there is no module {self.module!r}")
        if (changed := _apply_hunks(text, self)) is None:
            raise Needless(OBSOLETE)
        return changed

    def take_back(self, text: "bytes | None") -> "bytes | None":
        if text is None or (earlier := _take_back_hunks(text, self)) is None:
            return super().take_back(text)
        return earlier


class Addition(FileChange):
    def apply(self, text: "bytes | None", before: SourceTree) -> "bytes | None":
        if self._has_made(text):
            raise Needless(OBSOLETE)
        if text:
            raise Refusal(f"the diff adds {self.path}, and upstream has another text there")
        start = b"" if self.made_from is None else before.read(self.made_from)
        if start is None:
            raise Missing(f"it is made out of {self.made_from}, and there is no such module")
        changed = _apply_hunks(start, self)
        return start if changed is None else changed

    def take_back(self, text: "bytes | None") -> "bytes | None":
        return None if self._has_made(text) else Change.take_back(self, text)

    def _has_made(self, text: "bytes | None") -> bool:
        earlier = None if text is None else _take_back_hunks(text, self)
        return earlier is not None and not (earlier and self.made_from is None)


class Deletion(FileChange):
    def apply(self, text: "bytes | None", before: SourceTree) -> "bytes | None":
        if text is None:
            raise Needless(OBSOLETE)
        if self.hunks and _apply_hunks(text, self) != b"":
            raise Refusal(f"the diff deletes {self.path}, and upstream has added lines to it")
        return None

    def take_back(self, text: "bytes | None") -> "bytes | None":
        whole = b"".join(line + b"\n" for hunk in self.hunks for line in hunk.old.lines)
        return whole if text is None else Change.take_back(self, text)


class Misfits(Refusal):
    """Some hunks do not fit. Finding out how takes time, so that waits until someone asks."""

    def __init__(self, text: bytes, change: FileChange) -> None:
        self.text, self.change = text, change

    def __str__(self) -> str:
        first, *rest = self._descriptions()
        others = "1 more hunk does" if len(rest) == 1 else f"{len(rest)} more hunks do"
        return first + f"\n{others} not fit; `lazypatch check` lists all" * bool(rest)

    def in_full(self) -> str:
        return "\n".join(self._descriptions())

    def _descriptions(self) -> "list[str]":
        from lazypatch._text.merging import Merge

        merge = Merge(self.text, self.change.hunks, self.change.is_blind_in(self.text))
        names = self.change.names()
        return [f"{names[hunk]} does not fit: {merge.why_not(hunk)}" for hunk in merge.misfits]


def _apply_hunks(text: bytes, change: FileChange) -> "bytes | None":
    """The changed text, or None if the text has the change already.

    The hunks may fit both ways: one that adds lines at the end still finds its context afterwards.
    """
    lines, hunks = Lines(text), change.hunks
    backwards = _fit(lines, hunks, is_backwards=True)
    forwards = None if change.is_blind_in(text) else _fit(lines, hunks, is_backwards=False)
    if forwards is None and backwards is None:
        raise Misfits(text, change)
    if forwards is None:
        return None
    is_made = backwards and backwards.is_better_than(forwards, hunks)
    return None if is_made and not _has_hash(text, change.blob) else forwards.text()


def _fit(lines: Lines, hunks: "list[Hunk]", is_backwards: bool) -> "Fit | None":
    try:
        return Fit(lines, hunks, is_backwards)
    except Misfit:
        return None


def _take_back_hunks(text: bytes, change: FileChange) -> "bytes | None":
    """The text as it was before the change. None if it does not have the change."""
    fit = _fit(Lines(text), change.hunks, is_backwards=True)
    return fit.text() if fit else None


def _has_hash(text: bytes, blob: bytes) -> bool:
    """Whether git gives this hash to a file of which this is the plain text."""
    if not blob:
        return False
    from hashlib import sha1, sha256

    files = [text, text.replace(b"\n", b"\r\n"), text[:-1], BOM + text]
    objects = [b"blob %d\0%s" % (len(file), file) for file in files]
    hashes = [kind(each, usedforsecurity=False) for kind in (sha1, sha256) for each in objects]
    return any(each.hexdigest().encode().startswith(blob) for each in hashes)
