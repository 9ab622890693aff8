"""Who is a copy of whom, and which layers a copy gets.

A name that holds a value of interest is given its source once, by the first of these that fits:

1. The value is a replacement, and the name took it from a patched name. ``provenance`` decides
   that, since the name could also have it from the replacement's own module.
2. A patch has made the value, so the name can only have it from that patch's stack.
3. The value is the base of a stack whose layers are for copies. One exception: if that stack's
   module has the object under a second name too (``g = f``), then ``g`` is a target of its own,
   there and wherever else the object is called ``g``.

Numbers, strings and the like have no source: unrelated names can hold the same one by chance.

With ``aliases="name"``, a stack anywhere in a tree takes the holders that have its name, and no
others.

No circle can form. By the first two rules a new stack is attached to an old one. By the third, a
stack is attached only to one that is not below it.
"""

import sys

from lazypatch._layers import provenance, search, versions
from lazypatch._layers.layer import defining_module
from lazypatch._layers.stack import (
    Layers,
    Stack,
    Version,
    by_base,
    by_slot,
    effective,
    stack_at,
    under_own_patches,
)
from lazypatch._registry import lock
from lazypatch._slot import ABSENT, Slot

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
    copy.attach(source, source.layers_in(copy.base))


def attach_holders(
    stacks: "Collection[Stack]", just_imported: "str | None" = None, is_thorough: bool = False
) -> bool:
    """Find the names that hold an outdated value of these stacks, and attach each to its source.

    Holders of a stack's present value can wait until that changes, unless ``is_thorough``.
    ``just_imported`` names a module that has just run for the first time. Returns whether any
    holder was attached.
    """
    with lock:
        outdated = [
            (stack, version)
            for stack in stacks
            for version in stack.versions.values()
            if is_thorough or not (version.value is stack.installed() and stack.is_in_force)
            if not versions.has_no_holder(version)
        ]
        # What each stack has held, and no longer does.
        former = [(stack, version.value) for stack, version in outdated]
        former += [
            (stack, stack.base)
            for stack in stacks
            if stack.seeks_copies or (is_thorough and stack.has_in_place)
        ]
        told_by_value = [
            (stack, value) for stack, value in former if _is_told_by_value(stack, value)
        ]
        wanted = {id(value): value for _, value in told_by_value}
        just_stored = {
            key: version.value
            for stack in stacks
            for key, version in stack.versions.items()
            if key in versions.strangers and versions.strangers[key].is_new
        }
    # If all the values come from the new module, then only those that have run since can hold them.
    recent = set() if just_imported is None else search.names_since_start_of(just_imported)
    homes = {stack.module_name for stack, _ in told_by_value}
    homes.update(defining_module(value) for stack, value in told_by_value if value is stack.base)
    if recent and recent >= homes:
        modules = [sys.modules.get(str(name)) for name in recent] + search.running_modules()
        has_attached = _attach_found(search.holders(wanted, modules), wanted)
    else:
        has_attached = _attach_everywhere(wanted, just_stored)
    for key in just_stored.keys() & versions.strangers.keys():
        versions.strangers[key].is_new = False
    has_attached |= _attach_namesakes([pair for pair in former if not _is_told_by_value(*pair)])
    return _attach_in_new_classes([version for _, version in outdated]) or has_attached


def attach_latecomers(stacks: "Collection[Stack]", since: search.Moment) -> bool:
    """Another thread's import may have copied a copy after the search, and before its update."""
    with lock:
        values = {key: each.value for stack in stacks for key, each in stack.versions.items()}
        values.update((id(stack.base), stack.base) for stack in stacks if stack.seeks_copies)
        for stack in stacks:
            values.pop(id(stack.installed()), None)
    values = {key: each for key, each in values.items() if not versions.is_shared_by_chance(each)}
    found = search.holders(values, since.modules_since() or search.all_modules())
    return _attach_found(found, {key: values[key] for key in found})


def layers_for(copy: Stack) -> Layers:
    """The source's layers that a copy should have: those that it came with, and those for copies.

    A spared module gets no new layer. Its patch may well call the copy, to reach the original.
    """
    source = copy.source
    if source is None or not source.layers:
        return ()
    module = copy.module_name
    is_namesake = copy.slot.name == source.slot.name
    if copy.slot.kind == "class":
        return tuple(layer for layer in source.layers if layer in copy.taken)
    if copy.is_target or not any(layer.spares(module, is_namesake) for layer in source.layers):
        return tuple(
            layer
            for layer in source.layers
            if layer.reaches_copies
            or (layer.reaches_namesakes and (is_namesake or copy.wants_patch_back))
            or layer in copy.taken
        )
    innermost = effective(source.layers)[0]
    is_new_replacement = innermost.record.verb.replaces and innermost not in copy.taken
    if is_new_replacement and module in innermost.code_modules:
        # The wrappers lie over the replacement. If that calls this copy, and the copy has them
        # too, they run twice. So the copy gets the bare original.
        return ()
    return tuple(layer for layer in source.layers if layer in copy.taken)


def _is_told_by_value(stack: Stack, value: object) -> bool:
    """Whether holding the value is enough to make a name a candidate for a copy of this stack."""
    return stack.slot.kind == "module" and not versions.is_shared_by_chance(value)


