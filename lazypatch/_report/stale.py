"""Finding who still holds an original that has been patched away.

The search starts at each module's names, and looks a few levels into containers, objects, classes
and default arguments. It reports three kinds of thing: a *holder* has the original itself, a
*subclass* inherits from it, and a *hider* is an object whose own attribute hides a patched method.
"""

import gc
import sys

from lazypatch._cpython import FunctionType, is_module, namespace
from lazypatch._layers.ownership import declared_module
from lazypatch._layers.stack import Stack, by_slot, effective
from lazypatch._layers.versions import is_shared_by_chance
from lazypatch._registry import Record
from lazypatch._slot import ABSENT, is_class, is_immutable, members, mro

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_NOT_OPENED = (type(sys), type(sys._getframe()), BaseException)
# The types whose objects hold nothing of interest. By id, since hashing a class runs its metaclass.
_LEAVES = {
    id(kind)
    for kind in (str, int, float, bool, bytes, type(None), type(len), type(str.join), type(sys))
}
_DEPTH = 3
_OPEN_UP_TO = 200  # the items of a larger container are compared, and not searched in their turn
_MOST_NAMED = 5
_CURES = {
    "subclass": "patch its methods instead, or register before the import with early=True",
    "holder": "register before the import with early=True, or patch the holder too",
    "hider": "patch that object too, with (object, 'name')",
}


def find(in_force: "dict[Record, Stack]") -> "Iterator[tuple[Record, str]]":
    by_stack: dict[Stack, list[Record]] = {}
    for record, stack in in_force.items():
        by_stack.setdefault(stack, []).append(record)
    search = _Search([stack for stack in by_stack if _is_traceable(stack)])
    for stack, found in search.run().items():
        for kind, holders in found.items():
            names = ", ".join(list(holders)[:_MOST_NAMED])
            if len(holders) > _MOST_NAMED:
                names += f" and {len(holders) - _MOST_NAMED} more"
            what = {
                "subclass": f"the original is still the base class of {names}",
                "holder": f"the original is still held by {names}",
                "hider": f"the patch is hidden by the object's own attribute in {names}",
            }[kind]
            yield by_stack[stack][0], f"{what}; {_CURES[kind]}"


def _is_for_others(stack: Stack) -> bool:
    return stack.reaches_copies or stack.reaches_namesakes


def _is_traceable(stack: Stack) -> bool:
    """While a change is under way, its copies have yet to be updated."""
    return not stack.users and stack.slot.kind != "instance" and stack.installed() is not stack.base


