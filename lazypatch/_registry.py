"""The process's state: which patches exist, which modules they wait for, and who registers."""

import _imp
import _thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any, Literal

    from lazypatch._errors import PatchError
    from lazypatch._group import GroupState
    from lazypatch._sets import SetLoad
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

    is_for_main = False

    # Who asked.
    caller: "CodeType"
    offset: int  # in the caller's bytecode; finding the line is slow, and seldom needed
    stated_origin: "str | None" = None
    registrar: "str | None" = None  # the module, which keeps its copies of the original
    folder: "str | None" = None  # where its patch set lies, and so may the modules of its refs
    group: "GroupState | None" = None
    patch: "Any" = None
    serial = 0

    # How far it has come.
    state: "State" = "pending"
    error: "PatchError | None" = None
    problem = ""  # why it failed or was skipped
    module: "Callable[[], object] | None" = None  # the anchor as it was when the patch applied
    stacks: "tuple[Any, ...]" = ()  # one for each execution of the target that it was applied to
    absence: "Any" = None  # shared by the dummies that it makes
    arounds: "tuple[Any, ...]" = ()
    anchor: "str | None" = None  # the module in which the target was found
    definition: "Target | None" = None  # where a re-exported target is defined
    awaited: "str | None" = None  # the module that its ref is waiting for
    overdue: "str | None" = None  # the module whose import went on while its ref was waiting
    failed_in: "str | None" = None  # the module whose import it failed
    lazy_name: "str | None" = None  # the name that its anchor has yet to serve
    via: "tuple[int, ...]" = ()  # the ids of the classes and objects on its path
    discovered: "tuple[str, ...]" = ()  # modules it watches that the target does not spell out
    early_obstacle: "str | None" = "the module is already loaded"  # None once its code is prepared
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
    def origin(self) -> str:
        if self.stated_origin is not None:
            return self.stated_origin
        lines = (line for _, end, line in self.caller.co_lines() if self.offset < end)
        return f"{self.caller.co_filename}:{next(lines, None)}"

    @property
    def is_due(self) -> bool:
        return self.settled_round != self.round and self.state not in ("failed", "undone")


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


class _ImportLock:
    __enter__ = staticmethod(_imp.acquire_lock)

    def __exit__(self, *exc_info: object) -> None:
        _imp.release_lock()


# The interpreter's import lock guards our tables too: it is re-entrant, fork() takes it, and a
# second lock could be taken in the other order. Our own late imports also happen under it, so that
# no fork leaves one of them half done. User code never runs under it.
lock = _ImportLock()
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
uninstalled: "set[str | None]" = set()  # modules whose patches uninstall() has undone
probes: "list[None]" = []  # one item for each thread that forbids imports
