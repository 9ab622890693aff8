"""Applying a diff's change to the text of one file, with no fuzz."""

from lazypatch._changes import FileChange, Hunk
from lazypatch._errors import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def apply(text: bytes, change: FileChange) -> "bytes | None":
    """The changed text, or None if the text has the change already.

    The hunks may fit both ways: one that adds lines at the end still finds its context afterwards.
    Then the way wins in which they lie nearer to their lines, and next that which matches more.
    """
    lines = _Lines(text)
    try:
        forwards = _Fit(lines, change.hunks)
    except _Misfit as misfit:
        if take_back(text, change) is not None:
            return None
        raise Refusal(_explain(lines, change, misfit)) from None
    try:
        backwards = _Fit(lines, change.hunks, is_backwards=True, may_move=forwards.moved > 0)
    except _Misfit:
        return forwards.text()
    is_there = (backwards.moved, -backwards.matched) < (forwards.moved, -forwards.matched)
    return None if is_there else forwards.text()


def take_back(text: bytes, change: FileChange) -> "bytes | None":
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
            yield from (
                start for start in starts if start >= earliest and self.has_at(start, wanted)
            )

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
        self._pieces: list[list[bytes]] = []
        done = 0
        for hunk in hunks:
            old, new = (hunk.new, hunk.old) if is_backwards else (hunk.old, hunk.new)
            starts = [old.start]
            # A hunk without context cannot be checked, so it is trusted only while none has moved.
            is_blind = not old.lines and self.moved > 0
            if old.start < done or is_blind or not lines.has_at(old.start, old.lines):
                starts = list(lines.search(old.lines, done)) if may_move else []
            if len(starts) != 1 or (is_backwards and not _is_done(hunk, starts[0], lines)):
                raise _Misfit(hunk, done)
            self._pieces += lines.all[done : starts[0]], new.lines
            self.moved += abs(starts[0] - old.start)
            self.matched += len(old.lines)
            done = starts[0] + len(old.lines)
        self._pieces.append(lines.all[done:])

    def text(self) -> bytes:
        return b"\n".join([*(line for piece in self._pieces for line in piece), b""])


def _is_done(hunk: Hunk, start: int, lines: _Lines) -> bool:
    """Whether the hunk's result at ``start`` shows that upstream has made the change."""
    return _is_gone(hunk, start, lines) and not _is_twin(hunk, start, lines)


def _is_gone(hunk: Hunk, start: int, lines: _Lines) -> bool:
    """Whether the lines that the hunk removes at its very start or end are gone.

    On that side no context shows it. A diff has none there only at the edge of the file.
    """
    is_at_start, is_at_end = start == 0, start + len(hunk.new.lines) == len(lines.all)
    removes_first = hunk.marks.lstrip("-")[:1] in (" ", "") and hunk.marks.startswith("-")
    return (is_at_start or not removes_first) and (is_at_end or not hunk.marks.endswith("-"))


def _is_twin(hunk: Hunk, start: int, lines: _Lines) -> bool:
    """Whether the hunk's result at ``start`` is only a look-alike, as in a sibling function.

    It is if the code to change is still there, nearer to the hunk's line: all the lines that the
    hunk removes, with most of their context.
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
        f"({change.diff.file}:{hunk.line}) does not fit"
    )
    if starts := list(lines.search(wanted, misfit.earliest)):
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
