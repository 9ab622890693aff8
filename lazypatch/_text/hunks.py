"""The changes that a diff makes. ``placing`` says where each hunk goes.

A diff is kept as bytes, as git keeps it, so it fits a file in any encoding. Line ends are left out
on both sides.
"""

from lazypatch._errors import Missing, Needless, Refusal
from lazypatch._text import BOM, OBSOLETE, Change, SourceTree, plain
from lazypatch._text.placing import Fit, Hunk, Lines, Misfit

_MOST_QUOTED = 120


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


def make_diff(old: "bytes | None", new: bytes, path: bytes) -> bytes:
    """The diff that git would write. ``old`` is the file as it is saved, or None for a new one.

    The diff keeps that file's line ends, or ``git apply`` would refuse it.
    """
    import difflib

    if old is not None and new == plain(old):
        return b""
    lines = [b"diff --git a/%s b/%s\n" % (path, path)]
    if old is None:
        lines += [b"new file mode 100644\n", b"index 0000000..e69de29\n" * (not new)]
    names, old = (b"/dev/null" if old is None else b"a/" + path, b"b/" + path), old or b""
    new = BOM * old.startswith(BOM) + (new.replace(b"\n", b"\r\n") if b"\r\n" in old else new)
    sides = old.splitlines(keepends=True), new.splitlines(keepends=True)
    for line in difflib.diff_bytes(difflib.unified_diff, *sides, *names):
        lines.append(line + b"\n\\ No newline at end of file\n" * (line[-1:] != b"\n"))
    return b"".join(lines)


def _apply_hunks(text: bytes, change: FileChange) -> "bytes | None":
    """The changed text, or None if the text has the change already.

    The hunks may fit both ways: one that adds lines at the end still finds its context afterwards.
    """
    lines = Lines(text)
    try:
        backwards = Fit(lines, change.hunks, is_backwards=True)
    except Misfit:
        backwards = None
    try:
        _check_insertions(text, change)
        forwards = Fit(lines, change.hunks)
    except Misfit as misfit:
        if backwards is None:
            raise Refusal(_explain(lines, change, misfit)) from None
        return None
    return None if backwards and backwards.is_better_than(forwards) else forwards.text()


def _take_back_hunks(text: bytes, change: FileChange) -> "bytes | None":
    """The text as it was before the change. None if it does not have the change."""
    try:
        return Fit(Lines(text), change.hunks, is_backwards=True).text()
    except Misfit:
        return None


def _check_insertions(text: bytes, change: FileChange) -> None:
    """A hunk that only adds lines, and has no context, has nothing to go by but its number."""
    blind = [hunk for hunk in change.hunks if not hunk.old.lines]
    if blind and text and not _has_hash(text, change.blob):
        raise Misfit(
            blind[0],
            "it has no context, and no `index` line shows that this is the file that it was made "
            "for; write the diff with context",
        )


def _has_hash(text: bytes, blob: bytes) -> bool:
    """Whether git gives this hash to a file of which this is the plain text."""
    from hashlib import sha1, sha256

    files = [text, text.replace(b"\n", b"\r\n"), text[:-1], BOM + text]
    objects = [b"blob %d\0%s" % (len(file), file) for file in files]
    hashes = [kind(each, usedforsecurity=False) for kind in (sha1, sha256) for each in objects]
    return bool(blob) and any(each.hexdigest().encode().startswith(blob) for each in hashes)


def _explain(lines: Lines, change: FileChange, misfit: Misfit) -> str:
    hunk = misfit.hunk
    subject = (
        f"hunk {change.hunks.index(hunk) + 1} of {change.path} ({change.diff_file}:{hunk.line})"
    )
    doubt = "; the diff may be cut off, as it ends inside this hunk" * hunk.may_be_cut_off
    return f"{subject} does not fit: {misfit.why or _difference(lines, hunk)}{doubt}"


def _difference(lines: Lines, hunk: Hunk) -> str:
    wanted = hunk.old.bare
    if starts := list(lines.search(wanted, range(len(lines.all)))):
        return (
            "with no context after its new lines, it belongs at the end of the file, and the file "
            f"now goes on after line {starts[-1] + len(wanted)}"
        )
    votes = lines.votes(wanted)
    votes[hunk.old.start] = votes.get(hunk.old.start, 0) + 0.5  # its own line wins a tie
    start = max(votes, key=lambda start: (start >= 0) * votes[start])
    place, line = next(
        each for each in enumerate(wanted, start) if not lines.has_at(each[0], [each[1]])
    )
    found = _quote(lines.all[place]) if place < len(lines.all) else "ended"
    return f"at line {place + 1} it expects {_quote(line)}, and the file has {found}"


def _quote(line: bytes) -> str:
    return repr(line[:_MOST_QUOTED].decode("utf-8", "replace")) + "..." * (len(line) > _MOST_QUOTED)
