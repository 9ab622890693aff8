"""A hash of what a definition says, whatever its layout and the Python that reads it.

Users store these, so ``expect=`` has to accept each form that a release has ever printed.

Version 1 wrote a gap in a list of nodes as it wrote the constant ``None``. So it did not tell
``*, mask`` from ``*, mask=None``, nor ``{**a}`` from ``{None: a}``. Version 2 marks both, so that
neither passes for the other. All other code has the same fingerprint in both versions.
"""

import _ast

from lazypatch._hints import Any

_LAYOUT_FIELDS = ("ctx", "kind", "simple", "str", "type_comment")
_LISTS_WITH_GAPS = ("kw_defaults", "keys")
_MARK = "\0"  # ascii() escapes that character, so a description has it nowhere else
_LENGTH = 12


def fingerprints(statements: "list[Any]") -> "tuple[str, str]":
    """Today's fingerprint, and that of version 1."""
    from hashlib import sha256

    text = "".join(_describe(node) for node in statements if not _says_nothing(node))
    today, first = (sha256(form.encode("ascii")) for form in (text, text.replace(_MARK, "")))
    return today.hexdigest()[:_LENGTH], first.hexdigest()[:_LENGTH]


def _describe(node: "Any", may_be_gap: bool = False) -> str:
    """Like ``ast.dump``, but the same on every Python, and without docstrings and ``pass``."""
    if isinstance(node, list):
        items = (_describe(item, may_be_gap) for item in node if not _says_nothing(item))
        return f"[{','.join(items)}]"
    if may_be_gap and node is None:
        return _MARK + "None"
    if may_be_gap and isinstance(node, _ast.Constant) and node.value is None:
        return "None" + _MARK
    if isinstance(node, (_ast.Constant, _ast.MatchSingleton)):
        return hex(node.value) if type(node.value) is int else ascii(node.value)
    if isinstance(node, _ast.JoinedStr):
        return _describe_f_string(node)
    if not isinstance(node, _ast.AST):
        return ascii(node)
    # Fields that later versions add are empty in code that earlier ones can read.
    fields = [
        f"{name}={_describe(getattr(node, name), name in _LISTS_WITH_GAPS)}"
        for name in sorted(node._fields)
        if name not in _LAYOUT_FIELDS and getattr(node, name, None)
    ]
    return f"{type(node).__name__}({','.join(fields)})"


def _describe_f_string(node: "Any") -> str:
    """Versions differ in how they cut the literal parts, and in keeping empty ones."""
    parts: list[str] = []
    text = ""
    for value in node.values:
        if isinstance(value, _ast.Constant):
            text += str(value.value)
        else:
            parts += [ascii(text), _describe(value)]
            text = ""
    return "+".join([*parts, ascii(text)])


def _says_nothing(node: object) -> bool:
    if isinstance(node, _ast.Expr) and isinstance(node.value, _ast.Constant):
        return isinstance(node.value.value, str)
    return isinstance(node, _ast.Pass)
