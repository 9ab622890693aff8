"""Dask, whose workers serve all clients. This is the driver's side, and ``dask_nodes`` the other.

A job that has registered ``lazypatch.dask.Plugin`` *visits* each worker, and leaves once its
clients and its tasks have ended. Findings come home as the scheduler's events, and on request.
Without the plugin, the workers are asked whether they have the sets, as a ``LocalCluster``'s do.
"""

import asyncio
import time
from collections.abc import Awaitable
from functools import partial, wraps
from inspect import unwrap
from typing import Any

from lazypatch import _adapting, _clusters
from lazypatch._clusters import dask_nodes
from lazypatch._clusters.visit import BEHIND, identity
from lazypatch._jobs import PatchSet, encode, sets, verdict
from lazypatch._jobs.verdict import process
from lazypatch._jobs.workers import not_in_workers, own_patches

_PATIENCE = 10  # in seconds, for the workers' answers
_CURE = "call client.register_plugin(lazypatch.dask.Plugin()) before you submit work"

_said: set[str] = set()
_topics: set[str] = set()  # those of all its clients' plugins
_jobs: dict[Any, "_Job"] = {}  # by client, until that or its cluster closes


class Delivery:
    """The sets of one job, ready to go."""

    def __init__(self, patch_sets: list[PatchSet]) -> None:
        from lazypatch._clusters.packing import pack

        self.data, self.terms = pack(patch_sets), [*_clusters.terms(), process.ledgers[-1].spare]
        self.topic = f"lazypatch-{self.terms[0]}"
        self.identities = list(map(identity, patch_sets))


