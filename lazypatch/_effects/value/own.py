"""lazypatch's own wrapper on ``__import__``, for scoped dummies.

It is a layer like any other, so that it gets on with the user's patches there. But it is not
registered, and lies outside all of theirs.
"""

from lazypatch._effects.value import Wrap
from lazypatch._hints import Any, Callable
from lazypatch._registry import Record
from lazypatch._slots import Slot
from lazypatch._slots.change import Change
from lazypatch._slots.stack import Layer
from lazypatch._target import parse_path


class OwnPatch(Wrap):
    def __init__(self, decorator: "Callable[[Any], Any]") -> None:
        super().__init__(Record())
        vars(self.record).update(payload=decorator, registrar=None, serial=0, order=float("inf"))
        vars(self.record)["target"] = parse_path("builtins:__import__", "target")

    def note_product(self, layer: Layer, base: object, product: object) -> None:
        """``--calls`` is about the user's patches."""

    def keep(self, slot: Slot, is_needed: "Callable[[], object]") -> None:
        """Put the wrapper in or take it out, however other threads change what is needed.

        If another tool has wrapped our wrapper, that has to stay. Ours must then pass all calls on.
        """
        change = Change({}, [])
        try:
            while True:
                is_wanted = bool(is_needed())
                for stack in self.stacks:
                    if not is_wanted or slot.read() is stack.original:  # someone has taken it out
                        change.remove(stack, [self.record])
                if is_wanted and not self.stacks:
                    change.add(self, self.record.payload, "own name", change.stack_for(slot))
                if is_wanted == bool(is_needed()) == bool(self.stacks):
                    return
        finally:
            change.find_copies()
