"""Naming the holder at the end of a trail as a user would, such as ``m.TABLE['relu']``.

Not every reference is a use. An annotation or a cache that holds the original calls nothing, and
so its trail names no holder.
"""

import gc
import sys

from lazypatch._cpython import FunctionType, is_module, namespace
from lazypatch._hints import Any
from lazypatch._raw import (
    ABSENT,
    MEMBER_DESCRIPTOR,
    closure,
    declared_module,
    is_class,
    is_immutable,
    members,
    mro,
    qualified_name,
)
from lazypatch._report.heap import Trail
from lazypatch._slots.stack import by_slot

# Types that hold what they hold for a moment, weakly, or to describe it.
_CLOSED_MODULES = (
    *("lazypatch", "typing", "inspect", "weakref", "_weakrefset", "_abc"),
    *("_frozen_importlib", "_frozen_importlib_external"),
)
_CLOSED_TYPES = (
    *("frame", "traceback", "generator", "coroutine", "async_generator"),
    *("GenericAlias", "UnionType", "super"),
    *("builtin_function_or_method", "getset_descriptor", "method_descriptor"),
)
# Attributes that only describe their owner. The last two are those of a field.
_DESCRIPTIONS = (
    *("__annotations__", "__annotations_cache__", "__annotate__", "__annotate_func__"),
    *("__orig_bases__", "__objclass__", "__pydantic_parent_namespace__", "__pydantic_decorators__"),
    *("__pydantic_computed_fields__", "annotation", "type"),
)
_OF_SINGLEDISPATCH = {"dispatch", "register", "registry"}
_FIELD, _MODEL = "a field's default", "what pydantic has built from that class"
_FIELD_TABLES = ("__dataclass_fields__", "__attrs_attrs__")


class Holder:
    """``module`` is the one in which its name starts, and ``path`` is the rest."""

    note = ""  # says where the rest of the trail leads, once that cannot be spelt

    def __init__(self, module: str, path: str = "") -> None:
        self.module = module
        self.path = path

    def __str__(self) -> str:
        return self.module + self.path + (f" ({self.note})" if self.note else "")

    def go(self, step: str, note: str = "") -> None:
        if not self.note:
            self.path, self.note = self.path + step, note


class Keys:
    """Where a dict, list or tuple has a value. Thousands of trails may lead through one table."""

    def __init__(self) -> None:
        self._by_table: dict[int, tuple[object, dict[int, list[Any]]]] = {}

    def of(self, value: object, table: "Any") -> "list[Any]":
        if id(table) not in self._by_table:
            kind: Any = next(each for each in (dict, list, tuple) if issubclass(type(table), each))
            by_value: dict[int, list[Any]] = {}
            for key, held in list(
                kind.items(table) if kind is dict else enumerate(kind.__iter__(table))
            ):
                by_value.setdefault(id(held), []).append(key)
            self._by_table[id(table)] = table, by_value
        return self._by_table[id(table)][1].get(id(value), [])


def can_hold(kind: type) -> bool:
    """Whether what an object of this type refers to may be in use."""
    module = str(declared_module(kind)).partition(".")[0]
    if module in ("builtins", "types"):
        return not (qualified_name(kind) in _CLOSED_TYPES or issubclass(kind, BaseException))
    return not (module in _CLOSED_MODULES or issubclass(kind, BaseException))


def name(trail: "Trail", holder: Holder, owner: object, keys: Keys) -> "Holder | None":
    """``holder`` names the trail's first object. If that is a module's dict, ``owner`` is it.

    None if the trail is no use of its last object.
    """
    place = 0
    while place < len(trail) - 1:
        parent, child, rest = trail[place], trail[place + 1], trail[place + 2 :]
        # Its own name is clearer than the way that has led to it, unless dataclasses wrote it.
        if holder.note != _FIELD and is_at_home(parent):
            holder = Holder(str(declared_module(parent)), "." + qualified_name(parent))
        if place == 0 and is_module(owner):
            is_use = _attribute(holder, owner, keys.of(child, parent), child)
        elif type(parent) is FunctionType:
            is_use = _inside_function(holder, parent, child, rest)
        elif rest and _is_dict_of(child, parent):
            is_use = _attribute(holder, parent, keys.of(rest[0], child), rest[0])
            place += 1
        else:
            is_use = _inside_object(holder, parent, child, keys, is_last=not rest)
        if not is_use or _is_closed(parent):
            return None
        place += 1
    return holder


