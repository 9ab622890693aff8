"""What registering writes and reads: the verbs, a record of each patch, and the process's tables.

docs/architecture.md defines the words that are used here. This file is loaded at every start, so
a table that only the engine needs lives with the module that owns it.
"""

import _imp
import _thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any, Literal, Protocol, TypeVar

    from lazypatch._errors import PatchError
    from lazypatch._target import Target

    T = TypeVar("T")
    State = Literal["pending", "applied", "skipped", "failed", "undone"]
    Aliases = bool | Literal["name"] | None


class Verb:
    """A kind of patch. The engine asks for a trait, and never for the name.

    A verb that neither calls back, serves a module nor edits a text stores a value. It needs a
    class in ``_layers/layer.py``, which says how that value is built.
    """

    def __init__(
        self,
        name: str,
        options: "tuple[str, ...]",
        *,
        replaces: bool = False,
        calls_back: bool = False,
        matches_many: bool = False,
        makes_dummy: bool = False,
        redirects: bool = False,
        edits_text: bool = False,
        targets_module: bool = False,
    ) -> None:
        self.name = name  # for messages and reports
        self.options = options
        # Its payload is the new value and ignores the old one. So the payload can be any object,
        # it can stand where there was no attribute, and two on one target are in conflict.
        self.replaces = replaces
        self.calls_back = calls_back  # its payload is called with the module
        self.matches_many = matches_many  # its target is a pattern
        self.makes_dummy, self.redirects = makes_dummy, redirects
        self.serves_module = makes_dummy or redirects  # it applies when the hook serves that
        self.edits_text = edits_text  # its payload is from _changes, and applies before the body
        self.targets_module = targets_module or calls_back or self.serves_module  # no attribute


_GUARDS = ("requires", "when", "reason", "origin")
_ONE_PATCH = (*_GUARDS, "key")
GROUP_OPTIONS = (*_GUARDS, "missing", "aliases", "follow", "early", "in_place", "expect")
SHARED_OPTIONS = (*GROUP_OPTIONS, "key")  # of each verb that stores a value

REPLACE = Verb("replace", (*SHARED_OPTIONS, "override"), replaces=True)
WRAP = Verb("wrap", (*SHARED_OPTIONS, "order"))
AROUND = Verb("around", (*SHARED_OPTIONS, "order"))
ON_IMPORT = Verb("on_import", (*_ONE_PATCH, "missing"), calls_back=True)
ON_PATTERN = Verb("on_import", _ONE_PATCH, calls_back=True, matches_many=True)
DUMMY = Verb("dummy", (*_ONE_PATCH, "visible_to", "version"), makes_dummy=True)
REDIRECT = Verb("redirect", _ONE_PATCH, redirects=True)
EDIT = Verb("edit", (*_ONE_PATCH, "missing", "expect"), edits_text=True)
EDIT_FILE = Verb("edit", EDIT.options, edits_text=True, targets_module=True)
DIFF = Verb("apply_diff", (*_GUARDS, "missing"), edits_text=True, targets_module=True)


