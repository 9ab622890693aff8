"""The one way from registering and from the hook into the engine, which it loads.

A patch that only has to wait for an import does not come here.
"""

import sys

from lazypatch import _cpython, _engine, _registry
from lazypatch._cpython import ModuleType, namespace
from lazypatch._engine import executions, lifecycle
from lazypatch._engine.turn import Event
from lazypatch._errors import ImportBanned, Refusal
from lazypatch._hints import Any, Callable, Iterable, ModuleSpec, Sequence
from lazypatch._registry import Record, load, lock, providers, thread

# For uninstall(): each finishes what other threads have begun, since in a fork they never will.
finishers: "list[Callable[[Event], None]]" = []


def find_spec(
    name: str, path: "Sequence[str] | None", target: "ModuleType | None"
) -> "ModuleSpec | None":
    """The spec of a module, set up so that we hear of its execution. None leaves it to others."""
    if name in thread.searching:  # importlib asks us too, when we ask the others
        return None
    keys = name.partition(".")[0], "." + name.rpartition(".")[2]
    chain = [each for each, names in list(providers.items()) if not names.isdisjoint(keys)]
    is_watched = _engine.is_watched(name) or name in _engine.orphans
    if not (is_watched or chain or thread.bans_imports):
        return None
    outer, thread.searching = thread.searching, (*thread.searching, name)
    try:
        spec = _cpython.find_spec(name, path, target)
        if chain:
            spec = lock.outside(lambda: _ask_providers(chain, name, path, spec))
    finally:
        thread.searching = outer
    if spec is not None and thread.bans_imports and not name.startswith("lazypatch."):
        raise ImportBanned(spec.origin)
    # Some finders import the module themselves. Then this is the spec of a module that has run.
    if spec and is_watched and spec is not namespace(sys.modules.get(name)).get("__spec__"):
        executions.watch_spec(name, spec)
    return spec


def _ask_providers(
    chain: "list[str]", name: str, path: object, spec: "ModuleSpec | None"
) -> "ModuleSpec | None":
    for provider in chain:
        spec = load(provider)(name, path, spec)
    return spec


def admit(record: Record) -> None:
    """Take in a new patch whose target may be loaded, or on its way, and apply it if it can be."""
    if record.group_has_fallen:
        undo([record])
        return
    event = _new_event()
    try:
        try:
            record.effect.admit()
        except Refusal as objection:
            event.fail(record, objection)
        _engine.watch_followed(record)
        for name in _engine.followed(record.target).modules:
            executions.watch_import(name)
        event.complete([*_suppliers_for(record), record] if _engine.real_names else [record])
    except BaseException:
        if record.group is None:
            _take_back(record, event)
        raise
    # Only now, so that the earlier patch stays on if the new one cannot apply.
    if record.key is not None and record.is_alive:
        event = _new_event()
        event.supersede(record, filter(record.takes_place_of, _older_with_its_key(record)))
        event.complete()


def _suppliers_for(record: Record) -> "list[Record]":
    """The patches that have given a module on its path another name."""
    renamed = (name for name in record.target.modules if name in _engine.real_names)
    others = [each for name in renamed for each in _engine.watching(name) if each is not record]
    return [each for each in others if each.effect.may_supply()]


def advance(records: "list[Record]") -> None:
    """Give patches that have been admitted another turn."""
    _new_event().complete(records)


def undo(records: "Iterable[Record]", is_failure: bool = False) -> None:
    event = _new_event()
    try:
        (event.take_back if is_failure else event.undo)(records)
    finally:
        event.complete()


def undo_everything(records: "list[Record]") -> None:
    event = _new_event()
    try:
        event.undo(records, resumes=True)
        for finish in finishers:
            finish(event)
    finally:
        event.complete()


def end_batch(batch: "dict[Any, Any]") -> None:
    """Do the work that a batch has put off."""
    event = Event(batch=batch)
    for kind in batch:
        event.work(kind)
    event.batch = None  # so nothing is put off again
    event.complete()


def serial_for(record: Record) -> int:
    """The serial of the patch whose place a new one is going to take, or else its own."""
    older, there = _older_with_its_key(record), set["Record"]()
    if older and not record.target.names_module:
        from lazypatch._engine import lookup

        there = lookup.patches_on(record.target)
    serials = [each.serial for each in older if each in there or record.takes_place_of(each)]
    return min(serials, default=record.serial)


def _older_with_its_key(record: Record) -> "list[Record]":
    records = [other for other in list(_registry.records) if record.has_key_of(other)]
    return records[: records.index(record)] if record in records else []


def _new_event() -> Event:
    return Event(batch=thread.batch if thread.batch is not None and thread.is_in_batch() else None)


def _take_back(record: Record, event: Event) -> None:
    """A call that raises registers nothing, and the older patches that it broke apply again."""
    broken = [other for other in event.failed if other is not record and other.group is None]
    undo([record])
    for other in broken:
        lifecycle.reopen(other)
    Event().complete(broken)
