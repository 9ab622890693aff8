"""The patches that store a value: ``replace``, ``wrap`` and ``around``.

Each is a layer on the stack of its target's slot, and ``_slots`` sees to the rest: the order of the
layers, the copies of the value, and undo. The three differ only in ``build``, which says
how the new value comes from the one under it. ``early`` applies them while the module runs,
if ``reading`` shows that this may matter. ``findings`` tells whether they are still in force, and
``review`` has what only ``check`` asks. Where that cannot import, ``on_source`` stands in.
``calls`` watches them for ``--calls``, with the help of ``lending``.
"""

import sys
import time

from lazypatch import _cpython, _engine, _registry
from lazypatch._cpython import FunctionType, is_module
from lazypatch._effects import Effect, Finding, discarding, tell_compilers
from lazypatch._effects.value.reading import count_references, reads_of
from lazypatch._engine import entry, lifecycle
from lazypatch._engine.executions import Execution
from lazypatch._engine.turn import Again, Event, NotNow, Work
from lazypatch._engine.walk import PassiveWalk, Walk
from lazypatch._errors import Missing, NotYet, Refusal, describe, running_module_blamed_by
from lazypatch._hints import Any, Callable, Iterable
from lazypatch._raw import (
    ABSENT,
    SHORTCUT,
    defining_module,
    function_behind,
    function_inside,
    hold_weakly,
    is_among,
    is_class,
    is_placeholder,
    members,
    unwrapped,
)
from lazypatch._registry import Record, load, lock
from lazypatch._slots import Slot, ownership, slot_of
from lazypatch._slots.change import Change
from lazypatch._slots.search import Moment
from lazypatch._slots.stack import (
    BODY,
    CONFLICT,
    Footprint,
    Layer,
    LayerFailure,
    Stack,
    effective,
    is_shared_by_chance,
    outranked,
    stack_at,
)
from lazypatch._target import Ref, Target, is_within, parse_path

FIRST_PATCH_TIME = time.time()  # this module is loaded for the first patch that applies
_HERE = "lazypatch._effects.value."  # the files beside this one, which are loaded when needed
_SCRIPTED = "lazypatch._effects.compilers:has_been_scripted"
_NESTED = 0x10  # the flag of code that is defined inside a function

# The patches whose path runs through a class or an object, which another patch could replace. They
# are listed under the id of each.
_through_objects: "dict[int, dict[Value, None]]" = {}


