"""Getting at the function inside a raw attribute, so that each kind stays what it is.

A decorator that is given a ``classmethod`` object would fail, and a plain function stored in its
place would lose ``cls``. So a patch works on the function inside, and its result is enclosed again.
"""

import sys

from lazypatch._cpython import FunctionType, MethodType, is_module, namespace
from lazypatch._layers.around import C_METHOD_TYPES
from lazypatch._layers.instances import as_method
from lazypatch._slot import ABSENT, Slot, class_attribute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

CLASS_METHOD_IN_C = type(vars(dict)["fromkeys"])


def open_up(raw: "Any", slot: Slot) -> "tuple[Any, Callable[[Any], object], bool]":
    """Returns three things about a raw value in this slot.

    They are the callable inside it, a function that encloses another callable in the same way, and
    whether the callable gets an instance or a class as its first argument.
    """
    kind, owner = type(raw), slot.owner()
    if slot.kind == "instance" and raw is ABSENT:
        return raw, lambda new: as_method(new, slot, raw), True
    if slot.kind == "instance" and kind is MethodType:
        if raw.__self__ is owner or raw.__self__ is type(owner):
            return raw.__func__, lambda new: as_method(new, slot, raw), True
    if slot.kind != "class":
        return raw, _unchanged, getattr(slot, "takes_self", False)  # a body's may be a method
    if raw is ABSENT and slot.name in ("__class_getitem__", "__init_subclass__"):
        return raw, classmethod, True  # as a class body would
    if issubclass(kind, (staticmethod, classmethod)):
        return raw.__func__, kind, issubclass(kind, classmethod)
    if kind is CLASS_METHOD_IN_C:
        return raw, classmethod, True
    if issubclass(kind, property):
        return raw.fget, raw.getter, True
    if is_cached_property(raw):
        return raw.func, lambda new: set_name(kind(new), slot), True
    # The class does not bind this callable, so it must not bind a function in its place either.
    if callable(raw) and not _is_bound_by_class(kind):
        return raw, lambda new: staticmethod(new) if type(new) is FunctionType else new, False
    return raw, _unchanged, True


def function_inside(raw: "Any") -> "Any":
    """What a property, static method or class method calls. Unlike ``open_up``, runs no code."""
    for kind, name in ((staticmethod, "__func__"), (classmethod, "__func__"), (property, "fget")):
        if issubclass(type(raw), kind):
            return vars(kind)[name].__get__(raw)
    return raw


def function_behind(raw: object, name: str) -> "FunctionType | None":
    """The Python function that an attribute of this name stands for.

    A decorator may have put another object in the function's place, such as a click command. Then
    it is the one function in that object which has this name. A cache does not count, nor does any
    other wrapper: it need not call the function.
    """
    held = [function_inside(raw)]
    if type(held[0]) is not FunctionType:
        parts = {} if is_module(raw) or "__wrapped__" in namespace(raw) else namespace(raw).copy()
        held = [each for each in parts.values() if type(each) is FunctionType]
        held = list({each for each in held if each.__name__ == name})
    return held[0] if len(held) == 1 else None


def _unchanged(value: object) -> object:
    return value


def _is_bound_by_class(kind: type) -> bool:
    if sys.version_info[:2] == (3, 13) and kind is _in_functools("partial"):
        return False  # it has a __get__, which only warns that 3.14 will bind it
    return kind is not MethodType and class_attribute(kind, "__get__") is not ABSENT


def is_cached_property(value: object) -> bool:
    return type(value) is _in_functools("cached_property")


def _in_functools(name: str) -> object:
    return namespace(sys.modules.get("functools")).get(name)


def set_name(value: "Any", slot: Slot) -> object:
    """Tell a descriptor its name, as a class body would."""
    if slot.kind == "class" and class_attribute(type(value), "__set_name__") is not ABSENT:
        value.__set_name__(slot.owner(), slot.name)
    return value


def bind(raw: "Any", instance: object) -> object:
    """What a raw class attribute is to one instance."""
    if type(raw) in C_METHOD_TYPES and type(raw) is not CLASS_METHOD_IN_C:
        return MethodType(raw, instance)
    if class_attribute(type(raw), "__get__") is ABSENT or is_cached_property(raw):
        return raw
    return raw.__get__(instance, type(instance))
