"""Ray and Dask, in a network that has nothing but loopback. That needs the right to unshare."""

import json
import secrets
from collections.abc import Iterator

from bench import Bench
from figure import BASE, OURS, Figure

ALONE = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
ALONE += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
PATCHES = "import lazypatch\nlazypatch.around('colorsys:rgb_to_hsv', lambda *_: 'patched')\n"
PLAIN = "a job without lazypatch"


def ray(bench: Bench) -> Iterator[Figure]:
    """For any ``runtime_env``, Ray runs one more Python before each worker. Ours cuts it short."""
    start, task = _samples(bench, "ray", 120).values()
    yield Figure("a tiny task on Ray", PLAIN, 1.05, task)
    with_environment = {BASE: start.pop("runtime_env"), OURS: start[OURS]}
    yield Figure("the start of a Ray worker", PLAIN, 1.10, start)
    base = "a job with one variable in its `runtime_env`"
    yield Figure("the same start", base, 1.10, with_environment)


def dask(bench: Bench) -> Iterator[Figure]:
    yield Figure("a tiny task on Dask", PLAIN, 1.05, _samples(bench, "dask", 11)["task"])


def _samples(bench: Bench, engine: str, rounds: int) -> dict[str, dict[str, list[float]]]:
    bench.write("cluster_set.py", PATCHES)
    command = [*ALONE, bench.python, "cluster.py", engine, str(bench.rounds(rounds))]
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    return json.loads(bench.run(command, settings).splitlines()[-1])
