"""What registering writes and reads: the verbs, a record of each patch, and the process's tables.

docs/architecture.md defines the words that are used here. This file is loaded at every start, so
a table that only the engine needs lives with the module that owns it.

For the same reason it cannot import the code of the kinds of patch, which lies far above it. It
names that code as ``"module:name"``, and ``load`` imports it on first use.
"""

import _imp
import _io
import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import CodeType
    from typing import Any, Literal, TypeVar

    from lazypatch._effects import Effect
    from lazypatch._errors import PatchError
    from lazypatch._group import GroupBlock
    from lazypatch._target import Target

    T = TypeVar("T")
    State = Literal["pending", "applied", "skipped", "failed", "undone"]
else:
    State = str


class Verb:
    """What registering has to know of a kind of patch. All else is up to its ``Effect``."""

    def __init__(
        self,
        name: str,
        effect: str,
        options: "tuple[str, ...]",
        missing: "tuple[str, ...]" = ("error", "skip", "add", "dummy"),
        enter: "Callable[[Record], object] | None" = None,
    ) -> None:
        """``missing`` has the values that it takes for that option.

        ``enter`` is called with each new patch, under the lock. If it returns true, the engine
        admits the patch at once, even though its target is not loaded.
        """
        self.name, self.effect, self.options = name, effect, options
        self.missing, self.enter = missing, enter


def _may_conflict(record: "Record") -> bool:
    """Two replacements of one path are refused at once, and not only at the import."""
    target = record.target
    if target.path in replacements and target.modules:
        replacements[target.path] += (record,)
        return True
    if target.modules and not record.is_for_program:
        replacements[target.path] = (record,)
    return False


# The kinds of finding that make a report not ok.
PROBLEMS = ("failed", "missed", "displaced", "recursion", "shadowed", "bypassed", "drifted")

_GUARDS = ("requires", "when", "reason", "origin")
ONE_PATCH = (*_GUARDS, "key")
GROUP_OPTIONS = (*_GUARDS, "missing", "aliases", "follow", "early", "in_place", "expect")
_VALUE, _TEXT = (*GROUP_OPTIONS, "key"), ("error", "skip")
_IN = "lazypatch._effects."

REPLACE = Verb("replace", _IN + "value:Replace", (*_VALUE, "override"), enter=_may_conflict)
WRAP = Verb("wrap", _IN + "value:Wrap", (*_VALUE, "order"))
AROUND = Verb("around", _IN + "value:Around", (*_VALUE, "order"))
EDIT = Verb("edit", _IN + "text:Edit", (*ONE_PATCH, "missing", "expect"), _TEXT)
DIFF = Verb("apply_diff", _IN + "text:DiffPart", (*_GUARDS, "missing"), _TEXT)
ON_IMPORT = Verb("on_import", _IN + "callback:Callback", (*ONE_PATCH, "missing"), (*_TEXT, "dummy"))
ON_PATTERN = Verb("on_import", _IN + "pattern:Pattern", (*ONE_PATCH, "missing"), _TEXT, bool)
REDIRECT = Verb("redirect", _IN + "redirect:Redirect", ONE_PATCH, enter=bool)
DUMMY = Verb(
    "dummy",
    _IN + "dummy:Dummy",
    (*ONE_PATCH, "visible_to", "version"),
    enter=lambda record: record.visible_to,
)

# A provider may answer an import in place of the other finders. Each is a function of the module's
# name, the path, and the spec that has been found so far. They are asked in this order, each about
# the names in its set: "pkg" stands for all in that package, and ".name" for all that end so.
ADDED_MODULES, DUMMIES = _IN + "text.new_modules:provide", _IN + "dummy:provide"
REDIRECTS, EMPTY_PACKAGES = _IN + "redirect:provide", _IN + "redirect:provide_package"
PATCH_SETS = "lazypatch._jobs.sets:provide"
providers: "dict[str, set[str]]" = {
    each: set() for each in (ADDED_MODULES, REDIRECTS, DUMMIES, EMPTY_PACKAGES, PATCH_SETS)
}


