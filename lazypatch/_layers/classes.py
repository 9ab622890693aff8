"""Refusing the patches that would break a class, with what to patch instead."""

from lazypatch._cpython import namespace
from lazypatch._errors import Refusal
from lazypatch._slot import ABSENT, MEMBER_DESCRIPTOR, Slot, class_attribute, members, mro
from lazypatch._source.bytecode import attribute_uses, functions_in
from lazypatch._watching import UsingLibraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def check_member(slot: Slot, old: object, new: object) -> None:
    """``new`` is about to take the place of ``old`` in a class."""
    cls: Any = slot.owner()
    name = slot.name
    enum_members = members(cls).get("_member_map_")
    if type(enum_members) is dict and name in enum_members:
        raise Refusal(
            f"{name} is a member of an enum, and would no longer be the one that iteration and "
            "look-ups give; replace the whole enum, or patch the code that uses it"
        )
    if class_attribute(type(new), "__set__") is not ABSENT:
        return  # a property can do a slot's work
    is_slot = type(old) is MEMBER_DESCRIPTOR and (name in members(cls) or not cls.__dictoffset__)
    if is_slot or type(old).__name__ == "_tuplegetter":
        what, maker = ("a slot", "__init__") if is_slot else ("a named tuple's field", "__new__")
        raise Refusal(
            f"{name} is {what}, through which each object reaches its own value; "
            f"to change the default, patch {cls.__qualname__}.{maker} with around()"
        )


def check_proxy(slot: Slot, cls: "Any") -> None:
    """``around`` is about to store a proxy for this class, and Python takes that for no class."""
    problem = _needs_real_class(slot, cls)
    if problem is not None:
        makes_in_new = "__new__" in members(cls) and "__init__" not in members(cls)
        method = f"{cls.__qualname__}.{'__new__' if makes_in_new else '__init__'}"
        instead = "the code that uses it" if "_member_map_" in members(cls) else method
        raise Refusal(f"around puts a proxy in the place of a class, {problem}; patch {instead}")


def _needs_real_class(slot: Slot, cls: "Any") -> "str | None":
    if any(base is BaseException for base in mro(cls)):
        return "and an `except` clause would refuse that"
    if "_member_map_" in members(cls):
        return "and that of an enum cannot list its members"
    if "_abc_impl" in members(cls):
        return "and issubclass() refuses that for an abstract base class"
    # A method that reads another module's name for the class is not affected.
    module = namespace(slot.owner())
    for member in members(cls).copy().values():
        for function in functions_in(member):
            if function.__globals__ is module and "super" in function.__code__.co_names:
                with UsingLibraries():
                    ways = [way for way, _ in attribute_uses(function)]
                if ["super", slot.name] in ways:
                    return f"and super({slot.name}, self) in {function.__name__} would refuse that"
    return None
