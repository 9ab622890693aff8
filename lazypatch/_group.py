"""Groups: the ``with`` block that collects patches, and the handle that users get for them.

``_engine/turn.py`` brings a group down when one of its patches fails.
"""

import sys

from lazypatch import _cpython
from lazypatch._hints import TYPE_CHECKING, Any, Callable, FrameType
from lazypatch._options import check_options
from lazypatch._patch import begin_batch, end_batch, undo
from lazypatch._registry import GROUP_OPTIONS, Record, thread

if TYPE_CHECKING:
    from lazypatch._errors import PatchError
    from lazypatch._patch import Patch

_task_variable: "list[Any]" = []  # see _open_in_task()


class Group:
    """Patches that stand or fall together. ``with a_group:`` undoes them on exit."""

    __module__ = "lazypatch"

    def __init__(self, state: "GroupBlock") -> None:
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
        self._state.is_temporary = True
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<Group {self.name!r} of {len(self._state.members)} patches>"


class GroupBlock:
    """The ``with group(...)`` block, and the patches that it collects. Users get a ``Group``."""

    parent: "GroupBlock | None" = None  # the group around it
    # Written by the event in which a member fails.
    has_fallen = False
    is_notified = False  # on_failure has been called, or is about to be
    is_reporting = False  # on_failure is running
    has_handled = False  # on_failure has returned
    is_temporary = False  # `with a_group:` is going to undo it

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
        self.name, self.on_failure = name, on_failure
        self.members: list[Record] = []  # those of nested groups too
        self.lineage: tuple[GroupBlock, ...] = (self,)  # and those around it, from the inside out
        self._defaults = check_options("group", GROUP_OPTIONS, options)
        self._was_entered = False
        self._entered_in_import: FrameType | None = None
        self._earlier: GroupBlock | None = None  # the block that was this thread's newest before it
        self._context: Any = None

    def __enter__(self) -> Group:
        if self._was_entered:
            raise RuntimeError(f"group {self.name!r} has been entered before")
        self._was_entered = True
        self.parent = parent = _current_block(sys._getframe())
        if parent is not None:
            self.lineage = (self, *parent.lineage)
            self._defaults = {**parent._defaults, **self._defaults}
        self._entered_in_import = _cpython.innermost_import(sys._getframe())
        self._context = _open_in_task()
        if self._context is not None:
            self._context.set((*self._context.get(), self))
        handle = Group(self)  # now, or Ctrl-C in there would leave the block open for good
        self._earlier, thread.group = thread.group, self
        self._owns_batch = begin_batch(self._is_in_this_task)
        return handle

    def __exit__(self, error_type: object, *exc_info: object) -> None:
        try:
            self._close()
            if error_type is not None:
                undo(self.members[:], is_failure=True)
        finally:
            end_batch(self._owns_batch)

    def enrol(
        self, record: Record, caller: "FrameType"
    ) -> "tuple[GroupBlock | None, dict[str, Any]]":
        """Let a new patch join. Returns its group, and the defaults of its options."""
        block = _current_block(caller)
        if block is None:
            return None, {}
        block.add(record)
        options, defaults = record.verb.options, block._defaults
        return block, defaults and {name: defaults[name] for name in defaults if name in options}

    def add(self, record: Record) -> None:
        for group in self.lineage:
            group.members.append(record)

    def _close(self) -> None:
        """The blocks of tasks and generators need not end in the order in which they began."""
        if thread.group is self:
            thread.group = self._earlier
        block = thread.group
        while block is not None:
            if block._earlier is self:
                block._earlier = self._earlier
            block = block._earlier
        if self._context is not None:
            self._context.set(tuple(block for block in self._context.get() if block is not self))
        self._entered_in_import = self._earlier = self._context = None

    def _is_in_fallback(self) -> bool:
        """What on_failure registers must not join the group that has fallen."""
        return self.is_reporting or (self.parent is not None and self.parent._is_in_fallback())

    def _is_in_this_task(self) -> bool:
        return self._context is None or self in self._context.get()


def _current_block(caller: "FrameType") -> "GroupBlock | None":
    """The block that a patch joins if it is registered here and now."""
    block = thread.group
    while block is not None:
        if block._is_in_this_task() and not block._is_in_fallback():
            # Nor do the patches of a module that is imported inside the block.
            is_direct = block._entered_in_import is _cpython.innermost_import(caller)
            return block if is_direct else None
        block = block._earlier
    return None


def _open_in_task() -> "Any":
    """A context variable for the blocks that are open in a task. None if there can be no tasks.

    Each library with tasks has loaded ``_contextvars``, and a bare interpreter has not.
    """
    module = sys.modules.get("_contextvars")
    if module is not None and not _task_variable:
        _task_variable.append(module.ContextVar("lazypatch groups", default=()))
    return _task_variable[0] if _task_variable else None
