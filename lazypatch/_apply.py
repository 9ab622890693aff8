"""Moving due patches on: find the target, ask the guards, import the ref, add the layer."""

import sys

from lazypatch import _guards, _lazy, _ownership, _refs, _registry, _traps, _watching
from lazypatch._cpython import namespace
from lazypatch._layer import Layer
from lazypatch._live import hold_weakly
from lazypatch._locate import Walk
from lazypatch._messages import Refusal
from lazypatch._outcome import Outcome, settle
from lazypatch._registry import Record, lock
from lazypatch._slot import ABSENT, Slot
from lazypatch._stack import Stack
from lazypatch._target import is_within, parse_path
from lazypatch._types import FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable
    from typing import Any

    from lazypatch._registry import State


class Run(Outcome):
    """The patches that one event makes due: a registration, a finished import, an undo."""

    ready: "dict[str, object] | None" = None  # modules to treat as finished
    reached: "tuple[object, str, object] | None" = None  # a lazy name, and what it stands for
    fresh: "str | None" = None  # the module whose first execution this is
    redefined: "Collection[Record]" = ()  # re-exports whose definition has run again

    def __init__(
        self,
        watch_module: "Callable[[str], bool]",
        on_reach: "_traps.OnReach",
        importing: "str | None" = None,
        batch: "dict[Stack, None] | None" = None,
    ) -> None:
        """``watch_module`` arranges to hear of a module's end, and says if that is still ahead."""
        super().__init__(importing, batch)
        self._watch_module = watch_module
        self._on_reach = on_reach
        self._defers_copies = batch is not None
        self.before: dict[Record, tuple[State, tuple[Stack, ...]]] = {}

    def advance(self, records: "Iterable[Record]") -> None:
        """A callback sees the patches that were registered before it, and no later ones."""
        outer = _registry.thread.stranded
        stranded: list[Record] = []
        _registry.thread.stranded = stranded
        try:
            segment: list[Record] = []
            for record in records:
                if record.verb == "on_import":
                    self._advance_together(segment)
                    self._advance_together([record])
                    segment = []
                else:
                    segment.append(record)
            self._advance_together(segment)
        finally:
            _registry.thread.stranded = outer
        self._advance_together(stranded)

    def conclude(self) -> None:
        """Follow up on what has changed, until nothing more does."""
        change = self.change
        while True:
            self.fail_casualties()
            if _registry.routed:
                self._follow_new_owners()
            else:
                change.superseded.clear()
            if not self._defers_copies:
                change.spread(self.fresh)
            if not (change.casualties or change.superseded):
                return

    def roll_back(self) -> None:
        """Take back what this run applied to a module that nobody is going to get."""
        for record, (state, stacks) in reversed(self.before.items()):
            for stack in record.stacks:
                if stack not in stacks:
                    self.change.remove(stack, [record])
            with lock:
                if record.state in ("applied", "skipped"):
                    record.state = state
                    record.round += 1
        self.change.spread()

    def _advance_together(self, records: "list[Record]") -> None:
        if len(records) > 1:
            # What is missing may be added by a patch that comes later.
            ordered = sorted(records, key=_precedence)
            records = [record for record in ordered if not self._attempt(record, False)]
        for record in records:
            self._attempt(record, is_last_chance=True)

    def _attempt(self, record: Record, is_last_chance: bool) -> bool:
        if not record.is_due or (self.errors and self.fresh):
            return True
        try:
            while True:
                try:
                    return self._apply(record, is_last_chance)
                except _refs.NotYet as delay:
                    self.undo(delay.leftovers)
                    if self._await(record, delay.module):
                        return True
                except _Overtaken:
                    pass
        except Exception as error:
            cause = error
        self.fail(record, cause)
        return True

    def _apply(self, record: Record, is_last_chance: bool) -> bool:
        """False if the target is missing and may yet turn up."""
        in_round = record.round
        walk = self._locate(record)
        if walk is None or not record.is_due:
            return True
        self.before.setdefault(record, (record.state, record.stacks))
        if record.verb == "dummy":
            if walk.status == "found" and record.state == "pending":
                settle(record, in_round, skipped_because="the module is there")
            return True
        if record.cleared_round != in_round:
            if objection := _guards.objection(record):
                for stack in record.stacks:  # what a reload has left in place
                    if stack.slot.owner() is walk.owner and stack.is_in_force:
                        self.change.remove(stack, [record])
                settle(record, in_round, skipped_because=objection)
                return True
            record.cleared_round = in_round
        adds = (
            walk.status == "no attribute" and record.missing == "add" and record.verb == "replace"
        )
        if walk.status != "found" and not adds:
            if not is_last_chance:
                return False
            if record.missing != "skip":
                raise Refusal(walk.problem())
            settle(record, in_round, skipped_because=walk.problem())
        elif record.verb == "on_import":
            self._call_back(record, walk, in_round)
        else:
            self._add_layer(record, walk, in_round)
        return True

    def _locate(self, record: Record) -> "Walk | None":
        """None if the patch has to wait."""
        if record in self.redefined and record.definition is not None:
            walk = Walk(record.definition, ready=self.ready)
            if walk.status == "found":
                return walk
        while True:
            walk = self._walk(record)
            if walk.status != "waiting":
                break
            _watching.watch(record, walk.module_name)
            if self._watch_module(walk.module_name):
                return None
        if record.target.owner is None:
            record.anchor = walk.module_name
            _watching.watch(record, walk.module_name)
        if walk.status != "lazy":
            return walk
        if record.early:
            record.early_obstacle = f"the module serves {walk.name!r} lazily"
            raise _not_early(record)
        record.lazy_name = walk.name
        _traps.arm(walk.owner, walk.name, record, self._on_reach)
        for name in _lazy.awaited_modules(walk.owner, walk.module_name, walk.name):
            _watching.watch(record, name)
        return None

    def _walk(self, record: Record) -> Walk:
        ends_at_module = record.verb in ("on_import", "dummy")
        return Walk(
            record.target, ends_at_module=ends_at_module, ready=self.ready, reached=self.reached
        )

    def _await(self, record: Record, module: str) -> bool:
        record.awaited = module
        if record.overdue is None and self.fresh == record.anchor:
            record.overdue = self.fresh
        _watching.watch(record, module)
        return self._watch_module(module)

    def _resolve(self, record: Record) -> object:
        if _refs.needs_import(record):
            self.change.spread(self.fresh)  # the module may capture the copies
        return _refs.resolve(record)

    def _call_back(self, record: Record, walk: Walk, in_round: int) -> None:
        callback = self._resolve(record)
        assert callable(callback)
        self.change.spread(self.fresh)
        with lock:
            if not record.is_due or record.called_round == in_round:
                return
            record.called_round = in_round
        callback(walk.owner)
        settle(record, in_round)

    def _add_layer(self, record: Record, walk: Walk, in_round: int) -> None:
        named = walk.slot
        try:
            if record.early and record.early_obstacle is not None:
                raise _not_early(record)
            if record.expect is not None:
                upstream = Walk(
                    record.target, ready=self.ready, reached=self.reached, unpatched=True
                )
                _guards.check_expectation(record, upstream if upstream.status == "found" else walk)
            has_imported = _refs.needs_import(record)
            payload = self._resolve(record)
            if record.round != in_round or (has_imported and self._has_moved(record, walk)):
                raise _Overtaken
            if not record.is_due:  # the ref's import has applied it
                return
            self._store(record, payload, walk, named)
        except (_refs.NotYet, _Overtaken):
            raise
        except BaseException:
            _traps.set_aside(walk.owner, walk.name, walk.served)
            raise
        record.via, record.module = walk.via, hold_weakly(walk.module)
        if walk.via:
            _registry.routed[record] = None
        settle(record, in_round)

    def _store(self, record: Record, payload: object, walk: Walk, named: Slot) -> None:
        named.check_writable()
        slot, reaches_copies = _ownership.home(named, walk.module_name, walk.served, record.aliases)
        onto = _ownership.superseded_source(named) if reaches_copies else None
        if onto is not None:  # the name and its definition have parted, and each gets the patch
            slot = onto.slot
            current = Slot(sys.modules.get(namespace(slot.owner()).get("__name__", "")), slot.name)
            if current.kind == "module" and current.read() is not ABSENT:
                self.change.add(Layer(record, payload, True), current, current, ABSENT)
        served = walk.served if slot is named else ABSENT
        stack = self.change.add(Layer(record, payload, reaches_copies), slot, named, served, onto)
        self._follow_definition(record, slot)
        if stack is None or walk.served is ABSENT or named.kind != "module":
            return
        # The name is lazy. Its module has cached it, fetches it anew, or has a table of its own.
        cached = _traps.put_back(walk.owner, walk.name)
        if slot.key == named.key:
            stack.original = cached if stack.original is ABSENT else stack.original
        elif named.read() is ABSENT and _traps.fetch(walk.owner, walk.name) is walk.served:
            self.change.add(Layer(record, payload, False), named, named, walk.served)
        else:
            stack.pin(named)
            self.change.pass_on(stack)

    def _has_moved(self, record: Record, walk: Walk) -> bool:
        again = self._walk(record)
        return again.status == "found" and again.owner is not walk.owner

    def _follow_definition(self, record: Record, slot: Slot) -> None:
        """Watch the module that defines a re-exported name, or the class that holds it."""
        owner: Any = slot.owner()
        if record.anchor is None or slot.kind == "instance":
            return
        if slot.kind == "class":
            module, path = _ownership.declared_module(owner), f"{owner.__qualname__}.{slot.name}"
        else:
            module, path = namespace(owner).get("__name__"), slot.name
        if type(module) is not str or module == record.anchor or module not in sys.modules:
            return
        is_owned = slot.kind == "module" or is_within(module, record.anchor)
        if is_owned and all(map(str.isidentifier, f"{module}.{path}".split("."))):
            record.definition = parse_path(f"{module}:{path}", "target")
            _watching.watch(record, module)

    def _follow_new_owners(self) -> None:
        """A patch on ``C.method`` moves along when ``C`` itself is replaced, or put back."""
        values, self.change.superseded = self.change.superseded, []
        gone = {id(value) for value in values if type(value) is not FunctionType}
        moved = []
        for record in list(_registry.routed) if gone else ():
            if record.state == "applied" and not gone.isdisjoint(record.via):
                walk = self._walk(record)
                if walk.status not in ("waiting", "lazy") and walk.via != record.via:
                    moved.append(record)
        for record in moved:
            for stack in record.stacks[-1:]:
                self.change.remove(stack, [record])
            record.round += 1
            record.cleared_round = record.round
        self._advance_together(moved)


class _Overtaken(Exception):
    """The target changed while the patch was on its way."""


def _precedence(record: Record) -> "tuple[object, ...]":
    # A ref's module sees all that needs no import. A class is replaced before its methods are.
    depth = record.target.path.count(".")
    return _refs.needs_import(record), depth, record.verb != "replace", record.order, record.serial


def _not_early(record: Record) -> Refusal:
    return Refusal(
        f"early=True cannot work here, because {record.early_obstacle}; register the patch before "
        "the import, on the module whose source defines the name, or leave early out"
    )
