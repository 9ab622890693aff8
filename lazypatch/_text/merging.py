"""Carrying a diff's hunks onto a text that they no longer fit.

git merges with the file that the diff was made for. We have only the hunks, and their old lines
stand in for that file. A hunk is made of *blocks*, which are its runs of changed lines. Each block
goes one of three ways:

- It is *merged* if the lines that it removes still stand, with one neighbour on each side.
- It is *taken* if upstream has its new lines in their place.
- Otherwise it is a *conflict*. So is one whose place is in doubt, and one that would add what
  upstream has written in other words.
"""

from lazypatch._hints import Iterator
from lazypatch._text.aligning import Aligner, Alignment, is_telling, rows_of
from lazypatch._text.placing import Hunk, Lines, PartialFit
from lazypatch._text.quoting import small_diff

MARKERS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")
_ONLY_WORDS = bytes(e if e > 127 or chr(e).isalnum() or chr(e) == "_" else 32 for e in range(256))
_REACH = 10
_BLIND = (
    "it has no context, and no `index` line shows that this is the file that it was made for; "
    "write the diff with context"
)
_SEEMS_TAKEN = "upstream seems to have this change already, in another form"


class Piece:
    """What becomes of some lines of the text. ``old`` and ``new`` are those of the diff."""

    def __init__(self, hunk: Hunk, span: range, old: "list[bytes]", new: "list[bytes]") -> None:
        self.hunk, self.span, self.old, self.new = hunk, span, old, new


class Merged(Piece):
    pass


class Taken(Piece):
    pass


class Conflict(Piece):
    why = "upstream has changed the same lines"

    def because(self, why: str) -> "Conflict":
        self.why = why
        return self


