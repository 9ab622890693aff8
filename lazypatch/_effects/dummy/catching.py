"""Telling from the source whether a frame's line is where a failed import is caught."""

import _ast

from lazypatch import _source
from lazypatch._hints import Any, FrameType
from lazypatch._text import syntax

_CATCHERS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}

# The blocks that catch exceptions, by file and by the id of the module's spec, which a reload
# changes. Each has the name of its function or class, its first and last line, and what it catches.
_blocks: "dict[tuple[str, int], list[tuple[str, int, int, list[Any]]]]" = {}


def catches_import_error(frame: "FrameType") -> bool:
    code, names = frame.f_code, frame.f_globals
    key = (code.co_filename, id(names.get("__spec__")))
    if key not in _blocks:
        _blocks[key] = _catching_blocks(_source.tree_of(names))
    return any(
        scope == code.co_name and first <= frame.f_lineno <= last and _catches(caught, names)
        for scope, first, last, caught in _blocks[key]
    )


def _catching_blocks(tree: "Any") -> "list[tuple[str, int, int, list[Any]]]":
    blocks = []
    for scope in () if tree is None else syntax.descendants(tree):
        if isinstance(scope, (_ast.Module, *syntax.DEFINITIONS)):
            name = getattr(scope, "name", "<module>")
            for node in (node for statement in scope.body for node in syntax.in_scope(statement)):
                caught = _caught_by(node)
                if caught:
                    blocks.append((name, node.body[0].lineno, node.body[-1].end_lineno, caught))
    return blocks


def _caught_by(node: "Any") -> "list[Any]":
    """The expressions for the exceptions that this statement swallows. None is a bare except."""
    if hasattr(node, "handlers"):
        # A handler that raises again leaves the import as fatal as it was.
        return [each.type for each in node.handlers if not isinstance(each.body[-1], _ast.Raise)]
    calls = [item.context_expr for item in node.items] if isinstance(node, _ast.With) else []
    return [
        argument
        for call in calls
        if isinstance(call, _ast.Call) and _last_name(call.func) == "suppress"
        for argument in call.args
    ]


def _catches(expressions: "list[Any]", names: "dict[str, Any]") -> bool:
    for node in expressions:
        if node is None or _last_name(node) in _CATCHERS:
            return True
        if isinstance(node, _ast.Tuple) and _catches(node.elts, names):
            return True
        value = names.get(_last_name(node))
        for item in value if type(value) is tuple else [value]:
            if isinstance(item, type) and issubclass(ModuleNotFoundError, item):
                return True
    return False


def _last_name(node: "Any") -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))
