"""Finding a class that calls ``super(Name, self)`` and has been replaced by a subclass.

``Name`` is looked up when the call runs, and is now the subclass. So ``super`` leads to the
original class, whose method calls itself without end.
"""

import _ast
import sys

from lazypatch._cpython import FunctionType, namespace
from lazypatch._layers.ownership import declared_module
from lazypatch._registry import Record
from lazypatch._slot import is_class, members, mro
from lazypatch._source import reading, syntax

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def find(record: Record) -> "str | None":
    stack = record.stacks[-1]
    old, new = stack.base, stack.installed()
    if not (is_class(old) and is_class(new) and any(base is old for base in mro(new)[1:])):
        return None
    for method, name, names in _explicit_supers(old):
        if names.get(name) is new:
            return (
                f"{method} calls super({name}, self), and {name} is now a subclass, so the call "
                "comes back to itself; patch the methods of the class instead of replacing it"
            )
    return None


def _explicit_supers(cls: object) -> "Iterator[tuple[str, str, dict[str, Any]]]":
    """Each method that passes a global to ``super``, with that name and its globals."""
    path = vars(type)["__qualname__"].__get__(cls)
    functions = [member for member in members(cls).copy().values() if type(member) is FunctionType]
    own = [function for function in functions if function.__qualname__.startswith(path + ".")]
    homes = [namespace(sys.modules.get(declared_module(cls) or ""))]
    for names in homes + [function.__globals__ for function in own[:1]]:
        definitions = syntax.definitions(reading.tree_of(names, asks_loader=False), path.split("."))
        for member in (member for node in definitions for member in getattr(node, "body", ())):
            for node in syntax.descendants(member):
                if isinstance(node, _ast.Call) and getattr(node.func, "id", "") == "super":
                    for argument in node.args[:1]:
                        method = f"{path}.{getattr(member, 'name', '')}"
                        yield method, getattr(argument, "id", ""), names
        if any(isinstance(node, _ast.ClassDef) for node in definitions):
            return
    for function in own:  # without source, a method that uses both names is taken to do so
        used = function.__code__.co_names
        for name in used if "super" in used else ():
            yield function.__qualname__, name, function.__globals__