class Merge:
    def __init__(self, text: bytes, hunks: "list[Hunk]", is_blind: bool = False) -> None:
        """``is_blind`` says that a hunk without old lines cannot go by its number."""
        self.lines = lines = Lines(text)
        sighted = [hunk for hunk in hunks if hunk.old.lines or not is_blind]
        forwards, backwards = PartialFit(lines, sighted), PartialFit(lines, hunks, True)
        self.pieces: list[Piece] = []
        self.misfits: dict[Hunk, _Stray | None] = {}  # None for one that upstream has as it is
        self._reasons = dict.fromkeys(set(hunks) - set(sighted), _BLIND) | forwards.misfits
        fits = dict.fromkeys(forwards.spans, forwards)
        for hunk in backwards.spans:
            if hunk not in fits or backwards.is_better_than(forwards, [hunk]):
                fits[hunk] = backwards
        limits = [len(lines.all)]  # for each hunk, where the next one that fits begins to change
        for hunk in hunks[:0:-1]:
            first = fits[hunk].spans[hunk].start + _blocks(hunk)[0].start if hunk in fits else None
            limits.append(limits[-1] if first is None else first)
        aligner, words, done, shift = Aligner(lines), set(_words([text])), 0, 0
        for hunk in hunks:
            limit = limits.pop()
            if hunk in fits:
                span, is_taken = fits[hunk].spans[hunk], fits[hunk] is backwards
                pieces = list(_in_place(hunk, span.start, is_taken))
                shift = span.stop - hunk.old.start - len(hunk.old.lines)
                self.misfits.update({hunk: None} if is_taken else {})
            else:
                between = range(done, limit if limit >= done else len(lines.all))
                expected = min(max(hunk.old.start + shift, between.start), between.stop)
                stray = _Stray(
                    hunk, lines, words, expected, aligner.locate(hunk, between, expected)
                )
                pieces, self.misfits[hunk] = stray.pieces(), stray
                shift = shift if stray.span is None else stray.span.start - hunk.old.start
            if hunk in fits or (
                stray.span and stray.span.stop - 1 in range(done, limit + len(hunk.marks))
            ):
                done = max([done, *(piece.span.stop for piece in pieces)])
            self.pieces += pieces
        self._put_in_order()

    @property
    def conflicts(self) -> "list[Conflict]":
        return [piece for piece in self.pieces if isinstance(piece, Conflict)]

    @property
    def taken(self) -> "set[Hunk]":
        """Those of which nothing is left."""
        return set(self.misfits) - {piece.hunk for piece in self.pieces if type(piece) is not Taken}

    def why_not(self, hunk: Hunk) -> str:
        """How one of the misfits differs from the text."""
        stray = self.misfits[hunk]
        if stray is None:
            return "upstream already has this hunk, but not all the others"
        doubt = "; the diff may be cut off, as it ends inside this hunk" * hunk.may_be_cut_off
        if reason := self._reasons[hunk]:
            return reason + doubt
        pieces, span = stray.pieces(), stray.span
        hints = {isinstance(e, Taken) or getattr(e, "why", "") == _SEEMS_TAKEN for e in pieces}
        hint = f"{_SEEMS_TAKEN}; " if hints == {True} else ""
        if span is None:
            hint, span = (
                "the file has none of its lines; ",
                range(stray.expected, stray.expected + len(hunk.old.lines)),
            )
        shown = small_diff(hunk.old.lines, self.lines.all[span.start : span.stop])
        return f"{hint}at line {span.start + 1} it expects -, and the file has +{doubt}:{shown}"

    def script(self, kind: "type[Piece]" = Merged) -> "list[tuple[str, bytes]]":
        """Each line with its mark, as in a diff of the whole file.

        That leads from the text to the merged one. With ``Taken``, it leads to the text from what
        that would be without upstream's share.
        """
        script: list[tuple[str, bytes]] = []
        done, lines = 0, self.lines.all
        for piece in (each for each in self.pieces if type(each) is kind):
            there = lines[piece.span.start : piece.span.stop]
            old, new = (there, piece.new) if kind is Merged else (piece.old, there)
            script += ((" ", line) for line in lines[done : piece.span.start])
            script += [("-", line) for line in old] + [("+", line) for line in new]
            done = piece.span.stop
        return script + [(" ", line) for line in lines[done:]]

    def text(self, names: "dict[Hunk, str] | None" = None) -> bytes:
        """With the hunks' ``names``, conflicts stand between markers, or else are left out."""
        result: list[bytes] = []
        done, lines = 0, self.lines.all
        for piece in self.pieces:
            there = lines[piece.span.start : piece.span.stop]
            if isinstance(piece, Conflict) and names:
                there = between_markers(
                    there, piece.old, piece.new, f"{names[piece.hunk]}: {piece.why}"
                )
            result += lines[done : piece.span.start]
            result += piece.new if isinstance(piece, Merged) else there
            done = piece.span.stop
        return b"\n".join([*result, *lines[done:], b""])

    def places_in_result(self) -> "Iterator[tuple[Piece, range]]":
        """The lines that each merged piece has in ``text()``."""
        shift = 0
        for piece in (each for each in list(self.pieces) if isinstance(each, Merged)):
            yield piece, range(piece.span.start + shift, piece.span.start + shift + len(piece.new))
            shift += len(piece.new) - len(piece.span)

    def dispute(self, reasons: "dict[Piece, str]") -> None:
        """Make conflicts of these pieces."""
        self.pieces = [
            Conflict(e.hunk, e.span, e.old, e.new).because(reasons[e]) if e in reasons else e
            for e in self.pieces
        ]

    def _put_in_order(self) -> None:
        pieces, self.pieces = sorted(self.pieces, key=lambda e: (e.span.start, e.span.stop)), []
        for piece in pieces:
            if self.pieces and piece.span.start < (last := self.pieces[-1]).span.stop:
                span = range(last.span.start, max(last.span.stop, piece.span.stop))
                self.pieces[-1] = Conflict(
                    last.hunk, span, last.old + piece.old, last.new + piece.new
                )
            else:
                self.pieces.append(piece)


