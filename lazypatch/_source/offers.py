"""The ``edit()`` that would cure a finding, as a line to paste. Empty if there is no source."""

import _ast
import sys

from lazypatch._cpython import FunctionType, namespace
from lazypatch._slot import members, mro
from lazypatch._source import reading, syntax

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def for_super(function: FunctionType, name: str) -> str:
    """Turns each ``super(name, self)`` in the function's class into ``super()``."""
    owner = function.__qualname__.rpartition(".")[0].replace(".<locals>", "")
    text, classes = _find(function.__globals__, owner.split("."))
    calls = [
        _segment(text, node)
        for cls in classes
        for node in syntax.descendants(cls)
        if isinstance(node, _ast.Call) and getattr(node.func, "id", "") == "super"
        if len(node.args) == 2 and _segment(text, node.args[0]) == name
    ]
    target = f"{function.__globals__.get('__name__')}:{owner}"
    olds = sorted(call for call in set(calls) if "\n" not in call)
    return _offer([_edit(target, old, "super()", calls.count(old)) for old in olds])


def for_default(cls: object, name: str, new: object) -> str:
    """Changes the default of a field, in the class that declares it."""
    for base in mro(cls):
        module = str(members(base).get("__module__"))
        path = f"{vars(type)['__qualname__'].__get__(base)}.{name}"
        text, statements = _find(namespace(sys.modules.get(module)), path.split("."))
        for statement in statements[-1:]:
            value = getattr(statement, "value", None)
            defaults = [each for each in getattr(value, "keywords", ()) if each.arg == "default"]
            if value is None or (isinstance(value, _ast.Call) and not defaults):
                return ""
            start = "default=" if defaults else "= "
            old = start + _segment(text, defaults[0].value if defaults else value)
            is_plain = new is None or type(new) in (bool, int, float, str)
            if "\n" in old or _segment(text, statement).count(old) != 1:
                return ""
            return _offer(
                [_edit(f"{module}:{path}", old, start + (repr(new) if is_plain else "..."))]
            )
    return ""


def _find(names: "dict[str, Any]", path: "list[str]") -> "tuple[bytes, list[Any]]":
    tree = reading.tree_of(names, asks_loader=False)
    return reading.file_of(names) or b"", syntax.definitions(tree, path)


def _segment(text: bytes, node: "Any") -> str:
    lines = text.splitlines()[node.lineno - 1 : node.end_lineno]
    lines[-1] = lines[-1][: node.end_col_offset]
    return b"\n".join(lines)[node.col_offset :].decode("utf-8", "replace")


def _edit(target: str, old: str, new: str, count: int = 1) -> str:
    return f"lazypatch.edit({target!r}, {old!r}, {new!r}{f', count={count}' * (count > 1)})"


def _offer(edits: "list[str]") -> str:
    return "\n".join([", or register this before the import:", *edits]) if edits else ""
