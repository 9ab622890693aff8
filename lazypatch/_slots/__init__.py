"""Slots, and the patched values that they hold.

A *slot* is one place for a value. This file has the attributes of modules and classes, and
``instances`` those of other objects. ``items`` has the entry of a table, and ``body`` what a
function runs. Each kind knows how to read and write itself, and how to dress a function for it.

``stack`` builds a slot's value from its layers, and ``change`` is the way to add or remove one.
``ownership`` decides which stack carries a patch. ``versions`` lists the patched values that others
may hold, ``search`` finds the holders, and ``copies`` says whose copy each is, with ``provenance``
for the hard case. ``origins`` and ``branches`` read a module's text for that. ``own_code`` tells
which copies a patch's own module keeps. The other files make stand-ins: ``around``, ``lookalike``,
``proxy`` and ``inherited``. ``classes`` knows which patches would break a class.

Nothing here changes the state of a patch. A failure is raised, or noted for the caller.
"""

import sys

from lazypatch._cpython import (
    FunctionType,
    MethodType,
    ModuleType,
    is_module,
    module_dict,
    namespace,
)
from lazypatch._errors import Refusal
from lazypatch._hints import Any, Callable, Sequence, T, TypeAlias
from lazypatch._raw import (
    ABSENT,
    CLASS_METHOD_IN_C,
    has_method,
    hold_weakly,
    is_cached_property,
    is_class,
    is_from,
    is_immutable,
    members,
    mro,
    provider,
)
from lazypatch._registry import load

Build: TypeAlias = "Callable[[Any], Any]"
Opened: TypeAlias = "tuple[Any, Build, bool]"


class Slot:
    """A name on an owner. The owner is held weakly: a patch does not keep it alive."""

    __slots__ = ("key", "name", "owner")

    def __init__(self, owner: object, name: str) -> None:
        self.owner: Callable[[], Any] = hold_weakly(owner)
        self.name = name
        self.key = (id(owner), name)

    def is_same(self, other: "Slot | None") -> bool:
        """The key alone cannot tell: a new owner may have the id of one that has died."""
        return other is not None and self.key == other.key and self.owner() is other.owner()

    # The lock is held while a slot is read or written. A kind of slot that has to run other code
    # does that in refresh(), which comes before reading, and flush(), which comes after writing.

    def read(self) -> "Any":
        """The raw value that the owner itself holds, or ABSENT."""
        return namespace(self.owner()).get(self.name, ABSENT)

    def write(self, value: object) -> None:
        """Store a raw value. ABSENT deletes the attribute."""
        if value is ABSENT:
            namespace(self.owner()).pop(self.name, None)
        else:
            namespace(self.owner())[self.name] = value

    def refresh(self) -> None:
        pass

    def flush(self) -> None:
        pass

    def check_writable(self) -> None:
        """Refuse where writing would fail, or would succeed and change nothing."""
        if has_method(self.inherited(), "__set__"):
            problem = f"{self.name!r} is a property of the class, not of one object"
            raise Refusal(f"{problem}; {self._advise_class()}")

    def bases(self) -> "tuple[type, ...]":
        """The classes that may supply the attribute when the owner does not hold it."""
        return ()

    def provider(self) -> "type | None":
        return provider(self.bases(), self.name)

    def inherited(self) -> "Any":
        cls = self.provider()
        return ABSENT if cls is None else members(cls)[self.name]

    def hold(self, value: object) -> "Callable[[], object]":
        """A function that gives a value of this slot, or ABSENT once the value is gone."""
        return lambda: value

    def open_up(self, raw: "Any") -> "Opened":
        """The callable inside a raw value, how to enclose another, and whether it takes ``self``.

        A decorator that is given a ``classmethod`` object would fail, and a plain function stored
        in its place would lose ``cls``. So a patch works on the function inside, and its result is
        enclosed again.
        """
        return raw, _unchanged, False

    def in_place_of(self, below: object, function: FunctionType) -> object:
        """What to store for a function that replaces the raw value ``below``."""
        return self.open_up(below)[1](function)

    def as_it_is(self, new: object) -> object:
        """What to store for a value that needs no enclosing."""
        return new

    def cover(self, inner: object, wrap: "Build", takes_self: bool) -> object:
        """``wrap(inner)``, for the callable that ``open_up`` has given."""
        return wrap(inner)

    def as_below(self, base: object, inherits: bool) -> object:
        """What the innermost layer gets. ``inherits`` says that a class supplies it."""
        return base

    def build(self, steps: "Sequence[Any]", base: object, below: object, inherits: bool) -> object:
        """What the last of these layers makes of ``below``, which the others have made."""
        return steps[-1].apply(below, self)

    def as_attribute(self, raw: "Any", inherits: bool) -> object:
        """What attribute access would make of a raw value."""
        return self.as_below(raw, inherits)

    def address(self) -> "tuple[str, str] | None":
        """The module and the qualified name by which pickle, or a patch, can find the slot."""
        return None

    def copied_from(self, imported: "Callable[[Slot], T]", maker: "T") -> "T | None":
        """Whose copy the value can be: that of the name ``imported``, or of a wrapper's maker."""
        return None

    def why_unread(self, old: object, new: object) -> "str | None":
        """Why the program would go on as before, though ``new`` has taken the place of ``old``."""
        return None

    def second_home(self, old: object) -> "str | None":
        """Where else the owner keeps the value, so that writing the slot has left ``old`` there."""
        return None

    def _advise_class(self) -> str:
        cls = type(self.owner())
        return f"patch {cls.__module__}:{cls.__qualname__}.{self.name} instead"


