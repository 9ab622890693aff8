"""``on_import`` for one module: its callback is called once after each execution.

A callback *owns* the patches that it registers, though not those of a module that it imports. They
join its group, and are undone with it. If it has a key, each of them gets one too. So when a
notebook's cell is run again, the new callback's patches take the places of the old one's.
"""

import sys

from lazypatch._cpython import FunctionType, innermost_import
from lazypatch._effects import Effect
from lazypatch._engine.turn import Event, NotNow
from lazypatch._errors import Refusal
from lazypatch._hints import Any
from lazypatch._registry import Record, lock, thread

_RUNS_LATER = 0x20 | 0x80 | 0x200  # the flags of a generator's or a coroutine's code


class Callback(Effect):
    _called_round = -1

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self._owned: list[Record] = []

    def precedence(self) -> "tuple[object, ...]":
        """A callback must see the patches that were registered before it, and no later ones."""
        return ()

    def apply(self, place: "Any", event: Event) -> None:
        in_round, callback = self.record.round, self.callback(event)
        with lock:  # the ref's import, or another thread, may have led to a turn of its own
            if not self.is_due or self._called_round == in_round:
                raise NotNow
            self._called_round = in_round
        self.call(callback, place.owner)

    def undo(self, event: Event) -> None:
        owned, self._owned = self._owned, []
        (event.take_back if self.record.state == "failed" else event.undo)(owned)

    def may_add_to(self, owner: str, is_a_module: bool) -> bool:
        return True

    def callback(self, event: Event) -> "Any":
        callback = self.resolve(event)
        if type(callback) is FunctionType and callback.__code__.co_flags & _RUNS_LATER:
            raise Refusal("the callback would never run, since it has `async` or `yield`")
        event.catch_up()
        return callback

    def call(self, callback: "Any", module: object) -> None:
        owner, began_in = self.record, innermost_import(sys._getframe())
        counts: dict[str, int] = {}  # of the patches so far, by verb and target

        def adopt(record: Record) -> "dict[str, Any]":
            is_fallback = owner.handler is not None and owner.handler.is_reporting
            if is_fallback or innermost_import(sys._getframe()) is not began_in:
                return {}
            self._owned.append(record)
            fields: dict[str, Any] = {"owner": owner}
            if record.group is None and owner.group is not None:
                owner.group.add(record)
                fields["group"] = owner.group
            if owner.key is not None and "key" in record.verb.options:
                name = f"{record.verb.name} {record.target.path}"
                counts[name] = counts.get(name, 0) + 1
                fields["key"] = f"{owner.key} on {owner.target.path}: {name}, {counts[name]}"
            return fields

        outer, thread.adopt = thread.adopt, adopt
        try:
            callback(module)
        finally:
            thread.adopt = outer
