"""Patching the launched program's own definitions, ``__main__:name``.

A program is not imported, so the hook never sees it, and once it has run there is nothing left to
patch. So whoever is about to run its code passes that through ``prepare``, and the patches apply
early. For a script that is the launcher. For ``-m``, and in a multiprocessing worker, it is runpy.
"""

import os
import sys

from lazypatch import _cpython, _registry
from lazypatch._apply import events, lifecycle
from lazypatch._errors import Refusal, suggest
from lazypatch._registry import Record
from lazypatch._source.instrument import instrument
from lazypatch._start.plan import Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_NO_SOURCE = "the program has no source"


def prepare(code: "CodeType", source: "str | bytes | None", module: object) -> "CodeType":
    """The code to run in ``module`` in place of this."""
    records = [record for record in list(_registry.records) if record.is_for_program]
    records = [record for record in records if record.state == "skipped"]
    for record in records:
        lifecycle.reopen(record)
    execution = events.Execution("__main__", module)
    if _registry.has_edits:
        own_edits = [record for record in records if record.verb.edits_text]
        code, source = _edit(execution, code, source, own_edits)
        records = [record for record in records if not record.verb.edits_text]
    if not records:
        return code
    early = execution.expect_early(records)
    if source is None:
        unbound = list(early.by_name)
        early.refuse(_NO_SOURCE)
    else:
        code, unbound = instrument(source, code.co_filename, early.by_name, early.on_bound)
    # No call is going to come for these, and a misspelt name must not wait for the program's end.
    absent = [record for record in records if record.target.parts[1] in unbound]
    for record in absent:
        if record.missing == "error" and not record.has_guard:
            events.fail_now(record, Refusal(_NO_SOURCE if source is None else _lack(record, code)))
    early.apply([record for record in absent if record.state == "pending"])
    return code


def _edit(
    execution: events.Execution, code: "CodeType", source: "str | bytes | None", own: "list[Record]"
) -> "tuple[CodeType, str | bytes | None]":
    """Apply the edits of ``__main__``, and those of the module whose file the program is."""
    from lazypatch._apply import edits
    from lazypatch._source import loading

    file = code.co_filename
    names = [name for name in list(_registry.watchers) if _is_file_of(name, file)]
    name = max(filter(edits.records_for, names), key=len, default="__main__")

    def read() -> "tuple[str, bytes | None]":
        if source is None:
            raise Refusal(_NO_SOURCE)
        if not source and any(edits.is_of_kind(each, "add") for each in edits.records_for(name)):
            return file, loading.read_upstream(name)[1]
        return file, loading.plain(source.encode() if isinstance(source, str) else source)

    edited = execution.edit(name, read, own)
    for record in edited.records if edited else ():
        if record.is_due and record.missing == "skip":
            lifecycle.settle(record, record.round, skipped_because=_lack(record, code))
        elif record.is_due:
            events.fail_now(record, Refusal(_lack(record, code)))
    return (edited.code, edited.text) if edited and edited.code else (code, source)


def _is_file_of(module: str, file: str) -> bool:
    return os.path.normpath(file).endswith(os.sep + module.replace(".", os.sep) + ".py")


def _lack(record: Record, code: "CodeType") -> str:
    """Nothing is bound yet, so the nearest name has to come from the code."""
    name = record.target.parts[-1 if record.verb.edits_text else 1]
    return f"the program defines no {name!r}{suggest(name, code.co_names)}"


def intercept_runpy(file: "str | None") -> None:
    """Pass the program through ``prepare`` when runpy comes to run it.

    In the launcher ``file`` is None, and the program is the next code that runs as ``__main__``. In
    a child it is the launcher's program, which multiprocessing runs again as ``__mp_main__``.
    """
    import runpy

    run_code = vars(runpy)["_run_code"]

    def intercept(
        code: "CodeType", names: "dict[str, Any]", *args: "Any", **kwargs: "Any"
    ) -> "Any":
        try:
            run_name, spec = (*args, None, None, None)[1:3]
            if file is None:
                is_program = run_name == "__main__"
            else:
                is_in_worker = run_name == "__mp_main__"
                is_program = is_in_worker and _cpython.is_same_file(code.co_filename, file)
            if is_program:
                vars(runpy)["_run_code"] = run_code
                names["__file__"] = code.co_filename
                names["__name__"] = run_name
                if file is None:
                    _tell_workers(code.co_filename)
                code = prepare(code, _source_of(code, spec), sys.modules[str(run_name)])
            return run_code(code, names, *args, **kwargs)
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    vars(runpy)["_run_code"] = intercept


def _tell_workers(file: str) -> None:
    plan = Plan()
    plan.main = os.path.abspath(file)
    plan.export()


def _source_of(code: "CodeType", spec: "Any") -> "str | bytes | None":
    if spec is not None and hasattr(spec.loader, "get_data") and str(spec.origin).endswith(".py"):
        return bytes(spec.loader.get_data(spec.origin))
    if spec is not None and hasattr(spec.loader, "get_source"):
        source: str | None = spec.loader.get_source(spec.name)
        return source
    try:
        with open(code.co_filename, "rb") as stream:
            return stream.read()
    except OSError:
        return None
