"""Reading a module's source to learn which statements bind a name."""

import _ast
import _io
import sys

from lazypatch import _cpython
from lazypatch._cpython import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

DEFINITIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
_OWN_SCOPES = (*DEFINITIONS, _ast.Lambda, _ast.comprehension)


# The module's own import has had its chance to warn of its syntax.
_FILE = "<lazypatch>"
_QUIET = ("ignore", None, Warning, _FILE, 0)

_last_parsed: "list[tuple[object, Any]]" = [(None, None)]


def parse(source: "str | bytes", file: str) -> "Any":
    if sys.version_info >= (3, 15) and file is _FILE:
        return compile(source, file, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True, module=file)
    return compile(source, file, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)


def _parse_shared(source: "str | bytes") -> "Any":
    """Patches come in runs on one module, so the last tree is kept."""
    known, tree = _last_parsed[0]
    if type(known) is not type(source) or known != source:
        filters = _cpython.warning_filters()
        filters.insert(0, _QUIET)
        try:
            tree = parse(source, _FILE)
        finally:
            filters.remove(_QUIET)
        _last_parsed[0] = source, tree
    return tree


def tree_of(names: "dict[str, Any]", asks_loader: bool = True) -> "Any":
    """The syntax tree of the module with these globals, or None if its source cannot be had."""
    file = names.get("__file__")
    try:
        if isinstance(file, str) and not file.endswith((".pyc", ".so", ".pyd")):
            try:
                with _io.open_code(file) as stream:
                    return _parse_shared(stream.read())
            except OSError:
                pass  # inside a zip, say
        name = namespace(names.get("__spec__")).get("name")
        source = names["__loader__"].get_source(name) if asks_loader else None
        return None if source is None else _parse_shared(source)
    except (AttributeError, ImportError, KeyError, OSError, SyntaxError, ValueError):
        return None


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
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(children(node))


def creates(names: "dict[str, Any]", name: str) -> bool:
    """Whether the module's source makes the object it calls ``name``, rather than fetching it."""
    tree = tree_of(names)
    statements = bindings([tree], name)
    fetches = (type(None), _ast.Name, _ast.Attribute, _ast.Subscript)
    return bool(statements) and all(
        isinstance(node, DEFINITIONS) or not isinstance(getattr(node, "value", None), fetches)
        for node in statements
    )
