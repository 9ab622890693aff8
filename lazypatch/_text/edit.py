"""The change that ``edit()`` makes: some old text gives way to a new one, inside a definition.

One line of old text matches whole tokens anywhere in a line. Several match whole lines, at any
indentation, and the new lines get the indentation of the match.
"""

from lazypatch._errors import Missing, Needless, Refusal, suggest
from lazypatch._hints import Any, Iterator, TypeAlias
from lazypatch._text import OBSOLETE, Change, NotDefined, SourceTree, syntax, tokens

Regions: TypeAlias = "list[tuple[int, int]]"  # the start and end of each, as offsets in the text
Match: TypeAlias = "tuple[int, int, bytes]"  # its start, its end, and its line's indentation

_MOST_SHOWN = 5
_MOST_LINES, _MOST_QUOTED = 12, 160


class Edit(Change):
    def __init__(self, module: str, path: "list[str]", old: str, new: str, count: int = 1) -> None:
        """``path`` leads from the module to the definition. An empty one is the whole file."""
        self.module, self.path = module, path
        self._old, self._new, self._count = old, new, count
        # Each later edit of a loaded module applies this one again, and need not parse for it.
        self._last: tuple[tuple[int, int], list[tuple[int, int, bytes]]] = (-1, 0), []

    def apply(self, text: "bytes | None", before: SourceTree) -> bytes:
        if text is None:
            raise Missing(f"there is no module {self.module!r}")
        key, replacements = self._last
        if key != (len(text), hash(text)):
            replacements = self._replacements(text)
            self._last = (len(text), hash(text)), replacements
        pieces, done = [], 0
        for start, end, replacement in replacements:
            pieces += [text[done:start], replacement]
            done = end
        return b"".join([*pieces, text[done:]])

    def blocks(self, text: bytes) -> "list[tuple[int, range, int]]":
        """Each match counts as a hunk."""
        self.apply(text, SourceTree(lambda _: None))
        found = []
        for number, (start, end, new) in enumerate(self._last[1], 1):
            is_part = text[end - 1 : end] != b"\n"  # of a line, whose rest stays
            lines = range(_line_at(text, start), _line_at(text, end) + is_part)
            found.append((number, lines, new.count(b"\n") + is_part))
        return found

    def _replacements(self, text: bytes) -> "list[tuple[int, int, bytes]]":
        old, new = (_encode(_tidy(each), text) for each in (self._old, self._new))
        regions = _regions(text, self.path)
        if not regions:
            raise self._lack(syntax.parse_shared(text))
        matches = _find(text, regions, old)
        if not matches:
            raise Refusal(_explain_absence(text, regions, old, new))
        if len(old) == 1 and tokens.is_more_than_a_word(old[0]) and not tokens.is_prose(old[0]):
            if all(_is_in_docstring(text, regions, start) for start, _, _ in matches):
                raise Refusal(
                    "the old text is code, and stands only in a docstring; if that is what to "
                    "change, give some of its words too"
                )
        if _count_made(text, regions, matches, old, new) >= self._count:
            raise Needless(OBSOLETE)
        if len(matches) != self._count:
            raise Refusal(_explain_count(text, matches, self._count))
        replacements = []
        for start, end, indentation in matches:
            replacement = _indent(new, indentation)
            if len(old) > 1:  # whole lines, with their first indentation and their last line end
                replacement = (indentation if new[0] else b"") + replacement + b"\n" * any(new)
            replacements.append((start, end, replacement))
        return replacements

    def _lack(self, tree: "Any") -> NotDefined:
        """Goes along the path to the first name that is no ``def`` or ``class`` of the text."""
        problem = f"no statement in {self.module} defines {'.'.join(self.path)!r}"
        scopes = [tree]
        for end in range(1, len(self.path) + 1):
            name, found = self.path[end - 1], syntax.bindings(tree, self.path[:end])
            if not any(isinstance(node, syntax.DEFINITIONS) for node in found):
                break
            scopes = found
        if found:
            home = "." * getattr(found[-1], "level", 0) + (getattr(found[-1], "module", "") or "")
            deed = f"imports {name} from {home}" if home else f"fetches or makes {name}"
            lack = NotDefined(f"{problem}; it only {deed}, so name the module that defines it")
            lack.is_fetched = True
            return lack
        bound = set().union(*map(syntax.bindings_in, scopes))
        has_bases = any(getattr(scope, "bases", ()) for scope in scopes)
        inherited = "; if it is inherited, name the class that defines it" * has_bases
        return NotDefined(lambda: problem + (suggest(name, bound) or inherited))


