"""Registering a patch, and the handle that users get for it.

Each process of a job registers every patch, and most targets are not loaded at that time. Then
all there is to do is to make a record and enter it in the tables. The engine is loaded only when
a patch may have to apply at once.
"""

import sys

from lazypatch import _hook
from lazypatch._registry import (
    ProgramRecord,
    Record,
    dummy_makers,
    lock,
    records,
    replacements,
    roots,
    settings,
    thread,
    watchers,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import FrameType
    from typing import Any

    from lazypatch._registry import GroupState, State, Verb
    from lazypatch._target import Target

# importlib has a lock for each name that some thread is importing.
_being_imported = vars(sys.modules["_frozen_importlib"])["_module_locks"]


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
        """One of "pending", "applied", "skipped", "failed" and "undone"."""
        return self._record.state

    @property
    def origin(self) -> str:
        """Where the patch was registered, as ``"file:line"``."""
        return self._record.origin

    @property
    def reason(self) -> "str | None":
        """The text that was given as ``reason=``."""
        return self._record.reason

    def undo(self) -> None:
        """Take the patch away, or drop it if it is pending. Undoing twice is harmless."""
        undo([self._record])

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<Patch {self._record.verb.name} {self.target}, {self.state}, from {self.origin}>"


def register(
    verb: "Verb", target: "Target", payload: object, options: "dict[str, Any]", caller: "FrameType"
) -> Patch:
    """``options`` have been checked. ``caller`` is the frame that called the verb."""
    modules = target.modules
    is_for_program = modules and modules[0] == "__main__" and not verb.targets_module
    record = ProgramRecord() if is_for_program else Record()
    record.verb, record.target, record.payload = verb, target, payload
    registrar = caller.f_globals.get("__name__")
    if type(registrar) is str and registrar[:10] in ("lazypatch", "lazypatch."):
        caller, registrar = _user_behind(caller)
    record.registrar, record.caller, record.offset = registrar, caller.f_code, caller.f_lasti
    record.patch = patch = Patch(record)
    # The call's own options win over its group's, and those over its patch set's.
    loading, group = thread.loading, thread.group
    if loading is not None:
        loading.records.append(record)
        record.folder = loading.folder
        if loading.missing is not None and "missing" in verb.options:
            record.missing = loading.missing
    if group is not None and is_open_here(group):
        options = {**_join(group, record), **options}
    for name in options:
        setattr(record, "stated_origin" if name == "origin" else name, options[name])
    if _enter(record):
        with lock:
            from lazypatch import _engine
        _engine.admit(record)
    return patch


def is_open_here(group: "GroupState") -> bool:
    """False in a module that was imported from inside the group's block: that does not join."""
    from lazypatch._cpython import innermost_import  # loaded since the group was made

    return group.opened_in_import is innermost_import(sys._getframe())


def _join(group: "GroupState", record: Record) -> "dict[str, Any]":
    """Make the patch a member, and return the default options that its verb takes."""
    record.group = group
    defaults = {}
    for each in reversed(group.lineage()):
        each.members.append(record)
        defaults.update(each.defaults)
    return {name: value for name, value in defaults.items() if name in record.verb.options}


def _enter(record: Record) -> bool:
    """Put the patch in the tables. False in the common case: it only has to wait for an import."""
    modules = record.target.modules  # none for a live object
    needs_engine = not modules or record.visible_to is not None
    if record.group is not None and record.group_has_fallen:
        needs_engine = True
    if record.is_for_program:  # no import of __main__ is going to come
        settings.has_program_patches, modules = True, ()
    _hook.install()
    with lock:
        record.serial = settings.last_serial = settings.last_serial + 1
        records[record] = None
        if modules:
            roots.add(modules[0])
        for name in modules:
            if name in watchers:
                watchers[name][record] = None
            else:
                watchers[name] = {record: None}
            # Another thread may finish this import right now. It fills sys.modules before it gives
            # up its lock, so in this order one of the two tests is sure to see the module.
            if name in _being_imported or name in sys.modules:
                needs_engine = True
        if modules and record.verb.replaces:
            rivals = replacements.get(record.target.path, ())
            replacements[record.target.path] = (*rivals, record)
            needs_engine = needs_engine or bool(rivals)
        if record.verb.makes_dummy or record.missing == "dummy":
            dummy_makers[record] = None
    return needs_engine


def _user_behind(frame: "FrameType") -> "tuple[FrameType, str | None]":
    """The frame to name as origin, and the registrar, when lazypatch's own code calls a verb.

    That is the user's frame that called into lazypatch. If an import comes first, the call is
    from a patch set that ships with lazypatch, and the origin lies in that set.
    """
    first = frame
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] == "lazypatch":
        frame = frame.f_back
    if frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = first
    # A registrar keeps its copies of the original, in case its patch calls them. A recipe never
    # calls those of its user, so the recipe is the registrar, and the user's copies are patched.
    is_recipe = first.f_globals["__name__"].startswith("lazypatch.recipes.")
    return frame, (first if is_recipe else frame).f_globals.get("__name__")


def undo(undone: "Sequence[Record]") -> None:
    if undone:
        with lock:
            from lazypatch import _engine
        _engine.undo(undone)


def begin_batch() -> bool:
    """Let all changes until ``end_batch`` share one search for copies, which is the slow part.

    Returns False if this thread is in a batch already. Pass the result to ``end_batch``.
    """
    if thread.batch is not None:
        return False
    thread.batch = {}
    return True


def end_batch(is_outermost: bool) -> None:
    if is_outermost:
        stacks, thread.batch = thread.batch, None
        if stacks:
            with lock:
                from lazypatch import _engine
            _engine.find_copies(stacks)
