"""Edits and diffs: the patches that change a module's text, and have their turn before it runs.

Each edit builds on the ones before it, so a module's edits are applied together, as a ``Draft``.
Then each takes its turn, and learns from the draft whether it has applied, is obsolete or does not
fit. If one fails and its group handles that, a new draft is made without it.

``cache`` compiles a draft, and ``showing`` lets tools see it. ``new_modules`` has the modules that
a diff adds or deletes. An edit that comes after the import goes to ``loaded``, and to ``swapping``.
``shadows`` finds a change that a replacement discards, and ``review`` has what only ``check`` asks.
``calls`` watches the new lines for ``--calls``.
"""

import os
import sys

from lazypatch import _cpython, _engine, _registry, _source
from lazypatch._cpython import namespace
from lazypatch._effects import Effect, Finding, discarding
from lazypatch._effects.text import cache, showing
from lazypatch._engine import lifecycle
from lazypatch._engine.executions import Execution
from lazypatch._engine.turn import Event, is_let_through, take_turn
from lazypatch._engine.walk import Walk
from lazypatch._errors import Missing, Refusal
from lazypatch._hints import Any, Callable, CodeType, Iterable, TypeAlias
from lazypatch._registry import Record, load, lock
from lazypatch._target import Target
from lazypatch._text import OBSOLETE, Change, NotDefined, Series, SourceTree, apply_series
from lazypatch._text.hunks import Addition, Deletion, FileChange

# Gives a module's file, and upstream's text.
Reader: TypeAlias = "Callable[[], tuple[str, bytes | None]]"
_NAMES_ONLY = bytes(e if e > 127 or chr(e).isalnum() or chr(e) == "_" else 32 for e in range(256))
_HERE = "lazypatch._effects.text."  # the files beside this one, which are loaded when needed
_LOADED = _HERE + "loaded:"


