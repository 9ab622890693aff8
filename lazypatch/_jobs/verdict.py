"""The verdict: what each process has to say of its patches, and whom it tells.

A process that is part of a job enters that in the ``ledger``, so it counts even if nobody looks at
the process's exit status. A failure is entered at once, since the process may be killed. A process
with nobody to tell prints its own findings. The first word of an entry says what it is:

===========================================  ====================================================
``problem``, pid, key, *finding*             Without the finding, it takes an earlier one back.
``absent``, set, name, name, *finding*       A problem, unless some process has *found* a name.
``found``, name...                           A module, the ``name_of`` a patch, or a milestone.
``word``, text                               Is printed, and fails nothing.
``patch``, *patch* and ``note``, *finding*   For the job's report alone.
``error``, text and ``lost``, why            A problem that belongs to no patch.
``answer``, pid                              The process has been asked, and has entered its part.
===========================================  ====================================================

A *patch* is the fields of the JSON report, and a *finding* is its kind and detail before those.
Every job runs this file, so all that a right one does not need is in the files that it loads.
"""

import _thread
import os
import sys

from lazypatch import _cpython, _patch, _registry
from lazypatch._hints import Callable, Collection, Iterable, Sequence
from lazypatch._jobs import endings, is_disabled, ledger, sets
from lazypatch._jobs.ledger import Entry, Ledger
from lazypatch._registry import Record, load

A_PYTHON, A_PATCH = "a Python", "a patch"  # the milestones
NO_PATCH = (
    "there is no patch set and no patch; give -p, set LAZYPATCH, or add [tool.lazypatch] to "
    "pyproject.toml"
)
_ASKING = "lazypatch._jobs.asking"


class process:
    """This process's part in its jobs."""

    ledgers: "list[Ledger]" = []  # noqa: RUF012 (the outermost first)
    own: "list[Ledger]" = []  # noqa: RUF012
    report_file = ""  # for a report of this process alone
    has_joined = False
    entered: "Collection[str]" = ()  # the keys of the problems that it has last entered
    found: "set[str] | None" = None  # what the ledgers are known to have
    inherited: "dict[Record, bool]" = {}  # noqa: RUF012 (see note_inheritance)
    collectors: "list[Callable[[], None]]" = []  # noqa: RUF012 (each brings news for the ledgers)
    # The program's own patches in the parent, which a spawned worker may lack; see `workers`.
    expected: "Collection[tuple[str, str, str, str]]" = ()


def join(rows: "Iterable[list[str]] | None" = None) -> None:
    """Become part of the jobs that have these ledgers, or else of those in the environment."""
    if rows is not None:
        ledgers = [Ledger(*row) for row in rows]
    else:
        ledgers = [] if process.has_joined or sys.flags.ignore_environment else ledger.inherited()
    known = {each.spare for each in process.ledgers}
    for each in (each for each in ledgers if each.spare not in known):
        process.ledgers.append(each)
        is_main_interpreter = getattr(_thread, "_is_main_interpreter", lambda: True)()
        if each.owner == str(os.getpid()) and is_main_interpreter:  # the program has called os.exec
            each.make_main()
            process.own.append(each)
            ledger.export(process.ledgers)
    if not process.has_joined:
        process.has_joined = True
        _patch.watch_exit()
        endings.watch(_judge, _before_exec)
        _registry.state_listeners.append(_tell_at_once)
    if "--multiprocessing-fork" in sys.orig_argv:
        load(f"{_ASKING}:listen")()
    _registry.when_imported("multiprocessing.spawn", lambda m: adapt("adapt_spawn", m))
    popen = "multiprocessing.popen_spawn_win32" if os.name == "nt" else "multiprocessing.popen_fork"
    _registry.when_imported(popen, lambda m: load(f"{_ASKING}:adapt_popen")(m))


def adapt(adapter: str, module: object) -> None:
    load(f"lazypatch._jobs.workers:{adapter}")(module)


def begin_job(rule: str = "", report: str = "", set_keys: "Iterable[str]" = ()) -> Ledger:
    """Make this process the first of a job, which all its children are part of."""
    join()
    process.own.append(Ledger.open(rule, report, *set_keys))
    process.ledgers.append(process.own[-1])
    ledger.export(process.ledgers)
    return process.own[-1]


def hear_workers() -> None:
    """For a program that no command has started, once it has patches and may get workers."""
    join()
    if not process.ledgers:
        process.own.append(Ledger.open())
        process.ledgers.append(process.own[-1])


