"""Compiling a module with a call inserted right after the statement that binds a name.

For an early patch on ``WIDTH``, the module runs as if it read::

    WIDTH = 4
    on_bound(["WIDTH"])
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
    from collections.abc import Callable, Container, Iterable
    from types import CodeType
    from typing import Any

    OnBound = Callable[[list[str]], None]

_MARK = "\0lazypatch"


def instrument(
    source: "str | bytes", file: str, names: "Iterable[str]", on_bound: "OnBound"
) -> "tuple[CodeType, list[str]]":
    """Returns the code, and those of the names that no statement can bind."""
    tree = reading.parse(source, file)
    calls = _Calls(on_bound)
    wanted = dict.fromkeys(names)
    nodes = list(syntax.descendants(tree))
    declared = {name for node in nodes if isinstance(node, _ast.Global) for name in node.names}
    last_bindings = _last_bindings(tree.body, wanted)
    direct = {name for bound in last_bindings for name in bound}
    # A star import, globals() or a function with `global` can bind a name where we do not see it.
    # Such a loose name is looked for after each statement that could do that.
    loose = [name for name in wanted if name not in direct]
    unbound = [] if any(map(_binds_unseen, nodes)) else [n for n in loose if n not in declared]
    body = []
    for statement, bound in zip(tree.body, last_bindings, strict=True):
        body.append(statement)
        calls.insert_into_branches(statement, bound)
        may_bind = bool(loose) and _may_bind_loose_names(statement)
        if bound or may_bind:
            body.append(calls.after(statement, bound, loose if may_bind else []))
        if not declared.isdisjoint(bound):
            loose = loose + [name for name in bound if name in declared]
    tree.body = body
    code: CodeType = compile(tree, file, "exec", dont_inherit=True)
    constants = [
        calls.reach if type(item) is str and item == _MARK else item for item in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants)), unbound


class _Calls:
    """The inserted calls. Each passes only its number, so that the code stays small."""

    def __init__(self, on_bound: "OnBound") -> None:
        self._on_bound = on_bound
        self._names: list[tuple[list[str], list[str]]] = []

    def reach(self, number: int) -> None:
        bound, loose = self._names[number]
        self._on_bound(bound + loose)

    def after(self, statement: "Any", bound: "list[str]", loose: "list[str]") -> "Any":
        call = reading.parse(f"{_MARK!r}.__call__({len(self._names)})", "").body[0]
        for node in syntax.descendants(call):
            for field in node._attributes:
                setattr(node, field, getattr(statement, field))
        self._names.append((bound, loose))
        return call

    def insert_into_branches(self, statement: "Any", names: "list[str]") -> None:
        """The rest of a block may use the name, as under ``if __name__ == "__main__":``."""
        if names and isinstance(statement, (_ast.If, _ast.With)):
            for block in (statement.body, getattr(statement, "orelse", [])):
                inner = list(zip(block, _last_bindings(block, set(names)), strict=True))
                block.clear()
                for each, bound in inner:
                    self.insert_into_branches(each, bound)
                    block += [each, self.after(each, bound, [])] if bound else [each]


def substitute_code(
    loader: "Any", name: str, names: "Iterable[str]", on_bound: "OnBound"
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


def _last_bindings(body: "list[Any]", names: "Container[str]") -> "list[list[str]]":
    """For each statement, those of the names that no later one binds again."""
    last = {}
    for index, statement in enumerate(body):
        last.update(dict.fromkeys(sorted(syntax.bound_names(statement)), index))
    bindings: list[list[str]] = [[] for _ in body]
    for name, index in last.items():
        if name in names:
            bindings[index].append(name)
    return bindings


def _binds_unseen(node: "Any") -> bool:
    is_star = isinstance(node, _ast.alias) and node.name == "*"
    return is_star or (isinstance(node, _ast.Name) and node.id in ("globals", "exec"))


def _may_bind_loose_names(statement: "Any") -> bool:
    if isinstance(statement, _ast.ImportFrom) and statement.module == "__future__":
        return False  # nothing may come between two of these
    if isinstance(statement, (_ast.FunctionDef, _ast.AsyncFunctionDef)):
        return bool(statement.decorator_list)
    return not isinstance(getattr(statement, "value", None), _ast.Constant) or any(
        map(_binds_unseen, syntax.descendants(statement))
    )
