"""Telling who took a replacement from a patched name, and who has it from elsewhere.

Say ``m:f`` is replaced by ``fast.g``. Then ``from m import f`` and ``from fast import g`` give the
same object, and undo must restore only the first. Whoever held the object before the patch is a
stranger, and that needs no reading. A name that appeared later is settled in the cheapest way:

1. If its file mentions no other name of the object, then it took the object under the name that it
   has. So it goes the same way as the other names like it.
2. Otherwise the file is parsed, and the statement that binds the name is followed.
3. That may lead nowhere, as with ``kind = type(model)``. Then it is a copy if it has the target's
   name, and a stranger if it has the replacement's. Any other name counts as a copy, unless its
   module ran before the patch. If it could be a copy of several targets, it stays undecided until
   only one is left.

A reload or a removal from ``sys.modules`` can make it impossible to tell which modules ran before
the patch. Then such a name is a copy only if its module has imported it. A wrong guess the other
way would overwrite the replacement in its own module.
"""

import sys

from lazypatch._cpython import FunctionType, is_module, namespace
from lazypatch._layers import versions
from lazypatch._layers.layer import defining_module, own_name
from lazypatch._layers.stack import Stack, by_base, by_slot, stack_at
from lazypatch._slot import Slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Verdicts = dict[tuple[int, str], Stack | None]  # by the key of a slot; None for a stranger


def note_strangers(holders: "list[Slot]", value: object) -> None:
    """In the search right after the patch, the holders in older modules are strangers.

    That leaves out the target and its known copies, to which the patch has just given the value.
    """
    strangers = versions.strangers.get(id(value))
    if strangers is not None and strangers.is_new and strangers.stored_at is not None:
        newer = strangers.stored_at.modules_since()
        if newer is not None:
            ids = set(map(id, newer))
            for slot in holders:
                if slot.key[0] not in ids and not _has_it_from_a_patch(slot, value):
                    strangers.add(slot)
            strangers.stored_at = None


def _has_it_from_a_patch(slot: Slot, value: object) -> bool:
    stack = stack_at(slot)
    return stack is not None and any(id(value) in each.versions for each in stack.lineage())


def settle(holders: "list[Slot]", value: object, has_all_holders: bool) -> "Verdicts":
    """The stack from which each of these holders of a replacement took it."""
    strangers = versions.strangers.get(id(value))
    if strangers is None:
        return {}
    unknown = [slot for slot in holders if slot not in strangers]
    if not unknown:
        return {}
    inquiry = _Inquiry(value, strangers)
    verdicts = inquiry.settle(unknown, has_all_holders)
    for slot in unknown:
        if verdicts[slot.key] is None and slot.key not in inquiry.undecided:
            strangers.add(slot)
    return verdicts


class _Inquiry:
    """The questions about the holders of one replacement."""

    def __init__(self, value: object, strangers: versions.Strangers) -> None:
        self._value = value
        self._strangers = strangers
        self._stacks = list(versions.by_value.get(id(value), ()))
        self._verdicts: Verdicts = {}
        self.undecided: set[tuple[int, str]] = set()  # could be a copy of several targets
        code = value.__code__ if type(value) is FunctionType else None
        self._own_names = (own_name(value), code and code.co_name)
        self._newer_ids: set[int] | None = None
        self._targets: dict[str, list[Stack]] = {}
        for stack in self._stacks:
            self._targets.setdefault(stack.slot.name, []).append(stack)

    def settle(self, holders: "list[Slot]", has_all_holders: bool) -> "Verdicts":
        from lazypatch._source import origins

        ways: dict[str, set[Stack | None]] = {name: {None} for name in self._strangers.names()}
        # A stranger with patches of its own holds something else by now, but may have passed it on.
        patched = [each for each in list(by_base.get(id(self._value), ())) if not each.source]
        for stack, way in (dict.fromkeys(patched) | {each: each for each in self._stacks}).items():
            for name in _names_in_tree(stack):
                ways.setdefault(name, set()).add(way)
        names = {*ways, *(slot.name for slot in holders)}
        told_by_name = []
        for slot in holders:
            may_tell = has_all_holders and not self._is_definition(slot)
            if may_tell and not origins.mentions(slot.owner(), names, slot.name):
                told_by_name.append(slot)
            else:
                ways.setdefault(slot.name, set()).add(self._verdict(slot))
        for slot in told_by_name:
            if len(ways.get(slot.name, ())) == 1 and (
                slot.name in self._targets or not self._is_old(slot)
            ):
                (self._verdicts[slot.key],) = ways[slot.name]
            elif slot.name in ways or self._is_old(slot) is None:
                self._verdict(slot)
            else:
                self._verdicts[slot.key] = self._guess(slot)
        return self._verdicts

    def _verdict(self, slot: Slot) -> "Stack | None":
        if slot.key not in self._verdicts:
            self._verdicts[slot.key] = None  # also in case its imports lead back to it
            if not (slot in self._strangers or self._is_definition(slot)):
                self._verdicts[slot.key] = self._follow(slot)
        return self._verdicts[slot.key]

    def _follow(self, slot: Slot) -> "Stack | None":
        from lazypatch._source import origins

        found = origins.origins_of(slot.owner(), slot.name)
        for origin in (Slot(module, name) for module, name in found if is_module(module)):
            stacks = [s for s in list(by_slot.get(origin.key, ())) if origin.is_same(s.slot)]
            for stack in (each for newest in reversed(stacks) for each in newest.lineage()):
                if id(self._value) in stack.versions:
                    return stack
            if any(stack.top.base is self._value for stack in stacks):
                return None  # it is the replacement's own name, which has been patched since
            if origin.read() is self._value and not origin.is_same(slot):
                return self._verdict(origin)
        return self._guess(slot)

    def _guess(self, slot: Slot) -> "Stack | None":
        from lazypatch._source import origins

        stacks = self._targets.get(slot.name)
        if stacks is None:
            if slot.name in self._own_names or (is_old := self._is_old(slot)):
                return None
            if is_old is None and not origins.imports(slot.owner(), slot.name):
                return None
            stacks = self._stacks
        # Several stacks on one attribute come from executions of its module. The newest is meant.
        if len({(stack.module_name, stack.slot.name) for stack in stacks}) == 1:
            return max(reversed(stacks), key=lambda stack: not stack.module_ran_again)
        self.undecided.add(slot.key)
        return None

    def _is_definition(self, slot: Slot) -> bool:
        if slot.owner() is sys.modules["builtins"]:
            return True
        module = namespace(slot.owner()).get("__name__")
        return slot.name in self._own_names and module == defining_module(self._value)

    def _is_old(self, slot: Slot) -> "bool | None":
        """Whether the module ran before a patch that applied during an import. None if unknown.

        Such a patch searches only the new modules, so the strangers in older ones are not known.
        """
        moment = self._strangers.stored_at
        if moment is None:
            return False
        if self._newer_ids is None:
            newer = moment.modules_since()
            if newer is None:
                return None
            self._newer_ids = set(map(id, newer))
        return slot.key[0] not in self._newer_ids


def _names_in_tree(stack: Stack) -> "Iterator[str]":
    yield stack.slot.name
    for copy in list(stack.copies):
        yield from _names_in_tree(copy)
