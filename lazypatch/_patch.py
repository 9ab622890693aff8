"""Registering a patch, and the import hook through which it waits for its module.

Each process of a job registers every patch, and most targets are not loaded at that time. Then
all there is to do is to make a record, enter it in the tables, and see that the hook is in. The
engine is loaded only when a patch may have to apply.

The hook has no file of its own, because each further file adds 1% to every start. For the same
reason the exit handler is here, and loads the verdict only if there may be something to say.
"""

import os
import sys
from _frozen_importlib_external import FileLoader
from _imp import acquire_lock, release_lock

from lazypatch._registry import (
    DUMMIES,
    REDIRECTS,
    ProgramRecord,
    Record,
    being_applied,
    import_bans,
    import_listeners,
    load,
    lock,
    providers,
    records,
    roots,
    set_modules,
    thread,
    watchers,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from types import FrameType, ModuleType
    from typing import Any

    from lazypatch._registry import State, Verb
    from lazypatch._target import Target

_importlib = vars(sys.modules["_frozen_importlib"])
_being_imported = _importlib["_module_locks"]  # has each name that some thread is importing
_IMPORTLIB_SEARCH = _importlib["_find_spec"].__code__

has_program_patches = False  # whether any patch on __main__ has been registered
last_serial = 0  # so also how many patches there have ever been
_has_exit_handler = False
_ENTRY, _VERDICT = "lazypatch._engine.entry:", "lazypatch._jobs.verdict"
_HEAR_WORKERS, _WATCH_CLUSTERS = _VERDICT + ":hear_workers", "lazypatch._start:watch_clusters"
# A process that imports one of these may get workers. Their findings must not be lost, and the user
# has to hear of a patch that does not reach them.
_WAYS_TO_WORKERS = {
    "multiprocessing.spawn": _HEAR_WORKERS,
    "ray._private.worker": _WATCH_CLUSTERS,
    "distributed.client": _WATCH_CLUSTERS,
}


class Patch:
    """A registered patch. ``with patch:`` undoes it on exit."""

    __module__ = "lazypatch"
    __slots__ = ("__weakref__", "_record")
    _record: Record  # set by register()

    @property
    def target(self) -> str:
        """The target as it was written; for a live object, a description of it."""
        return self._record.target.text

    @property
    def verb(self) -> str:
        """The name of the function that has registered the patch, such as "around"."""
        return self._record.verb.name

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
        self._record.is_temporary = True
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<Patch {self.verb} {self.target}, {self.state}, from {self.origin}>"


def register(
    verb: "Verb", target: "Target", payload: object, options: "dict[str, Any]", caller: "FrameType"
) -> Patch:
    """``options`` have been checked. ``caller`` is the frame that called the verb.

    This runs for each patch in each process, so it makes as few calls as it can.
    """
    global has_program_patches
    modules = target.modules  # none for a live object
    needs_engine = not modules
    if modules and modules[0] == "__main__" and (target.is_file or not target.names_module):
        record: Record = ProgramRecord()
        has_program_patches, modules = True, ()  # there is no import to wait for
    else:
        record = Record()
    record.verb, record.target, record.payload = verb, target, payload
    frame, registrar = caller, caller.f_globals.get("__name__")
    if type(registrar) is str and registrar[:10] in ("lazypatch", "lazypatch."):
        caller, registrar = user_behind(caller)
    record.registrar, record.caller, record.offset = registrar, caller.f_code, caller.f_lasti
    record.patch = patch = Patch()
    patch._record = record

    # The call's own options win over its group's, and those over its patch set's.
    loading, group = thread.loading, thread.group
    if group is not None:
        record.group, defaults = group.enrol(record, frame)
        options = {**defaults, **options}
    if thread.adopt is not None:
        options = {**thread.adopt(record), **options}
    if loading is not None:
        loading.records.append(record)
        record.folder = loading.folder
        if loading.missing is not None and "missing" in verb.options:
            options = {"missing": loading.missing, **options}
    if options:
        for name, value in options.items():
            setattr(record, "stated_origin" if name == "origin" else name, value)
        if record.missing not in verb.missing:  # a default that was meant for other verbs
            record.missing = "error"
        if record.missing == "dummy":
            providers[DUMMIES].update(modules[:1])
        needs_engine = needs_engine or record.key is not None

    if record.group is not None:
        needs_engine = needs_engine or record.group_has_fallen
    if _enter(record, modules, needs_engine):
        _admit(record, None)
    return patch


def register_again(record: Record) -> None:
    """Bring back a patch that has given way to one with its key. It has its old place."""
    serial = record.serial
    _enter(record, () if record.is_for_program else record.target.modules, needs_engine=True)
    _admit(record, serial)


def _admit(record: Record, serial: "int | None") -> None:
    try:
        if record.key is not None:
            record.serial = serial or load(_ENTRY + "serial_for")(record)
        load(_ENTRY + "admit")(record)
    finally:
        being_applied.remove(record)


def _enter(record: Record, modules: "tuple[str, ...]", needs_engine: bool) -> bool:
    """Put the patch in the tables. False in the common case: it only has to wait for an import."""
    global last_serial
    if type(sys.meta_path) is not MetaPath:
        put_hook_in()
    try:
        acquire_lock()  # quicker than `with lock`; Ctrl-C strikes only after this call
        record.serial = last_serial = last_serial + 1
        records[record] = None
        if modules:
            roots.add(modules[0])
            needs_engine = needs_engine or modules[0] in providers[REDIRECTS]
        for name in modules:
            if name in watchers:
                watchers[name][record] = None
            else:
                watchers[name] = {record: None}
            # Another thread may finish this import right now. It fills sys.modules before it gives
            # up its lock, so in this order one of the two tests is sure to see the module.
            if name in _being_imported or name in sys.modules:
                needs_engine = True
        if record.verb.enter is not None and record.verb.enter(record):
            needs_engine = True
        if needs_engine:
            being_applied.append(record)
    finally:
        release_lock()
    return needs_engine


def user_behind(frame: "FrameType") -> "tuple[FrameType, str | None]":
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


def beside_caller(path: str, caller: "FrameType") -> str:
    """The path, made absolute. It starts at the user's calling file, if there is one."""
    names = user_behind(caller)[0].f_globals
    file = names.get("__file__")
    # A file in a zip counts too, or the path would lead to some file in the current folder.
    if isinstance(file, str) and (
        os.path.isfile(file) or hasattr(names.get("__loader__"), "archive")
    ):
        path = os.path.join(os.path.dirname(os.path.realpath(file)), path)
    return os.path.abspath(path)


def undo(undone: "Sequence[Record]", is_failure: bool = False) -> None:
    if undone and sys.meta_path is not None:  # or a __del__ calls it, and nothing can be imported
        from lazypatch._engine import entry

        entry.undo(undone, is_failure)


def begin_batch(is_in_batch: "Callable[[], bool]" = lambda: True) -> bool:
    """Let all changes until ``end_batch`` share one search for copies, which is the slow part.

    Returns False if this thread is in a batch already. Pass the result to ``end_batch``.
    """
    if thread.batch is not None:
        return False
    thread.batch, thread.is_in_batch = {}, is_in_batch
    return True


def end_batch(is_outermost: bool) -> None:
    if is_outermost:
        batch, thread.batch = thread.batch, None
        thread.is_in_batch = bool  # or the thread would keep the group's patches alive
        if batch:
            from lazypatch._engine import entry

            entry.end_batch(batch)


class Finder:
    """Is asked about every import in the process, and passes the few that matter to the engine."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name in import_listeners:
            import_listeners[name](name)
        if name.partition(".")[0] not in roots and not import_bans:
            if name.rpartition(".")[2] not in set_modules:
                return None
        if name.startswith("lazypatch._"):  # or loading the engine would need the engine
            return None
        put_hook_in()  # someone may have rebound sys.meta_path to a plain list
        spec: ModuleSpec | None = load(_ENTRY + "find_spec")(name, path, target)
        return spec

    def find_distributions(
        self, context: "DistributionFinder.Context | None" = None
    ) -> "list[Distribution]":
        """Lets ``importlib.metadata`` see the version of a process-wide dummy."""
        if context is None or not context.name or not providers[DUMMIES]:
            return []
        return list(load("lazypatch._effects.dummy.metadata:find_distributions")(context))

    def __repr__(self) -> str:
        return "<lazypatch finder>"


class MetaPath(list):  # type: ignore[type-arg]
    """``sys.meta_path`` while the hook is in: importlib asks our finder first, wherever it stands.

    Some tools put their finder in front and import on the next line, which leaves us no moment to
    move back to the front. So the list gives another order to importlib alone. Everyone else sees
    the order that they gave it, and finds their finder where they left it.
    """

    __slots__ = ("plain",)
    plain: "list[Any]"  # the list that this one replaced, which uninstall() puts back

    def __iter__(self) -> "Iterator[Any]":
        if (self and self[0] is finder) or sys._getframe(1).f_code is not _IMPORTLIB_SEARCH:
            return list.__iter__(self)
        return iter([finder, *(other for other in self[:] if other is not finder)])

    def __radd__(self, front: "list[Any]") -> "MetaPath":
        """``sys.meta_path = [theirs] + sys.meta_path`` must not make it a plain list again."""
        joined = MetaPath([*front, *self])
        joined.plain = self.plain
        return joined


class _ExecModule:
    """``exec_module`` of Python's file loaders. It catches a module that is run past all finders.

    That is how ``spec_from_file_location`` is used. This is a descriptor, so that any other module
    gets the usual method, and runs with no frame of ours.
    """

    def __get__(self, loader: "Any", cls: "type | None" = None) -> "Any":
        usual = super(FileLoader, cls if loader is None else loader).exec_module  # type: ignore[misc]
        name = getattr(loader, "name", None)
        if (
            type(name) is not str
            or name.partition(".")[0] not in roots
            or name[:11] == "lazypatch._"
        ):
            return usual
        return load("lazypatch._engine.executions:watched_exec_module")(name, loader, usual)


finder = Finder()


def watch_exit() -> None:
    global _has_exit_handler
    if not _has_exit_handler:
        import atexit

        _has_exit_handler = True
        atexit.register(_at_exit)  # the first to register runs last


def put_hook_in() -> None:
    if type(sys.meta_path) is MetaPath:
        return
    with lock:
        if "exec_module" not in vars(FileLoader):
            FileLoader.exec_module = _ExecModule()  # type: ignore[attr-defined]
        if type(sys.meta_path) is not MetaPath:
            hooked = MetaPath(sys.meta_path)
            hooked.plain = sys.meta_path
            if finder not in hooked:
                hooked.insert(0, finder)
            sys.meta_path = hooked
    watch_exit()
    if "_LAZYPATCH_LEDGERS" in os.environ:
        load(_HEAR_WORKERS)()
    for name, prepare in _WAYS_TO_WORKERS.items():
        if name in sys.modules:
            load(prepare)()
        else:
            import_listeners.setdefault(name, _prepare_for_workers)


def take_hook_out() -> None:
    with lock:
        others = list(other for other in sys.meta_path if other is not finder)
        if type(sys.meta_path) is MetaPath:
            sys.meta_path = sys.meta_path.plain
        sys.meta_path[:] = others
        _leave_file_loaders()
        import_listeners.clear()
        for names in (roots, *providers.values()):
            names.clear()


def _leave_file_loaders() -> None:
    if type(vars(FileLoader).get("exec_module")) is _ExecModule:
        del FileLoader.exec_module  # type: ignore[attr-defined]


def doubtful_patches() -> "list[Record]":
    """All that the verdict could have something to say of. In a right run there are few or none."""
    absent = [name for name in list(watchers) if name not in sys.modules]
    # Below a package with a file, a misspelt module has failed its patch already.
    absent = [name for name in absent if "." not in name or _is_namespace(name.rpartition(".")[0])]
    loaded = [name for name in list(sys.modules) if type(name) is str] if absent else []
    alike = {
        name
        for name in absent
        for other in loaded
        if other[:1] == name[0] and abs(len(other) - len(name)) < 2
        if len(set(name) ^ set(other)) < 3
    }
    programs = {os.path.basename(word).removesuffix(".py") for word in sys.orig_argv}
    programs.update(getattr(sys.modules.get("lazypatch._engine"), "run_by_runpy", ()))
    suspects = alike | (watchers.keys() & programs)
    loaded_ones = watchers.keys() & sys.modules.keys()
    if not (suspects or loaded_ones or "lazypatch._engine" in sys.modules):
        return []
    return [
        record
        for record in list(records)
        if (record.state == "pending" and not suspects.isdisjoint(record.target.modules))
        or (
            not loaded_ones.isdisjoint(record.target.modules)
            if record._effect is None
            else record.has_failed_unhandled or (record.is_alive and record.effect.is_in_doubt())
        )
    ]


def _is_namespace(name: str) -> bool:
    return type(sys.modules.get(name)) is type(sys) and not vars(sys.modules[name]).get("__file__")


def _at_exit() -> None:
    if _VERDICT in sys.modules or doubtful_patches():
        load(_VERDICT + ":at_exit")()
    _leave_file_loaders()  # or importlib would keep every patch alive, which slows the exit down


def _prepare_for_workers(importing: str) -> None:
    load(_WAYS_TO_WORKERS[importing])()
    import_listeners[importing](importing)  # that has put its own listener there


def _before_fork() -> None:
    this = sys.modules.get("lazypatch._patch")
    if this is not None and this.records:
        this.load(this._HEAR_WORKERS)()


def _after_fork() -> None:
    """In a forked child, forget the modules that another thread was loading for lazypatch.

    That thread is gone, so their locks would never be released. They are imported afresh.
    """
    for name in list(_being_imported):
        if name.startswith("lazypatch._") or name in sys.builtin_module_names:
            _being_imported.pop(name, None)
            spec = getattr(sys.modules.get(name), "__spec__", None)
            if getattr(spec, "_initializing", False):
                del sys.modules[name]
    if "lazypatch._jobs.verdict" in sys.modules:
        sys.modules["lazypatch._jobs.verdict"].note_inheritance()


if hasattr(os, "register_at_fork"):
    # Python holds a fork handler until the very end. One with this module's globals would keep
    # every patch alive that long, and make each exit slower. So each gets its own globals.
    _make_function: "Any" = type(_after_fork)
    _globals = {"sys": sys, "_being_imported": _being_imported}
    os.register_at_fork(
        before=_make_function(_before_fork.__code__, _globals),
        after_in_child=_make_function(_after_fork.__code__, _globals),
    )
