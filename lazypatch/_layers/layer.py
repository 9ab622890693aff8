"""A layer is one patch on one attribute. Each verb that stores a value has its own class here."""

import _weakref
import sys
import time

from lazypatch._cpython import FunctionType, MethodType, namespace
from lazypatch._errors import Refusal
from lazypatch._layers.around import Around
from lazypatch._layers.descriptors import bind, function_inside, open_up, set_name
from lazypatch._layers.instances import as_method, copyable
from lazypatch._layers.lookalike import drop_copied_shortcuts
from lazypatch._registry import AROUND, REPLACE, WRAP, Record, Verb
from lazypatch._slot import ABSENT, Slot, class_attribute, is_class, members
from lazypatch._target import Ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    # Whom a layer is for. "namesakes" are the copies that have the same name as the attribute.
    Reach = Literal["own name", "namesakes", "all copies"]

FIRST_PATCH_TIME = time.time()  # this module is loaded for the first patch that applies
_NESTED = 0x10  # the flag of code that is defined inside a function


class Layer:
    """A patch as it lies in one stack. ``payload`` is the patch's own, with a ref resolved."""

    __slots__ = (
        "_reading_modules",
        "code_modules",
        "payload",
        "reaches_copies",
        "reaches_namesakes",
        "record",
        "spared_modules",
    )
    shows_what_is_below = False  # whether user code gets the value under the layer, unbound

    def __init__(self, record: Record, payload: "Any", reach: "Reach") -> None:
        self.record = record
        self.payload = payload
        self.reaches_copies = reach == "all copies"
        self.reaches_namesakes = reach == "namesakes"
        self.code_modules = _code_modules(record, payload)
        # These modules keep the copies that they have, since the patch may well call them.
        spared = () if record.in_place else (record.registrar, *self.code_modules)
        self.spared_modules = set(spared) - {None}
        is_read = self.reaches_namesakes and record.verb.replaces
        self._reading_modules = (
            _modules_reading(record.target.parts[-1], payload) if is_read else ()
        )

    def spares(self, module: object, is_namesake: bool) -> bool:
        """Whether a copy in this module is to keep the value that it has."""
        if self.reaches_namesakes:
            return is_namesake and module in self._reading_modules
        return module in self.spared_modules

    def apply(self, below: object, slot: Slot) -> object:
        """Return the raw value to store in ``slot``, given the raw value under this layer."""
        raise NotImplementedError

    def made(self, value: object) -> bool:
        """Whether this result of ``apply`` is a new object, which nobody held before the patch."""
        raise NotImplementedError

    def remember_code(self, value: object) -> None:
        """A reloader can give a live function other code, and so remove the patch in it."""
        parts = members(value).copy().values() if is_class(value) else (value,)
        functions = [each for each in map(function_inside, parts) if type(each) is FunctionType]
        if functions:
            known = self.record.first_code or {}
            first: dict[Any, Any] = {_weakref.ref(each): each.__code__ for each in functions}
            first.update(item for item in known.items() if item[0]() is not None)
            self.record.first_code = first

    def repeats(self, other: "Layer") -> bool:
        """Whether both have the same verb and payload. Such layers count once."""
        mine, theirs = self.payload, other.payload
        if self.record.verb is not other.record.verb:
            return False
        if type(mine) is type(theirs) is MethodType:  # made anew on each access
            return mine.__func__ is theirs.__func__ and mine.__self__ is theirs.__self__
        return mine is theirs


class ReplaceLayer(Layer):
    __slots__ = ()

    def apply(self, below: object, slot: Slot) -> object:
        inner, enclose, _ = open_up(below, slot)
        new = self.payload
        if type(new) is not FunctionType:
            return _stored_as_it_is(new, slot)
        drop_copied_shortcuts(new, inner)
        # An object's own callable, such as a partial, may be standing in for a method.
        is_method = slot.kind == "instance" and type(slot.inherited()) is FunctionType
        return as_method(new, slot, ABSENT) if is_method else enclose(new)

    def made(self, value: object) -> bool:
        return False


class WrapLayer(Layer):
    __slots__ = ()
    shows_what_is_below = True

    def apply(self, below: object, slot: Slot) -> object:
        inner, enclose, takes_self = open_up(below, slot)
        is_state = slot.kind == "instance" and not takes_self
        new = copyable(inner, self._decorate) if is_state else self._decorate(inner)
        if callable(new) and not issubclass(type(new), (staticmethod, classmethod)):
            return enclose(new)
        return _stored_as_it_is(new, slot)

    def _decorate(self, inner: object) -> object:
        new = self.payload(inner)
        if new is None:
            raise Refusal("the decorator returned None; is its `return` missing?")
        drop_copied_shortcuts(new, inner)
        return new

    def made(self, value: object) -> bool:
        """A decorator can also return an object that was there before. A closure is new."""
        return type(value) is FunctionType and bool(value.__code__.co_flags & _NESTED)


