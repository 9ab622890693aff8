"""The rows that need nothing but the clean venv."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import Bench
from figure import BASE, OURS, Figure
from programs import LIBRARY, LIBRARY_TARGETS, PRELUDES, patch_set
from workloads.turns import take_turns

STARTS = 200
EXPORT = """
import json, os, lazypatch
lazypatch.install("patches.py", children=True)
print(json.dumps(dict(os.environ)))
"""


def start(bench: Bench) -> Iterator[Figure]:
    """Each program is a cached module, as a user's patch set is; the bare one is empty."""
    bench.write("start_base.py", "")
    for tool in PRELUDES:
        bench.write(f"start_{tool}.py", patch_set(tool, [("colorsys", "rgb_to_hsv")]))
        check = f"import start_{tool}, colorsys; assert colorsys.rgb_to_hsv() == 'patched'"
        bench.output("-c", check)
    runs = {
        name: partial(bench.cpu_time, "-c", f"import start_{name}") for name in (BASE, *PRELUDES)
    }
    samples = take_turns(runs, bench.rounds(STARTS))
    yield Figure("start Python, `install()`, register one patch", "bare Python", 1.10, samples)


def idle(bench: Bench) -> Iterator[Figure]:
    """Both starts are in one venv. For the bare one, lazypatch's start-up file is moved aside."""
    (file,) = Path(bench.python).parent.parent.glob("lib/*/site-packages/lazypatch.pth")

    def without() -> float:
        aside = file.rename(file.with_suffix(".aside"))
        try:
            return bench.cpu_time("-c", "")
        finally:
            aside.rename(file)

    runs = {BASE: without, OURS: partial(bench.cpu_time, "-c", "")}
    samples = take_turns(runs, bench.rounds(3 * STARTS))
    yield Figure("start Python, with lazypatch installed and unused", "bare Python", 1.02, samples)


def one_patch(bench: Bench) -> Iterator[Figure]:
    patch = "lazypatch.around('small:f', lambda wrapped, instance, args, kwargs: 'patched')"
    yield _whole_process(bench, "a process in which one patch applies", patch, 1.6)


def one_diff(bench: Bench) -> Iterator[Figure]:
    """The first run fills the cache."""
    hunk = "@@ -1,2 +1,2 @@\n def f():\n-    return 'original'\n+    return 'patched'\n"
    bench.write("small.patch", "--- a/small.py\n+++ b/small.py\n" + hunk)
    work = "a process with a diff of one hunk, cache warm"
    yield _whole_process(bench, work, "lazypatch.apply_diff('small.patch')", 2.3)


def _whole_process(bench: Bench, work: str, patch: str, limit: float) -> Figure:
    """Each program is a cached module that imports a small one and calls its function."""
    bench.write("small.py", "def f():\n    return 'original'\n")
    use = "import small\nassert small.f() == {!r}\n"
    modules = {BASE: "without_patch", OURS: f"with_{patch.partition('(')[0].partition('.')[2]}"}
    bench.write(f"{modules[BASE]}.py", use.format("original"))
    bench.write(f"{modules[OURS]}.py", f"import lazypatch\n{patch}\n" + use.format("patched"))
    runs = {name: partial(bench.cpu_time, "-c", f"import {each}") for name, each in modules.items()}
    for run in runs.values():
        run()
    return Figure(work, "the same without lazypatch", limit, take_turns(runs, bench.rounds(STARTS)))


