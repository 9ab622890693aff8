"""Putting one patch on one value, so that each kind of attribute stays what it is."""

import sys

from lazypatch._around import C_METHOD_TYPES, Around, function_like
from lazypatch._cpython import namespace
from lazypatch._messages import Refusal
from lazypatch._registry import Record
from lazypatch._slot import ABSENT, Slot, class_attribute, is_class, members
from lazypatch._target import Ref
from lazypatch._types import FunctionType, MethodType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CLASS_METHOD_IN_C = type(vars(dict)["fromkeys"])
_NESTED = 0x10


class Layer:
    """A patch with its ref resolved, as it lies in one stack."""

    __slots__ = ("around", "homes", "keepers", "payload", "reaches_copies", "record")

    def __init__(self, record: Record, payload: "Any", reaches_copies: bool) -> None:
        self.record = record
        self.payload = payload
        self.reaches_copies = reaches_copies
        self.around = _around_of(record, payload) if record.verb == "around" else None
        self.homes = _homes(record, payload)
        self.keepers = {record.registrar, *self.homes} - {None}

    def repeats(self, other: "Layer") -> bool:
        mine, theirs = self.payload, other.payload
        if self.record.verb != other.record.verb:
            return False
        if type(mine) is type(theirs) is MethodType:  # made anew on each access
            return mine.__func__ is theirs.__func__ and mine.__self__ is theirs.__self__
        return mine is theirs

    def made(self, value: object) -> bool:
        """Whether this layer's product is new, as opposed to an object that others may hold."""
        if self.record.verb == "wrap":
            return type(value) is FunctionType and bool(value.__code__.co_flags & _NESTED)
        return self.around is not None

    def apply(self, below: object, slot: Slot) -> object:
        """Return the raw value to store in ``slot``, given the raw value under this layer."""
        inner, enclose, takes_self = _open(below, slot)
        if self.around is not None:
            return enclose(self.around.stand_in(inner, takes_self, _address(slot)))
        if self.record.verb == "wrap":
            new = self.payload(inner)
            if new is None:
                raise Refusal("the decorator returned None; is its `return` missing?")
            if callable(new) and not issubclass(type(new), (staticmethod, classmethod)):
                return enclose(new)
        else:
            new = self.payload
            if type(new) is FunctionType:
                # An object's own callable, such as a partial, may be standing in for a method.
                is_method = slot.kind == "instance" and type(slot.inherited()) is FunctionType
                return MethodType(new, slot.owner()) if is_method else enclose(new)
        if slot.kind == "instance" and issubclass(type(new), (staticmethod, classmethod)):
            return bind(new, slot.owner())
        return _named(new, slot)


def _around_of(record: Record, wrapper: "Any") -> Around:
    """All of a patch's stand-ins share one, so that undo reaches those of forgotten stacks too."""
    if not record.arounds or record.arounds[-1].wrapper is not wrapper:
        record.arounds += (Around(wrapper),)
    around: Around = record.arounds[-1]
    return around


def _homes(record: Record, payload: "Any") -> "set[str | None]":
    """The modules whose code the payload runs. Under a decorator, there are several."""
    homes = {defining_module(payload)}
    for _ in range(20):
        is_partial = type(payload) is namespace(sys.modules.get("_functools")).get("partial")
        payload = payload.func if is_partial else members(payload).get("__wrapped__", ABSENT)
        if payload is ABSENT:
            break
        homes.add(defining_module(payload))
    if isinstance(record.payload, Ref):
        homes |= set(record.payload._target.modules[-1:]) - set(record.target.modules)
    return homes - {None}


def defining_module(value: object) -> "str | None":
    """The name of the module whose code this is, whatever ``functools.wraps`` claims."""
    if type(value) is MethodType:
        value = value.__func__
    if type(value) is FunctionType:
        name = value.__globals__.get("__name__")
    else:
        name = class_attribute(value if is_class(value) else type(value), "__module__")
    return name if type(name) is str else None


def bind(raw: "Any", instance: object) -> object:
    """What a raw class attribute is to one instance."""
    if type(raw) in C_METHOD_TYPES and type(raw) is not _CLASS_METHOD_IN_C:
        return MethodType(raw, instance)
    if class_attribute(type(raw), "__get__") is ABSENT or _is_cached_property(raw):
        return raw
    return raw.__get__(instance, type(instance))


def forward_to_base(inherited: "Any", cls: "Any", name: str) -> object:
    """What a wrapper on an inherited method wraps.

    Calling the base's function itself would skip the mixins that a subclass puts between the two.
    """
    if type(inherited) is not FunctionType:
        return inherited

    def forward(*args: object, **kwargs: object) -> object:
        if args and isinstance(args[0], cls):
            return getattr(super(cls, args[0]), name)(*args[1:], **kwargs)
        return inherited(*args, **kwargs)

    return function_like(inherited, forward, None)


def _open(raw: "Any", slot: Slot) -> "tuple[Any, Callable[[Any], object], bool]":
    """The callable inside a raw value, the way to enclose another, and whether it takes self."""
    kind, owner = type(raw), slot.owner()
    if slot.kind == "instance" and raw is ABSENT:
        return raw, lambda new: MethodType(new, owner), True
    if slot.kind == "instance" and kind is MethodType:
        if raw.__self__ is owner or raw.__self__ is type(owner):
            return raw.__func__, lambda new: MethodType(new, raw.__self__), True
    if slot.kind != "class":
        return raw, _unchanged, False
    if raw is ABSENT and slot.name in ("__class_getitem__", "__init_subclass__"):
        return raw, classmethod, True  # as a class body would
    if issubclass(kind, (staticmethod, classmethod)):
        return raw.__func__, kind, issubclass(kind, classmethod)
    if kind is _CLASS_METHOD_IN_C:
        return raw, classmethod, True
    if issubclass(kind, property):
        return raw.fget, raw.getter, True
    if _is_cached_property(raw):
        return raw.func, lambda new: _named(kind(new), slot), True
    if callable(raw) and (kind is MethodType or class_attribute(kind, "__get__") is ABSENT):
        return raw, lambda new: staticmethod(new) if type(new) is FunctionType else new, False
    return raw, _unchanged, True


def _unchanged(value: object) -> object:
    return value


def _is_cached_property(value: object) -> bool:
    return type(value) is namespace(sys.modules.get("functools")).get("cached_property")


def _named(value: "Any", slot: Slot) -> object:
    """Tell a descriptor its name, as a class body would."""
    if slot.kind == "class" and class_attribute(type(value), "__set_name__") is not ABSENT:
        value.__set_name__(slot.owner(), slot.name)
    return value


def _address(slot: Slot) -> "tuple[str, str] | None":
    owner: Any = slot.owner()
    if slot.kind == "class":
        return owner.__module__, f"{owner.__qualname__}.{slot.name}"
    module = namespace(owner).get("__name__")
    return (module, slot.name) if slot.kind == "module" and module else None
