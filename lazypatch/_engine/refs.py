"""Importing what a ``ref`` stands for, or finding that it has to wait.

A ref's module usually imports the library that it patches, and the patch is often due while that
library's ``__init__`` is only half run. Then the import fails, though it would work a moment later.
So an error that a running module can explain is no failure: the patch waits for that module, and
the import is tried again.
"""

import sys

from lazypatch import _cpython, _engine, _registry
from lazypatch._engine import turn
from lazypatch._engine.turn import Event
from lazypatch._engine.walk import Walk
from lazypatch._errors import NotYet, PatchError, Refusal, describe, running_module_blamed_by
from lazypatch._registry import Record, lock
from lazypatch._target import Ref, Target

# A ref's module can import another target, whose ref then nests inside it. We stop while there is
# still room to say so: an error at the very limit could not even be worded.
_CALLS_FOR_AN_IMPORT = 100


class NotImported(Exception):
    """The command at hand imports nothing for a patch."""


class ImportingWalk(Walk):
    """Imports and wakes what lies on the path, and takes a half-run module as it is."""

    def _serve(self, name: str, wake: bool) -> object:
        if not turn.may_import:
            raise NotImported(f"the lazy {name} is not woken for this command")
        return super()._serve(name, wake=True)

    def _enter(self, name: str) -> bool:
        if name not in self._finished:
            module = sys.modules.get(name)
            if module is None or _cpython.is_running(name, module):
                import_for_patch(name)  # waits for another thread that is executing it
            if _cpython.is_asleep(sys.modules.get(name)):
                vars(sys.modules[name])  # any access makes LazyLoader execute it
        super()._enter(name)
        return True


def import_for_patch(name: str) -> None:
    if not turn.may_import and name not in sys.modules:
        raise NotImported(f"{name} is not imported for this command")
    __import__(name)


def resolve(ref: Ref, record: Record, event: Event) -> object:
    """Raises NotYet if the patch is to wait."""
    before = None
    if ref._target.modules[-1] not in sys.modules:
        event.catch_up()  # what the ref's module imports must be patched by now
        before, known = set(sys.modules), _registry.records.copy()
    if before is not None and not _cpython.has_room_for_calls(_CALLS_FOR_AN_IMPORT):
        raise Refusal(
            f"{ref!r} comes at the end of too long a chain of imports and refs; "
            "raise the limit with sys.setrecursionlimit(), or import one of those modules first"
        )
    try:
        extend_path(ref._target, record.folder)
        walk = ImportingWalk(ref._target)
    except PatchError:
        raise
    except Exception as error:
        # An early patch cannot wait: its module would run on without it.
        awaited = None if record.is_early else _unfinished_cause(error, record)
        if before is not None:
            _note_orphans(before)
            if awaited is not None:  # the next try registers the failed modules' patches again
                newer = [other for other in list(_registry.records) if other not in known]
                event.undo(other for other in newer if other.registrar not in sys.modules)
        if awaited is not None:
            raise NotYet(awaited) from None
        record.effect.obstacle = error if turn.keep_going else None
        raise Refusal(f"{ref!r} cannot be imported: {describe(error)}") from error
    # Even a name that is there already may be bound again before its module ends.
    if _cpython.is_running(walk.module_name, walk.module) and not record.is_early:
        raise NotYet(walk.module_name)
    if walk.status != "found":
        raise Refusal(f"{ref!r} is not there: {walk.problem()}")
    return walk.slot.read() if ref._target.keys else getattr(walk.owner, walk.name)


def extend_path(target: Target, folder: "str | None") -> None:
    top = target.parts[0]
    if folder and top not in sys.modules and _cpython.find_spec(top, None) is None:
        # The module may lie beside the patch set. That folder stays on the path, because the module
        # may import its neighbours later, and pickle may import it by name.
        sys.path += [folder] * (folder not in sys.path)


def _unfinished_cause(error: BaseException, record: Record) -> "str | None":
    """The running module that explains this error, if one does."""
    blamed = running_module_blamed_by(error)
    if blamed is not None or isinstance(error, (ModuleNotFoundError, SyntaxError)):
        return blamed
    # A half-run package can cause any error, such as a KeyError from a registry that it has yet to
    # fill. So before the error counts, the target's packages get to finish.
    return next(filter(_cpython.is_loaded_and_running, reversed(record.target.modules)), None)


def _note_orphans(before: "set[str]") -> None:
    """Note the submodules that a failed import left behind without their package.

    Python binds a submodule in its package only when it executes it. The next import of the
    package would lack them, through no fault of the program.
    """
    loaded = sys.modules.copy()
    with lock:
        names = (name.rpartition(".") for name in loaded.keys() - before)
        for package, _, child in (each for each in names if each[0] and each[0] not in loaded):
            _engine.orphans.setdefault(package, {})[child] = loaded[f"{package}.{child}"]
            _registry.roots.add(package.partition(".")[0])
