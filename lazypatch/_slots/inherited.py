"""Patching a member that a class only inherits, without skipping anyone's mixins.

Say ``A`` and ``B`` inherit from ``Base``, ``B`` overrides ``f``, and ``C`` inherits from both. Then
``C().f`` is B's. A patch on ``A.f`` gives ``A`` an ``f`` of its own, which ``C`` finds first. If
that called ``Base.f``, B's would never run. So it has to go on in the MRO of the object, as
``super()`` does.

A method or property is told its object at each use, so the patch can wrap a forwarder. A static
method is not. There the patch is built once for each member that it turns out to lie over.
"""

from lazypatch._cpython import FunctionType, MethodType
from lazypatch._hints import Any, Callable, Sequence
from lazypatch._raw import (
    ABSENT,
    C_METHOD_TYPES,
    CLASS_METHOD_IN_C,
    has_method,
    is_cached_property,
    is_class,
    members,
    mro,
    provider,
)
from lazypatch._slots.lookalike import function_like


def apply_over_base(
    layers: "Sequence[Any]", inherited: object, below: object, slot: "Any"
) -> object:
    """What the last layer makes of ``below``. If it is the only one, that is the base's member."""

    def build(member: object) -> object:
        value = _forwarder(member, slot)
        if layers[0].footprint.shows_what_is_below and type(member) is type(str.join):
            value = _MethodInC(member, value, slot.owner())
        for layer in layers:
            value = layer.apply(value, slot)
        return value

    value = build(inherited) if len(layers) == 1 else layers[-1].apply(_usual(below), slot)
    if layers[0].hides_below:  # like an override, it hides all that comes after it
        return value
    return _for_every_subclass(value, inherited, slot, build)


def _usual(member: "Any") -> object:
    return member.usual if issubclass(type(member), _OverNextMember) else member


def _forwarder(inherited: "Any", slot: "Any") -> object:
    """What the innermost layer is given: a member of the same kind as the base's."""
    inherited = _usual(inherited)
    if not _is_told_its_object(inherited):
        return inherited
    cls: Any = slot.owner()
    name = slot.name
    function, enclose, _ = slot.open_up(inherited)
    is_attribute = issubclass(type(inherited), property) or is_cached_property(inherited)
    takes_class = issubclass(type(inherited), (classmethod, CLASS_METHOD_IN_C))

    def forward(*args: object, **kwargs: object) -> object:
        self: Any = args[0] if args else None
        if not _inherits(self if takes_class else type(self), cls):
            return function(*args, **kwargs)
        if is_attribute:
            member = _next_member(type(self), cls, name)
            # Calling a cached_property's function keeps the unpatched value out of the cache.
            is_cached = is_cached_property(member)
            return member.func(self) if is_cached else getattr(super(cls, self), name)
        if name == "__init__" and _needs_no_arguments(type(self), cls):
            return None
        return getattr(super(cls, self), name)(*args[1:], **kwargs)

    member: Any = enclose(function_like(function, forward, None))
    if issubclass(type(inherited), property):
        member = member.setter(
            lambda self, value: _next_member(type(self), cls, name).__set__(self, value)
        ).deleter(lambda self: _next_member(type(self), cls, name).__delete__(self))
    return member


class _MethodInC:
    """The forwarder that a decorator gets for a method written in C, such as ``Tensor.view``.

    It passes for that method. And since such methods are hot, it takes a short way for an object
    of the patched class itself.
    """

    __slots__ = ("__dict__", "__wrapped__", "_cls", "_forward")  # functools.wraps copies the dict

    def __init__(self, method: "Any", forward: "Any", cls: object) -> None:
        self.__wrapped__, self._forward, self._cls = method, forward, cls
        vars(self).update(__doc__=method.__doc__, __module__=members(cls).get("__module__"))

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        is_own = args and type(args[0]) is self._cls
        return (self.__wrapped__ if is_own else self._forward)(*args, **kwargs)

    def __get__(self, instance: object, subclass: object = None) -> object:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)


def _for_every_subclass(
    value: "Any", inherited: object, slot: "Any", build: "Callable[[object], object]"
) -> object:
    """What to store, given the ``value`` that ``build`` has made of the base's member."""
    kind = type(inherited)
    if issubclass(kind, staticmethod) or kind is type(len):
        function = value.__func__ if type(value) is staticmethod else value
        is_static = type(value) is staticmethod or not has_method(value, "__get__")
        stored: Any = _StaticOverNextMember(function) if is_static else _OverNextMember()
    elif has_method(inherited, "__get__") and not _is_told_its_object(inherited):
        stored = _OverNextMember()
    else:
        return value
    if has_method(value, "__set__") or has_method(inherited, "__set__") or is_class(value):
        return value
    stored.usual, stored.slot, stored.build = value, slot, build
    stored.built = {id(_usual(inherited)): (inherited, value)}
    return stored


class _OverNextMember:
    """Gives the patch as it is over the member that comes next in the MRO of the user's class."""

    usual: "Any"  # the patch over the member that the patched class itself inherits
    slot: "Any"
    build: "Callable[[object], object]"
    built: "dict[int, tuple[object, Any]]"  # by the id of a member: that, and the patch over it

    def __get__(self, instance: object, subclass: "Any" = None) -> "Any":
        subclass = type(instance) if subclass is None else subclass
        value = self.over(subclass)
        return value.__get__(instance, subclass) if has_method(value, "__get__") else value

    def over(self, subclass: type) -> "Any":
        member = _next_member(subclass, self.slot.owner(), self.slot.name)
        if issubclass(type(member), _OverNextMember):  # a base class has such a patch too
            member = member.over(subclass)
        if member is not ABSENT and id(member) not in self.built:
            self.built.setdefault(id(member), (member, self.build(member)))
        return self.usual if member is ABSENT else self.built[id(member)][1]


class _StaticOverNextMember(_OverNextMember, staticmethod):  # type: ignore[type-arg]
    """Still a ``staticmethod`` to whoever inspects the class."""


def _is_told_its_object(member: "Any") -> bool:
    kind = type(member)
    if issubclass(kind, classmethod):
        return type(member.__func__) is FunctionType
    if issubclass(kind, property):
        return member.fget is not None
    return kind is FunctionType or kind in C_METHOD_TYPES or is_cached_property(member)


def _inherits(subclass: "Any", cls: type) -> bool:
    """issubclass() would count the virtual subclasses of an ABC. torch.compile can trace this."""
    return isinstance(subclass, type) and cls in subclass.__mro__


def _next_member(subclass: type, cls: object, name: str) -> "Any":
    """The raw member that ``super(cls, subclass)`` would find, or ABSENT."""
    classes = mro(subclass)
    places = [place for place, base in enumerate(classes) if base is cls]
    found = provider(classes[places[0] + 1 :], name) if places else None
    return ABSENT if found is None else members(found)[name]


def _needs_no_arguments(subclass: "Any", cls: type) -> bool:
    """Whether the arguments were for ``__new__``, as a named tuple's are.

    ``object.__init__`` overlooks them only in a class without ``__init__``, and the patch adds one.
    """
    is_last = _next_member(subclass, cls, "__init__") is vars(object)["__init__"]
    return is_last and subclass.__new__ is not object.__new__
