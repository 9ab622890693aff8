"""Looking under the patches, for ``original()`` and ``fingerprint()``."""

from lazypatch._errors import PatchError, Refusal
from lazypatch._layers.descriptors import bind, function_behind, function_inside
from lazypatch._layers.ownership import under_patches
from lazypatch._layers.stack import body_of, under_own_patches
from lazypatch._lookup.walk import ImportingWalk
from lazypatch._slot import ABSENT, Slot, class_attribute
from lazypatch._target import Target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def original_of(target: Target) -> object:
    """The value as attribute access would give it."""
    walk = walk_to(target)
    slot = walk.slot
    raw = raw_original(slot, walk.served)
    if raw is ABSENT:
        raise PatchError(f"{target.text} has no original: a patch added it")
    if slot.kind == "class" and class_attribute(type(raw), "__get__") is not ABSENT:
        return raw.__get__(None, walk.owner)  # type: ignore[attr-defined]
    is_inherited = under_own_patches(slot) is ABSENT
    if slot.kind == "instance" and is_inherited and slot.provider() is not None:
        return bind(raw, walk.owner)
    return raw


def raw_original(slot: Slot, served: object = ABSENT) -> object:
    """As ``under_patches``. For a function that is patched in place, that is its clone."""
    raw = under_patches(slot, served)
    stack = body_of(function_behind(raw, slot.name))
    if stack is None:
        return raw
    body: Any = stack.slot
    return body.without_patches(raw, slot) if function_inside(raw) is body.owner() else body.clone


def fingerprint_of(target: Target) -> str:
    from lazypatch._lookup.fingerprint import fingerprints, statements_at, statements_of_file

    try:
        if target.is_file:
            return fingerprints(statements_of_file(walk_to(target).module))[0]
        return fingerprints(statements_at(walk_to(target)))[0]
    except Refusal as refusal:
        raise PatchError(f"{target.text} has no fingerprint: {refusal}") from None


def walk_to(target: Target) -> ImportingWalk:
    walk = ImportingWalk(target, ends_at_module=target.is_file, as_of=0)
    if walk.status != "found" and not target.is_file:
        walk = ImportingWalk(target)  # a class on the path is replaced, and only the new has it
    if walk.status == "waiting":
        raise PatchError(f"cannot find {target.text}: there is no module {walk.module_name}")
    if walk.status != "found":
        raise PatchError(f"cannot find {target.text}: {walk.problem()}")
    return walk