def _tidy(text: str) -> "list[str]":
    """The lines, dedented, and without a blank first and last one."""
    lines = text.replace("\r\n", "\n").split("\n")
    lines = [line if line.strip() else "" for line in lines]
    lines = lines[not lines[0] : len(lines) - (not lines[-1])] or [""]
    margins = [line[: len(line) - len(line.lstrip())] for line in lines if line]
    margin = min(margins, key=len, default="")
    while not all(other.startswith(margin) for other in margins):
        margin = margin[:-1]
    return [line[len(margin) :] for line in lines]


def _encode(lines: "list[str]", text: bytes) -> "list[bytes]":
    encoding = "ascii"
    if not all(map(str.isascii, lines)):
        from tokenize import detect_encoding

        encoding = detect_encoding(iter(text.splitlines(keepends=True)).__next__)[0]
    try:
        return [line.encode(encoding) for line in lines]
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise Refusal(f"the file is in {encoding}, which has no {character!a}") from None


def _regions(text: bytes, path: "list[str]") -> Regions:
    """Where each of the target's definitions starts and ends, in whole lines."""
    if not path:
        return [(0, len(text))]
    try:
        nodes = syntax.definition(syntax.parse_shared(text), path)
    except (SyntaxError, ValueError) as error:
        raise Refusal(f"the text before this edit does not compile: {error}") from None
    offsets = [0]
    for line in text.splitlines(keepends=True):
        offsets.append(offsets[-1] + len(line))
    return sorted({(offsets[e.start], offsets[e.stop]) for e in map(syntax.lines_of, nodes)})


def _find(text: bytes, regions: Regions, wanted: "list[bytes]") -> "list[Match]":
    find = _find_lines if len(wanted) > 1 else _find_part
    return [match for start, end in regions for match in find(text, start, end, wanted)]


def _find_part(text: bytes, start: int, end: int, wanted: "list[bytes]") -> "Iterator[Match]":
    """Whole tokens, or any part of a string. Only prose matches inside a comment."""
    region, sought = text[start:end], wanted[0]
    if not sought or sought not in region:
        return
    roles, place, line_end, indentation = tokens.roles(region), 0, -1, b""
    barred = (tokens.IN_TOKEN, *[tokens.IN_COMMENT] * (not tokens.is_prose(sought)))
    while (place := region.find(sought, place)) >= 0:
        if roles[place] in barred or roles[place + len(sought)] == tokens.IN_TOKEN:
            place += 1
            continue
        if place > line_end:
            line_end = region.find(b"\n", place)
            line = region[region.rfind(b"\n", 0, place) + 1 : line_end]
            indentation = line.removesuffix(line.lstrip())
        yield start + place, start + place + len(sought), indentation
        place += len(sought)


def _is_in_docstring(text: bytes, regions: Regions, place: int) -> bool:
    start = max(start for start, _ in regions if start <= place)
    return tokens.roles(text[start : place + 1])[place - start] == tokens.IN_DOCSTRING


