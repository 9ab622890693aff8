"""Where the hunks of a diff go in a text. There is no fuzz, and in doubt there is no place.

A hunk's whole text has to stand there. That alone is no proof, because code repeats itself: the
text may stand in two sibling functions, or only in the wrong one once upstream has changed the
right one. So there are three more witnesses:

- The function or class that the ``@@`` line names.
- The hunks before and after. If they have moved down by eight lines, this one is expected to have.
- A *rival*: most of the hunk's text, nearer to where it is expected than the whole text is.

The same goes for a hunk's result, when it is to show that upstream has the change already.
Blanks at the end of a line do not count, since editors and commit hooks strip them from a diff.
"""

from lazypatch._hints import Iterator

_MOST_VOTERS = 50  # a line that stands more often than this says little about a place
_GOES_ON = (
    "with no context after its new lines, it belongs at the end of the file, and the file now goes "
    "on after line {}"
)


class Side:
    """The lines of a hunk before or after the change, and the index of the first in its file."""

    def __init__(self, start: int, lines: "list[bytes]") -> None:
        self.start, self.lines = start, lines
        self.bare = list(map(bytes.rstrip, lines))


class Hunk:
    heading = b""  # what follows the second @@
    may_be_cut_off = False  # the diff ends before its last line does

    def __init__(self, old: Side, new: Side, marks: str, line: int) -> None:
        self.old, self.new = old, new
        self.marks = marks  # the first character of each of its lines in the diff
        self.line = line  # of its header in the diff

    @property
    def changed_lines(self) -> "list[bytes]":
        old = zip(self.marks.replace("+", ""), self.old.lines, strict=True)
        new = zip(self.marks.replace("-", ""), self.new.lines, strict=True)
        return [line for mark, line in (*old, *new) if mark != " "]

    @property
    def owner(self) -> bytes:
        """The function or class that it changes, if its heading names that.

        The heading is the last definition above the hunk. If the hunk itself has the next one
        before its change, or has nothing but what stands between the two, that says nothing.
        """
        context = self.old.bare[: len(self.marks) - len(self.marks.lstrip(" "))]
        others = [line for line in context if line[:1] not in b" \t" or _defined_in(line)]
        if self.heading.startswith(b"class "):  # its methods do not end it
            others = [line for line in others if line[:1] not in b" \t" or b"class " in line]
        return b"" if others or (context and not any(context)) else _defined_in(self.heading)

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


class Lines:
    def __init__(self, text: bytes) -> None:
        self.all = text.split(b"\n")[:-1]
        self.bare = list(map(bytes.rstrip, self.all))
        self._places: dict[bytes, list[int]] = {}
        self._spans: dict[bytes, list[range]] | None = None

    def has_at(self, start: int, wanted: "list[bytes]") -> bool:
        return 0 <= start <= len(self.all) and self.bare[start : start + len(wanted)] == wanted

    def places_of(self, line: bytes) -> "list[int]":
        if not self._places:
            for place, each in enumerate(self.bare):
                self._places.setdefault(each, []).append(place)
        return self._places.get(line, [])

    def search(self, wanted: "list[bytes]", span: range) -> "Iterator[int]":
        """Goes by the rarest line, so that many hunks in a long file take no quadratic time."""
        if wanted:
            rarest = min(range(len(wanted)), key=lambda index: len(self.places_of(wanted[index])))
            places = self.places_of(wanted[rarest])
            starts = span if len(span) < len(places) else (place - rarest for place in places)
            yield from (each for each in starts if each in span and self.has_at(each, wanted))

    def votes(self, wanted: "list[bytes]") -> "dict[int, float]":
        """For each place at which these lines might start, how many of them would agree."""
        votes: dict[int, float] = {}
        for index, line in enumerate(wanted):
            for place in self.places_of(line)[:_MOST_VOTERS] if line else ():
                votes[place - index] = votes.get(place - index, 0) + 1
        return votes

    def spans_under(self, name: bytes) -> "list[range]":
        """Where a hunk may start that is headed by this definition: from there to the next."""
        if self._spans is None:
            self._spans, end = {}, len(self.all) + 1
            later: list[tuple[int, int]] = []  # the indentation and the place of each
            for place in range(len(self.all) - 1, -1, -1):
                line = self.bare[place]
                if (b"def " in line or b"class " in line) and (found := _defined_in(line)):
                    indentation = len(line) - len(line.lstrip())
                    while later and later[-1][0] > indentation:
                        later.pop()
                    stop = later[-1][1] + 1 if later else end
                    self._spans.setdefault(found, []).insert(0, range(place + 1, stop))
                    later.append((indentation, place))
        return self._spans.get(name, [])


