"""The patches that can never apply in this process, and the sets that have none.

A patch that is still pending is normal: one set serves many programs. But if its module cannot even
be found, it is misspelt, or is meant for another process of the job. Only the ledger's owner can
tell which, so each process says what is ``absent`` for it, and what it has ``found``.
"""

import sys

from lazypatch import _registry
from lazypatch._cpython import namespace
from lazypatch._engine import findings, lazy
from lazypatch._engine.walk import Walk
from lazypatch._hints import Iterator
from lazypatch._jobs import sets, verdict
from lazypatch._jobs.ledger import Entry
from lazypatch._jobs.verdict import fields_of, name_of, process
from lazypatch._registry import ProgramRecord, Record

_NO_PROGRAM = (
    "no process has run a program for it; `exec` cannot patch __main__, so start the script with "
    "'lazypatch script.py', or pass missing=\"skip\""
)


def examine(unplaced: "list[Record]") -> "Iterator[Entry]":
    named = {key for each in process.ledgers for key in each.sets}
    loads = {key: load for key, load in sets.loaded.copy().items() if key in named}
    for name, load in loads.items():
        if _has_patches(load):
            verdict.note_found(name)
        else:
            yield ["absent", name, name, name, f"{load.label} has registered no patch"]
    for record in unplaced:
        key = next((key for key, load in loads.items() if load.has(record)), None)
        if key is None and record.registrar == "__main__" and process.own:
            key = (
                ""  # the launched program's own. A library's patch on an absent package is normal.
            )
        if key is not None and not verdict.is_found(name_of(record)):
            if (problem := _why_never(record)) is None:
                verdict.note_found(name_of(record))
            else:
                has_module = record.is_for_program or record.effect.lazy_name
                names = name_of(record), "" if has_module else record.target.modules[-1]
                yield ["absent", key, *names, "missed", problem, *fields_of(record)]


def _is_excused(record: Record, absent: str) -> bool:
    return record.effect.can_do_without(absent) or not findings.is_wanted_in_vain(record, absent)


def _why_never(record: Record) -> "str | None":
    if record.is_for_program:
        is_passed_over = record.state == "skipped" and record.problem == ProgramRecord.problem
        return _NO_PROGRAM if is_passed_over and not _is_excused(record, "__main__") else None
    if record.effect.lazy_name is not None:
        walk = Walk(record.target)
        is_lacking = (
            walk.status == "lazy"
            and record.missing != "add"
            and lazy.is_never_served(walk.owner, walk.name)
        )
        return (
            walk.problem()
            if is_lacking and not _is_excused(record, f"{walk.module_name}.{walk.name}")
            else None
        )
    absent = findings.first_absent(record.target)
    if absent is None or _is_excused(record, absent):
        return None
    return f'{findings.no_module(absent)} (if it is optional, pass missing="skip")'


def _has_patches(load: sets.SetLoad) -> bool:
    """A set may register later, or import its patches from a module that had run before it."""
    module = sys.modules.get(load.module_name)
    own = namespace(module).copy().values()
    names = {load.module_name, *(str(namespace(each).get("__name__")) for each in (module, *own))}
    return bool(load.serials) or any(each.registrar in names for each in list(_registry.records))
