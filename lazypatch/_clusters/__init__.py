"""Workers on other machines: those of Ray and Dask.

On the driver, ``packing`` makes a *parcel* of the sets, which ``parcel`` unpacks on a worker.
There ``visit`` loads the sets, and sends the worker's findings home, where they join the job's
ledger. ``ray``, and ``dask`` with ``dask_nodes``, carry both by each engine's own means. This file
has the driver's end.
"""

import os

from lazypatch import _registry
from lazypatch._hints import Container, Iterable
from lazypatch._jobs import decode, sets, verdict
from lazypatch._jobs.ledger import Entry
from lazypatch._jobs.verdict import process
from lazypatch._jobs.workers import own_patches
from lazypatch._registry import Record

_DIFFERENCES = ("skipped", "unregistered")  # kinds of entry that only the driver can judge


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


def marked(records: "Iterable[Record]") -> "dict[str, Record]":
    """The patches, less those of callbacks, by a mark that is the same on any node.

    That has a patch's line, and not its file, which lies elsewhere on each machine.
    """
    found: dict[str, Record] = {}
    for record in records:
        if record.owner is None and record.target.modules and not record.is_for_program:
            mark = f"{record.verb.name} {record.target.path} {record.origin.rpartition(':')[2]}"
            while mark in found:  # as in a loop
                mark += "'"
            found[mark] = record
    return found


def take_in(lines: "Iterable[str]") -> None:
    """Enter what workers have sent. One without lazypatch sends "!" and an error, or "?"
    and a word.
    """
    for line in filter(None, lines):
        kind = {"!": "error", "?": "word"}.get(line[0])
        found = [[kind, line[1:]]] if kind else decode(line)
        _enter([["lost", "a worker's report is torn"]] if found is None else found)


def fail_job(problem: str) -> None:
    """Say it now, while the user can still stop the job, and again in the verdict."""
    verdict.hear_workers()
    verdict.say(problem)
    _enter([["error", problem]])


def mention(words: "Iterable[str]") -> None:
    """For the verdict, which they do not fail."""
    verdict.hear_workers()
    _enter([["word", each] for each in words])


def mention_unchecked(watched: "Container[str]" = ()) -> None:
    """For the patches outside the sets, if the workers cannot tell whether they went without.

    ``watched`` are the origins of those for which they can.
    """
    if own := [each for each in own_patches(None) if each[3] not in watched]:
        name, _, _, origin = own[0]
        more = f", and nor are {len(own) - 1} more" * (len(own) > 1)
        mention(
            [
                f"{name} (from {origin}) is in no patch set{more}; the cluster's workers have such "
                "a patch only if they register it too"
            ]
        )


def _differences(entries: "list[Entry]") -> "list[Entry]":
    """Nodes may differ on purpose, so a patch that only the driver has does not fail the job."""
    here = {verdict.name_of(each) for each in list(_registry.records) if each.state == "applied"}
    hosts = {(e[2], e[3]): e[1] for e in entries if e[0] == "skipped" and e[2] in here}
    words = [
        f"{name} is in force on the driver, and skipped on {host}: {why}"
        for (name, why), host in hosts.items()
    ]
    lacking = {each[2]: each[1] for each in entries if each[0] == "unregistered"}
    own = marked(sets.records_of(sets.loaded.values())) if lacking else {}
    words += (
        f"{verdict.name_of(each)} is not patched on {lacking[mark]}: its set registers it on the "
        "driver, and not there"
        for mark, each in own.items()
        if mark in lacking and each.state in ("pending", "applied")
    )
    return [["word", each] for each in words]


def _enter(entries: "list[Entry]") -> None:
    differences = [each for each in entries if each[0] in _DIFFERENCES]
    entries = [each for each in entries if each[0] not in _DIFFERENCES]
    entries += _differences(differences) if differences else []
    is_problem = any(entry[0] in ("problem", "error", "lost") for entry in entries)
    for each in process.ledgers:
        each.enter(entries, is_problem)
