"""The copies that MindSpeed rebinds and lazypatch leaves alone.

MindSpeed rebinds a copy wherever it has the target's name. lazypatch spares the modules that
register or define a patch, and all copies of a patch with ``aliases=False``.
"""

import inspect
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from lazypatch.mindspeed import _paths


class Rebinding(NamedTuple):
    name: str
    original: object
    patched: object
    replacement: object = None


_rebound: dict[str, list[tuple[dict[str, Any], Rebinding]]] = {}  # by name, with its holder


def rebind(rebindings: Iterable[Rebinding]) -> None:
    """One pass over the modules for all of them."""
    wanted: dict[str, list[Rebinding]] = {}
    for each in rebindings:
        # Equal numbers and strings can be one object by chance.
        if callable(each.original) and each.original is not each.patched:
            wanted.setdefault(each.name, []).append(each)
    for module in list(sys.modules.values()) if wanted else ():
        names = _paths.namespace(module)
        for name in wanted.keys() & names.keys():
            for each in wanted[name]:
                if names[name] is each.original and not _uses(each.replacement, names, name):
                    names[name] = each.patched
                    _rebound.setdefault(name, []).append((names, each))


def restore(name: str) -> None:
    for names, each in _rebound.pop(name, ()):
        if names.get(name) is each.patched:
            names[name] = each.original


def _uses(replacement: object, names: dict[str, Any], name: str) -> bool:
    """Whether the replacement reads this very copy, and so would come to call itself."""
    parts = vars(replacement).values() if inspect.isclass(replacement) else [replacement]
    return any(
        inspect.isfunction(part) and part.__globals__ is names and name in part.__code__.co_names
        for part in parts
    )
