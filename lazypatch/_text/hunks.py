"""The changes that a diff makes, and where each hunk goes. There is no fuzz.

A hunk applies at its own line, or else where its whole text stands exactly once. One that appends
to the file applies only at the end. A diff is kept as bytes, as git keeps it, so it fits a file in
any encoding. Line ends are left out on both sides.
"""

from lazypatch._errors import Missing, Needless, Refusal
from lazypatch._hints import Iterator
from lazypatch._text import BOM, OBSOLETE, Change, SourceTree, plain


class Side:
    """The lines of a hunk before or after the change, and the index of the first in its file."""

    def __init__(self, start: int, lines: "list[bytes]") -> None:
        self.start, self.lines = start, lines


class Hunk:
    def __init__(self, old: Side, new: Side, marks: str, line: int) -> None:
        self.old, self.new = old, new
        self.marks = marks  # the first character of each of its lines in the diff
        self.line = line  # of its header in the diff

    @property
    def appends(self) -> bool:
        """Whether it ends by only adding lines, with context before them and none after.

        A diff has that only at the end of a file. The context alone would be no proof: if upstream
        has since given the last class one more method, the new lines would cut that class in two.
        """
        last = self.marks.rpartition(" ")[2]
        removed, added = last.count("-"), last.count("+")
        # A last line that had no line end is removed, and added again with one.
        kept = self.new.lines[len(self.new.lines) - added :][:removed]
        is_pure = added > removed and kept == self.old.lines[len(self.old.lines) - removed :]
        return is_pure and " " in self.marks


