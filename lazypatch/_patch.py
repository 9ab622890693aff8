"""The handles that users hold: ``Patch`` and ``Group``."""

import sys

from lazypatch import _cpython, _registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from lazypatch._registry import GroupState, Record, State


def undo(records: "Sequence[Record]") -> None:
    if records:
        with _cpython.lock:
            from lazypatch import _events
        _events.undo(records)


class Batch:
    """Patches registered in this block share one search for their copies, at its end."""

    def __enter__(self) -> None:
        self._is_outermost = _registry.thread.batch is None
        if self._is_outermost:
            _registry.thread.batch = {}

    def __exit__(self, *exc_info: object) -> None:
        if self._is_outermost:
            stacks, _registry.thread.batch = _registry.thread.batch, None
            if stacks:
                with _cpython.lock:
                    from lazypatch import _events
                _events.spread(stacks)


class Patch:
    """A registered patch. ``with patch:`` undoes it on exit."""

    __module__ = "lazypatch"
    __slots__ = ("__weakref__", "_record")

    def __init__(self, record: "Record") -> None:
        self._record = record

    @property
    def target(self) -> str:
        """The target as it was written; for a live object, a description of it."""
        return self._record.target.text

    @property
    def state(self) -> "State":
        return self._record.state

    @property
    def origin(self) -> str:
        """Where the patch was registered, as ``"file:line"``."""
        return self._record.origin

    @property
    def reason(self) -> "str | None":
        return self._record.reason

    def undo(self) -> None:
        """Take the patch away, or drop it if it is pending. Undoing twice is harmless."""
        undo([self._record])

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<Patch {self._record.verb} {self.target}, {self.state}, from {self.origin}>"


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
        self._batch: Batch | None = None

    def __enter__(self) -> Group:
        if self._batch is not None:
            raise RuntimeError(f"group {self._state.name!r} has been entered before")
        state = self._state
        state.parent = current_group()
        state.inside_import = _cpython.innermost_import(sys._getframe())
        self._outer, _registry.thread.group = _registry.thread.group, state
        self._batch = Batch()
        self._batch.__enter__()
        return Group(state)

    def __exit__(self, error_type: object, *exc_info: object) -> None:
        assert self._batch is not None
        _registry.thread.group = self._outer
        self._state.inside_import = None
        try:
            if error_type is not None:
                undo(self._state.records[:])
        finally:
            self._batch.__exit__()


def current_group() -> "GroupState | None":
    """The group whose block is running, unless an import lies between it and the caller."""
    group = _registry.thread.group
    if group is None or group.inside_import is not _cpython.innermost_import(sys._getframe()):
        return None
    return group
