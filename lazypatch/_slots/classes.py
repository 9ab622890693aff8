"""The patches that would break a class, or that it would not notice, and what to patch instead."""

from lazypatch._cpython import FunctionType
from lazypatch._errors import Refusal
from lazypatch._hints import Any, Iterator
from lazypatch._raw import (
    ABSENT,
    MEMBER_DESCRIPTOR,
    class_attribute,
    functions_in,
    has_method,
    is_immutable,
    members,
    mro,
    qualified_name,
)

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_PYDANTIC_TABLES = ("__pydantic_fields__", "model_fields", "__fields__")  # newest release first


def check_member(cls: "Any", name: str, old: object, new: object) -> None:
    """``new`` is about to take the place of ``old`` in a class."""
    enum_members = members(cls).get("_member_map_")
    if type(enum_members) is dict and name in enum_members:
        raise Refusal(
            f"{name} is a member of an enum, and would no longer be the one that iteration and "
            "look-ups give; replace the whole enum, or patch the code that uses it"
        )
    if has_method(new, "__set__"):
        return  # a property can do a slot's work
    is_slot = type(old) is MEMBER_DESCRIPTOR and (name in members(cls) or not cls.__dictoffset__)
    if is_slot or type(old).__name__ == "_tuplegetter":
        what, maker = ("a slot", "__init__") if is_slot else ("a named tuple's field", "__new__")
        raise Refusal(
            f"{name} is {what}, through which each object reaches its own value; "
            f"to change the default, patch {cls.__qualname__}.{maker} with around()"
        )


def why_no_stand_in(cls: "Any") -> str:
    """Only the class itself passes ``type(x) is C``, ``except C:`` and pickle."""
    makes_in_new = "__new__" in members(cls) and "__init__" not in members(cls)
    method = f"{cls.__qualname__}.{'__new__' if makes_in_new else '__init__'}"
    if "_member_map_" in members(cls) or is_immutable(cls):
        method = "the code that uses it"
    return f"it is a class, and a stand-in would not pass for one; put around() on {method}"


def update_abstract_methods(cls: "Any", name: str) -> None:
    """A class lists its abstract methods when it is made, and so does each of its subclasses."""
    listed = members(cls).get("__abstractmethods__")
    if type(listed) is frozenset:
        is_abstract = getattr(class_attribute(cls, name), "__isabstractmethod__", False) is True
        if is_abstract != (name in listed):
            type.__setattr__(cls, "__abstractmethods__", listed ^ {name})
        for subclass in type.__subclasses__(cls):
            update_abstract_methods(subclass, name)


def why_unread(cls: object, name: str, old: object, new: object) -> "str | None":
    if name == "__post_init__" and old is ABSENT and "__dataclass_fields__" in members(cls):
        return (
            "the dataclass had no __post_init__ when it was made, so its __init__ calls none; "
            "patch __init__ with around()"
        )
    # With a __set__, the new value gets what __init__ assigns, and answers each read.
    return None if has_method(new, "__set__") else field_advice(cls, name)


def field_advice(cls: object, name: str) -> "str | None":
    """What to tell someone who patches a field of a dataclass, attrs class or pydantic model.

    Each of these builds its ``__init__`` when the class is made, with the defaults in it. So the
    class attribute of a field is not what new objects get, and often there is none.
    """
    owner = qualified_name(cls)
    if _is_pydantic_field(cls, name):  # model_validate() and an outer model do not call __init__
        problem = "pydantic has built its default into the validator"
        cure = f"replace {owner} with a subclass that declares the field anew, with early=True"
    elif _is_set_by_init(cls, name):
        problem = f"its default was built into {owner}.__init__ when the class was made"
        cure = f"patch {owner}.__init__ with around(), and pass {name} from there"
    else:
        return None
    return f"{name} is a field, and {problem}; {cure}, or change the default with edit()"


def _is_pydantic_field(cls: object, name: str) -> bool:
    if not any(str(members(base).get("__module__")).startswith("pydantic.") for base in mro(cls)):
        return False
    tables = (class_attribute(cls, table) for table in _PYDANTIC_TABLES)
    return any(type(table) is dict and name in table for table in tables)


def _is_set_by_init(cls: object, name: str) -> bool:
    """A ClassVar is listed among the fields too, and an ``__init__`` may be written by hand."""
    if name not in _listed_fields(cls):
        return False
    for base in mro(cls):
        for function in functions_in(members(base).get("__init__")):
            code = function.__code__
            parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            # A frozen class assigns through a call, in which the name is a constant.
            texts = [item for item in code.co_consts if type(item) is str]
            if code.co_filename.startswith("<") and name in (*parameters, *code.co_names, *texts):
                return True
    return False


def _listed_fields(cls: object) -> "list[object]":
    table = class_attribute(cls, "__dataclass_fields__")
    attributes = class_attribute(cls, "__attrs_attrs__")
    names = list(table) if type(table) is dict else []
    if attributes is not ABSENT and issubclass(type(attributes), tuple):
        names += (attribute.name for attribute in attributes)
    return names


def attribute_uses(function: FunctionType) -> "Iterator[tuple[list[str], str]]":
    """Each attribute that the function reads through a global name, with the way that leads to it.

    A way is ``["super"]``, ``["super", "Name"]`` or, for example, ``["nn", "Module"]``.
    """
    from dis import get_instructions

    code = function.__code__
    path: list[str] = []
    for step in get_instructions(code):
        is_self = step.argval in ("__class__", *code.co_varnames[:1])
        if step.opname in _ATTRIBUTE_LOADS:
            if path:
                yield path, step.argval
                path = [*path, step.argval]
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and not is_self:
            path = ["super", step.argval] if path == ["super"] else [step.argval]
        elif step.opname.startswith("LOAD_") and path[:1] != ["super"]:
            path = []
