"""Which patches wait for which module, and which modules are running.

A patch *watches* a module if the end of that module's execution may let it go on. From its
registration it watches each module that its target spells. The engine adds others as it learns of
them: the module that a ref needs, the one that defines a re-export, or ``"pkg.*"`` for all modules
below a package.
"""

import _thread
import sys

from lazypatch._cpython import is_executing, namespace
from lazypatch._errors import NotYet
from lazypatch._registry import (
    Record,
    dummy_makers,
    lock,
    records,
    replacements,
    roots,
    watchers,
)
from lazypatch._target import Target


class _ThreadState(_thread._local):
    searching: "tuple[str, ...]" = ()  # the modules for which the hook is asking the other finders


thread = _ThreadState()

# The watched modules that are being imported, written by _apply.events. True while the body runs,
# and False once only the patching is left.
executing: "dict[str, bool]" = {}
# Submodules that a ref's failed import has left without their package, by package and then by
# name. _lookup.refs notes them, and _apply.packages binds them when the package is imported again.
orphans: "dict[str, dict[str, object]]" = {}
# The redirects that are not undone, by module and oldest first. Written by _dummy.redirects.
redirects: "dict[str, tuple[Record, ...]]" = {}
_extra_watches: "dict[str, int]" = {}  # how many watch() has added under each top-level name


def watch(record: Record, name: str) -> None:
    with lock:
        if record in records and record not in watchers.get(name, ()) and name != "__main__":
            watchers.setdefault(name, {})[record] = None
            root = name.partition(".")[0]
            roots.add(root)
            _extra_watches[root] = _extra_watches.get(root, 0) + 1
            record.also_watches += (name,)


def unwatch(record: Record, name: str) -> None:
    with lock:
        watching = watchers.get(name)
        if watching is not None:
            watching.pop(record, None)
            if not watching:
                del watchers[name]
        root = name.partition(".")[0]
        if name in record.also_watches:
            record.also_watches = tuple(other for other in record.also_watches if other != name)
            _extra_watches[root] -= 1
            if not _extra_watches[root]:
                del _extra_watches[root]
        # A patch watches the top of its own path. So if neither table has that, all is over below.
        if not (root in watchers or root in _extra_watches or orphans):
            roots.discard(root)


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


def followed(target: Target) -> Target:
    """The target under its real name, if a redirect has made another name of one of its modules."""
    for name in reversed(target.modules) if redirects else ():
        for record in redirects.get(name, ()):
            if record.state == "applied" and not record.payload.endswith(".py"):
                return followed(target.moved(name, record.payload))
            if record.state in ("pending", "applied"):  # this one decides, and not one above it
                return target
    return target


def watch_followed(record: Record) -> None:
    for name in followed(record.target).modules if redirects else ():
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


def is_loaded_and_running(name: object) -> bool:
    return type(name) is str and name in sys.modules and is_running(name, sys.modules[name])


def running_module_blamed_by(error: BaseException) -> "str | None":
    """The half-run module in which this error, or one that led to it, has missed a name."""
    cause: BaseException | None = error
    seen = set()
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        name = None
        if isinstance(cause, AttributeError):
            name = namespace(cause.obj).get("__name__")
            if is_loaded_and_running(f"{name}.{cause.name}"):  # not yet bound in its package
                return f"{name}.{cause.name}"
        elif isinstance(cause, ImportError):
            name = cause.name
        if is_loaded_and_running(name):
            return name
        cause = cause.__cause__ or cause.__context__
    return None


class UsingLibraries:
    """Around lazypatch's own use of a library, such as ``packaging``, while it applies a patch.

    Any import can be the one that has made the patch due, even that of a module which the library
    needs. If the library trips over such a half-run module, the patch waits for it.
    """

    def __enter__(self) -> None:
        return None

    def __exit__(self, error_type: object, error: "BaseException | None", _: object) -> None:
        blamed = running_module_blamed_by(error) if isinstance(error, Exception) else None
        if blamed is not None:
            raise NotYet(blamed) from error
