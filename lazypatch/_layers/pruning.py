"""Letting go of the stacks that no patch needs any more. Call all of this under the lock.

A copy's stack is needed while a patch is on it or above it, or while it ``wants_patch_back``. Also,
a name that a patch has added has no original to give back to its copies. So after undo its tree is
kept, and a later patch that adds the name again takes the copies over.
"""

from lazypatch._layers.stack import Stack
from lazypatch._slot import ABSENT, is_placeholder

_vacated: "dict[tuple[object, str], Stack]" = {}  # the tops of those trees, by module and name


def prune(stack: Stack) -> None:
    """Delist the stacks below and above this one that nothing needs."""
    top = stack.top
    _prune_copies(stack, _keeps_copies(stack))
    for above in list(stack.lineage()):
        source = above.source
        if not _is_idle(above) or (source and _keeps_copies(source) and above.is_in_force):
            break
        above.delist()
    if top.is_listed and not top.layers and _is_vacant(top):
        _vacated[_address(top)] = top
    elif _vacated.get(_address(top)) is top:
        del _vacated[_address(top)]


def _prune_copies(stack: Stack, is_kept: bool) -> None:
    for copy in list(stack.copies):
        if copy.copies:
            _prune_copies(copy, is_kept or bool(copy.layers or copy.users))
        if _is_idle(copy) and not (is_kept and copy.is_in_force):
            copy.delist()


def _keeps_copies(stack: Stack) -> bool:
    """Whether a patch is on the stack or above it, or one may be again if the name comes back."""
    return any(above.layers or above.users for above in stack.lineage()) or _is_vacant(stack.top)


def _is_idle(stack: Stack) -> bool:
    is_waiting = stack.wants_patch_back and stack.is_in_force
    return not (stack.layers or stack.users or stack.copies or stack.versions or is_waiting)


def _is_vacant(stack: Stack) -> bool:
    """Whether the stack is on a module's name that only patches give a real value."""
    if stack.slot.kind != "module" or stack.original is not ABSENT:
        return False
    return stack.served is ABSENT or is_placeholder(stack.served)


def take_over_vacated(stack: Stack) -> None:
    """The name's module may be a new object by now, as a dummy is after it was taken away."""
    earlier = _vacated.pop(_address(stack), None) if _is_vacant(stack) else None
    if earlier is not None:
        for copy in list(earlier.copies):
            copy.attach(stack, ())
        if _is_idle(earlier):
            earlier.delist()


def _address(stack: Stack) -> "tuple[object, str]":
    return stack.module_name, stack.slot.name
