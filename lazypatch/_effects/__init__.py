"""The kinds of patch. Each has a module or a folder here, with all its behaviour and its state.

``value`` has ``replace``, ``wrap`` and ``around``, and ``text`` has edits and diffs. ``callback``
and ``pattern`` are ``on_import``, and ``dummy`` and ``redirect`` supply modules.
``sources`` lets ``check`` judge them without an import, and ``facts`` is what it records.
``compilers`` keeps torch and Triton from going past any of them. The engine asks a
patch's effect what to do, as importlib asks ``spec.loader``, and never what kind it is.

``Effect`` has what suits a patch that waits for the end of its target's path. A new kind needs
little more than ``apply`` and ``undo``; docs/architecture.md shows one.
"""

import sys

from lazypatch import _cpython, _engine, _registry
from lazypatch._engine import executions
from lazypatch._engine.executions import Execution
from lazypatch._engine.turn import Event
from lazypatch._engine.walk import PassiveWalk, Walk
from lazypatch._errors import Missing, NotYet, Refusal
from lazypatch._hints import Any, Callable, Iterable, TypeAlias
from lazypatch._raw import holds
from lazypatch._registry import Record
from lazypatch._target import Ref

Finding: TypeAlias = tuple[str, str]  # its kind and its detail

_NOTICE = "lazypatch._effects.compilers:notice"

# By module, the patches that may have put one of its definitions out of use. See ``discarded``.
discarding: "dict[str, dict[Effect, None]]" = {}


