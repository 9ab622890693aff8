"""Groups: the ``with`` block that collects patches, and the handle that users get for them.

``_apply/outcome.py`` brings a group down when one of its patches fails.
"""

import sys

from lazypatch import _cpython
from lazypatch._options import check_options
from lazypatch._patch import begin_batch, end_batch, undo
from lazypatch._registry import SHARED_OPTIONS, GroupState, Record, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from lazypatch._errors import PatchError
    from lazypatch._patch import Patch


class Group:
    """Patches that stand or fall together. ``with a_group:`` undoes them on exit."""

    __module__ = "lazypatch"

    def __init__(self, state: GroupState) -> None:
        self._state = state

    @property
    def name(self) -> str:
        """The name that was given to ``group()``."""
        return self._state.name

    @property
    def patches(self) -> "tuple[Patch, ...]":
        """Every patch that joined, in order of registration and in whatever state."""
        return tuple(record.patch for record in self._state.members)

    def undo(self) -> None:
        """Undo all of the group's patches."""
        undo(self._state.members[:])

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<Group {self.name!r} of {len(self._state.members)} patches>"


class GroupBlock(GroupState):
    """The ``with group(...)`` block. The patches that it collects stay on when it ends."""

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
        self.name, self.on_failure, self.members = name, on_failure, []
        self._defaults = check_options("group", SHARED_OPTIONS, options)
        self._was_entered = False
        self._entered_in_import: FrameType | None = None

    def __enter__(self) -> Group:
        if self._was_entered:
            raise RuntimeError(f"group {self.name!r} has been entered before")
        self._outer = outer = thread.group
        if isinstance(outer, GroupBlock) and outer._is_open_here():
            self.parent = outer
            self._defaults = {**outer._defaults, **self._defaults}
        self._entered_in_import = _cpython.innermost_import(sys._getframe())
        thread.group = self
        self._was_entered = True
        self._owns_batch = begin_batch()
        return Group(self)

    def __exit__(self, error_type: object, *exc_info: object) -> None:
        thread.group = self._outer
        self._entered_in_import = None  # the frame would keep its locals alive
        try:
            if error_type is not None:
                undo(self.members[:])
        finally:
            end_batch(self._owns_batch)

    def enrol(self, record: Record) -> "dict[str, Any]":
        if not self._is_open_here():
            return {}
        record.group = self
        for group in self.lineage():
            group.members.append(record)
        options = record.verb.options
        return {name: value for name, value in self._defaults.items() if name in options}

    def _is_open_here(self) -> bool:
        """False in a module that was imported from inside the block: its patches do not join."""
        return self._entered_in_import is _cpython.innermost_import(sys._getframe())
