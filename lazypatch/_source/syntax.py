"""Questions about a syntax tree, above all which statements bind a name."""

import _ast

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

DEFINITIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
_OWN_SCOPES = (*DEFINITIONS, _ast.Lambda, _ast.comprehension)


def children(node: "Any") -> "Iterator[Any]":
    for field in node._fields:
        value = getattr(node, field, None)
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, _ast.AST):
                yield child


def in_scope(node: "Any") -> "Iterator[Any]":
    """This node and those inside it that run in the same scope."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        is_bare_annotation = isinstance(node, _ast.AnnAssign) and node.value is None
        if not isinstance(node, _OWN_SCOPES) and not is_bare_annotation:
            pending.extend(reversed(list(children(node))))


def binds(statement: "Any", name: str) -> bool:
    """Whether the statement, or one inside it, binds the name in the scope where it stands."""
    for node in in_scope(statement):
        if isinstance(node, _ast.Name):
            if node.id == name and isinstance(node.ctx, _ast.Store):
                return True
        elif isinstance(node, _ast.alias):
            if (node.asname or node.name.partition(".")[0]) == name:
                return True
        elif isinstance(node, (*DEFINITIONS, _ast.MatchAs, _ast.MatchStar)) and node.name == name:
            return True
    return False


def bindings(scopes: "list[Any]", name: str) -> "list[Any]":
    """The definitions and simple statements that bind the name in the bodies of these nodes."""
    return [
        node
        for scope in scopes
        for statement in getattr(scope, "body", ())
        for node in in_scope(statement)
        if isinstance(node, DEFINITIONS)
        or (
            isinstance(node, _ast.stmt) and not hasattr(node, "body") and not hasattr(node, "cases")
        )
        if binds(node, name)
    ]


def definitions(tree: "Any", path: "list[str]") -> "list[Any]":
    """Every statement that binds a qualified name: overloads, setters, each branch of an ``if``."""
    found = [tree]
    for name in path:
        if name != "<locals>":
            found = bindings(found, name)
    return found


def descendants(node: "Any") -> "Iterator[Any]":
    """This node and all inside it."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(children(node))


def creates(tree: "Any", name: str) -> bool:
    """Whether the module makes the object that it calls ``name``, and does not just fetch it.

    ``def f()`` and ``f = {}`` make an object. ``from m import f`` and ``f = m.f`` fetch one.
    """
    statements = bindings([tree], name)
    fetches = (type(None), _ast.Name, _ast.Attribute, _ast.Subscript)
    return bool(statements) and all(
        isinstance(node, DEFINITIONS) or not isinstance(getattr(node, "value", None), fetches)
        for node in statements
    )
