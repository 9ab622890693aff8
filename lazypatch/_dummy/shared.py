"""Dummies for the whole process, which the hook serves when no finder knows the module."""

import sys

from lazypatch import _registry, _watching
from lazypatch._apply import lifecycle
from lazypatch._apply.packages import evict
from lazypatch._dummy.module import DummyModule, is_wanted, mark_served, new_spec
from lazypatch._lookup.lazy import is_dummy
from lazypatch._registry import Record
from lazypatch._target import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

_served: "set[str]" = set()  # the names of the dummies that have been imported


def spec_for(name: str) -> "ModuleSpec | None":
    makers = [record for record in _covering(name) if is_wanted(record)]
    return new_spec(name, _DummyLoader(makers)) if makers else None


class _DummyLoader:
    def __init__(self, makers: "list[Record]") -> None:
        self._makers = makers

    def create_module(self, spec: "ModuleSpec") -> DummyModule:
        return DummyModule(spec.name, self._makers)

    def exec_module(self, module: DummyModule) -> None:
        _note_served(module.__name__, self._makers)


def _covering(name: str) -> "list[Record]":
    """The patches that would make a dummy of this module if it were absent."""
    has_dummy_parent = is_dummy(sys.modules.get(name.rpartition(".")[0]))
    return [
        record
        for record in _watching.watching(name.partition(".")[0])
        if record in _registry.dummy_makers and record.visible_to is None
        if name in record.target.modules
        or (has_dummy_parent and record.verb.makes_dummy and is_within(name, record.target.text))
    ]


def _note_served(name: str, makers: "list[Record]") -> None:
    _served.add(name)
    for record in makers:
        lifecycle.call_on_undo(record, _drop_unwanted)
    mark_served(makers)


def _drop_unwanted(_: Record) -> None:
    """After an undo, take each dummy out of ``sys.modules`` that no patch calls for any more."""
    for name in sorted(_served):
        _served.discard(name)
        if is_dummy(sys.modules.get(name)):
            makers = [
                each for each in _covering(name) if each.state != "failed" and is_wanted(each)
            ]
            if makers:
                _note_served(name, makers)
            else:
                evict(name)
