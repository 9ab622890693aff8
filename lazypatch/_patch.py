"""Registering a patch, and the handle that users get for it."""

import sys

from lazypatch import _hook, _registry
from lazypatch._registry import Record, lock, replacements, settings, thread, watchers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import FrameType
    from typing import Any

    from lazypatch._registry import State
    from lazypatch._target import Target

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


def register(
    verb: str, target: "Target", payload: object, options: "dict[str, Any]", caller: "FrameType"
) -> Patch:
    """``options`` have been checked. Each process of a job runs this for each patch."""
    record = Record(verb, target, payload)
    record.registrar = registrar = caller.f_globals.get("__name__")
    if type(registrar) is str and registrar[:10] in ("lazypatch", "lazypatch."):
        caller, record.registrar = _user_of(caller)
    record.caller, record.offset = caller.f_code, caller.f_lasti
    record.patch = patch = Patch(record)
    loading, group = thread.loading, thread.group
    if group is not None and group.if_current():
        options = {**group.enrol(record), **options}
    if loading is not None:
        loading.records.append(record)
        record.folder = loading.folder
        if loading.missing is not None and verb != "dummy":
            record.missing = loading.missing
    for name in options:
        setattr(record, "stated_origin" if name == "origin" else name, options[name])
    if _enter(record):
        with lock:
            from lazypatch import _admit
        _admit.admit(record)
    return patch


def _enter(record: Record) -> bool:
    """Put the patch in the tables. False in the common case: it only has to wait for an import."""
    modules = record.target.modules
    needs_engine = not modules or record.visible_to is not None
    if record.group is not None and any(group.fallen for group in record.group.lineage()):
        needs_engine = True
    elif modules and modules[0] == "__main__" and record.verb not in ("on_import", "dummy"):
        record.state, modules = "skipped", ()
        record.problem = "the launcher does not run this program"  # until it does
        record.is_for_main = settings.has_main_patches = True
    _hook.install()
    with lock:
        record.serial = settings.last_serial = settings.last_serial + 1
        _registry.records[record] = None
        if modules:
            _registry.roots.add(modules[0])
        for name in modules:
            if name in watchers:
                watchers[name][record] = None
            else:
                watchers[name] = {record: None}
            # In this order: an import that has ended by the first test has filled sys.modules.
            if name in _being_imported or name in sys.modules:
                needs_engine = True
        if modules and record.verb == "replace":
            rivals = replacements.get(record.target.path, ())
            replacements[record.target.path] = (*rivals, record)
            needs_engine = needs_engine or bool(rivals)
        if record.verb == "dummy" or record.missing == "dummy":
            _registry.dummy_makers[record] = None
    return needs_engine


def _user_of(frame: "FrameType") -> "tuple[FrameType, str | None]":
    """The frame to name as origin, and the registrar, when our own code makes the call.

    For a patch set that ships with lazypatch, the origin lies in that set.
    """
    first = frame
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] == "lazypatch":
        frame = frame.f_back
    if frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = first
    # A recipe never calls its user's copy of the original, so that copy is patched too.
    is_recipe = first.f_globals["__name__"].startswith("lazypatch.recipes.")
    return frame, (first if is_recipe else frame).f_globals.get("__name__")


def undo(records: "Sequence[Record]") -> None:
    if records:
        with lock:
            from lazypatch import _events
        _events.undo(records)


def begin_batch() -> bool:
    """Patches registered from here on share one search for their copies. False if one has begun."""
    if thread.batch is not None:
        return False
    thread.batch = {}
    return True


def end_batch(is_outermost: bool) -> None:
    if is_outermost:
        stacks, thread.batch = thread.batch, None
        if stacks:
            with lock:
                from lazypatch import _events
            _events.spread(stacks)
