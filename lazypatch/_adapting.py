"""lazypatch's own changes to the standard library. ``uninstall()`` takes them back.

They are plain assignments, and no patches: a process that starts workers must not have to load the
engine for that.
"""

from lazypatch import _registry
from lazypatch._hints import Any

_swapped: "dict[tuple[Any, str], tuple[object, object]]" = {}  # the old value and ours


def swap(owner: object, name: str, new: object) -> None:
    """Put a value in an attribute of a module or class, unless one of ours has been put there."""
    with _registry.lock:
        if (owner, name) not in _swapped:
            _swapped[owner, name] = vars(owner)[name], new
            setattr(owner, name, new)


def restore(owner: object, name: str) -> None:
    """If another tool has wrapped our value, that has to stay."""
    with _registry.lock:
        old, new = _swapped.get((owner, name), (None, restore))
        if vars(owner).get(name) is new:
            setattr(owner, name, old)
            del _swapped[owner, name]


def restore_all() -> None:
    for owner, name in list(_swapped):
        restore(owner, name)
