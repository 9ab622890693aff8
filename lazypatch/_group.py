"""Groups: the state that the engine sees, the handle that users hold, and the ``with`` block."""

import sys

from lazypatch import _cpython, _registry
from lazypatch._options import OPTIONS, check_options
from lazypatch._patch import begin_batch, end_batch, undo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from lazypatch._errors import PatchError
    from lazypatch._patch import Patch
    from lazypatch._registry import Record


class GroupState:
    """Patches that stand or fall together. Its public face is ``Group``."""

    def __init__(
        self,
        name: str,
        on_failure: "Callable[[PatchError], object] | None",
        options: "dict[str, Any]",
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a group is named by a string, not {type(name).__name__}")
        if on_failure is not None and not callable(on_failure):
            raise TypeError(f"on_failure= takes a callable, not {on_failure!r}")
        self.name = name
        self.on_failure = on_failure
        self.options = check_options("group", options)
        self.records: list[Record] = []
        self.parent: GroupState | None = None
        self.fallen = False
        self.is_notified = False
        self.inside_import: FrameType | None = None

    def lineage(self) -> "list[GroupState]":
        return [self, *(self.parent.lineage() if self.parent else ())]

    def if_current(self) -> "GroupState | None":
        """None if an import lies between this group's block and the caller."""
        return self if self.inside_import is _cpython.innermost_import(sys._getframe()) else None

    def enrol(self, record: "Record") -> "dict[str, Any]":
        """Let a patch join, and return the defaults that it is given."""
        record.group = self
        defaults = {}
        for group in reversed(self.lineage()):
            group.records.append(record)
            defaults.update(group.options)
        return {name: value for name, value in defaults.items() if name in OPTIONS[record.verb]}


class Group:
    """Patches that stand or fall together. ``with a_group:`` undoes them on exit."""

    __module__ = "lazypatch"

    def __init__(self, state: "GroupState") -> None:
        self._state = state

    @property
    def name(self) -> str:
        return self._state.name

    @property
    def patches(self) -> "tuple[Patch, ...]":
        """Every patch that joined, in order of registration and in whatever state."""
        return tuple(record.patch for record in self._state.records)

    def undo(self) -> None:
        undo(self._state.records[:])

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<Group {self.name!r} of {len(self._state.records)} patches>"


class GroupBlock:
    """The ``with group(...)`` block, which collects patches and leaves them on."""

    def __init__(self, state: "GroupState") -> None:
        self._state = state
        self._was_entered = False

    def __enter__(self) -> Group:
        if self._was_entered:
            raise RuntimeError(f"group {self._state.name!r} has been entered before")
        state = self._state
        state.parent = _registry.thread.group and _registry.thread.group.if_current()
        state.inside_import = _cpython.innermost_import(sys._getframe())
        self._outer, _registry.thread.group = _registry.thread.group, state
        self._was_entered = True
        self._owns_batch = begin_batch()
        return Group(state)

    def __exit__(self, error_type: object, *exc_info: object) -> None:
        _registry.thread.group = self._outer
        self._state.inside_import = None
        try:
            if error_type is not None:
                undo(self._state.records[:])
        finally:
            end_batch(self._owns_batch)