class _Stray:
    """A hunk that does not fit, with the place where most of it stands. A *row* is a line of it."""

    def __init__(
        self,
        hunk: Hunk,
        lines: Lines,
        words: "set[bytes]",
        expected: int,
        place: "tuple[Alignment, Alignment, bool]",
    ) -> None:
        old, new, is_sure = place
        self._hunk, self._lines, self.expected, self.is_sure = hunk, lines, expected, is_sure
        self._rows = {mark: rows_of(hunk, mark) for mark in "-+"}
        self._places = {"-": old.places, "+": new.places}
        # If the text lacks one of the hunk's new words, its new lines are there only by chance.
        self._is_news = not words.issuperset(_words(hunk.new.lines).keys() - _words(hunk.old.lines))
        is_older = old.score >= new.score or (self._is_news and old.places)
        self._likelier = "-" if is_older else "+"
        self.span = self._span()

    def _span(self) -> "range | None":
        """The lines of the text that stand for the whole hunk."""
        rows, places = self._rows[self._likelier], self._places[self._likelier]
        if not places:
            return None
        head = [line.rstrip() for row, line in rows.items() if row < min(places)]
        tail = [line.rstrip() for row, line in rows.items() if row > max(places)]
        start, stop = places[min(places)] - len(head), places[max(places)] + 1
        # Brackets and blank lines have no place of their own, but may stand a little further out.
        start = next(
            (e for e in range(start, start - _REACH, -1) if self._lines.has_at(e, head)), start
        )
        stop = next((e for e in range(stop, stop + _REACH) if self._lines.has_at(e, tail)), stop)
        return range(max(start, 0), min(stop + len(tail), len(self._lines.all)))

    def pieces(self) -> "list[Piece]":
        hunk, marks, span = self._hunk, self._hunk.marks, self.span
        if span is None:
            nowhere = Conflict(
                hunk, range(self.expected, self.expected), hunk.old.lines, hunk.new.lines
            )
            return [nowhere.because("the file has none of its lines")]
        settled = {block: self._settle(block) for block in _blocks(hunk) if self.is_sure}
        anchors = {row: e for row, e in self._places[self._likelier].items() if marks[row] == " "}
        pieces: list[Piece] = []
        bounds = range(0)
        for block in _blocks(hunk):
            if piece := settled.get(block):
                anchors.update(self._neighbours(block, piece.span))
        for block in (each for each in _blocks(hunk) if not settled.get(each)):
            if block.start not in bounds:
                bounds, conflict = self._conflict(block, anchors, span)
                settled = {each: e for each, e in settled.items() if each.start not in bounds}
                pieces.append(conflict)
        return pieces + [piece for piece in settled.values() if piece]

    def _side(self, mark: str, rows: range) -> "list[bytes]":
        return [self._rows[mark][row] for row in rows if row in self._rows[mark]]

    def _settle(self, block: range) -> "Piece | None":
        hunk, old, new = self._hunk, self._side("-", block), self._side("+", block)
        start, made = self._start_of(block, "-"), self._start_of(block, "+")
        if start is not None and made is None and not self._has_other_form(new):
            return Merged(hunk, range(start, start + len(old)), old, new)
        if start is None and made is None:
            made = self._start_without_neighbours(block)
        if start is None and made is not None and self._has_lost(old, new):
            return Taken(hunk, range(made, made + len(new)), old, new)
        return None

    def _start_of(self, block: range, mark: str) -> "int | None":
        """Where one side of the block stands in the text, if it does so with its neighbours.

        A blank line or a bracket could stand anywhere. So the lines have to run on, unbroken, to
        one that the alignment has placed.
        """
        marks, places, lines = self._hunk.marks, self._places[mark], self._lines
        own = self._side(mark, block)
        first, last = max(block.start - 1, 0), min(block.stop, len(marks) - 1)
        if not own:  # so that it is not put before or after new lines of upstream's at a guess
            while (
                first
                and marks[first - 1 : first + 1] == "  "
                and not self._rows[mark][first].strip()
            ):
                first -= 1
            while marks[last : last + 2] == "  " and not self._rows[mark][last].strip():
                last += 1
        core = range(first, last + 1)
        inside = [row for row in core if row in places]
        above = [row for row in places if row < core.start][-1:]
        below = [row for row in places if row >= core.stop][:1]
        starts = set()
        for anchor in inside[:1] or above + below:
            rows = range(min(anchor, core.start), max(anchor + 1, core.stop))
            top = places[anchor] - len(self._side(mark, range(rows.start, anchor)))
            if lines.has_at(top, list(map(bytes.rstrip, self._side(mark, rows)))):
                starts.add(top + len(self._side(mark, range(rows.start, block.start))))
        # A block without a neighbour was at the edge of its file.
        if block.start == 0 and not any(map(is_telling, own)):
            starts &= {0}
        if block.stop == len(marks) and not any(map(is_telling, own)):
            starts &= {len(lines.all) - len(own)}
        return starts.pop() if len(starts) == 1 else None

    def _start_without_neighbours(self, block: range) -> "int | None":
        """Where the new lines stand, if they are news to the hunk."""
        places, known = self._places["+"], set(map(bytes.strip, self._hunk.old.lines))
        rows = [row for row in block if row in places and self._rows["+"][row].strip() not in known]
        if not rows:
            return None
        start = places[rows[0]] - len(self._side("+", range(block.start, rows[0])))
        is_whole = self._lines.has_at(start, list(map(bytes.rstrip, self._side("+", block))))
        return start if is_whole else None

    def _has_lost(self, old: "list[bytes]", new: "list[bytes]") -> bool:
        span, kept = self.span or range(0), set(map(bytes.strip, self._hunk.new.lines))
        gone = {line.strip() for line in old if is_telling(line)}
        if gone & kept and not new:  # of two equal lines, either may be the one that is left
            return False
        return (gone - kept).isdisjoint(map(bytes.strip, self._lines.all[span.start : span.stop]))

    def _neighbours(self, block: range, span: range) -> "Iterator[tuple[int, int]]":
        for row, place in ((block.start - 1, span.start - 1), (block.stop, span.stop)):
            if row in self._rows["-"] and self._lines.has_at(
                place, [self._rows["-"][row].rstrip()]
            ):
                yield row, place

    def _has_other_form(self, new: "list[bytes]") -> bool:
        """Whether most of what these lines say is in lines that upstream has put into the hunk."""
        span, known = self.span or range(0), set(map(bytes.strip, self._hunk.old.lines))
        ours = [line for line in new if is_telling(line) and line.strip() not in known]
        margin = 0 if self._is_news else len(new) + 1  # it may lie just outside the context
        near = self._lines.all[max(span.start - margin, 0) : span.stop + margin]
        theirs = [_words([line]).keys() for line in near if line.strip() not in known]
        likes = (
            any(4 * len(words & each) >= 3 * max(len(words), len(each)) for each in theirs)
            for words in (_words([line]).keys() for line in ours)
        )
        inside = self._lines.all[span.start : span.stop]
        is_reworded = _seems_made(self._hunk.old.lines, self._hunk.old.lines + ours, inside)
        return bool(ours) and (2 * sum(likes) >= len(ours) or is_reworded)

    def _conflict(
        self, block: range, anchors: "dict[int, int]", span: range
    ) -> "tuple[range, Conflict]":
        """With its rows. It reaches from one line of the context that is there to the next."""
        marks, lines = self._hunk.marks, self._lines
        above = max((row for row in anchors if row < block.start), default=None)
        below = min((row for row in anchors if row >= block.stop), default=None)
        first, start = (0, span.start) if above is None else (above + 1, anchors[above] + 1)
        last, stop = (len(marks), span.stop) if below is None else (below, anchors[below])
        if " " in marks and marks.endswith("+") and below is None and self._hunk.appends:
            stop = len(lines.all)
        stop = max(start, stop)

        def stands(row: int, place: int) -> bool:
            is_context = marks[row] == " " and start < stop
            return is_context and lines.has_at(place, [self._rows["-"][row].rstrip()])

        while stands(first, start):
            first, start = first + 1, start + 1
        while stands(last - 1, stop - 1):
            last, stop = last - 1, stop - 1
        rows = range(first, last)
        conflict = Conflict(
            self._hunk, range(start, stop), self._side("-", rows), self._side("+", rows)
        )
        near = lines.all[span.start : max(span.stop, stop)]
        if (
            _seems_made(conflict.old, conflict.new, lines.all[start:stop])
            or (conflict.old == lines.all[start:stop] and self._has_other_form(conflict.new))
            or _seems_made(self._hunk.old.lines, self._hunk.new.lines, near)
        ):
            return rows, conflict.because(_SEEMS_TAKEN)
        return rows, conflict if self.is_sure else conflict.because("this may be the wrong place")


