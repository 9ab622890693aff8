"""Resolve MindSpeed's dotted names, mostly without importing anything.

In ``pkg.mod.Class.method``, the "path" is ``pkg.mod.Class``, and the "owner" is the module or class
at that path.
"""

import importlib
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import lazypatch

DUMMY_ORIGIN = "lazypatch dummy"  # the __spec__.origin of lazypatch's dummy modules


class MissingMemberError(lazypatch.PatchError, RuntimeError):
    """A class lacks the target name. It is a ``RuntimeError`` because MindSpeed raises one."""

    @classmethod
    def of(cls, owner: object, name: str) -> "MissingMemberError":
        return cls(f"no exist {name} of {owner}; create_dummy=True adds it")


def dummy_function_wrapper(func_name: str) -> Callable[..., NoReturn]:
    """Return a stand-in for the missing function ``func_name``, which raises ``RuntimeError``."""

    def dummy_function(*args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(f"function {func_name} no exist")

    return dummy_function


def split(name: str) -> tuple[str, str | None]:
    """Split ``"a.b.c"`` into ``("a.b", "c")``. A bare module ``"a"`` gives ``("a", None)``."""
    if not isinstance(name, str):
        raise TypeError(f"a target is a dotted name, not {name!r}; get_func_name() gives one")
    if not all(part and f"_{part}".replace("-", "_").isidentifier() for part in name.split(".")):
        raise ValueError(f"malformed target {name!r}: write 'pkg.mod.name'")
    path, dot, attribute = name.rpartition(".")
    return (path, attribute) if dot else (name, None)


def namespace(module: object) -> dict[str, Any]:
    """Return a module's globals without making a lazy module load, or ``{}`` for a non-module."""
    if not issubclass(type(module), ModuleType):
        return {}
    names: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return names


def is_dummy(module: object) -> bool:
    return getattr(namespace(module).get("__spec__"), "origin", None) == DUMMY_ORIGIN


def has_name(owner: object, name: str) -> bool:
    """Like ``hasattr``, but ignores the placeholders that a dummy module gives for any name."""
    return name in namespace(owner) if is_dummy(owner) else hasattr(owner, name)


def original(owner: object, name: str | None) -> Any:
    """Return the attribute's unpatched value, or None if it has none."""
    if owner is None or name is None or is_dummy(owner):
        return None
    try:
        return lazypatch.original((owner, name))
    except lazypatch.PatchError:  # the name does not exist unless a patch adds it
        return None


def loaded_owner(path: str) -> Any:
    """The module or class at this path, or None if it is not loaded. Runs none of its code."""
    if sys.modules.get(path) is not None or "." not in path:
        return sys.modules.get(path)
    parent_path, _, name = path.rpartition(".")
    parent = loaded_owner(parent_path)
    return None if parent is None else inspect.getattr_static(parent, name, None)


def lazy_class(path: str) -> type | None:
    """Find a class that a lazy package exports but does not hold yet, or return None.

    It looks in the package's loaded submodules for the one that defines the class.
    """
    package, _, name = path.rpartition(".")
    for module_name, module in sys.modules.copy().items():
        value = namespace(module).get(name) if module_name.startswith(package + ".") else None
        if inspect.isclass(value) and value.__module__ == module_name:
            return value
    return None


def import_owner(path: str) -> Any:
    """Import and return the module or class at this path.

    A submodule wins over an attribute of the same name.
    """
    if sys.modules.get(path) is not None:
        return importlib.import_module(path)  # its package may have been hidden since
    parent_path, _, name = path.rpartition(".")
    parent = import_owner(parent_path) if parent_path else None
    if parent is not None and not inspect.ismodule(parent):
        return getattr(parent, name)
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError as error:
        # With another name in the error, the module exists, and one of its own imports has failed.
        if error.name == path and parent is not None and has_name(parent, name):
            return getattr(parent, name)
        raise


def find_spec(name: str) -> Any:
    """Like ``importlib.util.find_spec``, but does not import the module's parent packages."""
    parent, _, _ = name.rpartition(".")
    path = None
    if parent:
        path = namespace(sys.modules.get(parent)).get("__path__")
        if parent not in sys.modules:
            path = getattr(find_spec(parent), "submodule_search_locations", None)
        if path is None:
            return None
    for finder in list(sys.meta_path):
        spec = finder.find_spec(name, path) if hasattr(finder, "find_spec") else None
        if spec is not None:
            return spec
    return None


def is_installed(name: str) -> bool:
    """Whether a module of this name exists and is not a dummy. Imports nothing."""
    if name in sys.modules:
        return sys.modules[name] is not None and not is_dummy(sys.modules[name])
    try:
        spec = find_spec(name)
    except (KeyError, ModuleNotFoundError):
        # A finder found a namespace package, then failed to build its search path because the
        # parent package is not imported.
        return True
    return spec is not None and spec.origin != DUMMY_ORIGIN
