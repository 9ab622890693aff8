"""Measure what lazypatch costs beside its peers, and print a table of ratios.

    python benchmarks/run.py [ROW...] [--heavy PYTHON] [--megatron PYTHON] [--clusters PYTHON]

Everything runs in child processes, from a regular install in a new venv, with bytecode cached. A
ratio is the median over rounds in which the contenders take turns. Times are CPU time, except
for Megatron's start and on clusters.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import chart
import cluster_rows
import growth_rows
import heavy_rows
import light_rows
import megatron_rows
import table
from bench import ROOT, Bench

# name: (the function that measures it, the option that gives its interpreter)
ROWS = {
    "start": (light_rows.start, None),
    "idle": (light_rows.idle, None),
    "one-patch": (light_rows.one_patch, None),
    "one-diff": (light_rows.one_diff, None),
    "child": (light_rows.child, None),
    "launcher": (light_rows.launcher, None),
    "imports": (heavy_rows.imports, "heavy"),
    "calls": (light_rows.calls, None),
    "batch": (light_rows.batch, None),
    "batch-large": (light_rows.batch_large, None),
    "single": (heavy_rows.single, "heavy"),
    "popular": (heavy_rows.popular, "heavy"),
    "growth-early": (growth_rows.early, None),
    "growth-early-star": (growth_rows.early_star, None),
    "growth-early-default": (growth_rows.early_by_default, None),
    "in-place": (light_rows.in_place, None),
    "growth-uninstall": (growth_rows.uninstall, None),
    "growth-late-copies": (growth_rows.late_copies, None),
    "growth-subclasses": (growth_rows.subclasses, None),
    "growth-package": (growth_rows.package, None),
    "growth-hunks": (growth_rows.hunks, None),
    "diff": (heavy_rows.diff, "heavy"),
    "memory": (light_rows.memory, None),
    "verify": (heavy_rows.verify, "heavy"),
    "megatron-help": (megatron_rows.to_help, "megatron"),
    "megatron-step": (megatron_rows.to_first_step, "megatron"),
    "megatron-calls": (megatron_rows.watched_training, "megatron"),
    "watched-call": (megatron_rows.watched_call, "megatron"),
    "ray": (cluster_rows.ray, "clusters"),
    "dask": (cluster_rows.dask, "clusters"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; default: all that can run")
    add("--heavy", metavar="PYTHON", help="an interpreter that has the `heavy` extra")
    add("--megatron", metavar="PYTHON", help="an interpreter that has megatron-core 0.21")
    add("--clusters", metavar="PYTHON", help="an interpreter that has ray and distributed")
    add("--quick", action="store_true", help="one small round of each row, to see that it runs")
    add("--chart", type=Path, metavar="FILE", help="default for a full run: docs/benchmarks.svg")
    options = parser.parse_args()
    for name in options.rows:
        if name not in ROWS:
            parser.error(f"there is no row {name!r}; the rows are {', '.join(ROWS)}")
        if not can_run(name, options):
            parser.error(f"row {name!r} needs --{ROWS[name][1]} PYTHON")
    for python in filter(None, (options.heavy, options.megatron, options.clusters)):
        if shutil.which(python) is None:
            parser.error(f"{python} is not a program")
    if not (options.rows or options.quick or options.chart):
        options.chart = ROOT / "docs" / "benchmarks.svg"
    options.rows = options.rows or [name for name in ROWS if can_run(name, options)]
    if "imports" in options.rows and shutil.which("valgrind") is None:
        parser.error("row 'imports' counts instructions with valgrind, which is not on PATH")
    return options


def can_run(name: str, options: argparse.Namespace) -> bool:
    needs = ROWS[name][1]
    return needs is None or getattr(options, needs) is not None


def main() -> None:
    options = parse_arguments()
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.quick)
        print(bench.describe(), table.HEADER, sep="\n\n", flush=True)
        for name in options.rows:
            measure, needs = ROWS[name]
            on = bench if needs is None else bench.on(getattr(options, needs))
            for figure in measure(on):
                figures.append(figure)
                print(table.line(figure, options.quick), flush=True)
    if options.chart:
        options.chart.write_text(chart.draw(figures), encoding="utf-8")
        print(f"Drew {options.chart}", file=sys.stderr)


if __name__ == "__main__":
    main()
