"""Which patches wait for which module, and which modules are running."""

from lazypatch._cpython import is_executing
from lazypatch._registry import (
    Record,
    dummy_makers,
    executing,
    lock,
    orphans,
    records,
    replacements,
    roots,
    routed,
    set_files,
    watchers,
)


def watch(record: Record, name: str) -> None:
    with lock:
        if record in records and record not in watchers.get(name, ()) and name != "__main__":
            watchers.setdefault(name, {})[record] = None
            roots.add(name.partition(".")[0])
            record.discovered += (name,)


def unwatch(record: Record, name: str) -> None:
    with lock:
        watching = watchers.get(name)
        if watching is not None:
            watching.pop(record, None)
            if not watching:
                del watchers[name]
                _release_root(name)
        if name in record.discovered:
            record.discovered = tuple(other for other in record.discovered if other != name)


def _release_root(name: str) -> None:
    if name in roots and name not in set_files and not orphans:
        if not any(other.startswith(name + ".") for other in watchers):
            roots.discard(name)


def remove(record: Record) -> None:
    with lock:
        records.pop(record, None)
        retire(record)


def retire(record: Record) -> None:
    """Keep a patch listed, and out of every later import."""
    with lock:
        dummy_makers.pop(record, None)
        routed.pop(record, None)
        for name in (*record.discovered, *reversed(record.target.modules)):
            unwatch(record, name)
        path = record.target.path
        rivals = tuple(other for other in replacements.pop(path, ()) if other is not record)
        if rivals:
            replacements[path] = rivals


def is_watched(name: str) -> bool:
    if name in watchers:
        return True
    while "." in name:
        name = name.rpartition(".")[0]
        if name + ".*" in watchers:
            return True
    return False


def watching(name: str) -> "list[Record]":
    """The patches that care about an execution of this module, in order of registration."""
    with lock:
        found = dict(watchers.get(name, {}))
        while "." in name:
            name = name.rpartition(".")[0]
            found.update(watchers.get(name + ".*", {}))
    return sorted(found, key=lambda record: record.serial)


def is_running(name: str, module: object) -> bool:
    """Whether the module's body has yet to finish."""
    running = executing.get(name)
    return is_executing(name, module) if running is None else running
