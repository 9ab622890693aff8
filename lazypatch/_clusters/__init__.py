"""Workers on other machines: those of Ray and Dask.

On the driver, ``packing`` makes a *parcel* of the sets, which ``parcel`` unpacks on a worker.
There ``visit`` loads the sets, and sends the worker's findings home, where they join the job's
ledger. ``ray`` and ``dask`` carry both by each engine's own means. This file has the driver's end.
"""

import os

from lazypatch import _registry
from lazypatch._hints import Iterable
from lazypatch._jobs import decode, verdict
from lazypatch._jobs.ledger import Entry
from lazypatch._jobs.verdict import process


def terms() -> "list[str]":
    """For a worker: a name for the job, its rule, the report that it wants, and ``--calls``."""
    verdict.hear_workers()
    rule = next((each.rule for each in process.ledgers if each.rule), "")
    reports = {each.report for each in process.ledgers} - {""}
    return [
        os.urandom(12).hex(),
        rule,
        "whole" if reports - {os.devnull} else "brief" * bool(reports),
        "1" * bool(_registry.watch),
    ]


def take_in(lines: "Iterable[str]") -> None:
    """Enter what workers have sent. One without lazypatch can only send "!" and an error."""
    for line in filter(None, lines):
        found = [["error", line[1:]]] if line.startswith("!") else decode(line)
        _enter([["lost", "a worker's report is torn"]] if found is None else found)


def fail_job(problem: str) -> None:
    """Say it now, while the user can still stop the job, and again in the verdict."""
    verdict.hear_workers()
    verdict.say(problem)
    _enter([["error", problem]])


def _enter(entries: "list[Entry]") -> None:
    is_problem = any(entry[0] in ("problem", "error", "lost") for entry in entries)
    for each in process.ledgers:
        each.enter(entries, is_problem)
