"""The modules that a diff adds or deletes, as the hook shows them to importlib."""

import os

from lazypatch import _cpython
from lazypatch._effects.text import DiffPart, changes_of
from lazypatch._engine.turn import Event, is_let_through
from lazypatch._hints import ModuleSpec, Sequence
from lazypatch._source import AddedLoader
from lazypatch._text.hunks import Addition, Deletion, FileChange


def provide(
    name: str, path: "Sequence[str] | None", upstream: "ModuleSpec | None"
) -> "ModuleSpec | None":
    folders = None if upstream is None else upstream.submodule_search_locations
    if part := _last_word(name):
        if type(part.change) is Deletion:
            return _deleted(part, name, upstream)
        is_there = upstream is not None and upstream.loader is not None
        if not is_there or (folders is not None) != part.change.is_package:
            return _added(part.change, name, path, folders)
    elif upstream is None:  # a folder without __init__.py may be new as well
        for below in filter(_is_let_through, changes_of(name, Addition)):
            return _namespace(name, [_place(below.change, name, path)])
    return upstream


def _last_word(name: str) -> "DiffPart | None":
    """The last patch that adds or deletes the module."""
    own = [each for each in changes_of(name, Addition, Deletion) if each.change.module == name]
    # A failed one still counts, so that the import gets as far as repeating its error.
    failed = [
        each for each in own if each.record.state == "failed" and type(each.change) is Addition
    ]
    return next(iter(failed or filter(_is_let_through, reversed(own))), None)


def _is_let_through(part: DiffPart) -> bool:
    return is_let_through(part.record)


def _place(change: FileChange, name: str, path: "Sequence[str] | None") -> str:
    """Where the module would lie. A new top-level one lies nowhere, and is named after the diff."""
    return os.path.join(next(iter(path or ()), change.diff_file), name.rpartition(".")[2])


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


def _deleted(part: DiffPart, name: str, upstream: "ModuleSpec | None") -> "ModuleSpec | None":
    if "." not in name:  # no package's import is going to settle the patch
        event = Event()
        part.check_unimportable(event)
        event.complete()
    if upstream is None or upstream.loader is None or not part.record.is_alive:
        return upstream
    folders = list(upstream.submodule_search_locations or ())
    if any(_has_modules_left(name, folder) for folder in folders):
        return _namespace(name, folders)
    # Returning None would leave the import to the other finders.
    raise ModuleNotFoundError(f"No module named {name!r}: {part.diff.file} deletes it", name=name)


def _has_modules_left(package: str, folder: str) -> bool:
    for entry in list(os.scandir(folder)) if os.path.isdir(folder) else ():
        name = f"{package}.{entry.name.removesuffix('.py')}".removesuffix(".__init__")
        if entry.is_dir() and _has_modules_left(name, entry.path):
            return True
        if entry.name.endswith(".py"):
            part = _last_word(name)
            if part is None or type(part.change) is Addition:
                return True
    return False


def _namespace(name: str, folders: "list[str]") -> ModuleSpec:
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    return spec
