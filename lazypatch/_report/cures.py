"""What to do about a stale original. A cure is offered only where it would work."""

import sys

from lazypatch._cpython import FunctionType, namespace
from lazypatch._layers.descriptors import function_inside
from lazypatch._layers.ownership import declared_module
from lazypatch._layers.stack import Stack
from lazypatch._report.holders import Holder
from lazypatch._slot import ABSENT, class_attribute, is_class
from lazypatch._source import reading, syntax
from lazypatch._source.bytecode import functions_in
from lazypatch._target import parse_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lazypatch._report.heap import Trail

HIDER = "patch that object too, with (object, {name!r})"
TWIN = "import the file by one name only, or patch it under both"
BYPASSED_SETATTR = (
    "the object also keeps {name!r} in a table, which its __setattr__ fills and which still has "
    "the original; assign to the attribute instead, in an on_import() callback if need be"
)
_ITEM = "patch that item too"
_BY_KIND = {
    "attribute": "patch that attribute too",
    "item": "store the new value there too, in an on_import() callback",
    "dispatch": "give the new function to its register() too, in an on_import() callback",
    "default": "pass that argument from an around() on the function",
    "closure": "patch the function that holds it",
    "field": "pass that field from an around() on the class's __init__",
    "pydantic": "replace the model with a subclass that declares the validator or field anew",
}


def for_holder(stack: Stack, holder: Holder, trail: "Trail", early_helps: bool) -> str:
    # An early patch comes after the whole class statement, and so after its body and metaclass.
    is_in_own_class = stack.slot.kind == "class" and any(stack.slot.owner() is one for one in trail)
    cure = _BY_KIND[holder.kind]
    if holder.kind == "attribute" and "[" in holder.path:  # no target can spell that path
        cure += f", with (object, {holder.path.rpartition('.')[2]!r})"
    is_open = class_attribute(type(trail[-2]), "__setitem__") is not ABSENT
    if holder.kind == "item" and is_open and _item_target(holder):
        cure = _ITEM
    cure = _sooner(cure, early_helps and not is_in_own_class)
    return f"pass in_place=True, or {cure}" if _can_be_in_place(stack) else cure


def with_example(cure: str, holder: Holder) -> str:
    """Holders share a line if they have the same cure, and the first is its example."""
    return f"{cure}, with the target {_item_target(holder)!r}" if cure.endswith(_ITEM) else cure


def _item_target(holder: Holder) -> "str | None":
    text = f"{holder.module}:{holder.path[1:]}"
    try:
        parse_path(text, "target")
        return None if holder.note else text if '"' in text else text.replace("'", '"')
    except ValueError:
        return None


def _can_be_in_place(stack: Stack) -> bool:
    new = function_inside(stack.installed())
    return type(function_inside(stack.base)) is FunctionType and callable(new) and not is_class(new)


def for_class(early_helps: bool) -> str:
    """For a subclass or an object of a class that has been replaced."""
    return _sooner("patch the methods of the class instead of replacing it", early_helps)


def _sooner(cure: str, early_helps: bool) -> str:
    """Patching sooner is the best cure, where it would do."""
    return f"register before the import with early=True, or {cure}" if early_helps else cure


def would_early_help(stack: Stack) -> bool:
    """Whether there is a moment at which the patch would come soon enough. This reads a file."""
    home = stack.module_name or declared_module(stack.slot.owner())
    is_early = any(layer.record.is_early for layer in stack.layers)
    return not (is_early or _may_be_decorated(stack, str(home)))


def _may_be_decorated(stack: Stack, home: str) -> bool:
    """A decorator gets the original before it has a name, and so before any patch."""
    original, names = stack.base, namespace(sys.modules.get(home))
    if is_class(original):
        tree = reading.tree_of(names, asks_loader=False)
        definitions = syntax.definitions(tree, [stack.slot.name])
        return any(getattr(node, "decorator_list", ()) for node in definitions)
    functions = [original] if type(original) is FunctionType else functions_in(original)
    if not functions:
        return callable(original)  # written in C, so it was there before this module
    # Parsing takes long, and a function's code knows its first line, which is its decorator's.
    code = functions[0].__code__
    lines = (reading.file_of(functions[0].__globals__) or b"").split(b"\n", code.co_firstlineno)
    first = b"".join(lines[code.co_firstlineno - 1 : code.co_firstlineno]).strip()
    return first.startswith(b"@") or code.co_name not in (stack.slot.name, "<lambda>")
