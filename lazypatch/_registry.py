"""The process's state: which patches exist, which modules they wait for, and who registers."""

import _thread

from lazypatch._cpython import is_executing, lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any, Literal

    from lazypatch._errors import PatchError
    from lazypatch._target import Target

    State = Literal["pending", "applied", "skipped", "failed", "undone"]


class Record:
    """One registration. Its public face is ``Patch``.

    Defaults live on the class, so that a pending patch stays small.
    """

    # What was asked for.
    missing = "error"
    aliases: "bool | None" = None
    early = False
    requires: "str | None" = None
    when: "Callable[[], object] | None" = None
    expect: "tuple[str, ...] | None" = None
    reason: "str | None" = None
    order: float = 0
    override = False
    visible_to: "tuple[str, ...] | None" = None
    version: "str | None" = None

    # Who asked.
    origin = ""
    registrar: "str | None" = None  # the module, which keeps its copies of the original
    folder: "str | None" = None  # where its patch set lies, and so may the modules of its refs
    group: "GroupState | None" = None
    patch: "Any" = None
    serial = 0

    # How far it has come.
    state: "State" = "pending"
    error: "PatchError | None" = None
    problem = ""  # the error's message, less the target and the origin
    module: "Callable[[], object] | None" = None  # the anchor as it was when the patch applied
    stacks: "tuple[Any, ...]" = ()  # one for each execution of the target that it was applied to
    anchor: "str | None" = None  # the module in which the target was found
    definition: "Target | None" = None  # where a re-exported target is defined
    awaited: "str | None" = None  # the module that its ref is waiting for
    overdue: "str | None" = None  # the module whose import went on while its ref was waiting
    failed_in: "str | None" = None  # the module whose import it failed
    lazy_name: "str | None" = None  # the name that its anchor has yet to serve
    via: "tuple[int, ...]" = ()  # the ids of the classes and objects on its path
    discovered: "tuple[str, ...]" = ()  # modules it watches that the target does not spell out
    early_obstacle: "str | None" = "the module is already loaded"  # None once its code is prepared
    early_in: object = None  # the execution during which it was last tried early
    release: "Callable[[Record], None] | None" = None  # what else there is to do on undo
    # Each execution of the anchor starts a round. A patch is due once in each round.
    round = 0
    cleared_round = -1
    called_round = -1
    settled_round = -1

    def __init__(self, verb: str, target: "Target", payload: "Any") -> None:
        self.verb = verb
        self.target = target
        self.payload = payload

    @property
    def is_due(self) -> bool:
        return self.settled_round != self.round and self.state not in ("failed", "undone")

    @property
    def is_for_main(self) -> bool:
        is_attribute = self.target.owner is None and self.verb not in ("on_import", "dummy")
        return is_attribute and self.target.text.startswith(("__main__:", "__main__."))

    @property
    def makes_dummies(self) -> bool:
        return self.verb == "dummy" or self.missing == "dummy"


class GroupState:
    """Patches that stand or fall together. Its public face is ``Group``."""

    def __init__(
        self,
        name: str,
        on_failure: "Callable[[PatchError], object] | None",
        options: "dict[str, Any]",
    ) -> None:
        self.name = name
        self.on_failure = on_failure
        self.options = options
        self.records: list[Record] = []
        self.parent: GroupState | None = None
        self.fallen = False
        self.is_notified = False
        self.inside_import: FrameType | None = None

    def lineage(self) -> "list[GroupState]":
        return [self, *(self.parent.lineage() if self.parent else ())]


class SetLoad:
    """A patch set while it loads."""

    def __init__(self, folder: "str | None", missing: "str | None") -> None:
        self.folder = folder
        self.missing = missing
        self.module_name = ""
        self.modules_before: set[str] = set()
        self.records: list[Record] = []