class Value(Effect, Footprint):
    outlasts_undo = True  # whether a value of it goes on working for whoever still holds it
    # Where it has last applied.
    applied_in: "Callable[[], object] | None" = None  # a weak reference to the last module
    path_ids: "tuple[int, ...]" = ()  # of the classes and objects between module and attribute
    definition: "Target | None" = None  # where the target is defined, if it is a re-export
    body: "Stack | None" = None  # the stack on its function's body, if it is in place
    early_obstacle: "str | None" = "the module is already loaded"  # None if early=True can work
    is_unread = False  # whether the module's body is known not to have read the original
    _is_unread_in_class = (
        False  # the same for the body of its class, where no patch is early enough
    )
    _references = 0  # to the original, just before the patch; see may_have_come_late
    _applied_at: "Moment | None" = None  # if a value of it could outlast its undo

    @property
    def is_on(self) -> bool:
        return bool(self.stacks)

    def admit(self) -> None:
        for name in self.record.target.modules[-1:]:
            if self.record.early and not self.record.has_guard:  # a guard might skip it
                if _cpython.is_loaded_and_running(name):
                    raise Refusal(f"early=True comes too late: {name} has begun to execute")

    def retire(self) -> None:
        self._note_path(())

    def precedence(self) -> "tuple[object, ...]":
        """Those that need no import come first, so that a ref's module sees them.

        A class is replaced before its methods are patched, and a replacement is stored before the
        wrappers over it.
        """
        record, is_wrapper = self.record, not self.hides_below
        depth = record.target.path.count(".") + len(record.target.keys)
        return self.stage, self.needs_import, depth, is_wrapper, record.order, record.serial

    @staticmethod
    def before_body(execution: Execution, records: "list[Record]") -> None:
        values: list[Any] = [record.effect for record in records]
        renewed = [each for each in values if each.stacks and each.is_renewed_by(execution)]
        if renewed:
            module = execution.name if execution.is_in_sys_modules else None
            Change({}, []).retire([stack for each in renewed for stack in each.stacks], module)
        paths = {each: path for each in values if (path := each._path_in(execution))}
        free = [each for each in paths if execution.has_end and not each.record.is_early]
        reads = reads_of(execution) if any(map(Value._may_be_early, free)) else None
        for each in free:
            each.is_unread = reads is not None and not reads.may_use(paths[each])
            each._is_unread_in_class = reads is not None and not reads.may_use_in_class(paths[each])
            if reads is None or each.is_unread or not each._may_be_early():
                del paths[each]
        if paths:
            load(_HERE + "early:EarlyPatches")(execution, paths)

    def is_renewed_by(self, execution: Execution) -> bool:
        if self in execution.notes and execution.notes[self].is_done(self):
            return False
        return execution.name == self.found_in or self._is_defined_in(execution.name)

    def check_can_wait(self, obstacle: str, cause: "BaseException | None" = None) -> None:
        if self.record.is_early:  # its module would run on without it
            raise Refusal(
                f"early=True cannot work here, because {obstacle}; register the patch before "
                "the import, on the module whose source defines the name, or leave early out"
            ) from cause

    def walk(self, event: Event, as_of: "int | None" = None) -> Walk:
        record = self.record
        serial = record.serial if as_of is None and not record.follow else as_of
        walk = Walk(record.target, finished=event.finished, lazy_use=event.lazy_use, as_of=serial)
        if record.in_place and as_of is None and walk.status == "found":
            # A subclass has replaced the target's class, and runs the function that it inherits.
            if walk.slot.read() is ABSENT and (base := walk.slot.provider()) is not None:
                upstream = self.walk(event, as_of=0)
                return upstream if upstream.owner is base else walk
        return walk

    def locate(self, event: Event) -> "Iterable[Any]":
        walk = None
        if self.definition is not None and self._is_defined_in(event.importing):
            walk = Walk(self.definition, finished=event.finished)
        if walk is None or walk.status != "found":
            walk = self.reach(event)
        if walk is not None:
            adds = self.record.missing == "add" and self.hides_below
            is_ready = walk.status == "found" or (walk.status == "no attribute" and adds)
            yield walk if is_ready else Missing(walk.problem)

    def pass_over(self, walk: "Any", event: Event) -> bool:
        """A reload may have left the patched value where it was."""
        if self.stacks and isinstance(walk, Walk):
            owners = walk.owner, function_behind(walk.slot.read(), walk.name)
            for stack in self.stacks:
                if stack.is_in_force and is_among(stack.slot.owner(), owners):
                    event.work(_Layering).change.remove(stack, [self.record])
        return True

    def definitions(self, walk: Walk, event: Event) -> "list[list[Any]]":
        from lazypatch._engine.lookup import statements_at

        upstream = self.walk(event, as_of=0)
        return [statements_at(upstream if upstream.status == "found" else walk)]

    def apply(self, walk: Walk, event: Event) -> None:
        in_round, imports = self.record.round, self.needs_import
        if self.early_obstacle is not None:
            self.check_can_wait(self.early_obstacle)
        payload = self.resolve(event, must_be_callable=not self.hides_below)
        now = self.walk(event) if imports else walk
        if self.record.round != in_round or (now.status == "found" and now.owner is not walk.owner):
            raise Again
        if not self.is_due:  # the ref's import has led to another turn, which has applied it
            raise NotNow
        if not self.stacks and (self.record.early is not False or _registry.watch):
            self._references = count_references(walk, now)
        try:
            self._place(event.work(_Layering).change, payload, walk)
            return
        except BaseException as error:
            if walk.served is not ABSENT:  # nobody is to get a lazy name unpatched
                from lazypatch._engine.traps import hold_back

                hold_back(walk.owner, walk.name, walk.served)
            if not isinstance(error, LayerFailure):
                raise
            failure = error
        blamed = running_module_blamed_by(failure.cause)
        if blamed is not None and blamed == event.importing and not self.record.is_early:
            raise NotYet(blamed)  # the decorator needs more of the module than has run
        if failure.record is self.record:
            raise failure.cause
        blame = f"the wrapper from {failure.record.origin} fails on it: {describe(failure.cause)}"
        raise Refusal(blame) from failure.cause

    def superseded(self) -> "Iterable[Record]":
        """The earlier patch may have spelt the target in another way."""
        return [other for stack in self.stacks for other in outranked(stack.layers)]

    def undo(self, event: Event) -> None:
        event.work(_Layering).leaving.append(self)

    def switch_off(self) -> None:
        """Its layers are off. A value that someone still holds is to do no more than it must."""
        self.first_code = self.body = None

    def in_place_of(self, value: object) -> object:
        return next((each.installed for each in self.stacks[-1:] if each.base is value), value)

    @property
    def is_covered(self) -> bool:
        return any(
            each.slot.owner() is not None and not each.is_in_force for each in self.stacks[-1:]
        )

    def is_in_doubt(self) -> bool:
        record, stacks = self.record, self.stacks
        if record.state != "applied" or not stacks:
            return super().is_in_doubt()
        for stack in stacks:
            stack.slot.refresh()
        if self.may_have_come_late() or not all(stack.is_in_force for stack in stacks):
            return True
        if is_class(stacks[-1].base):  # its replacement may recurse
            return True
        for reference, first in (self.first_code or {}).items():
            if getattr(reference(), "__code__", first) is not first:
                return True
        if record.target.owner is not None or record.is_for_program:
            return False
        walk = PassiveWalk(record.target)
        return walk.status != "found" or stack_at(walk.slot) not in stacks

    def may_have_come_late(self) -> bool:
        stack = next(reversed(self.stacks), None)
        if stack is None or self.record.early is False or not self.record.is_lasting:
            return False
        if is_shared_by_chance(stack.base):
            return bool(self.earlier_readers())
        if "torch.jit._state" in sys.modules and load(_SCRIPTED)(stack.base, stack.slot.owner()):
            return True
        return self.has_holders(stack)

    def earlier_readers(self) -> "list[tuple[object, str, bool]]":
        stack = next(reversed(self.stacks), None)  # another thread may undo it at any moment
        home, path = (stack and stack.slot.address()) or ("", "")
        if not (stack and home and is_shared_by_chance(stack.base)) or self.record.early is False:
            return []
        names: list[tuple[object, str]] = [(sys.modules.get(home), path)]
        for copy in list(stack.copies):
            if copy.had_original and is_within(str(copy.module_name), home.partition(".")[0]):
                names.append((copy.slot.owner(), copy.slot.name))
        innocent = self.applied_in() if self.is_unread and self.applied_in else None
        readers = [(module, name, False) for module, name in names if module is not innocent]
        is_read_in_class = "." in path and not self._is_unread_in_class
        return readers + [(sys.modules.get(home), path, True)] * is_read_in_class

    def examine(self) -> "Iterable[Finding]":
        if self.record.state != "applied" or not self.stacks:
            return super().examine()
        return list(load(_HERE + "findings:examine")(self))

    def patched_stacks(self) -> "tuple[Stack, ...]":
        return self.stacks[-2:]

    def has_holders(self, stack: Stack) -> bool:
        """Each name for the original has a stack. Any reference beyond those is a holder's.

        A patch in place reaches the holders. If it came first, it has counted them for this one.
        """
        if self.record.in_place:
            return self._references == sys.maxsize
        in_place: list[Any] = [each.footprint for each in stack.layers if each.record.in_place]
        return max(each._references for each in (self, *in_place)) > stack.top.size

    def note_product(self, layer: Layer, base: object, product: object) -> None:
        if _registry.watch:
            load(_HERE + "calls:note_product")(layer, base, product, _registry.watch)

    def watch_calls(self, watch: "Any") -> "list[str]":
        for stack in self.stacks[-1:]:  # it may have applied before the watch began
            for layer in (e for e in effective(stack.layers)[-1:] if e.footprint is self):
                self.note_product(layer, stack.base, stack.installed)
        return list(load(_HERE + "calls:watch_original")(self, watch))

    def parts_to_come(self) -> "list[str]":
        payload = self.record.payload
        is_code = (
            callable(payload) or isinstance(payload, Ref) or function_inside(payload) is not payload
        )
        return [""] * (is_code and type(payload) is not type(len))

    def try_on_source(self, sources: "Any") -> None:
        load(_HERE + "on_source:ValueOnSource")(self, sources).take_over()

    def may_add_to(self, owner: str, is_a_module: bool) -> bool:
        return not is_a_module

    def review(self, sources: "Any") -> "Iterable[Finding]":
        return list(load(_HERE + "review:review")(self))

    def facts(self, sources: "Any") -> "Any":
        return load(_HERE + "review:facts")(self.record.target, sources)

    def hides_original(self) -> bool:
        return self.hides_below

    def has_moved(self, event: Event) -> bool:
        """Whether its path now runs through another class or object than when it applied."""
        walk = self.walk(event)
        return walk.status not in ("waiting", "lazy") and walk.path_ids != self.path_ids

    def take_out_of_new_owner(self, event: Event) -> None:
        """A table's successor may be a copy of it, as in ``{**table}``, with the patch inside."""
        walk = self.walk(event)
        for stack in self.stacks[-1:] if walk.status == "found" else ():
            if stack_at(walk.slot) is None and walk.slot.read() is stack.installed:
                if self.record.target.keys:
                    walk.slot.write(stack.original)
                    walk.slot.flush()

    def own_value(self, stack: Stack) -> object:
        """What a holder may have of the patch."""
        own = [layer for layer in stack.layers if layer.footprint is self and layer.hides_below]
        return own[0].payload if own else stack.installed

    def _path_in(self, execution: Execution) -> "list[str]":
        """The names that lead from the module to the target. Empty for a package above that."""
        target = _engine.followed(self.record.target)
        names = [name for name in (execution.name, *execution.file_names) if name in target.modules]
        if not names:
            return []
        depth = target.modules.index(names[-1]) + 1
        if depth < len(target.modules):
            # In the dotted spelling, the next part is an attribute if there is no such submodule.
            folders = _cpython.namespace(execution.module).get("__path__")
            if target.split is not None or (
                folders and _cpython.find_spec(target.modules[depth], folders)
            ):
                return []
        return target.parts[depth:]

    def _may_be_early(self) -> bool:
        """An early patch cannot be undone exactly, and a guard may need the finished module."""
        record = self.record
        is_for_good = record.is_lasting and record.handler is None and record.is_alive
        return is_for_good and record.early is None and not (record.when or record.target.keys)

    def _is_defined_in(self, module: "str | None") -> bool:
        """Whether the patch is on a re-export, and this is the module that defines it."""
        home = self.definition and self.definition.modules[-1]
        return home is not None and home == module and self.record.state == "applied"

    def _place(self, change: Change, payload: object, walk: Walk) -> None:
        slot, in_place = walk.slot, self.record.in_place
        raw = ownership.under_patches(slot, walk.served) if in_place else ABSENT
        if raw is ABSENT or is_placeholder(raw):  # no function to keep, and nobody holds one
            slot.check_writable()
            needs_name = True
        else:
            self._place_in_body(change, payload, slot, raw)
            needs_name = type(function_inside(raw)) is FunctionType
        while needs_name and not self._try_to_place(change, payload, walk, slot):
            pass  # other code has overwritten an attribute while its layer was being built
        self.applied_in = hold_weakly(walk.module)
        if self.outlasts_undo and self._applied_at is None:
            self._applied_at = Moment([walk.module] if self.early_obstacle is None else [])
        if walk.path_ids or self.path_ids:
            self._note_path(walk.path_ids)

    def _place_in_body(self, change: Change, payload: object, slot: Slot, raw: object) -> None:
        from lazypatch._slots.body import body_slot

        _refuse_kernel(raw, slot)
        body = body_slot(slot, raw)
        while True:
            self.body = change.stack_for(body, body.clone)
            if change.add(self, payload, "own name", self.body):
                return

    def _try_to_place(self, change: Change, payload: object, walk: Walk, slot: Slot) -> bool:
        is_lazy = walk.served is not ABSENT and is_module(walk.owner)
        named = change.stack_for(slot, walk.served)
        aliases = True if self.record.in_place else self.record.aliases
        main, reach = ownership.stack_for_patch(change, named, walk.module_name, aliases)
        if main is not named:
            named.is_target, named.parent_revision = True, -1
        if main is not named and main.module_ran_again:
            # Say `pkg` has `from pkg.core import f`, and pkg.core has been reloaded since. The two
            # names now hold different objects, and each gets the patch.
            current = slot_of(sys.modules.get(str(main.module_name)), main.slot.name)
            if is_module(current.owner()) and current.read() is not ABSENT:
                if self.record.in_place:
                    self._place_in_body(change, payload, current, ownership.under_patches(current))
                if not change.add(self, payload, reach, change.stack_for(current)):
                    return False
        is_left_behind = main is not named and not main.is_in_force
        if not change.add(self, payload, reach, main, is_left_behind):
            return False
        self._watch_definition(main)
        if is_lazy:
            from lazypatch._engine import traps

            with lock:
                named.keep_cached(traps.put_back(walk.owner, walk.name))
            if main is not named and slot.read() is ABSENT:
                if traps.fetch(walk.owner, walk.name) is not walk.served:
                    return True  # the module fetches the name from the definition each time
        # A second layer makes sure of the name that the patch spells; see effective() in `stack`.
        return main is named or change.add(self, payload, "own name", named)

    def _watch_definition(self, stack: Stack) -> None:
        """If the layer lies on a re-exported name or class, apply again when its module runs."""
        module, path = stack.slot.address() or (None, "")
        if self.found_in is None or module == self.found_in or module not in sys.modules:
            return
        is_owned = module == stack.module_name or is_within(module, self.found_in)
        if is_owned and all(map(str.isidentifier, f"{module}.{path}".split("."))):
            self.definition = parse_path(f"{module}:{path}", "target")
            _engine.watch(self.record, module)

    def _note_path(self, ids: "tuple[int, ...]") -> None:
        with lock:
            for key in self.path_ids:
                _through_objects.get(key, {}).pop(self, None)
            for key in (key for key in self.path_ids if not _through_objects.get(key, True)):
                del _through_objects[key]
            self.path_ids = ids
            for key in ids if self.record.state != "undone" else ():
                _through_objects.setdefault(key, {})[self] = None


