"""Parsing a text, and questions about its syntax tree: above all, which statements bind a name.

This works on the built-in ``_ast``. ``ast`` imports other modules, and any of them may be the one
that is being patched, and so be only half run.
"""

import _ast
import _warnings
import sys

from lazypatch._hints import Any, Iterator

DEFINITIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
_OWN_SCOPES = (*DEFINITIONS, _ast.Lambda, _ast.comprehension)
# Parsing can warn, for example of a bad escape sequence. The module's own import has done that
# already, so we parse under a file name of our own, with a filter that silences that name.
_FILE = "<lazypatch>"
_QUIET = ("ignore", None, Warning, _FILE, 0)

_parsed: "dict[tuple[type, str | bytes], Any]" = {}  # the latest trees, oldest first
room = 0  # for how many bytes of source they are kept; `lazypatch check` comes back to its files


def parse(source: "str | bytes", file: str) -> "Any":
    """A new tree, which the caller may change."""
    return compile(source, file, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)


def parse_shared(source: "str | bytes") -> "Any":
    """Neighbouring patches are often on one module, so the last tree is kept."""
    if (tree := _parsed.get((type(source), source))) is None:
        tree, size = compile_quietly(source, _ast.PyCF_ONLY_AST), 0
        for older in reversed(list(_parsed)):
            if (size := size + len(older[1]) + 1) > room:
                _parsed.pop(older, None)
        _parsed[type(source), source] = tree
    return tree


def compile_quietly(source: "Any", flags: int = 0) -> "Any":
    options: dict[str, Any] = {"module": _FILE} if sys.version_info >= (3, 15) else {}
    filters = _warning_filters()
    filters.insert(0, _QUIET)
    try:
        return compile(source, _FILE, "exec", flags, dont_inherit=True, **options)
    finally:
        filters.remove(_QUIET)


def compiles(text: bytes) -> bool:
    try:
        compile_quietly(text)
    except (SyntaxError, ValueError):
        return False
    return True


def _warning_filters() -> "list[object]":
    """The list that is in force. From 3.14 on, each context can have its own."""
    warnings: Any = sys.modules.get("warnings")
    filters: list[object] = getattr(warnings, "filters", _warnings.filters)
    is_whole = hasattr(warnings, "filters") and hasattr(warnings, "_get_filters")
    return warnings._get_filters() if is_whole else filters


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


def bound_names(statement: "Any") -> "set[str]":
    """The names that the statement, or one inside it, binds in the scope where it stands."""
    names = set()
    for node in in_scope(statement):
        if isinstance(node, _ast.Name):
            if isinstance(node.ctx, _ast.Store):
                names.add(node.id)
        elif isinstance(node, _ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (*DEFINITIONS, _ast.MatchAs, _ast.MatchStar)) and node.name:
            names.add(node.name)
    return names


def simple_statements(scope: "Any", handlers_first: bool = False) -> "Iterator[Any]":
    """The definitions and simple statements that run in this scope, inside an ``if`` too."""
    pending = list(reversed(getattr(scope, "body", ())))
    while pending:
        node = pending.pop()
        if isinstance(node, DEFINITIONS) or not (hasattr(node, "body") or hasattr(node, "cases")):
            yield node
        else:
            blocks = (_ast.stmt, _ast.excepthandler, _ast.match_case)
            inner = [child for child in children(node) if isinstance(child, blocks)]
            if handlers_first:
                inner.sort(key=lambda child: not isinstance(child, _ast.excepthandler))
            pending += reversed(inner)


def declared_global(nodes: "list[Any]") -> "set[str]":
    return {name for node in nodes if isinstance(node, _ast.Global) for name in node.names}


def global_statements(tree: "Any") -> "Iterator[Any]":
    """The module's simple statements, and those in its functions that bind a ``global`` name.

    Of two that bind one name, the later is the likelier to have counted. So an ``except`` block,
    which runs only if its ``try`` fails, comes before that.
    """
    scopes = [tree]
    for scope in scopes:
        statements = list(simple_statements(scope, handlers_first=True))
        scopes += (node for node in statements if isinstance(node, DEFINITIONS))
        shared = declared_global(statements)
        for node in statements:
            if scope is tree or (shared and not shared.isdisjoint(bound_names(node))):
                yield node


def bindings(tree: "Any", path: "list[str]") -> "list[Any]":
    """Every statement that binds a qualified name: overloads, setters, each branch of an ``if``."""
    found = [tree] if tree else []
    for name in path:
        if name != "<locals>":
            found = [node for scope in found for node in bindings_in(scope).get(name, ())]
    return found


def bindings_in(scope: "Any") -> "dict[str, list[Any]]":
    """The statements that bind each name. The node keeps them, for the next of many targets."""
    if "by_name" not in vars(scope):
        by_name: dict[str, list[Any]] = {}
        for node in simple_statements(scope):
            for name in bound_names(node):
                by_name.setdefault(name, []).append(node)
        scope.by_name = by_name
    return scope.by_name  # type: ignore[no-any-return]


def lines_of(statement: "Any") -> range:
    """Those that it takes up, with its decorators, counted from 0."""
    first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
    return range(first - 1, statement.end_lineno)


def definition(tree: "Any", path: "list[str]") -> "list[Any]":
    """The statements that define a qualified name, or with an empty path all of the module's.

    An import only fetches a name. ``edit``, ``expect=`` and ``fingerprint()`` all go by this.
    """
    if not path:
        return list(tree.body)
    found = bindings(tree, path)
    return [node for node in found if not isinstance(node, (_ast.Import, _ast.ImportFrom))]


def definitions_behind(tree: "Any", path: "list[str]") -> "list[list[Any]]":
    """The name's own definition, and then those of the names from which it is assigned.

    After ``run = _slow``, ``fingerprint()`` gives that of ``_slow``, which is what runs.
    """
    paths = [path]
    for each in paths:  # the list grows
        assigned = [getattr(node, "value", None) for node in definition(tree, each)]
        for node in (node for value in assigned if value and each for node in descendants(value)):
            if isinstance(node, (_ast.Name, _ast.Attribute)):
                named = dotted(node).split(".")
                paths += [one for one in (each[:-1] + named, named) if one not in paths]
    return [found for each in paths if (found := definition(tree, each))]


def dotted(node: "Any") -> str:
    """``"a.b"`` for the expression ``a.b``. What is no name is written as a question mark."""
    if isinstance(node, _ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return str(getattr(node, "id", "?"))


def descendants(node: "Any") -> "Iterator[Any]":
    """This node and all inside it."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(children(node))
