"""The one turn that every patch takes, and the event in which it does so.

An *event* is whatever makes patches due: a module has run, a lazy name is used, or a patch comes or
goes. In it each of those patches takes its turn, which is the same for every verb::

    locate    Where is the target? If there is no telling yet, wait for a later event.
    guards    If requires= or when= objects, the patch is skipped.
    missing=  If the target is not there, the patch fails, or is skipped.
    expect=   If upstream has changed the target, the patch fails.
    apply     The patch's effect does its work.
    settle    The patch is applied, until its next round.

A failure is not raised at once, since that would leave the event's other patches half done. The
event collects it, brings the patch's group down, and raises it at the end.
"""

import _weakref
import sys

from lazypatch import _engine
from lazypatch._engine import lifecycle
from lazypatch._errors import (
    Conflict,
    Missing,
    Needless,
    NotYet,
    PatchConflict,
    PatchError,
    Refusal,
    UsingLibraries,
    describe,
    warn,
    without_machinery,
)
from lazypatch._hints import Any, Callable, Collection, Iterable, T
from lazypatch._registry import Record, State, being_applied, load, lock, thread

keep_going = False  # `check` sets this, to list all failures: none is raised, and no group falls
may_import = True  # whether a target or a ref is imported for a patch; see `check --no-import`
WHEN_IS_FALSE, NO_ANSWER = "when= is false", "when= cannot be answered here"
# What a guard raises if it looks for hardware, or for a module that `check` has not imported.
_OF_THE_MACHINE = (ImportError, KeyError, AttributeError, OSError, RuntimeError)


class Again(Exception):
    """User code has run during a turn, and the place is out of date. The turn starts again."""


class NotNow(Exception):
    """The patch stays as it is. Another turn, perhaps in another thread, sees to it."""


def take_turn(record: Record, event: "Event", place: object = None, is_last: bool = True) -> bool:
    """Apply, skip or fail the patch, or leave it waiting.

    ``place`` spares the search, if the caller knows it; it may be a Missing. Unless ``is_last``, a
    target that is missing is left for a second try, and the result is False.
    """
    effect = record.effect
    if not effect.is_due or event.is_doomed:
        return True
    being_applied.append(record)
    try:
        while True:
            in_round = record.round
            try:
                for each in effect.locate(event) if place is None else [place]:
                    if effect.is_due and not _take(record, event, each, in_round, is_last):
                        return False
                return True
            except NotYet as delay:
                if effect.wait_for(delay, event):
                    return True
            except Again:
                pass
            except NotNow:
                return True
    except Exception as error:
        cause = error
    finally:
        being_applied.remove(record)
    event.fail(record, cause)  # out here, or errors of other patches would be chained to it
    return True


def _take(record: Record, event: "Event", place: object, in_round: int, is_last: bool) -> bool:
    effect = record.effect
    event.states_before.setdefault(record, record.state)
    try:
        if type(place) is Needless:
            raise place
        may_make_target = record.when is not None and not effect.guard_answers(in_round)
        if (excuse := _objection(record, in_round)) is not None:
            excuse = excuse if effect.pass_over(place, event) else None
        elif isinstance(place, Missing):
            raise Again if may_make_target else place
        else:
            if record.expect is not None:
                _check_expectation(record.expect, effect.definitions(place, event))
            effect.apply(place, event)
    except Needless as needless:
        excuse = str(needless)
    except Missing as missing:
        if not is_last:
            return False
        if record.missing != "skip":
            raise Refusal(str(missing)) from None
        excuse = str(missing)
    lifecycle.settle(record, in_round, excuse)
    if excuse is None and record.key is not None:
        event.supersede(record, effect.superseded())
    return True


def is_let_through(record: Record, event: "Event | None" = None) -> bool:
    """The guards' part of a turn, ahead of the rest. Skips or fails the patch if they say so.

    That is for a patch which has a say before its place exists, as a dummy has in whether its
    module is found. Its turn goes by the same answer.
    """
    if not record.is_alive:
        return False
    in_round = record.round
    try:
        objection = _objection(record, in_round)
    except Exception as error:
        cause = error
    else:
        if objection is not None:
            lifecycle.settle(record, in_round, objection)
        return objection is None
    (event.fail if event else fail_now)(record, cause)
    return False


def would_be_let_through(record: Record) -> bool:
    """For a patch that is never going to have a turn. A guard may raise without its module."""
    try:
        return _objection(record, record.round) is None
    except Refusal:
        return True
    except Exception:
        return False


def objection_for_sure(record: Record) -> "str | None":
    """None only if the guards are known to let the patch through."""
    try:
        return _objection(record, record.round)
    except Exception as error:
        return describe(error)


