"""Wrapping a callable that is part of one object, so that a copy of the object gets its own."""

from lazypatch._cpython import BuiltinFunctionType, FunctionType
from lazypatch._hints import Any, Callable
from lazypatch._slots.around import Unbound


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
