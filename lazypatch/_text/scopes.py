"""What the body of one module or class binds, and how sure each binding is."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from lazypatch._text import syntax

_MAY_MAKE_NAMES = re.compile(rb"\b(globals|locals|vars|exec|modules|global_enum|_convert_)\b")
_READING = ("get", "keys", "values", "items", "copy")


class Binding(NamedTuple):
    statement: Any
    is_sure: bool  # it is under no `if` or `try`
    is_tried: bool  # an error in it would be caught
    is_for_types: bool  # it is under `if TYPE_CHECKING:`


class Scope:
    _makes_names: bool | None = None

    def __init__(self, node: Any) -> None:
        self.node = node
        # Of two that bind one name, the later is the likelier to count. So the body of a `try`
        # comes after its handlers, and that of an `if` after its `else`.
        self.bindings: dict[str, list[Binding]] = {}
        self.stars: list[Binding] = []
        self.statements = list(_statements(node.body, True, False, False))
        for binding in self.statements:
            if (
                isinstance(binding.statement, ast.ImportFrom)
                and binding.statement.names[0].name == "*"
            ):
                self.stars.append(binding)
            for name in syntax.bound_names(binding.statement):
                self.bindings.setdefault(name, []).append(binding)

    @classmethod
    def of(cls, node: Any) -> "Scope":
        if "scope" not in vars(node):
            node.scope = cls(node)
        return node.scope  # type: ignore[no-any-return]

    @cached_property
    def exports(self) -> set[str] | None:
        """The names in ``__all__``. None if it has none, or computes them."""
        names: set[str] = set()
        for binding in self.bindings.get("__all__", ()):
            items = getattr(getattr(binding.statement, "value", None), "elts", None)
            if items is None or not all(isinstance(each, ast.Constant) for each in items):
                return None
            names.update(each.value for each in items)
        is_changed = any(owner == "__all__" for owner, _ in self.calls)
        return names if "__all__" in self.bindings and not is_changed else None

    @cached_property
    def calls(self) -> list[tuple[str, ast.Call]]:
        """The statements that are mere calls, each with the object whose method it calls."""
        values = (
            each.statement.value for each in self.statements if type(each.statement) is ast.Expr
        )
        calls = (each for each in values if isinstance(each, ast.Call))
        return [(syntax.dotted(each.func).rpartition(".")[0], each) for each in calls]

    @cached_property
    def stores(self) -> dict[str, list[Any]]:
        """The assignments to an attribute or an item, by their target, such as ``T['k']``."""
        found: dict[str, list[Any]] = {}
        for statement in (each.statement for each in self.statements):
            for target in getattr(statement, "targets", ()):
                if isinstance(target, (ast.Attribute, ast.Subscript)):
                    found.setdefault(ast.unparse(target), []).append(statement)
        return found

    @cached_property
    def set_anywhere(self) -> set[str]:
        """What any code inside sets: ``global x`` gives x, and ``a.x = 1`` gives a.x.

        ``setattr(a, name, 1)`` gives ``a.*``.
        """
        found = set()
        for node in ast.walk(self.node):
            if isinstance(node, ast.Global):
                found.update(node.names)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                found.add(syntax.dotted(node))
            elif (
                isinstance(node, ast.Call)
                and syntax.dotted(node.func) == "setattr"
                and node.args[1:]
            ):
                name = node.args[1].value if isinstance(node.args[1], ast.Constant) else "*"
                found.add(f"{syntax.dotted(node.args[0])}.{name!s}")
        return found

    def makes_names(self, text: bytes) -> bool:
        """Whether the module gets names, or submodules, that none of its statements shows."""
        if self._makes_names is None:
            self._makes_names = self._may_make_names(text)
        return self._makes_names

    def _may_make_names(self, text: bytes) -> bool:
        changed = {*self.bindings, *(owner for owner, _ in self.calls)}
        return not changed.isdisjoint(("__getattr__", "__path__")) or bool(
            _MAY_MAKE_NAMES.search(text) and self._reaches_own_names()
        )

    def _reaches_own_names(self) -> bool:
        in_body = {id(e) for each in self.statements for e in syntax.in_scope(each.statement)}
        for parent in ast.walk(self.node):
            for node in ast.iter_child_nodes(parent):
                name = syntax.dotted(node.func) if isinstance(node, ast.Call) else ""
                is_table = name == "globals" or (name in ("vars", "locals") and id(node) in in_body)
                if is_table and not getattr(node, "args", ()) and not _only_reads(parent):
                    return True
                if (name == "exec" and id(node) in in_body) or name.endswith("._convert_"):
                    return True
                if isinstance(node, ast.Subscript) and syntax.dotted(node.value).endswith(
                    "modules"
                ):
                    if syntax.dotted(node.slice) == "__name__" and not _only_reads(parent):
                        return True
                if isinstance(parent, ast.ClassDef) and syntax.dotted(node).endswith("global_enum"):
                    return True
        return False


def _only_reads(user: Any) -> bool:
    if isinstance(user, ast.Subscript):
        return isinstance(user.ctx, ast.Load)
    if isinstance(user, ast.Call):
        return syntax.dotted(user.func) in ("getattr", "hasattr", "dir", "eval", "list", "sorted")
    return isinstance(user, ast.Compare) or getattr(user, "attr", "") in _READING


def _statements(
    block: list[Any], is_sure: bool, is_tried: bool, is_for_types: bool
) -> Iterator[Binding]:
    for node in block:
        if isinstance(node, ast.If):
            test = (
                ast.unparse(node.test)
                if isinstance(node.test, ast.Compare)
                else syntax.dotted(node.test)
            )
            is_typing = test.endswith("TYPE_CHECKING")
            yield Binding(node.test, False, is_tried, is_for_types)
            yield from _statements(node.orelse, False, is_tried, is_for_types)
            if test != "__name__ == '__main__'":
                yield from _statements(node.body, False, is_tried, is_for_types or is_typing)
        elif hasattr(node, "handlers"):
            for handler in node.handlers:
                yield from _statements(handler.body, False, is_tried, is_for_types)
            yield from _statements(node.body + node.orelse, False, True, is_for_types)
            yield from _statements(node.finalbody, is_sure, is_tried, is_for_types)
        elif isinstance(node, syntax.DEFINITIONS) or not (
            hasattr(node, "body") or hasattr(node, "cases")
        ):
            yield Binding(node, is_sure, is_tried, is_for_types)
        else:  # the head of a loop, a `with` or a `match` may bind names too
            parts = list(ast.iter_child_nodes(node))
            parts += (e for each in getattr(node, "cases", ()) for e in ast.iter_child_nodes(each))
            parts = [each for each in parts if not isinstance(each, ast.match_case)]
            yield from _statements(
                parts, False, is_tried or isinstance(node, ast.With), is_for_types
            )
