"""What ``around`` stores where a function would not do: for a class, object or descriptor.

This file imports wrapt, so it is loaded only when such a target is patched.
"""

from collections.abc import Callable
from typing import Any

from wrapt import FunctionWrapper


class Proxy(FunctionWrapper):  # type: ignore[type-arg]
    """Pickles and copies by name, as the function or class inside would."""

    def __init__(
        self, wrapped: Any, wrapper: Callable[..., Any], address: tuple[str, str] | None
    ) -> None:
        super().__init__(wrapped, wrapper)
        self._self_address = address

    def __reduce_ex__(self, protocol: Any) -> Any:
        from pkgutil import resolve_name

        if self._self_address is None:
            return self.__wrapped__.__reduce_ex__(protocol)
        return resolve_name, (":".join(self._self_address),)

    def __copy__(self) -> "Proxy":
        return self

    def __deepcopy__(self, memo: object) -> "Proxy":
        return self
