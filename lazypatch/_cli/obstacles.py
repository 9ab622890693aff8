"""Whether an import has failed because of this machine, or because of the patches.

In the first case ``check`` reads the source instead. To do so in the second would hide the very
fault that it is run to find.
"""

import os
import subprocess
import sys
import traceback

from lazypatch import _source
from lazypatch._engine.refs import NotImported
from lazypatch._errors import describe, without_machinery
from lazypatch._registry import Record

# Imports a module without any patch, and prints the error as describe() does.
_CONTROL = """
import os, sys
out, module, sys.path[:] = os.dup(1), sys.argv[1], sys.argv[2:]
os.dup2(2, 1)
del sys.argv[1:]
try:
    __import__(module)
except BaseException as error:
    os.write(out, ascii(type(error).__name__ + (f": {error}" if str(error) else "")).encode())
else:
    os.write(out, b"imported")
os._exit(0)
"""
_OF_HARDWARE = (OSError, RuntimeError, AssertionError, SystemExit)

_verdicts: dict[str, bool] = {}  # by the error's text


def is_of_the_machine(
    record: Record, error: BaseException, broken: dict[str, BaseException]
) -> bool:
    if isinstance(error, NotImported):
        return True
    if record.state == "failed":  # by its ref, whose module is the user's own
        return _verdicts.get(describe(error), _looks_like_hardware(error))
    if describe(error) not in _verdicts:
        module = next((name for name, each in broken.items() if each is error), None)
        _verdicts[describe(error)] = (
            module is None or _is_plain_import(error) or _fails_unpatched(module, error)
        )
    return _verdicts[describe(error)]


def _looks_like_hardware(error: BaseException) -> bool:
    if isinstance(error, ModuleNotFoundError) and error.name:
        top, last = error.name.partition(".")[0], error.name.rpartition(".")[2]
        return last.startswith("_") or not _source.upstream_spec(top)
    if isinstance(error, ImportError):  # as for a shared library that is not there
        return not str(error).startswith("cannot import name")
    return isinstance(error, _OF_HARDWARE) and not isinstance(
        error, (RecursionError, NotImplementedError)
    )


def _is_plain_import(error: BaseException) -> bool:
    """Whether upstream's own import statements lead to an absent module. That needs no trial."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(without_machinery(error.__traceback__))]
    is_upstreams = all(
        e.co_name == "<module>" and not e.co_filename.endswith(".edited.py") for e in codes
    )
    return isinstance(error, ModuleNotFoundError) and is_upstreams and _looks_like_hardware(error)


def _fails_unpatched(module: str, error: BaseException) -> bool:
    """Patches may get an import further than it would get alone. Then only the error can tell."""
    command = [sys.executable, "-c", _CONTROL, module, *map(str, sys.path)]
    env = {**os.environ, "LAZYPATCH_DISABLE": "1"}
    quiet = subprocess.DEVNULL
    said = subprocess.run(
        command, env=env, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet, check=False
    ).stdout
    return said != b"imported" and (
        said.decode() == ascii(describe(error)) or _looks_like_hardware(error)
    )
