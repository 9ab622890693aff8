"""The project's diffs as files, for the commands that write them."""

import os

from lazypatch import _diff, _patch, _registry, _source
from lazypatch._cli import config
from lazypatch._cli.options import Command, UsageError
from lazypatch._diff import Diff, Layout
from lazypatch._engine import turn
from lazypatch._errors import PatchError, Refusal
from lazypatch._files import write_atomically
from lazypatch._jobs import is_disabled
from lazypatch._text import Change, Series, SourceTree, plain, rebasing
from lazypatch._text.hunks import FileChange
from lazypatch._text.rebasing import Step
from lazypatch._text.writing import DiffText, Script, as_saved, side_of


class DiffFile:
    skipped_because = ""  # what its guards say
    may_lack_modules = False

    def __init__(self, path: str, layout: Layout) -> None:
        self.path, self.name, self.key = path, shown(path), os.path.realpath(path)
        self.data = _diff.contents(path) if os.path.exists(path) else b""
        self.layout, self.text = layout, DiffText(self.data)
        self.diff = self.read(self.data)

    def read(self, data: bytes) -> Diff:
        return (
            _diff.read(self.name, data, self.layout)
            if data.strip()
            else Diff(self.name, self.layout)
        )

    def check_unchanged(self) -> None:
        if (_diff.contents(self.path) if os.path.exists(self.path) else b"") != self.data:
            raise Refusal(f"{self.name} has been changed meanwhile")

    def save(self, data: bytes) -> None:
        try:
            write_atomically(self.path, data)
        except OSError as error:
            raise Refusal(f"cannot write {self.name}: {error.strerror}") from None


class Project:
    """Its diffs and edits, in the order in which they apply, on what is installed."""

    def __init__(self, command: Command) -> None:
        if is_disabled() and command.name == "rebase":
            raise UsageError("LAZYPATCH_DISABLE is set, so there is nothing to rebase")
        self.errors: list[str] = []
        self.plan = config.plan_for(command, self.errors)
        turn.may_import = False
        self.errors += config.load_leniently(self.plan)
        self.parts: list[DiffFile | Change] = []
        known = set()
        for record in (each for each in list(_registry.records) if not each.is_for_program):
            part = record.effect.as_text()
            if isinstance(part, Change) and turn.objection_for_sure(record) is None:
                self.parts.append(part)
            elif isinstance(part, Diff) and part.file not in known:
                known.add(part.file)
                self.parts.append(file := DiffFile(part.file, part.layout))
                file.skipped_because = turn.objection_for_sure(record) or ""
                file.may_lack_modules = record.missing == "skip"
        _patch.take_hook_out()
        self._saved: dict[str, bytes | None] = {}

    @property
    def files(self) -> list[DiffFile]:
        return [part for part in self.parts if isinstance(part, DiffFile)]

    def saved(self, module: str) -> bytes | None:
        """The module's file as it is installed."""
        if module not in self._saved:
            spec = _source.upstream_spec(module)
            try:
                loader = spec and _source.loader_for_text(spec, spec.loader)
                self._saved[module] = (
                    _source.read_raw(loader, spec.name)[1] if spec and loader else None
                )
            except OSError as error:
                raise Refusal(f"its file cannot be read: {error.strerror}") from None
        return self._saved[module]

    def carry(
        self, parts: "list[DiffFile | Change]", drafts: dict[DiffFile, bytes] | None = None
    ) -> tuple[Series, dict[DiffFile, list[Step]]]:
        """``drafts`` has what some of the files are to hold."""
        drafts = drafts or {}
        changes: dict[DiffFile | Change, list[Change]] = {}
        for part in parts:
            if not isinstance(part, DiffFile):
                changes[part] = [part]
            elif not part.skipped_because:
                own = (part.read(drafts[part]) if part in drafts else part.diff).changes
                changes[part] = [each for each in own if not self._is_excused(part, each)]
        tree = SourceTree(lambda name: None if (data := self.saved(name)) is None else plain(data))
        try:
            series, steps = rebasing.rebase(
                tree, [each for own in changes.values() for each in own]
            )
        except Refusal as refusal:
            raise PatchError(str(refusal)) from None
        files = (part for part in changes if isinstance(part, DiffFile))
        return series, {file: [steps[each] for each in changes[file]] for file in files}

    def rewrite(self, file: DiffFile, step: Step, script: Script, is_gone: bool = False) -> None:
        model = self.saved(step.change.made_from or step.change.module) or b""
        old = None if step.source is None else as_saved(side_of(script, "-"), model)
        file.text.rewrite(
            step.change, script, old, None if is_gone else as_saved(side_of(script, "+"), model)
        )

    def refresh(self, file: DiffFile, steps: list[Step]) -> None:
        """Write these steps of the file for what is installed, and drop those that upstream has."""
        needed = {step.change.lines for step in steps if not step.is_needless}  # a rename has two
        for step in steps:
            if step.change.lines not in needed:
                file.text.drop(step.change)
            elif not step.is_needless and (script := step.script()):
                self.rewrite(file, step, script)

    def _is_excused(self, file: DiffFile, change: Change) -> bool:
        is_changed = type(change) is FileChange
        return file.may_lack_modules and is_changed and not _source.upstream_spec(change.module)


def fits(steps: list[Step]) -> bool:
    return all(type(e) in (Step, rebasing.NeedlessStep) and not e.conflicts for e in steps)


def shown(path: str) -> str:
    return os.path.abspath(path).removeprefix(os.path.join(config.current_folder() or "\0", ""))
