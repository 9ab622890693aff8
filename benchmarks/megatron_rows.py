"""The real case: Megatron's ``pretrain`` on a CPU, under the recipe. Times are wall-clock."""

import socket
import sys
from collections.abc import Iterator
from functools import partial

from bench import ROOT, Bench
from figure import BASE, OURS, Figure
from workloads.turns import take_turns

PRETRAIN = ROOT / "docs" / "examples" / "megatron" / "pretrain.py"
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
            *(bench.python, "-m", "torch.distributed.run", "--nproc-per-node", 1),
            *("--master-addr", "127.0.0.1", "--master-port", _free_port()),
            *(PRETRAIN, "--train-iters", 1),
            env={"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        )

    samples = take_turns({name: partial(run, SETS[name]) for name in SETS}, bench.rounds(5))
    yield Figure("Megatron, from torchrun to the first step", "the eager way", None, samples)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
