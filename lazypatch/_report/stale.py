"""Finding who still uses an original that has been patched away, and what would cure that.

``heap`` finds the references to each original, and ``holders`` names them. Four more kinds of user
have no reference to it, or none that tells: a subclass or an object of a replaced class, an object
that hides a patched method, and a second module that has run the same file.
"""

import sys

from lazypatch._cpython import is_module, namespace
from lazypatch._layers.descriptors import function_inside
from lazypatch._layers.layer import own_name
from lazypatch._layers.ownership import declared_module
from lazypatch._layers.stack import Stack, by_slot, effective
from lazypatch._layers.versions import is_shared_by_chance
from lazypatch._registry import Record
from lazypatch._report import cures, holders
from lazypatch._report.heap import Heap
from lazypatch._report.holders import Holder
from lazypatch._report.twins import Twins
from lazypatch._slot import ABSENT, class_attribute, is_class, mro

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from lazypatch._report.heap import Trail

    Users = dict[str, dict[str, dict[str, Holder]]]  # by problem, cure and path

_MOST_NAMED = 5
# The problems. A patch gets one finding for each, with a line for each cure.
_HOLDER = "the original is still held by"
_SUBCLASS = "the original is still the base class of"
_OBJECT = "the original is still the class of"
_HIDER = "the patch is hidden by the object's own attribute in"
_TWIN = "the same file is also loaded, unpatched, as"


def find(in_force: "dict[Record, Stack]") -> "Iterator[tuple[Record, str]]":
    first: dict[Stack, Record] = {}
    for record, stack in in_force.items():
        # While a change is under way, its copies have yet to be updated.
        if not (stack.users or record.in_place or stack.installed() is stack.base):
            first.setdefault(stack, record)
    search = _Search([stack for stack in first if stack.slot.has_copies])
    found = search.run()
    for stack, record in first.items():
        for problem, by_cure in found.get(stack, {}).items():
            lines = (_line(problem, [*users.values()], cure) for cure, users in by_cure.items())
            yield record, "\n".join(lines)
        if stack.slot.kind == "instance" and _is_also_an_item(stack):
            yield record, cures.BYPASSED_SETATTR.format(name=stack.slot.name)


def _line(problem: str, users: "list[Holder]", cure: str) -> str:
    names = ", ".join(map(str, users[:_MOST_NAMED]))
    more = f" and {len(users) - _MOST_NAMED} more" if len(users) > _MOST_NAMED else ""
    return f"{problem} {names}{more}; {cures.with_example(cure, users[0])}"


def _is_also_an_item(stack: Stack) -> bool:
    """Whether the object's ``__setattr__``, which a patch goes past, has a table of its own."""
    owner, name = stack.slot.owner(), stack.slot.name
    if class_attribute(type(owner), "__setattr__") is vars(object)["__setattr__"]:
        return False
    tables: list[Any] = [owner, *namespace(owner).copy().values()]
    return stack.base is not ABSENT and any(
        issubclass(type(table), dict) and dict.get(table, name, ABSENT) is stack.base
        for table in tables
    )


