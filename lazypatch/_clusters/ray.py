"""Ray, which starts workers for each job. What this needs of its private parts is here, apart from
a shortcut in ``_boot``.

As the driver connects, it puts the parcel into Ray's key-value store, and gives the job a variable
that names it. So a worker loads the sets as any child does, before Ray has imported anything. The
job also gets a setup hook, which Ray calls once the worker is connected. That opens the way home,
through the same store, and is all that runs on a node without lazypatch.

A driver that has patches but no set sends an empty parcel. Then the workers only tell it if they
import a target without its patch.

A worker that cannot be patched stays, and answers each task with an error. If it exited, Ray would
start another, and for an actor that may restart it would do so for ever.
"""

import os
import sys
import time

from lazypatch import _adapting, _clusters, _registry, _start
from lazypatch._clusters import parcel
from lazypatch._clusters.visit import BEHIND, Visit
from lazypatch._errors import PatchError
from lazypatch._hints import Any, Callable
from lazypatch._jobs import RAY_VARIABLE, VARIABLE, encode, inherited, is_disabled, ledger, sets
from lazypatch._jobs.verdict import process
from lazypatch._jobs.workers import own_patches

_NAMESPACE = b"lazypatch"
_HOOK, _HOOK_VARIABLE = "worker_process_setup_hook", "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"
_OWN_CLUSTER = ["found", "a Ray node"]  # an entry of the ledger: the job has started one
_PATIENCE, _TIMEOUT = 10.0, 30.0  # in seconds: for a worker that is behind, and for one request
# Run in a process of its own, since importing Ray imports what the sets may be about to change.
_FETCH = f"""
import sys
from ray._raylet import GcsClient
from lazypatch._clusters import parcel
address, key, name = sys.argv[1:]
data = GcsClient(address=address).internal_kv_get(key.encode(), {_NAMESPACE!r}, {_TIMEOUT})
parcel.unpack(data, name) if data else sys.exit("the job's driver has ended")
"""

_jobs: "list[_Job]" = []  # in the driver
_visit: "Visit | BaseException | None" = None  # in a worker


def adapt_driver(module: "Any") -> None:
    connect_bare, disconnect_bare = module.connect, module.disconnect
    if module.global_worker.mode == module.SCRIPT_MODE and module.global_worker.connected:
        _expect_late_patches()
        if sets.shared.keys() - {key for job in _jobs for key in job.keys}:
            _clusters.fail_job("the Ray workers lack the patch sets; load them before ray.init()")

    def connect(node: "Any", *args: "Any", **options: "Any") -> object:
        is_rays_own = str(options.get("namespace")).startswith("_ray_internal")
        if options.get("mode") == module.SCRIPT_MODE and not is_rays_own:
            _expect_late_patches()
            if sets.shared or own_patches(None):
                _jobs.append(_Job(node.get_gcs_client()))
                options["job_config"] = _jobs[-1].add_to(options["job_config"])
        return connect_bare(node, *args, **options)

    def disconnect(*args: object, **options: object) -> object:
        if _mention_late_patches in process.collectors:
            process.collectors.remove(_mention_late_patches)
            _mention_late_patches()
        while _jobs:
            _jobs.pop().end()
        return disconnect_bare(*args, **options)

    _adapting.swap(module, "connect", connect)
    _adapting.swap(module, "disconnect", disconnect)


def _expect_late_patches() -> None:
    if _mention_late_patches not in process.collectors:
        process.collectors.append(_mention_late_patches)


def _mention_late_patches() -> None:
    """The workers watch only for the patches that the driver had as it connected."""
    _clusters.mention_unchecked({each for job in _jobs for each in job.expected})


def adapt_client(module: "Any") -> None:
    connect_bare = module._ClientContext.connect

    def connect(*args: object, **options: object) -> object:
        _expect_late_patches()
        if sets.shared:
            _clusters.fail_job(
                "the patch sets cannot reach the workers through Ray Client; start the driver on "
                "the cluster, as with `ray job submit -- lazypatch ...`"
            )
        return connect_bare(*args, **options)

    _adapting.swap(module._ClientContext, "connect", connect)


def adapt_actors(module: "Any") -> None:
    """Serve's controller serves later jobs too, whose replicas would inherit its sets."""
    create_bare = module.ActorClass._remote

    def create(self: "Any", args: object = None, kwargs: object = None, **options: "Any") -> object:
        if _jobs and options.get("name") == "SERVE_CONTROLLER_ACTOR":
            environment = dict(options.get("runtime_env") or {})
            without = {RAY_VARIABLE: "", _HOOK_VARIABLE: ""}
            environment["env_vars"] = {**(environment.get("env_vars") or {}), **without}
            options["runtime_env"] = sys.modules["ray.runtime_env"].RuntimeEnv(**environment)
        return create_bare(self, args, kwargs, **options)

    _adapting.swap(module.ActorClass, "_remote", create)


