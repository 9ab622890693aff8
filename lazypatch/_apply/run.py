"""Moving due patches on: find the target, ask the guards, import the ref, add the layer."""

import _thread
import sys

from lazypatch import _cpython, _watching
from lazypatch._apply import guards, lifecycle, patterns, placing
from lazypatch._apply.outcome import Outcome
from lazypatch._cpython import FunctionType
from lazypatch._errors import NotYet, PatchError, Refusal, describe
from lazypatch._layers.lookalike import kind_of
from lazypatch._layers.stack import Stack, outranked
from lazypatch._lookup import lazy, refs, traps
from lazypatch._lookup.walk import Walk
from lazypatch._registry import Record, being_applied, lock
from lazypatch._slot import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable
    from typing import Any

    from lazypatch._registry import State

ALREADY_LOADED = (
    "the module is already loaded; register the redirect before its import, or undo the redirect "
    "that has loaded it"
)


class _ThreadState(_thread._local):
    to_retry: "list[Record] | None" = None  # a list while a run is advancing its patches


_thread_state = _ThreadState()


class Run(Outcome):
    """The work on the patches that one event makes due. ``events.new_run`` makes one."""

    def __init__(
        self,
        watch_module: "Callable[[str], bool]",
        on_use: "traps.OnUse",
        *,
        importing: "str | None" = None,
        just_imported: "str | None" = None,
        finished: "dict[str, object] | None" = None,
        lazy_use: "tuple[object, str, object] | None" = None,
        redefined: "Collection[Record]" = (),
        batch: "dict[Stack, None] | None" = None,
        ends_batch: bool = False,
    ) -> None:
        """The first two are how a patch that has to wait asks for a later event.

        watch_module
            Arranges to hear of the end of a module's execution. False if that is over already.
        on_use
            What a trap calls on the first use of a lazy name.
        importing
            The module whose execution is the event. A failure is raised from its import.
        just_imported
            The same, but only for a first execution: no reload, and the module is in sys.modules.
        finished, lazy_use
            What the event knows and importlib does not yet show; see ``Walk``.
        redefined
            Patches on re-exports whose defining module has just run again.
        batch, ends_batch
            The stacks that a batch has changed. Only the run that ends it searches for copies.
        """
        super().__init__(importing, batch)
        self._watch_module = watch_module
        self._on_use = on_use
        self._just_imported = just_imported
        self._finished = finished
        self._lazy_use = lazy_use
        self._redefined = redefined
        self._searches = batch is None or ends_batch
        self._before: dict[Record, tuple[State, tuple[Stack, ...]]] = {}  # for roll_back()

    def complete(self, due: "Iterable[Record]" = (), undone: "Iterable[Record]" = ()) -> None:
        """Advance or undo these patches, deal with all that follows, and then raise a failure."""
        try:
            self.undo(undone)
            self._advance(due)
        finally:
            self._follow_up()
        self._report()

    def roll_back(self) -> None:
        """Take back what this run has applied, because nobody is going to get the module."""
        for record, (state, stacks) in reversed(self._before.items()):
            for stack in record.stacks:
                if stack not in stacks:
                    self.change.remove(stack, [record])
            with lock:
                if record.state in ("applied", "skipped"):
                    lifecycle.reopen(record, state)
        self.change.find_copies()

    def _take_off(self, records: "Collection[Record]") -> None:
        super()._take_off(records)
        if any(record.verb.edits_text for record in records):
            if "lazypatch._apply.edits" in sys.modules:  # or else none has applied
                from lazypatch._apply import late_edits

                late_edits.take_off(records, self)

    def _advance(self, records: "Iterable[Record]") -> None:
        """A callback must see the patches that were registered before it, and no later ones.

        So the callbacks cut the list into stretches, and only within one is the order free.
        """
        outer = _thread_state.to_retry
        to_retry: list[Record] = []
        _thread_state.to_retry = to_retry
        try:
            stretch: list[Record] = []
            for record in records:
                if record.verb.calls_back:
                    self._advance_together(stretch)
                    self._advance_together([record])
                    stretch = []
                else:
                    stretch.append(record)
            self._advance_together(stretch)
        finally:
            _thread_state.to_retry = outer
        self._advance_together(to_retry)

    def _follow_up(self) -> None:
        """Deal with broken wrappers, moved patches and copies. Each can cause more of them."""
        change = self.change
        while True:
            self._fail_broken_layers()
            self._follow_new_owners()
            if self._searches:
                change.find_copies(self._just_imported)
            if not (change.broken_layers or change.replaced_values):
                return

    def _advance_together(self, records: "list[Record]") -> None:
        if len(records) > 1:
            # A target that is missing may be added by a later patch, so it gets a second try.
            ordered = sorted(records, key=_precedence)
            records = [record for record in ordered if not self._attempt(record, False)]
        for record in records:
            self._attempt(record, is_last_chance=True)

    def _attempt(self, record: Record, is_last_chance: bool) -> bool:
        """Apply, skip or fail the patch, or leave it waiting. False if it wants a second try."""
        is_doomed = self._errors and self._just_imported  # the import is going to be rolled back
        if not record.is_due or is_doomed:
            return True
        being_applied.append(record)
        try:
            while True:
                try:
                    return self._apply(record, is_last_chance)
                except NotYet as delay:
                    if record.is_early:  # its module would run on without it
                        raise _not_early(describe(delay)) from delay.__cause__
                    self.undo(delay.leftovers if isinstance(delay, refs.RefNotYet) else ())
                    lifecycle.wait_for_ref(record, delay.module, self._just_imported)
                    if self._watch_module(delay.module):
                        return True
                except _TargetChanged:
                    pass
        except Exception as error:
            cause = error
        finally:
            being_applied.remove(record)
        self.fail(record, cause)  # out here, or errors of other patches would be chained to it
        return True

    def _apply(self, record: Record, is_last_chance: bool) -> bool:
        """False if the target is missing and may yet turn up."""
        in_round = record.round
        if record.verb.matches_many:
            self._call_back_matches(record)
            return True
        walk = self._locate(record)
        if walk is None or not record.is_due:
            return True
        self._before.setdefault(record, (record.state, record.stacks))
        if record.verb.serves_module:  # it applies when its module is served; _dummy sees to that
            if record.state == "pending":
                _settle_unserved(record, walk, in_round)
            return True
        if walk.status != "found" and record.missing != "add" and self._is_half_run(record, walk):
            return True
        if record.verb.edits_text:
            from lazypatch._apply import late_edits

            if late_edits.apply(record, walk, self):
                return True
        if record.guards_passed_round != in_round:
            if objection := guards.objection(record):
                # A reload may have left the patched value where it was.
                for stack in placing.stacks_at(walk, record):
                    self.change.remove(stack, [record])
                lifecycle.settle(record, in_round, skipped_because=objection)
                return True
            lifecycle.pass_guards(record, in_round)
            if record.when is not None and walk.status != "found":
                raise _TargetChanged  # the guard may have made the target
        adds = walk.status == "no attribute" and record.missing == "add" and record.verb.replaces
        if walk.status != "found" and not adds:
            if not is_last_chance:
                return False
            if record.missing != "skip":
                raise Refusal(walk.problem())
            lifecycle.settle(record, in_round, skipped_because=walk.problem())
        elif record.verb.edits_text:
            raise late_edits.elsewhere(record, walk)
        elif record.verb.calls_back:
            self._call_back(record, walk, in_round)
        else:
            self._add_layer(record, walk, in_round)
        return True

    def _locate(self, record: Record) -> "Walk | None":
        """None if the patch has to wait, for a module or for the first use of a lazy name."""
        if record in self._redefined and record.definition is not None:
            walk = Walk(record.definition, finished=self._finished)
            if walk.status == "found":
                return walk
        while True:
            walk = self._walk(record)
            if walk.status != "waiting":
                break
            _watching.watch(record, walk.module_name)
            if self._watch_module(walk.module_name):
                return None
            # Another thread has finished that module since the walk, so walk again.
        if record.target.owner is None:
            record.found_in = walk.module_name
            _watching.watch(record, walk.module_name)
        if walk.status != "lazy":
            return walk
        if record.is_early:
            raise _not_early(f"the module serves {walk.name!r} lazily")
        lifecycle.wait_for_use(record, walk.owner, walk.name, self._on_use)
        for name in lazy.awaited_modules(walk.owner, walk.module_name, walk.name):
            _watching.watch(record, name)
        return None

    def _is_half_run(self, record: Record, walk: Walk) -> bool:
        """Whether the module is being loaded by its path, so that the target may be yet to come.

        We will not hear of its end. The patch stays pending, and ``verify()`` calls it missed.
        """
        if record.target.owner is not None or walk.module_name in (self._finished or ()):
            return False
        return _cpython.is_run_by_hand(walk.module)

    def _walk(self, record: Record, unpatched: bool = False) -> Walk:
        walk = Walk(
            record.target,
            ends_at_module=record.verb.targets_module,
            finished=self._finished,
            lazy_use=self._lazy_use,
            as_of=0 if unpatched else None if record.follow else record.serial,
        )
        if record.in_place and not unpatched and walk.status == "found":
            # A subclass has replaced the target's class, and runs the function that it inherits.
            if walk.slot.read() is ABSENT and (provider := walk.slot.provider()) is not None:
                upstream = self._walk(record, unpatched=True)
                return upstream if upstream.owner is provider else walk
        return walk

    def _resolve(self, record: Record) -> object:
        if refs.needs_import(record):  # what the ref's module imports must be patched by now
            self.change.find_copies(self._just_imported)
        return refs.resolve(record)

    def _callback_of(self, record: Record) -> "Any":
        callback = self._resolve(record)
        if type(callback) is FunctionType and kind_of(callback):
            raise Refusal("the callback would never run, since it has `async` or `yield`")
        return callback

    def _call_back(self, record: Record, walk: Walk, in_round: int) -> None:
        callback = self._callback_of(record)
        self.change.find_copies(self._just_imported)
        if lifecycle.claim_callback(record, in_round):
            callback(walk.owner)
            lifecycle.settle(record, in_round)

    def _call_back_matches(self, record: Record) -> None:
        """A new pattern, and one whose ref had to wait, catch up on the modules that are loaded."""
        due = dict(self._finished or {})
        if self._importing is None or record.ref_waits_for is not None:
            for name in patterns.in_sys_modules(record):
                self._watch_module(name)
            due |= patterns.unseen(record)
        for name, module in due.items():
            if not (record.is_due and patterns.matches(record, name)):
                continue
            objection = guards.objection(record)
            callback: Any = None if objection else self._callback_of(record)
            self.change.find_copies(self._just_imported)
            if patterns.claim(record, module) and not objection:
                try:
                    callback(module)
                except PatchError:
                    raise
                except Exception as error:
                    raise Refusal(f"the callback fails for {name}: {describe(error)}") from error
            if not objection or record.state != "applied":
                lifecycle.settle(record, record.round, objection)

    def _add_layer(self, record: Record, walk: Walk, in_round: int) -> None:
        try:
            if record.is_early and record.early_obstacle is not None:
                raise _not_early(record.early_obstacle)
            if record.expect is not None:
                from lazypatch._lookup.fingerprint import statements_at

                upstream = self._walk(record, unpatched=True)
                upstream = upstream if upstream.status == "found" else walk
                guards.check_expectation(record, statements_at(upstream))
            has_imported = refs.needs_import(record)
            payload = self._resolve(record)
            if record.round != in_round or (has_imported and self._has_moved(record, walk)):
                raise _TargetChanged
            if not record.is_due:  # the ref's import has led to another run, which has applied it
                return
            placing.place(self.change, record, payload, walk)
        except (NotYet, _TargetChanged):
            raise
        except BaseException:
            traps.hold_back(walk.owner, walk.name, walk.served)  # nobody is to get it unpatched
            raise
        lifecycle.settle(record, in_round)
        if record.key is not None:  # the earlier patch may have spelt the target in another way
            self.undo([other for stack in record.stacks for other in outranked(stack.layers)])

    def _has_moved(self, record: Record, walk: Walk) -> bool:
        again = self._walk(record)
        return again.status == "found" and again.owner is not walk.owner

    def _follow_new_owners(self) -> None:
        """A patch on ``C.method`` moves along when ``C`` itself is replaced, or put back."""
        moved = []
        for record in placing.running_through(self.change.take_replaced_values()):
            if record.state == "applied":
                walk = self._walk(record)
                if walk.status not in ("waiting", "lazy") and walk.path_ids != record.path_ids:
                    moved.append(record)
        for record in moved:
            for stack in placing.latest_stacks(record):
                self.change.remove(stack, [record])
            lifecycle.start_round(record, asks_guards=False)
        self._advance_together(moved)


