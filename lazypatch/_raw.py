"""Reading objects without running any of their code.

``getattr``, ``isinstance`` and even hashing a class can run user code, or wake a lazy module. So
lazypatch reads *raw* values, as they lie in the owner's dict: a ``staticmethod`` object, for
example, and not the function that attribute access would give.
"""

import _weakref
import sys

from lazypatch._cpython import (
    FunctionType,
    MethodType,
    class_dict,
    class_mro,
    is_lazy_import,
    is_module,
    namespace,
)
from lazypatch._hints import Any, Callable, Iterable

# Stands for an attribute that is not there. None would not do, since that is a value.
ABSENT: "Any" = type("Absent", (), {"__repr__": lambda _: "<absent>"})()
ASLEEP = object()  # stands for the value of a lazy name that has not been asked for
MEMBER_DESCRIPTOR = type(vars(type)["__basicsize__"])
CLASS_METHOD_IN_C = type(vars(dict)["fromkeys"])
C_METHOD_TYPES = (type(str.join), type(object.__init__), CLASS_METHOD_IN_C)
# How the names begin that a compiler puts on a function. They tell of that very function: by one,
# torch.compile goes straight to what it has compiled. On a wrapper, that would skip the wrapper.
SHORTCUT = (
    "_torchdynamo_",
    "_isolate_recompiles",
    "get_compiler_config",
    "aot_compile",
    "__script_",
)
_IMMUTABLE_TYPE = 1 << 8  # a bit of type.__flags__


def hold_weakly(value: object) -> "Callable[[], object]":
    """A weak reference where the value allows one, else a strong one of the same shape."""
    try:
        return _weakref.ref(value)
    except TypeError:
        return lambda: value


def is_class(value: object) -> bool:
    return issubclass(type(value), type)


def is_immutable(cls: object) -> bool:
    return bool(vars(type)["__flags__"].__get__(cls) & _IMMUTABLE_TYPE)


def mro(cls: object) -> "tuple[type, ...]":
    bases: tuple[type, ...] | None = class_mro(cls)
    return bases or ()


def members(owner: object) -> "dict[str, Any]":
    """What the owner itself holds, without what it inherits. That of a class is read-only."""
    if is_class(owner):
        held: dict[str, Any] | None = class_dict(owner)
        return {} if held is None else held  # a type in C has none until Python first uses it
    return namespace(owner)


def provider(classes: "tuple[type, ...]", name: str) -> "type | None":
    """The first of these classes that defines the name."""
    for cls in classes:
        if name in members(cls):
            return cls
    return None


def class_attribute(cls: object, name: str) -> "Any":
    """The raw value that the class holds or inherits, or ABSENT."""
    found = provider(mro(cls), name)
    return ABSENT if found is None else members(found)[name]


def has_method(value: object, name: str) -> bool:
    return class_attribute(type(value), name) is not ABSENT


def is_among(value: object, values: "Iterable[object]") -> bool:
    """As ``in``, which would call ``__eq__``."""
    return any(value is each for each in values)


def is_literal(value: "Any") -> bool:
    """Whether its repr reads back as an equal value, and will go on doing so."""
    kind = type(value)
    if kind is tuple:
        return all(map(is_literal, value))
    if kind is int or kind is float:
        return bool(abs(value) < 1e300)  # not inf or nan
    return value is None or kind is str or kind is bytes or kind is bool


def is_from(module: str, name: str, value: object) -> bool:
    """Whether the value's class is exactly ``module.name``. The module is not imported for it."""
    return type(value) is namespace(sys.modules.get(module)).get(name)


def is_cached_property(value: object) -> bool:
    return is_from("functools", "cached_property", value)


def is_dummy(value: object) -> bool:
    return is_from("lazypatch._dummy.placeholder", "DummyModule", value)


def is_placeholder(value: object) -> bool:
    """Whether it is what a dummy module gives for a name that it lacks."""
    return is_from("lazypatch._dummy.placeholder", "Placeholder", value)


def holds(module: object, name: str) -> bool:
    """Whether the module has a real value under this name: no submodule, and nothing lazy."""
    value = namespace(module).get(name, ABSENT)
    return not (value is ABSENT or is_module(value) or is_lazy_import(value))


def qualified_name(value: "Any") -> str:
    """That of a class or a function."""
    return str(vars(type)["__qualname__"].__get__(value) if is_class(value) else value.__qualname__)


def own_name(value: object) -> "str | None":
    """``value.__name__``, unless that would run Python code."""
    if type(value) is FunctionType:
        return value.__name__
    if is_class(value):
        return str(vars(type)["__name__"].__get__(value))
    getter = class_attribute(type(value), "__name__")
    if type(getter).__name__ == "getset_descriptor" and type(value).__module__ == "builtins":
        return str(getter.__get__(value))
    name = namespace(value).get("__name__")
    return name if type(name) is str else None


def defining_module(value: object) -> "str | None":
    """The name of the module whose code this is, whatever ``functools.wraps`` claims."""
    if type(value) is MethodType:
        value = value.__func__
    if type(value) is FunctionType:
        name = value.__globals__.get("__name__")
    else:
        name = class_attribute(value if is_class(value) else type(value), "__module__")
    return name if type(name) is str else None


def declared_module(value: object) -> "str | None":
    """``value.__module__`` if the value itself, and not its class, says where it belongs."""
    name: object
    if type(value) is MethodType:
        value = value.__func__
    if issubclass(type(value), (FunctionType, type(len))):
        name = value.__module__
    else:
        name = members(value).get("__module__")
        if name is None and is_class(value):
            name = vars(type)["__module__"].__get__(value)
    return name if type(name) is str else None


def function_inside(raw: "Any") -> "Any":
    """What a property, static method or class method calls. Any other value stays as it is."""
    if type(raw) is FunctionType:
        return raw
    for kind, name in ((staticmethod, "__func__"), (classmethod, "__func__"), (property, "fget")):
        if issubclass(type(raw), kind):
            return vars(kind)[name].__get__(raw)
    return raw


def unwrapped(value: object, by_calls: bool = False) -> "list[Any]":
    """The value, what it wraps, what that wraps, and so on.

    As a rule this goes by what each wrapper claims, in ``__wrapped__``. But ``functools.wraps``
    also puts that on a function which never calls the original. So ``by_calls`` goes by a
    function's closure instead, and takes it that the function calls all that it holds there.
    """
    found: list[Any] = [value]
    if type(value) is FunctionType and not (by_calls or "__wrapped__" in vars(value)):
        return found
    for each in found:  # the list grows
        inner = [each.__func__ if type(each) is MethodType else function_inside(each)]
        if by_calls and type(each) is FunctionType:
            inner = list(filter(callable, closure(each).values()))
        elif inner[0] is each and not is_class(each):
            inner = [namespace(each).get("__wrapped__", each)]
        found += [one for one in inner if not is_among(one, found)]
    return found


def functions_in(value: object) -> "list[FunctionType]":
    """The Python functions that a call of the value may run."""
    return [each for each in unwrapped(value, by_calls=True) if type(each) is FunctionType]


def closure(function: FunctionType) -> "dict[str, object]":
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            held[name] = cell.cell_contents
        except ValueError:  # the variable has no value yet
            pass
    return held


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