class Text(Effect):
    stage = 0
    draft: "Draft | None" = None  # the last one from which it has applied
    _hidden_by = ""  # the package that `check` would have to run to find its module

    @property
    def is_on(self) -> bool:
        return any(self in state.draft.patches for state in list(running.values()))

    @property
    def target(self) -> Target:
        """An edit follows a redirect to the real module."""
        return _engine.followed(self.record.target)

    @property
    def module(self) -> str:
        """The one whose text it changes."""
        return next(filter(self.is_for, self.target.modules))

    def change_for(self, module: str) -> Change:
        raise NotImplementedError

    def path_in(self, module: str) -> "list[str]":
        """The names that lead from the module to the target."""
        return self.target.parts[1 if self.record.is_for_program else module.count(".") + 1 :]

    def companions(self) -> "list[Text]":
        """The patches that stand or fall with it."""
        return [self]

    def check_companions(self, event: Event, checked: "set[str]") -> None:
        """Fail those that do not fit their modules, other than those ``checked``, and add to it."""

    @property
    def first_absent(self) -> "str | None":
        """The first module on its path that is not installed."""
        return next((name for name in self.target.modules if not _source.upstream_spec(name)), None)

    def why_absent(self) -> str:
        from lazypatch._engine.findings import no_module

        return no_module(self.first_absent or self.target.modules[-1])

    def is_for(self, module: str) -> bool:
        modules = self.target.modules
        if module == modules[-1] or self.target.split is not None or module not in modules:
            return module == modules[-1]
        # In the dotted spelling, the next part is an attribute if there is no such submodule.
        child = modules[modules.index(module) + 1]
        return not (changes_of(child, Addition) or _source.upstream_spec(child))

    def is_renewed_by(self, execution: Execution) -> bool:
        """Its round has begun before the body."""
        return False

    def precedence(self) -> "tuple[object, ...]":
        return self.stage, self.record.serial

    def changes_definition(self) -> bool:
        return True

    @staticmethod
    def before_body(execution: Execution, records: "list[Record]") -> None:
        own = [each for each in map(_text_of, records) if each.record.is_for_program]
        name = max(filter(patches_for, execution.file_names), key=len, default=execution.name)
        for patch in (*patches_for(name), *own):
            lifecycle.start_round(patch.record)
        read = reader(name, execution.loader, execution.read)
        draft = revise(name, read, execution.new_event, own, is_final=not execution.has_end)
        if draft is not None:
            key = namespace(execution.module).get("__name__", name)
            running[key] = Running(execution.module, draft, draft.text)
            draft.show(execution.module)
            execution.code, execution.text = draft.code, draft.text
            execution.need_code += (each.record for each in draft.patches if each.draft is draft)

    def locate(self, event: Event) -> "Iterable[Walk]":
        """The module has run, or does not exist. The text can define what no attribute shows."""
        return filter(None, [self.reach(event)])

    def definitions(self, place: "Draft | Walk", event: Event) -> "list[list[Any]]":
        from lazypatch._text import syntax

        draft = place if isinstance(place, Draft) else load(_LOADED + "upstream_of")(place, event)
        if draft.upstream is None or not (self.record.is_for_program or self.is_for(draft.name)):
            return []
        tree, path = syntax.parse_shared(draft.upstream), self.path_in(draft.name)
        return syntax.definitions_behind(tree, path) if path else [syntax.definition(tree, path)]

    def apply(self, place: "Draft | Walk", event: Event) -> None:
        draft = place if isinstance(place, Draft) else load(_LOADED + "put_in")(self, place, event)
        outcome = draft.outcomes[self]
        if type(outcome) is Missing and type(self.change_for(draft.name)) is not Addition:
            raise Missing(self.why_absent)
        if isinstance(outcome, NotDefined) and outcome.is_fetched:
            raise Refusal(str(outcome))  # the name is there, so missing= is no excuse
        if isinstance(outcome, NotDefined) and draft.file.endswith("__init__.py"):
            if len(self.path_in(draft.name)) > 1 and self.target.split is None:
                raise Missing(f"{outcome}, and {self.why_absent()}")
        if outcome is not None:
            raise outcome
        self.draft = draft

    def undo(self, event: Event) -> None:
        self.draft = None
        if self.is_on:
            load(_LOADED + "take_off")(self, event)

    def examine(self) -> "Iterable[Finding]":
        from lazypatch._engine.findings import UNEDITED

        if self._hidden_by and self.record.state == "pending":
            return [
                ("pending", f"it is not checked: only running {self._hidden_by} finds its file")
            ]
        if self.draft and self._has_run_unedited():
            return [("missed", UNEDITED.format(self.draft.name))]
        if detail := self._why_shadowed():
            return [("shadowed", detail)]
        return super().examine()

    def is_in_doubt(self) -> bool:
        return self._has_run_unedited() or bool(self._why_shadowed()) or super().is_in_doubt()

    def _why_shadowed(self) -> "str | None":
        if not (self.draft and self.record.state == "applied" and discarding.get(self.draft.name)):
            return None
        return load(_HERE + "shadows:why_shadowed")(self, self.draft)  # type: ignore[no-any-return]

    def _has_run_unedited(self) -> bool:
        with lock:
            if self.record.state != "applied" or not self.draft or self.record.is_for_program:
                return False
            module = sys.modules.get(self.draft.name)
            return bool(namespace(module).get("__file__")) and running_in(module) is None

    def why_missed(self, walk: Walk, is_program: bool) -> "str | None":
        from lazypatch._engine.findings import UNEDITED

        by_launcher = "{} runs as the program; start it with the launcher to edit it"
        return (by_launcher if is_program else UNEDITED).format(walk.module_name)

    def try_out(self, broken: "dict[str, BaseException]") -> None:
        """The module is read, and never imported: it may be a script that does its work at once."""
        if self.record.state != "pending":
            return
        name, top = self.module, self.target.modules[0]
        event, absent = Event(), self.first_absent
        if absent and not changes_of(absent, Addition, Deletion) and _may_turn_up(absent):
            self._hidden_by = absent.rpartition(".")[0]
        if name in sys.modules:
            event.complete([self.record])
        elif absent == top != name and not changes_of(top, Addition):  # most likely a wrong path
            take_turn(self.record, event, Missing(self.why_absent))
            event.complete()
        elif not self._hidden_by:
            revise(name, None, Event, [], is_final=True)

    def watch_calls(self, watch: "Any") -> "list[str]":
        return list(
            load(_HERE + "calls:watch_hunks")(self, self.draft, watch) if self.draft else ()
        )

    def parts_to_come(self) -> "list[str]":
        return ["1"]

    def texts(self) -> "Iterable[tuple[str, bytes | None, bool]]":
        for draft in filter(None, [self.draft]):
            is_package = getattr(self.change_for(draft.name), "is_package", False)
            yield draft.name, draft.text, is_package or draft.file.endswith("__init__.py")

    def review(self, sources: "Any") -> "Iterable[Finding]":
        if self.record.state == "skipped" and self.record.problem == OBSOLETE:
            yield "obsolete", self.why_obsolete()
        yield from load(_HERE + "review:review")(self, sources)

    def as_text(self) -> object:
        return self.change_for(self.module)

    def why_obsolete(self) -> str:
        return "upstream already has this edit; delete it"

    def facts(self, sources: "Any") -> "Any":
        return load(_HERE + "review:facts")(self, sources)


