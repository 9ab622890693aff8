"""``lazypatch edit``: changing copies of modules in an editor, to get the diff."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lazypatch._cli import copies, system
from lazypatch._cli.diffs import DiffFile, Project, fits
from lazypatch._cli.options import Command, UsageError
from lazypatch._diff import Layout
from lazypatch._diff.folders import SERIES
from lazypatch._errors import PatchError, Refusal
from lazypatch._jobs import PatchSet
from lazypatch._source import upstream_spec
from lazypatch._text import plain
from lazypatch._text.hunks import Addition, Deletion
from lazypatch._text.merging import MARKERS, Merge
from lazypatch._text.rebasing import Step
from lazypatch._text.writing import as_saved, hunks_between, script_between

_OPENED = ".opened"  # beside each copy lies the text that the work began with


class _Module:
    """One that is being edited. ``step`` is the part of the diff that is to take the work."""

    def __init__(self, name: str, step: Step | None, start: bytes | None) -> None:
        self.name, self.step, self.start = name, step, start
        self.text = self.opened = step.to_edit() if step else start or b""

    def resume(self, copy: Path) -> None:
        """Take up earlier work. The diff or the library may have changed since it was begun."""
        work, begun_on = plain(copy.read_bytes()), copy.with_suffix(_OPENED).read_bytes()
        if begun_on == self.opened or work == begun_on:
            self.text = work if begun_on == self.opened else self.opened
        else:
            hunks = hunks_between(begun_on, work)
            self.text = Merge(self.opened, hunks).text(dict.fromkeys(hunks, "your earlier work"))

    def take(self, copy: Path) -> None:
        self.shown, self.text = self.text, plain(copy.read_bytes())
        # A text may have such lines of its own, as under a heading in a docstring.
        own = [self.start or b"", (self.step and self.step.result) or b""]
        for marker in MARKERS if _lines_with(MARKERS[0], self.shown) else ():
            if len(left := _lines_with(marker, self.text)) > max(
                len(_lines_with(marker, e)) for e in own
            ):
                raise Refusal(f"{self.name} still has a conflict's marker, at line {left[0]}")
        try:
            compile(self.text, copy, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise Refusal(f"{self.name} does not compile: {error}") from None


class _Session:
    """The diff that is being edited, at its place among the project's others."""

    def __init__(self, command: Command) -> None:
        self.project = project = Project(command)
        path = os.path.abspath(command.output)
        own = [each for each in project.files if each.key == os.path.realpath(path)]
        self.is_listed = bool(own)
        for error in project.errors:  # a set that is not there yet may be this very diff
            if not any(
                f": {each}\n" in f"{error}\n" or f"{each} is empty" in error
                for each in (path, os.path.dirname(path))
            ):
                _say(f"going on without the diffs of a patch set: {error}")
        place = project.parts.index(own[0]) if own else self._place_of_new(path)
        self.file = own[0] if own else DiffFile(path, self._layout_of_new(path))
        self.file.skipped_because = ""
        self.earlier, self.later = project.parts[:place], project.parts[place + len(own[:1]) :]
        self.base, self._earlier_steps = project.carry(self.earlier)
        self.series, steps = project.carry([*self.earlier, self.file])
        self.steps = steps[self.file]

    def open(self, name: str) -> _Module:
        for file, steps in self._earlier_steps.items():
            if any(step.conflicts and step.change.module == name for step in steps):
                mend = system.spelled(["lazypatch", "edit", "-o", file.name])
                raise Refusal(f"{file.name} comes first, and has a conflict there; run {mend}")
        steps = [step for step in self.steps if step.change.module == name]
        step = next((each for each in steps if each.conflicts), steps[-1] if steps else None)
        if step is None:
            if (start := self.base.read(name)) is None:
                raise Refusal("there is no such module")
            if self.file.layout.module_at(path := self._path_for(name)) != name:
                raise Refusal(f"in a diff, {path} would not mean that module; use lazypatch.edit()")
            return _Module(name, None, start)
        is_moved = step.change.made_from and step.source is step.start
        if is_moved or (type(step.change) is Deletion and not step.conflicts):
            raise Refusal("the diff renames or deletes it, and that can only be changed by hand")
        return _Module(
            name,
            step,
            self.series.read(name) if step.start is None and step.is_needless else step.start,
        )

    def save(self, modules: list[_Module], others: list[Step]) -> int:
        """``others`` are written as they are merged. All else in the file stays as it is."""
        file = self.file
        self.project.refresh(file, others)
        for module in modules:
            self._put(module)
        data = file.text.data()
        has_files = any(line.startswith((b"diff --git ", b"+++ ")) for line in data.splitlines())
        data = data if has_files else b""
        self._check_draft(modules, data)
        _, steps = self.project.carry([*self.earlier, file, *self.later], {file: data})
        _, steps_before = self.project.carry([*self.earlier, file, *self.later])
        file.check_unchanged()
        if data:
            file.save(data)
            _say(f"wrote {file.name}")
            for note in () if self.is_listed else self._notes_on_new(modules):
                _say(note)
        else:
            os.unlink(file.path)
            _say(f"no change is left, so {file.name} is removed")
        if any(step.conflicts for step in steps[file]):
            mend = system.spelled(["lazypatch", "edit", "-o", file.name])
            _say(f"it still has conflicts; run {mend}")
        broken = [each.name for each in steps if fits(steps_before[each]) and not fits(steps[each])]
        for name in broken:
            _say(f"{name} no longer fits after this change; run lazypatch rebase")
        return int(bool(broken))

    def _notes_on_new(self, modules: list[_Module]) -> Iterator[str]:
        """For a file that the project has not loaded so far."""
        path, names = self.file.path, {module.name for module in modules}
        if os.path.exists(os.path.join(os.path.dirname(path), SERIES)):
            yield f"to turn it on, add it to the file {SERIES} beside it"
        elif not path.lower().endswith((".patch", ".diff")):
            yield "to be a patch set, its name has to end in .patch or .diff"
        elif not self._folder_of_new(path):
            for file, steps in self._earlier_steps.items():
                if not names.isdisjoint(step.change.module for step in steps):
                    yield f"it builds on {file.name}, so name it after that one"

    def _put(self, module: _Module) -> None:
        file, step, text = self.file, module.step, module.text
        if step is None:
            old = as_saved(module.start or b"", model := self.project.saved(module.name) or b"")
            end = max((change.lines[-1] for change in file.diff.changes), default=sys.maxsize)
            script = script_between(module.start or b"", text)
            file.text.add(self._path_for(module.name), script, old, as_saved(text, model), end)
        elif text == module.start or (
            module.start is None and type(step.change) is not Addition and not text.strip()
        ):
            file.text.drop(step.change)
        else:
            is_gone = type(step.change) is Deletion and not text.strip()
            step.source = (
                step.source if step.change.made_from and module.start is None else module.start
            )
            self.project.rewrite(
                file, step, script_between(step.source or b"", b"" if is_gone else text), is_gone
            )

    def _check_draft(self, modules: list[_Module], data: bytes) -> None:
        """Read back what is about to be written."""
        series, steps = self.project.carry([*self.earlier, self.file], {self.file: data})
        for module in modules:
            texts = [
                step.result
                for step in steps[self.file]
                if step.change.module == module.name and fits([step])
            ]
            texts += [series.read(module.name), self.base.read(module.name)]
            if (
                not any((text or b"").strip() == module.text.strip() for text in texts)
                and module.text != module.start
            ):
                raise Refusal(f"a diff of {module.name} would not give your text back")

    def _path_for(self, name: str) -> str:
        """If the diff's first path starts with b/src/, so does this one."""
        spec, prefix = upstream_spec(name), "b/"
        is_package = spec is not None and spec.submodule_search_locations is not None
        for change in self.file.diff.changes[:1]:
            prefix = change.path.rpartition(self.file.layout.path_of(change.module))[0] or prefix
        return f"{prefix}{self.file.layout.path_of(name)}{'/__init__' * is_package}.py"

    def _folder_of_new(self, path: str) -> "PatchSet | None":
        sets = (each for each in self.project.plan.sets if each.is_diff)
        return next((e for e in sets if os.path.realpath(path).startswith(e.key + os.sep)), None)

    def _layout_of_new(self, path: str) -> Layout:
        folder = self._folder_of_new(path)
        siblings = [
            e for e in self.project.files if folder and e.key.startswith(folder.key + os.sep)
        ]
        return siblings[0].layout if siblings else Layout()

    def _place_of_new(self, path: str) -> int:
        """Where the project is going to load it: among its folder's diffs, or else last."""
        parts, folder = self.project.parts, self._folder_of_new(path)
        own = [e for e in self.project.files if folder and e.key.startswith(folder.key + os.sep)]
        is_sorted = not os.path.exists(os.path.join(os.path.dirname(path), SERIES))
        later = [
            e for e in own if is_sorted and Path(e.key).parts > Path(os.path.realpath(path)).parts
        ]
        return parts.index(later[0]) if later else parts.index(own[-1]) + 1 if own else len(parts)


