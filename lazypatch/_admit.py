"""A new patch whose target may be loaded, or on its way: apply it now if that can be done."""

import sys

from lazypatch import _events, _registry, _watching
from lazypatch._apply import Run
from lazypatch._messages import Conflict, Refusal
from lazypatch._registry import Record, lock


def admit(record: Record) -> None:
    if record.group is not None and any(group.fallen for group in record.group.lineage()):
        _events.undo([record])
        return
    run = _events.new_run(batch=_registry.thread.batch)
    try:
        objection = _objection(record)
        if objection is not None:
            run.fail(record, objection)
        elif record.visible_to is not None:
            with lock:
                from lazypatch._dummy import hook
            hook.add(record)
        for name in record.target.modules:
            _events.watch_module(name)
        _events.complete(run, [record])
    except BaseException:
        if record.group is None:
            _take_back(record, run)
        raise


def _objection(record: Record) -> "Refusal | None":
    """What can be held against a patch before its target exists."""
    if record.verb == "replace" and not record.override and _is_certain(record):
        for rival in _registry.replacements.get(record.target.path, ()):
            if (
                rival.serial < record.serial
                and _is_certain(rival)
                and rival.state in ("pending", "applied")
            ):
                return Conflict(rival)
    if record.early and record.requires is None and record.when is None:
        for name in record.target.modules[-1:]:
            if name in sys.modules and _watching.is_running(name, sys.modules[name]):
                return Refusal(f"early=True comes too late: {name} has begun to execute")
    return None


def _is_certain(record: Record) -> bool:
    return record.requires is None and record.when is None


def _take_back(record: Record, run: Run) -> None:
    """A call that raises registers nothing, and breaks no older patch."""
    victims = [other for other in run.failed if other is not record and other.group is None]
    _events.undo([record])
    for victim in victims:
        victim.state, victim.error = "pending", None
        victim.round += 1
    _events.complete(_events.new_run(), victims)
