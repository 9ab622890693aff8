"""Rebind the copies of a target that MindSpeed would rebind but lazypatch does not.

A copy is the name that ``from m import f`` leaves in another module. MindSpeed rebinds every copy
that has the target's name. lazypatch skips the copies in the modules that register or define the
patch, and all copies if the patch has ``aliases=False``. This module rebinds those by hand, and
remembers them so that it can restore them.
"""

import inspect
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from lazypatch.mindspeed import _paths


class Rebinding(NamedTuple):
    """A request to set each global called ``name`` that holds ``original`` to ``patched``.

    ``patched`` includes the wrappers. ``replacement`` is the bare replacement, if there is one.
    """

    name: str
    original: object
    patched: object
    replacement: object = None


# For each name, the copies that rebind() has changed: (the module's globals, the rebinding).
_rebound: dict[str, list[tuple[dict[str, Any], Rebinding]]] = {}


def rebind(rebindings: Iterable[Rebinding]) -> None:
    """Carry out all the rebindings in a single pass over ``sys.modules``."""
    wanted: dict[str, list[Rebinding]] = {}
    for each in rebindings:
        # Callables only: unrelated globals can hold the very same number or string by chance.
        if callable(each.original) and each.original is not each.patched:
            wanted.setdefault(each.name, []).append(each)
    for module in list(sys.modules.values()) if wanted else ():
        names = _paths.namespace(module)
        for name in wanted.keys() & names.keys():
            for each in wanted[name]:
                if names[name] is each.original and not _reads_global(
                    each.replacement, names, name
                ):
                    names[name] = each.patched
                    _rebound.setdefault(name, []).append((names, each))


def restore(name: str) -> None:
    """Undo ``rebind()`` for this name, except where something else has since overwritten a copy."""
    for names, each in _rebound.pop(name, ()):
        if names.get(name) is each.patched:
            names[name] = each.original


def _reads_global(replacement: object, names: dict[str, Any], name: str) -> bool:
    """Whether the replacement, or a method of it, uses ``name`` from the globals ``names``.

    Such a copy must keep the original, or the replacement would end up calling itself.
    """
    parts = vars(replacement).values() if inspect.isclass(replacement) else [replacement]
    return any(
        inspect.isfunction(part) and part.__globals__ is names and name in part.__code__.co_names
        for part in parts
    )