def _find_lines(text: bytes, start: int, end: int, wanted: "list[bytes]") -> "Iterator[Match]":
    """Blanks at the end of a line cannot be seen, and so do not count."""
    lines = text[start:end].splitlines(keepends=True)
    bare, wanted = [line.rstrip() for line in lines], [line.rstrip() for line in wanted]
    first = next((index for index, line in enumerate(wanted) if line), 0)
    place = 0
    while place + len(wanted) <= len(lines):
        indentation = bare[place + first].removesuffix(wanted[first])
        is_match = not indentation.strip() and all(
            bare[place + index] == (line and indentation + line)
            for index, line in enumerate(wanted)
        )
        size = sum(map(len, lines[place : place + len(wanted)])) if is_match else len(lines[place])
        if is_match:
            yield start, start + size, indentation
        start, place = start + size, place + (len(wanted) if is_match else 1)


def _indent(lines: "list[bytes]", indentation: bytes) -> bytes:
    """The first line goes where the match was, and has its indentation from there."""
    return b"\n".join([lines[0], *(line and indentation + line for line in lines[1:])])


def _count_made(
    text: bytes, regions: Regions, matches: "list[Match]", old: "list[bytes]", new: "list[bytes]"
) -> int:
    """How often the new text stands around a match, so that the edit has been made there.

    An edit of ``f(x)`` to ``g(f(x))`` matches its own result, and must not be made twice.
    """
    # Where a part of a line gives way to several lines, the first and last are parts too.
    forms = [[_indent(new, each)] for each in {match[2] for match in matches} if len(old) == 1]
    found = (match[:2] for form in (new, *forms) for match in _find(text, regions, form))
    results, owners = sorted(found, reverse=True), set()
    for start, end, _ in matches:
        while results and results[-1][1] < end:
            results.pop()
        if results and results[-1][0] <= start:
            owners.add(results[-1])
    return len(owners)


def _explain_count(text: bytes, matches: "list[Match]", count: int) -> str:
    times = "once" if len(matches) == 1 else f"{len(matches)} times"
    shown = _quote(text, [_line_at(text, start) for start, _, _ in matches[:_MOST_SHOWN]])
    advice = "make it longer, or pass" if len(matches) > count else "if that is right, pass"
    return f"the old text stands {times}, not {count}; {advice} count={len(matches)}{shown}"


def _explain_absence(text: bytes, regions: Regions, old: "list[bytes]", new: "list[bytes]") -> str:
    problem = "the old text is not there"
    if any(text.find(b"\n".join(old), start, end) >= 0 for start, end in regions) and len(old) == 1:
        problem += ", except in a comment or as a part of a longer token"
    if _find(text, regions, new):
        problem += ", but the new text is; if upstream has made this change, delete the edit"
    spans = (range(_line_at(text, start), _line_at(text, end)) for start, end in regions)
    places = [place for span in spans for place in span]
    nearest = _nearest(_lines(text), places, _lines(b"\n".join(old)))
    return problem + (f"; the nearest text is{_quote(text, nearest)}" if nearest else "")


def _nearest(lines: "list[str]", places: "list[int]", wanted: "list[str]") -> "list[int]":
    try:
        from difflib import SequenceMatcher
    except (AttributeError, ImportError):  # one of the modules that difflib needs is half run
        return []
    # By words, which is quick enough for a whole file.
    sought = " ".join(wanted)
    matcher = SequenceMatcher(b=sought if len(wanted) == 1 else sought.split(), autojunk=False)

    def likeness(place: int) -> float:
        there = " ".join(lines[place : place + len(wanted)]).strip()[: 2 * len(sought) + 200]
        matcher.set_seq1(there if len(wanted) == 1 else there.split())
        return sum(block.size**2 for block in matcher.get_matching_blocks())

    best = max(places, key=likeness, default=None)
    return [] if best is None else list(range(best, min(best + len(wanted), len(lines))))


def _line_at(text: bytes, offset: int) -> int:
    return text.count(b"\n", 0, offset)


def _lines(text: bytes) -> "list[str]":
    return text.decode("utf-8", "replace").split("\n")


def _quote(text: bytes, places: "list[int]") -> str:
    lines = _lines(text)
    return ":" + "".join(
        f"\n  {place + 1:3}: {lines[place][:_MOST_QUOTED]}" for place in places[:_MOST_LINES]
    )
