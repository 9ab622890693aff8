"""Patching the launched program's own definitions: ``__main__:name``, or ``train:name``.

A program is not imported, so the hook never sees it, and once it has run there is nothing left to
patch. So whoever is about to run its code passes that through ``prepare``, and the patches apply
early. For a script that is the launcher. For ``-m``, and in a multiprocessing worker, it is runpy.
"""

import os
import sys

from lazypatch import _adapting, _cpython, _engine, _registry
from lazypatch._engine import lifecycle
from lazypatch._engine.executions import Execution
from lazypatch._errors import Refusal
from lazypatch._hints import Any, CodeType
from lazypatch._jobs import Plan
from lazypatch._source import may_stand_for
from lazypatch._text import plain


class _Program(Execution):
    has_end = False

    def __init__(
        self, module: object, loader: object, file: str, source: "str | bytes | None"
    ) -> None:
        super().__init__("__main__", module, loader)
        self._file, self._source = file, source
        ending = os.path.normpath(file).removesuffix(".py").replace(os.sep, ".")
        # On Windows and macOS, train.py may be the file of the module Train.
        names = (e for e in list(_registry.watchers) if ending.lower().endswith(f".{e.lower()}"))
        self.file_names = [e for e in names if may_stand_for(e, file, ending.endswith(f".{e}"))]

    def read(self) -> "tuple[str, bytes]":
        if self._source is None:
            raise Refusal("the program has no source")
        data = self._source.encode() if isinstance(self._source, str) else self._source
        return self._file, plain(data)


def prepare(
    code: "CodeType",
    source: "str | bytes | None",
    module: object,
    loader: object = None,
    takes_main: bool = True,
) -> "CodeType":
    """The code to run in ``module`` in place of this.

    The patches on the module whose file it is count. Those on ``__main__`` are for the launcher's
    program alone, which ``takes_main`` tells: ``exec`` cannot know which of its Pythons is meant.
    """
    records = [record for record in list(_registry.records) if record.is_for_program]
    records = [record for record in records if record.state == "skipped" and takes_main]
    for record in records:
        lifecycle.reopen(record)
    program = _Program(module, loader, code.co_filename, source)
    records += [each for name in program.file_names for each in _engine.watching(name)]
    program.prepare(records)
    return program.code or code


def intercept_runpy(file: "str | None", takes_main: bool) -> None:
    """Pass the program through ``prepare`` when runpy comes to run it.

    If ``file`` is None, the program is the next code that runs as ``__main__``. In a worker it is
    the parent's program, which multiprocessing runs again as ``__mp_main__``.
    """
    import runpy

    _adapting.restore(runpy, "_run_code")  # a launcher may run under another one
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
                _adapting.restore(runpy, "_run_code")
                names["__file__"] = code.co_filename
                names["__name__"] = run_name
                if file is None:
                    for_workers = Plan()
                    for_workers.main = os.path.abspath(code.co_filename)
                    for_workers.takes_main = "yes" if takes_main else "no"
                    for_workers.export()
                source = _source_of(code, spec)
                module = sys.modules[str(run_name)]
                code = prepare(code, source, module, spec and spec.loader, takes_main)
            return run_code(code, names, *args, **kwargs)
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    _adapting.swap(runpy, "_run_code", intercept)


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
