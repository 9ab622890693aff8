"""``on_import`` for one module: its callback is called once after each execution."""

from lazypatch._cpython import FunctionType
from lazypatch._effects import Effect
from lazypatch._engine.turn import Event, NotNow
from lazypatch._errors import Refusal
from lazypatch._hints import Any
from lazypatch._registry import lock

_RUNS_LATER = 0x20 | 0x80 | 0x200  # the flags of a generator's or a coroutine's code


class Callback(Effect):
    _called_round = -1

    def precedence(self) -> "tuple[object, ...]":
        """A callback must see the patches that were registered before it, and no later ones."""
        return ()

    def apply(self, place: "Any", event: Event) -> None:
        in_round, callback = self.record.round, self.callback(event)
        with lock:  # the ref's import, or another thread, may have led to a turn of its own
            if not self.is_due or self._called_round == in_round:
                raise NotNow
            self._called_round = in_round
        callback(place.owner)

    def callback(self, event: Event) -> "Any":
        callback = self.resolve(event)
        if type(callback) is FunctionType and callback.__code__.co_flags & _RUNS_LATER:
            raise Refusal("the callback would never run, since it has `async` or `yield`")
        event.catch_up()
        return callback