class Edit(Text):
    _change: "Change | None" = None  # kept, because it remembers where it has matched

    def change_for(self, module: str) -> Change:
        from lazypatch._text import edit

        if (change := self._change) is None or change.module != module:
            change = self._change = edit.Edit(module, self.path_in(module), *self.record.payload)
        return change


class DiffPart(Text):
    """What one commit of a diff does to one module."""

    advice = "mend the diff with `lazypatch rebase`, or guard it with requires="

    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.diff, self.change = record.payload

    @property
    def target(self) -> Target:
        """A diff means the file that it names, whatever is redirected."""
        return self.record.target

    def change_for(self, module: str) -> Change:
        return self.change  # type: ignore[no-any-return]

    def as_text(self) -> object:
        return self.diff

    def parts_to_come(self) -> "list[str]":
        return [str(n) for n, hunk in enumerate(self.change.hunks, 1) if "+" in hunk.marks]

    def needs(self) -> "Iterable[str]":
        return [self.diff.named_as] if self.change is self.diff.changes[0] else ()

    def guard_answers(self, in_round: int) -> "list[str | None]":
        return self.diff.guard_answers  # type: ignore[no-any-return]

    def companions(self) -> "list[Text]":
        return list(map(_text_of, self.diff.records))

    def supplies(self, module: str) -> bool:
        """A deletion counts too: it has nothing to do if its module is gone."""
        is_there = type(self.change) is Addition or module == self.change.module
        return is_there and type(self.change) is not FileChange and self.record.is_alive

    def why_absent(self) -> str:
        advice = "apply_diff() has strip=, package= and exclude= for other layouts"
        return f"{super().why_absent()}\n{advice}"

    def locate(self, event: Event) -> "Iterable[Walk]":
        walk = self.reach(event) if self.diff.records else None
        if walk is not None and (walk.status != "found" or walk.module_name != self.change.module):
            self.check_unimportable(event)
            return []
        return [walk] if walk else []

    def check_unimportable(self, event: Event) -> None:
        """Its module is never going to run, so its turn comes with the check of the whole diff."""
        while self.is_due and is_let_through(self.record, event):
            failures = len(event.failed)
            self.diff.fits.discard(self.target.modules[0])
            self.check_companions(event, set())
            if len(event.failed) == failures:
                return

    def check_companions(self, event: Event, checked: "set[str]") -> None:
        """All the diff's files in this top-level package are to fit before the first one runs."""
        top = self.target.modules[0]
        if not self.diff.records or top in self.diff.fits:
            return
        names = [each.module for each in self.diff.changes if each.module.partition(".")[0] == top]
        failures, absent = len(event.failed), []
        for name in (name for name in names if name not in checked):
            checked.add(name)
            patches = [each for each in patches_for(name) if is_let_through(each.record, event)]
            draft = Draft(name, None, patches, event)
            if draft.misfit is not None:
                event.fail(draft.misfit.record, draft.problem)
            elif draft.text is None and name not in sys.modules and not _is_hidden(name):
                absent.append(draft)
            if len(event.failed) > failures:
                return
        for draft in absent:
            for patch in draft.patches:
                take_turn(patch.record, event, draft)
        if len(event.failed) == failures:
            self.diff.fits.add(top)

    def why_obsolete(self) -> str:
        detail = "the changes to this file; take them out of the diff"
        if all(record.problem == OBSOLETE for record in self.diff.records):
            detail = f"all of this diff; delete {os.path.basename(self.diff.file)}"
        return f"upstream already has {detail}"

    def left_out(self) -> "Iterable[dict[str, str]]":
        for path, file, why in self.diff.left_out() if self.change is self.diff.changes[0] else ():
            yield {"path": path, "diff": file, "because": why}


