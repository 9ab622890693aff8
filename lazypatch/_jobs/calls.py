"""``--calls`` in one process, and what all processes' entries come to.

A patch has *parts*: the hunks of an edit or a diff, or else the one part "". Its effect says which
of them can run, and tells when one does. That is entered at once, since the process may be killed.

=====================================  =========================================================
``calls``                              The job's first process wants the tally.
``parts``, parts, *patch*              It has had its turn. Each part is followed by a space.
``unreached``, parts, *patch*          It has not, and these are the parts that it seems to have.
``ran``, part, *patch*                 The part has run.
``unseen``, why                        Code may have run without a sign.
=====================================  =========================================================
"""

import os
import sys

from lazypatch import _registry
from lazypatch._cpython import namespace
from lazypatch._engine import monitor
from lazypatch._hints import Any, Callable
from lazypatch._jobs.ledger import Entry, Ledger
from lazypatch._jobs.verdict import fields_of, identity, process
from lazypatch._registry import Record

_TRACED = "torch.compile has traced code, which then never starts"
_SCRIPTED = "TorchScript has compiled code, which then never starts"


class _Watch:
    def __init__(self) -> None:
        self._said: dict[tuple[str, ...], None] = {}
        self._heard: dict[Ledger, int] = {}  # how much of that each has
        self.asked_for: set[int] = set()  # the ids of what lazypatch.original() has handed out

    def ran(self, record: Record, part: str) -> None:
        self._say("ran", part, *fields_of(record))

    def bypassed(self, record: Record, original: str, place: str) -> None:
        detail = (
            f"the original {original} ran without the patch, first from {place}; if that is meant, "
            "call lazypatch.original(), or else look for a stale finding in --report FILE"
        )
        key = str(os.getpid()), f"{id(record)} bypassed"
        if all(entry[1:3] != key for entry in list(self._said)):
            self._say("problem", *key, "bypassed", detail, *fields_of(record))

    def add_to(self, report: "dict[str, Any]") -> None:
        """For the report of this process alone."""
        entries = [["calls"], *map(list, list(self._said))]
        own = _registry.load("lazypatch._jobs.summary:Summary")(entries).to_dict()
        report["findings"] += own["findings"]
        report.update(ok=report["ok"] and own["ok"], calls=own["calls"])

    def settled(self, record: Record) -> None:
        parts = record.effect.watch_calls(self) if record.state == "applied" else []
        self._say("parts", "".join(f"{each} " for each in parts), *fields_of(record))

    def finish(self) -> None:
        for record in (each for each in list(_registry.records) if each.state == "pending"):
            parts = "".join(f"{each} " for each in record.effect.parts_to_come())
            self._said[("unreached", parts, *fields_of(record))] = None
        counters = namespace(sys.modules.get("torch._dynamo.utils")).get("counters", {})
        stats, frames = counters.get("stats", {}), counters.get("frames", {})
        if stats.get("unique_graphs") or frames.get("total"):
            self._said["unseen", _TRACED] = None
        if "torch" in sys.modules and any(
            _registry.load("lazypatch._effects.compilers:scripted")()
        ):
            self._said["unseen", _SCRIPTED] = None
        self._say()

    def stop(self) -> None:
        """A Dask worker goes on to serve other jobs."""
        _registry.watch, self._said, self._heard = None, {}, {}
        _registry.state_listeners.remove(self.settled)
        process.collectors.remove(self.finish)

    def _say(self, *entry: str) -> None:
        if not _registry.watch:
            return
        self._said.update({entry: None} if entry else {})
        for ledger in list(process.ledgers):
            done, self._heard[ledger] = self._heard.get(ledger, 0), len(self._said)
            if done < len(self._said):
                new = list(map(list, list(self._said)[done:]))
                ledger.enter(new, any(each[0] == "problem" for each in new))


_WATCH = _Watch()


def start() -> None:
    """A Python that is too old may be only a helper of the job, so it goes on unwatched."""
    if _registry.watch is None and sys.version_info >= (3, 12):
        monitor.start()
        watch = _registry.watch = _WATCH
        _registry.state_listeners.append(watch.settled)
        process.collectors.append(watch.finish)
        for record in (each for each in list(_registry.records) if each.state == "applied"):
            watch.settled(record)
    elif _registry.watch is None:
        for ledger in process.ledgers:
            ledger.enter([["unseen", f"{sys.executable} is older than Python 3.12"]])


class Tally:
    """``entries_of`` gives the ledger's entries of a kind, without their first word."""

    def __init__(self, entries_of: "Callable[[str], list[Entry]]") -> None:
        patches: dict[tuple[str, ...], tuple[list[str], set[str]]] = {}
        for parts, *fields in entries_of("parts"):
            known = patches.get(identity(fields), (fields, set()))
            patches[identity(fields)] = (
                fields if parts else known[0],
                known[1] | set(parts.split(" ")[:-1]),
            )
        for parts, *fields in entries_of("unreached"):
            patches.setdefault(identity(fields), (fields, set(parts.split(" ")[:-1])))
        ran = {(part, *identity(fields)) for part, *fields in entries_of("ran")}
        self.caveats = sorted({why for (why,) in entries_of("unseen")})
        self.counts = dict.fromkeys(("patches", "patches_ran", "hunks", "hunks_ran"), 0)
        self.unused: list[tuple[str, ...]] = []  # each a finding, without the caveats
        for name, (fields, own) in patches.items():
            idle = sorted(
                (part for part in own if (part, *name) not in ran), key=lambda e: int(e or 0)
            )
            noun = "patches" if own == {""} else "hunks"
            self.counts[noun] += len(own)
            self.counts[f"{noun}_ran"] += len(own) - len(idle)
            if idle:
                detail = (
                    "no process ran it"
                    if idle == [""]
                    else "no new line ran of " + ", ".join(f"hunk {e}" for e in idle)
                )
                detail += "; none imported its module" * (fields[2] == "pending")
                self.unused.append(("unused", detail, *fields))

    def findings(self) -> "list[tuple[str, ...]]":
        doubts = "".join(f"; that may be wrong, since {why}" for why in self.caveats)
        return [(kind, detail + doubts, *fields) for kind, detail, *fields in self.unused]

    def __str__(self) -> str:
        counts = self.counts
        nouns = [noun for noun in ("patches", "hunks") if counts[noun]] or ["patches"]
        line = " and ".join(f"{counts[f'{e}_ran']} of {counts[e]} {e}" for e in nouns) + " ran"
        return line + "".join(f", or more: {why}" for why in self.caveats[-1:] if self.unused)

    def to_dict(self) -> "dict[str, Any]":
        return {**self.counts, "caveats": self.caveats}
