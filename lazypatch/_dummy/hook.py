"""The wrapper around ``builtins.__import__`` that exists while a scoped dummy does.

A finder cannot serve a scoped dummy. It is not told who imports, and what it finds goes into
``sys.modules``, where everyone would see it.
"""

import builtins
import sys

from lazypatch import _cpython
from lazypatch._apply import lifecycle
from lazypatch._layers.own_patch import OwnPatch
from lazypatch._registry import Record, lock
from lazypatch._slot import Slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


_scoped: "dict[Record, dict[str, Any]]" = {}  # each scoped dummy, with its modules by name
# The packages above them. `from package import dummy` fails only after __import__ has returned, so
# for these we also look at an import that has succeeded.
_parents: "set[str]" = set()


def add(record: Record) -> None:
    with lock:
        if record.state == "undone":
            return
        lifecycle.call_on_undo(record, _remove)
        _scoped[record] = {}
        _parents.update(record.target.modules[:-1])
    _update()


def _remove(record: Record) -> None:
    with lock:
        _scoped.pop(record, None)
        if not _scoped:
            _parents.clear()
    _update()


def _update() -> None:
    _patch.keep(Slot(builtins, "__import__"), lambda: _scoped)


def _wrap(real: "Any") -> "Any":
    @_cpython.as_importlib
    def __import__(
        name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
    ) -> object:
        try:
            try:
                module = real(name, globals, locals, fromlist, level)
            except ModuleNotFoundError as error:
                module = _serve(name, globals, fromlist, level, error.name)
                if module is None:
                    raise
                return module
            if _parents and fromlist and (level or name in _parents):
                return _serve(name, globals, fromlist, level, None) or module
            return module
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    return __import__


_patch = OwnPatch(_wrap)


def _serve(name: str, names: "Any", fromlist: "Any", level: int, absent: "str | None") -> object:
    # Only import statements are served. Their fromlist is None or a tuple with names in it, while
    # C code and explicit calls of __import__ pass other things.
    is_statement = type(names) is dict and (
        fromlist is None or (type(fromlist) is tuple and fromlist)
    )
    if not is_statement or not _scoped or str(names.get("__name__")).startswith("lazypatch._"):
        return None
    from lazypatch._dummy.scoped import Statement

    return Statement(name, names, fromlist, level, sys._getframe(2)).serve(_scoped.copy(), absent)
