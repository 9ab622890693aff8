"""From text to text. This package knows no patch, no live module and no file.

A *text* is the bytes of a module's file, with plain line ends. None stands for a module that does
not exist. A *change* makes one text of another::

    tree = SourceTree({"m": b"x = 1\\n"}.get)
    series = apply_series(tree, [Edit("m", ["x"], "1", "2"), Edit("m", ["y"], "1", "2")])
    series.read("m")    # b"x = 2\\n"
    series.outcomes     # None for the first change, which has applied; a Missing for the second

``edit`` has the change that ``edit()`` makes, and ``tokens`` tells it where a match may lie.
``hunks`` has the changes of a diff, which ``parsing`` reads and ``placing`` finds the places for.
``syntax`` finds definitions, ``fingerprint`` hashes them, and ``uses`` finds where a module's body
reads them. ``instrument`` adds calls to a text.

The rest is for the day of an upgrade. ``merging`` carries hunks that do not fit, with ``aligning``,
and ``rebasing`` does so for a series. ``writing`` makes the new diff, and ``quoting`` shows code in
a message. ``names`` follows a name through modules, ``headers`` tells how its definition is called,
and ``copying`` puts one definition in the place of another.
"""

from lazypatch._errors import Missing, Needless, Refusal
from lazypatch._hints import Callable, Sequence

OBSOLETE = "upstream already has this change"
_REPEATED = "after the patches before it, the text already has this change"
BOM = b"\xef\xbb\xbf"


def plain(data: bytes) -> bytes:
    """To the compiler, neither the kind of line end nor a byte order mark makes a difference."""
    text = data.removeprefix(BOM).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text + b"\n" if text and not text.endswith(b"\n") else text


class NotDefined(Missing):
    """A module's text does not define the target. The module may yet get the name from another."""

    is_fetched = False  # whether the text shows that it does, as by an import


class SourceTree:
    """The text of each module. ``fetch`` is asked once for each, and may raise Refusal."""

    def __init__(self, fetch: "Callable[[str], bytes | None]") -> None:
        self._fetch = fetch
        self.texts: dict[str, bytes | None] = {}

    def read(self, module: str) -> "bytes | None":
        if module not in self.texts:
            self.texts[module] = self._fetch(module)
        return self.texts[module]


class Change:
    """What an edit or a diff does to one module."""

    module: str
    commit: object = None  # shared by the changes that a diff makes in one step

    def apply(self, text: "bytes | None", before: SourceTree) -> "bytes | None":
        """The new text. ``before`` is the tree as it was before this change's commit.

        Raises Needless if the text has the change already, and Refusal if the change does not fit.
        """
        raise NotImplementedError

    def blocks(self, text: bytes) -> "list[tuple[int, range, int]]":
        """In a text that it fits, in order: a hunk's number, some lines, how many replace them."""
        raise NotImplementedError

    def take_back(self, text: "bytes | None") -> "bytes | None":
        """What this change has made the text of. Raises Refusal if nothing shows that it has."""
        raise Refusal("it cannot be taken back")


class Series(SourceTree):
    """Another tree with changes on it."""

    def __init__(self, tree: SourceTree) -> None:
        super().__init__(tree.read)
        # For each change, None if it has applied, and otherwise what it has raised.
        self.outcomes: dict[Change, Needless | Refusal | None] = {}
        self.starts: dict[Change, bytes | None] = {}  # the text that each has met
        self.steps: dict[Change, bytes | None] = {}  # those that have applied, with their results


def apply_series(
    tree: SourceTree,
    changes: "Sequence[Change]",
    mend: "Callable[[Change, bytes | None, SourceTree], bytes | None] | None" = None,
) -> Series:
    """Apply each change to the result of the last.

    One that does not fit is passed over, or left to ``mend``, which is called as ``apply`` is.
    """
    series, before = Series(tree), tree
    for place, change in enumerate(changes):
        if place and change.commit is not changes[place - 1].commit:
            before = SourceTree(tree.read)
            before.texts.update(series.texts)
        if change in series.outcomes:
            continue
        try:
            text = series.starts[change] = series.read(change.module)
            text = change.apply(text, before)
        except (Needless, Refusal) as error:
            series.outcomes[change] = error.with_traceback(None)
            if isinstance(error, Refusal) and change.module in series.texts:
                own = [each for each in changes[place:] if each.module == change.module]
                merged = _merged_together(series.texts[change.module], own)
                is_upstreams = merged and merged == _merged_together(tree.read(change.module), own)
                outcome = Needless(OBSOLETE if is_upstreams else _REPEATED)
                series.outcomes.update(dict.fromkeys(merged, outcome))
                if mend and not merged:
                    series.texts[change.module] = mend(change, series.starts[change], before)
            elif isinstance(error, Needless) and not _is_upstreams(change, series, tree):
                series.outcomes[change] = Needless(_REPEATED)
        else:
            series.texts[change.module] = series.steps[change] = text
            series.outcomes[change] = None
    return series


def _is_upstreams(change: Change, series: Series, tree: SourceTree) -> bool:
    """Whether a change that the series has already is there without the other changes too."""
    text = tree.read(change.module)
    try:
        return text == series.read(change.module) or change.apply(text, tree) == text
    except (Needless, Refusal) as error:
        return isinstance(error, Needless)


def _merged_together(text: "bytes | None", changes: "list[Change]") -> "list[Change]":
    """The first few changes, if the text has them all and a later one has rewritten the first.

    Say one commit turns ``x = 1`` into ``x = 2``, and the next makes that ``x = 3``. Once upstream
    says ``x = 3``, the first fits neither way. But both can be taken back, the last one first.
    """
    for end in range(2, len(changes) + 1):
        earlier = text
        try:
            for change in reversed(changes[:end]):
                earlier = change.take_back(earlier)
        except Refusal:
            continue
        return changes[:end]
    return []