class _Layering(Work):
    """The changes that one event makes to stacks. They share one search for copies."""

    def __init__(self, event: Event) -> None:
        super().__init__(event)
        unsearched = {} if event.batch is None else event.batch.setdefault(type(self), {})
        self.change = Change(unsearched, event.warnings)
        self.leaving: list[Value] = []
        self._outdated: list[object] = []  # the functions that have lost a patch in place
        self._left: list[tuple[Value, Stack, object, Moment]] = []  # see _report.leaks

    def finish_undo(self) -> None:
        leaving, self.leaving = self.leaving, []
        for each in (each for each in leaving if each.stacks):
            stack = each.stacks[-1]
            self._outdated += (
                function_inside(one.slot.owner()) for one in filter(None, [each.body])
            )
            if each._applied_at is not None and not each.record.in_place:
                self._left.append((each, stack, each.own_value(stack), each._applied_at))
        self.change.remove_all(leaving)
        for value in leaving:
            value.switch_off()

    def catch_up(self) -> None:
        self.change.find_copies(self.event.just_imported)

    def finish(self) -> None:
        """Deal with broken wrappers, moved patches and copies. Each can cause more of them."""
        change = self.change
        while True:
            while change.broken_layers:
                broken = change.broken_layers.pop()
                if broken.record.state != "failed":
                    self.event.fail(broken.record, broken.cause)
            self._follow_new_owners()
            if self.event.batch is None:
                self.catch_up()
            if not (change.broken_layers or change.replaced_values):
                break
        outdated, self._outdated = self._outdated, []
        for stack, _ in change.added:
            if stack.slot.name == BODY:
                outdated.append(stack.slot.owner())
        if outdated and not self.event.just_imported:
            tell_compilers(outdated)
        if self._left:
            self._warn_of_leaks()

    def _warn_of_leaks(self) -> None:
        left, self._left = self._left, []
        if covered := [each for each in left if each[1].slot.read() is not each[1].installed]:
            self.event.warnings += load("lazypatch._report.leaks:under_mocks")(covered)
        left = [each for each in left if each[0].record.early is not False]
        if left and _new_modules(min((each[3] for each in left), key=lambda each: each.number)):
            self.event.warnings += load("lazypatch._report.leaks:in_new_modules")(left)

    def roll_back(self) -> None:
        for stack, record in reversed(self.change.added):
            self.change.remove(stack, [record])
        self.change.find_copies()

    def _follow_new_owners(self) -> None:
        """A patch on ``C.method`` moves along when ``C`` itself is replaced, or put back."""
        replaced, self.change.replaced_values = self.change.replaced_values, []
        # At once: to keep them for later would defeat ``versions.has_no_holder``.
        tell_compilers(replaced if replaced and not self.event.just_imported else ())
        if not _through_objects:
            return
        with lock:
            found = {each for value in replaced for each in _through_objects.get(id(value), ())}
        applied = [each for each in found if each.record.state == "applied"]
        moved = [each for each in applied if each.has_moved(self.event)]
        moved.sort(key=lambda each: each.record.serial)
        for value in moved:
            value.take_out_of_new_owner(self.event)
        for value in moved:
            for stack in (*filter(None, [value.body]), *value.stacks[-1:]):
                self.change.remove(stack, [value.record])
            lifecycle.start_round(value.record, asks_guards=False)
        self.event.advance_together([value.record for value in moved])