def end_job(own: Ledger, entries: "list[Entry]") -> "list[Entry]":
    """All that the job's processes have said. ``entries`` are those of this one."""
    process.own.remove(own)
    process.ledgers.remove(own)
    if ledger.VARIABLE in os.environ:
        ledger.export(process.ledgers)
    return [*entries, *own.close()]


def hide_own_ledger() -> None:
    """After ``uninstall()``, children are no part of the job that ``install()`` has begun."""
    is_kept = (each.rule or each.report or each not in process.own for each in process.ledgers)
    if ledger.VARIABLE in os.environ and not any(is_kept):
        ledger.export([])


def leave_unsaid() -> None:
    """What is amiss now has been shown, as by ``check`` or pytest. Do not say it again."""
    process.inherited = dict.fromkeys(_patch.doubtful_patches(), False)
    process.entered = ()  # or an outer job would be told that those problems are over


def at_exit() -> None:
    """The process may have had no reason to join a job until now."""
    if not process.has_joined:
        join()
    endings.end_in_order()


def name_of(record: Record) -> str:
    """What a patch is called in every process."""
    return f"{record.target.text} (from {record.origin})"


def fields_of(record: Record) -> "list[str]":
    why = record.problem if record.state == "skipped" else ""
    return [
        record.target.text,
        record.verb.name,
        record.state,
        record.origin,
        record.reason or "",
        why,
    ]


def identity(fields: "Sequence[str]") -> "tuple[str, ...]":
    """Those of a patch's fields that are the same in every process."""
    return fields[0], fields[1], fields[3]


def is_found(name: str) -> bool:
    """Whether the other owners have been told. This saves each worker the work."""
    if process.found is None:
        said = [
            {name for entry in each.read() if entry[0] == "found" for name in entry[1:]}
            for each in process.ledgers
            if each not in process.own
        ]
        process.found = said[0].intersection(*said) if said else set()
    return name in process.found


def note_found(*names: str) -> None:
    if new := [name for name in dict.fromkeys(names) if not is_found(name)]:
        process.found = {*(process.found or ()), *new}
        for each in (each for each in process.ledgers if each not in process.own):
            each.enter([["found", *new]])


def enter(seeks_holders: bool = False) -> "tuple[list[Entry], bool]":
    """Bring the ledgers of other processes up to date with this one.

    Returns its entries, and whether those that matter are sure to be read.
    """
    for collect in list(process.collectors):
        collect()
    doubtful, process.found = _patch.doubtful_patches(), None
    problems: dict[str, Entry] = {}
    entries: list[Entry] = []
    if doubtful or process.expected:
        problems, entries = load("lazypatch._jobs.doubts:examine")(doubtful)
    if any(each.rule for each in process.ledgers):
        entries += _what_cannot_apply()
    if any(each.report for each in process.ledgers):
        entries += load("lazypatch._jobs.doubts:for_report")(seeks_holders)
    entries += [["found", *(process.found or ())]] * bool(process.own)
    grave = [*problems.values(), *(_problem(key) for key in process.entered if key not in problems)]
    process.entered, is_heard = set(problems), bool(process.ledgers)
    for each in (each for each in process.ledgers if each not in process.own):
        # A word is for the innermost job alone, so that it is said once.
        rest = [entry for entry in entries if entry[0] != "word" or each is process.ledgers[-1]]
        is_heard &= not grave or each.enter(grave, is_problem=True)
        is_heard &= not rest or each.enter(rest)
    return [*problems.values(), *entries], is_heard


def _what_cannot_apply() -> "list[Entry]":
    """Note which patches have a module here. The others are ``absent``, unless excused."""
    found, unplaced = [A_PATCH] * bool(_patch.last_serial), []
    for record in list(_registry.records):
        module = record.target.modules[-1:]
        if record.is_for_program or (record._effect and record.effect.lazy_name):
            unplaced.append(record)
        elif module and module[0] not in found and not is_found(module[0]):
            if record.state != "pending" or _cpython.is_on_path(record.target.modules):
                found += module * _has_met_its_module(record)
            else:
                unplaced.append(record)
    note_found(*found)
    if unplaced or not all(each.serials for each in list(sets.loaded.values())):
        return list(load("lazypatch._jobs.absence:examine")(unplaced))
    return []