def between_markers(
    there: "list[bytes]", old: "list[bytes]", new: "list[bytes]", name: str
) -> "list[bytes]":
    """As git shows a conflict in its diff3 style."""
    label = name.encode("ascii", "backslashreplace").replace(b"\n", b" ")
    return [
        *(MARKERS[0] + b" upstream", *there),
        *(MARKERS[1] + b" what the diff was made for", *old),
        *(MARKERS[2], *new, MARKERS[3] + b" " + label),
    ]


def _blocks(hunk: Hunk) -> "list[range]":
    """The rows of each. A hunk that changes nothing has an empty one."""
    blocks, row = [], 0
    for run in hunk.marks.split(" "):
        blocks += [range(row, row + len(run))] * bool(run)
        row += len(run) + 1
    return blocks or [range(0)]


def _in_place(hunk: Hunk, start: int, is_taken: bool) -> "Iterator[Piece]":
    """For a hunk whose old side starts at this line, or if it ``is_taken`` its new one."""
    old_rows, new_rows, done = rows_of(hunk, "-"), rows_of(hunk, "+"), 0
    for block in _blocks(hunk):
        old, new = ([rows[row] for row in block if row in rows] for rows in (old_rows, new_rows))
        start += block.start - done
        span = range(start, start + len(new if is_taken else old))
        yield (Taken if is_taken else Merged)(hunk, span, old, new)
        start, done = span.stop, block.stop


def _words(lines: "list[bytes]") -> "dict[bytes, int]":
    counts: dict[bytes, int] = {}
    for word in b" ".join(lines).translate(_ONLY_WORDS).split():
        counts[word] = counts.get(word, 0) + 1
    return counts


def _seems_made(old: "list[bytes]", new: "list[bytes]", there: "list[bytes]") -> bool:
    """Whether ``there`` has gained most of the words that the change adds, or else lost its own."""
    before, after, now = _words(old), _words(new), _words(there)
    gained = [now.get(e, 0) > before.get(e, 0) for e in after if after[e] > before.get(e, 0)]
    lost = [now.get(e, 0) < before[e] for e in before if before[e] > after.get(e, 0)]
    signs = gained or lost
    return bool(signs) and 4 * sum(signs) >= 3 * len(signs)
