"""Looking at a name that ``__getattr__`` or a ``lazy import`` serves, without waking it."""

import sys

from lazypatch import _cpython, _registry, _watching
from lazypatch._cpython import is_module, namespace
from lazypatch._errors import PatchError
from lazypatch._registry import lock
from lazypatch._slot import ABSENT, class_attribute
from lazypatch._traps import aside, fetch, getter_of, import_path, is_being_reached, set_aside

ASLEEP = object()
_TABLES = {id(kind) for kind in (dict, list, tuple, set, frozenset)}


class ImportForbidden(BaseException):
    """Stops a look-up that was about to import. No ``except Exception`` gets in its way."""

    def __init__(self, file: "str | None") -> None:
        self.file = file


def is_lazy(module: object, name: str) -> bool:
    names = namespace(module)
    if name in names:
        return _cpython.is_lazy_import(names[name])
    return is_module(module) and getter_of(module) is not None


def peek(module: object, module_name: str, name: str) -> object:
    """The value if it can be had without waking anything, ABSENT if there is none, else ASLEEP."""
    if is_being_reached(module, name):
        return ASLEEP
    if name in namespace(module):
        return fetch(module, name) if _has_arrived(module, name) else ASLEEP
    vocabulary = _vocabulary(module)
    try:
        if is_dummy(module) or name in aside(module):
            value = fetch(module, name)
        elif _is_held_below(module_name, name):
            vocabulary.add(name)
            value = _fetch_unless_defined_elsewhere(module, name)
        elif vocabulary and name not in vocabulary:
            # A module that lists other names most likely lacks this one, and a typo must not wait.
            value = _fetch_without_imports(module, name)
        else:
            return ASLEEP
    except PatchError:
        raise
    except AttributeError:
        return ASLEEP if name in vocabulary else ABSENT
    except (Exception, ImportForbidden):
        return ASLEEP  # whoever reaches the name will see this error
    set_aside(module, name, value)  # or other threads would find it unpatched
    return value


def is_dummy(module: object) -> bool:
    return bool(class_attribute(type(module), "__module__") == "lazypatch._dummy.module")


def awaited_modules(module: object, module_name: str, name: str) -> "list[str]":
    """The modules in which a lazy name may turn out to be defined."""
    if name in namespace(module):
        path = import_path(module, name)
        return [each for each in (path, path.rpartition(".")[0]) if each not in ("", module_name)]
    return [module_name + ".*"] if "__path__" in namespace(module) else []


def _vocabulary(module: object) -> "set[str]":
    """The names that stand in ``__all__``, in another table, or in the getter's code."""
    code = getattr(getter_of(module), "__code__", None)
    pending = [*(code.co_consts if code else ())]
    for key, value in namespace(module).copy().items():
        if type(value) is not str and key != "__builtins__":
            pending.append(value)
    words: set[str] = set()
    for _ in range(3):
        words.update(item for item in pending if type(item) is str)
        tables = [item for item in pending if id(type(item)) in _TABLES]
        pending = [item for table in tables for item in list(table)]
        pending += (
            item for table in tables if type(table) is dict for item in list(table.values())
        )
    return {word for word in words if word.isidentifier() and word.strip("_")}


def _has_arrived(module: object, name: str) -> bool:
    """Whether resolving a ``lazy import`` would import nothing more."""
    source = import_path(module, name)
    if source not in sys.modules:
        source, _, attribute = source.rpartition(".")
        if not holds(sys.modules.get(source), attribute):
            return False
    return not _watching.is_running(source, sys.modules[source])


def _is_held_below(package: str, name: str) -> bool:
    prefix = package + "."
    for module_name, module in sys.modules.copy().items():
        if module_name.startswith(prefix) and holds(module, name):
            if not _watching.is_running(module_name, module):
                return True
    return False


def holds(module: object, name: str) -> bool:
    value = namespace(module).get(name, ABSENT)
    return not (value is ABSENT or is_module(value) or _cpython.is_lazy_import(value))


def _fetch_unless_defined_elsewhere(module: object, name: str) -> object:
    """A submodule holds the name. The getter may pass it on from there, or mean another one."""
    try:
        return _fetch_without_imports(module, name)
    except ImportForbidden as attempt:
        with lock:
            from lazypatch._source import creates
        if creates({"__file__": attempt.file}, name):
            raise
    return fetch(module, name)


def _fetch_without_imports(module: object, name: str) -> object:
    names, before = namespace(module), namespace(module).copy()
    was_forbidden, _registry.thread.forbid_imports = _registry.thread.forbid_imports, True
    _registry.probes.append(None)
    try:
        return fetch(module, name)
    except ImportForbidden:
        names.update(before)  # the getter may have noted that it has imported
        raise
    finally:
        _registry.probes.pop()
        _registry.thread.forbid_imports = was_forbidden
