"""Looking under the patches, for ``original()`` and ``fingerprint()``."""

from lazypatch._errors import PatchError, Refusal
from lazypatch._layers.descriptors import bind
from lazypatch._layers.ownership import under_patches
from lazypatch._layers.stack import under_own_patches
from lazypatch._lookup.walk import ImportingWalk
from lazypatch._slot import ABSENT, class_attribute
from lazypatch._target import Target


def original_of(target: Target) -> object:
    """The value as attribute access would give it."""
    walk = _walk(target)
    slot = walk.slot
    raw = under_patches(slot, walk.served)
    if raw is ABSENT:
        raise PatchError(f"{target.text} has no original: a patch added it")
    if slot.kind == "class" and class_attribute(type(raw), "__get__") is not ABSENT:
        return raw.__get__(None, walk.owner)  # type: ignore[attr-defined]
    is_inherited = under_own_patches(slot) is ABSENT
    if slot.kind == "instance" and is_inherited and slot.provider() is not None:
        return bind(raw, walk.owner)
    return raw


def fingerprint_of(target: Target) -> str:
    from lazypatch._lookup.fingerprint import fingerprints, statements_at, statements_of_file

    try:
        if target.is_file:
            return fingerprints(statements_of_file(_walk(target).module))[0]
        return fingerprints(statements_at(_walk(target)))[0]
    except Refusal as refusal:
        raise PatchError(f"{target.text} has no fingerprint: {refusal}") from None


def _walk(target: Target) -> ImportingWalk:
    walk = ImportingWalk(target, ends_at_module=target.is_file, as_of=0)
    if (
        walk.status != "found" and not target.is_file
    ):  # a class on the path is replaced, and only the new has it
        walk = ImportingWalk(target)
    if walk.status == "waiting":
        raise PatchError(f"cannot find {target.text}: there is no module {walk.module_name}")
    if walk.status != "found":
        raise PatchError(f"cannot find {target.text}: {walk.problem()}")
    return walk
