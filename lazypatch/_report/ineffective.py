"""Finding a value that is stored where nobody reads it."""

import sys

from lazypatch._cpython import is_module, namespace
from lazypatch._layers.stack import Stack
from lazypatch._lookup import fields
from lazypatch._registry import Record
from lazypatch._slot import ABSENT, class_attribute, members


def find(record: Record, stack: Stack) -> "str | None":
    slot, new = stack.slot, stack.installed()
    owner, name = slot.owner(), slot.name
    if new is stack.base:
        return None
    if slot.kind == "class" and name == "__post_init__" and stack.base is ABSENT:
        if "__dataclass_fields__" in members(owner):
            return (
                "the dataclass had no __post_init__ when it was made, so its __init__ calls none; "
                "patch __init__ with around()"
            )
    if slot.kind == "class":
        # With a __set__, the new value gets what __init__ assigns, and answers each read.
        is_read = class_attribute(type(new), "__set__") is not ABSENT
        return None if is_read else fields.advice(owner, name, new)
    if slot.kind == "module" and is_module(stack.base) and "__path__" in namespace(owner):
        submodule = f"{stack.module_name}.{name}"
        if sys.modules.get(submodule) is stack.base:
            return (
                f"{submodule} is a submodule, and `from {submodule} import ...` still gives the "
                f"original's names; use redirect({submodule!r}, ...) before the import, or patch "
                f"those names, as in '{submodule}:name'"
            )
    return None