def _attribute(holder: Holder, owner: object, names: "list[Any]", value: object) -> bool:
    """The owner has the value under these names. One that has a stack is the engine's concern."""
    names = [name for name in names if type(name) is str and (id(owner), name) not in by_slot]
    if is_module(owner):
        names = [name for name in names if not name.startswith("__")]
    if not names or _is_cache(names[0], value):
        return False
    name = names[0]
    if name in _DESCRIPTIONS and (name.startswith("__") or holder.note in (_FIELD, _MODEL)):
        return False
    if name.startswith("__pydantic_"):
        holder.go("", _MODEL)
    elif name in _FIELD_TABLES or (name == "__init__" and _is_generated(value, owner)):
        holder.go("", _FIELD)
    elif name in _OF_SINGLEDISPATCH and namespace(owner).keys() >= _OF_SINGLEDISPATCH:
        holder.go("", "as an implementation")
    else:
        holder.go("" if name in ("__func__", "__wrapped__", "fget") else f".{name}")
    return True


def _inside_function(holder: Holder, function: FunctionType, child: "Any", rest: "Trail") -> bool:
    code = function.__code__
    if child is function.__globals__:  # attrs gives its functions a copy of the module's
        holder.go("", "its own globals")
        return bool(rest) and any(key in code.co_names for key in _keys_of(rest[0], child))
    parameters = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(parameters, reversed(function.__defaults__ or ()), strict=False))
    # dataclasses gives each __init__ the types of the fields, for its annotations.
    unused = ("__class__", "_type_", "__dataclass_type_")
    variables = [key for key in _keys_of(child, closure(function)) if not key.startswith(unused)]
    attributes = _keys_of(child, function.__dict__)
    # functools.wraps leaves that behind. A function that calls it has it in its closure too.
    is_label = attributes == ["__wrapped__"]
    if names := _keys_of(child, defaults | (function.__kwdefaults__ or {})):
        holder.go("", f"the default of {names[0]}")
    elif attributes and not (is_label and (variables or not rest)):
        return _attribute(holder, function, attributes, child)
    elif names := variables:
        holder.go("", f"its closure's variable {names[0]}")
    return bool(names)


def _inside_object(holder: Holder, parent: "Any", child: object, keys: Keys, is_last: bool) -> bool:
    kind = type(parent)
    if is_class(parent) or child is kind:
        # An original that is a base class, or an object's class, has a finding of its own.
        return is_class(child) and not is_last
    names = _keys_of(child, namespace(parent)) or _slots_with(child, parent)
    if names:
        return _attribute(holder, parent, names, child)
    if issubclass(kind, dict):
        key = next(filter(None, map(_spell, keys.of(child, parent))), None)
        holder.go(f"[{key}]" if key else "", "" if key else "an entry")
    elif issubclass(kind, (list, tuple)):
        holder.go(f"[{(keys.of(child, parent) or ['...'])[0]}]")
    elif kind is not type(type.__dict__):  # a mappingproxy is spelt as its dict is
        holder.go("", "inside it")
    return qualified_name(kind) != "_lru_cache_wrapper"  # all that is not __wrapped__ is its cache


def _keys_of(value: object, table: "Any") -> "list[Any]":
    return [key for key, held in list(dict.items(table)) if held is value]


def _slots_with(value: object, owner: object) -> "list[str]":
    """The names in ``__slots__`` that hold the value, and their like in a type written in C."""
    names = []
    for cls in mro(type(owner)):
        for name, member in members(cls).copy().items():
            try:
                if type(member) is MEMBER_DESCRIPTOR and member.__get__(owner) is value:
                    names.append(name)
            except (AttributeError, TypeError):  # the slot is empty, or is another class's
                pass
    return names


def _spell(key: object) -> "str | None":
    if is_class(key):
        return qualified_name(key)
    return repr(key) if type(key) is int or (type(key) is str and len(key) < 60) else None


def is_at_home(value: object) -> bool:
    """Whether it is a class or function that its module has under its own name."""
    if not (type(value) is FunctionType or is_class(value)):
        return False
    found: object = sys.modules.get(declared_module(value) or "")
    for part in qualified_name(value).split("."):
        found = members(found).get(part, ABSENT)
    return found is value


def _is_dict_of(table: object, owner: object) -> bool:
    if is_class(owner):  # only a proxy of that dict can be had
        return any(table is held for held in gc.get_referents(members(owner)))
    return table is namespace(owner)


def _is_cache(name: str, value: object) -> bool:
    return issubclass(type(value), dict) and name.strip("_").lower().endswith(("cache", "memo"))


def _is_generated(value: object, cls: object) -> bool:
    """Whether it is a method that dataclasses or attrs has written."""
    file = value.__code__.co_filename if type(value) is FunctionType else ""
    return file.startswith("<") and any(table in members(cls) for table in _FIELD_TABLES)


def _is_closed(value: object) -> bool:
    """A stand-in of ours holds the original by right, and a type in C is where one is defined."""
    if type(value) is FunctionType:
        return str(value.__globals__.get("__name__")).startswith("lazypatch.")
    return is_class(value) and is_immutable(value)
