"""Jobs with and without a patch set take turns on one cluster. Times are wall-clock.

    cluster.py ENGINE ROUNDS       start the cluster, and print the samples of each figure
    cluster.py ENGINE job EXPECTED be one job; further words are variables for its runtime_env

It has to run in namespaces of its own, whose end is also that of the cluster.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from turns import take_turns

BIN = Path(sys.executable).parent
RAY, DASK = "127.0.0.1:6379", "tcp://127.0.0.1:8786"
TASKS, ACTORS = 500, 15
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def task(_: int) -> object:
    import colorsys

    return colorsys.rgb_to_hsv(0, 0, 0)


def elapsed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def per_task(run: Callable[[range], list], expected: str) -> float:
    assert {str(each) for each in run(range(200))} == {expected}
    return statistics.median(elapsed(lambda: run(range(TASKS))) for _ in range(3)) / TASKS


def ray_job(expected: str, *variables: str) -> dict[str, float]:
    import ray

    @ray.remote(num_cpus=0)
    class Actor:
        def ping(self) -> None:
            pass

    environment = {"env_vars": dict.fromkeys(variables, "1")} if variables else None
    ray.init(RAY, logging_level="ERROR", runtime_env=environment)
    remote = ray.remote(task)
    cost = per_task(lambda numbers: ray.get(list(map(remote.remote, numbers))), expected)
    # Each actor takes a worker. The first few get those that are idle, and so do not count.
    starts = [elapsed(lambda: ray.get(Actor.remote().ping.remote())) for _ in range(3 + ACTORS)]
    return {"task": cost, "start": statistics.median(starts[3:])}


def dask_job(expected: str) -> dict[str, float]:
    import distributed

    with distributed.Client(DASK) as client:
        client.wait_for_workers(1)
        if expected == "patched":
            import lazypatch.dask

            client.register_plugin(lazypatch.dask.Plugin())
        return {
            "task": per_task(lambda e: client.gather(client.map(task, e, pure=False)), expected)
        }


def start_cluster(engine: str, folder: str) -> None:
    if engine == "ray":
        head = ["--head", "--node-ip-address=127.0.0.1", "--port=6379", f"--temp-dir={folder}"]
        options = ["--num-cpus=1", "--include-dashboard=false", "--disable-usage-stats"]
        subprocess.run([BIN / "ray", "start", *head, *options], check=True, **QUIET)
    else:
        for words in (["scheduler"], ["worker", DASK, "--nthreads=1"]):
            subprocess.Popen([BIN / "dask", *words, "--host=127.0.0.1", "--no-dashboard"], **QUIET)


def main(engine: str, rounds: int) -> None:
    def job(*launcher: str, variables: tuple[str, ...] = ()) -> dict[str, float]:
        expected = "patched" if launcher else "(0.0, 0.0, 0)"
        command = [sys.executable, *launcher, __file__, engine, "job", expected, *variables]
        return json.loads(subprocess.check_output(command).splitlines()[-1])

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        start_cluster(engine, folder)
        runs = {"base": job, "lazypatch": lambda: job("-m", "lazypatch", "-p", "cluster_set.py")}
        if engine == "ray":
            runs["runtime_env"] = lambda: job(variables=("ANY",))
        print(json.dumps(take_turns(runs, rounds)))


if __name__ == "__main__":
    if sys.argv[2] == "job":
        print(json.dumps({"ray": ray_job, "dask": dask_job}[sys.argv[1]](*sys.argv[3:])))
    else:
        main(sys.argv[1], int(sys.argv[2]))