class Record:
    """All that is known of one patch. Users get a ``Patch``, which shows a part of it.

    Each field has one writer, the module that is named above it. Defaults live on the class, so
    that a pending patch stays small.
    """

    is_for_program = False  # see ProgramRecord

    # Written by _patch, while the patch is registered, and never again.
    verb: Verb
    target: "Target"
    payload: "Any"  # the replacement, decorator, wrapper or callback, or a ref to one
    # The options, which help(lazypatch.replace) and help(lazypatch.dummy) explain.
    missing = "error"
    aliases: "Aliases" = None
    follow = True
    early = False
    in_place = False
    key: "str | None" = None
    requires: "str | None" = None
    when: "Callable[[], object] | None" = None
    expect: "tuple[str, ...] | None" = None
    reason: "str | None" = None
    order: float = 0
    override = False
    visible_to: "tuple[str, ...] | None" = None
    version: "str | None" = None
    stated_origin: "str | None" = None  # origin=
    # Who asked.
    caller: "CodeType"  # the code that called the verb
    offset: int  # of the call in that code; turning it into a line is slow, and seldom needed
    registrar: "str | None"  # the name of the caller's module
    folder: "str | None" = None  # where its patch set lies; a ref's module is sought there too
    patch: "Any"  # its Patch
    serial: int  # counts up; a patch that takes another's place, by its key, has that one's

    # Written by _group.
    group: "GroupState | None" = None  # the innermost group that it has joined

    # Written by _apply.lifecycle, whose docstring explains states and rounds.
    state: "State" = "pending"
    problem = ""  # why it failed or was skipped
    error: "PatchError | None" = None  # set while it is failed
    failed_in: "str | None" = None  # the module whose import raised that error
    round = 0
    settled_round = -1  # the last round in which it was applied or skipped
    guards_passed_round = -1  # the last round in which requires= and when= let it through
    called_round = -1  # the last round in which its callback was called
    ref_waits_for: "str | None" = None  # a module that its ref needs, and that is still executing
    imported_unpatched: "str | None" = None  # the target's module, if its import ended meanwhile
    lazy_name: "str | None" = None  # the lazy name whose first use it waits for
    on_undo: "Callable[[Record], None] | None" = None  # how a dummy is cleared away

    # Written by _watching.
    also_watches: "tuple[str, ...]" = ()  # modules that the target does not spell out

    # Written by _apply.run.
    found_in: "str | None" = None  # the name of the last module on the target's path

    # Written by _apply.placing, each time the patch applies.
    applied_in: "Callable[[], object] | None" = None  # a weak reference to the last module
    path_ids: "tuple[int, ...]" = ()  # of the classes and objects between module and attribute
    definition: "Target | None" = None  # where the target is defined, if it is a re-export

    # Written by _apply.patterns.
    matched: "dict[int, Callable[[], object]] | None" = None  # the modules that have had their turn

    # Written by _apply.early.
    early_obstacle: "str | None" = "the module is already loaded"  # None if early=True can work

    # Written by _layers.change.
    stacks: "tuple[Any, ...]" = ()  # each Stack that it lies in, the newest last

    # Written by _layers.layer.
    arounds: "tuple[Any, ...]" = ()  # each Around that was made for it, to switch off at undo
    # The code that each function in its values had at first, by a weak reference to the function.
    first_code: "dict[Callable[[], Any], CodeType] | None" = None

    # Written by _dummy.module.
    absence: "Any" = None  # the Absence that all its dummies share

    @property
    def origin(self) -> str:
        if self.stated_origin is not None:
            return self.stated_origin
        lines = (line for _, end, line in self.caller.co_lines() if self.offset < end)
        return f"{self.caller.co_filename}:{next(lines, None)}"

    @property
    def has_guard(self) -> bool:
        return self.requires is not None or self.when is not None

    @property
    def is_due(self) -> bool:
        """A pattern always is, since another module may match."""
        is_open = self.settled_round != self.round or self.verb.matches_many
        return is_open and self.state not in ("failed", "undone")

    def has_key_of(self, other: "Record") -> bool:
        return self.key is not None and self.key == other.key

    def takes_place_of(self, other: "Record") -> bool:
        """Whether the other has this one's key, and spells the same target."""
        mine, theirs = self.target, other.target
        is_same_owner = (mine.owner and mine.owner()) is (theirs.owner and theirs.owner())
        return self.has_key_of(other) and mine.path == theirs.path and is_same_owner

    @property
    def is_early(self) -> bool:
        """The launched program is always patched early: once it has run, it is too late."""
        return self.early or self.is_for_program

    @property
    def group_has_fallen(self) -> bool:
        return self.group is not None and any(group.has_fallen for group in self.group.lineage())


