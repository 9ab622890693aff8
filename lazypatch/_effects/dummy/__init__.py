"""Standing in for absent modules, for ``dummy()`` and for any patch with ``missing="dummy"``.

A dummy for the whole process is served by the import hook, when no finder knows the module.
``metadata`` gives it a version. One with ``visible_to`` is ``scoped``, and goes another way.
"""

import sys

from lazypatch import _engine, _registry
from lazypatch._dummy.placeholder import Absence, DummyModule
from lazypatch._effects import Finding
from lazypatch._effects.supplying import Supplier, is_wanted
from lazypatch._engine.turn import Event
from lazypatch._errors import Needless
from lazypatch._hints import Iterable, ModuleSpec
from lazypatch._raw import is_dummy
from lazypatch._registry import Record
from lazypatch._target import is_within

ORIGIN = "lazypatch dummy"

_absences: "dict[Record, Absence]" = {}  # what all the dummies of one patch share
_served: "set[str]" = set()  # the names of the dummies that have been imported


class Dummy(Supplier):
    def admit(self) -> None:
        if self.record.visible_to:
            _registry.load("lazypatch._effects.dummy.scoped:add")(self.record)

    def locate(self, event: Event) -> "Iterable[object]":
        walk = self.reach(event) if self.record.state == "pending" else None
        return [Needless("the module is there")] if walk and walk.status == "found" else []

    def apply(self, place: object, event: Event) -> None:
        """Serving the module is all that there is to do."""

    def is_in_doubt(self) -> bool:
        return False

    def examine(self) -> "Iterable[Finding]":
        if self.record.state == "pending":
            yield "pending", "no import has needed this dummy so far; there is nothing to do"

    def try_out(self, broken: "dict[str, BaseException]") -> None:
        """It is no fault if nothing needs it."""


def provide(name: str, path: object, spec: "ModuleSpec | None") -> "ModuleSpec | None":
    makers = [] if spec else list(filter(is_wanted, _covering(name)))
    return new_spec(name, _Loader(makers)) if makers else spec


def new_spec(name: str, loader: object) -> ModuleSpec:
    return ModuleSpec(name, loader, origin=ORIGIN, is_package=True)  # type: ignore[arg-type]


def new_module(name: str, makers: "list[Record]") -> DummyModule:
    """``makers`` are the patches that call for it. A ``dummy()`` among them has now applied."""
    first = makers[0]
    absent = first.target.text if type(first.effect) is Dummy else name
    explanation = f"{absent} is not installed, and the dummy from {first.origin} stands in for it"
    module = DummyModule(name, _absences.setdefault(first, Absence(explanation)))
    for maker in makers:
        if maker.version is not None and maker.target.text == name:
            vars(module)["__version__"] = maker.version
    _enlist(makers)
    return module


class _Loader:
    def __init__(self, makers: "list[Record]") -> None:
        self._makers = makers

    def create_module(self, spec: ModuleSpec) -> DummyModule:
        _served.add(spec.name)
        return new_module(spec.name, self._makers)

    def exec_module(self, module: DummyModule) -> None:
        pass


def _covering(name: str) -> "list[Record]":
    """The patches that would make a dummy of this module if it were absent."""
    has_dummy_parent = is_dummy(sys.modules.get(name.rpartition(".")[0]))
    return [
        record
        for record in _engine.watching(name.partition(".")[0])
        if record.missing == "dummy" and record.visible_to is None
        if name in record.target.modules
        or (
            has_dummy_parent
            and type(record.effect) is Dummy
            and is_within(name, record.target.text)
        )
    ]


def _enlist(makers: "list[Record]") -> None:
    for effect in (record.effect for record in makers):
        if _drop_unwanted not in effect.clean_ups:
            effect.clean_ups += (_drop_unwanted,)
        if type(effect) is Dummy:
            effect.mark_served()


def _drop_unwanted(undone: Record) -> None:
    """Take each dummy out of ``sys.modules`` that no patch calls for any more."""
    _absences.pop(undone, None)
    for name in sorted(_served):
        makers = _covering(name) if is_dummy(sys.modules.get(name)) else []
        makers = [each for each in makers if each.is_alive and is_wanted(each)]
        _enlist(makers)
        if not makers:
            _served.discard(name)
            if is_dummy(sys.modules.get(name)):
                _engine.evict(name)