class _ThreadState(_thread._local):
    group: "GroupState | None" = None
    loading: "SetLoad | None" = None
    batch: "dict[Any, None] | None" = None  # stacks whose copies are sought when the batch ends
    reaching: "tuple[tuple[int, str], ...]" = ()  # lazy names that are being looked up
    forbid_imports = False
    searching: "tuple[str, ...]" = ()  # names for which the hook is asking the other finders
    stranded: "list[Record] | None" = None  # patches for the run in progress to try again


class _Settings:
    verbose = False
    keep_going = False  # record failures instead of raising them: `check` wants them all
    last_serial = 0
    has_main_patches = False

    def __init__(self) -> None:
        self.resolved: list[str] = []  # the items of LAZYPATCH that have been loaded
        self.installed_sets: dict[str, Any] = {}  # what children=True passes on


thread = _ThreadState()
settings = _Settings()

records: "dict[Record, None]" = {}
watchers: "dict[str, dict[Record, None]]" = {}  # by module; "pkg.*" stands for all below pkg
replacements: "dict[str, tuple[Record, ...]]" = {}  # by path, to see conflicts before any import
dummy_makers: "dict[Record, None]" = {}
routed: "dict[Record, None]" = {}  # applied through a class or object that could be replaced
roots: "set[str]" = set()  # top-level names under which the hook may have work
executing: "dict[str, bool]" = {}  # name: whether the body still runs, or only patching is left
orphans: "dict[str, dict[str, object]]" = {}  # submodules that outlived their package's import
loaded_sets: "dict[str, SetLoad]" = {}  # by real path or module name
set_files: "dict[str, str]" = {}  # the module names of sets that are files, by their files' stems
probes: "list[None]" = []  # one item for each thread that forbids imports


def add(record: Record, modules: "list[str]") -> None:
    with lock:
        record.serial = settings.last_serial = settings.last_serial + 1
        records[record] = None
        for name in modules:
            watchers.setdefault(name, {})[record] = None
        if modules:
            roots.add(modules[0])
            if record.verb == "replace":
                path = record.target.path
                replacements[path] = (*replacements.get(path, ()), record)
        if record.makes_dummies:
            dummy_makers[record] = None
        if record.group is not None:
            for group in record.group.lineage():
                group.records.append(record)
    if thread.loading is not None:
        thread.loading.records.append(record)


def watch(record: Record, name: str) -> None:
    with lock:
        if record in records and record not in watchers.get(name, ()) and name != "__main__":
            watchers.setdefault(name, {})[record] = None
            roots.add(name.partition(".")[0])
            record.discovered += (name,)


def unwatch(record: Record, name: str) -> None:
    with lock:
        watching = watchers.get(name)
        if watching is not None:
            watching.pop(record, None)
            if not watching:
                del watchers[name]
        if name in record.discovered:
            record.discovered = tuple(other for other in record.discovered if other != name)


def remove(record: Record) -> None:
    with lock:
        records.pop(record, None)
        retire(record)


def retire(record: Record) -> None:
    """Keep a patch listed, and out of every later import."""
    with lock:
        dummy_makers.pop(record, None)
        routed.pop(record, None)
        for name in (*record.target.modules(), *record.discovered):
            unwatch(record, name)
        path = record.target.path
        rivals = tuple(other for other in replacements.pop(path, ()) if other is not record)
        if rivals:
            replacements[path] = rivals


def is_watched(name: str) -> bool:
    if name in watchers:
        return True
    while "." in name:
        name = name.rpartition(".")[0]
        if name + ".*" in watchers:
            return True
    return False


def watching(name: str) -> "list[Record]":
    """The patches that care about an execution of this module, in order of registration."""
    with lock:
        found = dict(watchers.get(name, {}))
        while "." in name:
            name = name.rpartition(".")[0]
            found.update(watchers.get(name + ".*", {}))
    return sorted(found, key=lambda record: record.serial)


def is_running(name: str, module: object) -> bool:
    """Whether the module's body has yet to finish."""
    running = executing.get(name)
    return is_executing(name, module) if running is None else running