class Effect:
    """What one patch does, and what it has to remember for that."""

    stage = 1  # kinds with a lower one come first, both before a body and after it
    advice = "mend the patch, or guard it with requires= or when="  # for one that has failed
    found_in: "str | None" = None  # the name of the last module on the target's path
    also_watches: "frozenset[str]" = frozenset()  # modules that the target does not spell out
    waits_for: "str | None" = None  # a module that it needs, and that is still executing
    imported_unpatched: "str | None" = None  # the target's module, if its import ended meanwhile
    lazy_name: "str | None" = None  # the lazy name whose first use it waits for
    clean_ups: "tuple[Callable[[Record], None], ...]" = ()  # called once it is undone
    obstacle: "BaseException | None" = None  # what an import for its target or its ref has raised
    _answers: "tuple[int, list[str | None]]" = (-1, [])

    def __init__(self, record: Record) -> None:
        self.record = record

    # The steps of a turn; see _engine/turn.py.

    def locate(self, event: Event) -> "Iterable[Any]":
        """The places that are ready: as a rule one, or none if the patch has to wait.

        A Missing stands for a target that is not there, and a Needless for nothing to do.
        """
        walk = self.reach(event)
        if walk is not None:
            yield walk if walk.status == "found" else Missing(walk.problem)

    def guard_answers(self, in_round: int) -> "list[str | None]":
        """Where the guards' answer is kept. They are asked whenever this list is empty."""
        answers = self._answers
        if answers[0] != in_round:
            answers = self._answers = in_round, []
        return answers[1]

    def pass_over(self, place: "Any", event: Event) -> bool:
        """A guard has objected. False if the patch still counts as applied, in other places."""
        return True

    def definitions(self, place: "Any", event: Event) -> "list[list[Any]]":
        """For ``expect=``: upstream's statements. If there are several answers, any will do."""
        raise NotImplementedError

    def apply(self, place: "Any", event: Event) -> None:
        """Put the patch in force. To fail it, raise."""
        raise NotImplementedError

    def superseded(self) -> "Iterable[Record]":
        """The patches whose place this one has just taken, by its key."""
        return ()

    def undo(self, event: Event) -> None:
        """The patch is undone or has failed. It need not have applied."""

    # Its life around the turns.

    @property
    def is_due(self) -> bool:
        return self.record.settled_round != self.record.round and self.record.is_alive

    @property
    def is_on(self) -> bool:
        """Whether an undo has yet to take it off, as after an interrupt."""
        return False

    def admit(self) -> None:
        """The patch is new, and cannot simply wait. Raises Refusal if it is sure to be wrong."""

    def retire(self) -> None:
        """The patch will get no more turns. The lock may be held."""

    def precedence(self) -> "tuple[object, ...]":
        """Its place among the patches of an event. Empty if it is to pass none of them."""
        return self.stage, self.needs_import, -1, self.record.serial

    @staticmethod
    def before_body(execution: Execution, records: "list[Record]") -> None:
        """A module that these patches watch is about to run. They are all that share this hook."""

    def is_for(self, module: str) -> bool:
        """Whether the module holds the target, and so must not run while the patch is failed."""
        return module == self.found_in

    def is_renewed_by(self, execution: Execution) -> bool:
        """Whether the execution gives it a new target, and so starts a new round."""
        return execution.name == self.found_in

    def is_concerned(self, execution: Execution) -> bool:
        """A lazy name's patch watches a whole package, for the one module that holds the name."""
        if self.record in _registry.watchers.get(execution.name, ()):
            return True
        return self.lazy_name is not None and holds(execution.module, self.lazy_name)

    def may_supply(self) -> bool:
        """Whether it may supply the modules on its path."""
        return False

    def supplies(self, module: str) -> bool:
        """Whether an import of this module, which is on its path and absent, would work."""
        return self.may_supply() or (self.record.missing == "dummy" and self.record.is_alive)

    def can_do_without(self, module: str) -> bool:
        """Whether the user has allowed for this module, which is on its path, being absent."""
        return self.record.missing == "skip" or self.record.handler is not None

    def changes_definition(self) -> bool:
        """Whether it is in force under every name that the target's function or class has."""
        return False

    def in_place_of(self, value: object) -> object:
        """What the user of a lazy name is to get, if the module has served this value."""
        return value

    # What reports say of it.

    @property
    def is_covered(self) -> bool:
        """Whether other code has put a value over it, and may yet put it back."""
        return False

    def is_in_doubt(self) -> bool:
        """The quick test at every exit. If this is false, ``examine`` would find no problem."""
        if self.record.state != "pending" or self.record.is_for_program:
            return False
        is_waiting = PassiveWalk(self.record.target).status in ("waiting", "lazy")
        return self.waits_for is not None or not is_waiting

    def may_have_come_late(self) -> bool:
        """Whether to see at exit if the target's own package still has the original."""
        return False

    def earlier_readers(self) -> "list[tuple[object, str, bool]]":
        """For a number or a string: the modules that may have read the original.

        Each has the name there, and whether to look only in the body of that name's class.
        """
        return []

    def examine(self) -> "Iterable[Finding]":
        """The ways in which a patch that has not failed falls short now. Imports no target."""
        from lazypatch._engine import findings

        return findings.examine_pending(self.record)

    def why_missed(self, walk: Walk, is_program: bool) -> "str | None":
        """The patch is pending, though its module has run, perhaps as the program."""
        from lazypatch._engine import findings

        return findings.why_unpatched(self.record, walk, is_program)

    def patched_stacks(self) -> "tuple[Any, ...]":
        """The stacks whose originals it has put out of use, and which may have stale holders."""
        return ()

    def needs(self) -> "Iterable[str]":
        """The paths and the modules that have to travel with it, besides that of a ref."""
        return ()

    def discarded(self) -> "list[str] | None":
        """The path of a definition whose code can no longer run because of it."""
        return None

    def watch_calls(self, watch: "Any") -> "list[str]":
        """For ``--calls``, once it has applied: its parts. Tell ``watch`` when one of them runs."""
        watch.ran(self.record, "")
        return [""]

    def parts_to_come(self) -> "list[str]":
        """The same, as far as one can tell before its turn."""
        return [""]

    # For the commands alone. ``sources`` is the Sources of the file with that name.

    def try_out(self, broken: "dict[str, BaseException]") -> None:
        """See that the patch gets its turn, or that ``obstacle`` says why it has not."""
        from lazypatch._engine import findings

        if self.record.state == "pending":
            findings.import_target(self.record, broken)

    def try_on_source(self, sources: "Any") -> None:
        """Give it a turn without an import. One that supplies modules comes before ``sources``."""
        _registry.load("lazypatch._effects.sources:OnSource")(self, sources).take_over()

    def texts(self) -> "Iterable[tuple[str, bytes | None, bool]]":
        """Each module that it gives another text, with that, and whether it is a package."""
        return ()

    def as_text(self) -> object:
        """For ``rebase`` and ``edit``: its Change, or the Diff of which it is a part."""

    def may_add_to(self, owner: str, is_a_module: bool) -> bool:
        """Whether code of the user's may give names to this module or class, which it is for."""
        return False

    def review(self, sources: "Any") -> "Iterable[Finding]":
        """The findings that a run has no use for. Raises Refusal to fail the patch."""
        return ()

    def facts(self, sources: "Any") -> "Any":
        """For a lock file: the Facts of upstream's, if there are any."""

    def hides_original(self) -> bool:
        """Whether a change of upstream's source would be lost under the patch."""
        return False

    def left_out(self) -> "Iterable[dict[str, str]]":
        """The files that came with it and are skipped, in the report's format."""
        return ()

    # For the subclasses.

    @property
    def needs_import(self) -> bool:
        payload = self.record.payload
        return isinstance(payload, Ref) and payload._target.modules[-1] not in sys.modules

    def resolve(self, event: Event, must_be_callable: bool = True) -> "Any":
        """The payload, or what it is a ref to."""
        ref = self.record.payload
        if not isinstance(ref, Ref):
            return ref
        from lazypatch._engine import refs

        value = refs.resolve(ref, self.record, event)
        if must_be_callable and not callable(value):
            raise Refusal(f"{ref!r} is a {type(value).__name__}, which cannot be called")
        return value

    def walk(self, event: Event) -> Walk:
        return Walk(self.record.target, finished=event.finished, lazy_use=event.lazy_use)

    def reach(self, event: Event) -> "Walk | None":
        """Follow the path. None if the patch waits, for a module or the use of a lazy name."""
        record = self.record
        while (walk := self.walk(event)).status == "waiting":
            _engine.watch(record, walk.module_name)
            if executions.watch_module(walk.module_name):
                return None
            # Another thread has finished that module since the walk, so walk again.
        if record.target.owner is None:
            self.found_in = walk.module_name
            _engine.watch(record, walk.module_name)
        if walk.status == "lazy":
            from lazypatch._engine import lazy, traps

            self.check_can_wait(f"the module serves {walk.name!r} lazily")
            self.lazy_name = walk.name
            traps.arm(walk.owner, walk.name, record)
            for name in lazy.awaited_modules(walk.owner, walk.module_name, walk.name):
                _engine.watch(record, name)
            return None
        # A module that is being loaded by its path may yet get the target. We will not hear of its
        # end, so the patch stays pending, and verify() calls it missed.
        may_come = walk.status != "found" and record.missing != "add" and not record.target.owner
        may_come = may_come and walk.module_name not in event.finished
        return None if may_come and _cpython.is_run_by_hand(walk.module) else walk

    def wait_for(self, delay: NotYet, event: Event) -> bool:
        """An import for the patch needs a module that is executing. False if that is over."""
        self.check_can_wait(str(delay), delay.__cause__)
        self.waits_for = delay.module
        if self.imported_unpatched is None and event.just_imported == self.found_in:
            self.imported_unpatched = self.found_in
        _engine.watch(self.record, delay.module)
        return executions.watch_module(delay.module)

    def check_can_wait(self, obstacle: str, cause: "BaseException | None" = None) -> None:
        """Raises Refusal if a later turn would come too late."""

    def stop_waiting(self) -> None:
        """Call under the lock."""
        if self.waits_for is not None:
            self.waits_for = self.imported_unpatched = None
        if self.lazy_name is not None:
            from lazypatch._engine import traps  # which is loaded, since the patch has set one

            self.lazy_name = None
            traps.disarm(self.record)
            for name in self.also_watches:
                if name.endswith(".*"):  # the package in which the name might have turned up
                    _engine.unwatch(self.record, name)


def tell_compilers(outdated: "Iterable[object] | None" = ()) -> None:
    """Patches have come or gone. ``outdated`` are the values they changed, or None if unknown."""
    if "torch" in sys.modules or "triton" in sys.modules:
        _registry.load(_NOTICE)(outdated)
    else:
        _registry.import_listeners.setdefault("torch", _meet_compiler)
        _registry.import_listeners.setdefault("triton", _meet_compiler)


def _meet_compiler(name: str) -> None:
    _registry.load(_NOTICE)(())
