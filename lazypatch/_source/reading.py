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
edited_texts: "dict[str, bytes]" = {}  # what a file stands for while it is edited; see `showing`


def parse(source: "str | bytes", file: str) -> "Any":
    """A new tree, which the caller may change."""
    return compile(source, file, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)


def parse_shared(source: "str | bytes") -> "Any":
    """Neighbouring patches are often on one module, so the last tree is kept."""
    known, tree = _last_parsed[0]
    if type(known) is not type(source) or known != source:
        tree = compile_quietly(source, _ast.PyCF_ONLY_AST)
        _last_parsed[0] = source, tree
    return tree


def compile_quietly(source: "str | bytes", flags: int = 0) -> "Any":
    options: dict[str, Any] = {"module": _FILE} if sys.version_info >= (3, 15) else {}
    filters = _cpython.warning_filters()
    filters.insert(0, _QUIET)
    try:
        return compile(source, _FILE, "exec", flags, dont_inherit=True, **options)
    finally:
        filters.remove(_QUIET)


def tree_of(names: "dict[str, Any]", asks_loader: bool = True, is_upstream: bool = False) -> "Any":
    """The syntax tree of the module with these globals, or None if its source cannot be had.

    The tree is shared, and must not be changed. A loader can supply source that is not in a plain
    file, but may be user code; ``asks_loader=False`` does without.
    """
    try:
        source: str | bytes | None = file_of(names, is_upstream)
        if source is None and asks_loader:
            source = names["__loader__"].get_source(namespace(names.get("__spec__")).get("name"))
        return None if source is None else parse_shared(source)
    except (AttributeError, ImportError, KeyError, OSError, SyntaxError, ValueError):
        return None


def file_of(names: "dict[str, Any]", is_upstream: bool = False) -> "bytes | None":
    """The source of the module with these globals, if that is in a plain file, or is edited."""
    file = names.get("__file__")
    if not isinstance(file, str) or file.endswith((".pyc", ".so", ".pyd")):
        return None
    if file in edited_texts and not is_upstream:
        return edited_texts[file]
    try:
        with _io.open_code(file) as stream:
            return stream.read()
    except (OSError, ValueError):  # inside a zip, say
        return None