class _Search:
    def __init__(self, stacks: "list[Stack]") -> None:
        self._stacks = stacks
        self._originals: dict[int, object] = {}  # by id, as are the next three
        self._by_original: dict[int, list[Stack]] = {}
        self._by_patched_class: dict[int, list[Stack]] = {}  # the stacks on its methods
        self._roots: dict[int, tuple[str, str, object]] = {}  # module, path in it, and owner
        self._found: dict[Stack, Users] = {}
        self._early_helps: dict[Stack, bool] = {}
        for stack in stacks:
            value = function_inside(stack.original if stack.slot.kind == "class" else stack.base)
            if not is_shared_by_chance(value):
                self._originals[id(value)] = value
                self._by_original.setdefault(id(value), []).append(stack)
            if stack.slot.kind == "class" and (callable(value) or value is ABSENT):
                self._by_patched_class.setdefault(id(stack.slot.owner()), []).append(stack)

    def run(self) -> "dict[Stack, Users]":
        loaded = filter(is_module, sys.modules.copy().values())
        modules: list[Any] = list({id(module): module for module in loaded}.values())
        twins = Twins(modules if self._stacks else [])
        for stack in self._stacks:
            self._find_subclasses(stack)
            for name in twins.unpatched(*_home(stack)):
                self._add(stack, _TWIN, Holder(name), cures.TWIN)
        if self._originals or self._by_patched_class:
            closed = [sys.modules, *modules, *map(namespace, modules), *self._own_values()]
            heap = Heap(self._originals, closed, holders.can_hold, self._is_of_interest)
            for roots in self._starting_points(modules):
                for trail in heap.search(roots):
                    self._follow(trail)
        return self._found

    def _own_values(self) -> "Iterator[object]":
        """What patches are made of, and what they have built, holds the original by right."""
        yield from self._originals.values()
        for stacks in list(by_slot.values()):
            for stack in list(stacks):
                built = [version.value for version in list(stack.versions.values())]
                for value in [stack.installed(), *built] if stack.layers else ():
                    yield from (value, function_inside(value))
                yield from (layer.payload for layer in stack.layers)

    def _starting_points(self, modules: "list[Any]") -> "tuple[list[object], list[object]]":
        """The patches' own modules come last: what they share with others is the others'."""
        layers = [layer for stack in self._stacks for layer in stack.layers]
        spared = {"__main__"}.union(*(layer.spared_modules for layer in layers))
        first: list[object] = []
        last: list[object] = []
        for module in modules:
            name = namespace(module).get("__name__")
            if type(name) is str and name.partition(".")[0] != "lazypatch":
                self._roots[id(namespace(module))] = name, "", module
                (last if name in spared else first).append(namespace(module))
        for key, (stack, *_) in self._by_original.items():
            if _still_runs(stack):  # so what it holds counts, though no name leads to it
                self._roots[key] = (*_home(stack), None)
                first.append(self._originals[key])
        return first, last

    def _is_of_interest(self, kind: type) -> bool:
        has_patched_method = not self._by_patched_class.keys().isdisjoint(map(id, mro(kind)))
        return has_patched_method or id(kind) in self._by_original

    def _follow(self, trail: "Trail") -> None:
        """The trail ends at an original, or at an object of a class that is of interest."""
        module, path, owner = self._roots[id(trail[0])]
        holder, end = holders.name(trail, Holder(module, path), owner), trail[-1]
        if holder is None:
            return
        for stack in self._by_original.get(id(end), ()):
            is_plain_name = len(trail) == 2 and owner is not None
            if trail[0] is not end and _counts_as_holder(stack, holder, is_plain_name):
                cure = cures.for_holder(stack, holder, trail, self._would_early_help(stack))
                self._note(stack, _HOLDER, holder, cure)
        for stack in self._by_original.get(id(type(end)), ()):
            if trail[0] is not type(end) and is_class(stack.installed()):
                self._note(stack, _OBJECT, holder, cures.for_class(self._would_early_help(stack)))
        for base in mro(type(end)):
            for stack in self._by_patched_class.get(id(base), ()):
                name = stack.slot.name
                if name in namespace(end) and (id(end), name) not in by_slot:
                    self._note(stack, _HIDER, holder, cures.HIDER.format(name=name))

    def _find_subclasses(self, stack: Stack) -> None:
        old, new = stack.base, stack.installed()
        for heir in type.__subclasses__(old) if is_class(old) else ():
            is_replacement = is_class(new) and any(base is heir for base in mro(new))
            if not is_replacement and not any(base is new for base in mro(heir)):
                name = vars(type)["__qualname__"].__get__(heir)
                holder = Holder(str(declared_module(heir)), f".{name}")
                self._note(stack, _SUBCLASS, holder, cures.for_class(self._would_early_help(stack)))

    def _would_early_help(self, stack: Stack) -> bool:
        if stack not in self._early_helps:
            self._early_helps[stack] = cures.would_early_help(stack)
        return self._early_helps[stack]

    def _note(self, stack: Stack, problem: str, holder: Holder, cure: str) -> None:
        if stack.slot.kind == "module" and not _is_for_others(stack):
            if holder.module != stack.module_name:
                return  # the patch is for one module's name, and others rightly have the original
        if holder.module == "__main__" or not _is_spared(stack, holder):
            self._add(stack, problem, holder, cure)

    def _add(self, stack: Stack, problem: str, holder: Holder, cure: str) -> None:
        """A decorator's function holds the original twice: in its closure, and as __wrapped__."""
        by_cure = self._found.setdefault(stack, {}).setdefault(problem, {})
        path = holder.module + holder.path
        if not any(path in names for names in by_cure.values()):
            by_cure.setdefault(cure, {})[path] = holder


def _counts_as_holder(stack: Stack, holder: Holder, is_plain_name: bool) -> bool:
    if not is_plain_name:
        return True
    return (_is_for_others(stack) or stack.slot.kind == "class") and not _is_spared(stack, holder)


def _is_for_others(stack: Stack) -> bool:
    """A patch on ``Norm`` after ``Norm = LayerNorm`` is not for the users of ``LayerNorm``."""
    is_second_name = holders.is_at_home(stack.base) and own_name(stack.base) != stack.slot.name
    return (stack.reaches_copies or stack.reaches_namesakes) and not is_second_name


def _is_spared(stack: Stack, holder: Holder) -> bool:
    """A patch's own modules keep the original on purpose. In ``__main__`` only the names do."""
    return any(holder.module in layer.spared_modules for layer in effective(stack.layers))


def _still_runs(stack: Stack) -> bool:
    """Whether the original is only wrapped, or is a base of the class that replaces it."""
    new = stack.installed()
    is_base = is_class(new) and any(base is stack.base for base in mro(new))
    return is_base or not any(layer.record.verb.replaces for layer in stack.layers)


def _home(stack: Stack) -> "tuple[str, str]":
    """The module of the patched attribute, and the rest of its name, such as ``.Class.name``."""
    slot = stack.slot
    if slot.kind == "module":
        return str(stack.module_name), f".{slot.name}"
    owner = slot.owner()
    name = vars(type)["__qualname__"].__get__(owner) if is_class(owner) else ""
    return str(declared_module(owner)), f".{name}.{slot.name}"
