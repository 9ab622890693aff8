"""The standard library's workers, where the plan in the environment is not enough.

A worker that has inherited ``-E``, ``-I`` or ``-S`` does not run our ``sitecustomize``, and nor
does a subinterpreter of the launcher. Each is handed a few lines that do the same. A pool must not
start new workers for ever when none of them can load the sets. And under ``--strict`` its workers
have to give their verdicts before it terminates them.

``_start`` calls each ``adapt_*`` function with its module, once that is imported.
"""

import os
import sys

from lazypatch._adapting import swap
from lazypatch._hints import Any
from lazypatch._jobs import BOOT_FOLDER, VARIABLE, WORKER_CANNOT_LOAD, inherited

_START = f"""
import sys
sys.path.append({os.path.dirname(os.path.dirname(BOOT_FOLDER))!a})
from lazypatch import _start
sys.path.pop()
_start.install_in_child()
"""
_NO_WORKER = "a worker of this pool could not load the patch sets, and has said why on stderr"


class _Start:
    """Runs ``_START`` in the process that unpickles it."""

    def __reduce__(self) -> "tuple[Any, ...]":
        return exec, (_START, {})


def adapt_spawn(spawn: "Any") -> None:
    """A worker unpickles this data before it imports anything of the program."""
    get_data = spawn.get_preparation_data

    def get_preparation_data(name: str) -> "dict[str, object]":
        return {**get_data(name), **({"lazypatch": _Start()} if VARIABLE in os.environ else {})}

    swap(spawn, "get_preparation_data", get_preparation_data)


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
    _stop_hopeless_restarts(module)
    if inherited().strict:
        _hear_verdicts_between_tasks(module)


def _hear_verdicts_between_tasks(module: "Any") -> None:
    """A pool ends its workers with SIGTERM, so each gives its verdict before it sends a result.

    A handler for that signal would not do. In Python one does not run during a call to C, nor in a
    wait that begins just after the signal, and then the pool would wait for ever.
    """
    from functools import wraps
    from time import monotonic

    from lazypatch._jobs import verdict

    work = module.worker

    @wraps(work)  # it is pickled by name
    def worker(tasks: "Any", results: "Any", *args: object) -> None:
        send, next_time = results.put, 0.0

        def put(result: object) -> None:
            nonlocal next_time
            start = monotonic()
            if start >= next_time or tasks.empty():  # while tasks wait, spend a tenth of the time
                verdict.enter_problems()
                next_time = start + 10 * (monotonic() - start)
            send(result)

        if hasattr(results, "_writer"):  # or else the worker is a thread
            results.put = put
        work(tasks, results, *args)

    swap(module, "worker", worker)


def _stop_hopeless_restarts(module: "Any") -> None:
    """A worker that cannot load is replaced by a fork, which answers each task with an error.

    So the caller gets a ``PatchError`` from ``map()`` or ``get()``, and the pool closes as usual.
    """
    maintain = module.Pool._maintain_pool

    def make_refuser(_: object, target: object, args: "tuple[Any, ...]") -> object:
        sys.stderr.write(f"lazypatch: {_NO_WORKER}\n")
        return module.get_context("fork").Process(target=_refuse_tasks, args=args[:2])

    def maintain_pool(context: object, make: object, size: int, pool: "Any", *rest: object) -> None:
        ended = [worker for worker in pool if worker.exitcode is not None]
        if any(worker.exitcode == WORKER_CANNOT_LOAD for worker in ended):
            make = make_refuser
        if ended:
            maintain(context, make, size, pool, *rest)

    swap(module.Pool, "_maintain_pool", staticmethod(maintain_pool))


def _refuse_tasks(tasks: "Any", results: "Any") -> None:
    from lazypatch._errors import PatchError

    tasks._writer.close()  # or the queue would stay open when the parent dies
    try:
        for job, index, *_ in iter(tasks.get, None):
            results.put((job, index, (False, PatchError(_NO_WORKER))))
    except (EOFError, OSError):
        pass