class _Job:
    """What one client has to do with the workers."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self.plugins: dict[str, str] = {}  # the topic of each, by its name
        self.has_submitted = self.has_called_run = self.has_left_tasks = self._is_told = False
        self._asked_at = -float("inf")
        self._lacks_answers = False  # to its last round of questions
        self._latest: dict[str, str] = {}  # each worker's message
        self._lacking: set[str] = set()  # the hosts of those that have been without the sets
        self._unpatched: dict[str, list[tuple[str, str]]] = {}  # see _ask_for_patches
        process.collectors.append(self.collect)

    async def attach(self, name: str, delivery: Delivery) -> None:
        self.plugins[name] = delivery.topic
        is_change = bool(await self._hosts_that_lack(delivery.identities))
        if is_change and self.has_called_run:
            _clusters.mention([f"what client.run did before the plugin was unpatched; {_CURE}"])
        janitor = dask_nodes.for_scheduler(self._client.id, name, delivery.topic, is_change)
        await self._client._register_scheduler_plugin(janitor, delivery.topic, False)
        _topics.add(delivery.topic)
        await self.introduce(self._client, list(self._client.futures))
        self._client.subscribe_topic(delivery.topic, self._hear)

    def _hear(self, event: Any) -> None:
        """A worker that joins later has nobody to raise its error to."""
        worker, text = event[1]
        self._latest[worker] = text
        if text.startswith("!") and text not in _said:
            _said.add(text)
            verdict.say(text[1:])

    @property
    def _is_cut_off(self) -> bool:
        """As when the scheduler has crashed, or another program has shut it down."""
        return self._client.scheduler_comm is None or bool(self._client.scheduler_comm.closed())

    async def introduce(self, client: Any, keys: list[object]) -> None:
        """Tell the janitors that this client is the job's, and takes these results on purpose."""
        tell, news = self._client.scheduler.log_event, (client.id, keys)
        await self._in_time(*(tell(topic=f"{e}-clients", msg=news) for e in list(_topics)))

    def note_submission(self) -> None:
        """Workers come and go, so they are asked again now and then."""
        is_first, self.has_submitted = not self.has_submitted, True
        is_in_doubt = sets.shared and not (self.plugins or self._is_told)
        if is_in_doubt and time.monotonic() > self._asked_at + 10:
            self._asked_at = time.monotonic()
            if is_first and not self._client.asynchronous:
                self._client.sync(self._insist_on_sets)
            else:
                self._client.loop.add_callback(self._insist_on_sets)

    def collect(self) -> None:
        if not self._client.asynchronous and self._client.status == "running":
            self._client.sync(self._gather)
        else:
            self._lacks_answers = True
            self._enter()

    async def _gather(self) -> None:
        self._lacks_answers = self._is_cut_off
        if not self._lacks_answers:
            await self.ask(None)
        self._enter()

    def _enter(self) -> None:
        """A worker's findings arrive ahead of its task's result, unless it says it is behind."""
        texts = list(self._latest.values())
        if self._lacks_answers and any(text.endswith(f"\n{BEHIND}") for text in texts):
            why = "a Dask worker had more to send, but is stuck, or its scheduler has gone"
            _clusters.take_in([encode([["lost", why]])])
        if self._lacks_answers and self.has_submitted:
            _clusters.mention_unchecked()
        self._fail_for_lack_of_sets()
        _clusters.mention(not_in_workers(*e) for found in self._unpatched.values() for e in found)
        _clusters.take_in(text if text[:1] == "!" else text.partition("\n")[0] for text in texts)

    async def end(self, others: list[Any]) -> None:
        """Where this does not take a plugin off the workers, its janitor does."""
        process.collectors.remove(self.collect)
        await self._gather()
        for name, topic in self.plugins.items():
            if others:
                await self._hand_over(name, topic, others[0])
            elif not (self.has_left_tasks or self._lacks_answers or await self._is_busy(topic)):
                await self._leave(name, topic)

    async def _is_busy(self, topic: str) -> bool:
        def ask_janitor(dask_scheduler: Any) -> object:  # pickled by value
            return dask_scheduler.plugins[topic].is_busy(dask_scheduler)

        return await self._in_time(self._client._run_on_scheduler(ask_janitor)) != [False]

    async def _hand_over(self, name: str, topic: str, client: Any) -> None:
        """Another client of this program is still open there, and its tasks need the patches."""
        successor = _job_of(client)
        successor.plugins = {**successor.plugins, name: topic}
        successor.has_left_tasks |= self.has_left_tasks
        await self.introduce(client, [])
        client.subscribe_topic(topic, successor._hear)

    async def _leave(self, name: str, topic: str) -> None:
        answers = await self._call(None, dask_nodes.depart, topic)
        dask_nodes.say_what_stays(sorted(set().union(*answers.values())))
        await self._in_time(self._client.scheduler.unregister_worker_plugin(name=name))

    async def _call(self, workers: list[str] | None, *call: object) -> dict[str, Any]:
        """As ``client.run``, by which the job would take it for the user's work.

        A task in C can keep its worker from answering. That must not hide the others' answers, so
        they are then asked one by one.
        """
        run = partial(unwrap(type(self._client)._run), self._client, *call, on_error="ignore")
        lacked_answers = self._lacks_answers
        answers = await self._in_time(run(workers=workers), patience=_PATIENCE / 5)
        if not answers:
            self._lacks_answers = lacked_answers
            known = [workers] if workers else await self._in_time(self._client.scheduler.ncores())
            answers = await self._in_time(*(run(workers=[e]) for names in known for e in names))
        return {name: answer for found in answers for name, answer in found.items()}

    async def _in_time(self, *requests: Awaitable[Any], patience: float = 0) -> list[Any]:
        """The answers that come before our patience ends, or the scheduler does."""
        tasks = list(map(asyncio.ensure_future, requests))
        deadline = time.monotonic() + (patience or _PATIENCE)
        waiting = set(tasks)
        while waiting and not self._is_cut_off and time.monotonic() < deadline:
            _, waiting = await asyncio.wait(waiting, timeout=0.1)
        for each in waiting:
            each.cancel()
        ended = (each for each in tasks if each.done() and not each.cancelled())
        answers = [each.result() for each in ended if not each.exception()]
        self._lacks_answers |= len(answers) < len(tasks)
        return answers

    async def ask(self, workers: list[str] | None) -> None:
        has_worked = self.has_submitted or self.has_called_run
        if has_worked and sets.shared and not self.plugins:
            await self._ask_for_sets(workers)
        if has_worked and (own := own_patches(None)):
            await self._ask_for_patches(workers, own)
        for topic in self.plugins.values():
            answers = await self._call(workers, dask_nodes.last_words)
            for events in await self._in_time(self._client.scheduler.events(topic=topic)):
                self._latest.update(message for _, message in events)
            self._latest.update(each for each in answers.values() if each[1])

    async def _insist_on_sets(self) -> None:
        self._lacking.clear()  # client.run may have brought them since
        await self._ask_for_sets(None)
        self._fail_for_lack_of_sets()

    async def _ask_for_sets(self, workers: list[str] | None) -> None:
        await self.introduce(self._client, [])
        wanted = list(map(identity, sets.shared.values()))
        self._lacking.update(await self._hosts_that_lack(wanted, workers))

    def _fail_for_lack_of_sets(self) -> None:
        if self._lacking and not (self._is_told or self.plugins):
            self._is_told = True
            more = f" and {len(self._lacking) - 1} more" * (len(self._lacking) > 1)
            _clusters.fail_job(
                f"the Dask workers on {min(self._lacking)}{more} lack the patch sets; {_CURE}"
            )

    async def _hosts_that_lack(
        self, wanted: list[str], workers: list[str] | None = None
    ) -> set[str]:
        def sets_there() -> tuple[str, list[str]]:  # pickled by value
            import socket
            import sys

            if "lazypatch._jobs.sets" not in sys.modules:
                return socket.gethostname(), []
            from lazypatch._clusters.visit import identities

            return socket.gethostname(), identities()

        answers = await self._call(workers, sets_there)
        return {host for host, there in answers.values() if not set(wanted) <= set(there)}

    async def _ask_for_patches(
        self, workers: list[str] | None, own: list[tuple[str, str, str, str]]
    ) -> None:
        """Those outside the sets stay at home. That matters if a worker has imported a target."""

        def unpatched() -> list[tuple[str, str]]:  # pickled by value
            import sys

            records = list(getattr(sys.modules.get("lazypatch._registry"), "records", ()))
            paths = {record.target.path for record in records}
            there = getattr(sys.modules.get("lazypatch._jobs.verdict"), "process", None)
            paths.update(each[1] for each in getattr(there, "expected", ()))  # it tells of those
            return [(e[0], e[3]) for e in own if e[2] in sys.modules and e[1] not in paths]

        self._unpatched.update(await self._call(workers, unpatched))


