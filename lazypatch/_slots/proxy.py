"""What ``around`` stores where a function would not do: for an object or a descriptor.

This file imports wrapt, so it is loaded only when such a target is patched.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from wrapt import BoundFunctionWrapper, FunctionWrapper

from lazypatch._errors import PatchError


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
    """Pickles and copies by name, as the function inside would.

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

    def __getattr__(self, name: str) -> Any:
        """A compiler asks for these to call the machine code inside, past the wrapper."""
        value = super().__getattr__(name)
        is_scripted = (
            name.startswith("_pybind11_conduit") and self.__class__.__name__ == "ScriptFunction"
        )
        if name == "_numba_type_" or is_scripted:
            target = ":".join(self._self_address or ["a compiled function"])
            raise PatchError(f"a compiled caller would skip the around() on {target}; use edit()")
        return value

    def __copy__(self) -> "Proxy":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Proxy":
        if self._self_address is not None:
            return self
        return type(self)(deepcopy(self.__wrapped__, memo), self._self_wrapper, None)