entry.finishers.append(lambda event: event.work(_Layering).change.finish_all())


class Replace(Value):
    hides_below = True
    _home = ""  # the module under which it is listed in ``discarding``

    def apply(self, walk: Walk, event: Event) -> None:
        super().apply(walk, event)
        for stack in self.stacks[-1:] if not self._home else ():
            if address := stack.slot.address():
                self._home = address[0]
                discarding.setdefault(self._home, {})[self] = None

    def discarded(self) -> "list[str] | None":
        from lazypatch._slots.own_code import may_reach

        record, stack = self.record, next(reversed(self.stacks), None)
        if not (stack and stack.is_in_force and record.is_lasting and record.state == "applied"):
            return None
        own = [layer for layer in effective(stack.layers) if layer.footprint is self]
        # Under these options, or with a holder, the original goes on running somewhere.
        is_spared = record.early is False or record.aliases not in (None, True)
        is_held = self.has_holders(stack)
        if not own or is_spared or is_held or stack.original is ABSENT:
            return None
        if may_reach(own[0].payload, own[0].spared_modules, unwrapped(stack.original)):
            return None
        return (stack.slot.address() or ("", ""))[1].split(".")

    def build(self, payload: object, below: object, slot: Slot) -> object:
        if type(payload) is not FunctionType:
            return slot.as_it_is(payload)
        _drop_copied_shortcuts(payload, slot.open_up(below)[0])
        return slot.in_place_of(below, payload)

    def admit(self) -> None:
        """Nothing is sure of a patch with a guard, since it may be skipped."""
        record, rivals = self.record, _registry.replacements.get(self.record.target.path, ())
        if len(rivals) > 1 and not record.has_guard:
            older = (each for each in rivals if each.serial < record.serial and not each.has_guard)
            record.refuse_rivals((e for e in older if e.state in ("pending", "applied")), *CONFLICT)
        super().admit()

    def retire(self) -> None:
        super().retire()
        with lock:
            discarding.get(self._home, {}).pop(self, None)
            path, table = self.record.target.path, _registry.replacements
            if rivals := tuple(other for other in table.pop(path, ()) if other is not self.record):
                table[path] = rivals


