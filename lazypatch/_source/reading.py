"""From a module to its syntax tree."""

import _ast
import _io
import sys

from lazypatch import _cpython
from lazypatch._cpython import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Parsing can warn, for example of a bad escape sequence. The module's own import has done that
# already, so we parse under a file name of our own, with a filter that silences that name.
_FILE = "<lazypatch>"
_QUIET = ("ignore", None, Warning, _FILE, 0)

_last_parsed: "list[tuple[object, Any]]" = [(None, None)]  # the source, and its tree


def parse(source: "str | bytes", file: str) -> "Any":
    """A new tree, which the caller may change."""
    if sys.version_info >= (3, 15) and file is _FILE:
        return compile(source, file, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True, module=file)
    return compile(source, file, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)


def _parse_shared(source: "str | bytes") -> "Any":
    """Neighbouring patches are often on one module, so the last tree is kept."""
    known, tree = _last_parsed[0]
    if type(known) is not type(source) or known != source:
        filters = _cpython.warning_filters()
        filters.insert(0, _QUIET)
        try:
            tree = parse(source, _FILE)
        finally:
            filters.remove(_QUIET)
        _last_parsed[0] = source, tree
    return tree


def tree_of(names: "dict[str, Any]", asks_loader: bool = True) -> "Any":
    """The syntax tree of the module with these globals, or None if its source cannot be had.

    The tree is shared, and must not be changed. A loader can supply source that is not in a plain
    file, but may be user code; ``asks_loader=False`` does without.
    """
    try:
        source: str | bytes | None = file_of(names)
        if source is None and asks_loader:
            source = names["__loader__"].get_source(namespace(names.get("__spec__")).get("name"))
        return None if source is None else _parse_shared(source)
    except (AttributeError, ImportError, KeyError, OSError, SyntaxError, ValueError):
        return None


def file_of(names: "dict[str, Any]") -> "bytes | None":
    """The source of the module with these globals, if that is in a plain file."""
    file = names.get("__file__")
    if not isinstance(file, str) or file.endswith((".pyc", ".so", ".pyd")):
        return None
    try:
        with _io.open_code(file) as stream:
            return stream.read()
    except (OSError, ValueError):  # inside a zip, say
        return None
