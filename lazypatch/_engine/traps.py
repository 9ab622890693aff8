"""Catching the first use of a lazy name, so that whoever uses it gets it patched.

A lazy name has no value until someone asks for it, so its patch cannot apply when the module has
executed. It sets a *trap* instead, and waits. On first use the trap gets the value as the module
would have, applies the patches, and returns what the user is to get.
A trap is removed when no patch waits on it any more. There are two kinds:

- For a name that ``__getattr__`` serves, the trap is itself the module's ``__getattr__``, and
  passes all other names on to the real one.
- For a ``lazy import`` of Python 3.15, the trap is a lazy import of our own, in place of the real.

Many modules cache a served value in their dict, and from then on no ``__getattr__`` is asked. If
that happens before the patch is on, another thread could read the bare value. So such a value is
*held back*: moved from the dict into the trap, until the patch is on or is given up.
"""

from lazypatch import _cpython
from lazypatch._cpython import namespace
from lazypatch._engine.turn import Event, repeated_failure
from lazypatch._hints import Any
from lazypatch._raw import ABSENT, class_attribute
from lazypatch._registry import Record, lock, thread

# The traps on which each patch waits, each with the name that it waits for.
_armed: "dict[Record, dict[tuple[_ImportTrap | _GetattrTrap, str], None]]" = {}
_import_traps: "dict[tuple[int, str], _ImportTrap]" = {}  # by the module's id, and the name


def fetch(module: object, name: str) -> object:
    """Look the name up as its module would if no trap were set."""
    names = namespace(module)
    if name in names:
        trap = _import_traps.get((id(module), name))
        with lock:
            if trap is not None and names[name] is trap.decoy:
                names[name] = trap.real
        return getattr(module, name)
    value = held_back(module).get(name, ABSENT)
    if value is not ABSENT:
        return value
    getter = getter_of(module)
    if getter is None:
        raise AttributeError(name)
    return getter(name)


def hold_back(module: object, name: str, value: object) -> None:
    """If the module has cached this value while a patch waits for it, move it into the trap."""
    names = namespace(module)
    trap = names.get("__getattr__")
    with lock:
        if type(trap) is _GetattrTrap and name in trap.waiting and names.get(name, trap) is value:
            trap.held_back[name] = names.pop(name)


def put_back(module: object, name: str) -> object:
    """Give the module the value that was held back. Returns that value, or ABSENT."""
    with lock:
        value = held_back(module).pop(name, ABSENT)
        if value is not ABSENT:
            namespace(module).setdefault(name, value)
    return value


def held_back(module: object) -> "dict[str, object]":
    trap = namespace(module).get("__getattr__")
    return trap.held_back if type(trap) is _GetattrTrap else {}


def arm(module: object, name: str, record: Record) -> None:
    """Route the first use of a lazy name through a trap."""
    with lock:
        if record.state == "undone":
            return
        names = namespace(module)
        if _cpython.is_lazy_import(names.get(name)):
            key = (id(module), name)
            if key not in _import_traps or _import_traps[key].module is not module:
                _import_traps[key] = _ImportTrap(module, name)
            trap: _ImportTrap | _GetattrTrap = _import_traps[key]
        else:
            if type(names.get("__getattr__")) is not _GetattrTrap:
                names["__getattr__"] = _GetattrTrap(module)
            trap = names["__getattr__"]
        trap.waiting.setdefault(name, {})[record] = None
        trap.set()
        _armed.setdefault(record, {})[trap, name] = None


def disarm(record: Record) -> None:
    """The patch waits no longer. Remove the traps that no other patch needs."""
    with lock:
        for trap, name in _armed.pop(record, ()):
            _stop_waiting(record, trap, name)


def _stop_waiting(record: Record, trap: "_ImportTrap | _GetattrTrap", name: str) -> None:
    del trap.waiting[name][record]
    if not trap.waiting[name]:
        del trap.waiting[name]
        put_back(trap.module, name)
    if not trap.waiting:
        trap.remove()


def _on_use(module: object, name: str, value: object) -> object:
    """Patch a lazy name on its first use, and return what the user gets.

    ``value`` is what the module has served, or ABSENT.
    """
    hold_back(module, name, value)
    records = _waiting_for(module, name)
    for record in records:
        if record.state == "failed":
            raise repeated_failure(record)
    finished = {each.effect.found_in: module for each in records if each.effect.found_in}
    event = Event(finished=finished, lazy_use=(module, name, value))
    try:
        event.complete(records)
    except BaseException:
        event.roll_back()
        hold_back(module, name, value)
        raise
    if not records and value is not ABSENT and name not in namespace(module):
        return fetch(module, name)  # another thread has patched it since it was served to us
    held = namespace(module).get(name, ABSENT)
    if held is not ABSENT and not _cpython.is_lazy_import(held):
        return held
    # The module caches nothing, and the patch lies on the definition from which it fetches.
    for record in records:
        value = record.effect.in_place_of(value)
    return value


