"""The modules that ``create_dummy=True`` makes.

They are not lazypatch's own dummies, which have every name and come back whenever they are
imported. As in MindSpeed, they are empty modules in ``sys.modules``. They hold only what patches
put there, so a library's ``try: from apex import x`` still fails for any other name.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from itertools import takewhile
from types import ModuleType

from lazypatch.mindspeed import _paths

# A dummy that is made again is the same object, because a module may still hold it from before.
_modules: dict[str, ModuleType] = {}
_users: dict[str, set[object]] = {}  # who needs each dummy that is in place


def real_part(path: str) -> str:
    """The longest start of the path that names a real module. It may be empty. Imports nothing."""
    installed = list(takewhile(_paths.is_installed, _prefixes(path)))
    return installed[-1] if installed else ""


def make(path: str, real: str, user: object) -> None:
    """Make the modules on the path below ``real``, which must be loaded if it is not empty."""
    for name in _prefixes(path)[len(_prefixes(real)) :]:
        parent_name, _, child = name.rpartition(".")
        parent = sys.modules.get(parent_name)
        module = sys.modules.get(name)
        if module is None:
            if parent is not None and _has_attribute(parent, child, name):
                return  # a class, or another name for a module
            if name not in _modules:
                spec = ModuleSpec(name, None, origin=_paths.DUMMY_ORIGIN, is_package=True)
                _modules[name] = module_from_spec(spec)
            module = sys.modules[name] = _modules[name]
        if module is _modules.get(name):
            _users.setdefault(name, set()).add(user)
            if parent is not None:
                _paths.namespace(parent).setdefault(child, module)


def release(path: str, user: object) -> None:
    """Take away the dummies on the path that nobody else needs."""
    for name in reversed(_prefixes(path)):
        if user in _users.get(name, ()):
            _users[name].remove(user)
            if not _users[name]:
                del _users[name]
                parent_name, _, child = name.rpartition(".")
                siblings = _paths.namespace(sys.modules.get(parent_name))
                for table, key in ((sys.modules, name), (siblings, child)):
                    if table.get(key) is _modules[name]:
                        del table[key]


def _has_attribute(parent: ModuleType, child: str, name: str) -> bool:
    names = _paths.namespace(parent)
    if child in names:
        return names[child] is not _modules.get(name)
    return child in names.get("__all__", ()) or hasattr(parent, child)


def _prefixes(path: str) -> list[str]:
    parts = path.split(".") if path else []
    return [".".join(parts[: count + 1]) for count in range(len(parts))]