def _objection(record: Record, in_round: int) -> "str | None":
    """Why the guards skip the patch, if they do. Threads that come at once may each ask them."""
    if not record.has_guard:
        return None
    answers = record.effect.guard_answers(in_round)
    if not answers and record.requires is not None:
        with UsingLibraries("an import that requires= needs"):
            from lazypatch._engine import requirements

            if unmet := requirements.unmet(record.requires, record.target.modules):
                answers.append(f"it requires {record.requires}, and {unmet}")
    if not answers:
        try:
            answers.append(None if record.when is None or record.when() else WHEN_IS_FALSE)
        except _OF_THE_MACHINE as error:
            is_loaded = sys.modules.keys() >= set(record.target.modules[: record.target.split or 1])
            if not keep_going or (is_loaded and not isinstance(error, ImportError)):
                raise
            answers.append(f"{NO_ANSWER}: {describe(error)}")
    return answers[0]


def _check_expectation(expected: "tuple[str, ...]", definitions: "list[list[Any]]") -> None:
    from lazypatch._text.fingerprint import fingerprints

    with UsingLibraries():
        found = [each for statements in definitions for each in fingerprints(statements)]
    if found and set(found).isdisjoint(expected):
        raise Refusal(
            f"upstream changed: its fingerprint is now {found[0]!r}, and the patch expects "
            f"{' or '.join(map(repr, expected))}; review the change, then update expect="
        )


class Work:
    """What a kind of patch does once for all its patches in an event. See ``Event.work``."""

    def __init__(self, event: "Event") -> None:
        # The event holds its work. A circle would leave both to the garbage collector.
        self.event: Event = _weakref.proxy(event)

    def finish_undo(self) -> None:
        """Some patches have just been told to undo."""

    def catch_up(self) -> None:
        """User code is about to run, and must see all that has applied so far."""

    def finish(self) -> None:
        """All turns have been taken."""

    def roll_back(self) -> None:
        """Nobody is going to get the module that the event has patched."""


class Event:
    def __init__(
        self,
        *,
        importing: "str | None" = None,
        just_imported: "str | None" = None,
        finished: "dict[str, object] | None" = None,
        lazy_use: "tuple[object, str, object] | None" = None,
        batch: "dict[Any, Any] | None" = None,
    ) -> None:
        self.importing = importing  # the module whose execution it is, and whose import can fail
        self.just_imported = just_imported  # the same, unless it is a reload or is not imported
        self.finished, self.lazy_use = finished or {}, lazy_use  # see Walk
        self.batch = batch  # where each class of Work keeps what it puts off, if it may
        self.failed: list[Record] = []
        self.warnings: list[str] = []
        self.states_before: dict[Record, State] = {}
        self._returning: list[Record] = []  # they gave way to patches that have now fallen
        self._works: dict[object, Any] = {}
        self._errors: list[PatchError] = []  # those that no group has a callback for
        self._notices: list[tuple[Any, PatchError]] = []  # for the groups that have one

    @property
    def is_doomed(self) -> bool:
        """Whether the import is going to fail, and be rolled back."""
        return bool(self._errors and self.just_imported)

    def work(self, kind: "Callable[[Event], T]") -> "T":
        """This event's one object of this class of ``Work``."""
        if kind not in self._works:
            self._works[kind] = kind(self)
        return self._works[kind]  # type: ignore[no-any-return]

    def complete(self, due: "Collection[Record]" = ()) -> None:
        """Advance these patches, deal with all that follows, and then raise a failure."""
        try:
            self._advance(due)
        finally:
            for work in list(self._works.values()):
                work.finish()
        try:
            while self._returning:
                if lifecycle.revive(record := self._returning.pop(0)):
                    load("lazypatch._patch:register_again")(record)
            self._report()
        finally:
            for record in self.failed:  # only now is it known whether a group has handled it
                lifecycle.tell_listeners(record)

    def catch_up(self) -> None:
        for kind in list(self.batch or ()):
            self.work(kind)
        for work in list(self._works.values()):
            work.catch_up()

    def roll_back(self) -> None:
        for work in list(self._works.values()):
            work.roll_back()
        with lock:
            for record in (e for e in self.states_before if e.state in ("applied", "skipped")):
                lifecycle.reopen(record, self.states_before[record])

    def advance_together(self, records: "list[Record]") -> None:
        if len(records) > 1:
            # A target that is missing may be added by a later patch, so it gets a second try.
            ordered = sorted(records, key=lambda record: record.effect.precedence())
            records = [record for record in ordered if not take_turn(record, self, is_last=False)]
        for record in records:
            take_turn(record, self)

    def undo(self, records: "Iterable[Record]", resumes: bool = False) -> None:
        if records := list(records):
            lifecycle.undo(records, self._take_off, resumes)

    def take_back(self, records: "Iterable[Record]") -> None:
        """Undo patches because of a failure. Those whose place they have taken come back."""
        records = list(records)
        self.undo(records)
        self._returning += (older for record in records for older in record.predecessors)

    def supersede(self, record: Record, older: "Iterable[Record]") -> None:
        """Undo the patches whose place this one takes, by its key."""
        if older := [each for each in older if each.state != "undone"]:
            self.undo(older)
            lifecycle.note_successor(record, older)

    def fail(self, record: Record, cause: Exception, is_raised: bool = True) -> None:
        """Fail a patch. ``is_raised=False`` is for when another error is on its way already."""
        error, problem = _failure(record, cause)
        if error.__cause__ is not None:
            error.__cause__.__traceback__ = without_machinery(error.__cause__.__traceback__)
        if not lifecycle.fail(record, error, problem, self.importing):
            return
        self.failed.append(record)
        self._take_off([record])
        self._returning += () if keep_going else record.predecessors
        handler = None if keep_going else self._bring_down_group(record)
        if handler is None and not keep_going:
            # Nobody handles the failure. The patch keeps watching, and fails each later import.
            if is_raised:
                self._errors.append(error)
            if record.effect.imported_unpatched is not None:
                _engine.evict(record.effect.imported_unpatched)
            return
        lifecycle.retire(record)
        if handler is not None and not handler.is_notified:
            handler.is_notified = True
            self._notices.append((handler, error))

    def _advance(self, records: "Collection[Record]") -> None:
        """Some patches keep their place among all others. Only between those is the order free."""
        to_retry: list[Record] = []
        outer, thread.to_retry = thread.to_retry, to_retry
        try:
            stretch: list[Record] = []
            for record in records:
                if len(records) == 1 or record.effect.precedence():
                    stretch.append(record)
                else:
                    self.advance_together(stretch)
                    self.advance_together([record])
                    stretch = []
            self.advance_together(stretch)
        finally:
            thread.to_retry = outer
        if to_retry:
            self.advance_together(to_retry)

    def _take_off(self, records: "Collection[Record]") -> None:
        for record in records:
            record.effect.undo(self)
        for work in list(self._works.values()):
            work.finish_undo()

    def _report(self) -> None:
        """Tell the groups that have fallen, then raise what nobody handles."""
        failures = []
        while self._notices:
            group, error = self._notices.pop(0)
            group.is_reporting = True
            try:
                group.on_failure(error)
                group.has_handled = True
            except BaseException as failure:  # the other groups are still to be told
                failures.append(failure)
            finally:
                group.is_reporting = False
        if failures:
            raise failures[0]
        if self._errors:
            raise self._errors[0]
        while self.warnings:
            warn(self.warnings.pop(0))

    def _bring_down_group(self, failed: Record) -> "Any":
        """Undo the patch's group and those around it, up to the first that has ``on_failure``.

        Returns that group, if there is one.
        """
        if failed.group is None:
            return None
        for group in failed.group.lineage:
            group.has_fallen = True
            if group.on_failure is not None:
                break
        self.take_back(record for record in group.members if record.state != "failed")
        return None if group.on_failure is None else group


