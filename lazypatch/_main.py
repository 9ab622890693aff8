"""Patching the launched program's own definitions, ``__main__:name``."""

import os
import sys

from lazypatch import _cpython, _events, _instrument, _registry
from lazypatch._messages import Refusal, suggest
from lazypatch._plan import Plan
from lazypatch._registry import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any


def prepare(code: "CodeType", source: "str | bytes | None", module: object) -> "CodeType":
    """The code to run in ``module`` in place of this."""
    records = [record for record in list(_registry.records) if record.is_for_main]
    records = [record for record in records if record.state == "skipped"]
    for record in records:
        record.state, record.early = "pending", True
    early = _events.Execution("__main__", module).expect_early(records)
    if source is None:
        unbound = list(early.by_name)
        for record in records:
            record.early_obstacle = "the program has no source"
    else:
        code, unbound = _instrument.instrument(
            source, code.co_filename, early.by_name, early.on_bound
        )
    # A misspelt name must not wait for the end of the program.
    hopeless = [record for record in records if record.target.parts[1] in unbound]
    for record in hopeless:
        _explain_absence(record, source, code)
    early.apply([record for record in hopeless if record.state == "pending"])
    return code


def _explain_absence(record: Record, source: "str | bytes | None", code: "CodeType") -> None:
    """Nothing is bound yet, so the nearest name has to come from the code."""
    is_certain = record.requires is None and record.when is None and record.missing == "error"
    if is_certain:
        name = record.target.parts[1]
        problem = f"the program defines no {name!r}{suggest(name, code.co_names)}"
        run = _events.new_run()
        run.fail(record, Refusal("the program has no source" if source is None else problem))
        _events.complete(run)


def intercept_runpy(file: "str | None") -> None:
    """``file`` is the launched program, if it is not the next one that runs as ``__main__``."""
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
                is_program = run_name == "__mp_main__" and _is_same_file(code.co_filename, file)
            if is_program:
                vars(runpy)["_run_code"] = run_code
                names["__file__"] = code.co_filename
                names["__name__"] = run_name
                code = prepare(code, _source_of(code, spec), sys.modules[str(run_name)])
                if file is None:
                    _announce(code.co_filename)
            return run_code(code, names, *args, **kwargs)
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    vars(runpy)["_run_code"] = intercept


def _announce(file: str) -> None:
    plan = Plan()
    plan.main = os.path.abspath(file)
    plan.export()


def _source_of(code: "CodeType", spec: "Any") -> "str | bytes | None":
    if spec is not None and hasattr(spec.loader, "get_source"):
        source: str | None = spec.loader.get_source(spec.name)
        return source
    try:
        with open(code.co_filename, "rb") as stream:
            return stream.read()
    except OSError:
        return None


def _is_same_file(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