def _attach_namesakes(former: "list[tuple[Stack, object]]") -> bool:
    """For ``aliases="name"`` on a method or on plain data, go by the name first.

    Plain data is a copy only if its module has tried to import it. That includes the None which
    ``except ImportError`` has left for a name that did not exist.
    """
    by_name: dict[str, list[tuple[Stack, object]]] = {}
    for stack, value in former:
        if any(layer.reaches_namesakes for layer in stack.layers_in(value) or stack.layers):
            by_name.setdefault(stack.slot.name, []).append((stack, value))
    has_attached = False
    for slot in search.names_among(by_name, search.all_modules()) if by_name else ():
        for stack, value in by_name[slot.name]:
            held = None if value is ABSENT else value
            if slot.read() is held and _has_no_stack(slot):
                from lazypatch._source.origins import imports

                if not versions.is_shared_by_chance(held) or imports(slot.owner(), slot.name):
                    has_attached |= _attach_new(slot, held, stack)
    return has_attached


def _attach_new(slot: Slot, value: object, source: Stack) -> bool:
    """False if another thread has been quicker, or has moved the name on."""
    with lock:
        if not (source.is_listed and slot.read() is value and _has_no_stack(slot)):
            return False
        copy = Stack(slot)
        copy.enlist()
        attach(copy, source)
    return True


def _attach_everywhere(wanted: "dict[int, object]", just_stored: "dict[int, object]") -> bool:
    """The same pass shows who held the replacements that have just been stored."""
    sought = {**just_stored, **wanted}
    found = search.holders(sought, search.all_modules()) if sought else {}
    for key, value in just_stored.items():
        provenance.note_strangers(found.get(key, []), value)
    return _attach_found(found, wanted, has_all_holders=True)


def _attach_in_new_classes(outdated: "list[Version]") -> bool:
    """A class body can copy a wrapper too, as in ``old_init = Base.__init__``. Undo restores that.

    There are too many classes to search them all, so this looks only in the modules that have run
    since a wrapper was made. It also finds their names for a wrapper that was made for a class.
    """
    made = {id(version.value): version.value for version in outdated if version.made_at}
    moments = [version.made_at for version in outdated if version.made_at]
    if not moments:
        return False
    modules = min(moments, key=lambda moment: moment.number).modules_since() or search.all_modules()
    found = search.holders(made, modules)
    for key, slots in search.class_holders(made, search.classes_in(modules)).items():
        found.setdefault(key, []).extend(slots)
    return _attach_found(found, {key: made[key] for key in found})


def _attach_found(
    found: "dict[int, list[Slot]]", values: "dict[int, object]", has_all_holders: bool = False
) -> bool:
    has_attached = False
    for key, value in values.items():
        slots = list(filter(_has_no_stack, found.get(key, ())))
        has_attached |= _attach_all(slots, value, has_all_holders)
    return has_attached


def _has_no_stack(slot: Slot) -> bool:
    return slot.key not in by_slot or stack_at(slot) is None


def _attach_all(slots: "list[Slot]", value: object, has_all_holders: bool) -> bool:
    has_attached = False
    sources = _sources(slots, value, has_all_holders) if slots else []
    for slot, source in zip(slots, sources, strict=True):
        has_attached |= source is not None and _attach_new(slot, value, source)
    with lock:
        # The pass cannot see a copy that lies under patches of its own.
        seekers = _Seekers(value)
        for stack in list(by_base.get(id(value), ())) if seekers else ():
            source = seekers.source_for(stack.slot, stack.source, but=stack)
            if source is not stack.source and source and not stack.reaches_copies:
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
        makers = (stack for stack in stacks if stack.versions[id(value)].made_at)
        maker = next(makers, None)
    taken_from = provenance.settle(slots, value, has_all_holders) if is_replacement else {}
    return [
        seekers.source_for(slot, taken_from.get(slot.key) or maker)
        if slot.kind == "module"
        else maker
        for slot in slots
    ]


class _Seekers:
    """The stacks that have a value as their base, and layers for its copies."""

    def __init__(self, value: object) -> None:
        self._value = value
        stacks = {} if versions.is_shared_by_chance(value) else by_base.get(id(value), {})
        self._stacks = [
            stack
            for stack in stacks
            if stack.layers
            if stack.reaches_copies or stack.reaches_namesakes or stack.has_in_place
        ]

    def __bool__(self) -> bool:
        return bool(self._stacks)

    def source_for(
        self, slot: Slot, known: "Stack | None", but: "Stack | None" = None
    ) -> "Stack | None":
        """``known`` is the source by the first two rules. None below ``but`` is chosen."""
        stacks = [stack for stack in self._stacks if but is None or but not in stack.lineage()]
        if known is not None:
            if known.slot.name == slot.name:
                return known
            stacks = [s for s in stacks if s.reaches_namesakes and s.top is known.top]
        else:  # so the name holds the object itself, and not as some other name's replacement
            stacks = [stack for stack in stacks if stack.top.base is self._value]
        for stack in stacks:
            if stack.slot.name == slot.name:
                return stack
        for stack in stacks if known is None else ():
            second_name = Slot(stack.slot.owner(), slot.name)
            is_for_copies = stack.reaches_copies or stack.has_in_place
            if is_for_copies and under_own_patches(second_name) is not self._value:
                return stack
        return known
