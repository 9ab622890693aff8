"""Changing a stack, and passing the change on to its copies and to the stacks built on it.

Building a value runs the user's decorators, and user code must not run under the lock. So each
change here has three steps:

1. Under the lock, read the stack's layers and its ``revision``.
2. Without the lock, build the new value.
3. Under the lock, store it, but only if the revision is still the same.

If it is not, then another thread has changed the stack in between, or a decorator has. The value
would lack that change, so it is thrown away, and the work starts again at step 1. That is what
each ``while True`` below is for.
"""

import sys

from lazypatch._cpython import namespace
from lazypatch._layers import copies
from lazypatch._layers.layer import Layer
from lazypatch._layers.stack import (
    Copy,
    LayerFailure,
    Layers,
    Stack,
    Version,
    check_conflict,
    inheriting,
    stack_at,
)
from lazypatch._registry import Record, lock
from lazypatch._slot import ABSENT, Slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection


class Change:
    """Some changes to stacks, which share one search for copies.

    The known copies follow each change at once. Unknown ones are found by ``find_copies``, which
    looks through all modules. The caller chooses when, and empties the two lists.
    """

    def __init__(self, unsearched: "dict[Stack, None] | None" = None) -> None:
        self._unsearched = {} if unsearched is None else unsearched  # changed since the last search
        self.broken_layers: list[LayerFailure] = []  # they raised on a new value, and are off
        self.replaced_values: list[object] = []  # the path of another patch may run through one

    def add(
        self, layer: Layer, slot: Slot, named: Slot, served: object, onto: "Stack | None" = None
    ) -> "Stack | None":
        """Put a layer on ``slot``, and return its stack. None if the patch has been undone.

        ``named`` is the slot that the patch spells, which differs for a re-export. ``served`` is
        the value of a lazy name. ``onto`` is a stack to use in place of the one in force.
        """
        record = layer.record
        while True:
            with lock:
                found = stack_at(slot)
                stack = onto or found or Stack(slot, served)
                revision, layers = stack.revision, stack.layers
            if any(other.record is record for other in layers):
                return stack
            check_conflict(layers, layer)
            value = stack.build((*layers, layer))
            with lock:
                if record.state == "undone":
                    return None
                is_untouched = stack.installed() is slot.read() and stack_at(slot) is found
                if stack.revision == revision and (onto or is_untouched):
                    self._commit(stack, (*layers, layer), value)
                    record.stacks = (*filter(_is_alive, record.stacks), stack)
                    if named.key != slot.key:
                        stack.add_target_copy(named)
                    break
        self.pass_on(stack)
        return stack

    def remove(self, stack: Stack, records: "Collection[Record]") -> None:
        """Rebuild a stack without these patches, and on whatever lies under it now.

        Taking a patch off must not fail. So a wrapper that raises on the new value comes off too.
        """
        dropped = set(records)
        while True:
            with lock:
                revision, before = stack.revision, stack.layers
            layers = tuple(layer for layer in before if layer.record not in dropped)
            try:
                value = stack.build(layers) if _is_alive(stack) else ABSENT
            except LayerFailure as failure:
                self.broken_layers.append(failure)
                dropped.add(failure.record)
                continue
            with lock:
                if stack.revision != revision:
                    continue
                if before:
                    self._commit(stack, layers, value)
                for layer in set(before) - set(layers):
                    _leave(layer.record, stack)
                break
        self.pass_on(stack)

    def find_copies(self, just_imported: "str | None" = None) -> None:
        """Find the copies of all that has changed, and bring them up to date.

        ``just_imported`` names a module that has just run for the first time, which narrows the
        search.
        """
        while self._unsearched:
            stacks = list(self._unsearched)
            self._unsearched.clear()
            revisions = [stack.revision for stack in stacks]
            copies.record_copies(stacks, just_imported)
            for stack in stacks:
                self._update_copies(stack)
            with lock:
                for stack, revision in zip(stacks, revisions, strict=True):
                    if stack.revision == revision:
                        stack.forget_versions()
            just_imported = None  # the next pass is for stacks on the copies, which can be old

    def take_replaced_values(self) -> "list[object]":
        values, self.replaced_values = self.replaced_values, []
        return values

    def _commit(self, stack: Stack, layers: Layers, value: object) -> None:
        self.replaced_values.append(stack.installed() if stack.layers else stack.base)
        stack.commit(layers, value)
        if stack.slot.kind == "module":
            stack.version(stack.base, ())
            self._note_version(stack, value, layers)
            self._unsearched[stack] = None

    def _note_version(self, stack: Stack, value: object, layers: Layers) -> Version:
        is_new = id(value) not in stack.versions
        version = stack.version(value, layers)
        if is_new and version.predates_patch:
            version.modules_before = len(sys.modules)
        return version

    def pass_on(self, stack: Stack) -> None:
        """Update a stack's known copies, and rebuild the patches on subclasses that inherit it."""
        self._update_copies(stack)
        if stack.slot.kind == "class":
            for heir in list(inheriting.get(stack.slot.name, ())):
                if heir is not stack and heir.layers and heir.is_outdated and _is_alive(heir):
                    self.remove(heir, ())

    def _update_copies(self, stack: Stack) -> None:
        for copy in list(stack.copies.values()):
            while not self._update_copy(stack, copy):
                pass

    def _update_copy(self, stack: Stack, copy: Copy) -> bool:
        """False if the stack changed meanwhile, and this has to be done again."""
        with lock:
            revision, layers = stack.revision, copies.layers_for(stack, copy)
        try:
            value = stack.build(layers) if layers else stack.base
            if value is copy.version.value and layers == copy.layers:
                return True
        except LayerFailure as failure:
            self.broken_layers.append(failure)
            self.remove(stack, [failure.record])
            return True
        with lock:
            if stack.revision != revision:
                return False
            above = stack_at(copy.slot)  # the copy may have patches of its own
            held = copy.slot.read() if above is None else above.base
            if held is not copy.version.value or value is ABSENT:
                return True  # other code has overwritten the copy, or there is no value for it
            copy.version, copy.layers = self._note_version(stack, value, layers), layers
            if above is None:
                copy.slot.write(value)
            else:
                above.rebase(value)
        if above is not None and above.is_outdated:
            self.remove(above, ())
        return True


def retire_stacks(stacks: "list[Stack]", module_name: "str | None") -> None:
    """A module is about to run again, so these stacks are going to give way to new ones.

    Their copies are sought now, while they can still be told from copies of the new values.
    ``module_name`` is None if the module runs outside ``sys.modules``, and so replaces nothing.
    """
    copies.record_copies(stacks)
    for stack in stacks:
        if module_name is not None and namespace(stack.slot.owner()).get("__name__") == module_name:
            stack.module_ran_again = True
        _drop_if_unreachable(stack)


def _drop_if_unreachable(stack: Stack) -> None:
    """Let go of a module's earlier execution once undo has no name left to restore from it."""
    with lock:
        stack.drop_lost_copies()
        if stack.slot.kind == "module" and not stack.copies and not stack.is_in_force:
            for layer in stack.layers:
                _leave(layer.record, stack)
            stack.commit((), stack.original)
            stack.forget_versions()


def _leave(record: Record, stack: Stack) -> None:
    record.stacks = tuple(other for other in record.stacks if other is not stack)


def _is_alive(stack: Stack) -> bool:
    """A module that is gone may have left copies; an instance leaves nothing."""
    return stack.slot.kind == "module" or stack.slot.owner() is not None
