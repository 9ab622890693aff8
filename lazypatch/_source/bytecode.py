"""What the functions of a class say about ``super``, as far as their bytecode shows."""

from lazypatch._cpython import FunctionType, MethodType
from lazypatch._slot import is_class, members

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")


def attribute_uses(function: FunctionType) -> "Iterator[tuple[list[str], str]]":
    """Each attribute that the function reads through a global name, with the way that leads to it.

    A way is ``["super"]``, ``["super", "Name"]`` or, for example, ``["nn", "Module"]``.
    """
    from dis import get_instructions

    code = function.__code__
    path: list[str] = []
    for step in get_instructions(code):
        is_self = step.argval in ("__class__", *code.co_varnames[:1])
        if step.opname in _ATTRIBUTE_LOADS:
            if path:
                yield path, step.argval
                path = [*path, step.argval]
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and not is_self:
            path = ["super", step.argval] if path == ["super"] else [step.argval]
        elif step.opname.startswith("LOAD_") and path[:1] != ["super"]:
            path = []


def functions_in(member: "Any") -> "list[FunctionType]":
    """The member's function, and those that it wraps. We take it that a wrapper calls them."""
    found = [member]
    for value in found:  # the list grows
        if issubclass(type(value), (staticmethod, classmethod, MethodType)):
            inner = [value.__func__]
        elif type(value) is property:
            inner = [value.fget]
        else:
            inner = [] if is_class(value) else [members(value).get("__wrapped__")]
            if type(value) is FunctionType:
                inner += (each for each in closure(value).values() if type(each) is FunctionType)
        found += [each for each in inner if not any(each is other for other in found)]
    return [value for value in found if type(value) is FunctionType]


def closure(function: FunctionType) -> "dict[str, object]":
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            held[name] = cell.cell_contents
        except ValueError:  # the variable has no value yet
            pass
    return held
