"""A new patch whose target may be loaded, or on its way: apply it now if that can be done."""

import sys

from lazypatch import _registry, _watching
from lazypatch._apply import events, lifecycle
from lazypatch._apply.run import Run
from lazypatch._errors import Refusal
from lazypatch._layers.stack import Conflict
from lazypatch._registry import Record


def admit(record: Record) -> None:
    if record.group_has_fallen:
        events.undo([record])
        return
    run = events.new_run(batch=events.current_batch())
    try:
        objection = _objection(record)
        if objection is not None:
            run.fail(record, objection)
        for name in record.target.modules:
            events.watch_module(name)
        run.complete([record])
    except BaseException:
        if record.group is None:
            _take_back(record, run)
        raise


def _objection(record: Record) -> "Refusal | None":
    """What is sure to be wrong with a patch, even before its target exists.

    Nothing is sure of a patch with a guard, since it may be skipped.
    """
    if record.has_guard:
        return None
    if record.verb.replaces and not record.override:
        for rival in _registry.replacements.get(record.target.path, ()):
            is_older = rival.serial < record.serial
            if is_older and not rival.has_guard and rival.state in ("pending", "applied"):
                return Conflict(rival)
    if record.early:
        for name in record.target.modules[-1:]:
            if name in sys.modules and _watching.is_running(name, sys.modules[name]):
                return Refusal(f"early=True comes too late: {name} has begun to execute")
    return None


def _take_back(record: Record, run: Run) -> None:
    """A call that raises registers nothing, and the older patches that it broke apply again."""
    broken = [other for other in run.failed if other is not record and other.group is None]
    events.undo([record])
    for other in broken:
        lifecycle.reopen(other)
    events.new_run().complete(broken)
