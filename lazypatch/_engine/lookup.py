"""Looking under the patches at the end of a path: which they are, the original, and its source."""

import sys

from lazypatch import _registry, _source
from lazypatch._cpython import FunctionType, namespace
from lazypatch._engine import followed
from lazypatch._engine.refs import ImportingWalk
from lazypatch._engine.walk import PassiveWalk, Walk, parse_live
from lazypatch._errors import PatchError, Refusal
from lazypatch._hints import Any
from lazypatch._raw import (
    ABSENT,
    declared_module,
    function_behind,
    function_inside,
    is_class,
    members,
    mro,
    qualified_name,
    unwrapped,
)
from lazypatch._registry import Record, lock
from lazypatch._slots import Slot, slot_of, versions
from lazypatch._slots.ownership import under_patches
from lazypatch._slots.stack import body_of, stack_at, under_own_patches
from lazypatch._target import Target, is_within, parse_path

_NO_SOURCE = "its Python source cannot be found"


def patches_under(prefix: object, records: "list[Record]") -> "list[Record]":
    """What ``patches()`` is to list. ``prefix`` is the start of a target, or a whole one."""
    try:
        target = parse_path(prefix, "target") if isinstance(prefix, str) else parse_live(prefix)
    except ValueError:
        start = str(prefix).replace(":", ".").removesuffix(".")
        return [record for record in records if not start or _is_under(record.target.path, start)]
    there, definition = patches_on(target), definition_of(target)
    return [
        record
        for record in records
        if record in there
        or (target.owner is None and _is_under(record.target.path, target.path))
        or followed(record.target).path == followed(target).path != record.target.path
        or (record.target.path == definition and record.effect.changes_definition())
    ]


def patches_at(walk: Walk) -> "set[Record]":
    """Those on the attribute at the end of the walk, overridden ones too. Call under the lock."""
    if walk.status != "found":
        return set()
    slot = walk.slot
    value, stack = slot.read(), stack_at(slot)
    body = body_of(function_behind(slot.inherited() if value is ABSENT else value, slot.name))
    layers = list(body.layers if body else ())
    if stack is not None:
        return stack.patches_in(stack.layers) | {layer.record for layer in (*layers, *stack.layers)}
    parents = versions.by_value.get(id(value), ())  # it may be a copy that no search has found yet
    taken = [layer for parent in parents for layer in parent.layers_in(value)]
    layers += slot.copied_from(lambda _: taken, taken) or ()
    return {layer.record for layer in layers}


def patches_on(target: Target) -> "set[Record]":
    walk = PassiveWalk(target)
    with lock:
        return set() if _is_unrelated(walk) else patches_at(walk)


def _is_under(path: str, start: str) -> bool:
    return is_within(path, start) or path.startswith(start + "[")


def definition_of(target: Target) -> "str | None":
    """The path at which the target's function or class is written."""
    walk = PassiveWalk(target)
    if walk.status != "found":
        return None
    value = function_inside(under_patches(walk.slot, walk.served))
    if is_class(value):
        return f"{declared_module(value)}.{qualified_name(value)}"
    return f"{value.__module__}.{value.__qualname__}" if type(value) is FunctionType else None


def _is_unrelated(walk: Walk) -> bool:
    """Whether the attribute is a replacement's own name, which holds it for its own reasons."""
    unrelated = versions.unrelated.get(id(walk.slot.read())) if walk.status == "found" else None
    return unrelated is not None and walk.slot in unrelated and stack_at(walk.slot) is None


def original_of(target: Target) -> object:
    """The value as attribute access would give it."""
    walk = walk_to(target)
    slot = walk.slot
    raw = raw_original(slot, walk.served)
    if raw is ABSENT:
        raise PatchError(f"{target.text} has no original: a patch added it")
    if _registry.watch:
        _registry.watch.asked_for.add(id(raw))
    return slot.as_attribute(raw, under_own_patches(slot) is ABSENT and slot.provider() is not None)


def raw_original(slot: Slot, served: object = ABSENT) -> object:
    """As ``under_patches``. For a function that is patched in place, that is its clone."""
    raw = under_patches(slot, served)
    stack = body_of(function_behind(raw, slot.name))
    if stack is None:
        return raw
    body: Any = stack.slot
    return body.without_patches(raw, slot) if function_inside(raw) is body.owner() else body.clone


def fingerprint_of(target: Target) -> str:
    from lazypatch._text.fingerprint import fingerprints

    try:
        return fingerprints(statements_at(walk_to(target), target.is_file))[0]
    except Refusal as refusal:
        raise PatchError(f"{target.text} has no fingerprint: {refusal}") from None


def walk_to(target: Target) -> ImportingWalk:
    walk = ImportingWalk(target, as_of=0)
    if walk.status != "found" and not target.is_file:
        walk = ImportingWalk(target)  # a class on the path is replaced, and only the new has it
    if walk.status == "waiting":
        raise PatchError(f"cannot find {target.text}: there is no module {walk.module_name}")
    if walk.status != "found":
        raise PatchError(f"cannot find {target.text}: {walk.problem()}")
    return walk


def statements_at(walk: Walk, is_file: bool = False) -> "list[Any]":
    """The statements to hash, which are the first of these that exist.

    1. The ``def`` or ``class`` of the target's name, in its owner.
    2. The definition of the function or class that the name holds, wherever that is.
    3. The assignments to the name, as for a constant.
    """
    from lazypatch._text.syntax import DEFINITIONS, bindings, definition

    if is_file:
        if (tree := _tree_around(walk.module)) is None:
            raise Refusal(_NO_SOURCE)
        return definition(tree, [])
    value = under_patches(walk.slot, walk.served)
    if value is ABSENT:
        raise Refusal("it has no original, so there is no source to read")
    value, owner = unwrapped(value)[-1], _holder(walk.slot)
    path = [*owner.__qualname__.split("."), walk.name] if is_class(owner) else [walk.name]
    tree = _tree_around(owner)
    assignments = definition(tree, path)
    # Beside an import, a definition may be a fallback that is not in use.
    is_foreign = declared_module(value) != namespace(owner).get("__name__")
    is_imported = is_foreign and assignments != bindings(tree, path)
    if not is_imported and any(isinstance(node, DEFINITIONS) for node in assignments):
        return assignments
    if is_class(value) or type(value) is FunctionType:
        if found := bindings(_tree_around(value), value.__qualname__.split(".")):
            return found
    if is_imported or not assignments:
        raise Refusal(_NO_SOURCE)
    return assignments


def _holder(slot: Slot) -> "Any":
    """The module, class or object that had the attribute before any patch."""
    owner = slot.owner()
    for candidate in mro(owner) if is_class(owner) else (owner, *mro(type(owner))):
        if under_own_patches(slot_of(candidate, slot.name)) is not ABSENT:
            return candidate
    return owner


def _tree_around(value: "Any") -> "Any":
    """Upstream's syntax tree of a module, or of the one in which a function or class is written."""
    names = value.__globals__ if type(value) is FunctionType else namespace(value)
    if is_class(value):
        # A package may claim a class by setting __module__; its methods know where it was written.
        names = namespace(sys.modules.get(declared_module(value) or ""))
        for member in (unwrapped(each)[-1] for each in members(value).values()):
            is_function = type(member) is FunctionType and "__file__" in member.__globals__
            if is_function and member.__qualname__.startswith(f"{value.__qualname__}."):
                return _tree_around(member)
    return _source.tree_of(names, is_upstream=True)
