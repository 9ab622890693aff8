"""An attribute of one object as a slot. A copy of that object is to work with its own state."""

from lazypatch import _adapting, _registry
from lazypatch._cpython import FunctionType, MethodType, namespace
from lazypatch._errors import Refusal
from lazypatch._hints import Any, Callable
from lazypatch._raw import (
    ABSENT,
    C_METHOD_TYPES,
    CLASS_METHOD_IN_C,
    MEMBER_DESCRIPTOR,
    class_attribute,
    has_method,
    hold_weakly,
    is_among,
    is_cached_property,
    is_immutable,
    mro,
)
from lazypatch._slots import Build, Opened, Slot, describe_owner
from lazypatch._slots.around import Unbound
from lazypatch._slots.lookalike import clone_of
from lazypatch._slots.stack import Stack, by_slot, stack_classes


class InstanceSlot(Slot):
    __slots__ = ()

    def check_writable(self) -> None:
        super().check_writable()
        owner, name, instead = self.owner(), self.name, self._advise_class()
        if name.startswith("__") and name.endswith("__") and callable(self.inherited()):
            raise Refusal(f"Python looks {name} up on the class, not on the object; {instead}")
        if namespace(owner) is not namespace(owner):  # without a dict, each call gives a new one
            if is_immutable(type(owner)):
                instead = "replace the object itself, or patch the function that creates it"
            raise Refusal(f"{describe_owner(owner)} has no __dict__ to hold a patch; {instead}")

    def flush(self) -> None:
        _registry.when_imported("copy", _adapt_copy)

    def bases(self) -> "tuple[type, ...]":
        return () if self.owner() is None else mro(type(self.owner()))

    def hold(self, value: object) -> "Callable[[], object]":
        """A method is bound to the object, so holding the method would keep that alive."""
        held = hold_weakly(value)
        return held if value is None else lambda: ABSENT if (alive := held()) is None else alive

    def open_up(self, raw: "Any") -> "Opened":
        owner = self.owner()
        if type(raw) is MethodType and (raw.__self__ is owner or raw.__self__ is type(owner)):
            return raw.__func__, lambda new: self._as_method(new, raw), True
        return (raw, self._as_method, True) if raw is ABSENT else super().open_up(raw)

    def in_place_of(self, below: object, function: FunctionType) -> object:
        if type(self.inherited()) is FunctionType:  # `below` may be a partial that stands for that
            return self._as_method(function)
        return super().in_place_of(below, function)

    def as_it_is(self, new: object) -> object:
        return self._bind(new) if issubclass(type(new), (staticmethod, classmethod)) else new

    def cover(self, inner: object, wrap: "Build", takes_self: bool) -> object:
        return wrap(inner) if takes_self else _copyable(inner, wrap)

    def as_below(self, base: object, inherits: bool) -> object:
        return self._bind(base) if inherits else base

    def second_home(self, old: object) -> "str | None":
        owner = self.owner()
        tables: list[Any] = [owner, *namespace(owner).copy().values()]
        held = [dict.get(each, self.name, self) for each in tables if issubclass(type(each), dict)]
        is_plain = class_attribute(type(owner), "__setattr__") is vars(object)["__setattr__"]
        if is_plain or not is_among(old, held):
            return None
        return (
            f"the object also keeps {self.name!r} in a table, which its __setattr__ fills and "
            "which still has the original; assign to the attribute instead, in an on_import() "
            "callback if need be"
        )

    def _bind(self, raw: "Any") -> object:
        """What a raw attribute of its class is to the object."""
        if type(raw) in C_METHOD_TYPES and type(raw) is not CLASS_METHOD_IN_C:
            return MethodType(raw, self.owner())
        if not has_method(raw, "__get__") or is_cached_property(raw):
            return raw
        return raw.__get__(self.owner(), type(self.owner()))

    def _as_method(self, function: "Any", old: "Any" = None) -> MethodType:
        """Bind the function to the object, or to what the method ``old`` is bound to.

        pickle stores a bound method as its object and its function's name, and loads it by looking
        that name up on the class. So a function with another name is cloned under the right one.
        """
        name = self.name if self.provider() else getattr(old, "__name__", None)
        if name and type(function) is FunctionType and function.__name__ != name:
            model, function = function, clone_of(function)
            function.__name__, function.__dict__ = name, model.__dict__
        return MethodType(function, self.owner() if old is None else old.__self__)


class _MemberSlot(InstanceSlot):
    """A name in ``__slots__``, whose value lies in no dict."""

    __slots__ = ("_member",)

    def __init__(self, owner: object, name: str) -> None:
        super().__init__(owner, name)
        self._member = class_attribute(type(owner), name)

    def read(self) -> "Any":
        try:
            return ABSENT if self.owner() is None else self._member.__get__(self.owner())
        except AttributeError:
            return ABSENT

    def write(self, value: object) -> None:
        owner = self.owner()
        if owner is not None and self.read() is not value:
            self._member.__delete__(owner) if value is ABSENT else self._member.__set__(
                owner, value
            )

    def check_writable(self) -> None:
        pass

    def bases(self) -> "tuple[type, ...]":
        return ()


class _InstanceStack(Stack):
    """It holds its value as weakly as its slot would."""

    @property
    def installed(self) -> "Any":
        return self._installed()

    @installed.setter
    def installed(self, value: object) -> None:
        self._installed = self.slot.hold(value)


stack_classes[InstanceSlot] = stack_classes[_MemberSlot] = _InstanceStack


def slot_on(owner: object, name: str) -> Slot:
    is_member = type(class_attribute(type(owner), name)) is MEMBER_DESCRIPTOR
    return (_MemberSlot if is_member else InstanceSlot)(owner, name)


def rebound(copy: object, first: object) -> object:
    """A shallow copy has the first object's patched methods. Bind them to the copy instead."""
    for name, value in list(namespace(copy).items()) if copy is not first else ():
        if type(value) is MethodType and value.__self__ is first and (id(first), name) in by_slot:
            namespace(copy)[name] = MethodType(value.__func__, copy)
    return copy


def _adapt_copy(module: "Any") -> None:
    reconstruct = module._reconstruct

    def _reconstruct(first: object, memo: object, *args: object, **kwargs: object) -> object:
        copy = reconstruct(first, memo, *args, **kwargs)
        return rebound(copy, first) if memo is None else copy  # deepcopy binds methods anew itself

    _adapting.swap(module, "_reconstruct", _reconstruct)


def _copyable(inner: object, patch: "Callable[[Any], Any]") -> object:
    """``patch(inner)``, where ``inner`` is the object's own callable, and no method of it."""
    value = patch(inner)
    has_state = not issubclass(type(inner), (FunctionType, type(len), type))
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

        return _copyable(deepcopy(self._inner, memo), self._patch)

    def __reduce__(self) -> "Any":
        return next, (iter([self._inner]),)  # loads without the patch, as a patched method does

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