class Draft:
    """A module's text with some edits, compiled. ``code`` is None if they change nothing."""

    code: "CodeType | None" = None
    misfit: "Text | None" = None  # the first patch that does not fit, for the reason ``problem``
    problem: Refusal
    _history: "list[tuple[Text, bytes, bytes]] | None" = None  # kept only if someone asks

    def __init__(
        self, name: str, read: "Reader | None", patches: "list[Text]", event: Event
    ) -> None:
        """Without ``read``, the module is not being imported, and is read where it is installed."""
        self.name, self.patches, self.file = name, patches, ""
        self.editors: dict[str, list[Text]] = {}  # see ``shadows``
        changes = {patch: patch.change_for(name) for patch in patches}
        for patch in (chain := list(patches)):  # the list grows
            if origin := getattr(changes[patch], "made_from", None):  # with the edits that it had
                for other in patches_for(origin):
                    is_before = other.record.serial < patch.record.serial and other not in changes
                    if is_before and is_let_through(other.record, event):
                        changes[other] = other.change_for(origin)
                        chain.append(other)
        chain.sort(key=lambda patch: patch.record.serial)
        tree = SourceTree(lambda module: self._fetch(module, read))
        series = apply_series(tree, [changes[patch] for patch in chain])
        self.outcomes = {patch: series.outcomes[changes[patch]] for patch in chain}
        try:
            self.upstream, self.text = tree.read(name), series.read(name)
        except Refusal:  # each outcome says why
            self.upstream = self.text = None
        for patch, outcome in self.outcomes.items():
            if isinstance(outcome, Refusal) and not (isinstance(outcome, Missing) or self.misfit):
                self.misfit, self.problem = patch, outcome
        if self.misfit is None:
            steps = {each: changes[each] for each in patches if changes[each] in series.steps}
            self._compile(steps, series)

    def history(self) -> "list[tuple[Text, bytes, bytes]]":
        """Each patch that has changed the text, with the text before and after."""
        if self._history is None:
            changes = {patch.change_for(self.name): patch for patch in self.patches}
            series = apply_series(SourceTree(lambda _: self.upstream), list(changes))
            steps = [(changes[e], series.starts[e], text) for e, text in series.steps.items()]
            self._history = [(patch, start or b"", text or b"") for patch, start, text in steps]
        return self._history

    def show(self, module: object) -> None:
        if self.code is None or self.text is None or self.file.startswith("<"):
            showing.hide(self.file)
        else:
            name = str(namespace(module).get("__name__"))
            showing.show(name, self.file, self.code.co_filename, self.text)

    def _fetch(self, module: str, read: "Reader | None") -> "bytes | None":
        try:
            file, text = read() if read and module == self.name else _source.read_upstream(module)
        except (OSError, Refusal) as obstacle:
            raise Refusal(f"its text cannot be changed: {obstacle}") from None
        self.file = file if module == self.name else self.file
        return text

    def _compile(self, steps: "dict[Text, Change]", series: Series) -> None:
        added = [change.path for change in steps.values() if type(change) is Addition]
        if self.text is None or (self.text == self.upstream and not added):
            return
        try:
            self.code = cache.compile_cached(self.name, self.file or added[-1], self.text)
        except (SyntaxError, ValueError) as error:
            line = str(getattr(error, "text", None) or "").strip()[:120]
            problem = f"{getattr(error, 'msg', error)} at line {getattr(error, 'lineno', '?')}"
            self.problem = Refusal(
                f"the result does not compile: {problem}" + f": {line}" * bool(line)
            )
            from lazypatch._text.syntax import compiles

            suspects = list(steps)  # the one to blame is that since which the text is broken
            while len(suspects) > 1 and not compiles(series.steps[steps[suspects[-2]]] or b""):
                suspects.pop()
            self.misfit, self.outcomes[suspects[-1]] = suspects[-1], self.problem


