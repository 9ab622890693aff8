"""``lazypatch check``: give every patch its turn, and report on all of them at once."""

import os
import sys

from lazypatch import _registry, _report
from lazypatch._cli import config
from lazypatch._cli.options import Command, UsageError
from lazypatch._engine import turn
from lazypatch._errors import PatchError, Refusal
from lazypatch._files import write_report
from lazypatch._hints import Any
from lazypatch._jobs import Plan, is_disabled, sets, verdict
from lazypatch._registry import Record
from lazypatch._report import Finding


def main(command: Command) -> int:
    errors: list[str] = []
    plan = config.plan_for(command, errors)
    if is_disabled():
        raise UsageError("LAZYPATCH_DISABLE is set, so there is nothing to check")
    if not (plan.sets or errors or sets.loaded):
        raise UsageError("no patch set to check: give -p, set LAZYPATCH, or add [tool.lazypatch]")
    lock_file = command.against and os.path.abspath(command.against)  # a target may change folders
    if lock_file and not os.path.exists(lock_file):
        raise UsageError(f"cannot compare with {lock_file}: there is no such file")
    # Whatever the targets print, now or at exit, goes to stderr.
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace") as output:
        os.dup2(2, 1)
        del sys.argv[1:]  # a target may parse them
        errors += _load(plan)
        _try_all()
        if not (errors or _registry.records):
            errors.append("the patch sets have registered no patch")
        document = _review(lock_file)
        if errors:
            document.update(ok=False, errors=errors)
        text = _report.to_json(document)
        is_written = not plan.report or write_report(plan.report, text)
        if not command.json:
            from lazypatch._report import table

            is_coloured = output.isatty() and not os.environ.get("NO_COLOR")
            text = table.render(document, is_coloured, lists_skipped=True) + "\n"
        sys.stdout.flush()
        output.write(text)
    verdict.leave_unsaid()
    return 0 if document["ok"] and is_written else 1


def _review(lock_file: str) -> "dict[str, Any]":
    # Only now: what this imports may be the target of an early patch or an edit.
    from lazypatch._report import drift

    try:
        lock = drift.Lock(lock_file) if lock_file else None
    except Refusal as refusal:
        raise UsageError(f"cannot compare with {lock_file}: {refusal}") from None
    records, found = list(_registry.records), []
    for record in records:
        try:
            found += [Finding(kind, record.patch, text) for kind, text in record.effect.review()]
        except Refusal as refusal:
            turn.fail_now(record, refusal)
    found += _report.verify().findings
    added = {finding.patch for finding in found if finding.kind == "added"}
    facts: dict[Record, dict[str, str | None]] = {}
    for record in records:
        now = facts[record] = {"fingerprint": None, "signature": None}
        if record.state == "applied" and not record.is_for_program:
            now.update(record.effect.facts())
        if lock and (detail := lock.drift(record, now, record.patch in added)):
            found.append(Finding("drifted", record.patch, detail))
        if lock and any(now.values()) and not lock.has(record):
            sys.stderr.write(f"lazypatch: the lock file has nothing on {record.target.text}\n")
    report = _report.Report(found, (record.patch for record in records))
    for record, now in facts.items():
        report._patches[record.patch].update(now)
    document = report.to_dict()
    if left_out := [file for record in records for file in record.effect.left_out()]:
        document["skipped_files"] = left_out
    return document


def _load(plan: Plan) -> list[str]:
    """Returns the errors of the sets that cannot be loaded."""
    turn.keep_going = True
    _registry.verbose = bool(plan.verbose)
    config.put_on_path(config.current_folder())
    errors = []
    for patch_set in plan.sets:
        try:
            sets.load_all([patch_set])
        except PatchError as error:
            errors.append(str(error))
    return errors


def _try_all() -> None:
    tried: set[Record] = set()
    broken: dict[str, BaseException] = {}
    shows_progress = sys.stderr.isatty()
    # An import or a callback may register more.
    while waiting := [record for record in list(_registry.records) if record not in tried]:
        # Patches that apply before a module's body come last, since an import that is made for
        # another patch may apply them on the way.
        for record in sorted(waiting, key=lambda record: -record.effect.stage):
            tried.add(record)
            if shows_progress:
                line = f"[{len(tried)}/{len(_registry.records)}] {record.target.text}"
                print(f"\r\x1b[K{line[:79]}", end="", file=sys.stderr, flush=True)
            record.effect.try_out(broken)
    if shows_progress:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
