"""The dummy module, and whether a patch calls for one."""

import sys
from _frozen_importlib import ModuleSpec

from lazypatch import _events, _guards, _registry
from lazypatch._dummy.placeholder import Absence, is_dunder
from lazypatch._outcome import repeat_failure, settle
from lazypatch._registry import Record
from lazypatch._types import ModuleType

ORIGIN = "lazypatch dummy"


class DummyModule(ModuleType):
    __slots__ = ("_lazypatch_absence",)

    def __init__(self, name: str, makers: "list[Record]") -> None:
        super().__init__(name)
        first = makers[0]
        if first.absence is None:
            absent = first.target.text if first.verb == "dummy" else name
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
                __import__(path)  # `from package import module` must meet that module's patches
                return sys.modules[path]
            except ModuleNotFoundError:
                pass
        return self._lazypatch_absence.placeholder(path)

    def __mro_entries__(self, bases: "tuple[object, ...]") -> "tuple[type, ...]":
        """In "gone.Class.method", nothing says that Class is not a module."""
        placeholder = self._lazypatch_absence.placeholder(self.__name__)
        vars(placeholder).update(item for item in vars(self).items() if not is_dunder(item[0]))
        return placeholder.__mro_entries__(bases)


def new_spec(name: str, loader: object) -> ModuleSpec:
    return ModuleSpec(name, loader, origin=ORIGIN, is_package=True)  # type: ignore[arg-type]


def is_wanted(record: Record) -> bool:
    """A patch that makes dummies is due when its module turns out to be absent."""
    if record.state == "failed":
        raise repeat_failure(record)
    if record.cleared_round == record.round or record.state == "applied":
        return record.state != "undone"
    if not record.is_due and record.verb != "dummy":
        return False
    try:
        objection = _guards.objection(record)
    except Exception as error:
        cause = error
    else:
        if objection is None:
            record.cleared_round = record.round
        else:
            settle(record, record.round, skipped_because=objection)
        return objection is None
    run = _events.new_run()
    run.fail(record, cause)
    _events.complete(run)
    return False


def mark_served(makers: "list[Record]") -> None:
    for record in makers:
        if record.verb == "dummy":
            settle(record, record.round)
