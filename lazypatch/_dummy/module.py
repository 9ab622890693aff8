"""The dummy module, and whether a patch calls for one."""

import sys
from _frozen_importlib import ModuleSpec

from lazypatch import _registry
from lazypatch._apply import events, guards, lifecycle
from lazypatch._apply.wording import repeated_failure
from lazypatch._cpython import ModuleType
from lazypatch._dummy.placeholder import Absence, is_dunder
from lazypatch._registry import Record

ORIGIN = "lazypatch dummy"


class DummyModule(ModuleType):
    """A package that has every name. ``makers`` are the patches that call for it."""

    __slots__ = ("_lazypatch_absence",)

    def __init__(self, name: str, makers: "list[Record]") -> None:
        super().__init__(name)
        first = makers[0]
        if first.absence is None:
            absent = first.target.text if first.verb.makes_dummy else name
            first.absence = Absence(
                f"{absent} is not installed, and the dummy from {first.origin} stands in for it"
            )
        self._lazypatch_absence: Absence = first.absence
        self.__path__ = []
        self.__package__ = name
        for maker in makers:
            if maker.version is not None and maker.target.text == name:
                self.__version__ = maker.version

    def __getattr__(self, name: str) -> object:
        if is_dunder(name):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        path = f"{self.__name__}.{name}"
        if path in _registry.watchers and sys.modules.get(self.__name__) is self:
            try:
                __import__(path)  # it has patches, so it must be a module and no placeholder
                return sys.modules[path]
            except ModuleNotFoundError:
                pass
        return self._lazypatch_absence.placeholder(path)

    def __mro_entries__(self, bases: "tuple[object, ...]") -> "tuple[type, ...]":
        """Lets a class inherit from a dummy module.

        A patch on ``"gone.Class.method"`` cannot tell that ``Class`` is no module, and makes one.
        """
        placeholder = self._lazypatch_absence.placeholder(self.__name__)
        vars(placeholder).update(item for item in vars(self).items() if not is_dunder(item[0]))
        return placeholder.__mro_entries__(bases)


def new_spec(name: str, loader: object) -> ModuleSpec:
    return ModuleSpec(name, loader, origin=ORIGIN, is_package=True)  # type: ignore[arg-type]


def is_wanted(record: Record) -> bool:
    """The patch has a dummy or a redirect to serve. Ask its guards whether it is to."""
    if record.state == "failed":
        if record not in _registry.watchers.get(record.target.modules[0], ()):
            return False  # its group has dealt with the failure
        raise repeated_failure(record)
    if record.guards_passed_round == record.round or record.state == "applied":
        return record.state != "undone"
    if not (record.is_due or record.verb.serves_module):  # if skipped, that is asked again
        return False
    try:
        objection = guards.objection(record)
    except Exception as error:
        cause = error
    else:
        if objection is None:
            lifecycle.pass_guards(record, record.round)
        else:
            lifecycle.settle(record, record.round, skipped_because=objection)
        return objection is None
    events.fail_now(record, cause)
    return False


def mark_served(makers: "list[Record]") -> None:
    """A ``dummy()`` has now applied. A patch with ``missing="dummy"`` still has its work to do."""
    for record in makers:
        if record.verb.makes_dummy:
            lifecycle.settle(record, record.round)
