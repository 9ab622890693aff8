"""Putting a copy of a function or class in the place of its original."""

import ast
import io
import re
import tokenize
from importlib.util import decode_source
from typing import Any

from lazypatch._errors import Refusal
from lazypatch._text import syntax
from lazypatch._text.names import Definition, last_name
from lazypatch._text.scopes import Scope

# replace() puts a plain function inside the same kind of descriptor as the original was in.
_DESCRIPTORS = ("staticmethod", "classmethod", "property", "cached_property")


def with_copy(original: Definition, copy: Definition) -> bytes:
    """The text of the original's module, with the copy under the original's name."""
    old, new = (decode_source(each.module.text).split("\n") for each in (original, copy))
    _rename(new, copy, original)
    margin, own_margin = _margin(old[original.node.lineno - 1]), _margin(new[copy.node.lineno - 1])
    kept = [each for each in original.node.decorator_list if last_name(each) in _DESCRIPTORS]
    is_plain = not any(last_name(each) in _DESCRIPTORS for each in copy.node.decorator_list)
    lines = [old[each.lineno - 1] for each in kept if is_plain]
    dropped = {
        row
        for e in copy.node.decorator_list
        if _registers(e, copy)
        for row in range(e.lineno - 1, e.end_lineno)
    }
    in_strings = _rows_inside_strings(copy)
    for row in (row for row in syntax.lines_of(copy.node) if row not in dropped):
        is_moved = row not in in_strings and new[row].strip() and new[row].startswith(own_margin)
        lines.append(margin + new[row].removeprefix(own_margin) if is_moved else new[row])
    span = syntax.lines_of(original.node)
    old[span.start : span.stop] = lines
    encoding = tokenize.detect_encoding(io.BytesIO(original.module.text).readline)[0]
    try:
        return "\n".join(old).encode(encoding)
    except UnicodeEncodeError as error:
        raise Refusal(
            f"the file is in {encoding}, which has no {error.object[error.start]!a}"
        ) from None


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _rename(lines: list[str], copy: Definition, original: Definition) -> None:
    """Its own uses of its name go along, as in a recursive call or ``super(Name, self)``."""
    old, new, row = copy.node.name, original.node.name, copy.node.lineno - 1
    uses = [e for e in ast.walk(copy.node) if isinstance(e, ast.Name) and e.id == old]
    for use in sorted(
        uses if copy.owner is original.owner is None else (), key=lambda e: -e.col_offset
    ):
        line = lines[use.lineno - 1].encode()  # offsets count the bytes of UTF-8
        if line[use.col_offset : use.end_col_offset] == old.encode():
            lines[use.lineno - 1] = (
                line[: use.col_offset] + new.encode() + line[use.end_col_offset :]
            ).decode()
    lines[row] = re.sub(rf"\b(def|class)(\s+){old}\b", rf"\1\g<2>{new}", lines[row], count=1)


def _registers(decorator: Any, copy: Definition) -> bool:
    """Whether it is one of lazypatch's verbs, whose work the diff now does."""
    name = syntax.dotted(getattr(decorator, "func", decorator)).partition(".")[0]
    for binding in Scope.of(copy.module.tree).bindings.get(name, ()):
        node = binding.statement
        sources = [
            getattr(node, "module", None),
            *(e.name for e in getattr(node, "names", ()) if (e.asname or e.name) == name),
        ]
        if "lazypatch" in sources:
            return True
    return False


def _rows_inside_strings(copy: Definition) -> set[int]:
    """To indent one of those would change the string. That does no harm to a docstring."""
    rows: set[int] = set()
    opened = []  # from Python 3.12 on, an f-string is several tokens
    for token in tokenize.tokenize(io.BytesIO(copy.module.text).readline):
        kind = tokenize.tok_name[token.type]
        if kind == "STRING" or kind.endswith("STRING_START"):
            opened.append(token.start[0])
        if kind == "STRING" or kind.endswith("STRING_END"):
            rows.update(range(opened.pop(), token.end[0]))
    for node in ast.walk(copy.node):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            rows.difference_update(syntax.lines_of(node))
    return rows
