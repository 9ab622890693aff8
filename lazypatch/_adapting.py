"""lazypatch's own changes to the standard library. ``uninstall()`` takes them back.

They are plain assignments, and no patches: a process that starts workers must not have to load the
engine for that.
"""

import sys

from lazypatch import _cpython, _registry
from lazypatch._hints import Any, Callable

_swapped: "dict[tuple[Any, str], tuple[object, object]]" = {}  # the old value and ours


def when_imported(name: str, adapt: "Callable[[Any], None]") -> None:
    """Call ``adapt(module)`` now if the module is loaded, and after each later import of it."""

    def adapt_if_loaded() -> None:
        if sys.modules.get(name) is not None:
            adapt(sys.modules[name])

    _registry.import_listeners[name] = lambda _: _cpython.after_whole_import(name, adapt_if_loaded)
    if _cpython.is_executing(name, sys.modules.get(name)):
        _cpython.after_whole_import(name, adapt_if_loaded)
    else:
        adapt_if_loaded()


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
    _registry.import_listeners.clear()
    for owner, name in list(_swapped):
        restore(owner, name)