class _Search:
    """One pass over what the modules hold, through raw dicts and slots alone."""

    def __init__(self, stacks: "list[Stack]") -> None:
        self._stacks = stacks
        self._wanted: dict[int, list[Stack]] = {}  # by the id of the original
        self._patched_methods: dict[int, list[Stack]] = {}  # by the id of the class
        for stack in stacks:
            value = stack.original if stack.slot.kind == "class" else stack.base
            if type(value) is staticmethod or type(value) is classmethod:
                value = value.__func__
            if not is_shared_by_chance(value):
                self._wanted.setdefault(id(value), []).append(stack)
            if stack.slot.kind == "class" and (callable(value) or value is ABSENT):
                self._patched_methods.setdefault(id(stack.slot.owner()), []).append(stack)
        self._holds_none = self._wanted.keys().isdisjoint
        self._seen = {id(sys.modules), id(sys.path_importer_cache)}
        # The values that patches have built hold the original, and rightly so.
        self._seen.update(id(stack.installed()) for stack in stacks)
        self._seen.update(key for stack in stacks for key in list(stack.versions))
        self._kinds: dict[int, tuple[str, list[Stack]]] = {}
        self._module = ""  # the one that is being searched
        self._found: dict[Stack, dict[str, dict[str, None]]] = {}  # the names, by kind

    def run(self) -> "dict[Stack, dict[str, dict[str, None]]]":
        for stack in self._stacks:
            self._find_subclasses(stack)
        for name, module in sys.modules.copy().items() if self._stacks else ():
            if is_module(module) and type(name) is str and not name.startswith("lazypatch._"):
                self._search_module(namespace(module), name)
        return self._found

    def _find_subclasses(self, stack: Stack) -> None:
        old, new = stack.base, stack.installed()
        if is_class(old):
            for heir in type.__subclasses__(old):
                self._module = str(declared_module(heir))
                is_replacement = is_class(new) and any(base is heir for base in mro(new))
                if not is_replacement and not any(base is new for base in mro(heir)):
                    name = vars(type)["__qualname__"].__get__(heir)
                    self._note(stack, "subclass", f"{self._module}.{name}")

    def _search_module(self, names: "dict[str, Any]", module: str) -> None:
        if names.get("__name__") != module and module != "__main__":
            return  # a second name of a module
        self._module = module
        for name, value in names.copy().items():
            if id(type(value)) in _LEAVES or type(name) is not str or name.startswith("__"):
                continue
            for stack in self._wanted.get(id(value), ()):
                if _is_for_others(stack) or stack.slot.kind == "class":
                    self._note(stack, "holder", f"{module}.{name}")
            if not self._is_searched_elsewhere(value):
                self._open(value, name, _DEPTH)

    def _is_searched_elsewhere(self, value: object) -> bool:
        """A function or class is opened in the module that defines it, and not in each importer."""
        if not (type(value) is FunctionType or is_class(value)):
            return False
        home = declared_module(value)
        return home != self._module and home is not None and home in sys.modules

    def _open(self, value: "Any", name: str, depth: int) -> None:
        """Look into a value that the module's ``name`` leads to."""
        key, kind = id(value), type(value)
        if key in self._seen or key in self._wanted:
            return
        self._seen.add(key)
        if kind is FunctionType:
            if value.__defaults__ or value.__kwdefaults__:
                defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
                self._compare(defaults, f"{name} (a default argument)")
            inner = getattr(value, "__wrapped__", None)
            if inner is not None:
                self._compare([inner], name)
                self._open(inner, name, depth)
            return
        if id(kind) not in self._kinds:
            self._kinds[id(kind)] = self._classify(kind)
        shape, patched = self._kinds[id(kind)]
        if shape == "class":
            self._open_class(value, name, depth)
            return
        items = [] if shape == "closed" else _contents(value, shape == "container")
        items = [item for item in items if item is not kind]
        for stack in patched:
            own = namespace(value).get(stack.slot.name, ABSENT)
            if own is not ABSENT and (id(value), stack.slot.name) not in by_slot:
                self._note(stack, "hider", f"{self._module}.{name}")
        self._compare(items, name)
        if depth > 1 and len(items) <= _OPEN_UP_TO:
            for item in items:
                if id(type(item)) not in _LEAVES and not self._is_searched_elsewhere(item):
                    self._open(item, name, depth - 1)

    def _open_class(self, cls: object, name: str, depth: int) -> None:
        if is_immutable(cls):  # that is where a builtin is defined, and nobody can change it
            return
        for attribute, member in members(cls).copy().items():
            kind = type(member)
            if id(kind) in _LEAVES or (id(cls), attribute) in by_slot:
                continue
            if kind is staticmethod or kind is classmethod:
                member = member.__func__
            if id(member) in self._wanted:
                if all(stack.slot.inherited() is not member for stack in self._wanted[id(member)]):
                    self._compare([member], f"{name}.{attribute}")
            elif type(member) is FunctionType:
                if member.__defaults__ or member.__kwdefaults__ or hasattr(member, "__wrapped__"):
                    self._open(member, f"{name}.{attribute}", 1)
            elif kind is not property and attribute[:2] != "__" and depth > 1:
                if not self._is_searched_elsewhere(member):
                    self._open(member, f"{name}.{attribute}", depth - 1)

    def _classify(self, kind: type) -> "tuple[str, list[Stack]]":
        """How to open objects of this type, and the stacks on its methods."""
        patched = [stack for base in mro(kind) for stack in self._patched_methods.get(id(base), ())]
        if issubclass(kind, type):
            return "class", patched
        if issubclass(kind, (dict, list, tuple, set, frozenset)):
            return "container", patched
        is_ours = str(declared_module(kind)).partition(".")[0] == "lazypatch"
        return "closed" if is_ours or issubclass(kind, _NOT_OPENED) else "object", patched

    def _compare(self, items: "list[Any]", name: str) -> None:
        if not self._holds_none(map(id, items)):
            for item in items:
                for stack in self._wanted.get(id(item), ()):
                    self._note(stack, "holder", f"{self._module}.{name}")

    def _note(self, stack: Stack, kind: str, holder: str) -> None:
        layers = effective(stack.layers)
        is_at_home = self._module == namespace(stack.slot.owner()).get("__name__")
        if stack.slot.kind == "module" and not _is_for_others(stack) and not is_at_home:
            return  # the patch is for one module's name, and others rightly have the original
        is_spared = any(self._module in layer.spared_modules for layer in layers)
        is_plain_name = holder.count(".") == self._module.count(".") + 1 and kind == "holder"
        if is_spared and (
            self._module != "__main__" or (is_plain_name and self._holds(holder, stack))
        ):
            return  # the patch's own modules keep the original on purpose
        self._found.setdefault(stack, {}).setdefault(kind, {})[holder] = None

    def _holds(self, holder: str, stack: Stack) -> bool:
        value = namespace(sys.modules.get(self._module)).get(holder.rpartition(".")[2])
        return stack in self._wanted.get(id(value), ())


def _contents(value: object, is_container: bool) -> "list[Any]":
    """What the garbage collector sees: items, attributes, slots, a partial's arguments."""
    held = gc.get_referents(value)
    if is_container:
        return held
    tables = [item for item in held if type(item) is dict or type(item) is tuple]
    return held + gc.get_referents(*tables)
