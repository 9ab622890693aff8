"""Telling who took a replacement from a patched name, and who has it from elsewhere.

Say ``m:f`` is replaced by ``fast.g``. Then ``from m import f`` and ``from fast import g`` give the
same object, and undo must restore only the first. Whoever held the object before the patch is
*unrelated*, and that needs no reading. For a name that appeared later, its file is parsed, and the
statement that binds the name is followed.

That may lead nowhere, as with ``kind = type(model)``. Then the name is a copy if it is ``f``, and
unrelated if it is ``g``. Any other name counts as a copy, unless its module ran before the patch.
If it could be a copy of several targets, it stays undecided until only one is left.

A reload or a removal from ``sys.modules`` can make it impossible to tell which modules ran before
the patch. Then such a name is a copy only if its module has imported it. A wrong guess the other
way would overwrite the replacement in its own module.
"""

import sys

from lazypatch._cpython import FunctionType, is_module, namespace
from lazypatch._hints import TypeAlias
from lazypatch._raw import defining_module, own_name
from lazypatch._slots import ModuleSlot, Slot, origins, versions
from lazypatch._slots.stack import Stack, by_slot

Verdicts: TypeAlias = (
    "dict[tuple[int, str], Stack | None]"  # by the key of a slot; None if it is unrelated
)


class Inquiry:
    """The questions about the holders of one replacement."""

    def __init__(self, value: object, unrelated: versions.Unrelated) -> None:
        self._value = value
        self._unrelated = unrelated
        self._stacks = list(versions.by_value.get(id(value), ()))
        self._verdicts: Verdicts = {}
        self._undecided: set[tuple[int, str]] = set()  # could be a copy of several targets
        code = value.__code__ if type(value) is FunctionType else None
        self._own_names = (own_name(value), code and code.co_name)
        self._newer_ids: set[int] | None = None
        self._targets: dict[str, list[Stack]] = {}
        for stack in self._stacks:
            self._targets.setdefault(stack.slot.name, []).append(stack)

    def parent_of(self, slot: Slot) -> "Stack | None":
        """The stack from which this holder took the replacement."""
        parent = self._verdict(slot)
        if parent is None and slot.key not in self._undecided:
            self._unrelated.add(slot)
        return parent

    def _verdict(self, slot: Slot) -> "Stack | None":
        if slot.key not in self._verdicts:
            self._verdicts[slot.key] = None  # also in case its imports lead back to it
            if not (slot in self._unrelated or self._is_definition(slot)):
                self._verdicts[slot.key] = self._follow(slot)
        return self._verdicts[slot.key]

    def _follow(self, slot: Slot) -> "Stack | None":
        found = origins.origins_of(slot.owner(), slot.name)
        for origin in (ModuleSlot(module, name) for module, name in found if is_module(module)):
            stacks = [s for s in by_slot.get(origin.key, ()) if origin.is_same(s.slot)]
            for stack in (each for newest in reversed(stacks) for each in newest.lineage()):
                if id(self._value) in stack.versions:
                    return stack
            if any(stack.top.base is self._value for stack in stacks):
                return None  # it is the replacement's own name, which has been patched since
            if origin.read() is self._value and not origin.is_same(slot):
                return self._verdict(origin)
        return self._guess(slot)

    def _guess(self, slot: Slot) -> "Stack | None":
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
        self._undecided.add(slot.key)
        return None

    def _is_definition(self, slot: Slot) -> bool:
        if slot.owner() is sys.modules["builtins"]:
            return True
        module = namespace(slot.owner()).get("__name__")
        return slot.name in self._own_names and module == defining_module(self._value)

    def _is_old(self, slot: Slot) -> "bool | None":
        """Whether the module ran before a patch that applied during an import. None if unknown.

        Such a patch searches only the new modules, so the holders in older ones are not known.
        """
        moment = self._unrelated.stored_at
        if moment is None:
            return False
        if self._newer_ids is None:
            newer = moment.modules_since()
            if newer is None:
                return None
            self._newer_ids = set(map(id, newer))
        return slot.key[0] not in self._newer_ids
