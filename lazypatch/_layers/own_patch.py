"""lazypatch's own wrappers on the import system.

Each is a layer like any other, so that it gets on with the user's patches there. But it is not
registered, and lies outside all of theirs.
"""

from lazypatch._layers.change import Change
from lazypatch._layers.layer import new_layer
from lazypatch._registry import WRAP, Record
from lazypatch._slot import Slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any


class OwnPatch(Record):
    verb, registrar, serial, order = WRAP, None, 0, float("inf")

    def __init__(
        self, decorator: "Callable[[Any], Any]", spares: "Collection[str] | None" = None
    ) -> None:
        """With ``spares``, the wrapper reaches the copies in all other modules too."""
        self.payload, self._spares = decorator, spares

    def keep(self, slot: Slot, is_needed: "Callable[[], object]") -> None:
        """Put the wrapper in or take it out, however other threads change what is needed.

        If another tool has wrapped our wrapper, that has to stay. Ours must then pass all calls on.
        """
        change, reach = Change(), "own name" if self._spares is None else "all copies"
        try:
            while True:
                is_wanted = bool(is_needed())
                for stack in self.stacks:
                    if not is_wanted or slot.read() is stack.original:  # someone has taken it out
                        change.remove(stack, [self])
                if is_wanted and not self.stacks:
                    layer = new_layer(self, self.payload, reach)  # type: ignore[arg-type]
                    layer.spared_modules.update(self._spares or ())
                    change.add(layer, change.stack_for(slot))
                if is_wanted == bool(is_needed()) == bool(self.stacks):
                    return
        finally:
            change.find_copies()
