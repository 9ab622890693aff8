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


def bound_names(statement: "Any") -> "set[str]":
    """The names that the statement, or one inside it, binds in the scope where it stands."""
    names = set()
    for node in in_scope(statement):
        if isinstance(node, _ast.Name):
            if isinstance(node.ctx, _ast.Store):
                names.add(node.id)
        elif isinstance(node, _ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (*DEFINITIONS, _ast.MatchAs, _ast.MatchStar)) and node.name:
            names.add(node.name)
    return names


def simple_statements(scope: "Any", handlers_first: bool = False) -> "Iterator[Any]":
    """The definitions and simple statements that run in this scope, inside an ``if`` too."""
    pending = list(reversed(getattr(scope, "body", ())))
    while pending:
        node = pending.pop()
        if isinstance(node, DEFINITIONS) or not (hasattr(node, "body") or hasattr(node, "cases")):
            yield node
        else:
            blocks = (_ast.stmt, _ast.excepthandler, _ast.match_case)
            inner = [child for child in children(node) if isinstance(child, blocks)]
            if handlers_first:
                inner.sort(key=lambda child: not isinstance(child, _ast.excepthandler))
            pending += reversed(inner)


def global_statements(tree: "Any") -> "Iterator[Any]":
    """The module's simple statements, and those in its functions that bind a ``global`` name.

    Of two that bind one name, the later is the likelier to have counted. So an ``except`` block,
    which runs only if its ``try`` fails, comes before that.
    """
    scopes = [tree]
    for scope in scopes:
        statements = list(simple_statements(scope, handlers_first=True))
        scopes += (node for node in statements if isinstance(node, DEFINITIONS))
        shared = {
            name for node in statements if isinstance(node, _ast.Global) for name in node.names
        }
        for node in statements:
            if scope is tree or (shared and not shared.isdisjoint(bound_names(node))):
                yield node


def bindings(scopes: "list[Any]", name: str) -> "list[Any]":
    """The definitions and simple statements that bind the name in the bodies of these nodes."""
    statements = (node for scope in scopes for node in simple_statements(scope))
    return [node for node in statements if name in bound_names(node)]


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
