"""What dummies and redirects share: each applies at the moment when the hook serves its module.

So their guards are asked as that module is sought. One that a guard has skipped is asked again by
the next import.
"""

from lazypatch import _registry
from lazypatch._effects import Effect
from lazypatch._engine import lifecycle
from lazypatch._engine.executions import Execution
from lazypatch._engine.turn import Event, is_let_through, repeated_failure, take_turn
from lazypatch._registry import Record

SERVED = "the hook is serving the module"  # the place of such a patch


class Supplier(Effect):
    def guard_answers(self, in_round: int) -> "list[str | None]":
        answers = super().guard_answers(0)
        if any(answers):
            answers.clear()
        return answers

    def is_renewed_by(self, execution: Execution) -> bool:
        return False

    def may_supply(self) -> bool:
        return self.record.state in ("pending", "applied")

    def mark_served(self) -> None:
        if self.record.state != "applied":
            lifecycle.start_round(self.record)
            event = Event()
            take_turn(self.record, event, SERVED)
            event.complete()


def is_wanted(record: Record) -> bool:
    """Whether the patch is to supply its module. Raises its error if it has failed."""
    if record.state == "failed" and record in _registry.watchers.get(record.target.modules[0], ()):
        raise repeated_failure(record)  # unless its group has dealt with that
    return record.state == "applied" or is_let_through(record)