class Running:
    """What a module has run. It holds until the module executes again, with another spec."""

    def __init__(self, module: object, draft: Draft, ran: "bytes | None") -> None:
        self.module = module  # its functions may be in use after it has left sys.modules
        self.spec = namespace(module).get("__spec__")
        self.draft = draft  # what its functions run now
        self.ran = ran  # the text that its body has run
        self.codes: list[CodeType] = []  # of each text that its functions have had


running: "dict[str, Running]" = {}  # by the module's own name, which for a program is __main__


def running_in(module: object) -> "Running | None":
    found = running.get(namespace(module).get("__name__", ""))
    return found if found and found.spec is namespace(module).get("__spec__") else None


def revise(
    name: str,
    read: "Reader | None",
    new_event: "Callable[[], Event]",
    more: "list[Text]",
    is_final: bool,
) -> "Draft | None":
    """Give a module's edits, and ``more``, their turns. Returns the draft that they agree on.

    An edit whose target the text does not define waits until the module has run, unless this
    ``is_final``. Then an error can say where the module gets that name.
    """
    while True:
        event = new_event()
        patches = sorted({*patches_for(name), *more}, key=lambda patch: patch.record.serial)
        patches = [patch for patch in patches if is_let_through(patch.record, event)]
        draft = Draft(name, read, patches, event) if patches else None
        checked = {name}
        for patch in patches if draft and draft.misfit is None else ():
            if not event.failed:
                patch.check_companions(event, checked)
        for patch in patches:
            if not patch.is_due:  # it has had a turn with an earlier draft
                lifecycle.start_round(patch.record, asks_guards=False)
            is_ready = is_final or not (draft and isinstance(draft.outcomes[patch], NotDefined))
            if is_ready and not event.failed:
                take_turn(patch.record, event, draft)
        if draft and draft.misfit and not event.failed:  # one on the module that this is made from
            event.fail(draft.misfit.record, draft.problem)
        for record in event.failed:
            if record in _registry.watchers.get(record.target.modules[0], ()):
                _engine.watch(record, name)  # it is to fail each later import of this module
        event.complete()
        if not event.failed:
            return draft


def reader(name: str, loader: object, read: "Reader") -> "Reader | None":
    """A module that a diff adds or deletes may have our file, and upstream another or none."""
    if isinstance(loader, _source.AddedLoader):
        return lambda: (loader.path, _source.read_upstream(name)[1])
    return None if loader is None and changes_of(name, Deletion) else read


def patches_for(name: str) -> "list[Text]":
    """The edits and diffs of this very module, and not of one below it."""
    effects = [record.effect for record in _engine.watching(name) if record.is_alive]
    return [effect for effect in effects if isinstance(effect, Text) and effect.is_for(name)]


def changes_of(name: str, *kinds: "type[FileChange]") -> "list[DiffPart]":
    """The parts of diffs that make such a change to this module, or to one below it."""
    effects = [record.effect for record in _engine.watching(name)]
    return [each for each in effects if isinstance(each, DiffPart) and type(each.change) in kinds]


def _is_hidden(module: str) -> bool:
    package = module.rpartition(".")[0]
    is_to_come = package not in sys.modules or _cpython.is_being_imported(package)
    return is_to_come and not changes_of(module, Addition, Deletion) and _may_turn_up(module)


def _may_turn_up(module: str) -> bool:
    """Whether its package may find it, once that has run and has changed its own ``__path__``."""
    package, _, name = module.rpartition(".")
    try:
        text = (_source.read_upstream(package)[1] if package else None) or b""
    except (OSError, Refusal):  # another tool's loader makes that package
        return True
    words = text.translate(_NAMES_ONLY).split()
    return b"__path__" in words and name.encode() not in words


def _text_of(record: Record) -> Text:
    assert isinstance(record.effect, Text)
    return record.effect
