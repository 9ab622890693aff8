"""What ``around`` stores where a function would not do: for a class, object or descriptor.

This file imports wrapt, so it is loaded only when such a target is patched.
"""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from wrapt import BoundFunctionWrapper, FunctionWrapper

from lazypatch._raw import ABSENT, class_attribute, is_class

_OF_THE_PROXY = ("__class__", "__copy__", "__deepcopy__", "__reduce_ex__", "__wrapped__")


class _BoundProxy(BoundFunctionWrapper):  # type: ignore[type-arg]
    """What a proxy in a class gives on access. Pickles and copies as a method would."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        parent: Any = self._self_parent
        if self._self_instance is None or parent._self_address is None:
            return parent.__reduce_ex__(protocol)
        return getattr, (self._self_instance, parent._self_address[1].rpartition(".")[2])

    def __copy__(self) -> "_BoundProxy":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        instance = deepcopy(self._self_instance, memo)
        parent: Any = self._self_parent
        return self if instance is self._self_instance else parent.__get__(instance, type(instance))


class Proxy(FunctionWrapper):  # type: ignore[type-arg]
    """Pickles and copies by name, as the function or class inside would.

    On an instance it has no address, and is a part of that object's state.
    """

    __bound_function_wrapper__ = _BoundProxy

    def __init__(
        self, wrapped: Any, wrapper: Callable[..., Any], address: tuple[str, str] | None
    ) -> None:
        super().__init__(wrapped, wrapper)
        self._self_address = address

    def __reduce_ex__(self, protocol: Any) -> Any:
        from pkgutil import resolve_name

        if self._self_address is None:
            return next, (iter([self.__wrapped__]),)
        return resolve_name, (":".join(self._self_address),)

    def __copy__(self) -> "Proxy":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Proxy":
        if self._self_address is not None:
            return self
        return type(self)(deepcopy(self.__wrapped__, memo), self._self_wrapper, None)


class _ClassProxy(Proxy):
    def __getattribute__(self, name: str) -> Any:
        """``Base.__init__(self)`` means the method of the class, and not that of the proxy."""
        if name.startswith("__") and name not in _OF_THE_PROXY:
            wrapped = super().__getattribute__("__wrapped__")
            if class_attribute(wrapped, name) is not ABSENT:
                return getattr(wrapped, name)
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    @property
    def __signature__(self) -> inspect.Signature:
        """inspect would look into the proxy's ``__dict__`` as into a class's, and fail."""
        try:
            return inspect.signature(self.__wrapped__)
        except ValueError as error:
            raise AttributeError("__signature__") from error


def new_proxy(wrapped: Any, wrapper: Callable[..., Any], address: tuple[str, str] | None) -> Proxy:
    return (_ClassProxy if is_class(wrapped) else Proxy)(wrapped, wrapper, address)
