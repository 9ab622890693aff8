"""Reading from a module's source where one of its names got its value."""

import _ast
import sys

from lazypatch._cpython import absolute_name, is_module, namespace
from lazypatch._source import reading, syntax

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def sources(module: object, name: str) -> "list[tuple[object, str]] | None":
    """The modules and names that the value may have been taken from, the likeliest first.

    Empty if it is defined here, and None if the source does not tell.
    """
    names = namespace(module)
    tree = reading.tree_of(names, asks_loader=False)
    if tree is None:
        return None
    statements = syntax.bindings([tree], name)
    if statements and all(isinstance(node, syntax.DEFINITIONS) for node in statements):
        return []
    if not statements:  # a star import, perhaps
        statements = [node for node in syntax.in_scope(tree) if isinstance(node, _ast.ImportFrom)]
    found = [
        (holder, attribute)
        for statement in reversed(statements)
        for holder, attribute in _candidates(statement, names, name)
        if is_module(holder) and attribute in namespace(holder)
    ]
    return found or None


def _candidates(statement: "Any", names: "dict[str, Any]", name: str) -> "list[tuple[object, str]]":
    """Understands ``from m import f``, ``f = m.f`` and ``f = g``."""
    if isinstance(statement, _ast.ImportFrom):
        source = absolute_name(statement.module or "", statement.level, names)
        return [
            (sys.modules.get(source), name if alias.name == "*" else alias.name)
            for alias in statement.names
            if (alias.asname or alias.name) in (name, "*")
        ]
    value = getattr(statement, "value", None)
    if isinstance(value, _ast.Attribute):
        return [(_evaluate(value.value, names), value.attr)]
    if isinstance(value, _ast.Name):
        holder = names.get("__name__", "") if value.id in names else "builtins"
        return [(sys.modules.get(holder), value.id)]
    return []


def _evaluate(node: "Any", names: "dict[str, Any]") -> object:
    """What ``a.b.c`` stands for, read raw."""
    if isinstance(node, _ast.Attribute):
        return namespace(_evaluate(node.value, names)).get(node.attr)
    return names.get(getattr(node, "id", ""))
