"""A class that names itself in ``super(Name, self)`` never gets past a subclass under its name."""

import _ast

from lazypatch import _source
from lazypatch._registry import Record
from lazypatch._slot import is_class, members, mro
from lazypatch._types import FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def find(record: Record) -> "str | None":
    stack = record.stacks[-1]
    old, new = stack.base, stack.installed()
    if not (is_class(old) and is_class(new) and any(base is old for base in mro(new)[1:])):
        return None
    for function in functions_in(old):
        code, names = function.__code__, function.__globals__
        for name in code.co_names if "super" in code.co_names else ():
            if names.get(name) is new and _calls_super_with(name, function):
                return (
                    f"{function.__qualname__} calls super({name}, self), and {name} is now a "
                    "subclass, so the call comes back to itself; patch the methods of the class "
                    "instead of replacing it"
                )
    return None


def functions_in(cls: object) -> "Iterator[Any]":
    for member in list(members(cls).values()):
        if issubclass(type(member), (staticmethod, classmethod)):
            member = member.__func__
        for function in (member.fget, member.fset) if type(member) is property else (member,):
            for _ in range(20):
                if type(function) is not FunctionType:
                    break
                yield function
                function = function.__dict__.get("__wrapped__")


def _calls_super_with(name: str, function: "Any") -> bool:
    tree = _source.tree_of(function.__globals__, asks_loader=False)
    if tree is None:
        return True  # it uses both names, and there is no telling more
    lines = {line for _, _, line in function.__code__.co_lines()}
    return any(
        isinstance(node, _ast.Call)
        and node.lineno in lines
        and getattr(node.func, "id", None) == "super"
        and [getattr(argument, "id", None) for argument in node.args[:1]] == [name]
        for node in _source.descendants(tree)
    )
