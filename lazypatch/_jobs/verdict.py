"""``--strict`` and ``--report``: the verdict at the end of a process.

Under ``--strict`` each process enters its problems in the ``ledger``, so that they count even if
nobody looks at its exit status. A failure is entered at once, since the process may be killed.
"""

import os
import sys

from lazypatch import _patch, _registry
from lazypatch._hints import Collection
from lazypatch._jobs import endings, ledger
from lazypatch._registry import Record


class _Verdict:
    """What this process is to do at its end."""

    is_strict = False
    has_sets = False  # whether the command line has led to any
    ledgers: "tuple[str, ...]" = ()
    report_file = ""
    pid = 0  # of the process that asked for the report; a fork must not overwrite it
    entered: "Collection[Record]" = ()  # those whose problems it has last entered
    inherited: "Collection[Record]" = ()  # those that were not in force when it was forked


def arrange(is_strict: bool, report_file: str, ledgers: "list[str]", has_sets: bool) -> None:
    _Verdict.report_file = report_file or _Verdict.report_file
    _Verdict.ledgers = tuple(dict.fromkeys((*_Verdict.ledgers, *ledgers)))
    _Verdict.has_sets |= has_sets
    if not _Verdict.pid:  # the first call
        endings.watch_orderly_end(_judge)
    _Verdict.pid = os.getpid()
    if is_strict and not _Verdict.is_strict:
        _Verdict.is_strict = True
        endings.watch_other_ends()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_note_inheritance)
        _registry.failure_listeners.append(_enter_failure)
        for record in [record for record in list(_registry.records) if record.state == "failed"]:
            _enter_failure(record)


def _note_inheritance() -> None:
    """After a fork, leave the patches that are not in force now to the parent's verdict.

    The parent may have forked inside ``mock.patch``, and put such a patch back afterwards.
    """
    _Verdict.entered = ()
    _Verdict.inherited = set(filter(_is_out_of_force, list(_registry.records)))


def _is_out_of_force(record: Record) -> bool:
    stacks = record.effect.patched_stacks() if record.state == "applied" else ()
    return record.state == "failed" or not all(stack.is_in_force for stack in stacks)


def _enter_failure(record: Record) -> None:
    text = _describe("failed", record, record.problem) if record.state == "failed" else ""
    ledger.enter(_Verdict.ledgers, str(record.serial), text)


def _describe(kind: str, record: Record, detail: str) -> str:
    return f"{kind} {record.target.text} (from {record.origin}): {detail}".partition("\n")[0]


def _judge(is_orderly: bool) -> bool:
    """A worker that ends abruptly keeps its exit status: its parent may count on that."""
    own_ledgers = [path for path in _Verdict.ledgers if ledger.is_own(path)]
    answers_itself = is_orderly or bool(own_ledgers)
    problems = enter_problems()
    complaint = ""
    if problems and answers_itself:
        from lazypatch._report import verify

        complaint = f"lazypatch: --strict: not every patch is in force\n{verify()}\n"
    for path in own_ledgers:
        complaint += ledger.close(path, _Verdict.has_sets or _patch.last_serial > 0, problems)
    if complaint:
        sys.stderr.write(complaint)
    return (not is_orderly or _write_report()) and not complaint


def enter_problems() -> "list[str]":
    """Under ``--strict``, bring the ledger up to date with this process. Returns its problems."""
    if not (_Verdict.is_strict and _patch.last_serial):
        return []
    from lazypatch._report import PROBLEMS, verify

    problems = {
        finding.patch._record: _describe(finding.kind, finding.patch._record, finding.detail)
        for finding in verify(seeks_holders=False).findings
        if finding.kind in PROBLEMS and finding.patch._record not in _Verdict.inherited
    }
    others = [path for path in _Verdict.ledgers if not ledger.is_own(path)]
    if not _Verdict.has_sets:
        _Verdict.has_sets = True  # saying it once is enough
        ledger.enter(others, ledger.HAS_PATCHES, "")
    for record in problems.keys() ^ _Verdict.entered:
        ledger.enter(others, str(record.serial), problems.get(record, ""))
    _Verdict.entered = set(problems)
    return list(problems.values())


def _write_report() -> bool:
    file = _Verdict.report_file
    if not file or ("{pid}" not in file and os.getpid() != _Verdict.pid):
        return True
    from lazypatch._files import write_report
    from lazypatch._report import to_json, verify

    return write_report(file, to_json(verify().to_dict()))
