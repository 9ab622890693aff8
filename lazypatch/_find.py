"""What the hook does for a module that some patch cares about."""

import os
import sys

from lazypatch import _cpython, _events, _loader, _registry, _watching
from lazypatch._cpython import namespace
from lazypatch._lazy import ImportForbidden
from lazypatch._registry import lock, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def find_spec(
    name: str, path: "Sequence[str] | None", target: "ModuleType | None"
) -> "ModuleSpec | None":
    if name in thread.searching:
        return None
    is_watched = _watching.is_watched(name) or name in _registry.orphans
    may_be_dummy = _may_be_dummy(name)
    patch_set = sys.modules.get(_registry.set_files.get(name, ""))
    if not (is_watched or may_be_dummy or patch_set or thread.forbid_imports):
        return None
    spec = _search(name, path, target, may_be_dummy)
    if spec is not None and patch_set and _is_same_file(spec.origin, str(patch_set.__file__)):
        spec.loader = _Loaded(patch_set)  # type: ignore[assignment]
    # A finder that imports the module leaves importlib with the spec of the finished module.
    if spec is None or not is_watched or spec is namespace(sys.modules.get(name)).get("__spec__"):
        return spec
    if hasattr(spec.loader, "exec_module"):
        _loader.attach(spec, _events.Execution)
    elif spec.loader is None:  # a namespace package
        _cpython.after_execution(spec, lambda: _events.after_unwatched_execution(name, renews=True))
    else:
        _cpython.after_import(name, lambda: _events.after_unwatched_execution(name, renews=True))
    return spec


def _search(
    name: str, path: "Sequence[str] | None", target: "ModuleType | None", may_be_dummy: bool
) -> "ModuleSpec | None":
    searching = thread.searching
    thread.searching = (*searching, name)
    try:
        spec = _cpython.find_spec(name, path, target)
        if spec is not None and thread.forbid_imports and not name.startswith("lazypatch."):
            raise ImportForbidden(spec.origin)
        if spec is None and may_be_dummy:
            with lock:
                from lazypatch._dummy import shared
            return _cpython.outside_finder_lock(lambda: shared.spec_for(name))
        return spec
    finally:
        thread.searching = searching


def _may_be_dummy(name: str) -> bool:
    if not _registry.dummy_makers:
        return False
    top = _registry.watchers.get(name.partition(".")[0], {})
    return not _registry.dummy_makers.keys().isdisjoint(top.copy())


def _is_same_file(one: "str | None", other: str) -> bool:
    return one is not None and os.path.realpath(one) == os.path.realpath(other)


class _Loaded:
    """Importing a patch set's file by its own name gives the set, and does not run it again."""

    def __init__(self, module: "ModuleType") -> None:
        self._module = module

    def create_module(self, spec: "ModuleSpec") -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        sys.modules[module.__name__] = self._module
