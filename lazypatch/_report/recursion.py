"""Finding a class that calls ``super(Name, self)`` and has been replaced by a subclass.

``Name`` is looked up when the call runs, and is now the subclass. So ``super`` leads back to the
original class, whose method calls itself without end. But that happens only if the method runs at
all, and many a subclass has its own ``__init__`` just to get round it. So we follow the calls from
the subclass's method, through ``super()`` and ``Base.method(self)``, as the bytecode shows them.
"""

from lazypatch._cpython import FunctionType, MethodType
from lazypatch._layers.stack import Stack
from lazypatch._slot import ABSENT, is_class, members, mro, provider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")


def find(stack: Stack) -> "str | None":
    old, new = stack.base, stack.installed()
    if not (is_class(old) and is_class(new) and any(base is old for base in mro(new)[1:])):
        return None
    for method in members(old).copy():
        for function, path in _calls(old, method):
            is_misled = path[0] == "super" and _resolve(function, path[1:]) is new
            first = provider(mro(new), method)
            if is_misled and _leads_to(old, [first], method, new):
                if _leads_to(old, [provider(mro(new)[1:], method)], method, new):
                    name = ".".join(path[1:])
                    return (
                        f"{function.__qualname__} calls super({name}, self), and {name} is now a "
                        "subclass, so the call comes back to itself; patch the methods of the "
                        "class instead of replacing it"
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
    """Where the class's method uses a method of the same name, with the names that lead to it.

    They are ``["super"]``, ``["super", "Name"]`` or, for example, ``["nn", "Module"]``.
    """
    for function in _functions_in(members(cls).get(method)):
        code = function.__code__
        if method not in code.co_names:
            continue
        from dis import get_instructions

        path: list[str] = []
        for step in get_instructions(code):
            is_self = step.argval in ("__class__", *code.co_varnames[:1])
            if step.opname in _ATTRIBUTE_LOADS:
                if path and step.argval == method:
                    yield function, path
                path = [*path, step.argval] if path and step.argval != method else []
            elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and not is_self:
                path = ["super", step.argval] if path == ["super"] else [step.argval]
            elif step.opname.startswith("LOAD_") and path[:1] != ["super"]:
                path = []


def _functions_in(member: "Any") -> "list[FunctionType]":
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
                inner += (each for each in _closure(value).values() if type(each) is FunctionType)
        found += [each for each in inner if not any(each is other for other in found)]
    return [value for value in found if type(value) is FunctionType]


def _resolve(function: FunctionType, path: "list[str]") -> "Any":
    value = _closure(function).get(path[0], function.__globals__.get(path[0])) if path else None
    for name in path[1:]:
        value = members(value).get(name, ABSENT)
    return value


def _closure(function: FunctionType) -> "dict[str, object]":
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            held[name] = cell.cell_contents
        except ValueError:  # the variable has no value yet
            pass
    return held
