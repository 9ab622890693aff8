"""Which patches wait for which module, and which modules are running.

A patch *watches* a module if the end of that module's execution may let it go on. From its
registration it watches each module that its target spells. The engine adds others as it learns of
them: the module that a ref needs, the one that defines a re-export, or ``"pkg.*"`` for all modules
below a package.
"""

import _thread

from lazypatch._cpython import is_executing
from lazypatch._registry import (
    Record,
    dummy_makers,
    lock,
    records,
    replacements,
    roots,
    set_files,
    watchers,
)


class _ThreadState(_thread._local):
    searching: "tuple[str, ...]" = ()  # the modules for which the hook is asking the other finders


thread = _ThreadState()

# The watched modules that are being imported, written by _apply.events. True while the body runs,
# and False once only the patching is left.
executing: "dict[str, bool]" = {}
# Submodules that a ref's failed import has left without their package, by package and then by
# name. _lookup.refs notes them, and _apply.packages binds them when the package is imported again.
orphans: "dict[str, dict[str, object]]" = {}


def watch(record: Record, name: str) -> None:
    with lock:
        if record in records and record not in watchers.get(name, ()) and name != "__main__":
            watchers.setdefault(name, {})[record] = None
            roots.add(name.partition(".")[0])
            record.also_watches += (name,)


def unwatch(record: Record, name: str) -> None:
    with lock:
        watching = watchers.get(name)
        if watching is not None:
            watching.pop(record, None)
            if not watching:
                del watchers[name]
                _release_root(name)
        if name in record.also_watches:
            record.also_watches = tuple(other for other in record.also_watches if other != name)


def _release_root(name: str) -> None:
    """Let the hook ignore a top-level name again, if nothing under it is of interest."""
    if name in roots and name not in set_files and not orphans:
        if not any(other.startswith(name + ".") for other in watchers):
            roots.discard(name)


def unwatch_all(record: Record) -> None:
    """Keep the patch out of every later import. It stays in the list of patches."""
    with lock:
        dummy_makers.pop(record, None)
        for name in (*record.also_watches, *reversed(record.target.modules)):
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
