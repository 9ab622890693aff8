"""The modules that a diff adds or deletes, as the hook shows them to importlib."""

import os
from _frozen_importlib import ModuleSpec

from lazypatch import _cpython, _watching
from lazypatch._apply import edits, events
from lazypatch._changes import FileChange
from lazypatch._registry import Record
from lazypatch._source.loading import AddedLoader
from lazypatch._source.revision import Misfit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def spec_for(
    name: str, path: "Sequence[str] | None", upstream: "ModuleSpec | None"
) -> "ModuleSpec | None":
    """``upstream`` is what the other finders have found."""
    folders = None if upstream is None else upstream.submodule_search_locations
    if record := _last_word(name):
        if record.payload.kind == "delete":
            return _deleted(record, name, upstream)
        is_there = upstream is not None and upstream.loader is not None
        if not is_there or (folders is not None) != record.payload.is_package:
            return _added(record.payload, name, path, folders)
    elif upstream is None:  # a folder without __init__.py may be new as well
        for below in _watching.watching(name):
            if edits.is_of_kind(below, "add") and _is_let_through(below):
                return _namespace(name, [_place(below.payload, name, path)])
    return upstream


def _last_word(name: str) -> "Record | None":
    """The last patch that adds or deletes the module."""
    records = [each for each in _watching.watching(name) if isinstance(each.payload, FileChange)]
    own = [
        each for each in records if each.payload.module == name and each.payload.kind != "change"
    ]
    # A failed one still counts, so that the import gets as far as repeating its error.
    failed = [each for each in own if each.state == "failed" and each.payload.kind == "add"]
    return next(iter(failed or filter(_is_let_through, reversed(own))), None)


def _is_let_through(record: Record) -> bool:
    try:
        return edits.is_let_through(record)
    except Misfit as misfit:
        events.fail_now(record, misfit.cause)
        return False


def _place(change: FileChange, name: str, path: "Sequence[str] | None") -> str:
    """Where the module would lie. A new top-level one lies nowhere, and is named after the diff."""
    return os.path.join(next(iter(path or ()), change.diff.file), name.rpartition(".")[2])


def _added(
    change: FileChange, name: str, path: "Sequence[str] | None", folders: "Sequence[str] | None"
) -> ModuleSpec:
    place = _place(change, name, path)
    folders = list(folders or [place])
    file = os.path.join(folders[0], "__init__.py") if change.is_package else f"{place}.py"
    spec = _cpython.file_spec(name, file)
    spec.loader = AddedLoader(name, file)
    spec.submodule_search_locations = folders if change.is_package else None
    return spec


def _deleted(record: Record, name: str, upstream: "ModuleSpec | None") -> "ModuleSpec | None":
    if "." not in name:  # no package's import is going to settle the patch
        run = events.new_run()
        edits.check_diff_of(record, run)
        run.complete()
    if upstream is None or upstream.loader is None or not edits.is_alive(record):
        return upstream
    folders = list(upstream.submodule_search_locations or ())
    if any(_has_modules_left(name, folder) for folder in folders):
        return _namespace(name, folders)
    # Returning None would leave the import to the other finders.
    raise ModuleNotFoundError(
        f"No module named {name!r}: {record.payload.diff.file} deletes it", name=name
    )


def _has_modules_left(package: str, folder: str) -> bool:
    for entry in list(os.scandir(folder)) if os.path.isdir(folder) else ():
        name = f"{package}.{entry.name.removesuffix('.py')}".removesuffix(".__init__")
        if entry.is_dir() and _has_modules_left(name, entry.path):
            return True
        if entry.name.endswith(".py"):
            record = _last_word(name)
            if record is None or record.payload.kind == "add":
                return True
    return False


def _namespace(name: str, folders: "list[str]") -> ModuleSpec:
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    return spec