class ProgramRecord(Record):
    """A patch on ``__main__:name``. It is skipped unless the launcher runs the program."""

    is_for_program = True
    state = "skipped"
    problem = "the launcher does not run this program"


if TYPE_CHECKING:  # making a class takes time, and most processes have no group

    class GroupState(Protocol):
        """Patches that stand or fall together, as the engine sees them. Users get a ``Group``."""

        # Written by _group.
        name: str
        on_failure: Callable[[PatchError], object] | None
        members: list[Record]  # those of nested groups too

        # Written by _apply.outcome.
        has_fallen: bool
        is_reporting: bool  # on_failure is running
        is_notified: bool  # on_failure has been called, or is about to be

        def enrol(self, record: Record) -> dict[str, Any]:
            """Let a new patch join, and return the defaults of its options."""

        def lineage(self) -> "list[GroupState]":
            """This group, then those around it, from the inside out."""


class SetLoad:
    """One loading of a patch set. Written by _start.sets; registering adds to ``records``."""

    def __init__(self, folder: "str | None", missing: "str | None") -> None:
        self.folder = folder
        self.missing = missing  # the default of that option for the set's patches
        self.records: list[Record] = []
        self.module_name = ""  # under which the set runs
        self.modules_before: set[str] = set()  # what was loaded before it ran


class _ThreadState(_thread._local):
    """What this thread is in the middle of, as far as that concerns a new patch."""

    group: "GroupState | None" = None  # the newest `with group(...)` block that is still open
    loading: "SetLoad | None" = None
    batch: "dict[Any, None] | None" = None  # the stacks whose copies are sought when it ends
    # Several tasks can take turns in one thread. Tells whether the present one has begun the batch.
    is_in_batch: "Callable[[], bool]"


class _ImportLock:
    """The interpreter's import lock, which guards all of lazypatch's tables too.

    A lock of our own could be taken before the import lock by one thread and after it by another,
    and the two would deadlock. This one is also re-entrant, and ``fork()`` takes it, so a child
    never inherits a table that is half changed. Every import in the process waits for it, so
    nothing that can block may run under it: no user code, no import, and no file.
    """

    __enter__ = staticmethod(_imp.acquire_lock)

    def __exit__(self, *exc_info: object) -> None:
        _imp.release_lock()

    def outside(self, function: "Callable[[], T]") -> "T":
        """Call a function that may block from a finder, which importlib runs under this lock."""
        depth = 0
        try:
            try:
                while True:
                    _imp.release_lock()
                    depth += 1
            except RuntimeError:  # this thread holds it no longer
                pass
            return function()
        finally:
            for _ in range(depth):
                _imp.acquire_lock()


lock = _ImportLock()
thread = _ThreadState()

verbose = False  # print each patch as it applies; set by _start
has_edits = False  # whether there has been an edit or a diff
failure_listeners: "list[Callable[[Record], None]]" = []  # told when a failure comes or goes

# A dict whose values are all None serves as a set that keeps its order.
records: "dict[Record, None]" = {}  # every patch that is not undone, oldest first
watchers: "dict[str, dict[Record, None]]" = {}  # by module; "pkg.*" stands for all below pkg
replacements: "dict[str, tuple[Record, ...]]" = {}  # by path, to see conflicts before any import
dummy_makers: "dict[Record, None]" = {}  # from dummy() or missing="dummy"
being_applied: "list[Record]" = []  # each pending patch that some thread is at work on
uninstalled: "set[str | None]" = set()  # the modules whose patches uninstall() has undone

# What the hook looks at, so that it can leave most imports alone without loading the engine.
roots: "set[str]" = set()  # top-level names under which it may have work
set_modules: "dict[str, tuple[str, ...]]" = {}  # by the last part of any name of a set's file
import_listeners: "dict[str, Callable[[str], None]]" = {}  # told when that import begins
import_bans: "list[None]" = []  # one item for each thread that must not import; see _lookup.lazy