class Spec:
    """What the user asked for. ``_patch.register`` writes it once.

    Defaults live on the class, so that a pending patch stays small.
    """

    verb: Verb
    target: "Target"
    payload: "Any"  # the replacement, decorator, wrapper or callback, or a ref to one
    # The options, which help(lazypatch.replace) and help(lazypatch.dummy) explain.
    missing = "error"
    aliases: "bool | str | None" = None
    follow = True
    early: "bool | None" = None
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
    group: "GroupBlock | None" = None  # the innermost group that it has joined
    owner: "Record | None" = None  # the patch whose callback has registered it
    is_temporary = False  # a `with` block is going to undo it; written when that begins
    serial: int  # counts up; a patch that takes another's place, by its key, has that one's
    is_for_program = False  # see ProgramRecord

    @property
    def origin(self) -> str:
        if self.stated_origin is not None:
            return self.stated_origin
        lines = (line for _, end, line in self.caller.co_lines() if self.offset < end)
        return f"{self.caller.co_filename}:{next(lines, None)}"

    @property
    def has_guard(self) -> bool:
        return self.requires is not None or self.when is not None

    def has_key_of(self, other: "Spec") -> bool:
        return self.key is not None and self.key == other.key

    def takes_place_of(self, other: "Spec") -> bool:
        """Whether the other has this one's key, and spells the same target."""
        mine, theirs = self.target, other.target
        is_same_owner = (mine.owner and mine.owner()) is (theirs.owner and theirs.owner())
        return self.has_key_of(other) and mine.path == theirs.path and is_same_owner

    @property
    def is_early(self) -> bool:
        """The launched program is always patched early: once it has run, it is too late."""
        return self.early or self.is_for_program

    @property
    def is_lasting(self) -> bool:
        groups = self.group.lineage if self.group else ()
        is_lasting = not (self.is_temporary or any(group.is_temporary for group in groups))
        return is_lasting and (self.owner is None or self.owner.is_lasting)

    @property
    def handler(self) -> "GroupBlock | None":
        """The innermost of its groups that has an ``on_failure``."""
        groups = self.group.lineage if self.group else ()
        return next((group for group in groups if group.on_failure is not None), None)

    @property
    def group_has_fallen(self) -> bool:
        group = self.group
        while group is not None and not group.has_fallen:
            group = group.parent
        return group is not None

    def refuse_rivals(self, rivals: "Iterable[Spec]", deed: str, cure: str) -> None:
        """Each of these would hide all that this patch does, so the user has to say which wins."""
        from lazypatch._errors import Conflict

        for rival in rivals:
            later = rival if rival.serial > self.serial else self
            if rival is self or later.override or self.has_key_of(rival):
                continue
            # Each run of a notebook's cell is new code under another name, as is a reloaded file.
            is_new_run = rival.registrar == self.registrar and rival.caller is not self.caller
            is_new_run = is_new_run and rival.caller.co_name == self.caller.co_name
            if is_new_run or rival.origin == self.origin:
                cure += "; if this is the same line run again, undo the first and give it a key="
            reason = f" ({rival.reason})" if rival.reason else ""
            raise Conflict(f"it is also {deed} at {rival.origin}{reason}; {cure}")


class Status:
    """How far a patch has come. ``_engine/lifecycle.py`` explains this, and alone writes it."""

    state: "State" = "pending"
    problem = ""  # why it failed or was skipped
    error: "PatchError | None" = None  # set while it is failed
    failed_in: "str | None" = None  # the module whose import raised that error
    round = 0
    settled_round = -1  # the last round in which it was applied or skipped
    # Those whose place it has taken by its key. They come back if its group or its owner fails.
    predecessors: "tuple[Record, ...]" = ()
    may_come_back = False

    @property
    def is_alive(self) -> bool:
        return self.state not in ("failed", "undone")


class Record(Spec, Status):
    """One patch. Its spec and status share one object, since each object costs every start time."""

    patch: "Any"  # the Patch that the user gets
    _effect: "Effect | None" = None

    @property
    def has_failed_unhandled(self) -> bool:
        handler = self.handler
        return self.state == "failed" and not (handler and handler.has_handled)

    @property
    def effect(self) -> "Effect":
        """What its kind of patch does and knows. A patch that only waits has none yet."""
        if self._effect is None:
            kind = load(self.verb.effect)
            with lock:
                self._effect = self._effect or kind(self)
        return self._effect


class ProgramRecord(Record):
    """A patch on ``__main__:name``. It is skipped unless the launcher runs the program."""

    is_for_program = True
    state = "skipped"
    problem = "the launcher does not run this program"