def _defined_in(line: bytes) -> bytes:
    """The name that a ``def`` or ``class`` line gives. Empty for any other, or a cut one."""
    keyword, _, rest = line.lstrip().removeprefix(b"async ").partition(b" ")
    name = rest.partition(b"(")[0].partition(b":")[0].partition(b"[")[0]
    return name.strip() if keyword in (b"def", b"class") and name != rest else b""


class Misfit(Exception):
    """``why`` is empty if the hunk's text is nowhere to be found."""

    def __init__(self, hunk: Hunk, why: str = "") -> None:
        self.hunk, self.why = hunk, why


class Fit:
    """Where each hunk lies, or with ``is_backwards`` its result. Raises Misfit."""

    def __init__(self, lines: Lines, hunks: "list[Hunk]", is_backwards: bool = False) -> None:
        self._lines, self._is_backwards = lines, is_backwards
        # The old file's definitions head the hunks. Those that the diff touches may have moved.
        changed = (line for hunk in hunks for line in hunk.changed_lines) if is_backwards else ()
        self._trusts_headings = not any(map(_defined_in, changed))
        self.spans: dict[Hunk, range] = {}
        self._moves: dict[Hunk, int] = {}  # by how many lines the shift changes at each
        sole: dict[Hunk, int | None] = {}
        for hunk in hunks:
            try:
                sole[hunk] = self._sole_place(hunk, self._side(hunk))
            except Misfit as misfit:
                self._give_up(misfit)
        if len(sole) > 1 and set(sole.values()) == {None}:
            sole.update(zip(sole, self._at_one_shift(list(map(self._side, sole))), strict=False))
        # For each hunk, the start and shift of the next one that has only one place.
        anchors: list[tuple[int, int | None]] = [(len(lines.all), None)]
        for hunk, start in list(sole.items())[:0:-1]:
            side = self._side(hunk)
            anchors.append(anchors[-1] if start is None else (start, start - side.start))
        done = shift = 0
        for hunk, start in sole.items():
            side, (limit, next_shift) = self._side(hunk), anchors.pop()
            expected = {side.start + each for each in (shift, next_shift) if each is not None}
            try:
                if start is None:
                    start = self._choose(hunk, side, expected, range(done, limit + 1))
                if start < done:
                    raise Misfit(hunk, "its text stands only before the end of the hunk before it")
                if start not in expected and (is_backwards or not hunk.appends):
                    self._check_rivals(hunk, side, start, side.start + shift)
                if is_backwards and not self._is_gone(hunk, start):
                    raise Misfit(hunk)
            except Misfit as misfit:
                self._give_up(misfit)
                continue
            self.spans[hunk] = range(start, done := start + len(side.lines))
            self._moves[hunk], shift = abs(start - side.start - shift), start - side.start

    def is_better_than(self, other: "Fit", hunks: "list[Hunk]") -> bool:
        """Where both lie on the same lines, one holds the other, and the longer is the proof."""
        pairs = [(self.spans[hunk], other.spans[hunk]) for hunk in hunks]
        overlaps = all(one.start <= two.stop and two.start <= one.stop for one, two in pairs)
        more = sum(len(one) - len(two) for one, two in pairs)
        nearer = sum(other._moves[hunk] - self._moves[hunk] for hunk in hunks)
        return ((more or nearer) if overlaps else (nearer or more)) > 0

    def text(self) -> bytes:
        """The context is taken from the file, which still has its blanks."""
        lines, done = self._lines.all, 0
        result: list[bytes] = []
        taken, given = "+-" if self._is_backwards else "-+"
        for hunk, span in self.spans.items():
            result += lines[done : span.start]
            ours, theirs = iter((hunk.old if self._is_backwards else hunk.new).lines), iter(span)
            for mark in hunk.marks:
                new = b"" if mark == taken else next(ours)
                new = new if mark == given else lines[next(theirs)]
                result += [new] * (mark != taken)
            done = span.stop
        return b"\n".join([*result, *lines[done:], b""])

    def _side(self, hunk: Hunk) -> Side:
        return hunk.new if self._is_backwards else hunk.old

    def _give_up(self, misfit: Misfit) -> None:
        raise misfit

    def _sole_place(self, hunk: Hunk, side: Side) -> "int | None":
        """None if it has several."""
        lines, whole = self._lines, range(len(self._lines.all) + 1)
        if hunk.appends and not self._is_backwards:
            if lines.has_at(start := len(lines.all) - len(side.lines), side.bare):
                return start
            last = max(lines.search(side.bare, whole), default=None)
            raise Misfit(hunk, "" if last is None else _GOES_ON.format(last + len(side.lines)))
        if not side.lines:
            return None
        spans = self._allowed(hunk) or [whole]
        found = _first_two(each for span in spans for each in lines.search(side.bare, span))
        if not found:
            elsewhere = next(lines.search(side.bare, whole), None)
            raise Misfit(hunk, "" if elsewhere is None else _outside(hunk, elsewhere))
        return found[0] if len(found) == 1 else None

    def _at_one_shift(self, sides: "list[Side]") -> "list[int]":
        """Each hunk has a twin, but there may be only one way to move them all together."""
        lines, first = self._lines, sides[0]
        starts = lines.search(first.bare, range(len(lines.all)))
        shifts = _first_two(
            start - first.start
            for _, start in zip(range(_MOST_VOTERS), starts, strict=False)
            if all(lines.has_at(start - first.start + e.start, e.bare) for e in sides)
        )
        is_sure = len(shifts) == 1 and next(starts, None) is None
        return [side.start + shifts[0] for side in sides] if is_sure else []

    def _allowed(self, hunk: Hunk) -> "list[range]":
        """Empty if the heading says nothing, or if the text has no such definition."""
        return self._lines.spans_under(hunk.owner) if hunk.owner and self._trusts_headings else []

    def _choose(self, hunk: Hunk, side: Side, expected: "set[int]", between: range) -> int:
        lines, allowed = self._lines, self._allowed(hunk)

        def may_be(start: int) -> bool:
            return start in between and (not allowed or any(start in each for each in allowed))

        found = [start for start in sorted(expected) if lines.has_at(start, side.bare)]
        found = list(filter(may_be, found))
        found = found or _first_two(filter(may_be, lines.search(side.bare, between)))
        if len(found) == 1:
            return found[0]
        if not side.lines:
            raise Misfit(hunk, "it has no context, and the file's lines have moved")
        found = found or _first_two(lines.search(side.bare, range(len(lines.all))))
        places = " or ".join(str(start + 1) for start in found)
        raise Misfit(hunk, f"nothing shows whether it belongs at line {places}")

    def _check_rivals(self, hunk: Hunk, side: Side, start: int, expected: int) -> None:
        """For a hunk that is not where its neighbours say."""
        lines, allowed = self._lines, self._allowed(hunk)
        if hunk.owner and self._trusts_headings and not allowed:
            raise Misfit(hunk, _outside(hunk, start))
        for rival in (hunk.old, hunk.new):
            enough = sum(map(bool, rival.bare)) * 2 / 3
            for place, count in lines.votes(rival.bare).items():
                is_apart = not start - len(rival.lines) < place < start + len(side.lines)
                is_nearer = abs(place - expected) < abs(start - expected)
                is_allowed = not allowed or any(place in each for each in allowed)
                if count >= enough and is_apart and is_nearer and is_allowed:
                    why = f"its text is at line {start + 1}, but it seems to mean line {place + 1}"
                    raise Misfit(hunk, f"{why}, where the text has changed")

    def _is_gone(self, hunk: Hunk, start: int) -> bool:
        """Whether the hunk's result at ``start`` shows that the lines that it removes are gone.

        If it starts or ends by removing lines, no context on that side shows that. A diff has such
        a hunk only at the edge of a file, so the result has to be at that edge too.
        """
        is_at_start, is_at_end = start == 0, start + len(hunk.new.lines) == len(self._lines.all)
        removes_first = hunk.marks.lstrip("-")[:1] in (" ", "") and hunk.marks.startswith("-")
        return (is_at_start or not removes_first) and (is_at_end or not hunk.marks.endswith("-"))


class PartialFit(Fit):
    """Places the hunks that fit, and notes for each of the others why it does not."""

    def __init__(self, lines: Lines, hunks: "list[Hunk]", is_backwards: bool = False) -> None:
        self.misfits: dict[Hunk, str] = {}
        super().__init__(lines, hunks, is_backwards)

    def _give_up(self, misfit: Misfit) -> None:
        self.misfits[misfit.hunk] = misfit.why


def _first_two(places: "Iterator[int]") -> "list[int]":
    return [place for _, place in zip(range(2), places, strict=False)]


def _outside(hunk: Hunk, start: int) -> str:
    owner = hunk.owner.decode("utf-8", "replace")[:80]
    return f"its text is at line {start + 1}, which is not in {owner}, as its @@ line says"
