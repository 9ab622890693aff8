"""Finding a class that calls ``super(Name, self)`` and has been replaced by a subclass.

``Name`` is looked up when the call runs, and is now the subclass. So ``super`` leads back to the
original class, whose method calls itself without end. But that happens only if the method runs at
all, and many a subclass has its own ``__init__`` just to get round it. So we follow the calls from
the subclass's method, through ``super()`` and ``Base.method(self)``, as the bytecode shows them.
"""

from lazypatch._cpython import FunctionType
from lazypatch._layers.stack import Stack
from lazypatch._registry import Record
from lazypatch._slot import ABSENT, is_class, members, mro, provider
from lazypatch._source.bytecode import attribute_uses, closure, functions_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def find(record: Record, stack: Stack) -> "str | None":
    old, new = stack.base, stack.installed()
    if not (is_class(old) and is_class(new) and any(base is old for base in mro(new)[1:])):
        return None
    for method in members(old).copy():
        for function, path in _calls(old, method):
            is_misled = path[0] == "super" and _resolve(function, path[1:]) is new
            first = provider(mro(new), method)
            if is_misled and _leads_to(old, [first], method, new):
                if _leads_to(old, [provider(mro(new)[1:], method)], method, new):
                    from lazypatch._source import offers

                    name = ".".join(path[1:])
                    return (
                        f"{function.__qualname__} calls super({name}, self), and {name} is now a "
                        "subclass, so the call comes back to itself; patch the methods of the "
                        f"class instead of replacing it{offers.for_super(function, name)}"
                    )
    return None


def _leads_to(goal: type, reached: "list[type | None]", method: str, kind: object) -> bool:
    """Whether, on an object of ``kind``, the method of a reached class gets to that of ``goal``."""
    for cls in reached:  # the list grows
        if cls is goal:
            return True
        for function, path in () if cls is None else _calls(cls, method):
            if path[0] == "super":
                start = _resolve(function, path[1:] or ["__class__"])
                places = [place for place, base in enumerate(mro(kind)) if base is start]
                called = provider(mro(kind)[places[0] + 1 :], method) if places else None
            else:
                base = _resolve(function, path)
                called = provider(mro(base), method) if is_class(base) else None
            if not any(called is other for other in reached):
                reached.append(called)
    return False


def _calls(cls: type, method: str) -> "Iterator[tuple[FunctionType, list[str]]]":
    """Where the class's method uses a method of the same name, with the way that leads to it."""
    for function in functions_in(members(cls).get(method)):
        if method in function.__code__.co_names:
            yield from ((function, way) for way, name in attribute_uses(function) if name == method)


def _resolve(function: FunctionType, path: "list[str]") -> "Any":
    value = closure(function).get(path[0], function.__globals__.get(path[0])) if path else None
    for name in path[1:]:
        value = members(value).get(name, ABSENT)
    return value
