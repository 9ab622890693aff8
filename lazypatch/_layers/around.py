"""Building what ``around`` stores: a stand-in that sends each call through a wrapper."""

import sys

from lazypatch._cpython import BuiltinFunctionType, FunctionType, MethodType
from lazypatch._errors import Refusal
from lazypatch._slot import ABSENT, class_attribute
from lazypatch._watching import UsingLibraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Call = Callable[..., Any]

C_METHOD_TYPES = (type(str.join), type(object.__init__), type(vars(dict)["fromkeys"]))
# The flags of a code object that tell its kind.
_GENERATOR, _COROUTINE, _ITERABLE_COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200
_ANNOTATIONS = "__annotate__" if sys.version_info >= (3, 14) else "__annotations__"


def _pass_through(wrapped: "Call", instance: object, args: "Any", kwargs: "Any") -> object:
    return wrapped(*args, **kwargs)


class Around:
    """Makes the stand-ins of one patch.

    Someone may still hold a stand-in after undo, and it must then just pass calls through. Testing
    for that would slow every call down. Instead, all stand-ins are closures over the one variable
    ``wrapper``, and ``switch_off()`` rebinds it.
    """

    def __init__(self, wrapper: "Call") -> None:
        def function(wrapped: "Call", instance: object = None) -> "Call":
            def around(*args: object, **kwargs: object) -> object:
                return wrapper(wrapped, instance, args, kwargs)

            return around

        def method(wrapped: "Any") -> "Call":
            # torch.compile can follow a function's __get__, and cannot follow MethodType.
            is_function = type(wrapped) is FunctionType
            bind = wrapped.__get__ if is_function else lambda self: MethodType(wrapped, self)

            def around(self: object = ABSENT, /, *args: object, **kwargs: object) -> object:
                if self is ABSENT or self is None:  # called through the class, with nothing to bind
                    return wrapper(wrapped, None, args if self is ABSENT else (None, *args), kwargs)
                return wrapper(bind(self), self, args, kwargs)

            return around

        def relay(wrapped: "Call", instance: object, args: object, kwargs: object) -> object:
            return wrapper(wrapped, instance, args, kwargs)

        def switch_off() -> None:
            nonlocal wrapper
            wrapper = _pass_through

        self.wrapper = wrapper
        self.switch_off = switch_off
        self._function, self._method, self._relay = function, method, relay

    def stand_in(
        self, wrapped: "Any", takes_self: bool, address: "tuple[str, str] | None"
    ) -> "Any":
        """``address`` is the module and qualified name at which pickle will find the stand-in."""
        kind = type(wrapped)
        if kind is FunctionType or kind in C_METHOD_TYPES:
            call = self._method(wrapped) if takes_self else self._function(wrapped)
            return function_like(wrapped, call, address)
        if kind in (BuiltinFunctionType, MethodType, Unbound):
            call = self._function(wrapped, wrapped.__self__ if kind is MethodType else None)
            return Unbound(function_like(wrapped, call, address))
        if not callable(wrapped) and (
            class_attribute(kind, "__get__") is ABSENT or hasattr(kind, "__set__")
        ):
            raise Refusal(f"around needs a callable, and this is a {kind.__name__}; use replace")
        with UsingLibraries():
            from lazypatch._layers.proxy import Proxy
        return Proxy(wrapped, self._relay, address)


class Unbound:
    """Stands in for a builtin or a bound method.

    A function would not do: if it is stored in a class, it gains ``self``, and those two do not.
    """

    __slots__ = ("__dict__", "__weakref__", "_function")
    __qualname__: str

    def __init__(self, function: "Any") -> None:
        self._function = function
        vars(self).update(vars(function))
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(self, name, getattr(function, name))

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return repr(vars(self)["__wrapped__"])


def function_like(model: "Any", call: "Call", address: "tuple[str, str] | None") -> "Any":
    """Dress ``call`` as ``model``: same names, signature and kind."""
    flags = model.__code__.co_flags if hasattr(model, "__code__") else 0
    function: Any = _of_kind(flags, call)
    for name in ("__module__", "__name__", "__qualname__", "__doc__", "__type_params__"):
        value = getattr(model, name, ABSENT)
        if value is not ABSENT:
            setattr(function, name, value)
    if type(model) is FunctionType:
        setattr(function, _ANNOTATIONS, getattr(model, _ANNOTATIONS))
        if _ANNOTATIONS == "__annotate__" and function.__annotate__ is None:
            function.__annotations__ = model.__annotations__
    else:
        function.__annotations__ = {}
    if address is not None:
        function.__module__, function.__qualname__ = address
    vars(function).update(getattr(model, "__dict__", {}), __wrapped__=model)
    _give_signature(function)
    # torch.compile and profilers tell functions apart by their code objects.
    code = function.__code__
    function.__code__ = code.replace(
        co_name=function.__name__, co_flags=code.co_flags | flags & _ITERABLE_COROUTINE
    )
    return function


def _give_signature(function: "Any") -> None:
    """For ``getfullargspec``, which does not follow ``__wrapped__``."""
    try:
        signature = sys.modules["inspect"].signature(function)
    except Exception:  # inspect is not in use, or a builtin has no signature
        return
    annotations = [signature.return_annotation]
    annotations += (parameter.annotation for parameter in signature.parameters.values())
    if not any(type(each) is str for each in annotations):  # else eval_str=True would stop working
        function.__signature__ = signature


def _of_kind(flags: int, call: "Call") -> "Call":
    """``call`` inside a coroutine or generator function, if the flags say so.

    Frameworks ask ``inspect`` what kind a function is, and call it accordingly.
    """

    async def coroutine(*args: object, **kwargs: object) -> object:
        result = call(*args, **kwargs)
        return await result if _is_awaitable(result) else result

    def generator(*args: object, **kwargs: object) -> "Any":
        return (yield from call(*args, **kwargs))

    async def async_generator(*args: object, **kwargs: object) -> "Any":
        source = call(*args, **kwargs)
        source = aiter(await source if _is_awaitable(source) else source)
        step = anext(source)
        while True:
            try:
                item = await step
            except StopAsyncIteration:
                return
            try:
                sent = yield item
            except GeneratorExit:
                if hasattr(source, "aclose"):
                    await source.aclose()
                raise
            except BaseException as error:
                if not hasattr(source, "athrow"):
                    raise
                step = source.athrow(error)
            else:
                step = anext(source) if sent is None else source.asend(sent)

    if flags & _COROUTINE:
        return coroutine
    if flags & _ASYNC_GENERATOR:
        return async_generator
    return generator if flags & _GENERATOR else call


def _is_awaitable(value: object) -> bool:
    return hasattr(type(value), "__await__")
