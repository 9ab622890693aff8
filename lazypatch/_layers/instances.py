"""What a patch stores on one object, made so that a copy of the object works with its own state."""

from lazypatch._cpython import BuiltinFunctionType, FunctionType, MethodType
from lazypatch._layers.around import Unbound
from lazypatch._layers.lookalike import copy_of
from lazypatch._slot import Slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def as_method(function: "Any", slot: Slot, old: "Any") -> MethodType:
    """Bind the function to the slot's object, as ``old`` is if that is a bound method.

    pickle stores a bound method as its object and its function's name, and loads it by looking that
    name up on the class. So a function with another name is copied under one that the class has.
    """
    is_bound = type(old) is MethodType
    name = slot.name if slot.provider() else getattr(old, "__name__", None) if is_bound else None
    if name and type(function) is FunctionType and function.__name__ != name:
        model, function = function, copy_of(function)
        function.__name__, function.__dict__ = name, model.__dict__
    return MethodType(function, old.__self__ if is_bound else slot.owner())


def copyable(inner: object, patch: "Callable[[Any], Any]") -> object:
    """``patch(inner)``, where ``inner`` is the object's own callable, and no method of it."""
    value = patch(inner)
    has_state = not issubclass(type(inner), (FunctionType, BuiltinFunctionType, type))
    hides_state = type(value) is FunctionType or type(value) is Unbound
    return _OwnCallable(value, inner, patch) if has_state and hides_state else value


class _OwnCallable:
    """A function over a callable that has state, such as a partial of the object.

    ``deepcopy`` takes a function as it is, so the object's copy would call the first object.
    """

    __slots__ = ("__weakref__", "__wrapped__", "_inner", "_patch")

    def __init__(self, function: "Any", inner: object, patch: "Callable[[Any], Any]") -> None:
        self.__wrapped__, self._inner, self._patch = function, inner, patch

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> object:
        return getattr(self.__wrapped__, name)

    def __deepcopy__(self, memo: "dict[int, object]") -> object:
        from copy import deepcopy

        return copyable(deepcopy(self._inner, memo), self._patch)

    def __reduce__(self) -> "Any":
        return next, (iter([self._inner]),)  # loads without the patch, as a patched method does

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
