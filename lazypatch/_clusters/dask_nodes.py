"""What runs on Dask's workers and on its scheduler, for a job that has registered the plugin."""

import os
import socket
from typing import Any

from lazypatch._clusters import parcel
from lazypatch._clusters.visit import Visit, identities
from lazypatch._errors import PatchError
from lazypatch._jobs import verdict
from lazypatch._jobs.verdict import process

stays: dict[str, "_Stay"] = {}  # at most one, by the name of its parcel


def for_workers(data: bytes, terms: list[str], topic: str, wanted: list[str]) -> object:
    """Dask pickles this class by value, so that a worker without lazypatch can say so."""
    from distributed import WorkerPlugin

    too_late = "; call client.restart(), or start the workers under `lazypatch exec`"

    class OnWorker(WorkerPlugin):  # type: ignore[misc]
        visit = None

        def setup(self, worker: Any) -> None:
            import socket

            kind: Any = RuntimeError
            try:
                from lazypatch._clusters.dask_nodes import arrive
                from lazypatch._errors import PatchError as kind
            except ImportError:
                problem = "lazypatch is not installed there, or is older than the driver's"
            else:
                try:
                    self.visit = arrive(worker, topic, data, terms, wanted)
                    return
                except Exception as error:
                    problem = str(error)
                    problem += too_late * ("loaded" in problem)
            message = f"a Dask worker on {socket.gethostname()} cannot be patched: {problem}"
            worker.log_event(topic, (worker.address, f"!{message}"))
            raise kind(message)

        def transition(self, key: object, start: str, finish: str, **_: object) -> None:
            if self.visit and start in ("executing", "long-running"):
                self.visit.after_task()

        def teardown(self, worker: Any) -> None:
            if self.visit:
                from lazypatch._clusters.dask_nodes import depart

                self.visit = None
                depart(topic)

    return OnWorker()


class _Stay:
    """A visit to a Dask worker, which all jobs with the same parcel share."""

    def __init__(self, worker: Any, visit: Visit) -> None:
        self.worker, self.visit = worker, visit
        self.topics: set[str] = set()  # one for each job
        self._earlier_tasks = self._running_tasks()

    def send(self, text: str) -> None:
        for topic in list(self.topics):
            self.worker.log_event(topic, (_own_name(), text))

    def end(self, awaited: set[object] | None = None) -> list[str]:
        """A task that has begun with the patches keeps them. It runs on even if it is cancelled."""
        if self.topics or self not in stays.values():
            return []
        running = self._running_tasks() - self._earlier_tasks
        if awaited := running if awaited is None else running & awaited:
            self.worker.loop.call_later(0.1, self.end, awaited)
            return []
        stays.clear()
        say_what_stays(kept := self.visit.end())  # here too, as the client may have gone
        return kept

    def _running_tasks(self) -> set[object]:
        return {task.key for task in self.worker.state.all_running_tasks}


def arrive(
    worker: Any, topic: str, data: bytes, terms: list[str], wanted: list[str]
) -> Visit | None:
    """None if the worker is the driver or its child, and so is a part of the job already."""
    name = parcel.name_of(data)
    if terms[-1] in (each.spare for each in process.ledgers) and set(wanted) <= set(identities()):
        return None
    if stays and name not in stays:
        raise PatchError("it serves another job with other patch sets; wait for that one to end")
    if name not in stays:
        stays[name] = _Stay(worker, Visit(parcel.unpack(data, name), terms, socket.gethostname()))
    stay = stays[name]
    stay.topics.add(topic)
    if stay.visit.send is None:
        stay.visit.begin(stay.send)
    return stay.visit


def depart(topic: str) -> list[str]:
    """Returns the packages that stay patched."""
    for stay in [each for each in stays.values() if topic in each.topics]:
        stay.visit.examine()
        stay.topics.remove(topic)
        return stay.end()
    return []


def say_what_stays(packages: list[str]) -> None:
    if names := ", ".join(packages):
        verdict.say(f"the Dask workers keep some patches on {names} until client.restart()")


def last_words() -> tuple[str, str]:
    return _own_name(), "".join(each.visit.examine() for each in stays.values())


def _own_name() -> str:
    """The driver keeps the latest message under each name."""
    return f"{socket.gethostname()} {os.getpid()}"


def for_scheduler(own: str, name: str, topic: str, is_change: bool) -> object:
    """The *janitor* takes the plugin off the workers if its clients have not. It goes by value too.

    Tasks can outlive their client: those of a published dataset, of ``fire_and_forget``, or of a
    future in a queue. It waits for them, and for the tasks that tasks have submitted.

    Dask gives equal tasks one result, whoever asks. If the plugin is a change for the workers, the
    results that are there already come from upstream's code, and this job must not get them.
    """
    from distributed import SchedulerPlugin

    class Janitor(SchedulerPlugin):  # type: ignore[misc]
        def start(self, scheduler: Any) -> None:
            tasks = scheduler.tasks.values() if is_change else ()
            self.earlier = {e.key for e in tasks if e.run_spec and (e.who_has or e.processing_on)}
            self.clients, self.tasks = {own}, set[object]()

        def log_event(self, subject: str, msg: Any) -> None:
            if subject == f"{topic}-clients":
                self.clients.add(msg[0])
                self.earlier.difference_update(msg[1])

        def transition(self, key: object, start: str, finish: str, *_: Any, **more: Any) -> None:
            if finish in ("released", "forgotten"):
                self.earlier.discard(key)
            if finish == "forgotten":
                self.tasks.discard(key)

        def update_graph(self, scheduler: Any, *, client: str, **graph: Any) -> None:
            if client in self.clients or client.startswith("Client-worker"):
                self.tasks.update(graph["tasks"])
            for key in self.earlier.intersection(graph["tasks"]) if client in self.clients else ():
                users = {each.client_key for each in scheduler.tasks[key].who_wants or ()}
                if client not in users or key in graph["keys"]:  # so it is no future given as input
                    problem = (
                        f"Dask has reused {key!r}, which was computed without the patches; give "
                        "the task another key, as with pure=False, or have that result released"
                    )
                    scheduler.log_event(topic, ("the scheduler", f"!{problem}"))
                    self.earlier = set()
                    break

        def remove_client(self, scheduler: Any, client: str) -> None:
            if client in self.clients and self.clients.isdisjoint(scheduler.clients):
                scheduler.loop.add_callback(self.clean_up, scheduler)

        def is_busy(self, scheduler: Any) -> bool:
            tasks = filter(None, map(scheduler.tasks.get, self.tasks))
            return any(each.state not in ("memory", "erred", "released") for each in tasks)

        async def clean_up(self, scheduler: Any) -> None:
            import asyncio

            while self.is_busy(scheduler):
                await asyncio.sleep(0.5)
                if not self.is_busy(scheduler):  # the last task may have submitted another
                    await asyncio.sleep(0.5)
            scheduler.remove_plugin(next(k for k, e in scheduler.plugins.items() if e is self))
            if name in scheduler.worker_plugins:
                await scheduler.unregister_worker_plugin(None, name)

    return Janitor()
