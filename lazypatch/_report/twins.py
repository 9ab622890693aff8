"""Finding a file that has run as two modules, such as ``lib.m`` and ``src.lib.m``."""

import os
import sys

from lazypatch._cpython import namespace
from lazypatch._raw import ABSENT, members
from lazypatch._slots import slot_of
from lazypatch._slots.stack import stack_at


class Twins:
    def __init__(self, modules: "list[object]") -> None:
        # Resolving a path is slow, so that is left for the modules whose files are called alike.
        self._by_ending: dict[tuple[str, ...], list[object]] = {}
        for module in modules:
            self._by_ending.setdefault(_ending(module), []).append(module)
        self._real_paths: dict[str, str] = {}

    def unpatched(self, name: str, path: str) -> "list[str]":
        """The module's twins in which the attribute at ``path``, as in ``.C.f``, has no patch."""
        home = sys.modules.get(name)
        return [
            str(namespace(other).get("__name__"))
            for other in (self._by_ending.get(_ending(home), ()) if _file_of(home) else ())
            if other is not home and _is_unpatched(other, path)
            if self._real_path(other) == self._real_path(home)
        ]

    def _real_path(self, module: object) -> str:
        file = _file_of(module)
        if file not in self._real_paths:
            self._real_paths[file] = os.path.realpath(file)
        return self._real_paths[file]


def _file_of(module: object) -> str:
    file = namespace(module).get("__file__")
    return file if type(file) is str and "\0" not in file else ""


def _ending(module: object) -> "tuple[str, ...]":
    parts = _file_of(module).split(os.sep)
    return tuple(parts[-2:] if parts[-1] == "__init__.py" else parts[-1:])


def _is_unpatched(module: object, path: str) -> bool:
    *classes, name = path[1:].split(".")
    owner = module
    for part in classes:
        owner = members(owner).get(part, ABSENT)
    return name in members(owner) and stack_at(slot_of(owner, name)) is None
