"""The values that patches have put into modules, for as long as someone may hold one.

A *version* is a value that a stack's layers have given. Most are new objects, such as a wrapper
function, and whoever holds one has a copy. A replacement is different: it existed before the patch,
and can be imported from its own module too. So for such a value we also keep who holds it
for reasons of their own, as ``Unrelated``.
"""

import sys

from lazypatch._raw import ABSENT
from lazypatch._slots import ModuleSlot, Slot, search
from lazypatch._slots.stack import Layers, Stack, Version, effective, is_shared_by_chance, stack_at

_getrefcount = sys.getrefcount


class Unrelated:
    """The names that hold a replacement for reasons of their own, and so are no copies.

    They are all who held it before it was first stored. The few modules that are running could
    change at any moment, so they are looked at right then. The others wait for the next search.
    """

    def __init__(self, value: object, layers: Layers) -> None:
        running = search.running_modules(*[str(layer.record.registrar) for layer in layers])
        self._slots: dict[tuple[int, str], Slot] = {}
        for module in running:
            for name in search.names_for(value, module):
                self.add(ModuleSlot(module, name))
        self.stored_at: search.Moment | None = search.Moment(running)  # until all are known
        self.is_new = True  # no search has been made since

    def add(self, slot: Slot) -> None:
        self._slots[slot.key] = slot

    def __contains__(self, slot: Slot) -> bool:
        return slot.is_same(self._slots.get(slot.key))


by_value: "dict[int, dict[Stack, None]]" = {}  # the stacks that have a version, by its id
unrelated: "dict[int, Unrelated]" = {}  # by the id of each version that predates its patch


def is_new(stack: Stack, value: object, layers: Layers) -> bool:
    return _is_version(stack, value, layers) and id(value) not in stack.versions


def prepare(stack: Stack, value: object, layers: Layers) -> "Unrelated | None":
    """The part of ``note`` that has to be done before the lock is taken and the value stored.

    If another patch has the same replacement, its ``Unrelated`` is returned. Another thread may
    undo that patch before ``note`` runs, and so take it out of the table.
    """
    if not _is_version(stack, value, layers):
        return None
    if _is_made(value, layers) or is_shared_by_chance(value):
        return None
    return unrelated.get(id(value)) or Unrelated(value, layers)


def note(stack: Stack, value: object, layers: Layers, prepared: "Unrelated | None") -> None:
    """The value has been stored in the stack's attribute or in a copy of it."""
    if is_new(stack, value, layers):
        made_at = search.Moment(search.running_modules()) if _is_made(value, layers) else None
        stack.versions[id(value)] = Version(value, layers, made_at)
        by_value.setdefault(id(value), {})[stack] = None
        if prepared is not None:
            unrelated.setdefault(id(value), prepared)
    elif layers is stack.layers and id(value) in stack.versions:
        stack.versions[id(value)].layers = layers  # what a copy that is taken now comes with


def note_unrelated(holders: "list[Slot]", value: object) -> None:
    """In the search right after the patch, the holders in older modules are unrelated.

    That leaves out the target and its known copies, to which the patch has just given the value.
    """
    known = unrelated.get(id(value))
    if known is not None and known.is_new and known.stored_at is not None:
        newer = known.stored_at.modules_since()
        if newer is not None:
            ids = set(map(id, newer))
            for slot in holders:
                if slot.key[0] not in ids and not _has_it_from_a_patch(slot, value):
                    known.add(slot)
            known.stored_at = None


def _has_it_from_a_patch(slot: Slot, value: object) -> bool:
    stack = stack_at(slot)
    while stack is not None and id(value) not in stack.versions:
        stack = stack.parent
    return stack is not None


def maker_of(value: object) -> "Stack | None":
    """The stack whose layers have made this value, which was not there before."""
    for stack in by_value.get(id(value), ()):
        if stack.versions[id(value)].made_at:
            return stack
    return None


def has_no_holder(version: Version) -> bool:
    """Whether only the version itself refers to its value, so that a search would be in vain.

    That is the rule for a wrapper after undo. Each name in a module or class counts as a reference
    on every build of CPython, so the count cannot hide one. What else it includes does vary, which
    is why it is compared with that of an object that is certain to have no holder.
    """
    return _count_references(version) <= _count_references(Version(object(), (), None))


def _count_references(version: Version) -> int:
    return _getrefcount(version.value)


def forget_unheld(stack: Stack) -> None:
    """Drop the versions that no known name holds. All their holders must have been found."""
    held = {id(stack.installed), *(id(copy.base) for copy in stack.copies)} if stack.layers else ()
    for key in list(stack.versions):
        if key not in held:
            del stack.versions[key], by_value[key][stack]
            if not by_value[key]:
                del by_value[key]
                unrelated.pop(key, None)


def _is_version(stack: Stack, value: object, layers: Layers) -> bool:
    if not layers or value is stack.base or value is ABSENT:
        return False
    return stack.can_trace(value, effective(layers)[-1])


def _is_made(value: object, layers: Layers) -> bool:
    return effective(layers)[-1].footprint.has_made(value)
