"""Which patches a target has, whatever path they have spelt to it."""

from lazypatch._cpython import FunctionType
from lazypatch._layers import versions
from lazypatch._layers.descriptors import function_behind, function_inside
from lazypatch._layers.ownership import declared_module, under_patches
from lazypatch._layers.stack import body_of, stack_at
from lazypatch._lookup.live import parse_live
from lazypatch._lookup.walk import PassiveWalk, Walk
from lazypatch._registry import Record, lock
from lazypatch._slot import ABSENT, is_class
from lazypatch._target import Target, is_within, parse_path
from lazypatch._watching import followed


def patches_under(prefix: object, records: "list[Record]") -> "list[Record]":
    """What ``patches()`` is to list. ``prefix`` is the start of a target, or a whole one."""
    try:
        target = parse_path(prefix, "target") if isinstance(prefix, str) else parse_live(prefix)
    except ValueError:
        start = str(prefix).replace(":", ".").removesuffix(".")
        return [record for record in records if not start or _is_under(record.target.path, start)]
    there, definition = patches_on(target), _definition(target)
    return [
        record
        for record in records
        if record in there
        or (target.owner is None and _is_under(record.target.path, target.path))
        or followed(record.target).path == followed(target).path != record.target.path
        or (record.verb.edits_text and record.target.path == definition)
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
    for source in versions.by_value.get(id(value), ()) if slot.kind != "item" else ():
        layers += source.layers_in(value)  # a copy that no search has found yet
    return {layer.record for layer in layers}


def patches_on(target: Target) -> "set[Record]":
    walk = PassiveWalk(target)
    with lock:
        return set() if _is_stranger(walk) else patches_at(walk)


def _is_under(path: str, start: str) -> bool:
    return is_within(path, start) or path.startswith(start + "[")


def _definition(target: Target) -> "str | None":
    """The path at which the target's function or class is written."""
    walk = PassiveWalk(target)
    if walk.status != "found":
        return None
    value = function_inside(under_patches(walk.slot, walk.served))
    if is_class(value):
        return f"{declared_module(value)}.{vars(type)['__qualname__'].__get__(value)}"
    return f"{value.__module__}.{value.__qualname__}" if type(value) is FunctionType else None


def _is_stranger(walk: Walk) -> bool:
    """Whether the attribute is a replacement's own name, which holds it for its own reasons."""
    strangers = versions.strangers.get(id(walk.slot.read())) if walk.status == "found" else None
    return strangers is not None and walk.slot in strangers and stack_at(walk.slot) is None
