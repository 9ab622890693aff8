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
import sys

from lazypatch._hints import Any, Callable, CodeType, Container, Iterable
from lazypatch._text import syntax

_MARK = "\0lazypatch"


def instrument(
    source: "str | bytes",
    names: "Iterable[str]",
    on_bound: "Callable[[list[str]], None]",
) -> "tuple[CodeType, list[str]]":
    """Returns the code, which names no file yet, and the names that no statement can bind."""
    tree = syntax.compile_quietly(source, _ast.PyCF_ONLY_AST)
    wanted = dict.fromkeys(names)
    nodes = list(syntax.descendants(tree))
    declared = syntax.declared_global(nodes)
    last_bindings = _last_bindings(tree.body, wanted)
    direct = {name for bound in last_bindings for name in bound}
    # A name that no statement binds is *loose*. It may still come from a star import, or from any
    # code that writes to the module's dict, so after each statement we look whether it has.
    loose = [name for name in wanted if name not in direct]
    calls = _Calls(on_bound, loose)
    writes_globals = any(getattr(node, "id", "") in ("globals", "exec") for node in nodes)
    may_all_come = writes_globals or any(map(_is_star, nodes))
    # These can be bound again by any statement, and not just for the first time.
    rebindable = [name for name in loose if writes_globals or name in declared]
    body = []
    for statement, bound in zip(tree.body, last_bindings, strict=True):
        body.append(statement)
        calls.insert_into_branches(statement, bound)
        has_star = bool(loose) and any(map(_is_star, syntax.in_scope(statement)))
        if bound or ((loose or rebindable) and _runs_code(statement)):
            body.append(calls.after(statement, bound, loose if has_star else [], rebindable))
        if not declared.isdisjoint(bound):
            rebindable = rebindable + [name for name in bound if name in declared]
    unbound = [] if may_all_come else [name for name in loose if name not in declared]
    tree.body = body
    # Quietly, or upstream's warnings would come at every start.
    code: CodeType = syntax.compile_quietly(tree)
    constants = [
        calls.reach if type(item) is str and item == _MARK else item for item in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants)), unbound


class _Calls:
    """The inserted calls. Each passes only its number, so that the code stays small."""

    def __init__(self, on_bound: "Callable[[list[str]], None]", loose: "list[str]") -> None:
        self._on_bound = on_bound
        self._absent = set(loose)
        self._names: list[tuple[list[str], ...]] = []

    def reach(self, number: int) -> None:
        names = [name for some in self._names[number] for name in some]
        if self._absent:
            arrived = sys._getframe(1).f_globals.keys() & self._absent
            self._absent -= arrived
            names += sorted(arrived)
        self._on_bound(list(dict.fromkeys(names)))

    def after(self, statement: "Any", *names: "list[str]") -> "Any":
        call = syntax.parse(f"{_MARK!r}.__call__({len(self._names)})", "").body[0]
        for node in syntax.descendants(call):
            for field in node._attributes:
                setattr(node, field, getattr(statement, field))
        self._names.append(names)
        return call

    def insert_into_branches(self, statement: "Any", names: "list[str]") -> None:
        """The rest of a block may use the name, as under ``if __name__ == "__main__":``."""
        if names and isinstance(statement, (_ast.If, _ast.With)):
            for block in (statement.body, getattr(statement, "orelse", [])):
                inner = list(zip(block, _last_bindings(block, set(names)), strict=True))
                block.clear()
                for each, bound in inner:
                    self.insert_into_branches(each, bound)
                    block += [each, self.after(each, bound)] if bound else [each]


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


def _is_star(node: "Any") -> bool:
    return isinstance(node, _ast.alias) and node.name == "*"


def _runs_code(statement: "Any") -> bool:
    """No call may come before a ``__future__`` import, so those and a docstring must not count."""
    if isinstance(statement, _ast.ImportFrom):
        return statement.module != "__future__"
    if isinstance(statement, (_ast.FunctionDef, _ast.AsyncFunctionDef)):
        return bool(statement.decorator_list)
    return not (isinstance(statement, _ast.Expr) and isinstance(statement.value, _ast.Constant))
