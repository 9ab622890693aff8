"""Changing a stack, and passing the change on to its copies and to the stacks built on it.

Values are built outside the lock, because that runs user code. They are stored under it if the
stack is still as it was; otherwise the work starts over.
"""

import sys

from lazypatch import _aliases
from lazypatch._layer import Layer
from lazypatch._messages import LayerFailure
from lazypatch._registry import Record, lock
from lazypatch._slot import ABSENT, Slot
from lazypatch._stack import Copy, Layers, Stack, Version, check_conflict, inheriting, stack_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection


class Change:
    """One round of changes, which share a search for copies."""

    def __init__(self, unspread: "dict[Stack, None] | None" = None) -> None:
        self.unspread = {} if unspread is None else unspread
        self.casualties: list[LayerFailure] = []  # wrappers that failed on a new value below them
        self.superseded: list[object] = []  # values that a target's path may have run through

    def add(
        self, layer: Layer, slot: Slot, named: Slot, served: object, onto: "Stack | None" = None
    ) -> "Stack | None":
        """Put a layer on ``slot``, which the patch spelt ``named``. None if it has been undone.

        ``onto`` is a stack to use in place of the one that is in force there.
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
                        stack.pin(named)
                    break
        self.pass_on(stack)
        return stack

    def remove(self, stack: Stack, records: "Collection[Record]") -> None:
        """Rebuild a stack without these patches, and on whatever lies under it now."""
        dropped = set(records)
        while True:
            with lock:
                revision, before = stack.revision, stack.layers
            layers = tuple(layer for layer in before if layer.record not in dropped)
            try:
                value = stack.build(layers) if _is_alive(stack) else ABSENT
            except LayerFailure as failure:
                self.casualties.append(failure)
                dropped.add(failure.record)
                continue
            with lock:
                if stack.revision != revision:
                    continue
                if before:
                    self._commit(stack, layers, value)
                for layer in set(before) - set(layers):
                    record = layer.record
                    record.stacks = tuple(other for other in record.stacks if other is not stack)
                break
        self.pass_on(stack)

    def spread(self, fresh: "str | None" = None) -> None:
        """Find the copies of all that has changed, and bring them up to date."""
        while self.unspread:
            stacks = list(self.unspread)
            self.unspread.clear()
            revisions = [stack.revision for stack in stacks]
            _aliases.survey(stacks, fresh)
            for stack in stacks:
                self._update_copies(stack)
            with lock:
                for stack, revision in zip(stacks, revisions, strict=True):
                    if stack.revision == revision:
                        stack.forget_versions()
            fresh = None

    def _commit(self, stack: Stack, layers: Layers, value: object) -> None:
        self.superseded.append(stack.installed() if stack.layers else stack.base)
        stack.commit(layers, value)
        if stack.slot.kind == "module":
            stack.version(stack.base, ())
            self._note(stack, value, layers)
            self.unspread[stack] = None

    def _note(self, stack: Stack, value: object, layers: Layers) -> Version:
        is_new = id(value) not in stack.versions
        version = stack.version(value, layers)
        if is_new and version.is_given:
            version.unsurveyed_below = len(sys.modules)
        return version

    def pass_on(self, stack: Stack) -> None:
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
        """False if the stack changed meanwhile."""
        with lock:
            revision, layers = stack.revision, _aliases.layers_for(stack, copy)
        try:
            value = stack.build(layers) if layers else stack.base
            if value is copy.version.value and layers == copy.layers:
                return True
        except LayerFailure as failure:
            self.casualties.append(failure)
            self.remove(stack, [failure.record])
            return True
        with lock:
            if stack.revision != revision:
                return False
            above = stack_at(copy.slot)
            held = copy.slot.read() if above is None else above.base
            if held is not copy.version.value or value is ABSENT:
                return True
            copy.version, copy.layers = self._note(stack, value, layers), layers
            if above is None:
                copy.slot.write(value)
            else:
                above.rebase(value)
        if above is not None and above.is_outdated:
            self.remove(above, ())
        return True


def _is_alive(stack: Stack) -> bool:
    """A module that is gone may have left copies; an instance leaves nothing."""
    return stack.slot.kind == "module" or stack.slot.owner() is not None
