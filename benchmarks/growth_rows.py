"""The rows that show whether ten times the patches take about ten times as long."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial

from bench import Bench
from figure import BASE, OURS, Figure
from workloads.turns import take_turns

FEW, FEW_IF_QUICK, FACTOR, LIMIT = 200, 2, 10, 20
FUNCTION = "def f{n}(): return 'original'\n"
SEEN = "seen.append(f{n})\n"  # shows what the module's own code got, which tells early from late


def early(bench: Bench) -> Iterator[Figure]:
    def files(count: int) -> dict[str, str]:
        return {"target.py": "seen = []\n" + _lines(FUNCTION + SEEN, count)}

    yield _growth(bench, "early", "early patches in one module", files)


def early_by_default(bench: Bench) -> Iterator[Figure]:
    def files(count: int) -> dict[str, str]:
        return {"target.py": "seen = []\n" + _lines(FUNCTION + SEEN, count)}

    yield _growth(bench, "early_by_default", "patches that are early by default", files)


def early_star(bench: Bench) -> Iterator[Figure]:
    def files(count: int) -> dict[str, str]:
        target = "from source import *\nseen = []\n" + _lines(SEEN, count)
        return {"source.py": _lines(FUNCTION, count), "target.py": target}

    yield _growth(bench, "early", "early patches on names from a star import", files)


def uninstall(bench: Bench) -> Iterator[Figure]:
    def files(count: int) -> dict[str, str]:
        return {f"package{n}/__init__.py": FUNCTION.format(n=n) for n in range(count)}

    yield _growth(bench, "uninstall", "patched top-level packages, `uninstall()`", files)


def late_copies(bench: Bench) -> Iterator[Figure]:
    def files(count: int) -> dict[str, str]:
        users = {f"user{n}.py": f"from target import f{n}\n" for n in range(count)}
        return {"target.py": _lines(FUNCTION, count), **users}

    yield _growth(bench, "late_copies", "replacements, later copies, and their undo", files)


def subclasses(bench: Bench) -> Iterator[Figure]:
    def files(count: int) -> dict[str, str]:
        base = "class Base:\n    def run(*args): return 'original'\n"
        return {"target.py": base + _lines("class Child{n}(Base): pass\n", count)}

    yield _growth(bench, "subclasses", "subclasses with an inherited method patched", files)


def package(bench: Bench) -> Iterator[Figure]:
    def files(count: int) -> dict[str, str]:
        parts = {f"package/part{n}.py": FUNCTION.format(n=n) for n in range(count)}
        return {"package/__init__.py": "", **parts}

    yield _growth(bench, "package", "patched modules of one package, imported", files)


def hunks(bench: Bench) -> Iterator[Figure]:
    """Upstream has gained a first line, so that each hunk has to be sought."""

    def files(count: int) -> dict[str, str]:
        hunk = "@@ -{line},2 +{line},2 @@\n def f{n}():\n-    return 'original'\n+    return {n}\n"
        diff = "".join(hunk.format(n=n, line=2 * n + 1) for n in range(count))
        target = "import os\n" + _lines("def f{n}():\n    return 'original'\n", count)
        return {"target.py": target, "fix.patch": "--- a/target.py\n+++ b/target.py\n" + diff}

    yield _growth(bench, "hunks", "hunks that have moved, read and applied", files)


def _lines(template: str, count: int) -> str:
    return "".join(template.format(n=n) for n in range(count))


def _growth(bench: Bench, case: str, work: str, files: Callable[[int], dict[str, str]]) -> Figure:
    def run(count: int) -> float:
        return bench.workload("growth.py", case, count, folders[count])["seconds"]

    few = FEW_IF_QUICK if bench.quick else FEW
    counts = {BASE: few, OURS: few * FACTOR}
    folders = {count: tempfile.mkdtemp(dir=bench.work) for count in counts.values()}
    for count, folder in folders.items():
        replacements = _lines("def new{n}(*args): return {n}\n", count)
        for name, source in (files(count) | {"replacements.py": replacements}).items():
            bench.write(f"{folder}/{name}", source)
    runs = {name: partial(run, count) for name, count in counts.items()}
    samples = take_turns(runs, bench.rounds(5))
    return Figure(f"{counts[OURS]:,} {work}", f"{few} of them", LIMIT, samples)