def main(command: Command) -> int:
    editor, output = _editor(), Path(command.output)
    if not output.parent.is_dir() or output.is_dir():
        raise UsageError(f"-o needs a file in a folder that exists, not {output}")
    if not (command.operands or output.exists()):
        raise UsageError(f"there is no {output} to mend; to write it, name a module")
    is_path = os.path.isdir(command.copy) and os.path.dirname(command.copy)
    kept = Path(command.copy) if is_path else None
    if command.copy and not kept and len(command.operands) != 1:
        raise UsageError(
            "--from takes one target, as in 'lazypatch edit pkg.mod:f --from npu.fast:f -o FILE'"
        )
    session = _Session(command)
    library = copies.Library(session.project, session.series)
    names = [_module_of(word, library) for word in command.operands]
    stuck = [step.change.module for step in session.steps if step.conflicts]
    modules = [_open(session, name) for name in dict.fromkeys(names or stuck)]
    others = [] if names else [step for step in session.steps if step.change.module not in stuck]
    if not modules and fits(others):
        _say(f"{session.file.name} has no conflict; to change it, name a module")
        return 0
    if not modules:
        _say(f"{session.file.name} has no conflict; run lazypatch rebase")
        return 1
    if command.copy and not kept:
        modules[0].text = library.with_copy(
            command.operands[0], command.copy, bool(stuck and names[0] in stuck)
        )
    if kept and not any(_copy(kept, each).with_suffix(_OPENED).exists() for each in modules):
        raise UsageError(f"{kept} holds no earlier work on {modules[0].name}")
    folder = Path(tempfile.mkdtemp(prefix="lazypatch-edit-"))
    try:
        _edit(modules, editor, folder, kept)
        if command.copy and not kept:
            library.name_lacking_globals(modules[0].text)
        changed = [each for each in modules if each.text != each.opened]
        status = session.save(changed, others) if changed else _leave(session)
    except (OSError, ValueError, Refusal, PatchError, KeyboardInterrupt) as error:
        problem = f"{str(error) or 'interrupted'}; {output} is unchanged"
        if all(
            _copy(folder, e).exists() and _copy(folder, e).read_bytes() == e.opened for e in modules
        ):
            shutil.rmtree(folder)
            raise PatchError(problem) from None
        sets = [word for each in command.patches for word in ("-p", each)]
        again = ["lazypatch", "edit", *names, *sets, "-o", command.output, "--from", str(folder)]
        raise PatchError(
            f"{problem}, and your work is in {folder}. To go on, run:\n  {system.spelled(again)}"
        ) from None
    shutil.rmtree(folder, ignore_errors=True)
    return status


