"""Looking at a name that ``__getattr__`` or a ``lazy import`` serves, without waking it.

Asking a module for a lazy name imports what lies behind it, and a patch must import nothing. But if
lazypatch never asked, a misspelt name would wait for ever, and a name whose module is loaded by
another route would stay unpatched. So ``peek`` asks only where it expects no import. Where it is
not sure, it bans imports while it asks: the hook then raises ``ImportBanned`` at the first one.
"""

import sys

from lazypatch import _cpython, _registry
from lazypatch._cpython import namespace
from lazypatch._engine import traps
from lazypatch._engine.traps import fetch, getter_of, import_path
from lazypatch._errors import ImportBanned, PatchError
from lazypatch._raw import ABSENT, ASLEEP, holds, is_dummy

_TABLES = {id(kind) for kind in (dict, list, tuple, set, frozenset)}


def peek(module: object, module_name: str, name: str) -> object:
    """The value if it can be had without waking anything, ABSENT if there is none, else ASLEEP."""
    if traps.is_being_used(module, name):
        return ASLEEP
    if name in namespace(module):  # a `lazy import`
        return fetch(module, name) if _needs_no_import(module, name) else ASLEEP
    listed = _listed_names(module)
    try:
        if is_dummy(module) or name in traps.held_back(module):
            value = fetch(module, name)
        elif _is_held_below(module_name, name):
            listed.add(name)
            value = _fetch_unless_defined_elsewhere(module, name)
        elif listed and name not in listed:
            # A module that lists other names most likely lacks this one, and a typo must not wait.
            value = _fetch_without_imports(module, name)
        else:
            return ASLEEP
    except PatchError:
        raise
    except AttributeError:
        return ASLEEP if name in listed else ABSENT
    except (Exception, ImportBanned):
        return ASLEEP  # whoever uses the name will see this error
    traps.hold_back(module, name, value)  # the module may have cached it, still unpatched
    return value


def is_never_served(module: object, name: str) -> bool:
    """For the end of a job, when an import does no more harm. A listed name is taken on trust."""
    listed = _listed_names(module)
    if not listed or name in listed or name in namespace(module):
        return False
    try:
        fetch(module, name)
    except Exception as error:
        return isinstance(error, AttributeError)
    return False


def awaited_modules(module: object, module_name: str, name: str) -> "list[str]":
    """The modules in which a lazy name may turn out to be defined."""
    if name in namespace(module):
        path = import_path(module, name)
        return [each for each in (path, path.rpartition(".")[0]) if each not in ("", module_name)]
    return [module_name + ".*"] if "__path__" in namespace(module) else []


def _listed_names(module: object) -> "set[str]":
    """The names that stand in ``__all__``, in another table, or in the getter's code."""
    code = getattr(getter_of(module), "__code__", None)
    pending = [*(code.co_consts if code else ())]
    for key, value in namespace(module).copy().items():
        if type(value) is not str and key != "__builtins__":
            pending.append(value)
    words: set[str] = set()
    for _ in range(3):  # deep enough for {"module": ["name", ...]}
        words.update(item for item in pending if type(item) is str)
        tables = [item for item in pending if id(type(item)) in _TABLES]
        pending = [item for table in tables for item in list(table)]
        pending += (
            item for table in tables if type(table) is dict for item in list(table.values())
        )
    return {word for word in words if word.isidentifier() and word.strip("_")}


def _needs_no_import(module: object, name: str) -> bool:
    """Whether resolving a ``lazy import`` would import nothing more."""
    source = import_path(module, name)
    if source not in sys.modules:
        source, _, attribute = source.rpartition(".")
        if not holds(sys.modules.get(source), attribute):
            return False
    return not _cpython.is_running(source, sys.modules[source])


def _is_held_below(package: str, name: str) -> bool:
    """Whether a finished module below the package holds this name."""
    prefix = package + "."
    for module_name, module in sys.modules.copy().items():
        if module_name.startswith(prefix) and holds(module, name):
            if not _cpython.is_running(module_name, module):
                return True
    return False


def _fetch_unless_defined_elsewhere(module: object, name: str) -> object:
    """Fetch a lazy name that a loaded submodule holds too.

    If the getter wants to import a file that defines the name itself, it means another object, and
    the name stays asleep. Otherwise that file only passes on the object that is loaded. That object
    is in use already and needs its patch now, so the import goes ahead.
    """
    try:
        return _fetch_without_imports(module, name)
    except ImportBanned as attempt:
        from lazypatch._slots.origins import creates

        if creates({"__file__": attempt.file}, name):
            raise
    return fetch(module, name)


def _fetch_without_imports(module: object, name: str) -> object:
    names, before = namespace(module), namespace(module).copy()
    was_banned, _registry.thread.bans_imports = _registry.thread.bans_imports, True
    _registry.import_bans.append(None)
    try:
        return fetch(module, name)
    except ImportBanned:
        names.update(before)  # the getter may have set a flag that says the import is done
        raise
    finally:
        _registry.import_bans.pop()
        _registry.thread.bans_imports = was_banned
