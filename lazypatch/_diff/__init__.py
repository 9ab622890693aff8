"""Registering a diff: one patch for each module that it changes, all in one group.

``folders`` says which diffs a folder stands for, and ``paths`` which modules a diff's files are.
"""

import os
import sys

from lazypatch import _patch, _registry
from lazypatch._diff.folders import diffs_in
from lazypatch._diff.paths import Layout
from lazypatch._errors import PatchError, Refusal
from lazypatch._group import Group, GroupBlock
from lazypatch._hints import Any, FrameType, Iterator
from lazypatch._registry import Record
from lazypatch._target import parse_file, parse_module
from lazypatch._text import parsing
from lazypatch._text.hunks import Addition, Deletion, FileChange

__all__ = ["Diff", "Layout", "contents", "read", "register"]

MAX_BYTES = 16 << 20
_CHANGES = {"change": FileChange, "delete": Deletion}  # the other kinds of entry add a module


class Diff:
    """One diff file. Its changes stand or fall together."""

    def __init__(self, file: str, layout: Layout) -> None:
        self.file, self.layout = file, layout
        self.named_as = file  # or as its folder
        self.changes: list[FileChange] = []
        self.skipped: dict[str, str] = {}  # the paths that are left out, and why
        self.idle: list[Diff] = []  # the others in its folder that change no module, to be listed
        self.records: list[Record] = []  # empty until all are registered; before that none applies
        self.guard_answers: list[str | None] = []  # two answers could leave it half applied
        self.fits: set[str] = set()  # the top-level packages in which it is known to fit

    def left_out(self) -> "list[tuple[str, str, str]]":
        """Each path, its diff, and why."""
        return [(path, d.file, why) for d in (self, *self.idle) for path, why in d.skipped.items()]


def register(path: str, options: "dict[str, Any]", caller: "FrameType") -> Group:
    """``path`` is a diff, or a folder of them. The options are those of ``apply_diff()``."""
    options = dict(options)
    package = options.pop("package", None)
    parts = [] if package is None else parse_module(package).parts
    layout = Layout(options.pop("strip", None), parts, options.pop("exclude", ()))
    if options:
        from lazypatch._options import check_verb_options

        options = check_verb_options(_registry.DIFF, options)
    path = _patch.beside_caller(path, caller)
    files = list(diffs_in(path)) if os.path.isdir(path) else [path]
    if not files:
        raise PatchError(f"the folder {path} holds no .patch or .diff file that is turned on")
    found = [read(file, contents(file), layout) for file in files]
    diffs = [diff for diff in found if diff.changes]
    if not diffs:
        left_out = [f"{name[:200]} ({why})" for diff in found for name, why in diff.skipped.items()]
        raise PatchError(f"{path} changes no Python module; it has only {', '.join(left_out[:3])}")
    diffs[0].idle = [diff for diff in found if not diff.changes]
    with GroupBlock(path, None, {}) as group:
        for diff in diffs:
            diff.named_as = path
            _register_changes(diff, options, caller)
    return group


def contents(file: str) -> bytes:
    try:
        with open(file, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        problem = getattr(error, "strerror", None) or error
        if any(os.path.isfile(file[:end]) for end, each in enumerate(file) if each == os.sep):
            problem = "a part of its path is a file; a diff inside a zip has to be unpacked"
        raise PatchError(f"cannot read the diff {file}: {problem}") from None
    if len(data) > MAX_BYTES:
        raise PatchError(f"the diff {file} is larger than 16 MiB")
    return data


def read(file: str, data: bytes, layout: Layout) -> Diff:
    diff = Diff(file, layout)
    try:
        commits = parsing.parse(data)
        modules, diff.skipped = layout.place([entry for commit in commits for entry in commit])
    except Refusal as refusal:
        raise PatchError(f"cannot use the diff {file}: {refusal}") from None
    for commit in commits:
        changes = [change for entry in commit for change in _changes(diff, entry, modules)]
        changes.sort(key=lambda change: type(change) is not Deletion)  # a name may be given anew
        for change in changes:
            change.commit = changes
        diff.changes += changes
    return diff


def _changes(diff: Diff, entry: parsing.Entry, modules: "dict[str, str]") -> "Iterator[FileChange]":
    module, made_from = modules.get(entry.path), modules.get(entry.made_from)
    if entry.kind == "rename" and made_from is not None:
        yield Deletion(diff.file, entry.made_from, made_from, [], entry.lines)
    if module is not None:
        if entry.made_from and made_from is None:
            raise PatchError(
                f"{diff.file} makes {entry.path} out of {entry.made_from}, which is no installed "
                "module; write the diff with --no-renames"
            )
        kind = _CHANGES.get(entry.kind, Addition)
        change = kind(diff.file, entry.path, module, entry.hunks, entry.lines)
        change.made_from, change.blob = made_from, entry.blob
        yield change


def _register_changes(diff: Diff, options: "dict[str, Any]", caller: "FrameType") -> None:
    if _registry.verbose and sys.stderr is not None:
        for name, file, why in diff.left_out():
            sys.stderr.write(f"lazypatch: skipped {name} (from {file}): {why}\n")
    records = []
    for change in diff.changes:
        own = {"origin": f"{diff.file}:{change.lines.start}", **options}
        target = parse_file(f"{change.module}:")
        if type(change) is not FileChange:
            _registry.providers[_registry.ADDED_MODULES].add(target.modules[0])
        records.append(_patch.register(_registry.DIFF, target, (diff, change), own, caller)._record)
    diff.records = records
    if "lazypatch._engine" in sys.modules:  # or else none of its packages is loaded
        from lazypatch._engine import entry

        entry.advance(records)