def fail_now(record: Record, cause: Exception, is_raised: bool = True) -> None:
    """Fail a patch in an event of its own. Raises its error, unless its group handles that."""
    event = Event()
    event.fail(record, cause, is_raised)
    event.complete()


def retry_in_this_event(record: Record) -> bool:
    """Have this thread's event try the patch again at its end. False if there is no event."""
    if thread.to_retry is not None:
        thread.to_retry.append(record)
    return thread.to_retry is not None


def repeated_failure(record: Record) -> PatchError:
    """A failed patch's error once more, without the traceback that it got the first time."""
    assert record.error is not None
    return _new_error(type(record.error), record.error.args, record.error.__cause__)


def _failure(record: Record, cause: Exception) -> "tuple[PatchError, str]":
    """The error that users see, and the part of its message that says what went wrong."""
    kind, problem, shown_cause = _explain(cause)
    reason = f"\nreason for the patch: {record.reason}" if record.reason else ""
    message = f"cannot patch {record.target.text} (from {record.origin}): {problem}{reason}"
    return _new_error(kind, (message,), shown_cause), problem


def _explain(cause: Exception) -> "tuple[type[PatchError], str, BaseException | None]":
    """The error's class, the problem in words, and the exception to show as its cause."""
    if isinstance(cause, Conflict):
        return PatchConflict, str(cause), None
    if isinstance(cause, Refusal):
        return PatchError, cause.in_full() if keep_going else str(cause), cause.__cause__
    if isinstance(cause, PatchError) and type(cause) not in (PatchError, PatchConflict):
        return type(cause), str(cause), cause  # the user's own subclass, which their callers catch
    # Another patch has failed in an import for this one. Name the first failure, and not the chain.
    while type(cause) is PatchError and type(cause.__cause__) is PatchError:
        cause = cause.__cause__
    return PatchError, describe(cause), cause


def _new_error(
    kind: "type[PatchError]", args: "tuple[object, ...]", cause: "BaseException | None"
) -> PatchError:
    error = kind.__new__(kind, *args)  # the __init__ of a subclass may take other arguments
    error.__cause__ = cause
    return error
