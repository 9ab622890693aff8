"""The rows that need torch, transformers and megatron-core."""

import re
from collections.abc import Iterator
from functools import partial

from bench import PEERS, Bench, Failure
from figure import BASE, OURS, Figure
from programs import LIBRARY_TARGETS, patch_set
from workloads.turns import take_turns

IMPORTS = """
import torch, transformers, os
os._exit(0)  # tearing the interpreter down is no part of importing
"""


def imports(bench: Bench) -> Iterator[Figure]:
    """Registration is counted too. The eager way has no pending patches, so it stays out."""
    preludes = {tool: patch_set(tool, LIBRARY_TARGETS) for tool in (OURS, *PEERS)}
    preludes[BASE] = ""
    preludes["dummy"] = preludes[OURS] + "lazypatch.dummy('triton', visible_to='megatron')\n"
    preludes["pattern"] = "import lazypatch; lazypatch.on_import('library.**', print)\n"
    counts, broken = {}, []
    for name, prelude in preludes.items():
        bench.write(f"imports_{name}.py", prelude + IMPORTS)
        try:
            counts[name] = [_instructions(bench, "-c", f"import imports_{name}")]
        except Failure:
            if name not in PEERS:
                raise
            broken.append(name)
    with_dummy = {BASE: counts[BASE], OURS: counts.pop("dummy")}
    with_pattern = {BASE: counts[BASE], OURS: counts.pop("pattern")}
    work = "import torch and transformers, 500 patches pending"
    yield Figure(work, "no patches", 1.01, counts, "instructions", tuple(broken))
    yield Figure("the same with a scoped dummy", "no patches", 1.01, with_dummy, "instructions")
    work = "import torch and transformers, a pattern on another package"
    yield Figure(work, "no patches", 1.01, with_pattern, "instructions")


def verify(bench: Bench) -> Iterator[Figure]:
    bench.workload("verify.py")  # caches bytecode
    rounds = [bench.workload("verify.py") for _ in range(bench.rounds(5))]
    samples = {BASE: [run["import"] for run in rounds], OURS: [run["verify"] for run in rounds]}
    work = "`verify()`, 500 patches on torch, transformers, megatron"
    yield Figure(work, "importing them", 0.1, samples)


def diff(bench: Bench) -> Iterator[Figure]:
    folder = bench.work / "copies"
    bench.workload("diffed.py", "prepare", folder)
    copies = {BASE: "disk", OURS: "diff"}
    runs = {
        name: partial(bench.workload, "diffed.py", copy, folder) for name, copy in copies.items()
    }
    for run in runs.values():
        run()  # fills the caches
    work = "import `megatron.core` after torch, with a diff of its 20 largest files"
    yield Figure(work, "the diff applied on disk", 1.1, take_turns(runs, bench.rounds(15)))


def single(bench: Bench) -> Iterator[Figure]:
    found = bench.workload("single.py", 10 if bench.quick else 300, bench.rounds(5))
    base = "one pass over all names"
    samples = {BASE: found["pass"], OURS: found["around"]}
    samples["mock.patch, leaving copies"] = found["mock"]
    yield Figure("one `around` on Megatron and its undo, outside a group", base, 0.6, samples)
    samples = {BASE: found["pass"], OURS: found["no aliases"]}
    yield Figure("one `around` on Megatron with `aliases=False`, no undo", base, 0.05, samples)
    samples = {BASE: found["pass"], OURS: found["in place"]}
    yield Figure("one `around` on Megatron in place, and its undo", base, 0.05, samples)


def popular(bench: Bench) -> Iterator[Figure]:
    found = bench.workload("popular.py", bench.rounds(11))
    samples = {BASE: found["private"], OURS: found["popular"]}
    work = "replace `Parameter` by `torch.Tensor`, and undo"
    yield Figure(work, "by a class nobody holds", 1.5, samples)


def _instructions(bench: Bench, *arguments: str) -> float:
    env = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # idle workers spin
    bench.output(*arguments, env=env)  # caches bytecode
    counts = bench.work / "cachegrind.out"
    valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no"]
    bench.run([*valgrind, f"--cachegrind-out-file={counts}", bench.python, *arguments], env)
    (total,) = re.findall(r"^summary: (\d+)", counts.read_text(errors="replace"), re.MULTILINE)
    return float(total)