def _waiting_for(module: object, name: str) -> "list[Record]":
    with lock:
        return list(
            record
            for record, traps in _armed.items()
            if any(trap.module is module and armed == name for trap, armed in traps)
        )


class _Trap:
    def __init__(self, module: object) -> None:
        self.module = module
        self.waiting: dict[str, dict[Record, None]] = {}

    def set(self) -> None:
        """Called for each patch that starts to wait. Only an import trap has to be set anew."""


class _GetattrTrap(_Trap):
    """Sits in the module's dict, where Python looks before it asks the module's class."""

    def __init__(self, module: object) -> None:
        super().__init__(module)
        self.real_getter: Any = namespace(module).get("__getattr__")
        self.held_back: dict[str, object] = {}

    @_cpython.as_importlib
    def __call__(self, name: str) -> object:
        try:
            if name not in self.waiting:
                if self.real_getter is None:
                    raise AttributeError(name)  # now Python asks the class
                value = self.real_getter(name)
            else:
                value, absence = self.held_back.get(name, ABSENT), AttributeError(name)
                getter = getter_of(self.module) or self.real_getter
                with _InUse(self.module, name):
                    try:
                        value = getter(name) if value is ABSENT else value
                    except AttributeError as error:
                        absence = error
                value = _on_use(self.module, name, value)
                if value is ABSENT:
                    raise absence
            names = namespace(self.module)
            for other in list(self.waiting):  # a getter may fill in all its names at once
                if other != name and other in names:
                    _on_use(self.module, other, names[other])
            return value
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    def remove(self) -> None:
        names = namespace(self.module)
        if names.get("__getattr__") is self:
            if self.real_getter is None:
                del names["__getattr__"]
            else:
                names["__getattr__"] = self.real_getter


class _ImportTrap(_Trap):
    """Swaps a ``lazy import`` for one of our own, which Python resolves through this module.

    The module's own functions read the name from its dict, so no ``__getattr__`` would see them.
    """

    def __init__(self, module: object, name: str) -> None:
        super().__init__(module)
        self.name = name
        self.real = namespace(module)[name]
        scope: dict[str, Any] = {"__name__": __name__}
        exec(f"lazy from {__name__} import use_{id(module)}_{name} as decoy", scope)
        self.decoy = scope["decoy"]

    def set(self) -> None:
        namespace(self.module)[self.name] = self.decoy

    def use(self) -> object:
        with _InUse(self.module, self.name):
            value = self.real.resolve()
        namespace(self.module)[self.name] = value
        try:
            return _on_use(self.module, self.name, value)
        except BaseException:
            namespace(self.module)[self.name] = self.decoy if self.waiting else self.real
            raise

    def remove(self) -> None:
        _import_traps.pop((id(self.module), self.name), None)
        if namespace(self.module).get(self.name) is self.decoy:
            namespace(self.module)[self.name] = self.real


def __getattr__(name: str) -> object:
    """Python comes here when it resolves the decoy of an ``_ImportTrap``."""
    for (key, attribute), trap in _import_traps.copy().items():
        if name == f"use_{key}_{attribute}":
            return trap.use()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class _InUse:
    """Marks a look-up in progress, so that the imports it causes do not start it again."""

    def __init__(self, module: object, name: str) -> None:
        self._key = (id(module), name)

    def __enter__(self) -> None:
        thread.in_use += (self._key,)

    def __exit__(self, *exc_info: object) -> None:
        thread.in_use = thread.in_use[:-1]


def is_being_used(module: object, name: str) -> bool:
    return (id(module), name) in thread.in_use


def getter_of(module: object) -> "Any":
    """The module's own ``__getattr__``, or that of its class; never a trap. None if it has none."""
    getter = namespace(module).get("__getattr__")
    if type(getter) is _GetattrTrap:
        getter = getter.real_getter
    if getter is None:
        method = class_attribute(type(module), "__getattr__")
        return None if method is ABSENT else method.__get__(module)
    return getter


def import_path(module: object, name: str) -> str:
    """What a ``lazy import`` names. Only its repr tells."""
    trap = _import_traps.get((id(module), name))
    return repr(namespace(module)[name] if trap is None else trap.real).split("'")[1]
