"""The standard library's workers, where the plan in the environment is not enough.

A worker that has inherited ``-E``, ``-I`` or ``-S`` does not run ``_boot``, and nor does a
subinterpreter of the launcher. Each is handed a few lines that do the same. A pool must not start
new workers for ever when none of them can load the sets.

Each ``adapt_*`` function is called with its module, once that is imported.
"""

import os
import sys

from lazypatch import _registry
from lazypatch._adapting import swap
from lazypatch._hints import Any
from lazypatch._jobs import BOOT_FOLDER, VARIABLE, WORKER_CANNOT_LOAD, inherited, sets
from lazypatch._jobs.verdict import process

_IMPORT = f"""
import sys
sys.path.append({os.path.dirname(os.path.dirname(BOOT_FOLDER))!a})
from lazypatch import _start
from lazypatch._jobs import asking, verdict
sys.path.pop()
"""
_START = _IMPORT + "_start.install_in_child()\n"
_NO_WORKER = "a worker of this pool could not load the patch sets, and has said why on stderr"


class _Start:
    """Runs a text in the process that unpickles it."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __reduce__(self) -> "tuple[Any, ...]":
        return exec, (self._text, {})


def adapt_spawn(spawn: "Any") -> None:
    """A worker unpickles this data before it imports anything of the program.

    A fork server's workers inherit its environment, which may be older than the plan, and its
    ledger, if it has run the program's top level.
    """
    get_data = spawn.get_preparation_data

    def get_preparation_data(name: str) -> "dict[str, object]":
        data: dict[str, object] = get_data(name)
        if process.ledgers:
            text = f"{_IMPORT}verdict.process.ledgers[:] = verdict.process.own\n"
            text += f"verdict.join({[each.row for each in process.ledgers]!a})\n"
            text += "asking.listen()\n"
            if VARIABLE in os.environ and all(each.key in sets.loaded for each in inherited().sets):
                text += f"_start.install_in_child({os.environ[VARIABLE]!a})\n"
            data["lazypatch"] = _Start(f"{text}verdict.process.expected = {own_patches()!a}")
        return data

    swap(spawn, "get_preparation_data", get_preparation_data)


def own_patches(registrar: "str | None" = "__main__") -> "list[tuple[str, str, str, str]]":
    """Those that this module, or any, has registered for good and outside the sets.

    A worker gets them only if it registers them too.
    """
    loads = list(sets.loaded.values())
    return [
        (record.target.text, record.target.path, module, record.origin)
        for record in list(_registry.records)
        if registrar in (record.registrar, None) and record.is_lasting and not record.is_for_program
        if record.state in ("pending", "applied") and record.target.modules
        if not any(load.has(record.owner or record) for load in loads)
        if (module := record.effect.found_in or record.target.modules[-1])
    ]


def not_in_workers(name: str, origin: str) -> str:
    return (
        f"{name} (from {origin}) is not patched in the program's workers; register it in a patch "
        "set, or for multiprocessing at the top level of the script"
    )


def adapt_interpreters(interpreters: "Any") -> None:
    create_bare = interpreters.create

    def create(*args: object, **kwargs: object) -> object:
        interpreter = create_bare(*args, **kwargs)
        if VARIABLE in os.environ:
            interpreter.exec(f"exec({_START!a}, {{}})")
            # Python gives it the launcher's own folder, where the program expects the script's.
            add_folder = f"import sys; sys.path[:0] = set({sys.path[:1]!a}) - set(sys.path)"
            interpreter.exec(f"exec({add_folder!a}, {{}})")
        return interpreter

    create.__doc__ = create_bare.__doc__
    swap(interpreters, "create", create)


def adapt_pool(module: "Any") -> None:
    """A worker that cannot load is replaced by a thread, which answers each task with an error.

    So the caller gets a ``PatchError`` from ``map()`` or ``get()``, and the pool closes as usual.
    """
    maintain = module.Pool._maintain_pool

    def make_refuser(_: object, target: object, args: "tuple[Any, ...]") -> object:
        sys.stderr.write(f"lazypatch: {_NO_WORKER}\n")
        return _Refuser(*args[:2])

    def maintain_pool(context: object, make: object, size: int, pool: "Any", *rest: object) -> None:
        ended = [worker for worker in pool if worker.exitcode is not None]
        if any(worker.exitcode == WORKER_CANNOT_LOAD for worker in ended):
            make = make_refuser
        if ended:
            maintain(context, make, size, pool, *rest)

    swap(module.Pool, "_maintain_pool", staticmethod(maintain_pool))


class _Refuser:
    """As much of a process as a pool needs. Windows has no fork, and that of macOS is unsafe."""

    name, pid, exitcode = "Process", None, None

    def __init__(self, tasks: "Any", results: "Any") -> None:
        from threading import Thread

        self._thread = Thread(target=self._refuse, args=(tasks, results), daemon=True)
        self.start, self.is_alive = self._thread.start, self._thread.is_alive

    def terminate(self) -> None:
        """It may be waiting for the queue's lock, which the pool now keeps. It holds nothing up."""
        self.is_alive = lambda: False

    def join(self) -> None:
        if self.is_alive():
            self._thread.join()

    def _refuse(self, tasks: "Any", results: "Any") -> None:
        from lazypatch._errors import PatchError

        try:
            for job, index, *_ in iter(tasks.get, None):
                results.put((job, index, (False, PatchError(_NO_WORKER))))
        except (EOFError, OSError):
            pass