def _job_of(client: Any) -> _Job:
    if client not in _jobs:
        _jobs[client] = _Job(client)
    return _jobs[client]


def _is_drivers(client: Any) -> bool:
    """A task may have a client too."""
    return not (dask_nodes.stays or client.id.startswith("Client-worker"))


def _other_clients(client: Any) -> list[Any]:
    """Those that the program has open on the same scheduler."""
    own = (e for e in list(client._instances) if e.status == "running" and _is_drivers(e))
    return [e for e in own if e is not client and _address_of(e) == _address_of(client)]


def _address_of(client: Any) -> str:
    return getattr(client.scheduler, "address", "")


async def _end_job(client: Any, others: list[Any]) -> None:
    if (job := _jobs.pop(client, None)) is not None:
        await job.end(others)


async def _end_jobs_on(address: str) -> None:
    """While their workers can still be asked. Each client may have an event loop of its own."""
    for client in list(_jobs):
        loop = client.loop.asyncio_loop
        if address == _address_of(client) and loop.is_running():
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_end_job(client, []), loop))


def adapt_cluster(module: Any) -> None:
    """That is the base of ``LocalCluster``, and of the clusters for SSH and Slurm."""
    close_bare = module.SpecCluster._close

    async def close(self: Any) -> object:
        await _end_jobs_on(self.scheduler_address)
        return await close_bare(self)

    _adapting.swap(module.SpecCluster, "_close", close)


def adapt_client(module: Any) -> None:
    cls = module.Client
    submit_bare, register_bare = cls._graph_to_futures, cls._register_worker_plugin
    send_bare, run_bare, get_bare = cls._send_to_scheduler, cls._run, cls._get_dataset
    close_bare, shutdown_bare = cls._close, cls._shutdown

    def submit(self: Any, *args: object, **options: object) -> object:
        if _is_drivers(self):
            _job_of(self).note_submission()
        return submit_bare(self, *args, **options)

    @wraps(run_bare)
    async def run(self: Any, *args: object, **options: Any) -> object:
        """This may only prepare for the plugin, so a lack of sets counts only at the end."""
        if options.get("nanny") or not _is_drivers(self):
            return await run_bare(self, *args, **options)
        _job_of(self).has_called_run = True
        answers = await run_bare(self, *args, **options)
        # No task follows, so nothing else would make these workers speak up.
        alive = [name for name, e in (answers or {}).items() if not isinstance(e, OSError)]
        await _job_of(self).ask(options.get("workers") if answers is None else alive)
        return answers

    def send(self: Any, message: dict[str, object]) -> object:
        if message.get("client") == "fire-and-forget" and self in _jobs:
            _jobs[self].has_left_tasks = True  # the janitor may be asked before it hears of them
        return send_bare(self, message)

    async def register(
        self: Any, plugin: Any, name: str, *args: object, **options: object
    ) -> object:
        if isinstance(delivery := getattr(plugin, "_delivery", None), Delivery):
            await _job_of(self).attach(name, delivery)
            plugin = dask_nodes.for_workers(
                delivery.data, delivery.terms, delivery.topic, delivery.identities
            )
        return await register_bare(self, plugin, name, *args, **options)

    async def get_dataset(self: Any, *args: object, **options: object) -> object:
        if not _topics:
            return await get_bare(self, *args, **options)
        held = set(self.futures)
        found = await get_bare(self, *args, **options)
        await _job_of(self).introduce(self, list(self.futures.keys() - held))
        return found

    async def close(self: Any, *args: object, **options: object) -> object:
        await _end_job(self, _other_clients(self))
        return await close_bare(self, *args, **options)

    async def shutdown(self: Any) -> object:
        """This ends the scheduler before it closes the client."""
        await _end_jobs_on(_address_of(self))
        return await shutdown_bare(self)

    _adapting.swap(cls, "_graph_to_futures", submit)
    _adapting.swap(cls, "_register_worker_plugin", register)
    _adapting.swap(cls, "_send_to_scheduler", send)
    _adapting.swap(cls, "_run", run)
    _adapting.swap(cls, "_get_dataset", get_dataset)
    _adapting.swap(cls, "_close", close)
    _adapting.swap(cls, "_shutdown", shutdown)
