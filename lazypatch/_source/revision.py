"""A module's text after its edits and diffs, each applied to the result of the last.

A text is bytes with plain line ends. None stands for a module that does not exist.
"""

from lazypatch._changes import FileChange
from lazypatch._errors import Refusal
from lazypatch._registry import Record
from lazypatch._source import hunks, matching
from lazypatch._target import Target
from lazypatch._watching import followed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

OBSOLETE = "upstream already has this change"


class Misfit(Exception):
    """This patch cannot be part of the text."""

    def __init__(self, record: Record, cause: Exception) -> None:
        self.record, self.cause = record, cause


class _Obsolete(Exception):
    pass


class Revision:
    """``source_of`` gives the text from which a diff renames or copies the module."""

    def __init__(
        self,
        name: str,
        upstream: "bytes | None",
        records: "list[Record]",
        source_of: "Callable[[FileChange], bytes | None]",
    ) -> None:
        self.name, self.upstream, self.text = name, upstream, upstream
        self.steps: dict[Record, bytes | None] = {}  # those that apply, with the text after each
        self.skipped: dict[Record, str] = {}  # with the reason
        self._source_of = source_of
        for place, record in enumerate(records):
            try:
                if record not in self.skipped:
                    self._take(record, records[place:])
            except matching.NotDefined:
                pass  # once the module has run, it shows whether it has the name from elsewhere
            except Refusal as refusal:
                raise Misfit(record, refusal) from None

    def blame(self, compiles: "Callable[[bytes], bool]") -> Record:
        """The patch since which the text does not compile."""
        records = list(self.steps)
        while len(records) > 1 and not compiles(self.steps[records[-2]] or b""):
            records.pop()
        return records[-1]

    def _take(self, record: Record, series: "list[Record]") -> None:
        try:
            text = self._apply(record)
        except _Obsolete:
            self.skipped[record] = OBSOLETE
        except Refusal as refusal:
            obsolete = self._merged_together(series)
            if self.text is None and record.missing == "skip" and not obsolete:
                self.skipped[record] = str(refusal)
            elif not obsolete:
                raise
            self.skipped.update(dict.fromkeys(obsolete, OBSOLETE))
        else:
            self.text = self.steps[record] = text

    def _apply(self, record: Record) -> "bytes | None":
        text, change = self.text, record.payload
        if isinstance(change, FileChange) and change.kind == "add":
            return self._add(change)
        if isinstance(change, FileChange) and change.kind == "delete":
            self._check_deletion(change)
            return None
        if text is None:
            raise Refusal(f"there is no module {self.name!r}")
        if isinstance(change, FileChange):
            result = hunks.apply(text, change)
        else:
            result = matching.apply(text, change, path_in(self.name, record))
        if result is None:
            raise _Obsolete
        return result

    def _add(self, change: FileChange) -> bytes:
        if self.text is not None and _before(self.text, change) is None:
            raise _Obsolete
        if self.text:
            raise Refusal(f"the diff adds {change.path}, and upstream has another text there")
        start = b"" if change.source is None else self._source_of(change)
        if start is None:
            raise Refusal(f"it is made out of {change.source}, and there is no such module")
        result = hunks.apply(start, change)
        return start if result is None else result

    def _check_deletion(self, change: FileChange) -> None:
        if self.text is None:
            raise _Obsolete
        if change.hunks and hunks.apply(self.text, change) != b"":
            raise Refusal(f"the diff deletes {change.path}, and upstream has added lines to it")

    def _merged_together(self, series: "list[Record]") -> "list[Record]":
        """The next changes, if upstream has them all, and a later one has rewritten the first."""
        for end in range(2, len(series) + 1):
            if not all(isinstance(record.payload, FileChange) for record in series[:end]):
                break
            text = self.text
            for record in reversed(series[:end]):
                text = _before(text, record.payload)
                if text is _NEVER:
                    break
            else:
                return series[:end]
        return []


_NEVER = b"\0 the text cannot have come from that change"


def _before(text: "bytes | None", change: FileChange) -> "bytes | None":
    """What the change would have made this text of, or ``_NEVER``."""
    if change.kind == "delete":
        whole = b"".join(line + b"\n" for hunk in change.hunks for line in hunk.old.lines)
        return whole if text is None else _NEVER
    earlier = None if text is None else hunks.take_back(text, change)
    if earlier is None or (change.kind == "add" and change.source is None and earlier):
        return _NEVER
    return None if change.kind == "add" else earlier


def target_of(record: Record) -> Target:
    """An edit follows a redirect to the real module. A diff means the file that it names."""
    return record.target if isinstance(record.payload, FileChange) else followed(record.target)


def path_in(module: str, record: Record) -> "list[str]":
    """The names that lead from the module to the edit's target."""
    return target_of(record).parts[1 if record.is_for_program else module.count(".") + 1 :]
