"""A closer look at the patches that may not be in force, as entries of the ledger."""

import os
import sys

from lazypatch import _registry
from lazypatch._cpython import namespace
from lazypatch._engine import findings
from lazypatch._errors import is_slip
from lazypatch._hints import Any, Iterator
from lazypatch._jobs import digest, encode, verdict
from lazypatch._jobs.ledger import Entry
from lazypatch._jobs.verdict import fields_of, name_of, process
from lazypatch._registry import PROBLEMS, Record


def examine(doubtful: "list[Record]") -> "tuple[dict[str, Entry], list[Entry]]":
    """The problems, by their keys, and the words."""
    problems, unsaid = {}, []
    for record in (record for record in doubtful if process.inherited.get(record, True)):
        found = list(_problems_of(record))
        for kind, detail in found:
            key = f"{id(record)} {kind}"
            problems[key] = ["problem", str(os.getpid()), key, kind, detail, *fields_of(record)]
        if not found and record.state == "applied" and record not in process.inherited:
            if record.effect.may_have_come_late() and not verdict.is_found(_looked_at(record)):
                unsaid.append(record)
    words = list(_parents_patches())
    if unsaid:
        from lazypatch._report import stale

        words += (f"stale {name_of(each)}: {text}" for each, text in stale.in_own_package(unsaid))
        verdict.note_found(*map(_looked_at, unsaid))
    return problems, [["word", word] for word in words]


def for_report(seeks_holders: bool) -> "list[Entry]":
    from lazypatch._report import verify

    entries = [["patch", *fields_of(record)] for record in list(_registry.records)]
    for finding in verify(seeks_holders).findings:
        if finding.kind not in PROBLEMS:
            entries.append(
                ["note", finding.kind, finding.detail, *fields_of(finding.patch._record)]
            )
    mark = "report " + digest(encode(entries))  # most workers have just the same to say
    if verdict.is_found(mark):
        return []
    return [*entries, ["found", mark]]


def _looked_at(record: Record) -> str:
    return f"the holders of {name_of(record)}"


def _problems_of(record: Record) -> "Iterator[tuple[str, str]]":
    if record.state == "failed":
        yield from [("failed", record.problem)] * record.has_failed_unhandled
    elif not _is_mocked_for_now(record):
        yield from (found for found in record.effect.examine() if found[0] in PROBLEMS)
    if record.state == "pending" and (advice := _misspelling(record)):
        yield "missed", advice


def _is_mocked_for_now(record: Record) -> bool:
    """A worker may be judged in the midst of a ``with mock.patch(...)``, which puts the patch back.

    That does not hold after ``patcher.start()``, which may never be stopped.
    """
    kind: Any = namespace(sys.modules.get("unittest.mock")).get("_patch")
    stacks = record.effect.patched_stacks() if kind else ()
    if not (gone := [each.installed for each in stacks if not each.is_in_force]):
        return False
    from gc import get_referrers

    patchers = (e for e in get_referrers(kind) if type(e) is kind and e not in kind._active_patches)
    return any(vars(each).get("temp_original", each) is gone[-1] for each in patchers)


def _misspelling(record: Record) -> "str | None":
    """An absent package is normal, unless a loaded one looks like the one that was meant."""
    absent = findings.first_absent(record.target)
    if absent is None or record.missing == "skip" or record.handler:
        return None
    rest, paths = (
        record.target.path.removeprefix(absent),
        {e.target.path for e in _registry.records},
    )
    for name in (name for name in list(sys.modules) if type(name) is str and is_slip(absent, name)):
        following = rest.partition("[")[0].split(".")[1:2]
        has_it = all(
            part in namespace(sys.modules[name]) or f"{name}.{part}" in sys.modules or "*" in part
            for part in following
        )
        if has_it and name + rest not in paths and findings.is_wanted_in_vain(record, absent):
            return f"there is no module {absent!r}; did you mean {name!r}, which is loaded?"
    return None


def _parents_patches() -> "Iterator[str]":
    """A spawned worker does not run what stands under ``if __name__ == "__main__":``."""
    own = {record.target.path for record in list(_registry.records)}
    for name, path, module, origin in process.expected:
        if path not in own and module in sys.modules:
            from lazypatch._jobs.workers import not_in_workers

            yield not_in_workers(name, origin)
