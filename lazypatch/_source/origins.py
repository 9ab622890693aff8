"""What a module's source says about where its names got their values. A file is parsed once."""

import _ast
import os
import sys

from lazypatch._cpython import absolute_name, namespace
from lazypatch._source import reading, syntax

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_WORD_LISTS = 64
_WORD_BREAKS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256)
)


class _Summary:
    """What is kept of a file's syntax tree."""

    def __init__(self, tree: "Any") -> None:
        # Each is (dots, module, name) for an import, or (None, "a.b", name) for `a.b.name`.
        self.fetched: dict[str, list[tuple[int | None, str, str]]] = {}
        self.star_imports: list[tuple[int, str]] = []
        self.created: dict[str, bool] = {}  # whether each statement that binds it makes an object
        for statement in () if tree is None else syntax.global_statements(tree):
            value = getattr(statement, "value", None)
            fetches = (type(None), _ast.Name, _ast.Attribute, _ast.Subscript)
            creates = isinstance(statement, syntax.DEFINITIONS) or not isinstance(value, fetches)
            for name in syntax.bound_names(statement):
                self.created[name] = creates and self.created.get(name, True)
                if isinstance(value, (_ast.Name, _ast.Attribute)):
                    path, _, last = _dotted(value).rpartition(".")
                    self.fetched.setdefault(name, []).append((None, path, last))
            for alias in statement.names if isinstance(statement, _ast.ImportFrom) else ():
                place = statement.level, statement.module or ""
                if alias.name == "*":
                    self.star_imports.append(place)
                else:
                    fetched = self.fetched.setdefault(alias.asname or alias.name, [])
                    fetched.append((*place, alias.name))


# Both by the file's path, time, size and edited text.
_summaries: "dict[tuple[object, ...], _Summary]" = {}
_words: "dict[tuple[object, ...], set[str]]" = {}


def creates(names: "dict[str, Any]", name: str) -> bool:
    """Whether the module with these globals makes the object that it calls ``name``.

    ``def f()`` and ``f = {}`` make an object. ``from m import f`` and ``f = m.f`` only fetch one.
    """
    return _summary(names, asks_loader=True).created.get(name, False)


def imports(module: object, name: str) -> bool:
    """Whether the module has a ``from ... import`` for the name, if only inside a ``try``."""
    summary = _summary(namespace(module), asks_loader=False)
    if name not in summary.created:
        return bool(summary.star_imports)
    return any(dots is not None for dots, _, _ in summary.fetched.get(name, ()))


def origins_of(module: object, name: str) -> "list[tuple[object, str]]":
    """The modules and names from which the value may have been taken, the likeliest first."""
    names = namespace(module)
    summary = _summary(names, asks_loader=False)
    ways = summary.fetched.get(name, [])
    if name not in summary.created:
        ways = [(*place, name) for place in summary.star_imports]
    found: list[tuple[object, str]] = []
    for dots, path, last in reversed(ways):
        if dots is not None:
            found.append((sys.modules.get(absolute_name(path, dots, names)), last))
        elif not path:
            found.append((module if last in names else sys.modules["builtins"], last))
        else:
            holder = module
            for part in path.split("."):
                holder = namespace(holder).get(part)
            found.append((holder, last))
    return found


def mentions(module: object, words: "set[str]", but: str) -> bool:
    """Whether the module's text has any of these words, other than ``but``. It is not parsed."""
    if words == {but}:
        return False
    key = _key(namespace(module))
    found = _words.get(key)
    if found is None:
        text = reading.file_of(namespace(module)) or b""
        found = set(text.translate(_WORD_BREAKS).decode(errors="replace").split())
        if len(_words) >= _MOST_WORD_LISTS:
            _words.clear()
        _words[key] = found
    fewer, more = sorted((found, words), key=len)
    return any(word in more and word != but for word in fewer)


def _summary(names: "dict[str, Any]", asks_loader: bool) -> _Summary:
    key = _key(names)
    if not key:  # it is in a zip, say, or has no source at all
        return _Summary(reading.tree_of(names, asks_loader))
    if key not in _summaries:
        _summaries[key] = _Summary(reading.tree_of(names, asks_loader))
    return _summaries[key]


def _key(names: "dict[str, Any]") -> "tuple[object, ...]":
    try:
        status = os.stat(names["__file__"])
    except (KeyError, OSError, TypeError, ValueError):
        return ()
    file = names["__file__"]
    return file, status.st_mtime_ns, status.st_size, reading.edited_texts.get(file)


def _dotted(node: "Any") -> str:
    if isinstance(node, _ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return str(getattr(node, "id", "?"))
