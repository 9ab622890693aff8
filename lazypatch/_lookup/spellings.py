"""Which patches an attribute carries, whatever path they have spelt to it."""

from lazypatch._layers import versions
from lazypatch._layers.stack import stack_at
from lazypatch._lookup.walk import PassiveWalk, Walk
from lazypatch._registry import Record, lock
from lazypatch._target import parse_path


def patches_at(walk: Walk) -> "set[Record]":
    """Those on the attribute at the end of the walk, overridden ones too. Call under the lock."""
    if walk.status != "found":
        return set()
    stack = stack_at(walk.slot)
    if stack is not None:
        return stack.patches_in(stack.layers) | {layer.record for layer in stack.layers}
    value = walk.slot.read()  # a copy that no search has found yet
    sources = versions.by_value.get(id(value), ())
    return {layer.record for source in sources for layer in source.layers_in(value)}


def patches_on(text: str) -> "set[Record]":
    """There are none if the text is no target."""
    try:
        target = parse_path(text, "target")
    except ValueError:
        return set()
    with lock:
        walk = PassiveWalk(target)
        return set() if _is_stranger(walk) else patches_at(walk)


def _is_stranger(walk: Walk) -> bool:
    """Whether the attribute is a replacement's own name, which holds it for its own reasons."""
    strangers = versions.strangers.get(id(walk.slot.read())) if walk.status == "found" else None
    return strangers is not None and walk.slot in strangers and stack_at(walk.slot) is None
