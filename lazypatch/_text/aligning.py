"""Where a hunk's lines stand in a text that has only some of them.

Each telling line of the hunk is paired with the places where the text has it, whatever its
indentation. An *alignment* is a chain of such pairs that runs down both. Rare lines count for much,
and a jump costs a little. So this hunk is found, though one line is new and one has changed::

    hunk              text
    def load(path):   def load(path):
                      check(path)
    f = open(path)    f = open(path, "rb")
    data = f.read()   data = f.read()

Code repeats itself, so the best chain is *sure* only if no other place comes near it.
"""

from lazypatch._text.placing import Hunk, Lines

_FILLERS = (b"else:", b"try:", b"finally:", b"pass", b"return", b"continue", b"break")
_NO_WORD = bytes(e for e in range(128) if not chr(e).isalnum())
_MOST_PLACES = 40  # of one line; the nearest are taken
_MOST_SKIPPED = 12  # telling lines of the hunk, in one jump
_INDENTED_OTHERWISE = 0.7
_JUMP, _JUMP_PER_LINE = 0.25, 0.015
_ENOUGH, _LEAD = 1.5, 0.7  # the least score of a sure chain, and its least lead over a rival


def is_telling(line: bytes) -> bool:
    return bool(line.translate(None, _NO_WORD)) and line.strip() not in _FILLERS


class Alignment:
    def __init__(self, places: "dict[int, int]", score: float) -> None:
        self.places = places  # in the text, for the rows of the hunk that have one
        self.score = score
        self.span = range(min(places.values(), default=0), max(places.values(), default=-1) + 1)

    def distance(self, place: int) -> int:
        return max(self.span.start - place, place - self.span.stop, 0)

    def overlaps(self, other: "Alignment") -> bool:
        return self.span.start < other.span.stop and other.span.start < self.span.stop


class Aligner:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._stripped = Lines(b"".join(line.lstrip() + b"\n" for line in lines.bare))

    def locate(
        self, hunk: Hunk, between: range, expected: int
    ) -> "tuple[Alignment, Alignment, bool]":
        """The alignments of the old side and the new, at one place, and whether that is sure.

        ``between`` is what the hunks around it leave. If the hunk is not there, or not under its
        heading, it is sought in the whole text, but only to show the user where it has gone.
        """
        sides, whole = (rows_of(hunk, "-"), rows_of(hunk, "+")), range(len(self._lines.all))
        headed = self._lines.spans_under(hunk.owner) if hunk.owner else []
        size = len(hunk.marks)
        spans = [_common(range(e.start, e.stop + size), between) for e in headed] or [between]
        found = [
            each for span in spans for side in sides for each in self._best(side, span, expected)
        ]
        found.sort(key=lambda each: (-each.score, each.distance(expected)))
        is_sure = bool(found) and found[0].score >= _ENOUGH
        for rival in (each for each in found if not each.overlaps(found[0])):
            is_nearer = rival.distance(expected) < found[0].distance(expected)
            is_sure &= found[0].score - rival.score >= max(_LEAD, rival.score * is_nearer)
        if hunk.owner and not headed:  # it may have been renamed, or have left a twin behind
            is_sure = is_sure and found[0].score >= 2 * _ENOUGH
        if not is_sure:
            afar = [
                e
                for span in (between, whole)
                for side in sides
                for e in self._best(side, span, expected)
            ]
            afar = [each for each in afar if each.score >= 2 * (found[0].score if found else 0.5)]
            found = sorted(afar, key=lambda each: -each.score) or found
            close = [each for each in found if 2 * each.score >= found[0].score]
            found = sorted(close, key=lambda e: (e.span.start not in between, e.distance(expected)))
        if not found:
            return Alignment({}, 0), Alignment({}, 0), False
        near = range(found[0].span.start - size, found[0].span.stop + size)
        old, new = (
            next(
                (e for e in self._best(side, near, found[0].span.start) if e.overlaps(found[0])),
                Alignment({}, 0),
            )
            for side in sides
        )
        return old, new, is_sure

    def _best(self, rows: "dict[int, bytes]", span: range, expected: int) -> "list[Alignment]":
        """The best chain, and then the best one that lies elsewhere."""
        # For each telling row, and each place of it: the best score, and the pair before.
        steps: list[tuple[int, int, dict[int, tuple[float, tuple[int, int] | None]]]] = []
        for index, (row, line) in enumerate(rows.items()):
            everywhere = self._stripped.places_of(line.strip()) if is_telling(line) else []
            ends: dict[int, tuple[float, tuple[int, int] | None]] = {}
            for place in _nearest(everywhere, span, expected + index):
                weight = _weight(line, len(everywhere))
                weight *= 1 if self._lines.has_at(place, [line.rstrip()]) else _INDENTED_OTHERWISE
                ends[place] = weight, None
                for step in range(max(len(steps) - _MOST_SKIPPED, 0), len(steps)):
                    for earlier, (score, _) in steps[step][2].items():
                        if earlier < place:
                            jump = abs(place - earlier - (index - steps[step][1]))
                            total = score + weight - (jump and _JUMP + jump * _JUMP_PER_LINE)
                            if total > ends[place][0]:
                                ends[place] = total, (step, earlier)
            steps += [(row, index, ends)] * bool(ends)
        pairs = [(step, place) for step, each in enumerate(steps) for place in each[2]]
        pairs.sort(key=lambda pair: (-steps[pair[0]][2][pair[1]][0], abs(pair[1] - expected)))
        chains: list[Alignment] = []
        for step, place in pairs:
            if len(chains) < 2 and not (chains and place in chains[0].span):
                places, (score, _) = {}, steps[step][2][place]
                pair: tuple[int, int] | None = step, place
                while pair is not None:
                    places[steps[pair[0]][0]], pair = pair[1], steps[pair[0]][2][pair[1]][1]
                chain = Alignment(dict(reversed(places.items())), score)
                chains += [chain] * (not chains or not chain.overlaps(chains[0]))
        return chains


def rows_of(hunk: Hunk, mark: str) -> "dict[int, bytes]":
    """The lines of the side that has this mark, by their place among all the hunk's lines."""
    rows = [row for row, each in enumerate(hunk.marks) if each in (" ", mark)]
    return dict(zip(rows, (hunk.old if mark == "-" else hunk.new).lines, strict=True))


def _weight(line: bytes, count: int) -> float:
    if count == 1:
        return 1.5 if len(line.strip()) >= 20 else 1
    return 0.8 if count <= 3 else 0.4


def _nearest(places: "list[int]", span: range, expected: int) -> "list[int]":
    """``places`` are in order. A line may stand thousands of times, so this halves."""
    low, high = 0, len(places)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if places[middle] < expected else (low, middle)
    near = places[max(low - _MOST_PLACES // 2, 0) : low + _MOST_PLACES // 2]
    return [place for place in near if place in span]


def _common(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))
