"""What follows when a patch fails or is undone: its layers, its group, and who hears of it."""

from lazypatch._apply import lifecycle, packages, wording
from lazypatch._errors import PatchError, warn, without_machinery
from lazypatch._layers.change import Change, depth
from lazypatch._layers.layer import switch_off
from lazypatch._layers.stack import Stack
from lazypatch._registry import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    from lazypatch._registry import GroupState

keep_going = False  # `check` sets this, to list all failures: none is raised, and no group falls


class Outcome:
    """Collects the failures of one event, and reports them when the event is over.

    Raising at once would leave the other patches of the event, and their copies, half done.
    """

    def __init__(self, importing: "str | None", batch: "dict[Stack, None] | None") -> None:
        self.change = Change(batch)
        self.failed: list[Record] = []
        self._importing = importing
        self._errors: list[PatchError] = []  # those that no group has a callback for
        self._notices: list[tuple[GroupState, PatchError]] = []  # for the groups that have one

    def undo(self, records: "Iterable[Record]", resumes: bool = False) -> None:
        lifecycle.undo(records, self._take_off, resumes)

    def fail(self, record: Record, cause: Exception, is_raised: bool = True) -> None:
        """Fail a patch. ``is_raised=False`` is for when another error is on its way already."""
        error, problem = wording.failure(record, cause)
        if error.__cause__ is not None:
            error.__cause__.__traceback__ = without_machinery(error.__cause__.__traceback__)
        if not lifecycle.fail(record, error, problem, self._importing):
            return
        self.failed.append(record)
        self._take_off([record])
        handler = None if keep_going else self._bring_down_group(record)
        if handler is None and not keep_going:
            # Nobody handles the failure. The patch keeps watching, and fails each later import.
            if is_raised:
                self._errors.append(error)
            if record.imported_unpatched is not None:
                packages.evict(record.imported_unpatched)
            return
        lifecycle.retire(record)
        if handler is not None and not handler.is_notified:
            handler.is_notified = True
            self._notices.append((handler, error))

    def _fail_broken_layers(self) -> None:
        while self.change.broken_layers:
            broken = self.change.broken_layers.pop()
            if broken.record.state != "failed":
                self.fail(broken.record, broken)

    def _report(self) -> None:
        """Tell the groups that have fallen, then raise what nobody handles."""
        failures = []
        while self._notices:
            group, error = self._notices.pop(0)
            assert group.on_failure is not None
            group.is_reporting = True
            try:
                group.on_failure(error)
            except BaseException as failure:  # the other groups are still to be told
                failures.append(failure)
            finally:
                group.is_reporting = False
        if failures:
            raise failures[0]
        if self._errors:
            raise self._errors[0]
        while self.change.warnings:
            warn(self.change.warnings.pop(0))

    def _take_off(self, records: "Collection[Record]") -> None:
        """Remove these patches' layers, with one rebuild for each stack."""
        by_stack: dict[Stack, list[Record]] = {}
        for record in records:
            for stack in record.stacks:
                by_stack.setdefault(stack, []).append(record)
        # Copies first, so that none is rebuilt for a source that is about to change again.
        for stack in sorted(by_stack, key=depth)[::-1]:
            self.change.remove(stack, by_stack[stack])
        for record in records:
            switch_off(record)

    def _bring_down_group(self, failed: Record) -> "GroupState | None":
        """Undo the patch's group and those around it, up to the first that has ``on_failure``.

        Returns that group, if there is one.
        """
        if failed.group is None:
            return None
        for group in failed.group.lineage():
            group.has_fallen = True
            if group.on_failure is not None:
                break
        self.undo(record for record in group.members if record.state != "failed")
        return None if group.on_failure is None else group
