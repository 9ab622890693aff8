"""Groups: the ``with`` block that collects patches, and the handle that users get for them.

``_patch`` lets a new patch join, and ``_apply/outcome.py`` brings a group down when one fails.
"""

import sys

from lazypatch import _cpython
from lazypatch._options import check_options
from lazypatch._patch import begin_batch, end_batch, is_open_here, undo
from lazypatch._registry import SHARED_OPTIONS, GroupState, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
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


class GroupBlock:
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
        self._state = state = GroupState()
        state.name, state.on_failure, state.members = name, on_failure, []
        state.defaults = check_options("group", SHARED_OPTIONS, options)
        self._was_entered = False

    def __enter__(self) -> Group:
        state = self._state
        if self._was_entered:
            raise RuntimeError(f"group {state.name!r} has been entered before")
        self._outer = outer = thread.group
        state.parent = outer if outer is not None and is_open_here(outer) else None
        state.opened_in_import = _cpython.innermost_import(sys._getframe())
        thread.group = state
        self._was_entered = True
        self._owns_batch = begin_batch()
        return Group(state)

    def __exit__(self, error_type: object, *exc_info: object) -> None:
        state = self._state
        thread.group = self._outer
        state.opened_in_import = None  # the frame would keep its locals alive
        try:
            if error_type is not None:
                undo(state.members[:])
        finally:
            end_batch(self._owns_batch)
