"""The real case: Megatron's ``pretrain`` on a CPU, under the recipe, and ``--calls`` there."""

import os
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import ROOT, Bench
from figure import BASE, OURS, Figure
from workloads.turns import take_turns

PRETRAIN = ROOT / "docs" / "examples" / "megatron" / "pretrain.py"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
WATCH = {BASE: (), OURS: ("--calls",)}
SETS = {BASE: "eager_megatron.py", OURS: "lazypatch.recipes.megatron_cpu"}


def to_help(bench: Bench) -> Iterator[Figure]:
    def run(patch_set: str) -> float:
        return bench.time_until("usage:", "-m", "lazypatch", "-p", patch_set, PRETRAIN, "--help")

    samples = take_turns({name: partial(run, SETS[name]) for name in SETS}, bench.rounds(5))
    yield Figure("Megatron, from start to `--help`", "the eager way", None, samples)


def to_first_step(bench: Bench) -> Iterator[Figure]:
    def run(patch_set: str) -> float:
        return bench.time_until(
            "| lm loss:",
            *("-m", "lazypatch", "exec", "-p", patch_set),
            *_training(bench, 1),
            env=LOOPBACK,
        )

    samples = take_turns({name: partial(run, SETS[name]) for name in SETS}, bench.rounds(5))
    yield Figure("Megatron, from torchrun to the first step", "the eager way", None, samples)


def watched_training(bench: Bench) -> Iterator[Figure]:
    """A run is longer than a slow spell of the machine, so the two of a round share a core."""

    def run(options: tuple[str, ...]) -> float:
        if hasattr(os, "sched_setaffinity"):  # for this thread and its children
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        command = ("-m", "lazypatch", "exec", *options, "-p", SETS[OURS], *_training(bench, 30))
        return bench.cpu_time(*command, env=LOOPBACK | {"OMP_NUM_THREADS": "1"})

    with ThreadPoolExecutor() as pool:
        rounds = [list(pool.map(run, WATCH.values())) for _ in range(bench.rounds(9) + 1)]
    samples = dict(zip(WATCH, map(list, zip(*rounds[1:], strict=True)), strict=True))
    yield Figure("30 steps of Megatron with `--calls`", "the same without it", 1.02, samples)


def watched_call(bench: Bench) -> Iterator[Figure]:
    """This needs no Megatron, only its Python, which has ``sys.monitoring``."""
    runs = {
        name: partial(bench.workload, "-m", "lazypatch", *options, "watched.py")
        for name, options in WATCH.items()
    }
    found = take_turns(runs, bench.rounds(21))
    for case, verb in (("free", "around"), ("replaced", "replace"), ("held", "around")):
        samples = {name: [each[case] for each in own] for name, own in found.items()}
        work = f"call through `{verb}` with `--calls`" + ", original still held" * (case != "free")
        yield Figure(work, "the same without it", 1.1, samples)


def _training(bench: Bench, steps: int) -> tuple[object, ...]:
    return (
        *(bench.python, "-m", "torch.distributed.run", "--nproc-per-node", 1),
        *("--master-addr", "127.0.0.1", "--master-port", _free_port()),
        *(PRETRAIN, "--train-iters", steps),
    )


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
