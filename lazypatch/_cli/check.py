"""``lazypatch check``: give every patch its turn, and report on all of them at once."""

import gc
import os
import sys

from lazypatch import _registry, _report
from lazypatch._cli import config
from lazypatch._cli.options import Command, UsageError
from lazypatch._engine import turn
from lazypatch._errors import Refusal, describe
from lazypatch._files import write_report
from lazypatch._hints import Any
from lazypatch._jobs import is_disabled, sets, verdict
from lazypatch._registry import Record
from lazypatch._report import Finding
from lazypatch._text import syntax

_ROOM_FOR_TREES = 8 << 20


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
        turn.may_import, syntax.room = not command.no_import, _ROOM_FOR_TREES
        errors += config.load_leniently(plan)
        broken = _try_all()
        if not (errors or _registry.records):
            errors.append("the patch sets have registered no patch")
        document = _review(broken, lock_file, bool(command.json or plan.report))
        if errors:
            document.update(ok=False, errors=errors)
        text = _report.to_json(document)
        is_written = not plan.report or write_report(plan.report, text)
        if not command.json:
            from lazypatch._report import table

            is_coloured = _takes_codes(output.fileno()) and not os.environ.get("NO_COLOR")
            text = (
                table.render(document, is_coloured, is_check=True, is_whole=command.verbose) + "\n"
            )
        sys.stdout.flush()
        output.write(text)
    verdict.leave_unsaid()
    return 0 if document["ok"] and is_written else 1


def _takes_codes(descriptor: int) -> bool:
    """What ``system`` imports may be the target of an edit, so only Windows loads it this soon."""
    if os.name != "nt" or not os.isatty(descriptor):
        return os.isatty(descriptor)
    from lazypatch._cli.system import takes_colours

    return takes_colours(descriptor)


def _review(
    broken: "dict[str, BaseException]", lock_file: str, is_stored: bool
) -> "dict[str, Any]":
    # Only now: what this imports may be the target of an early patch or an edit.
    from lazypatch._effects.facts import Facts
    from lazypatch._report import drift

    try:
        lock = drift.Lock(lock_file) if lock_file else None
    except Refusal as refusal:
        raise UsageError(f"cannot compare with {lock_file}: {refusal}") from None
    gc.disable()  # it would walk the syntax trees again and again
    sources, from_source = _try_on_source(broken)
    records, found = list(_registry.records), []
    for record in records:
        try:
            found += [
                Finding(kind, record.patch, text) for kind, text in record.effect.review(sources)
            ]
        except Refusal as refusal:
            turn.fail_now(record, refusal)
    found += _report.verify().findings
    kinds: dict[Record, set[str]] = {record: set() for record in records}
    for finding in found:
        kinds.setdefault(finding.patch._record, set()).add(finding.kind)
    facts, gone = {}, []
    for record in records:
        if record.problem.startswith(turn.NO_ANSWER) and "unchecked" not in kinds[record]:
            found.append(Finding("unchecked", record.patch, record.problem))
        has_facts = (lock or is_stored) and record.state == "applied" and not record.is_for_program
        now = (record.effect.facts(sources) if has_facts else None) or Facts()
        facts[record] = now.to_dict(with_source=record.effect.hides_original())
        if lock and (change := lock.drift(record, now, kinds[record], sources)):
            found.append(Finding(change[0], record.patch, change[1]))
        if lock and any(facts[record].values()) and not lock.entry_for(record):
            sys.stderr.write(f"lazypatch: the lock file has nothing on {record.target.text}\n")
    has_callbacks = any(
        each.effect.may_add_to(each.target.path, True) or "*" in each.target.path
        for each in records
    )
    is_whole = not (broken and has_callbacks)
    for entry, change in lock.without_patch(records, sources, is_whole) if lock else ():
        if change:
            gone.append({"kind": change[0], "patch": entry.patch, "detail": change[1]})
        elif is_whole:
            sys.stderr.write(
                f"lazypatch: the lock file's patch on {entry.patch['target']} is gone\n"
            )
    report = _report.Report(found, (record.patch for record in records))
    document = report.to_dict()
    for record, patch in zip(records, document["patches"], strict=True):
        patch.update(facts[record])
    document["findings"] = sorted(
        document["findings"] + gone, key=lambda each: _report.KINDS.index(each["kind"])
    )
    document["ok"] = report.ok and not any(each["kind"] == "drifted" for each in gone)
    if left_out := [file for record in records for file in record.effect.left_out()]:
        document["skipped_files"] = left_out
    return {**document, "from_source": from_source} if from_source else document


def _try_on_source(broken: "dict[str, BaseException]") -> "tuple[Any, int]":
    """Judge the patches whose imports have failed. Returns the Sources, and their number."""
    from lazypatch._cli import obstacles
    from lazypatch._effects.sources import NotInstalled, Sources

    due, said = [], set()
    for record in sorted(_registry.records, key=lambda record: record.state == "failed"):
        error = record.effect.obstacle
        if error is None or (record.error and record.error.__cause__ is not error):
            continue
        if obstacles.is_of_the_machine(record, error, broken):
            due.append(record)
            if turn.may_import and describe(error) not in said:
                said.add(problem := describe(error))
                problem = problem.strip().partition("\n")[0][:200]
                sys.stderr.write(
                    f"lazypatch: reading the source, since an import raises {problem}\n"
                )
        elif record.is_alive and turn.is_let_through(record):
            problem = f"with the patches, its module cannot be imported: {describe(error)}"
            turn.fail_now(record, Refusal(problem))
    # A name that one of them is to add was missing for the patches on top of it.
    adders = {each.target.path for each in due if each.missing == "add"}
    due += (
        e
        for e in _registry.records
        if e.target.path in adders
        and e.error
        and not e.effect.obstacle
        and not e.effect.hides_original()
    )
    suppliers = dict.fromkeys(record for record in due if record.effect.may_supply())
    for record in suppliers:
        record.effect.try_on_source(None)
    sources = Sources()
    for record in (record for record in due if record not in suppliers):
        record.effect.try_on_source(sources)
    failed = [record for record in _registry.records if record.error and record.target.modules]
    absent = [record for record in failed if not sources.patched.module(record.target.modules[0])]
    needed = sources.needed_packages({each.target.parts[0] for each in due}) if absent else {}
    for record in (record for record in absent if record.target.modules[0] in needed):
        NotInstalled(record.effect, sources, needed[record.target.modules[0]]).take_over()
    return sources, len(set(due) - set(absent))


def _try_all() -> "dict[str, BaseException]":
    """Returns the error of each module that cannot be imported."""
    tried: set[Record] = set()
    broken: dict[str, BaseException] = {}
    shows_progress = _takes_codes(2)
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
    return broken
