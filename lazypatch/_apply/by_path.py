"""Letting patterns see the modules that are run from a file, past all finders.

Such a module needs a spec, which comes from one of two functions of ``importlib.util``. Those are
wrapped while there is a pattern. importlib has its own names for them, which are left alone, so an
ordinary import does not come through here.
"""

import sys
from _frozen_importlib_external import FileLoader

from lazypatch import _cpython, _registry, _watching
from lazypatch._apply import lifecycle, patterns
from lazypatch._apply.events import Execution
from lazypatch._cpython import FunctionType, namespace
from lazypatch._layers.lookalike import function_like
from lazypatch._layers.own_patch import OwnPatch
from lazypatch._registry import Record, lock
from lazypatch._slot import Slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_UTIL = "importlib.util"
_IMPORTLIB = (  # its two modules change their names when `importlib` is imported
    *("_frozen_importlib", "_frozen_importlib_external"),
    *("importlib._bootstrap", "importlib._bootstrap_external"),
)
_patterns: "dict[Record, None]" = {}


def add(record: Record) -> None:
    with lock:
        if record.state == "undone":
            return
        lifecycle.call_on_undo(record, _remove)
        _patterns[record] = None
    _registry.import_listeners[_UTIL] = _update_after_import
    _update_after_import(_UTIL)


def _remove(record: Record) -> None:
    _patterns.pop(record, None)
    _update()


def _update_after_import(name: str) -> None:
    _cpython.after_whole_import(name, _update)


def _update() -> None:
    for name, patch in _patches.items():
        if name in namespace(sys.modules.get(_UTIL)):
            patch.keep(Slot(sys.modules[_UTIL], name), lambda: _patterns)


def _wrap(make_spec: "Any") -> "Any":
    notice = _notice

    def observed(*args: object, **kwargs: object) -> object:
        return notice(make_spec(*args, **kwargs))

    # Some callers find importlib's classes through this function's globals, so it keeps those.
    names = getattr(make_spec, "__globals__", globals())
    call = FunctionType(observed.__code__, names, closure=observed.__closure__)
    return function_like(make_spec, call, (_UTIL, make_spec.__name__))


def _notice(spec: "Any") -> object:
    # A finder may make a spec too. Then the hook hears of the module in the usual way.
    is_by_path = spec is not None and spec.name not in _watching.thread.searching
    if is_by_path and issubclass(type(spec.loader), FileLoader):
        if any(patterns.matches(record, str(spec.name)) for record in list(_patterns)):
            _observe(spec.name, spec.loader)
    return spec


def _observe(name: str, loader: "Any") -> None:
    """The loader itself is changed, until its next use: its maker may not ask the spec for it."""

    @_cpython.as_importlib
    def exec_module(module: object) -> None:
        vars(loader).pop("exec_module", None)
        try:
            with Execution(name, module, loader):
                loader.exec_module(module)
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    vars(loader).setdefault("exec_module", exec_module)


_patches = {
    name: OwnPatch(_wrap, _IMPORTLIB) for name in ("spec_from_file_location", "spec_from_loader")
}
