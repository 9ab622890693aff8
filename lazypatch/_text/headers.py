"""How a definition is called, as its source says: what kind of thing it is, and its parameters."""

import ast
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from lazypatch._raw import is_literal
from lazypatch._text import syntax
from lazypatch._text.names import (
    Builtin,
    Definition,
    Generated,
    Meaning,
    Names,
    dataclass_options,
    last_name,
)

_DECORATORS = {
    "staticmethod": "static method",
    "classmethod": "class method",
    "property": "property",
    "cached_property": "cached property",
    "contextmanager": "context manager",
    "asynccontextmanager": "async context manager",
}
_FUNCTIONS = ("function", "generator function", "coroutine function", "async generator function")


class Elided:
    """A default that is no literal. Its repr could differ from run to run; its ``text`` cannot."""

    def __init__(self, text: str = "") -> None:
        self.text = text

    def __repr__(self) -> str:
        return "..."


class Header(NamedTuple):
    kinds: tuple[str, ...]  # such as ("class method", "coroutine function")
    signature: Signature | None = None


def header_of(names: Names, meaning: Meaning) -> Header | None:
    if isinstance(meaning, Generated):
        return Header(("function",), _of_dataclass(names, meaning.owner))
    if not isinstance(meaning, Definition):
        return None
    if meaning.is_class:
        return Header(("class",), _of_class(names, meaning))
    node = meaning.value if isinstance(meaning.value, ast.Lambda) else meaning.node
    if not hasattr(node, "args"):
        return None
    body = node.body if isinstance(node.body, list) else [node.body]
    inside = (each for statement in body for each in syntax.in_scope(statement))
    yields = any(isinstance(each, (ast.Yield, ast.YieldFrom)) for each in inside)
    decorators = map(last_name, getattr(node, "decorator_list", ()))
    kinds = [_DECORATORS[each] for each in decorators if each in _DECORATORS]
    kinds.append(_FUNCTIONS[yields + 2 * isinstance(node, ast.AsyncFunctionDef)])
    return Header(tuple(kinds), _of_function(names, meaning, node.args))


def signature_in(text: str) -> Signature:
    """The reverse of ``str()``. Raises SyntaxError."""
    definition: Any = ast.parse(f"def _{text}: pass").body[0]
    return _of_function(None, None, definition.args)


def unchecked_signature(parameters: list[Parameter]) -> Signature:
    return Signature(parameters, __validate_parameters__=False)


def _of_function(names: Names | None, place: Definition | None, takes: ast.arguments) -> Signature:
    kinds: list[Any] = [Parameter.POSITIONAL_ONLY] * len(takes.posonlyargs)
    kinds += [Parameter.POSITIONAL_OR_KEYWORD] * len(takes.args)
    defaults = [None] * (len(kinds) - len(takes.defaults)) + takes.defaults
    rows: list[Any] = list(zip(takes.posonlyargs + takes.args, kinds, defaults, strict=True))
    rows.append((takes.vararg, Parameter.VAR_POSITIONAL, None))
    rows += (
        (e, Parameter.KEYWORD_ONLY, default)
        for e, default in zip(takes.kwonlyargs, takes.kw_defaults, strict=True)
    )
    rows.append((takes.kwarg, Parameter.VAR_KEYWORD, None))
    return unchecked_signature(
        [
            Parameter(e.arg, kind, default=_default(names, place, node))
            for e, kind, node in rows
            if e
        ]
    )


def _default(names: Names | None, place: Definition | None, node: Any) -> object:
    """A constant's name stands for its value, so that a change of that shows too."""
    if node is None:
        return Parameter.empty
    if names and place and isinstance(node, (ast.Name, ast.Attribute)):
        found = names.evaluate(node, place)
        if len(found) == 1 and isinstance(constant := found[0], Definition):
            # Another package may be absent, or at another release, where the lock file is read.
            is_own = constant.module.name.split(".")[0] == place.module.name.split(".")[0]
            is_member = constant.owner is not None and constant.owner.node.bases  # as of an enum
            if is_own and not is_member and constant.value and len(constant.statements) == 1:
                value = _default(names, constant, constant.value)
                is_plain = not isinstance(value, Elided) or not isinstance(constant.value, ast.Call)
                return value if is_plain else Elided(ast.unparse(node))
    try:
        value = ast.literal_eval(node)
    except (TypeError, ValueError, RecursionError):
        value = ...
    return value if is_literal(value) else Elided(ast.unparse(node))


def _of_class(names: Names, cls: Definition) -> Signature | None:
    for method in ("__init__", "__new__"):
        found = names.attribute(cls, method)
        if not isinstance(found[0], Builtin):
            header = header_of(names, found[0])
            takes = header and header.signature
            return takes and unchecked_signature(list(takes.parameters.values())[1:])
    is_plain = all(isinstance(each, Definition) for each in names.lineage(cls))
    return Signature() if is_plain else None


def _of_dataclass(names: Names, cls: Definition) -> Signature | None:
    fields: dict[str, Parameter | None] = {}
    for each in reversed(names.lineage(cls)):
        if not isinstance(each, (Definition, Builtin)):
            return None
        if isinstance(each, Builtin) or (options := dataclass_options(each.node)) is None:
            continue
        is_by_name = options.get("kw_only", False)
        for node in syntax.simple_statements(each.node):
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                name, annotation = node.target.id, ast.unparse(node.annotation).partition("[")[0]
                is_by_name = is_by_name or annotation.endswith("KW_ONLY")
                place = Definition(each.module, (*each.path, name), node, each)
                is_field = not annotation.endswith(("ClassVar", "KW_ONLY"))
                fields[name] = (
                    _field(names, place, is_by_name, fields.get(name)) if is_field else None
                )
    parameters = sorted(filter(None, fields.values()), key=lambda each: each.kind)
    return unchecked_signature([Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *parameters])


def _field(
    names: Names, place: Definition, is_by_name: object, inherited: Parameter | None
) -> Parameter | None:
    value = place.node.value
    if isinstance(value, ast.Call) and last_name(value) == "field":
        options = {each.arg: each.value for each in value.keywords}
        if getattr(options.get("init"), "value", True) is False:
            return None
        is_by_name = getattr(options.get("kw_only"), "value", is_by_name)
        factory = options.get("default_factory")
        default = (
            Elided(f"{ast.unparse(factory)}()")
            if factory
            else _default(names, place, options.get("default"))
        )
    else:
        default = inherited.default if inherited and not value else _default(names, place, value)
    kind = Parameter.KEYWORD_ONLY if is_by_name else Parameter.POSITIONAL_OR_KEYWORD
    return Parameter(place.path[-1], kind, default=default)