class AroundLayer(Layer):
    __slots__ = ("_around",)

    def __init__(self, record: Record, payload: "Any", reach: "Reach") -> None:
        super().__init__(record, payload, reach)
        # The record keeps the Around, and not the stack, which may be dropped after a reload.
        # That way undo also switches off the stand-ins that earlier executions have left behind.
        if not record.arounds or record.arounds[-1].wrapper is not payload:
            record.arounds += (Around(payload),)
        self._around: Around = record.arounds[-1]

    def apply(self, below: object, slot: Slot) -> object:
        inner, enclose, takes_self = open_up(below, slot)
        if is_class(inner):
            from lazypatch._layers.classes import check_proxy

            check_proxy(slot, inner)
        around, address = self._around, _pickle_address(slot)
        if slot.kind == "instance" and not takes_self:
            return copyable(inner, lambda own: around.stand_in(own, False, address))
        return enclose(around.stand_in(inner, takes_self, address))

    def made(self, value: object) -> bool:
        return True


LAYER_CLASSES: "dict[Verb, type[Layer]]" = {
    REPLACE: ReplaceLayer,
    WRAP: WrapLayer,
    AROUND: AroundLayer,
}


def new_layer(record: Record, payload: object, reach: "Reach") -> Layer:
    if record.verb not in LAYER_CLASSES:
        raise Refusal(f"the verb {record.verb.name!r} has no class of layer")
    return LAYER_CLASSES[record.verb](record, payload, reach)


def switch_off(record: Record) -> None:
    """Make the stand-ins of an ``around`` that someone still holds pass their calls through."""
    for around in record.arounds:
        around.switch_off()
    record.arounds, record.first_code = (), None


def defining_module(value: object) -> "str | None":
    """The name of the module whose code this is, whatever ``functools.wraps`` claims."""
    if type(value) is MethodType:
        value = value.__func__
    if type(value) is FunctionType:
        name = value.__globals__.get("__name__")
    else:
        name = class_attribute(value if is_class(value) else type(value), "__module__")
    return name if type(name) is str else None


def own_name(value: object) -> "str | None":
    """``value.__name__``, unless that would run Python code."""
    if type(value) is FunctionType:
        return value.__name__
    if is_class(value):
        return str(vars(type)["__name__"].__get__(value))
    getter = class_attribute(type(value), "__name__")
    if type(getter).__name__ == "getset_descriptor" and type(value).__module__ == "builtins":
        return str(getter.__get__(value))
    name = namespace(value).get("__name__")
    return name if type(name) is str else None


def _code_modules(record: Record, payload: "Any") -> "set[str | None]":
    """The modules whose code the payload runs. Under a decorator, there are several."""
    modules = {defining_module(payload)}
    for _ in range(20):  # __wrapped__ can lead in a circle
        is_partial = type(payload) is namespace(sys.modules.get("_functools")).get("partial")
        payload = payload.func if is_partial else members(payload).get("__wrapped__", ABSENT)
        if payload is ABSENT:
            break
        modules.add(defining_module(payload))
    if isinstance(record.payload, Ref):
        modules |= set(record.payload._target.modules[-1:]) - set(record.target.modules)
    return modules - {None}


def _modules_reading(name: str, replacement: object) -> "set[object]":
    """The modules whose global of this name the replacement, or a method of it, reads."""
    parts = list(members(replacement).values()) if is_class(replacement) else [replacement]
    functions = [part for part in parts if type(part) is FunctionType]
    return {
        each.__globals__.get("__name__") for each in functions if name in each.__code__.co_names
    }


def _stored_as_it_is(new: object, slot: Slot) -> object:
    """For a value that needs no enclosing. It gets what a class body would have done for it."""
    if slot.kind == "instance" and issubclass(type(new), (staticmethod, classmethod)):
        return bind(new, slot.owner())
    return set_name(new, slot)


def _pickle_address(slot: Slot) -> "tuple[str, str] | None":
    """The module and the qualified name under which pickle can find the slot's value."""
    owner: Any = slot.owner()
    if slot.kind == "class":
        return owner.__module__, f"{owner.__qualname__}.{slot.name}"
    module = namespace(owner).get("__name__")
    return (module, slot.name) if slot.kind == "module" and module else None