def _editor() -> list[str]:
    try:
        editor = system.words_of(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "")
    except ValueError as error:
        raise UsageError(f"cannot read the command in VISUAL or EDITOR: {error}") from None
    if not editor:
        raise UsageError("set VISUAL or EDITOR to your editor")
    if shutil.which(editor[0]) is None:
        raise UsageError(f"VISUAL or EDITOR names {editor[0]}, and there is no such program")
    return editor


def _module_of(word: str, library: copies.Library) -> str:
    try:
        return library.module_of(word)
    except (Refusal, ValueError) as error:
        raise PatchError(f"cannot edit {word}: {error}") from None


def _open(session: _Session, name: str) -> _Module:
    try:
        return session.open(name)
    except Refusal as error:
        raise PatchError(f"cannot edit {name}: {error}") from None


def _copy(folder: Path, module: _Module) -> Path:
    return folder.joinpath(*module.name.split(".")).with_suffix(".py")


def _edit(modules: list[_Module], editor: list[str], folder: Path, kept: Path | None) -> None:
    """``kept`` is the folder of an earlier try."""
    for module in modules:
        if kept and _copy(kept, module).exists():
            module.resume(_copy(kept, module))
        (copy := _copy(folder, module)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(module.text)
        copy.with_suffix(_OPENED).write_bytes(module.opened)
    # A terminal sends these to the editor too. That would inherit SIG_IGN, but not a handler.
    numbers = [
        getattr(signal, name) for name in ("SIGINT", "SIGQUIT", "SIGBREAK") if hasattr(signal, name)
    ]
    handlers = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        status = system.start([*editor, *(str(_copy(folder, each)) for each in modules)]).wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if status:
        raise Refusal(f"{editor[0]} has ended with the status {status}")
    for module in modules:
        module.take(_copy(folder, module))


def _leave(session: _Session) -> int:
    file = session.file
    result = f"{file.name} stays as it is" if file.data else "no diff is written"
    _say(f"nothing has changed, so {result}")
    if not fits(session.steps):
        _say(f"{file.name} does not fit as it is; run lazypatch rebase")
    return 0


def _lines_with(marker: bytes, text: bytes) -> list[int]:
    return [n for n, line in enumerate(text.split(b"\n"), 1) if line.partition(b" ")[0] == marker]


def _say(line: str) -> None:
    sys.stderr.write(f"lazypatch: {line}\n")
