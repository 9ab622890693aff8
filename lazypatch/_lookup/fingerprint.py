"""A hash of what a definition says, whatever its layout and the Python that reads it.

Users store these, so ``expect=`` has to accept each form that a release has ever printed.

Version 1 wrote a gap in a list of nodes as it wrote the constant ``None``. So it did not tell
``*, mask`` from ``*, mask=None``, nor ``{**a}`` from ``{None: a}``. Version 2 marks both, so that
neither passes for the other. All other code has the same fingerprint in both versions.
"""

import _ast
import sys

from lazypatch._cpython import FunctionType, MethodType, namespace
from lazypatch._errors import Refusal
from lazypatch._layers.ownership import declared_module, under_patches
from lazypatch._layers.stack import under_own_patches
from lazypatch._lookup.walk import Walk
from lazypatch._slot import ABSENT, Slot, is_class, members, mro
from lazypatch._source import reading, syntax

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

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


def statements_at(walk: Walk) -> "list[Any]":
    """The statements to hash, which are the first of these that exist.

    1. The ``def`` or ``class`` of the target's name, in its owner.
    2. The definition of the function or class that the name holds, wherever that is.
    3. The assignments to the name, as for a constant.
    """
    value = under_patches(walk.slot, walk.served)
    if value is ABSENT:
        raise Refusal("it has no original, so there is no source to read")
    owner = _holder(walk.slot)
    if is_class(owner):
        bindings = _find(_globals_of(owner), [*owner.__qualname__.split("."), walk.name])
    else:
        bindings = _find(namespace(owner), [walk.name])
    value = _innermost(value)
    assignments = [
        node for node in bindings if not isinstance(node, (_ast.Import, _ast.ImportFrom))
    ]
    # Beside an import, a definition may be a fallback that is not in use.
    is_imported = assignments != bindings and declared_module(value) != namespace(owner).get(
        "__name__"
    )
    if not is_imported and any(isinstance(node, syntax.DEFINITIONS) for node in bindings):
        return assignments
    if is_class(value) or type(value) is FunctionType:
        definitions = _find(_globals_of(value), value.__qualname__.split("."))
        if definitions:
            return definitions
    if is_imported or not assignments:
        raise Refusal("its Python source cannot be found")
    return assignments


def statements_of_file(module: object) -> "list[Any]":
    tree = reading.tree_of(namespace(module), is_upstream=True)
    if tree is None:
        raise Refusal("its Python source cannot be found")
    return list(tree.body)


def _holder(slot: Slot) -> "Any":
    """The module, class or object that had the attribute before any patch."""
    owner = slot.owner()
    for candidate in mro(owner) if is_class(owner) else (owner, *mro(type(owner))):
        if under_own_patches(Slot(candidate, slot.name)) is not ABSENT:
            return candidate
    return owner


def _innermost(value: "Any") -> "Any":
    """The function inside descriptors and decorators."""
    for _ in range(100):
        if issubclass(type(value), (staticmethod, classmethod, MethodType)):
            value = value.__func__
        elif issubclass(type(value), property):
            value = value.fget
        elif not is_class(value) and "__wrapped__" in members(value):
            value = members(value)["__wrapped__"]
        else:
            break
    return value


def _globals_of(value: "Any") -> "dict[str, Any]":
    if type(value) is FunctionType:
        return value.__globals__
    # A package may claim a class by setting __module__; its methods know where it was written.
    for member in members(value).values():
        member = _innermost(member)
        if type(member) is FunctionType and member.__qualname__.startswith(
            value.__qualname__ + "."
        ):
            if "__file__" in member.__globals__:
                return member.__globals__
    return namespace(sys.modules.get(declared_module(value) or ""))


def _find(names: "dict[str, Any]", path: "list[str]") -> "list[Any]":
    return syntax.definitions(reading.tree_of(names, is_upstream=True), path)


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
