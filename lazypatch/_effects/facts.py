"""What a lock file records of upstream. Only ``lazypatch check`` loads this file."""

import ast
import inspect
from inspect import Parameter, Signature
from typing import Any

from lazypatch._slots.lookalike import is_literal
from lazypatch._text import syntax
from lazypatch._text.fingerprint import fingerprints


class _Elided:
    """For a default whose repr may differ from run to run."""

    def __repr__(self) -> str:
        return "..."


def written(signature: Signature, skipped: int = 0) -> str:
    """A signature without annotations, which say nothing about the calls that work."""

    def bare(parameter: Parameter) -> Parameter:
        is_kept = parameter.default is parameter.empty or is_literal(parameter.default)
        default = parameter.default if is_kept else _Elided()
        return Parameter(parameter.name, parameter.kind, default=default)

    return str(
        Signature(
            list(map(bare, signature.parameters.values()))[skipped:], __validate_parameters__=False
        )
    )


def from_source(upstream: bytes | None, edited: bytes | None, path: list[str]) -> dict[str, str]:
    """The facts of a definition, with nothing run. Its callers see the edited signature."""
    if upstream is None:
        return {}
    try:
        statements = syntax.definition(syntax.parse_shared(upstream), path)
        nodes = syntax.definition(syntax.parse_shared(edited), path) if edited and path else []
    except SyntaxError:  # a fork may be there because the original does not compile
        return {}
    facts = {"fingerprint": fingerprints(statements)[0]} if statements or not path else {}
    is_class = bool(nodes) and isinstance(nodes[0], ast.ClassDef)
    for node in syntax.definition(nodes[0], ["__init__"]) if is_class else nodes:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            if not any(syntax.dotted(each).endswith("overload") for each in node.decorator_list):
                facts.setdefault("signature", written(_signature(node.args), skipped=is_class))
    return facts


def _signature(arguments: ast.arguments) -> Signature:
    """That of a function with the same parameters, and only literals as their defaults."""

    def literal(node: Any) -> Any:
        return node if node is None or isinstance(node, ast.Constant) else ast.Constant(...)

    bare = ast.parse(f"def function({ast.unparse(arguments)}): pass")
    for node in ast.walk(bare):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.arguments):
            node.defaults = list(map(literal, node.defaults))
            node.kw_defaults = list(map(literal, node.kw_defaults))
    names: dict[str, Any] = {}
    exec(ast.unparse(bare), names)
    return inspect.signature(names["function"])
