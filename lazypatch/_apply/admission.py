"""A new patch whose target may be loaded, or on its way: apply it now if that can be done."""

import sys

from lazypatch import _registry, _watching
from lazypatch._apply import events, lifecycle
from lazypatch._apply.run import ALREADY_LOADED, Run
from lazypatch._errors import Refusal
from lazypatch._layers.stack import Conflict
from lazypatch._registry import Record


def admit(record: Record, objection: "Refusal | None" = None) -> None:
    """``objection`` is what the caller knows to be wrong with the patch."""
    if record.group_has_fallen:
        events.undo([record])
        return
    run = events.new_run(batch=events.current_batch())
    try:
        objection = objection or _objection(record)
        if objection is not None:
            run.fail(record, objection)
        _watching.watch_followed(record)
        for name in _watching.followed(record.target).modules:
            events.watch_module(name)
        run.complete([record])
    except BaseException:
        if record.group is None:
            _take_back(record, run)
        raise
    # Only now, so that the earlier patch stays on if the new one cannot apply.
    if record.key is not None and record.state not in ("failed", "undone"):
        events.undo(filter(record.takes_place_of, _older_with_its_key(record)))


def serial_for(record: Record) -> int:
    """The serial of the patch whose place a new one is going to take, or else its own."""
    older = _older_with_its_key(record)
    if older and not record.verb.targets_module:
        from lazypatch._lookup import spellings

        there = spellings.patches_on(record.target)
        older = [other for other in older if other in there or record.takes_place_of(other)]
    else:
        older = list(filter(record.takes_place_of, older))
    return min((other.serial for other in older), default=record.serial)


def _older_with_its_key(record: Record) -> "list[Record]":
    records = [other for other in list(_registry.records) if record.has_key_of(other)]
    return records[: records.index(record)] if record in records else []


def _objection(record: Record) -> "Refusal | None":
    """What is sure to be wrong with a patch, even before its target exists.

    Nothing is sure of a patch with a guard, since it may be skipped.
    """
    if record.has_guard:
        return None
    if record.verb.replaces and not record.override:
        for rival in _registry.replacements.get(record.target.path, ()):
            is_older = rival.serial < record.serial and not record.has_key_of(rival)
            if is_older and not rival.has_guard and rival.state in ("pending", "applied"):
                return Conflict(rival, record)
    if record.verb.redirects and record.state == "pending" and record.target.text in sys.modules:
        return Refusal(ALREADY_LOADED)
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
