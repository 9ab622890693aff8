"""``verify()``: the patches that are not in force, and why.

Each patch's effect examines that patch. ``stale`` seeks who still holds the originals, with
``heap`` and ``holders``. ``leaks`` does the same for what an undone patch had stored. ``drift``
compares with a lock file, and ``table`` prints a report.
"""

from lazypatch import _registry
from lazypatch._hints import Any, Iterable
from lazypatch._patch import Patch
from lazypatch._registry import PROBLEMS

FORMAT = 1  # of the JSON report, which users store
KINDS = (
    *PROBLEMS,
    "undefined",
    "stale",
    "signature",
    "added",
    "obsolete",
    "unchecked",
    "unused",
    "pending",
)


class Finding:
    """One way in which a patch falls short. ``detail`` says what to do about it."""

    __module__ = "lazypatch"
    __slots__ = ("detail", "kind", "patch")

    def __init__(self, kind: str, patch: Patch, detail: str) -> None:
        self.kind = kind
        self.patch = patch
        self.detail = detail

    def __repr__(self) -> str:
        return f"<Finding {self.kind} {self.patch.target}: {self.detail}>"


class Report:
    """The findings at one moment, the gravest first."""

    __module__ = "lazypatch"

    def __init__(self, findings: "Iterable[Finding]", patches: "Iterable[Patch]") -> None:
        self.findings = tuple(sorted(findings, key=lambda finding: KINDS.index(finding.kind)))
        self._patches = {patch: _describe(patch) for patch in patches}

    @property
    def ok(self) -> bool:
        """False if a finding is failed, missed, displaced, recursion, shadowed or drifted."""
        return not any(finding.kind in PROBLEMS for finding in self.findings)

    def to_dict(self) -> "dict[str, Any]":
        """The report in its JSON format."""
        findings = [
            {
                "kind": finding.kind,
                "patch": dict(self._patches[finding.patch]),
                "detail": finding.detail,
            }
            for finding in self.findings
        ]
        patches = [dict(patch) for patch in self._patches.values()]
        return {"format": FORMAT, "ok": self.ok, "findings": findings, "patches": patches}

    def __str__(self) -> str:
        from lazypatch._report import table

        return table.render(self.to_dict())

    def __repr__(self) -> str:
        return f"<Report, {'ok' if self.ok else 'not ok'}, {len(self.findings)} findings>"


def verify(seeks_holders: bool = True) -> Report:
    """Seeking holders takes most of the time, and has no bearing on whether the report is ok."""
    records = [record for record in list(_registry.records) if record.state != "undone"]
    findings: list[Finding] = []
    in_force: dict[_registry.Record, Any] = {}  # each patch with its main stack
    for record in records:
        found = dict(record.effect.examine()) if record.is_alive else {}
        if record.has_failed_unhandled:
            found = {"failed": f"{record.problem}\n{record.effect.advice}"}
        findings += [Finding(kind, record.patch, detail) for kind, detail in found.items()]
        if record.state == "applied" and found.keys().isdisjoint(("missed", "displaced")):
            in_force.update((record, stack) for stack in record.effect.patched_stacks())
    if seeks_holders and in_force:
        from lazypatch._report import stale

        findings += [Finding("stale", record.patch, text) for record, text in stale.find(in_force)]
    return Report(findings, (record.patch for record in records))


def to_json(document: object) -> str:
    from json.encoder import JSONEncoder  # json.dumps may well be patched

    return JSONEncoder(indent=2).encode(document) + "\n"


def _describe(patch: Patch) -> "dict[str, Any]":
    return {
        "target": patch.target,
        "verb": patch.verb,
        "state": patch.state,
        "origin": patch.origin,
        "reason": patch.reason,
        "skipped_because": patch._record.problem if patch.state == "skipped" else None,
    }
