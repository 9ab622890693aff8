"""Importing what a ``ref`` stands for, or finding that it has to wait.

A ref's module usually imports the library that it patches, and the patch is often due while that
library's ``__init__`` is only half run. Then the import fails, though it would work a moment later.
So an error that a running module can explain is no failure: the patch waits for that module, and
the import is tried again.
"""

import sys

from lazypatch import _cpython, _registry, _watching
from lazypatch._errors import NotYet, PatchError, Refusal, describe
from lazypatch._lookup.walk import ImportingWalk
from lazypatch._registry import Record, lock
from lazypatch._target import Ref, Target

# A ref's module can import another target, whose ref then nests inside it. We stop while there is
# still room to say so: an error at the very limit could not even be worded.
_CALLS_FOR_AN_IMPORT = 100


class RefNotYet(NotYet):
    """The ref needs a module that is still executing."""

    def __init__(self, module: str, leftovers: "tuple[Record, ...]" = ()) -> None:
        super().__init__(module)
        # The patches that the failed import has registered. The next try registers them again.
        self.leftovers = leftovers


def needs_import(record: Record) -> bool:
    payload = record.payload
    return isinstance(payload, Ref) and payload._target.modules[-1] not in sys.modules


def resolve(record: Record) -> object:
    """The patch's replacement, decorator, wrapper or callback."""
    ref = record.payload
    if not isinstance(ref, Ref):
        return ref
    before = set(sys.modules) if needs_import(record) else None
    if before is not None and not _cpython.has_room_for_calls(_CALLS_FOR_AN_IMPORT):
        raise Refusal(
            f"{ref!r} comes at the end of too long a chain of imports and refs; "
            "raise the limit with sys.setrecursionlimit(), or import one of those modules first"
        )
    last_serial = _newest_serial()
    try:
        walk = _walk(ref._target, record.folder)
    except PatchError:
        raise
    except Exception as error:
        if before is not None:
            _note_orphans(before)
        # An early patch cannot wait: its module would run on without it.
        awaited = None if record.is_early else _unfinished_cause(error, record)
        if awaited is not None:
            newer = [other for other in list(_registry.records) if other.serial > last_serial]
            leftovers = tuple(other for other in newer if other.registrar not in sys.modules)
            raise RefNotYet(awaited, leftovers) from None
        raise Refusal(f"{ref!r} cannot be imported: {describe(error)}") from error
    # Even a name that is there already may be bound again before its module ends.
    if _watching.is_running(walk.module_name, walk.module) and not record.is_early:
        raise RefNotYet(walk.module_name)
    if walk.status != "found":
        raise Refusal(f"{ref!r} is not there: {walk.problem()}")
    value = walk.slot.read() if ref._target.keys else getattr(walk.owner, walk.name)
    if not (record.verb.replaces or callable(value)):
        raise Refusal(f"{ref!r} is a {type(value).__name__}, which cannot be called")
    return value


def _newest_serial() -> int:
    newest = 0
    with lock:
        for record in reversed(_registry.records):
            newest = max(newest, record.serial)
            if record.key is None:  # one with a key may have an older patch's serial
                break
    return newest


def _walk(target: Target, folder: "str | None") -> ImportingWalk:
    top = target.parts[0]
    if folder and top not in sys.modules and _cpython.find_spec(top, None) is None:
        # The module may lie beside the patch set. That folder stays on the path, because the module
        # may import its neighbours later, and pickle may import it by name.
        sys.path.append(folder)
    return ImportingWalk(target)


def _unfinished_cause(error: BaseException, record: Record) -> "str | None":
    """The running module that explains this error, if one does."""
    blamed = _watching.running_module_blamed_by(error)
    if blamed is not None or isinstance(error, (ModuleNotFoundError, SyntaxError)):
        return blamed
    # A half-run package can cause any error, such as a KeyError from a registry that it has yet to
    # fill. So before the error counts, the target's packages get to finish.
    return next(filter(_watching.is_loaded_and_running, reversed(record.target.modules)), None)


def _note_orphans(before: "set[str]") -> None:
    """Note the submodules that a failed import left behind without their package.

    Python binds a submodule in its package only when it executes it. The next import of the
    package would lack them, through no fault of the program.
    """
    loaded = sys.modules.copy()
    with lock:
        for name in loaded.keys() - before:
            package, _, child = name.rpartition(".")
            if package and package not in loaded:
                _watching.orphans.setdefault(package, {})[child] = loaded[name]
                _registry.roots.add(name.partition(".")[0])
