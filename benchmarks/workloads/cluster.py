"""Jobs with and without a patch set take turns on one cluster. Times are wall-clock.

    cluster.py ENGINE ROUNDS       start the cluster, and print the samples of each figure
    cluster.py ENGINE job EXPECTED be one job, and print a sample of each figure that stdin names;
                                   further words are variables for its runtime_env

It has to run in namespaces of its own, whose end is also that of the cluster.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from turns import take_turns

BIN = Path(sys.executable).parent
RAY, DASK = "127.0.0.1:6379", "tcp://127.0.0.1:8786"
TASKS, WARM_UPS = 500, 3
# What goes before the program, what a task gives, and the variables of the runtime_env.
CONTENDERS = {
    "base": ((), "(0.0, 0.0, 0)"),
    "lazypatch": (("-m", "lazypatch", "-p", "cluster_set.py"), "patched"),
    "runtime_env": ((), "(0.0, 0.0, 0)", "ANY"),
}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def task(_: int) -> object:
    import colorsys

    return colorsys.rgb_to_hsv(0, 0, 0)


def elapsed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def per_task(run: Callable[[range], list], expected: str) -> float:
    assert {str(each) for each in run(range(100))} == {expected}
    return elapsed(lambda: run(range(TASKS))) / TASKS


def ray_job(expected: str, *variables: str) -> None:
    import ray

    @ray.remote(num_cpus=0)
    class Actor:
        def ping(self) -> None:
            pass

    def start() -> float:
        cost = elapsed(lambda: ray.get(Actor.remote().ping.remote()))
        time.sleep(0.2)  # for the actor's end, which the next contender is not to pay for
        return cost

    environment = {"env_vars": dict.fromkeys(variables, "1")} if variables else None
    ray.init(RAY, logging_level="ERROR", log_to_driver=False, runtime_env=environment)
    remote = ray.remote(task)
    run = partial(per_task, lambda numbers: ray.get(list(map(remote.remote, numbers))), expected)
    for _ in range(WARM_UPS):  # the first actors get the workers that are idle
        start()
    serve({"task": run, "start": start})


def dask_job(expected: str) -> None:
    import distributed

    with distributed.Client(DASK) as client:
        client.wait_for_workers(1)
        if expected == "patched":
            import lazypatch.dask

            client.register_plugin(lazypatch.dask.Plugin())
        run = partial(per_task, lambda e: client.gather(client.map(task, e, pure=False)), expected)
        run()
        serve({"task": run})


def serve(figures: dict[str, Callable[[], float]]) -> None:
    for line in sys.stdin:
        print("sample", figures[line.strip()](), flush=True)


class Job(subprocess.Popen):
    """The driver of a job, which stays until its input ends."""

    def __init__(self, engine: str, contender: str) -> None:
        launcher, *words = CONTENDERS[contender]
        command = [sys.executable, *launcher, __file__, engine, "job", *words]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def sample(self, figure: str) -> float:
        print(figure, file=self.stdin, flush=True)
        return next(float(line.split()[1]) for line in self.stdout if line.startswith("sample "))

    def end(self) -> None:
        self.communicate()
        assert self.returncode == 0


def on_ray(rounds: int) -> dict[str, dict[str, list[float]]]:
    """The jobs stay connected side by side, so that the samples of a round are a second apart."""
    jobs = {name: Job("ray", name) for name in CONTENDERS}
    found = {
        figure: take_turns({name: partial(jobs[name].sample, figure) for name in names}, rounds)
        for figure, names in (("start", CONTENDERS), ("task", ("base", "lazypatch")))
    }
    for job in jobs.values():
        job.end()
    return found


def on_dask(rounds: int) -> dict[str, dict[str, list[float]]]:
    """The jobs share their workers, so one has to end before the next begins."""

    def alone(name: str) -> float:
        job = Job("dask", name)
        cost = sorted(job.sample("task") for _ in range(3))[1]
        job.end()
        return cost

    return {"task": take_turns({e: partial(alone, e) for e in ("base", "lazypatch")}, rounds)}


def start_cluster(engine: str, folder: str) -> None:
    if engine == "ray":
        head = ["--head", "--node-ip-address=127.0.0.1", "--port=6379", f"--temp-dir={folder}"]
        options = ["--num-cpus=1", "--include-dashboard=false", "--disable-usage-stats"]
        subprocess.run([BIN / "ray", "start", *head, *options], check=True, **QUIET)
    else:
        for words in (["scheduler"], ["worker", DASK, "--nthreads=1"]):
            subprocess.Popen([BIN / "dask", *words, "--host=127.0.0.1", "--no-dashboard"], **QUIET)


def main(engine: str, rounds: int) -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        start_cluster(engine, folder)
        print(json.dumps({"ray": on_ray, "dask": on_dask}[engine](rounds)))


if __name__ == "__main__":
    if sys.argv[2] == "job":
        {"ray": ray_job, "dask": dask_job}[sys.argv[1]](*sys.argv[3:])
    else:
        main(sys.argv[1], int(sys.argv[2]))