class _ThreadState(_thread._local):
    """What this thread is in the middle of."""

    group: "GroupBlock | None" = None  # the newest `with group(...)` block that is still open
    loading: "Any" = None  # the SetLoad of the patch set that it is running
    # While a callback runs, gives what a new patch has from it; see _effects.callback.
    adopt: "Callable[[Record], dict[str, Any]] | None" = None
    batch: "dict[Any, Any] | None" = None  # the work that is put off until it ends
    # Several tasks can take turns in one thread. Tells whether the present one has begun the batch.
    is_in_batch: "Callable[[], bool]"
    to_retry: "list[Record] | None" = None  # a list while an event's patches take their turns
    in_use: "tuple[tuple[int, str], ...]" = ()  # the lazy names that it is looking up
    bans_imports = False  # see _engine.lazy
    searching: "tuple[str, ...]" = ()  # the modules for which the hook is asking the other finders
    executing: "tuple[str, ...]" = ()  # the watched modules whose bodies it is running


class _ImportLock(_io._IOBase):
    """The interpreter's import lock, which guards all of lazypatch's tables too.

    A lock of our own could be taken before the import lock by one thread and after it by another,
    and the two would deadlock. This one is also re-entrant, and ``fork()`` takes it, so a child
    never inherits a table that is half changed. Every import in the process waits for it, so
    nothing that can block may run under it: no user code, no import, and no file.

    Ctrl-C can strike as any Python function begins. If that were ``__exit__``, the lock would stay
    held, and every other thread would hang in its next import. So the lock borrows the
    ``__exit__`` of files, which is written in C, and calls ``close``.

    Under the lock, a loop that ends in an ``if`` goes into a generator expression or a function.
    From Python 3.12 to 3.14 its jump lies outside the ``with``, so Ctrl-C there would skip
    ``__exit__``.
    """

    if sys.version_info[:2] == (3, 14):
        # There Ctrl-C can also strike as a C function returns, before the `with` block has begun.
        def __enter__(self) -> None:
            try:
                _imp.acquire_lock()
            except BaseException:
                _imp.release_lock()
                raise

    else:
        __enter__: "Any" = staticmethod(_imp.acquire_lock)
    close = staticmethod(_imp.release_lock)
    closed = True  # or its finalizer would call that too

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


def load(path: str) -> "Any":
    """What ``"module:name"`` names. The first time, this gives up the lock for a moment."""
    if path not in loaded:
        module, _, name = path.partition(":")
        lock.outside(lambda: __import__(module))
        loaded[path] = getattr(sys.modules[module], name)
    return loaded[path]


def when_imported(name: str, adapt: "Callable[[Any], None]") -> None:
    """Call ``adapt(module)`` now if the module is loaded, and after each later import of it."""
    from lazypatch import _cpython

    def adapt_if_loaded() -> None:
        if sys.modules.get(name) is not None:
            adapt(sys.modules[name])

    import_listeners[name] = lambda _: _cpython.after_whole_import(name, adapt_if_loaded)
    if _cpython.is_executing(name, sys.modules.get(name)):
        _cpython.after_whole_import(name, adapt_if_loaded)
    else:
        adapt_if_loaded()


loaded: "dict[str, Any]" = {}
lock = _ImportLock()
thread = _ThreadState()

verbose = False  # print each patch as it applies; set by _start
watch: "Any" = None  # under --calls, what hears that code runs; see _jobs/calls.py
# They are told when a patch settles, when it fails, and when its failure is over.
state_listeners: "list[Callable[[Record], None]]" = []

# A dict whose values are all None serves as a set that keeps its order.
records: "dict[Record, None]" = {}  # every patch that is not undone, oldest first
watchers: "dict[str, dict[Record, None]]" = {}  # by module; "pkg.*" stands for all below pkg
replacements: "dict[str, tuple[Record, ...]]" = {}  # by path, to see conflicts before any import
being_applied: "list[Record]" = []  # each pending patch that some thread is at work on
# Weak references, by id. A module that has left sys.modules may still be in use.
seen_modules: "dict[int, Callable[[], object]]" = {}
uninstalled: "set[str | None]" = set()  # the modules whose patches uninstall() has undone

# What the hook looks at, so that it can leave most imports alone without loading the engine.
roots: "set[str]" = set()  # top-level names under which it may have work
set_modules: "dict[str, tuple[str, ...]]" = {}  # by the last part of any name of a set's file
import_listeners: "dict[str, Callable[[str], None]]" = {}  # told when that import begins
import_bans: "list[None]" = []  # one item for each thread that must not import; see _engine.lazy
