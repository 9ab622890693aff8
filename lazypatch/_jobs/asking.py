"""Asking a worker of multiprocessing for its verdict, before it is terminated.

A pool's workers and a program's daemons end by SIGTERM. A handler for that signal would not do: in
Python none runs during a call to C, and then the worker would not end at all. So the parent first
asks with another signal, which does no harm if it goes unheard. Windows has no such signal, so
there a thread of the worker waits for an event.

A worker that is in a long call to C cannot answer. So a pool's worker also answers unasked, before
it hands in its 1st, 2nd, 4th, 8th result and so on.
"""

import _imp
import _thread
import os
import sys

from lazypatch._adapting import swap
from lazypatch._cpython import modules_being_imported
from lazypatch._hints import TYPE_CHECKING, Any
from lazypatch._jobs import endings, verdict
from lazypatch._jobs.verdict import process
from lazypatch._registry import when_imported

if TYPE_CHECKING:
    import signal as _signal
else:  # a bare interpreter has only this part
    import _signal

_PATIENCE = 1.0  # in seconds, for workers that are in a long call to C


class _Worker:
    is_answering = has_listener = False
    results = 0  # how many it has handed in


def adapt_popen(popen: "Any") -> None:
    """The parent asks until the worker has answered."""
    from time import monotonic, sleep

    terminate_at_once = popen.Popen.terminate
    asked: dict[int, float] = {}  # when each worker last was

    def answers() -> "list[str]":
        return [entry[1] for entry in process.ledgers[-1].read() if entry[0] == "answer"]

    def ask(workers: "list[Any]") -> None:
        before, deadline, waiting = answers(), monotonic() + _PATIENCE, workers
        pause = 0.001
        while waiting and monotonic() < deadline:
            for worker in waiting:
                _call_on(worker)
            sleep(pause := min(2 * pause, 0.05))
            now = answers()
            waiting = [e for e in waiting if now.count(str(e.pid)) == before.count(str(e.pid))]
            waiting = [worker for worker in waiting if worker.poll() is None]
        asked.clear()
        asked.update(dict.fromkeys((worker.pid for worker in workers), monotonic()))

    def terminate(self: "Any") -> None:
        # A pool terminates its workers one after another. Asking all at once takes one wait.
        is_due = monotonic() > asked.get(self.pid, -_PATIENCE) + _PATIENCE / 10
        if is_due and process.ledgers and process.ledgers[-1].is_open and self.poll() is None:
            children = list(sys.modules["multiprocessing.process"]._children)
            kinds = {each._popen: (each.daemon, each.name.rpartition("-")[0]) for each in children}
            is_daemon = kinds.get(self, (False,))[0]
            ask(
                [each for each in kinds if each and kinds[each] == kinds[self]]
                if is_daemon
                else [self]
            )
        terminate_at_once(self)

    swap(popen.Popen, "terminate", terminate)


def listen() -> None:
    """Have this worker answer when its parent asks."""
    _Worker.results = 0
    when_imported("multiprocessing.queues", _adapt_queues)
    if sys.platform != "win32":
        try:
            if _signal.getsignal(_signal.SIGURG) == _signal.SIG_DFL:  # which is to ignore it
                _signal.signal(_signal.SIGURG, _answer)
        except ValueError:  # this is not the main thread
            pass
    elif "multiprocessing" in sys.modules and not _Worker.has_listener:
        import _winapi

        def wait(event: int) -> None:
            while not _winapi.WaitForSingleObject(event, _winapi.INFINITE):
                _answer()

        _Worker.has_listener = True
        _thread.start_new_thread(wait, (_event_of(os.getpid()),))


def _answer(*_: object) -> None:
    # The signal comes between any two lines, where a patch or a module may be half ready.
    is_loading = any(name.startswith("lazypatch") for name in modules_being_imported())
    if not (_Worker.is_answering or endings.is_judged() or _imp.lock_held() or is_loading):
        _Worker.is_answering = True
        try:
            verdict.tell()
            for each in process.ledgers[-1:]:
                each.enter([["answer", str(os.getpid())]])
        except Exception:  # the worker's own code must not get this. It is asked again.
            pass
        finally:
            _Worker.is_answering = False


def _adapt_queues(queues: "Any") -> None:
    put_bare = queues.SimpleQueue.put

    def put(self: object, obj: object) -> None:
        _Worker.results += 1
        if _Worker.results.bit_count() == 1:
            _answer()
        put_bare(self, obj)

    swap(queues.SimpleQueue, "put", put)


def _call_on(worker: "Any") -> None:
    """``worker`` is a Popen of multiprocessing."""
    if sys.platform == "win32":
        import _overlapped
        import _winapi

        _overlapped.SetEvent(event := _event_of(worker.pid))
        _winapi.CloseHandle(event)
    else:
        worker._send_signal(_signal.SIGURG)


if sys.platform == "win32":

    def _event_of(pid: int) -> int:
        import _overlapped

        return _overlapped.CreateEvent(None, False, False, f"lazypatch-{pid}")
