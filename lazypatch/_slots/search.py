"""Finding the names that hold some objects, in all modules or only in those that ran lately.

With Megatron loaded there are over 100,000 names, so the pass over them is written for speed.
Built-in functions compare the values of a few modules at a time. Python code looks at a module's
names only if that has found something.

The values come from copies of the modules' dicts, which no other thread can change meanwhile.
``gc.get_referents`` is no quicker, and on free-threaded Python each call to it stops all threads.
"""

import _weakref
import sys

from lazypatch import _cpython
from lazypatch._cpython import ModuleType, is_module, module_dict, namespace
from lazypatch._hints import Any, Collection
from lazypatch._raw import is_class, is_immutable, members
from lazypatch._registry import seen_modules
from lazypatch._slots import ClassSlot, ModuleSlot, Slot

_MODULES_AT_A_TIME = 32  # few enough that their values are still in the CPU's cache when compared
_numbers = iter(range(sys.maxsize))


class _Tools:
    """Built-in functions, as they are before any patch is on them."""

    def __init__(self) -> None:
        from _operator import is_
        from gc import get_referents
        from itertools import chain, compress, repeat

        self.is_, self.get_referents = is_, get_referents
        self.flatten, self.compress, self.repeat = chain.from_iterable, compress, repeat


_tools: "list[_Tools]" = []


def load_tools() -> _Tools:
    """They cannot be imported with this module: if they have patches, that needs the engine."""
    if not _tools:
        _tools.append(_Tools())
    return _tools[0]


def all_modules() -> "list[object]":
    unfinished = _cpython.modules_in_other_threads()  # first, as one may be moved at any moment
    modules = [*sys.modules.values(), *unfinished]
    left = seen_modules.copy()
    for key in left.keys() - map(id, modules) if left else ():
        modules.append(left[key]())
    return modules


def running_modules(*more: str) -> "list[object]":
    """Those whose top-level code may be under way in some thread, and any with these names."""
    names = dict.fromkeys(("__main__", *_cpython.modules_being_imported(), *more))
    return list(map(sys.modules.get, names))


class Moment:
    """A point in time, against which one can tell later which modules have run since.

    importlib puts a module at the end of ``sys.modules`` when it starts, and again when it has
    finished. So it is enough to note the modules that are running, and the last that is not.
    """

    __slots__ = ("_last", "_last_spec", "_running", "number")

    def __init__(self, running: "list[object]") -> None:
        self.number = next(_numbers)  # a later moment has a higher one
        self._running = tuple(map(_weakref.ref, filter(is_module, running))) if running else ()
        self._last = _newest_modules(_cpython.is_being_imported)[1]
        self._last_spec = _spec_of(self._last)

    def modules_since(self) -> "list[object] | None":
        """None if there is no telling, because the noted module has been removed or run again."""
        unfinished = _cpython.modules_in_other_threads()
        names, last = _newest_modules(lambda name: name != self._last)
        if last is None or _spec_of(last) is not self._last_spec:
            return None
        return [*map(sys.modules.get, names), *[each() for each in self._running], *unfinished]


def names_since_start_of(name: str) -> "set[object]":
    """For a module that is still being imported: itself, and all modules that have run since."""
    names, first = _newest_modules(lambda other: other != name)
    return set() if first is None else {*names, first}


def classes_in(modules: "list[object]") -> "list[object]":
    """The classes that these modules have a name for, and the classes inside those."""
    found: dict[int, object] = {}
    owners = [module for module in modules if is_module(module)]
    for owner in owners:  # the list grows
        for value in members(owner).copy().values():
            if is_class(value) and id(value) not in found and not is_immutable(value):
                found[id(value)] = value
                owners.append(value)
    return list(found.values())


def holders(values: "dict[int, object]", modules: "list[Any]") -> "dict[int, list[Slot]]":
    """The names in these modules that hold each of the values. Both are by the value's id."""
    tools = load_tools()
    are_modules = map(issubclass, map(type, modules), tools.repeat(ModuleType))
    modules = list(tools.compress(modules, are_modules))
    # With many values, hardly a part of the modules is without one.
    if len(values) <= _MODULES_AT_A_TIME < len(modules):
        modules = _likely_holders(values, modules)
    found: dict[int, list[Slot]] = {}
    # By id, since sys.modules can have a module twice.
    for module in {id(each): each for each in modules}.values() if values else ():
        names = module_dict(module).copy()
        for name, value in names.items():
            if id(value) in values and type(name) is str:
                if str(names.get("__name__"))[:11] != "lazypatch._":
                    found.setdefault(id(value), []).append(ModuleSlot(module, name))
    return found


def names_for(value: object, module: object) -> "list[str]":
    """The same for one value in one module, with less to set up."""
    names = module_dict(module).copy() if is_module(module) else {}
    for held in names.values():  # quicker than items(), and as a rule there is none
        if held is value:
            return [name for name, each in names.items() if each is value and type(name) is str]
    return []


def names_among(names: "Collection[str]", modules: "list[object]") -> "list[Slot]":
    """Wherever these modules have one of the names, whatever it holds."""
    wanted = set(names)
    distinct = {id(module): module for module in modules if is_module(module)}.values()
    return [
        ModuleSlot(module, name)
        for module in distinct
        for name in namespace(module).keys() & wanted
    ]


def class_holders(values: "dict[int, object]", classes: "list[object]") -> "dict[int, list[Slot]]":
    found: dict[int, list[Slot]] = {}
    for cls in classes:
        for name, value in members(cls).copy().items():
            if id(value) in values and type(name) is str:
                found.setdefault(id(value), []).append(ClassSlot(cls, name))
    return found


def _likely_holders(values: "dict[int, object]", modules: "list[object]") -> "list[object]":
    tools = load_tools()
    dicts, ids = list(map(module_dict, modules)), set(values)

    def has_one(*tables: "dict[str, object]") -> bool:
        held = tools.flatten(map(dict.values, map(dict.copy, tables)))
        if len(values) == 1:  # comparing is twice as fast as making an id and looking that up
            return any(map(tools.is_, held, tools.repeat(*values.values())))
        return not ids.isdisjoint(map(id, held))

    found: list[object] = []
    for start in range(0, len(dicts) if values else 0, _MODULES_AT_A_TIME):
        part = slice(start, start + _MODULES_AT_A_TIME)
        if has_one(*dicts[part]):
            found += tools.compress(modules[part], map(has_one, dicts[part]))
    return found


def _newest_modules(goes_on: "Any") -> "tuple[list[str], str | None]":
    """The last names in ``sys.modules`` for which ``goes_on`` is true, and the one before them."""
    while True:
        names: list[str] = []
        try:
            for name in reversed(sys.modules):
                if not goes_on(name):
                    return names, name
                names.append(name)
            return names, None
        except RuntimeError:  # another thread has imported something
            continue


def _spec_of(name: "str | None") -> object:
    return namespace(sys.modules.get(name or "")).get("__spec__")
