"""``lazypatch check``: import every target, and report on all patches at once."""

import os
import sys

from lazypatch import _registry
from lazypatch._apply import events, guards, lifecycle, outcome, patterns
from lazypatch._cli import config
from lazypatch._cli.options import Command, UsageError
from lazypatch._cpython import namespace
from lazypatch._errors import PatchError, Refusal, describe, suggest
from lazypatch._lookup.walk import ImportingWalk
from lazypatch._registry import Record
from lazypatch._report import checks, findings, table
from lazypatch._report.files import write_report
from lazypatch._start import sets
from lazypatch._start.plan import Plan
from lazypatch._start.switch import is_disabled
from lazypatch._target import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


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
        _import_targets()
        document = _review(lock_file)
        if errors:
            document.update(ok=False, errors=errors)
        text = findings.to_json(document)
        is_written = not plan.report or write_report(plan.report, text)
        if not command.json:
            is_coloured = output.isatty() and not os.environ.get("NO_COLOR")
            text = table.render(document, is_coloured, lists_skipped=True) + "\n"
        sys.stdout.flush()
        output.write(text)
    return 0 if document["ok"] and is_written else 1


def _review(lock_file: str) -> "dict[str, Any]":
    # Only now: what these two import may be the target of an early patch or an edit.
    from lazypatch._report import drift, review

    try:
        lock = drift.Lock(lock_file) if lock_file else None
    except Refusal as refusal:
        raise UsageError(f"cannot compare with {lock_file}: {refusal}") from None
    for record in list(_registry.records):
        if problem := review.wrapper_problem(record):
            events.fail_now(record, Refusal(problem))
    report = checks.verify([("added", review.added), ("signature", review.signature)])
    found = list(report.findings)
    for record in list(_registry.records):
        if detail := review.added_module(record):
            found.append(findings.Finding("added", record.patch, detail))
    added = {finding.patch for finding in found if finding.kind == "added"}
    facts = {record: drift.facts(record) for record in list(_registry.records)}
    for record, now in facts.items():
        if detail := review.obsolete(record):
            found.append(findings.Finding("obsolete", record.patch, detail))
        if lock and (detail := lock.drift(record, now, record.patch in added)):
            found.append(findings.Finding("drifted", record.patch, detail))
        if lock and any(now.values()) and not lock.has(record):
            sys.stderr.write(f"lazypatch: the lock file has nothing on {record.target.text}\n")
    report = findings.Report(found, (record.patch for record in facts))
    for record, now in facts.items():
        report._patches[record.patch].update(now)
    document = report.to_dict()
    if skipped := review.skipped_files(list(facts)):
        document["skipped_files"] = skipped
    return document


def _load(plan: Plan) -> list[str]:
    """Returns the errors of the sets that cannot be loaded."""
    outcome.keep_going = True
    _registry.verbose = bool(plan.verbose)
    config.put_on_path(config.current_folder())
    errors = []
    for patch_set in plan.sets:
        try:
            sets.load_all([patch_set])
        except PatchError as error:
            errors.append(str(error))
    return errors


def _import_targets() -> None:
    tried: set[Record] = set()
    broken: dict[str, BaseException] = {}
    shows_progress = sys.stderr.isatty()
    # An import or a callback may register more.
    while waiting := [record for record in list(_registry.records) if record not in tried]:
        for record in waiting:
            tried.add(record)
            if record.verb.matches_many:
                _import_matches(record, record.target.modules[-2])
            elif _is_untried(record):
                if shows_progress:
                    line = f"[{len(tried)}/{len(_registry.records)}] {record.target.text}"
                    print(f"\r\x1b[K{line[:79]}", end="", file=sys.stderr, flush=True)
                _import_target(record, broken)
    if shows_progress:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _is_untried(record: Record) -> bool:
    """A redirect has applied once its file begins to run, and that may yet raise."""
    if record.verb.redirects and record.state == "applied":
        return record.target.text not in sys.modules
    return record.state == "pending" and not record.verb.makes_dummy


def _import_target(record: Record, broken: dict[str, BaseException]) -> None:
    """Import the patch's target, which applies the patch. If that cannot be, skip or fail it.

    ``broken`` has the error of each module whose import has failed, so that it runs only once.
    """
    modules = record.target.modules
    error = broken.get(modules[-1])
    if error is None:
        try:
            walk = ImportingWalk(record.target, ends_at_module=record.verb.targets_module)
        except (Exception, SystemExit) as raised:
            error = raised
        else:
            events.new_run().complete([record])
            if walk.status != "waiting":
                return
            error = ModuleNotFoundError(name=walk.module_name)
    if not _is_untried(record):
        return
    is_absent = isinstance(error, ModuleNotFoundError) and error.name in modules
    dummies = [dummy for dummy in _registry.dummy_makers if dummy.visible_to]
    if is_absent and any(is_within(modules[-1], dummy.target.text) for dummy in dummies):
        return  # it applies when a package that sees the dummy imports it
    if not is_absent and modules[-1] not in sys.modules:
        broken[modules[-1]] = error
    try:
        if is_absent:
            problem = _absence(str(getattr(error, "name", "")))
            if record.verb is _registry.DIFF:
                problem += "\napply_diff() has strip=, package= and exclude= for other layouts"
        else:
            problem = f"its module cannot be imported: {describe(error)}"
        objection = guards.objection(record)
    except Exception as cause:
        events.fail_now(record, cause)
        return
    if objection or (is_absent and record.missing == "skip"):
        lifecycle.settle(record, record.round, skipped_because=objection or problem)
    else:
        events.fail_now(record, Refusal(problem))


def _import_matches(record: Record, name: str) -> None:
    """Import what the pattern matches, from this module down.

    A pattern does not say that any one module exists or works here, so those that fail are left.
    """
    from pkgutil import iter_modules

    try:
        __import__(name)
    except (Exception, SystemExit):
        return
    for found in list(iter_modules(namespace(sys.modules.get(name)).get("__path__") or [])):
        child = f"{name}.{found.name}"
        is_on_the_way = found.ispkg and patterns.may_match_below(record, child)
        is_wanted = is_on_the_way or patterns.matches(record, child)
        if record.is_due and is_wanted and found.name != "__main__":
            _import_matches(record, child)


def _absence(name: str) -> str:
    from pkgutil import iter_modules

    package, _, child = name.rpartition(".")
    path = getattr(sys.modules.get(package), "__path__", []) if package else None
    return (
        f"there is no module {name!r}{suggest(child, (found.name for found in iter_modules(path)))}"
    )
