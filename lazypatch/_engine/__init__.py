"""What is the same for every kind of patch: when it is due, its turn, and what becomes of it.

``entry`` is how registering and the hook get in. ``executions`` hears that a module has run. Each
such event gives the patches that are due a ``turn``, and ``lifecycle`` alone changes their states.
That file is the place to start reading. ``walk`` follows a target's path, with ``lazy`` and
``traps`` for lazy names, and ``lookup`` looks under the patches at its end. ``refs`` imports what a
ref stands for, and ``requirements`` answers ``requires=``, with ``distributions``. ``monitor``
hears code run, for ``--calls``.

This file knows which patches wait for which module. A patch *watches* a module if the end of that
module's execution may let it go on. From its registration it watches each module that its target
spells. Others are added as they turn up: the module that a ref needs, the one that defines a
re-export, or ``"pkg.*"`` for all modules below a package.
"""

import sys

from lazypatch._cpython import namespace
from lazypatch._hints import Callable
from lazypatch._registry import Record, load, loaded, lock, records, roots, watchers
from lazypatch._target import Target

# Submodules that a ref's failed import has left without their package, by package and then by
# name. ``refs`` notes them, and the package's next execution adopts them.
orphans: "dict[str, dict[str, object]]" = {}
# The modules that may be a second name for another. Each function gives the real name, or None to
# leave the answer to the packages above.
real_names: "dict[str, Callable[[str, Target], str | None]]" = {}
run_by_runpy: "set[str]" = set()  # the watched modules that runpy has run, and not as modules
_extra_watches: "dict[str, int]" = {}  # how many watch() has added under each top-level name


def watch(record: Record, name: str) -> None:
    if record in watchers.get(name, ()) or name == "__main__":
        return
    with lock:
        if record in records and record not in watchers.get(name, ()):
            watchers.setdefault(name, {})[record] = None
            root = name.partition(".")[0]
            roots.add(root)
            _extra_watches[root] = _extra_watches.get(root, 0) + 1
            record.effect.also_watches |= {name}


def unwatch(record: Record, name: str) -> None:
    with lock:
        watching = watchers.get(name)
        if watching is not None:
            watching.pop(record, None)
            if not watching:
                del watchers[name]
        root = name.partition(".")[0]
        if name in record.effect.also_watches:
            record.effect.also_watches -= {name}
            _extra_watches[root] -= 1
            if not _extra_watches[root]:
                del _extra_watches[root]
        # A patch watches the top of its own path. So if neither table has that, all is over below.
        if not (root in watchers or root in _extra_watches or orphans):
            roots.discard(root)


def unwatch_all(record: Record) -> None:
    """Keep the patch out of every later import. It stays in the list of patches."""
    with lock:
        for name in (*record.effect.also_watches, *reversed(record.target.modules)):
            unwatch(record, name)


def followed(target: Target) -> Target:
    """The target under its real name, if one of its modules is a second name for another."""
    for name in reversed(target.modules) if real_names else ():
        ask = real_names.get(name)
        if real := ask and ask(name, target):
            return target if real == name else followed(target.moved(name, real))
    return target


def watch_followed(record: Record) -> None:
    for name in followed(record.target).modules if real_names else ():
        watch(record, name)


def is_watched(name: str) -> bool:
    if name in watchers:
        return True
    while "." in name:
        name = name.rpartition(".")[0]
        if name + ".*" in watchers:
            return True
    return False


def watching(name: str) -> "list[Record]":
    """The patches that care about an execution of this module, in order of registration.

    Loading the code of a kind of patch gives up the lock. So that is done here, and a caller who
    holds the lock can use the effects without letting another thread in.
    """
    with lock:
        while True:
            found, package = dict(watchers.get(name, {})), name
            for _ in range(name.count(".")):
                package = package.rpartition(".")[0]
                found.update(watchers.get(package + ".*", {}))
            unloaded = {record.verb.effect for record in found} - loaded.keys()
            if not unloaded:
                return sorted(found, key=lambda record: record.serial)
            load(unloaded.pop())


def evict(name: str) -> None:
    """Leave things as a failed import of this module does."""
    module = sys.modules.pop(name, None)
    package, _, child = name.rpartition(".")
    siblings = namespace(sys.modules.get(package))
    if module is not None and siblings.get(child) is module:
        del siblings[child]
