"""Finding the names that hold some objects, in all modules or only in those that ran lately.

With Megatron loaded there are over 100,000 names, so the pass over them is written for speed: it is
a chain of iterators that runs no Python code until it has found a module that holds an object.
"""

import _weakref
import sys

from lazypatch import _cpython
from lazypatch._cpython import ModuleType, is_module, module_dict, namespace
from lazypatch._slot import Slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# Modules that have left sys.modules can still be in use: transformers replaces itself there.
_seen_modules: "dict[int, _weakref.ref[object]]" = {}
_tools: "list[tuple[Any, Any, Any]]" = []


def load_tools() -> "tuple[Any, Any, Any]":
    """Get three built-in functions, before any patch is on them.

    They cannot be imported with this module. If they have patches, that import needs the engine.
    """
    if not _tools:
        from _operator import is_
        from itertools import compress, repeat

        _tools.append((is_, compress, repeat))
    return _tools[0]


def remember_module(module: object) -> None:
    """Search this module for as long as it lives, even if it leaves ``sys.modules``."""
    key = id(module)
    if is_module(module) and key not in _seen_modules:
        forget = _seen_modules.pop
        _seen_modules[key] = _weakref.ref(module, lambda _: forget(key, None))


def all_modules() -> "list[object]":
    modules: list[object] = list(sys.modules.values())
    left = _seen_modules.copy()
    for key in left.keys() - map(id, modules) if left else ():
        modules.append(left[key]())
    return modules


def running_modules() -> "list[object]":
    """Those whose top-level code may be under way in some thread."""
    return list(map(sys.modules.get, ("__main__", *_cpython.modules_being_imported())))


class Moment:
    """A point in time, against which one can tell later which modules have run since.

    importlib puts a module at the end of ``sys.modules`` when it starts, and again when it has
    finished. So it is enough to note the modules that are running, and the last that is not.
    """

    def __init__(self, running: "list[object]") -> None:
        self._running = [_weakref.ref(module) for module in running if is_module(module)]
        self._last = next(iter(_newest_modules(_cpython.is_being_imported)[1]), None)
        self._last_spec = _spec_of(self._last)

    def modules_since(self) -> "list[object] | None":
        """None if there is no telling, because the noted module has been removed or run again."""
        names, last = _newest_modules(lambda name: name != self._last)
        if not last or _spec_of(self._last) is not self._last_spec:
            return None
        return [*map(sys.modules.get, names), *(reference() for reference in self._running)]


def modules_since_start_of(name: str) -> "list[object]":
    """For a module that is still being imported: all that can have seen its objects."""
    names, last = _newest_modules(lambda other: other != name)
    return [*map(sys.modules.get, names + last), *running_modules()] if last else all_modules()


def holders(values: "dict[int, object]", modules: "list[object]") -> "dict[int, list[Slot]]":
    """The names in these modules that hold each of the values. Both are by the value's id."""
    found: dict[int, list[Slot]] = {}
    for module in _modules_that_hold(values, modules):
        names = namespace(module).copy()
        if not str(names.get("__name__")).startswith("lazypatch._"):
            for name, value in _items_that_hold(values, names):
                if type(name) is str:
                    found.setdefault(id(value), []).append(Slot(module, name))
    return found


def _modules_that_hold(values: "dict[int, object]", candidates: "list[Any]") -> "Iterable[object]":
    is_, compress, repeat = load_tools()
    modules = list(compress(candidates, map(issubclass, map(type, candidates), repeat(ModuleType))))
    modules = list(compress(modules, map(module_dict, modules)))
    while True:
        contents: Any = map(dict.values, map(module_dict, modules))
        if len(values) == 1:  # comparing is twice as fast as making an id and looking that up
            hits = map(any, map(map, repeat(is_), contents, repeat(repeat(*values.values()))))
        else:
            ids = map(map, repeat(id), contents)
            hits = map(is_, map(set(values).isdisjoint, ids), repeat(False))
        try:
            return {id(module): module for module in list(compress(modules, hits))}.values()
        except RuntimeError:  # another thread has added a name to the module that we were in
            continue


def _items_that_hold(values: "dict[int, object]", names: "dict[str, Any]") -> "Iterable[Any]":
    _, compress, _ = load_tools()
    return list(compress(names.items(), map(values.__contains__, map(id, names.values()))))


def _newest_modules(goes_on: "Any") -> "tuple[list[str], list[str]]":
    """The last names in ``sys.modules`` for which ``goes_on`` is true, and the one before them."""
    while True:
        names: list[str] = []
        try:
            for name in reversed(sys.modules):
                if not goes_on(name):
                    return names, [name]
                names.append(name)
            return names, []
        except RuntimeError:  # another thread has imported something
            continue


def _spec_of(name: "str | None") -> object:
    return namespace(sys.modules.get(name or "")).get("__spec__")
