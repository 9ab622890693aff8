"""Reading a module's source to learn which statements bind a name."""

import _ast
import _io

from lazypatch._cpython import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

DEFINITIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
_OWN_SCOPES = (*DEFINITIONS, _ast.Lambda, _ast.comprehension)


_last_parsed: "list[tuple[object, Any]]" = [(None, None)]


def parse(source: "str | bytes", file: str) -> "Any":
    return compile(source, file, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)


def _parse_shared(source: "str | bytes", file: str) -> "Any":
    """Patches come in runs on one module, so the last tree is kept."""
    known, tree = _last_parsed[0]
    if type(known) is not type(source) or known != source:
        tree = parse(source, file)
        _last_parsed[0] = source, tree
    return tree


def tree_of(names: "dict[str, Any]", asks_loader: bool = True) -> "Any":
    """The syntax tree of the module with these globals, or None if its source cannot be had."""
    file = names.get("__file__")
    try:
        if isinstance(file, str) and not file.endswith((".pyc", ".so", ".pyd")):
            try:
                with _io.open_code(file) as stream:
                    return _parse_shared(stream.read(), file)
            except OSError:
                pass  # inside a zip, say
        name = namespace(names.get("__spec__")).get("name")
        source = names["__loader__"].get_source(name) if asks_loader else None
        return None if source is None else _parse_shared(source, str(file))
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


def descendants(node: "Any") -> "Iterator[Any]":
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(children(node))


def creates(module: object, name: str) -> bool:
    """Whether the module's source makes the object it calls ``name``, rather than fetching it."""
    tree = tree_of(namespace(module))
    made = False
    for node in () if tree is None else in_scope(tree):
        if isinstance(node, _ast.stmt) and not hasattr(node, "body") and binds(node, name):
            value = getattr(node, "value", None)
            if value is None or isinstance(value, (_ast.Name, _ast.Attribute, _ast.Subscript)):
                return False
            made = True
        elif isinstance(node, DEFINITIONS) and node.name == name:
            made = True
    return made
