"""The fields of dataclasses, attrs classes and pydantic models.

Each of these builds its ``__init__`` when the class is made, with the defaults in it. So the class
attribute of a field is not what new objects get, and often there is none.
"""

from lazypatch._slot import ABSENT, class_attribute, members, mro
from lazypatch._source.bytecode import functions_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PYDANTIC_TABLES = ("__pydantic_fields__", "model_fields", "__fields__")  # newest release first


def advice(cls: "Any", name: str, new: object = ABSENT) -> "str | None":
    """What to tell someone who patches this attribute. None if it is no such field."""
    owner = vars(type)["__qualname__"].__get__(cls)
    if _is_pydantic_field(cls, name):  # model_validate() and an outer model do not call __init__
        problem = (
            f"{name} is a field, and pydantic has built its default into the validator; replace "
            f"{owner} with a subclass that declares the field anew, with early=True"
        )
    elif _is_set_by_init(cls, name):
        problem = (
            f"{name} is a field, and its default was built into {owner}.__init__ when the class "
            f"was made; patch {owner}.__init__ with around(), and pass {name} from there"
        )
    else:
        return None
    from lazypatch._source import offers

    return problem + offers.for_default(cls, name, new)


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