class ModuleSlot(Slot):
    __slots__ = ()

    def read(self) -> "Any":
        module = self.owner()
        return ABSENT if module is None else module_dict(module).get(self.name, ABSENT)

    def check_writable(self) -> None:
        """The only properties of a plain module are those such as ``__dict__``."""
        if type(self.owner()) is not ModuleType or self.name.startswith("__"):
            super().check_writable()

    def bases(self) -> "tuple[type, ...]":
        return () if self.owner() is None else mro(type(self.owner()))

    def address(self) -> "tuple[str, str] | None":
        module = namespace(self.owner()).get("__name__")
        return (module, self.name) if module else None

    def copied_from(self, imported: "Callable[[Slot], T]", maker: "T") -> "T | None":
        return imported(self)

    def why_unread(self, old: object, new: object) -> "str | None":
        if not is_module(old):
            return None
        names = namespace(self.owner())
        submodule = f"{names.get('__name__')}.{self.name}"
        if not ("__path__" in names and sys.modules.get(submodule) is old):
            return None
        return (
            f"{submodule} is a submodule, and `from {submodule} import ...` still gives the "
            f"original's names; use redirect({submodule!r}, ...) before the import, or patch "
            f"those names, as in '{submodule}:name'"
        )


class ClassSlot(Slot):
    __slots__ = ()

    def read(self) -> "Any":
        return members(self.owner()).get(self.name, ABSENT)

    def write(self, value: object) -> None:
        # A metaclass's __setattr__ would run under our lock, and might alter the value, so go past
        # it. CPython forbids that if the metaclass sets attributes in C; then it has to be asked.
        cls, name = self.owner(), self.name
        if cls is not None and self.read() is not value:
            try:
                type.__delattr__(cls, name) if value is ABSENT else type.__setattr__(
                    cls, name, value
                )
            except TypeError:
                delattr(cls, name) if value is ABSENT else setattr(cls, name, value)

    def flush(self) -> None:
        if "__abstractmethods__" in members(self.owner()):
            from lazypatch._slots.classes import update_abstract_methods

            update_abstract_methods(self.owner(), self.name)

    def check_writable(self) -> None:
        if is_immutable(self.owner()):
            raise Refusal(
                f"{describe_owner(self.owner())} is an immutable type, written in C; replace the "
                "class with a subclass, or patch the function that creates or uses its objects"
            )
        if self.name == "__new__" and self.read() is ABSENT and self.provider() is object:
            raise Refusal(
                "once a class has had a __new__ of its own, CPython refuses its arguments, so "
                "this patch could not be undone; patch __init__, or replace the class"
            )

    def bases(self) -> "tuple[type, ...]":
        return () if self.owner() is None else mro(self.owner())[1:]

    def open_up(self, raw: "Any") -> "Opened":
        kind = type(raw)
        if raw is ABSENT and self.name in ("__class_getitem__", "__init_subclass__"):
            return raw, classmethod, True  # as a class body would
        if issubclass(kind, (staticmethod, classmethod)):
            return raw.__func__, kind, issubclass(kind, classmethod)
        if kind is CLASS_METHOD_IN_C:
            return raw, classmethod, True
        if issubclass(kind, property):
            return raw.fget, raw.getter, True
        if is_cached_property(raw):
            return raw.func, lambda new: self.as_it_is(kind(new)), True
        # On 3.13 a partial has a __get__, which only warns that 3.14 will bind it.
        is_bound = has_method(raw, "__get__") and kind is not MethodType
        if sys.version_info[:2] == (3, 13) and is_from("functools", "partial", raw):
            is_bound = False
        if callable(raw) and not is_bound:  # so a function in its place must not be bound either
            return raw, lambda new: staticmethod(new) if type(new) is FunctionType else new, False
        return raw, _unchanged, True

    def as_it_is(self, new: "Any") -> object:
        if has_method(new, "__set_name__"):  # as a class body would
            new.__set_name__(self.owner(), self.name)
        return new

    def build(self, steps: "Sequence[Any]", base: object, below: object, inherits: bool) -> object:
        if inherits:
            from lazypatch._slots.inherited import apply_over_base

            value = apply_over_base(steps, base, below, self)
        else:
            value = steps[-1].apply(below, self)
        if type(base) is not FunctionType:
            from lazypatch._slots.classes import check_member

            check_member(self.owner(), self.name, base, value)
        return value

    def as_attribute(self, raw: "Any", inherits: bool) -> object:
        return raw.__get__(None, self.owner()) if has_method(raw, "__get__") else raw

    def address(self) -> "tuple[str, str] | None":
        cls = self.owner()
        return None if cls is None else (cls.__module__, f"{cls.__qualname__}.{self.name}")

    def copied_from(self, imported: "Callable[[Slot], T]", maker: "T") -> "T | None":
        return maker

    def why_unread(self, old: object, new: object) -> "str | None":
        if type(old) is FunctionType and type(new) is FunctionType:
            return None
        from lazypatch._slots.classes import why_unread

        return why_unread(self.owner(), self.name, old, new)


def slot_of(owner: object, name: str) -> Slot:
    if is_module(owner):
        return ModuleSlot(owner, name)
    if is_class(owner):
        return ClassSlot(owner, name)
    return load("lazypatch._slots.instances:slot_on")(owner, name)  # type: ignore[no-any-return]


def describe_owner(owner: "Any") -> str:
    if is_module(owner):
        return f"module {namespace(owner).get('__name__')}"
    if is_class(owner):
        return f"class {owner.__module__}.{owner.__qualname__}"
    return f"this {type(owner).__qualname__} object"


def _unchanged(value: object) -> object:
    return value
