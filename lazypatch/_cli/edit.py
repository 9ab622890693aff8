"""``lazypatch edit``: changing copies of modules in an editor, to get the diff."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lazypatch import _diff, _source
from lazypatch._cli import config
from lazypatch._cli.options import Command, UsageError
from lazypatch._diff import Diff
from lazypatch._errors import PatchError, Refusal
from lazypatch._files import write_atomically
from lazypatch._target import parse_module
from lazypatch._text import SourceTree, apply_series, plain
from lazypatch._text.hunks import Addition, Deletion, FileChange, make_diff


class _Module:
    """One module that is being edited. ``upstream`` is its file as it is, or None if it is new."""

    def __init__(self, name: str, changes: list[FileChange]) -> None:
        self.name, self.changes = name, changes
        if any(type(change) is Deletion or change.made_from for change in changes):
            raise Refusal("the diff renames or deletes it, and that can only be changed by hand")
        spec = _source.upstream_spec(name)
        if spec is None and not (changes and type(changes[0]) is Addition):
            raise Refusal("there is no such module")
        self.upstream: bytes | None = None
        self.path = changes[0].path if changes else ""
        if spec is not None and not (changes and spec.loader is None):
            file, self.upstream = _source.read_raw(spec.loader, spec.name)
            is_package = os.path.basename(file) == "__init__.py"
            self.path = self.path or f"b/{name.replace('.', '/')}{'/__init__' * is_package}.py"
        tree = SourceTree(lambda _: None if self.upstream is None else plain(self.upstream))
        series = apply_series(tree, changes)
        for outcome in series.outcomes.values():
            if isinstance(outcome, Refusal):
                raise outcome
        self.text = series.read(name) or b""

    def diff(self) -> bytes:
        return make_diff(self.upstream, self.text, os.fsencode(self.path.removeprefix("b/")))


def main(command: Command) -> int:
    try:
        editor = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "")
    except ValueError as error:
        raise UsageError(f"cannot read the command in VISUAL or EDITOR: {error}") from None
    if not editor:
        raise UsageError("set VISUAL or EDITOR to your editor")
    output = Path(command.output)
    if not output.parent.is_dir() or output.is_dir():
        raise UsageError(f"-o needs a file in a folder that exists, not {output}")
    config.put_on_path(config.current_folder())
    data = output.read_bytes() if output.exists() else b""
    diff = _diff.read(str(output), _diff.Layout()) if data.strip() else Diff(str(output))
    modules = [_open(name, diff) for name in dict.fromkeys(command.operands)]
    folder = Path(tempfile.mkdtemp(prefix="lazypatch-edit-"))
    try:
        _edit(modules, editor, folder)
        _save(modules, data, diff, output)
    except (OSError, Refusal) as error:
        raise PatchError(f"{error}; {output} is unchanged, and your work is in {folder}") from None
    shutil.rmtree(folder)
    return 0


def _open(name: str, diff: Diff) -> _Module:
    try:
        name = parse_module(name).text
        module = _Module(name, [change for change in diff.changes if change.module == name])
    except (OSError, Refusal, ValueError) as error:
        raise PatchError(f"cannot edit {name}: {error}") from None
    if not module.changes:  # if the diff's first path starts with b/src/, so does this one
        for change in diff.changes[:1]:
            prefix = change.path.rpartition(change.module.replace(".", "/"))[0]
            module.path = (prefix or "b/") + module.path.removeprefix("b/")
        if _diff.Layout().module_at(module.path) != name:
            raise PatchError(
                f"cannot edit {name}: in a diff, {module.path} would not mean that module; "
                "use lazypatch.edit()"
            )
    return module


def _edit(modules: list[_Module], editor: list[str], folder: Path) -> None:
    copies = [folder.joinpath(*module.name.split(".")).with_suffix(".py") for module in modules]
    for module, copy in zip(modules, copies, strict=True):
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(module.text)
    if status := subprocess.run([*editor, *copies], check=False).returncode:
        raise Refusal(f"{editor[0]} has ended with the status {status}")
    for module, copy in zip(modules, copies, strict=True):
        module.text = plain(copy.read_bytes())
        try:
            compile(module.text, copy, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise Refusal(f"{module.name} does not compile: {error}") from None


def _save(modules: list[_Module], data: bytes, diff: Diff, output: Path) -> None:
    """All else in the file stays as it is: other files' changes, and a commit's message."""
    lines = [[line + b"\n"] for line in data.removesuffix(b"\n").split(b"\n") if data.strip()]
    end = max((change.lines[-1] for change in diff.changes), default=len(lines))
    lines.insert(end, [])
    for module in modules:
        for change in module.changes:
            for number in change.lines:
                lines[number - 1] = []
        lines[module.changes[-1].lines[0] - 1 if module.changes else end].append(module.diff())
    edited = [module.name for module in modules]
    has_others = diff.skipped or any(change.module not in edited for change in diff.changes)
    if has_others or any(module.diff() for module in modules):
        write_atomically(str(output), b"".join(line for some in lines for line in some))
        sys.stderr.write(f"lazypatch: wrote {output}\n")
    elif diff.changes:
        output.unlink()
        sys.stderr.write(f"lazypatch: no change is left, so {output} is removed\n")
    else:
        sys.stderr.write("lazypatch: nothing has changed, so no diff is written\n")