def _has_met_its_module(record: Record) -> bool:
    """A patch may have been skipped, or have failed, just because its module is absent."""
    return record.state in ("pending", "applied") or record.target.modules[-1] in sys.modules


def _tell_at_once(record: Record) -> None:
    others = [each for each in process.ledgers if each not in process.own]
    key = f"{id(record)} failed"
    if record.has_failed_unhandled:
        entry = _problem(key, "failed", record.problem, *fields_of(record))
        process.entered = {*process.entered, key}
    elif key in process.entered:
        entry, process.entered = _problem(key), set(process.entered) - {key}
    else:
        if record.state == "applied" and any(each.rule for each in others):
            modules = [name_of(record)] if record.is_for_program else record.target.modules[-1:]
            note_found(A_PATCH, *modules)
        return
    for each in others:
        each.enter([entry], is_problem=True)


def _problem(key: str, *finding: str) -> "Entry":
    return ["problem", str(os.getpid()), key, *finding]


def note_inheritance() -> None:
    """After a fork, note the patches that have had their turn, and whether each is in force.

    What is amiss now is left to the parent's verdict. The parent may have forked inside
    ``mock.patch``, and put the patch back afterwards.
    """
    process.own, process.entered = [], ()
    process.collectors = [_registry.watch.finish] if _registry.watch else []
    process.inherited = {
        record: record.is_alive and all(each.is_in_force for each in record.effect.patched_stacks())
        for record in list(_registry.records)
        if record.state in ("applied", "failed")
    }
    if process.has_joined and _ASKING in sys.modules:  # or nobody is going to ask
        sys.modules[_ASKING].listen()


def tell(is_orderly: bool = False) -> "list[Entry]":
    is_kept = any(each.report not in ("", os.devnull) for each in process.ledgers)
    entries, is_heard = enter(seeks_holders=is_orderly and is_kept)
    if not (is_heard or process.own) and any(each[0] in ("problem", "word") for each in entries):
        load("lazypatch._jobs.summary:Summary")(entries).say()
    return entries


def _before_exec() -> None:
    """The next program may be no Python. If it is one, it takes this job's ledger over."""
    entries = tell()
    problems = [entry for entry in entries if entry[0] == "problem"]
    for own in process.own if problems else ():
        own.enter(problems, is_problem=True)
    if problems and process.own:
        load("lazypatch._jobs.summary:Summary")(problems).say()


def _judge(is_orderly: bool) -> bool:
    """Only the launcher fails for the verdict. If judging itself raises, there is no good one."""
    try:
        entries = tell(is_orderly)
        is_written = not (is_orderly and process.report_file) or _write_own_report()
    except Exception as error:
        entries, is_written = [["error", f"the patches cannot be judged: {error!r}"]], True
        others = [each for each in process.ledgers if each not in process.own]
        if not ([each for each in others if each.enter(entries, is_problem=True)] or process.own):
            say(entries[0][1])
    results = [conclude(own, end_job(own, entries)) for own in process.own[::-1]]
    return all(results) and (is_written or not results)


def conclude(own: Ledger, entries: "list[Entry]", needs_python: bool = False) -> bool:
    """Say what is wrong with a job that has ended. Returns whether its status may stay."""
    has_patches = own.sets or any(A_PATCH in entry for entry in entries)
    needs_patches = bool(own.rule) and not (has_patches or is_disabled())
    if needs_patches and own.rule != "strict":
        say(NO_PATCH)
        needs_patches = False
    if all(entry[0] in ("found", "answer") for entry in entries):
        if not (own.report or needs_python or needs_patches):
            return True
    try:
        summary = load("lazypatch._jobs.summary:Summary")(entries, own)
        return bool(summary.conclude(needs_patches, needs_python))
    except Exception as error:  # the program has left the process unable to import, say
        say(f"not every patch is in force, and wording that has raised {error!r}")
        return own.rule not in ("strict", "default")


def say(line: str) -> None:
    """The program may have closed ``sys.stderr``, or have put a buffer of its own there."""
    text = f"lazypatch: {line}\n"
    try:
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        pass
    try:
        os.write(2, text.encode(getattr(sys.__stderr__, "encoding", "utf-8"), "backslashreplace"))
    except OSError:
        pass


def _write_own_report() -> bool:
    from lazypatch._files import write_report
    from lazypatch._report import to_json, verify

    report = verify().to_dict()
    if _registry.watch:
        _registry.watch.add_to(report)
    return write_report(process.report_file, to_json(report))
