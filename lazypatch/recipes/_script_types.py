"""Work out a value's TorchScript type, and merge several types into one annotation."""

import sys
import typing
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

_MAX_DEPTH = 12
_CONTAINERS = (list, tuple, dict, set)


@dataclass(frozen=True)
class Type:
    """Either a class (``cls`` is set), or a name from ``typing`` with its arguments."""

    name: str
    args: "tuple[Type, ...]" = ()
    module: str = "typing"
    # Not compared, so that a class that is created again on each call counts as one type.
    cls: type | None = field(default=None, compare=False)


ANY = Type("Any")
NONE = Type("NoneType", module="builtins", cls=type(None))
UNSEEN = Type("Unseen")  # the element type of an empty container; merges with any type


def type_of(value: object) -> Type:
    return _type_of(value, {}, 0)


def join(types: Iterable[Type]) -> Type:
    """Return one type that covers all of these, or ``Any``. Their order does not matter."""
    joined = UNSEEN
    for other in types:
        unified = _unify(joined, other)
        if unified is None:
            return ANY
        joined = unified
    return joined


def annotation(kind: Type, target_module: str | None) -> str:
    """Return the type as source text, spelt as it would be inside ``target_module``."""
    if kind == NONE:
        return "None"
    if kind == UNSEEN:
        return "Any"
    if kind.cls is not None:
        name = kind.name.rpartition("<locals>.")[2]
        return name if kind.module in ("builtins", target_module) else f"{kind.module}.{name}"
    args = [annotation(arg, target_module) for arg in kind.args]
    if kind.name == "Dict" and kind.args[0] == UNSEEN:
        args[0] = "str"  # TorchScript forbids Any as a key, and assumes str for an empty dict
    return kind.name if kind == ANY else f"{kind.name}[{', '.join(args) or '()'}]"


def typing_object(kind: Type) -> Any:
    """Return the type as a class or a ``typing`` object, for MonkeyType.

    A class that another process could not import by name becomes ``Any``.
    """
    if kind.cls is not None:
        found: object = sys.modules.get(kind.module)
        for part in kind.name.split("."):
            found = getattr(found, part, None)
        is_importable = found is kind.cls and kind.module != "__main__"
        return kind.cls if is_importable or kind == NONE else Any
    if kind in (ANY, UNSEEN):
        return Any
    args = tuple(map(typing_object, kind.args))
    return getattr(typing, kind.name)[args[0] if len(args) == 1 else args]


def _type_of(value: Any, visited: dict[int, Type], depth: int) -> Type:
    cls = type(value)
    if not issubclass(cls, _CONTAINERS) or (issubclass(cls, tuple) and hasattr(cls, "_fields")):
        return _class_type(cls)
    if cls.__name__ == "Size" and cls.__module__ == "torch":
        return Type("List", (_class_type(int),))
    if id(value) in visited or depth == _MAX_DEPTH:
        return visited.get(id(value), ANY)
    visited[id(value)] = ANY  # stops the recursion if the container holds itself

    def elements(items: Collection[object]) -> Type:
        classes = {id(cls): cls for cls in map(type, items)}.values()
        if any(issubclass(cls, _CONTAINERS) for cls in classes):
            return join(_type_of(item, visited, depth + 1) for item in items)
        return join(map(_class_type, classes))

    # Call the base class's methods, so that no code of a subclass runs. Iterate over copies, in
    # case another thread resizes the container.
    if issubclass(cls, tuple):
        items = tuple.__iter__(value)
        kind = Type("Tuple", tuple(_type_of(item, visited, depth + 1) for item in items))
    elif issubclass(cls, dict):
        kind = Type("Dict", (elements([*dict.keys(value)]), elements([*dict.values(value)])))
    elif issubclass(cls, list):
        kind = Type("List", (elements(list.copy(value)),))
    else:
        kind = Type("Set", (elements(set.copy(value)),))
    visited[id(value)] = kind
    return kind


def _class_type(cls: type) -> Type:
    """Return the type for a class. Every subclass of ``torch.Tensor`` counts as ``Tensor``."""
    for base in cls.__mro__:
        if base.__name__ == "Tensor" and base.__module__ == "torch":
            cls = base
    return Type(cls.__qualname__, module=cls.__module__, cls=cls)


def _unify(one: Type, other: Type) -> Type | None:
    """Return the type that covers both, or None if they conflict."""
    if one == other or other == UNSEEN:
        return one
    if one == UNSEEN:
        return other
    plain = _without_none(one), _without_none(other)
    if plain != (one, other):
        inner = _unify(*plain)
        return inner if inner in (None, ANY) else Type("Optional", (inner,))
    if not one.args or (one.name, len(one.args)) != (other.name, len(other.args)):
        return None
    args = [arg for arg in map(_unify, one.args, other.args) if arg is not None]
    return Type(one.name, tuple(args)) if len(args) == len(one.args) else None


def _without_none(kind: Type) -> Type:
    if kind.name == "Optional" and kind.args:
        return kind.args[0]
    return UNSEEN if kind == NONE else kind
