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


def prepare(stack: Stack, value: object, layers: Layers) -> "Version | None":
    """Call before the lock is taken and the value stored. None if its copies cannot be traced.

    If another patch has the same replacement, the version keeps that one's ``Unrelated``. Another
    thread may undo that patch before ``note`` runs, and so take it out of the table.
    """
    if not layers or value is stack.base or value is ABSENT:
        return None
    outermost = effective(layers)[-1]
    if not stack.can_trace(value, outermost):
        return None
    version = Version(value, layers)
    if outermost.footprint.has_made(value):
        version.made_at = search.Moment(search.running_modules())
    elif not is_shared_by_chance(value):
        version.unrelated = unrelated.get(id(value)) or Unrelated(value, layers)
    return version


def note(stack: Stack, version: "Version | None") -> None:
    """Its value has been stored in the stack's attribute or in a copy of it."""
    if version is None:
        return
    key = id(version.value)
    if key not in stack.versions:
        by_value.setdefault(key, {})[stack] = None
        stack.versions[key] = version
        if version.unrelated is not None:
            unrelated.setdefault(key, version.unrelated)
    elif version.layers is stack.layers:
        stack.versions[key].layers = version.layers  # what a copy that is taken now comes with


def note_unrelated(holders: "list[Slot]", value: object) -> None:
    """In the search right after the patch, the holders in older modules are unrelated.

    That leaves out the target and its known copies, to which the patch has just given the value.
    """
    known = unrelated.get(id(value))
    if known is not None and known.is_new and (stored_at := known.stored_at) is not None:
        others = [slot for slot in holders if not _has_it_from_a_patch(slot, value)]
        newer = stored_at.modules_since() if others else ()
        if newer is not None:
            ids = set(map(id, newer))
            for slot in others:
                if slot.key[0] not in ids:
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
    return _count_references(version) <= _count_references(Version(object(), ()))


def _count_references(version: Version) -> int:
    return _getrefcount(version.value)


def forget_unheld(stack: Stack) -> None:
    """Drop the versions that no known name holds. All their holders must have been found."""
    unheld = set(stack.versions)
    if stack.layers:
        unheld.discard(id(stack.installed))
        unheld.difference_update([id(copy.base) for copy in stack.copies] if unheld else ())
    for key in unheld:
        del stack.versions[key], by_value[key][stack]
        if not by_value[key]:
            del by_value[key]
            unrelated.pop(key, None)
