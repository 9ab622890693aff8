"""What a module's source says about where its names got their values. A file is parsed once."""

import _ast
import os
import sys

from lazypatch import _source
from lazypatch._cpython import absolute_name, is_module, namespace
from lazypatch._hints import Any, Callable, TypeAlias
from lazypatch._slots import ModuleSlot, Slot, branches
from lazypatch._text import syntax

# How a name may have got its value: (dots, module, name) for an import, or (None, "a.b", name) for
# `a.b.name`. Last come the conditions of that statement.
Way: TypeAlias = "tuple[int | None, str, str, branches.Conditions]"


class _Summary:
    """What is kept of a file's syntax tree."""

    def __init__(self, tree: "Any") -> None:
        self.fetched: dict[str, list[Way]] = {}
        self.star_imports: list[Way] = []
        self.created: dict[str, bool] = {}  # whether each statement that binds it makes an object
        statements = () if tree is None else syntax.global_statements(tree)
        bound = {statement: syntax.bound_names(statement) for statement in statements}
        conditions = branches.conditions_in(tree, bound)
        for statement, names in bound.items():
            given = conditions.get(statement, branches.UNKNOWN)
            value = getattr(statement, "value", None)
            fetches = (type(None), _ast.Name, _ast.Attribute, _ast.Subscript)
            creates = isinstance(statement, syntax.DEFINITIONS) or not isinstance(value, fetches)
            creates |= isinstance(value, _ast.Name) and self.created.get(value.id, False)
            for name in names:
                self.created[name] = creates and self.created.get(name, True)
                if isinstance(value, (_ast.Name, _ast.Attribute)):
                    path, _, last = syntax.dotted(value).rpartition(".")
                    self.fetched.setdefault(name, []).append((None, path, last, given))
            for alias in statement.names if isinstance(statement, _ast.ImportFrom) else ():
                way = statement.level, statement.module or "", alias.name, given
                if alias.name == "*":
                    self.star_imports.append(way)
                else:
                    self.fetched.setdefault(alias.asname or alias.name, []).append(way)


# By the file's path, time, size and edited text.
_summaries: "dict[tuple[object, ...], _Summary]" = {}
_renames: "dict[tuple[object, ...], dict[str, set[str]]]" = {}
_SPACES = str.maketrans(",();#", "     ")


def creates(names: "dict[str, Any]", name: str) -> bool:
    """Whether the module with these globals makes the object that it calls ``name``.

    ``def f()`` and ``f = {}`` make an object, and ``g = f`` after them counts too.
    ``from m import f`` and ``f = m.f`` only fetch one.
    """
    return _summary(names, asks_loader=True).created.get(name, False)


def imports(module: object, name: str) -> bool:
    """Whether the module has a ``from ... import`` for the name, if only inside a ``try``."""
    summary = _summary(namespace(module), asks_loader=False)
    if name not in summary.created:
        return bool(summary.star_imports)
    return any(dots is not None for dots, *_ in summary.fetched.get(name, ()))


def origins_of(module: object, name: str) -> "list[tuple[object, str]]":
    """The modules and names from which the value may have been taken, the likeliest first."""
    return [_follow(module, way) for way in _ways(module, name)]


def _ways(module: object, name: str) -> "list[Way]":
    summary = _summary(namespace(module), asks_loader=False)
    if name in summary.created:
        return summary.fetched.get(name, [])[::-1]
    return [  # none of them is sure to bring the name
        (dots, path, name, given + branches.UNKNOWN)
        for dots, path, _, given in reversed(summary.star_imports)
    ]


def _follow(module: object, way: "Way") -> "tuple[object, str]":
    names, (dots, path, last, _) = namespace(module), way
    if dots is not None:
        return sys.modules.get(absolute_name(path, dots, names)), last
    if not path:
        return module if last in names else sys.modules["builtins"], last
    for part in path.split("."):
        module = namespace(module).get(part)
    return module, last


def chain_of_imports(slot: Slot) -> "list[Slot]":
    """The names in other modules from which this one has its value, the nearest first."""

    def step(module: object, name: str) -> "list[tuple[object, str]]":
        return [each for each in origins_of(module, name) if each[0] is not module]

    return _chain(slot, step)


def origins_in(home: object, slot: Slot) -> "list[str]":
    """That module's names from which this one may have its value.

    On the way there, it also follows a module's ``g = f``. Where there is no telling which branch
    has run, the text leaves a choice. A name that is spelt the same is then taken to be the one: a
    module turns to the other name when ``home`` lacks this one, and here it does not.
    """
    chain = _chain(slot, lambda owner, name: [] if owner is home else _last_origins(owner, name))
    names = [each.name for each in chain if each.owner() is home]
    return [slot.name] if slot.name in names else names


def _last_origins(module: object, name: str) -> "list[tuple[object, str]]":
    """As ``origins_of``, less the statements that have not run, or that a later one has outdone."""
    ways, possible = _ways(module, name), []
    for way in ways:
        if (has_run := branches.has_run(way[3], namespace(module))) is not False:
            possible.append(way)
        if has_run:
            break
    return [_follow(module, way) for way in possible or ways]  # a `try` may have failed halfway


def is_renamed(slot: Slot) -> bool:
    """Whether its module has the value from a name that is spelt otherwise. Parses few files."""
    text, name = _source.file_of(namespace(slot.owner())) or b"", slot.name.encode()
    if not any(sign % name in text for sign in (b"as %s", b"%s =", b"%s=", b"%s:")):
        return False
    return any(other != slot.name for _, other in origins_of(slot.owner(), slot.name))


def _chain(slot: Slot, step: "Callable[[object, str], list[tuple[object, str]]]") -> "list[Slot]":
    chain = [slot]
    for each in chain:  # the list grows
        for module, name in step(each.owner(), each.name):
            if is_module(module):
                origin = ModuleSlot(module, name)
                chain += [origin] * (not any(map(origin.is_same, chain)))
    return chain[1:]


def renames(module: object) -> "dict[str, set[str]]":
    """The words before each ``as`` in the module's text, by the word after it. Parses nothing."""
    key = _key(namespace(module))
    if key not in _renames:
        found: dict[str, set[str]] = {}
        parts = (_source.file_of(namespace(module)) or b"").decode(errors="replace").split(" as ")
        for before, after in zip(parts, parts[1:], strict=False):  # noqa: RUF007
            old, new = (
                before[-100:].translate(_SPACES).split(),
                after[:100].translate(_SPACES).split(),
            )
            found.setdefault("".join(new[:1]), set()).update(old[-1:])
        _renames[key] = found
    return _renames[key]


def _summary(names: "dict[str, Any]", asks_loader: bool) -> _Summary:
    key = _key(names)
    if not key:  # it is in a zip, say, or has no source at all
        return _Summary(_source.tree_of(names, asks_loader))
    if key not in _summaries:
        _summaries[key] = _Summary(_source.tree_of(names, asks_loader))
    return _summaries[key]


def _key(names: "dict[str, Any]") -> "tuple[object, ...]":
    try:
        status = os.stat(names["__file__"])
    except (KeyError, OSError, TypeError, ValueError):
        return ()
    file = names["__file__"]
    return file, status.st_mtime_ns, status.st_size, _source.edited_texts.get(file)
