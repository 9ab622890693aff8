"""Who is a copy of whom, and which layers a copy gets.

A name that holds a value of interest is given its source once, by the first of these that fits:

1. The value is a replacement, and the name took it from a patched name. ``provenance`` decides
   that, since the name could also have it from the replacement's own module.
2. A patch has made the value, so the name can only have it from that patch's stack.
3. The value is the base of a stack whose layers are for copies. One exception: if that stack's
   module has the object under a second name too (``g = f``), then ``g`` is a target of its own,
   there and wherever else the object is called ``g``.

Numbers, strings and the like have no source: unrelated names can hold the same one by chance.

No circle can form. By the first two rules a new stack is attached to an old one. By the third, a
stack is attached only to one that is not below it.
"""

from lazypatch._cpython import namespace
from lazypatch._layers import provenance, search, versions
from lazypatch._layers.layer import defining_module
from lazypatch._layers.stack import (
    Layers,
    Stack,
    by_base,
    by_slot,
    effective,
    stack_at,
    under_own_patches,
)
from lazypatch._registry import lock
from lazypatch._slot import Slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection


def source_of(slot: Slot, value: object) -> "Stack | None":
    """The stack from which a name that has no stack yet has taken this value."""
    if id(value) not in versions.by_value and id(value) not in by_base:
        return None
    return _sources([slot], value, has_all_holders=False)[0]


def attach(copy: Stack, source: Stack) -> None:
    """Call under the lock."""
    _, layers = source.versions.get(id(copy.base), (None, ()))
    copy.attach(source, layers)


def attach_holders(
    stacks: "Collection[Stack]", just_imported: "str | None" = None, is_thorough: bool = False
) -> bool:
    """Find the names that hold an outdated value of these stacks, and attach each to its source.

    Holders of a stack's present value can wait until that changes, unless ``is_thorough``.
    ``just_imported`` names a module that has just run for the first time. If all the values are its
    own, only the modules that have run since it began are searched. Returns whether any was found.
    """
    wanted: dict[int, object] = {}
    new_replacements: dict[int, object] = {}
    recent = None if just_imported is None else search.modules_since_start_of(just_imported)
    recent_names = {namespace(module).get("__name__") for module in recent or ()}
    with lock:
        for stack in stacks:
            values = [value for value, _ in stack.versions.values()]
            for value in values:
                if id(value) in versions.strangers and versions.strangers[id(value)].is_new:
                    new_replacements[id(value)] = value
            if not is_thorough and stack.layers and stack.is_in_force:
                values = [value for value in values if value is not stack.installed()]
            modules = [stack.module_name] if values else []
            if stack.seeks_copies and not versions.is_shared_by_chance(stack.base):
                values.append(stack.base)
                modules.append(defining_module(stack.base))
            wanted.update((id(value), value) for value in values)
            if not recent_names.issuperset(modules):
                recent = None
    sought = wanted if recent is not None else {**new_replacements, **wanted}
    found = search.holders(sought, recent or search.all_modules()) if sought else {}
    has_attached = False
    for key, value in sought.items():
        slots = [slot for slot in found.get(key, ()) if _has_no_stack(slot)]
        if recent is None:
            provenance.note_strangers(slots, value)
        if key in wanted:
            has_attached |= _attach_all(slots, value, has_all_holders=recent is None)
    for key in new_replacements.keys() & versions.strangers.keys():
        versions.strangers[key].is_new = False
    return has_attached


def attach_latecomers(stacks: "Collection[Stack]", since: search.Moment) -> bool:
    """Another thread's import may have copied a copy after the search, and before its update."""
    with lock:
        values = {key: version[0] for stack in stacks for key, version in stack.versions.items()}
        values.update((id(stack.base), stack.base) for stack in stacks if stack.seeks_copies)
    found = search.holders(values, since.modules_since() or search.all_modules()) if values else {}
    has_attached = False
    for key, slots in found.items():
        has_attached |= _attach_all(list(filter(_has_no_stack, slots)), values[key], False)
    return has_attached


