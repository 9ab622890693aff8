"""One attribute of one module, class or instance, read and written without running its code.

``getattr``, ``isinstance`` and even hashing a class can run user code, or wake a lazy module. So
the engine reads *raw* values, as they lie in the owner's dict: a ``staticmethod`` object, for
example, and not the function that attribute access would give.
"""

import _weakref

from lazypatch._cpython import class_dict, class_mro, is_module, module_dict, namespace
from lazypatch._errors import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import MappingProxyType
    from typing import Any

# Stands for an attribute that is not there. None would not do, since that is a value.
ABSENT: "Any" = type("Absent", (), {"__repr__": lambda _: "<absent>"})()
_IMMUTABLE_TYPE = 1 << 8  # a bit of type.__flags__
MEMBER_DESCRIPTOR = type(vars(type)["__basicsize__"])
_DICT_OF = {"module": module_dict, "class": lambda cls: members(cls), "instance": namespace}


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


def members(owner: object) -> "MappingProxyType[str, Any] | dict[str, Any]":
    """What the owner itself holds, without what it inherits."""
    if is_class(owner):
        held: MappingProxyType[str, Any] | None = class_dict(owner)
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


def is_placeholder(value: object) -> bool:
    """Whether it is what a dummy module gives for a name that it lacks."""
    return bool(class_attribute(type(value), "__module__") == "lazypatch._dummy.placeholder")


def describe_owner(owner: "Any") -> str:
    if is_module(owner):
        return f"module {namespace(owner).get('__name__')}"
    if is_class(owner):
        return f"class {owner.__module__}.{owner.__qualname__}"
    return f"this {type(owner).__qualname__} object"


class Slot:
    """A name on an owner. The owner is held weakly: a patch does not keep it alive.

    Its kind is "module", "class" or "instance". ``_layers`` has two more kinds of slot: the "item"
    of a table, and the "body" of a function.
    """

    __slots__ = ("_member", "key", "kind", "name", "owner")

    def __init__(self, owner: object, name: str) -> None:
        self.owner = hold_weakly(owner)
        self.name = name
        self.key = (id(owner), name)
        self.kind = "module" if is_module(owner) else "class" if is_class(owner) else "instance"
        self._member: Any = None  # for a name in __slots__, the descriptor that holds its value
        if self.kind == "instance":
            member = class_attribute(type(owner), name)
            if type(member) is MEMBER_DESCRIPTOR:
                self._member = member

    @property
    def has_copies(self) -> bool:
        """Whether other names can be copies of it, which follow its patches."""
        return self.kind in ("module", "class")

    def is_same(self, other: "Slot | None") -> bool:
        """The key alone cannot tell: a new owner may have the id of one that has died."""
        return other is not None and self.key == other.key and self.owner() is other.owner()

    def read(self) -> "Any":
        """The raw value that the owner itself holds, or ABSENT."""
        owner = self.owner()
        if owner is None:
            return ABSENT
        if self._member is None:
            return _DICT_OF[self.kind](owner).get(self.name, ABSENT)
        try:
            return self._member.__get__(owner)
        except AttributeError:
            return ABSENT

    def bases(self) -> "tuple[type, ...]":
        """The classes that may supply the attribute when the owner does not hold it."""
        owner = self.owner()
        if self._member is not None or owner is None:
            return ()
        return mro(owner)[1:] if self.kind == "class" else mro(type(owner))

    def provider(self) -> "type | None":
        return provider(self.bases(), self.name)

    def inherited(self) -> "Any":
        cls = self.provider()
        return ABSENT if cls is None else members(cls)[self.name]

    def write(self, value: object) -> None:
        """Store a raw value. ABSENT deletes the attribute."""
        owner: Any = self.owner()
        if owner is None or self.read() is value:
            return
        if self.kind == "class":
            _write_class(owner, self.name, value)
        elif self._member is None and value is ABSENT:
            del namespace(owner)[self.name]
        elif self._member is None:
            namespace(owner)[self.name] = value
        elif value is ABSENT:
            self._member.__delete__(owner)
        else:
            self._member.__set__(owner, value)

    # The lock is held while a slot is read or written. A kind of slot that has to run other code
    # does that in the next three methods, which are called without the lock.

    def refresh(self) -> None:
        """Comes before reading."""

    def accept(self, value: object) -> object:
        """Comes before writing, and gives the value to write. Raises Refusal."""
        return value

    def flush(self) -> None:
        """Comes after writing."""

    def check_writable(self) -> None:
        """Refuse where writing would fail, or would succeed and change nothing."""
        owner: Any = self.owner()
        if self.kind == "class":
            if is_immutable(owner):
                raise Refusal(
                    f"{describe_owner(owner)} is an immutable type, written in C; replace the "
                    "class with a subclass, or patch the function that creates or uses its objects"
                )
            if self.name == "__new__" and self.read() is ABSENT and self.provider() is object:
                raise Refusal(
                    "once a class has had a __new__ of its own, CPython refuses its arguments, so "
                    "this patch could not be undone; patch __init__, or replace the class"
                )
            return
        if self._member is not None:
            return
        cls = type(owner)
        instead = f"patch {cls.__module__}:{cls.__qualname__}.{self.name} instead"
        inherited = self.inherited()
        if class_attribute(type(inherited), "__set__") is not ABSENT:
            raise Refusal(f"{self.name!r} is a property of the class, not of one object; {instead}")
        if self.kind == "module":
            return
        if self.name.startswith("__") and self.name.endswith("__") and callable(inherited):
            raise Refusal(f"Python looks {self.name} up on the class, not on the object; {instead}")
        if namespace(owner) is not namespace(owner):  # without a dict, each call gives a new one
            if is_immutable(cls):
                instead = "replace the object itself, or patch the function that creates it"
            raise Refusal(f"{describe_owner(owner)} has no __dict__ to hold a patch; {instead}")


def _write_class(cls: type, name: str, value: object) -> None:
    # A metaclass's __setattr__ would run under our lock, and might alter the value, so go past it.
    # CPython forbids that if the metaclass sets attributes in C; then it has to be asked.
    try:
        type.__delattr__(cls, name) if value is ABSENT else type.__setattr__(cls, name, value)
    except TypeError:
        delattr(cls, name) if value is ABSENT else setattr(cls, name, value)
