"""Compiling a module with a call inserted right after the statement that binds a name.

For an early patch on ``WIDTH``, the module runs as if it read::

    WIDTH = 4
    on_bound("WIDTH")
    AREA = WIDTH * WIDTH

The module must not gain a name, so ``on_bound`` cannot be a global. The call is compiled on a
marker string, and the marker is then swapped for the function among the code's constants. Each
inserted call has the position of the statement before it, so no line number moves.
"""

import _ast
import _frozen_importlib_external as _external
import sys

from lazypatch._cpython import namespace
from lazypatch._errors import Refusal
from lazypatch._slot import class_attribute
from lazypatch._source import reading, syntax

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import CodeType
    from typing import Any

_MARK = "\0lazypatch"


def instrument(
    source: "str | bytes", file: str, names: "Iterable[str]", on_bound: "Callable[[str], None]"
) -> "tuple[CodeType, list[str]]":
    """Returns the code, and those of the names that no statement can bind."""
    tree = reading.parse(source, file)
    unbound = []
    for name in names:
        if _insert_after_last_binding(tree.body, name):
            if _is_declared_global(tree, name):  # a function may bind it again
                last = max(
                    n for n, node in enumerate(tree.body) if getattr(node, "waits_for", "") == name
                )
                tree.body[last:] = _with_call_after_each(tree.body[last:], name)
        else:
            # A star import, a `global` statement or globals() may still bind it.
            tree.body = _with_call_after_each(tree.body, name)
            if not _may_bind_indirectly(tree, name):
                unbound.append(name)
    code: CodeType = compile(tree, file, "exec", dont_inherit=True)
    constants = [
        on_bound if type(item) is str and item == _MARK else item for item in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants)), unbound


def substitute_code(
    loader: "Any", name: str, names: "Iterable[str]", on_bound: "Callable[[str], None]"
) -> "tuple[Callable[[], None], list[str]]":
    """Make the loader run instrumented code the next time, in place of its cached bytecode.

    Returns a function that calls this off, and those of the names that no statement can bind.
    """
    while not _runs_own_source(loader):
        inner = getattr(loader, "loader", None)  # how import hooks hold the loader they wrap
        if inner is None or inner is loader:
            raise Refusal(f"its loader, {_kind(loader)}, does not simply run a source file")
        loader = inner
    file = loader.get_filename(name)
    source = loader.get_data(file) if file.endswith(".py") else None
    if source is None:
        raise Refusal("the module has no source")
    try:
        code, unbound = instrument(source, file, names, on_bound)
    except SyntaxError:
        return lambda: None, []  # the loader is about to say so itself
    shadowed, usual = namespace(loader).get("get_code"), loader.get_code

    def restore() -> None:
        if namespace(loader).get("get_code") is get_code:
            del loader.get_code
            if shadowed is not None:
                loader.get_code = shadowed

    def get_code(fullname: str) -> object:
        if fullname != name:
            return usual(fullname)
        restore()
        return code

    loader.get_code = get_code
    return restore, unbound


def _runs_own_source(loader: object) -> bool:
    """False for a loader that rewrites the code, as pytest's does: ours would lose its changes."""
    kind, standard = type(loader), _external.SourceFileLoader
    if kind is namespace(sys.modules.get("zipimport")).get("zipimporter"):
        return True
    return issubclass(kind, standard) and all(
        class_attribute(kind, method) is class_attribute(standard, method)
        for method in ("get_code", "source_to_code")
    )


def _kind(loader: object) -> str:
    return (loader if isinstance(loader, type) else type(loader)).__name__


def _insert_after_last_binding(body: "list[Any]", name: str) -> bool:
    """False if no statement in the body binds the name."""
    for index in reversed(range(len(body))):
        statement = body[index]
        if syntax.binds(statement, name):
            body.insert(index + 1, _call(name, statement))
            # The rest of the block may use the name, as under `if __name__ == "__main__":`.
            if isinstance(statement, (_ast.If, _ast.With)):
                _insert_after_last_binding(statement.body, name)
                _insert_after_last_binding(getattr(statement, "orelse", []), name)
            return True
    return False


def _with_call_after_each(body: "list[Any]", name: str) -> "list[Any]":
    statements = []
    for statement in body:
        statements.append(statement)
        is_future = isinstance(statement, _ast.ImportFrom) and statement.module == "__future__"
        is_docstring = isinstance(statement, _ast.Expr) and isinstance(
            statement.value, _ast.Constant
        )
        # Nothing may come before a __future__ import, and a docstring binds nothing.
        if not (is_future or is_docstring or hasattr(statement, "waits_for")):
            statements.append(_call(name, statement))
    return statements


def _is_declared_global(tree: "Any", name: str) -> bool:
    nodes = syntax.descendants(tree)
    return any(isinstance(node, _ast.Global) and name in node.names for node in nodes)


def _may_bind_indirectly(tree: "Any", name: str) -> bool:
    return _is_declared_global(tree, name) or any(
        (isinstance(node, _ast.alias) and node.name == "*")
        or (isinstance(node, _ast.Name) and node.id in ("globals", "exec"))
        for node in syntax.descendants(tree)
    )


def _call(name: str, after: "Any") -> "Any":
    statement = reading.parse(f"{_MARK!r}.__call__({name!r})", "").body[0]
    for node in syntax.descendants(statement):
        for field in node._attributes:
            setattr(node, field, getattr(after, field))
    statement.waits_for = name  # marks the statement as one of ours
    return statement
