"""Catching the first use of a lazy name, so that whoever uses it gets it patched."""

from lazypatch import _cpython, _registry
from lazypatch._cpython import namespace
from lazypatch._registry import lock
from lazypatch._slot import ABSENT, class_attribute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    OnReach = Callable[[object, str, object], object]


def fetch(module: object, name: str) -> object:
    """Look the name up as its module would if no trap were set."""
    names = namespace(module)
    if name in names:
        trap = _import_traps.get((id(module), name))
        with lock:
            if trap is not None and names[name] is trap.decoy:
                names[name] = trap.real
        return getattr(module, name)
    value = aside(module).get(name, ABSENT)
    if value is not ABSENT:
        return value
    getter = getter_of(module)
    if getter is None:
        raise AttributeError(name)
    return getter(name)


def set_aside(module: object, name: str, value: object) -> None:
    """Move a served value from the module's cache into its trap, which every use then meets."""
    names = namespace(module)
    trap = names.get("__getattr__")
    with lock:
        if type(trap) is _GetattrTrap and name in trap.waiting and names.get(name, trap) is value:
            trap.aside[name] = names.pop(name)


def put_back(module: object, name: str) -> object:
    """Returns the value that was set aside, or ABSENT."""
    with lock:
        value = aside(module).pop(name, ABSENT)
        if value is not ABSENT:
            namespace(module).setdefault(name, value)
    return value


def aside(module: object) -> "dict[str, object]":
    trap = namespace(module).get("__getattr__")
    return trap.aside if type(trap) is _GetattrTrap else {}


def arm(module: object, name: str, record: _registry.Record, on_reach: "OnReach") -> None:
    """Route the first use of a lazy name through ``on_reach(module, name, value) -> value``."""
    with lock:
        if record.state == "undone":
            return
        names = namespace(module)
        if _cpython.is_lazy_import(names.get(name)):
            key = (id(module), name)
            if key not in _import_traps or _import_traps[key].module is not module:
                _import_traps[key] = _ImportTrap(module, name, on_reach)
            trap: _ImportTrap | _GetattrTrap = _import_traps[key]
        else:
            if type(names.get("__getattr__")) is not _GetattrTrap:
                names["__getattr__"] = _GetattrTrap(module, on_reach)
            trap = names["__getattr__"]
        trap.waiting.setdefault(name, {})[record] = None
        trap.set()
        _armed.setdefault(record, {})[trap, name] = None


def disarm(record: _registry.Record) -> None:
    with lock:
        for trap, name in _armed.pop(record, ()):
            del trap.waiting[name][record]
            if not trap.waiting[name]:
                del trap.waiting[name]
                put_back(trap.module, name)
            if not trap.waiting:
                trap.remove()


def waiting_for(module: object, name: str) -> "list[_registry.Record]":
    with lock:
        return [
            record
            for record, traps in _armed.items()
            if any(trap.module is module and armed == name for trap, armed in traps)
        ]


class _Trap:
    def __init__(self, module: object, on_reach: "OnReach") -> None:
        self.module = module
        self.on_reach = on_reach
        self.waiting: dict[str, dict[_registry.Record, None]] = {}

    def set(self) -> None:
        """Nothing to do for a trap that stays in place."""


class _GetattrTrap(_Trap):
    """Sits in the module's dict, where Python looks before it asks the module's class."""

    def __init__(self, module: object, on_reach: "OnReach") -> None:
        super().__init__(module, on_reach)
        self.hidden: Any = namespace(module).get("__getattr__")
        self.aside: dict[str, object] = {}

    @_cpython.as_importlib
    def __call__(self, name: str) -> object:
        try:
            if name not in self.waiting:
                if self.hidden is None:
                    raise AttributeError(name)  # now Python asks the class
                value = self.hidden(name)
            else:
                value, absence = self.aside.get(name, ABSENT), AttributeError(name)
                getter = getter_of(self.module) or self.hidden
                with _Reaching(self.module, name):
                    try:
                        value = getter(name) if value is ABSENT else value
                    except AttributeError as error:
                        absence = error
                value = self.on_reach(self.module, name, value)
                if value is ABSENT:
                    raise absence
            names = namespace(self.module)
            for other in list(self.waiting):  # a getter may fill in all its names at once
                if other != name and other in names:
                    self.on_reach(self.module, other, names[other])
            return value
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    def remove(self) -> None:
        names = namespace(self.module)
        if names.get("__getattr__") is self:
            if self.hidden is None:
                del names["__getattr__"]
            else:
                names["__getattr__"] = self.hidden


class _ImportTrap(_Trap):
    """Swaps a ``lazy import`` for one of our own, which Python resolves through this module.

    The module's own functions read the name from its dict, so no ``__getattr__`` would see them.
    """

    def __init__(self, module: object, name: str, on_reach: "OnReach") -> None:
        super().__init__(module, on_reach)
        self.name = name
        self.real = namespace(module)[name]
        scope: dict[str, Any] = {"__name__": __name__}
        exec(f"lazy from {__name__} import reach_{id(module)}_{name} as decoy", scope)
        self.decoy = scope["decoy"]

    def set(self) -> None:
        namespace(self.module)[self.name] = self.decoy

    def reach(self) -> object:
        with _Reaching(self.module, self.name):
            value = self.real.resolve()
        namespace(self.module)[self.name] = value
        try:
            return self.on_reach(self.module, self.name, value)
        except BaseException:
            namespace(self.module)[self.name] = self.decoy if self.waiting else self.real
            raise

    def remove(self) -> None:
        _import_traps.pop((id(self.module), self.name), None)
        if namespace(self.module).get(self.name) is self.decoy:
            namespace(self.module)[self.name] = self.real


def __getattr__(name: str) -> object:
    for (key, attribute), trap in _import_traps.copy().items():
        if name == f"reach_{key}_{attribute}":
            return trap.reach()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_armed: "dict[_registry.Record, dict[tuple[_ImportTrap | _GetattrTrap, str], None]]" = {}
_import_traps: "dict[tuple[int, str], _ImportTrap]" = {}


class _Reaching:
    """Marks a look-up in progress, so that the imports it causes do not start it again."""

    def __init__(self, module: object, name: str) -> None:
        self._key = (id(module), name)

    def __enter__(self) -> None:
        _registry.thread.reaching += (self._key,)

    def __exit__(self, *exc_info: object) -> None:
        _registry.thread.reaching = _registry.thread.reaching[:-1]


def is_being_reached(module: object, name: str) -> bool:
    return (id(module), name) in _registry.thread.reaching


def getter_of(module: object) -> "Any":
    getter = namespace(module).get("__getattr__")
    if type(getter) is _GetattrTrap:
        getter = getter.hidden
    if getter is None:
        method = class_attribute(type(module), "__getattr__")
        return None if method is ABSENT else method.__get__(module)
    return getter


def import_path(module: object, name: str) -> str:
    """What a ``lazy import`` names. Only its repr tells."""
    trap = _import_traps.get((id(module), name))
    return repr(namespace(module)[name] if trap is None else trap.real).split("'")[1]