class FileChange(Change):
    """What a diff does to a module that stays. A rename is a Deletion and an Addition."""

    made_from: "str | None" = None  # the module of which an Addition is a copy, or the new name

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
    Then the way wins in which they lie nearer to their lines, and next that which matches more.
    """
    lines = _Lines(text)
    try:
        forwards = _Fit(lines, change.hunks)
    except _Misfit as misfit:
        if _take_back_hunks(text, change) is not None:
            return None
        raise Refusal(_explain(lines, change, misfit)) from None
    try:
        backwards = _Fit(lines, change.hunks, is_backwards=True, may_move=forwards.moved > 0)
    except _Misfit:
        return forwards.text()
    is_there = (backwards.moved, -backwards.matched) < (forwards.moved, -forwards.matched)
    return None if is_there else forwards.text()


def _take_back_hunks(text: bytes, change: FileChange) -> "bytes | None":
    """The text as it was before the change. None if it does not have the change."""
    try:
        return _Fit(_Lines(text), change.hunks, is_backwards=True).text()
    except _Misfit:
        return None


class _Lines:
    def __init__(self, text: bytes) -> None:
        self.all = text.split(b"\n")[:-1]
        self._places: dict[bytes, list[int]] = {}

    def has_at(self, start: int, wanted: "list[bytes]") -> bool:
        return 0 <= start <= len(self.all) and self.all[start : start + len(wanted)] == wanted

    def places_of(self, line: bytes) -> "list[int]":
        if not self._places:
            for place, each in enumerate(self.all):
                self._places.setdefault(each, []).append(place)
        return self._places.get(line, [])

    def search(self, wanted: "list[bytes]", earliest: int) -> "Iterator[int]":
        """Goes by the rarest line, so that many hunks in a long file take no quadratic time."""
        if wanted:
            rarest = min(range(len(wanted)), key=lambda index: len(self.places_of(wanted[index])))
            starts = (place - rarest for place in self.places_of(wanted[rarest]))
            yield from (each for each in starts if each >= earliest and self.has_at(each, wanted))

    def votes(self, wanted: "list[bytes]") -> "dict[int, float]":
        """For each place at which these lines might start, how many of them would agree."""
        votes: dict[int, float] = {}
        for index, line in enumerate(wanted):
            for place in self.places_of(line)[:50] if line.strip() else ():
                votes[place - index] = votes.get(place - index, 0) + 1
        return votes


class _Misfit(Exception):
    def __init__(self, hunk: Hunk, earliest: int) -> None:
        self.hunk, self.earliest = hunk, earliest


class _Fit:
    """Where each hunk lies. Raises _Misfit if one has no place, or several."""

    def __init__(
        self, lines: _Lines, hunks: "list[Hunk]", is_backwards: bool = False, may_move: bool = True
    ) -> None:
        self.moved = self.matched = 0  # in lines
        self._result: list[bytes] = []
        done = 0
        for hunk in hunks:
            old, new = (hunk.new, hunk.old) if is_backwards else (hunk.old, hunk.new)
            starts = [old.start]
            # A hunk without context cannot be checked, so it is trusted only while none has moved.
            is_blind = not old.lines and self.moved > 0
            if hunk.appends and not is_backwards:
                start = len(lines.all) - len(old.lines)
                starts = [start] if start >= done and lines.has_at(start, old.lines) else []
            elif old.start < done or is_blind or not lines.has_at(old.start, old.lines):
                starts = list(lines.search(old.lines, done)) if may_move else []
            if len(starts) != 1 or (is_backwards and not _is_done(hunk, starts[0], lines)):
                raise _Misfit(hunk, done)
            self._result += lines.all[done : starts[0]] + new.lines
            self.moved += abs(starts[0] - old.start)
            self.matched += len(old.lines)
            done = starts[0] + len(old.lines)
        self._result += lines.all[done:]

    def text(self) -> bytes:
        return b"\n".join([*self._result, b""])


def _is_done(hunk: Hunk, start: int, lines: _Lines) -> bool:
    """Whether the hunk's result at ``start`` shows that upstream has made the change.

    If the hunk starts or ends by removing lines, no context on that side shows that they are gone.
    A diff has such a hunk only at the edge of a file, so the result has to be at that edge too.
    """
    is_at_start, is_at_end = start == 0, start + len(hunk.new.lines) == len(lines.all)
    removes_first = hunk.marks.lstrip("-")[:1] in (" ", "") and hunk.marks.startswith("-")
    is_gone = (is_at_start or not removes_first) and (is_at_end or not hunk.marks.endswith("-"))
    return is_gone and not _has_old_text_nearer(hunk, start, lines)


def _has_old_text_nearer(hunk: Hunk, start: int, lines: _Lines) -> bool:
    """Whether the code to change is still there, nearer to the hunk's line than ``start`` is.

    That takes all the lines that the hunk removes, with most of their context. Then the text at
    ``start`` only happens to read like the result, as it may in a sibling function.
    """
    old, marks = hunk.old, hunk.marks.replace("+", "")
    removed = [index for index, mark in enumerate(marks) if mark == "-"]
    enough = sum(1 for line in old.lines if line.strip()) * 2 / 3
    return start != hunk.new.start and any(
        count >= enough
        and abs(place - old.start) < abs(start - hunk.new.start)
        and not start - len(old.lines) < place < start + len(hunk.new.lines)
        and all(lines.has_at(place + index, [old.lines[index]]) for index in removed)
        for place, count in lines.votes(old.lines).items()
    )


def _explain(lines: _Lines, change: FileChange, misfit: _Misfit) -> str:
    hunk, wanted = misfit.hunk, misfit.hunk.old.lines
    subject = (
        f"hunk {change.hunks.index(hunk) + 1} of {change.path} "
        f"({change.diff_file}:{hunk.line}) does not fit"
    )
    if starts := list(lines.search(wanted, misfit.earliest)):
        if hunk.appends:
            return (
                f"{subject}: with no context after its new lines, it belongs at the end of the "
                f"file, and the file now goes on after line {starts[-1] + len(wanted)}"
            )
        places = ", ".join(str(start + 1) for start in starts[:5])
        return f"{subject}: its text is not at line {hunk.old.start + 1}, but at lines {places}"
    votes = lines.votes(wanted)
    votes[hunk.old.start] = votes.get(hunk.old.start, 0) + 0.5  # its own line wins a tie
    start = max(votes, key=lambda start: (start >= 0) * votes[start])
    for place, line in enumerate(wanted, start):
        if not lines.has_at(place, [line]):
            found = _quote(lines.all[place]) if place < len(lines.all) else "ended"
            difference = f"it expects {_quote(line)}, and the file has {found}"
            return f"{subject}: at line {place + 1} {difference}"
    if wanted:
        return f"{subject}: its text stands only before the end of the hunk before it"
    return f"{subject}: it has no context, and the file's lines have moved"


def _quote(line: bytes) -> str:
    return repr(line.decode("utf-8", "replace"))
