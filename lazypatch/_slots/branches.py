"""Which statements of a module's body have run, as far as its text and its globals tell.

A module often has two ways to one name::

    if sys.version_info >= (3, 12):     try:
        from m import f                     from m import f
    else:                               except ImportError:
        from m import g as f                from m import g as f

Each statement gets the conditions under which it runs, and these are worked out once more. Only
plain data is looked at, so no user code runs. A test that calls anything but ``hasattr`` has
no answer.
"""

import _ast
import sys

from lazypatch._cpython import ModuleType, absolute_name, namespace
from lazypatch._hints import Any, Iterator, TypeAlias
from lazypatch._raw import is_literal
from lazypatch._text import syntax

# Each has the test of an `if` or the block of a `try`, and whether that must have come out well.
Conditions: TypeAlias = "tuple[tuple[Any, bool], ...]"
UNKNOWN: "Conditions" = ((None, True),)

_COMPARISONS: "dict[type, Any]" = {
    _ast.Lt: lambda one, other: one < other,
    _ast.LtE: lambda one, other: one <= other,
    _ast.Gt: lambda one, other: one > other,
    _ast.GtE: lambda one, other: one >= other,
    _ast.Eq: lambda one, other: one == other,
    _ast.NotEq: lambda one, other: one != other,
    _ast.Is: lambda one, other: one is other,
    _ast.IsNot: lambda one, other: one is not other,
}


def conditions_in(tree: "Any", bound: "dict[Any, set[str]]") -> "dict[Any, Conditions]":
    """By statement, apart from those in loops, functions and the like.

    ``bound`` has the globals that each statement binds. A flag that may have changed since its test
    tells nothing.
    """
    in_body, last_bound = set(syntax.simple_statements(tree)), dict[str, int]()
    for statement, names in bound.items():
        line = statement.lineno if statement in in_body else sys.maxsize
        last_bound.update((name, max(line, last_bound.get(name, 0))) for name in names)

    def walk(block: "list[Any]", given: "Conditions") -> "Iterator[tuple[Any, Conditions]]":
        for node in block:
            if isinstance(node, _ast.If):
                names = (each.id for each in syntax.descendants(node.test) if hasattr(each, "id"))
                is_steady = all(last_bound.get(name, 0) < node.lineno for name in names)
                test = node.test if is_steady else None
                yield from walk(node.body, (*given, (test, True)))
                yield from walk(node.orelse, (*given, (test, False)))
            elif isinstance(node, _ast.Try):
                yield from walk(node.body + node.orelse, (*given, (node.body, True)))
                for handler in node.handlers:
                    yield from walk(handler.body, (*given, (node.body, False)))
            else:
                yield node, given

    return dict(walk(getattr(tree, "body", []), ()))


def has_run(given: "Conditions", names: "dict[str, Any]") -> "bool | None":
    """For the module with these globals. None if there is no telling."""
    answer: bool | None = True
    for test, needed in given:
        try:
            if type(test) is list:
                outcome = all(_works(statement, names) for statement in test)
            else:
                outcome = bool(_value(test, names))
        except (LookupError, TypeError):
            answer = None
        else:
            if outcome != needed:
                return False
    return answer


def _works(statement: "Any", names: "dict[str, Any]") -> bool:
    """Whether it runs without an error. Raises LookupError if there is no telling."""
    if isinstance(statement, _ast.Import):
        return all(sys.modules.get(alias.name) is not None for alias in statement.names)
    if isinstance(statement, _ast.ImportFrom):
        module = sys.modules.get(absolute_name(statement.module or "", statement.level, names))
        wanted = [alias.name for alias in statement.names if alias.name != "*"]
        return module is not None and all(_has(module, name) for name in wanted)
    value = statement.value if isinstance(statement, _ast.Assign) else None
    if isinstance(value, _ast.Attribute):
        return _has(_value(value.value, names), value.attr)
    _value(value, names)
    return True


def _has(module: object, name: str) -> bool:
    held = namespace(module)
    if name not in held and (type(module) is not ModuleType or "__getattr__" in held):
        raise LookupError
    return name in held


def _value(node: "Any", names: "dict[str, Any]") -> "Any":
    """Raises LookupError if there is no telling."""
    if isinstance(node, _ast.Constant):
        return node.value
    if isinstance(node, (_ast.Name, _ast.Attribute)):
        first, *rest = syntax.dotted(node).split(".")
        value = names[first]
        for name in rest:
            value = namespace(value)[name]
        if is_literal(value) or value is sys.version_info or type(value) is ModuleType:
            return value
    elif isinstance(node, _ast.Tuple):
        return tuple(_value(each, names) for each in node.elts)
    elif isinstance(node, _ast.Subscript):
        return _value(node.value, names)[_value(node.slice, names)]
    elif isinstance(node, _ast.Slice):
        return slice(*(e and _value(e, names) for e in (node.lower, node.upper, node.step)))
    elif isinstance(node, _ast.UnaryOp) and isinstance(node.op, _ast.Not):
        return not _value(node.operand, names)
    elif isinstance(node, _ast.BoolOp):
        for each in node.values:
            if bool(value := _value(each, names)) is isinstance(node.op, _ast.Or):
                break
        return value
    elif isinstance(node, _ast.Call) and syntax.dotted(node.func) == "hasattr":
        return _has(*(_value(each, names) for each in node.args))
    elif isinstance(node, _ast.Compare):
        values = [_value(each, names) for each in (node.left, *node.comparators)]
        return all(_COMPARISONS[type(op)](*values[i : i + 2]) for i, op in enumerate(node.ops))
    raise LookupError