def retry_in_this_run(record: Record) -> bool:
    """Have this thread's current run try the patch again at its end. False if there is no run."""
    if _thread_state.to_retry is not None:
        _thread_state.to_retry.append(record)
    return _thread_state.to_retry is not None


def _settle_unserved(record: Record, walk: Walk, in_round: int) -> None:
    """The module of a dummy or a redirect has not been served, and the walk shows if it can be."""
    if record.verb.makes_dummy:
        if walk.status == "found":
            lifecycle.settle(record, in_round, skipped_because="the module is there")
    elif objection := guards.objection(record):
        lifecycle.settle(record, in_round, skipped_because=objection)
    elif walk.status == "found":
        raise Refusal(ALREADY_LOADED)
    else:
        raise Refusal(f"{walk.module_name} is no package, so nothing below it can be imported")


class _TargetChanged(Exception):
    """User code ran during an attempt, and what the walk found is out of date. Start again."""


def _precedence(record: Record) -> "tuple[object, ...]":
    """The order within a stretch.

    Edits come first, and keep their order. Patches that need no import come next, so that a ref's
    module sees them. A class is replaced before its methods are patched, and a replacement is
    stored before the wrappers over it.
    """
    if record.verb.edits_text:
        return -1, record.serial
    depth = len(record.target.parts) + len(record.target.keys)
    return refs.needs_import(record), depth, not record.verb.replaces, record.order, record.serial


def _not_early(obstacle: str) -> Refusal:
    return Refusal(
        f"early=True cannot work here, because {obstacle}; register the patch before "
        "the import, on the module whose source defines the name, or leave early out"
    )
