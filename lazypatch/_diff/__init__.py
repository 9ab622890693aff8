"""Registering a diff: one patch for each module that it changes, all in one group.

``parsing`` reads the file with unidiff, and ``paths`` says which module a path means.
"""

import os
import sys

from lazypatch import _patch, _registry
from lazypatch._changes import Diff, FileChange, diffs_in
from lazypatch._diff import parsing
from lazypatch._diff.paths import Layout
from lazypatch._errors import PatchError, Refusal
from lazypatch._group import Group, GroupBlock
from lazypatch._target import parse_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

__all__ = ["Layout", "read", "register"]

MAX_BYTES = 16 << 20


def register(path: str, layout: Layout, options: "dict[str, Any]", caller: "FrameType") -> Group:
    """``path`` is a diff, or a folder of them."""
    path = _patch.beside_caller(path, caller)
    files = [path]
    if os.path.isdir(path):
        files = [os.path.join(path, name) for name in diffs_in(path)]
        if not files:
            raise PatchError(f"the folder {path} holds no .patch or .diff file")
    diffs = [read(file, layout) for file in files]
    for diff in diffs:
        if not diff.changes:
            left_out = ", ".join(f"{name} ({why})" for name, why in list(diff.skipped.items())[:3])
            raise PatchError(f"{diff.file} changes no Python module; it has only {left_out}")
    _registry.has_edits = True
    with GroupBlock(path, None, {}) as group:
        for diff in diffs:
            _register_changes(diff, options, caller)
    return group


def read(file: str, layout: Layout) -> Diff:
    try:
        with open(file, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        problem = getattr(error, "strerror", None) or error
        raise PatchError(f"cannot read the diff {file}: {problem}") from None
    if len(data) > MAX_BYTES:
        raise PatchError(f"the diff {file} is larger than 16 MiB")
    diff = Diff(file)
    try:
        commits = parsing.parse(data)
        modules, diff.skipped = layout.place([entry for commit in commits for entry in commit])
    except Refusal as refusal:
        raise PatchError(f"cannot use the diff {file}: {refusal}") from None
    for commit in commits:
        changes = [change for entry in commit for change in _changes(diff, entry, modules)]
        changes.sort(key=lambda change: change.kind != "delete")  # a name may be given anew
        for change in changes:
            change.commit_start = changes[0]
        diff.changes += changes
    return diff


def _changes(diff: Diff, entry: parsing.Entry, modules: "dict[str, str]") -> "Iterator[FileChange]":
    module, source = modules.get(entry.path), modules.get(entry.source)
    if entry.kind == "rename" and source is not None:
        yield FileChange(diff, "delete", entry.source, source, [], entry.lines)
    if module is not None:
        if entry.source and source is None:
            raise PatchError(
                f"{diff.file} makes {entry.path} out of {entry.source}, which is no installed "
                "module; write the diff with --no-renames"
            )
        kind = "add" if entry.source else entry.kind
        change = FileChange(diff, kind, entry.path, module, entry.hunks, entry.lines)
        change.source = source
        yield change


def _register_changes(diff: Diff, options: "dict[str, Any]", caller: "FrameType") -> None:
    if _registry.verbose and sys.stderr is not None:
        for name, why in diff.skipped.items():
            sys.stderr.write(f"lazypatch: skipped {name} (from {diff.file}): {why}\n")
    for change in diff.changes:
        own = {"origin": f"{diff.file}:{change.lines.start}", **options}
        target = parse_file(f"{change.module}:")
        change.record = _patch.register(_registry.DIFF, target, change, own, caller)._record
    diff.is_registered = True
    if "lazypatch._engine" in sys.modules:  # or else none of its packages is loaded
        from lazypatch import _engine

        _engine.advance([change.record for change in diff.changes])