class Wrap(Value):
    shows_what_is_below = True

    def build(self, payload: "Any", below: object, slot: Slot) -> object:
        def decorate(inner: object) -> object:
            if (new := payload(inner)) is None:
                raise Refusal("the decorator returned None; is its `return` missing?")
            _drop_copied_shortcuts(new, inner)
            return new

        inner, enclose, takes_self = slot.open_up(below)
        new = slot.cover(inner, decorate, takes_self)
        if callable(new) and not issubclass(type(new), (staticmethod, classmethod)):
            return enclose(new)
        return slot.as_it_is(new)

    def has_made(self, value: object) -> bool:
        """A decorator can also return an object that was there before. A closure is new."""
        return type(value) is FunctionType and bool(value.__code__.co_flags & _NESTED)


class Around(Value):
    outlasts_undo = False

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        # By the id of the wrapper. The patch keeps these, and not the stack, which may be dropped
        # after a reload. So undo also reaches the stand-ins of earlier executions.
        self._stand_ins: dict[int, Any] = {}

    def resolve(self, event: Event, must_be_callable: bool = True) -> "Any":
        from lazypatch._slots.around import StandIns

        wrapper = super().resolve(event)
        if not self._stand_ins.setdefault(id(wrapper), StandIns(wrapper)).is_on:
            self._stand_ins[id(wrapper)] = StandIns(wrapper)  # it has failed, and gets another try
        return wrapper

    def build(self, payload: object, below: object, slot: Slot) -> object:
        inner, enclose, takes_self = slot.open_up(below)
        if is_class(inner) and inner is below:  # not `classmethod(GenericAlias)`
            from lazypatch._slots.classes import why_no_stand_in

            raise Refusal(why_no_stand_in(inner))
        _refuse_kernel(inner, slot)
        make, address = self._stand_ins[id(payload)].make, slot.address()
        if slot.name == "__new__" and "_member_map_" in members(slot.owner()):
            from lazypatch._slots.around import EqualStandIn

            return enclose(EqualStandIn(make(inner, False, address)))
        return enclose(slot.cover(inner, lambda own: make(own, takes_self, address), takes_self))

    def has_made(self, value: object) -> bool:
        return True

    def switch_off(self) -> None:
        super().switch_off()
        for stand_ins in list(self._stand_ins.values()):
            stand_ins.switch_off()


def _refuse_kernel(value: object, slot: Slot) -> None:
    if str(defining_module(value)).startswith("triton.runtime.") and not is_class(value):
        if type(value) is not FunctionType:
            raise Refusal(
                "it is a Triton kernel, which is compiled from its text and is never called; use "
                f"edit(), replace it with another kernel, or put around() on {slot.name}.run"
            )


def _new_modules(moment: Moment) -> bool:
    modules = moment.modules_since()
    names = (str(_cpython.namespace(each).get("__name__")) for each in modules or ())
    return modules is None or any(name[:11] != "lazypatch._" for name in names)


def _drop_copied_shortcuts(function: object, inner: object) -> None:
    """``functools.wraps`` has copied them to the user's function, if it has all that inner has."""
    if type(function) is type(inner) is FunctionType and function is not inner and vars(function):
        own, theirs = vars(function), vars(inner)
        names = [name for name in theirs if str(name).startswith(SHORTCUT)]
        if all(own.get(name, ABSENT) is theirs[name] for name in names):
            for name in names:
                del own[name]