def child(bench: Bench) -> Iterator[Figure]:
    """The peers have no way into a child, so theirs is a plain ``sitecustomize``."""
    for name, source in LIBRARY.items():
        bench.write(f"site/{name}", source)
    library = str(bench.work / "site")
    bench.write("patches.py", patch_set(OURS, LIBRARY_TARGETS))
    exported = json.loads(bench.output("-c", EXPORT, env={"PYTHONPATH": library}))
    environments = {BASE: {"PYTHONPATH": library}, OURS: exported}
    for tool in list(PRELUDES)[1:]:
        file = bench.write(f"{tool}_site/sitecustomize.py", patch_set(tool, LIBRARY_TARGETS))
        environments[tool] = {"PYTHONPATH": f"{file.parent}:{library}:{bench.work}"}
    for tool in PRELUDES:
        check = "from library.part7 import f9; assert f9() == 'patched'"
        bench.output("-c", check, env=environments[tool])
    runs = {name: partial(bench.cpu_time, "-c", "", env=env) for name, env in environments.items()}
    samples = take_turns(runs, bench.rounds(STARTS))
    yield Figure("a child's start with 500 pending patches", "bare Python", 1.5, samples)


def launcher(bench: Bench) -> Iterator[Figure]:
    bench.write("empty.py", "")
    runs = {
        BASE: partial(bench.cpu_time, "-m", "empty"),
        OURS: partial(bench.cpu_time, "-m", "lazypatch", "empty.py"),
    }
    samples = take_turns(runs, bench.rounds(STARTS))
    yield Figure("`python -m lazypatch empty.py`", "`python -m empty`", 1.20, samples)


def calls(bench: Bench) -> Iterator[Figure]:
    found = bench.workload("calls.py", bench.rounds(200))
    yield Figure("call through `replace`", "the replacement itself", 1.0, found["replace"])
    yield Figure("call through `around`, function", "wrapt's C wrapper", 0.30, found["function"])
    yield Figure("call through `around`, method", "wrapt's C wrapper", 0.50, found["method"])
    for kind in ("function", "method"):
        work = f"call through `around` in place, {kind}"
        yield Figure(work, "wrapt's C wrapper", 0.7, found[f"{kind} in place"])


def in_place(bench: Bench) -> Iterator[Figure]:
    count = 3 if bench.quick else 120
    runs = {
        name: lambda way=way: bench.workload("many_wrappers.py", count, way)["seconds"]
        for name, way in ((BASE, "plain"), (OURS, "in place"))
    }
    samples = take_turns(runs, bench.rounds(7))
    yield Figure(
        f"{count} wrappers in place on one name", "the same without `in_place`", 5, samples
    )


def batch(bench: Bench) -> Iterator[Figure]:
    yield from _batch(bench, 500, 3_000, 6, bench.rounds(11), "wrapt", "eager")


def batch_large(bench: Bench) -> Iterator[Figure]:
    """The eager way would take a hundred times as long as in the small case, so it stays out."""
    yield from _batch(bench, 5_000, 30_000, 4, bench.rounds(5))


def _batch(
    bench: Bench, patches: int, modules: int, limit: float, rounds: int, *peers: str
) -> Iterator[Figure]:
    if bench.quick:
        patches, modules = patches // 50, modules // 50
    found = bench.workload("batch.py", patches, modules, rounds, *peers)
    work = f"{patches:,} patches among {modules:,} loaded modules"
    ways = {"group": "as a group", "set": "as a patch set", "undo": "their undo"}
    for way, words in ways.items():
        samples = {BASE: found["pass"], OURS: found[way]}
        if way == "group":
            labels = {"wrapt": "wrapt, leaving copies", "eager": "eager"}
            samples |= {labels[peer]: found[peer] for peer in peers}
        yield Figure(f"{work}, {words}", "one pass over all names", limit, samples)


def memory(bench: Bench) -> Iterator[Figure]:
    samples = {BASE: [1024.0]}
    for tool in (OURS, "wrapt"):  # importhook keeps only the last hook on each module
        bench.write(f"first_{tool}.py", patch_set(tool, [("colorsys", "rgb_to_hsv")]))
        file = bench.write(f"many_{tool}.py", patch_set(tool, LIBRARY_TARGETS))
        held = bench.workload("memory.py", f"first_{tool}", file)["bytes"]
        samples[tool] = [held / len(LIBRARY_TARGETS)]
    yield Figure("memory per pending patch", "1 KiB", 1.0, samples, "bytes")