def layers_for(copy: Stack) -> Layers:
    """The source's layers that a copy should have: those that it came with, and those for copies.

    A spared module gets no new layer. Its patch may well call the copy, to reach the original.
    """
    source = copy.source
    if source is None or not source.layers:
        return ()
    module = copy.module_name
    is_namesake = copy.slot.name == source.slot.name
    if copy.is_target or not any(layer.spares(module, is_namesake) for layer in source.layers):
        return tuple(
            layer
            for layer in source.layers
            if layer.reaches_copies
            or (layer.reaches_namesakes and is_namesake)
            or layer in copy.taken
        )
    innermost = effective(source.layers)[0]
    is_new_replacement = innermost.record.verb.replaces and innermost not in copy.taken
    if is_new_replacement and module in innermost.code_modules:
        # The wrappers lie over the replacement. If that calls this copy, and the copy has them
        # too, they run twice. So the copy gets the bare original.
        return ()
    return tuple(layer for layer in source.layers if layer in copy.taken)


def _has_no_stack(slot: Slot) -> bool:
    return slot.key not in by_slot or stack_at(slot) is None


def _attach_all(slots: "list[Slot]", value: object, has_all_holders: bool) -> bool:
    has_attached = False
    sources = _sources(slots, value, has_all_holders) if slots else []
    with lock:
        for slot, source in zip(slots, sources, strict=True):
            # Another thread may have been quicker, or have moved the name on.
            if source and source.is_listed and slot.read() is value and _has_no_stack(slot):
                copy = Stack(slot)
                copy.enlist()
                attach(copy, source)
                has_attached = True
        # The pass cannot see a copy that lies under patches of its own.
        seekers = _Seekers(value)
        for stack in list(by_base.get(id(value), ())) if seekers else ():
            source = seekers.source_for(stack.slot)
            if source is None or source is stack.source or stack in source.lineage():
                continue
            is_claimed = source.reaches_namesakes and source.slot.name == stack.slot.name
            if not stack.reaches_copies and (stack.source is None or is_claimed):
                attach(stack, source)
                has_attached = True
    return has_attached


def _sources(slots: "list[Slot]", value: object, has_all_holders: bool) -> "list[Stack | None]":
    """The rules in this module's docstring, for several holders of one value."""
    if versions.is_shared_by_chance(value):
        return [None] * len(slots)
    with lock:
        stacks = list(versions.by_value.get(id(value), ()))
        seekers = _Seekers(value)
        is_replacement = id(value) in versions.strangers
        makers = (s for s in stacks if not versions.predates_patch(*s.versions[id(value)]))
        maker = next(makers, None)
    taken_from = provenance.settle(slots, value, has_all_holders) if is_replacement else {}
    return [
        seekers.namesake_of(slot) or taken_from.get(slot.key) or maker or seekers.source_for(slot)
        for slot in slots
    ]


class _Seekers:
    """The stacks that have a value as their base, and layers for its copies."""

    def __init__(self, value: object) -> None:
        self._value = value
        stacks = {} if versions.is_shared_by_chance(value) else by_base.get(id(value), {})
        layered = [stack for stack in stacks if stack.layers]
        self._for_all = [stack for stack in layered if stack.reaches_copies]
        self._for_name = {stack.slot.name: stack for stack in layered if stack.reaches_namesakes}

    def __bool__(self) -> bool:
        return bool(self._for_all or self._for_name)

    def namesake_of(self, slot: Slot) -> "Stack | None":
        return self._for_name.get(slot.name)

    def source_for(self, slot: Slot) -> "Stack | None":
        named_alike = (stack for stack in self._for_all if stack.slot.name == slot.name)
        others = (stack for stack in self._for_all if not self._is_second_name(slot.name, stack))
        return self.namesake_of(slot) or next(named_alike, None) or next(others, None)

    def _is_second_name(self, name: str, stack: Stack) -> bool:
        return under_own_patches(Slot(stack.slot.owner(), name)) is self._value