def adapt_services(module: "Any") -> None:
    start_bare = module.start_raylet

    def start_raylet(*args: object, **options: object) -> object:
        for each in process.ledgers:
            each.enter([_OWN_CLUSTER])
        return start_bare(*args, **options)

    _adapting.swap(module, "start_raylet", start_raylet)


def adapt_submission(module: "Any") -> None:
    """The cluster starts that driver. It has the sets only if the cluster has inherited them."""
    submit_bare = module.JobSubmissionClient.submit_job

    def submit_job(self: object, **options: object) -> object:
        words = (each.strip("'\"") for each in str(options.get("entrypoint")).split())
        has_its_own = "lazypatch" in map(os.path.basename, words)
        if sets.shared and not (
            has_its_own or any(_OWN_CLUSTER in e.read() for e in process.ledgers)
        ):
            _clusters.fail_job(
                "the patch sets do not reach a job that is submitted to Ray; put lazypatch into "
                "its command, as in `ray job submit -- lazypatch -p SET driver.py`"
            )
        return submit_bare(self, **options)

    _adapting.swap(module.JobSubmissionClient, "submit_job", submit_job)


class _Job:
    """The driver's side."""

    def __init__(self, store: "Any") -> None:
        from lazypatch._clusters.packing import pack

        data = pack(list(sets.shared.values()))
        self.keys, self.expected = list(sets.shared), [each[3] for each in own_patches(None)]
        self._store, self._terms, self._name = store, _clusters.terms(), parcel.name_of(data)
        self._prefix, self._pid = self._terms[0].encode(), os.getpid()
        store.internal_kv_put(self._prefix + b"-parcel", data, True, _NAMESPACE, _TIMEOUT)
        try:
            parcel.unpack(data, self._name)  # which spares this machine's workers the fetching
        except PatchError:
            pass
        process.collectors.append(self.collect)

    def add_to(self, config: "Any") -> "Any":
        """The user's own objects stay as they are."""
        from copy import copy

        config, environment = copy(config), dict(config.runtime_env or {})
        variables = dict(environment.get("env_vars") or {})
        own_hook = environment.get(_HOOK) or variables.get(_HOOK_VARIABLE)
        variables.pop(_HOOK_VARIABLE, None)
        rows = [["parcel", self._name, *self._terms], *[["verbose", "1"]] * _registry.verbose]
        rows += (["path", each] for each in _folders_of_tasks() if "working_dir" not in environment)
        # The usual variable only has to be there, for lazypatch to start.
        environment["env_vars"] = {**variables, VARIABLE: encode([]), RAY_VARIABLE: encode(rows)}
        config.set_runtime_env(
            {**environment, _HOOK: _setup_hook(self._prefix, own_hook, bool(self.keys))}
        )
        return config

    def collect(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        try:
            while True:
                keys = self._store.internal_kv_keys(self._prefix + b"/", _NAMESPACE, _TIMEOUT)
                found = (
                    self._store.internal_kv_multi_get(keys, _NAMESPACE, _TIMEOUT) if keys else {}
                )
                texts = {
                    key: text.decode("utf-8", "surrogateescape") for key, text in found.items()
                }
                behind = [key for key, text in texts.items() if text.endswith(f"\n{BEHIND}")]
                if not (behind and time.monotonic() < deadline and _is_any_alive(behind)):
                    break
                time.sleep(0.05)
        except Exception as error:
            texts = {b"": encode([["lost", f"Ray's store cannot be read: {error}"[:300]]])}
        _clusters.take_in(text.partition("\n")[0] for text in texts.values())

    def end(self) -> None:
        """The parcel stays if the job has left an actor behind, which Ray may start again."""
        if self._pid == os.getpid():
            self.collect()
            process.collectors.remove(self.collect)
            try:
                prefix = self._prefix + b"/" * _has_detached_actors()
                self._store.internal_kv_del(prefix, True, _NAMESPACE, _TIMEOUT)
            except Exception:  # the cluster has gone, and its store with it
                pass


def _folders_of_tasks() -> "list[str]":
    """What Ray puts on a worker's ``sys.path``, though only after the sets have loaded there."""
    own = {os.path.realpath(each) for each in sys.path if isinstance(each, str)}
    folders = [os.path.dirname(os.path.realpath(script)) for script in sys.argv[:1]]
    folders.append(os.path.realpath(os.curdir))
    return [each for each in dict.fromkeys(folders) if each in own]


def _is_any_alive(keys: "list[bytes]") -> bool:
    from ray._private.state import workers

    return not {key.rpartition(b"/")[2].decode() for key in keys}.isdisjoint(workers())


def _has_detached_actors() -> bool:
    import ray

    actors = ray._private.state.actors(job_id=ray._private.worker.global_worker.current_job_id)
    return any(each["IsDetached"] and each["State"] != "DEAD" for each in actors.values())


def _setup_hook(prefix: bytes, own_hook: "Any", has_sets: bool) -> "Callable[[], None]":
    """Ray pickles this function by value. So it may use no name of this file's."""
    namespace, missing = (
        _NAMESPACE,
        "lazypatch is not installed there, or is older than the driver's",
    )

    def lazypatch_setup() -> None:
        import socket

        from ray._private.runtime_env.setup_hook import load_and_execute_setup_hook
        from ray._private.worker import global_worker as worker

        store, key = worker.gcs_client, prefix + b"/" + worker.worker_id.hex().encode()

        def send(text: str) -> None:
            store.internal_kv_put(key, text.encode("utf-8", "surrogateescape"), True, namespace, 30)

        try:
            from lazypatch._clusters.ray import connect_worker
        except ImportError:
            kind, problem = RuntimeError, missing
        else:
            kind, problem = connect_worker(worker, send)
        message = f"a Ray worker on {socket.gethostname()} cannot be patched: {problem}"
        line = message.replace("\n", " ")
        if problem and not has_sets:
            send(f"?{line}")
        if problem and has_sets:

            def refuse(*_: object) -> None:
                send(f"!{line}")  # not before: Ray also starts workers that never get a task
                raise kind(message)

            worker.record_task_log_start = refuse
        elif callable(own_hook):
            own_hook()
        elif own_hook and (error := load_and_execute_setup_hook(own_hook)):
            raise RuntimeError(error)

    return lazypatch_setup


def start_worker() -> None:
    """Called as Python starts, or else by the hook. An error is kept until that can report it."""
    global _visit
    address = next((e.partition("=")[2] for e in sys.argv if e.startswith("--gcs-address=")), "")
    if not address:  # this Python only prepares the worker's, as conda's does
        return
    try:
        plan = inherited(RAY_VARIABLE)
        # A task may have brought the driver's, or the driver may have started the cluster.
        for variable in (RAY_VARIABLE, VARIABLE, ledger.VARIABLE):
            os.environ.pop(variable, None)
        _registry.verbose = bool(plan.verbose)
        name, *terms = plan.parcel
        host = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
        found = parcel.cached(name) or _fetch(address, terms[0], name)
        _visit = Visit(found, terms, host, plan.path)
    except (Exception, SystemExit) as error:
        _visit = error


def connect_worker(worker: "Any", send: "Callable[[str], None]") -> "tuple[Any, str]":
    """Returns the class and the text of the error that each task is to get, if there is one."""
    if _visit is None:  # lazypatch is only on the path, and has no start-up file
        _start.install_in_child()
    if not isinstance(visit := _visit, Visit):
        cause = (
            "LAZYPATCH_DISABLE is set there"
            if is_disabled()
            else f"{RAY_VARIABLE} has been changed"
        )
        return PatchError, str(visit or cause)
    note_end, get_context = worker.record_task_log_end, worker.get_serialization_context

    def record_task_log_end(*args: object) -> None:
        note_end(*args)
        visit.after_task()

    def get_serialization_context() -> object:
        """A generator's values leave before its task ends, which it may never do."""
        visit.glance()
        return get_context()

    visit.begin(send)
    worker.record_task_log_end = record_task_log_end
    worker.get_serialization_context = get_serialization_context
    return PatchError, ""


def _fetch(address: str, job: str, name: str) -> parcel.Parcel:
    import subprocess

    command = [sys.executable, "-c", _FETCH, address, f"{job}-parcel", name]
    env = {**os.environ, "LAZYPATCH_DISABLE": "1"}
    result = subprocess.run(
        command, env=env, capture_output=True, timeout=2 * _TIMEOUT, check=False
    )
    if (found := parcel.cached(name)) is None:
        said = os.fsdecode(result.stderr).strip().rpartition("\n")[2]
        raise PatchError(f"it cannot fetch the patch sets: {said}")
    return found
