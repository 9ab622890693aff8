"""How a patch's way ends: applied, skipped, failed or undone, alone or with its group."""

import sys

from lazypatch import _registry, _traps, _watching
from lazypatch._change import Change
from lazypatch._cpython import namespace
from lazypatch._errors import PatchError
from lazypatch._messages import failure
from lazypatch._registry import Record, lock, settings
from lazypatch._stack import Stack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    from lazypatch._group import GroupState
    from lazypatch._registry import State


class Outcome:
    """Collects what one event does to patches, and reports it when the event is over."""

    def __init__(self, importing: "str | None" = None, batch: "dict[Stack, None] | None" = None):
        self.importing = importing
        self.change = Change(batch)
        self.failed: list[Record] = []
        self.errors: list[PatchError] = []  # those that no group has a callback for
        self._notices: list[tuple[GroupState, PatchError]] = []

    def undo(self, records: "Iterable[Record]") -> None:
        with lock:
            before = {record: record.state for record in records if record.state != "undone"}
            for record in before:
                record.state = "undone"
        try:
            self.withdraw(before)
        finally:
            for record, state in before.items():
                if record.stacks:  # interrupted, so it is still on
                    record.state = state
                    continue
                _watching.remove(record)
                _traps.disarm(record)
                if record.release is not None:
                    record.release(record)

    def withdraw(self, records: "Collection[Record]") -> None:
        """Take these patches' layers off, and disarm the wrappers that someone may still hold."""
        by_stack: dict[Stack, list[Record]] = {}
        for record in records:
            for stack in record.stacks:
                by_stack.setdefault(stack, []).append(record)
        for stack in reversed(by_stack):
            self.change.remove(stack, by_stack[stack])
        for record in records:
            for around in record.arounds:
                around.retire()
            record.arounds = ()

    def fail(self, record: Record, cause: Exception) -> None:
        error = failure(record, cause)
        with lock:
            if record.state == "undone":
                return
            record.state, record.error, record.failed_in = "failed", error, self.importing
        self.failed.append(record)
        self.withdraw([record])
        handler = None if settings.keep_going else self._bring_down_group(record)
        if handler is None and not settings.keep_going:
            self.errors.append(error)
            if record.overdue is not None:
                evict(record.overdue)  # so that importing it fails from now on
            return
        _watching.retire(record)
        _traps.disarm(record)
        if handler is not None and not handler.is_notified:
            handler.is_notified = True
            self._notices.append((handler, error))

    def fail_casualties(self) -> None:
        while self.change.casualties:
            casualty = self.change.casualties.pop()
            if casualty.record.state != "failed":
                self.fail(casualty.record, casualty)

    def report(self) -> None:
        """Tell the groups that have fallen, then raise what nobody handles."""
        while self._notices:
            group, error = self._notices.pop(0)
            assert group.on_failure is not None
            thread, inside = _registry.thread, _registry.thread.group
            if inside is not None and group in inside.lineage():
                thread.group = group.parent  # a fallback must not join the group that has fallen
            try:
                group.on_failure(error)
            finally:
                thread.group = inside
        if self.errors:
            raise self.errors[0]

    def _bring_down_group(self, failed: Record) -> "GroupState | None":
        """Undo the innermost group that handles failure, or the outermost. Returns the handler."""
        if failed.group is None:
            return None
        for group in failed.group.lineage():
            group.fallen = True
            if group.on_failure is not None:
                break
        self.undo(record for record in group.records if record.state != "failed")
        return None if group.on_failure is None else group


def settle(record: Record, in_round: int, skipped_because: "str | None" = None) -> None:
    state: State = "applied" if skipped_because is None else "skipped"
    with lock:
        if record.state in ("failed", "undone"):
            return
        is_news = record.settled_round != in_round or record.state != state
        record.state, record.settled_round = state, in_round
        record.problem = skipped_because or ""
        stop_waiting(record)
    if settings.verbose and is_news:
        announce(record)


def announce(record: Record) -> None:
    summary = f"{record.state} {record.verb} {record.target.text} (from {record.origin})"
    if sys.stderr is not None:
        sys.stderr.write(f"lazypatch: {summary}{record.problem and ': '}{record.problem}\n")


def stop_waiting(record: Record) -> None:
    if record.awaited is not None:
        record.awaited = record.overdue = None
    if record.lazy_name is not None:
        record.lazy_name = None
        _traps.disarm(record)
    for name in record.discovered:
        if name.endswith(".*"):
            _watching.unwatch(record, name)


def repeat_failure(record: Record) -> PatchError:
    """A failed patch's error, without the traceback of its first time."""
    assert record.error is not None
    error = type(record.error).__new__(type(record.error), *record.error.args)
    error.__cause__ = record.error.__cause__
    return error


def evict(name: str) -> None:
    """Leave things as a failed import of this module does."""
    module = sys.modules.pop(name, None)
    package, _, child = name.rpartition(".")
    siblings = namespace(sys.modules.get(package))
    if module is not None and siblings.get(child) is module:
        del siblings[child]
