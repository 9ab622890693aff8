"""Building what ``around`` stores: a stand-in that sends each call through a wrapper."""

from lazypatch._cpython import FunctionType, MethodType
from lazypatch._errors import Refusal, UsingLibraries
from lazypatch._hints import Any
from lazypatch._raw import ABSENT, C_METHOD_TYPES, SHORTCUT, has_method, unwrapped
from lazypatch._slots.lookalike import function_like


def _pass_through(wrapped: "Any", instance: object, args: "Any", kwargs: "Any") -> object:
    return wrapped(*args, **kwargs)


class StandIns:
    """Makes the stand-ins of one patch.

    Someone may still hold a stand-in after undo, and it must then just pass calls through. Testing
    for that would slow every call down. Instead, all stand-ins are closures over the one variable
    ``wrapper``, and ``switch_off()`` rebinds it.
    """

    def __init__(self, wrapper: "Any") -> None:
        def function(wrapped: "Any", instance: object = None) -> "Any":
            def around(*args: object, **kwargs: object) -> object:
                return wrapper(wrapped, instance, args, kwargs)

            return around

        def method(wrapped: "Any") -> "Any":
            # torch.compile cannot follow MethodType. It takes the result of `wrapped.__get__` for
            # `self.name`, which after a graph break leads back here.
            bind: Any = FunctionType.__get__ if type(wrapped) is FunctionType else MethodType

            def around(self: object = ABSENT, /, *args: object, **kwargs: object) -> object:
                if self is ABSENT or self is None:  # called through the class, with nothing to bind
                    return wrapper(wrapped, None, args if self is ABSENT else (None, *args), kwargs)
                return wrapper(bind(wrapped, self), self, args, kwargs)

            return around

        def relay(wrapped: "Any", instance: object, args: object, kwargs: object) -> object:
            return wrapper(wrapped, instance, args, kwargs)

        def switch_off() -> None:
            nonlocal wrapper
            wrapper, self.is_on = _pass_through, False

        self.is_on, self.switch_off = True, switch_off
        self._function, self._method, self._relay = function, method, relay

    def make(self, wrapped: "Any", takes_self: bool, address: "tuple[str, str] | None") -> "Any":
        """``address`` is the module and qualified name at which pickle will find the stand-in."""
        kind = type(wrapped)
        if kind is FunctionType or kind in C_METHOD_TYPES:
            call = self._method(wrapped) if takes_self else self._function(wrapped)
            return function_like(wrapped, call, address)
        if kind in (type(len), MethodType, Unbound, EqualStandIn):
            call = self._function(wrapped, wrapped.__self__ if kind is MethodType else None)
            return Unbound(function_like(wrapped, call, address))
        if not callable(wrapped) and (
            not has_method(wrapped, "__get__") or hasattr(kind, "__set__")
        ):
            raise Refusal(f"around needs a callable, and this is a {kind.__name__}; use replace")
        with UsingLibraries():
            from lazypatch._slots.proxy import Proxy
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

    def __getattr__(self, name: str) -> object:
        """``__self__``, for example, and the ``__code__`` that shows a coroutine function."""
        if name.startswith(SHORTCUT):
            raise AttributeError(name)
        return getattr(vars(self)["__wrapped__"], name)

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return repr(vars(self)["__wrapped__"])


class EqualStandIn(Unbound):
    """Stands in for an enum's ``__new__``, which ``enum`` knows by looking it up in a set."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return unwrapped(self)[-1] is unwrapped(other)[-1]

    def __hash__(self) -> int:
        return hash(unwrapped(self)[-1])
