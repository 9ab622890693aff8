"""Finding patch sets, and loading each once."""

import os
import sys

from lazypatch import _cpython, _patch, _registry
from lazypatch._cpython import namespace
from lazypatch._registry import SetLoad

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from importlib.machinery import ModuleSpec

# Names the sets that an ancestor process is in the middle of loading. A set may start a Python
# while it loads. If that loaded the set too, it would start another, without end.
LOADING = "_LAZYPATCH_LOADING"
_PREFIX = "lazypatch_set_"

loaded: "dict[str, SetLoad]" = {}  # by real path or module name


class PatchSet:
    """A file, by its absolute path, or a module, with the folder it was found in, if any."""

    def __init__(
        self, name: str, folder: "str | None", missing: "str | None", named_in: str = ""
    ) -> None:
        self.name = name
        self.folder = folder
        self.missing = missing
        self.is_file = os.path.isabs(name)
        self.key = os.path.realpath(name) if self.is_file else name
        self.label = f"patch set {name}" + (f" (named in {named_in})" if named_in else "")


def find(
    given: "str | os.PathLike[str]", missing: "str | None", named_in: str, search: "str | None"
) -> PatchSet:
    """``named_in`` is where the name stood, for errors. A module is sought in ``search`` first."""
    text = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(text, str):
        raise TypeError(f"a patch set is a path or a module name, not {type(given).__name__}")
    where = f" (named in {named_in})" if named_in else ""
    if text is not given or text.endswith(".py") or "/" in text or os.sep in text:
        path = text if "\0" in text else os.path.abspath(text)
        if not os.path.isfile(path):
            problem = "is a folder" if os.path.isdir(path) else "does not exist"
            raise _error(f"patch set {text!r}{where} {problem}: {path}")
        return PatchSet(path, os.path.dirname(os.path.realpath(path)), missing, named_in)
    if not all(part.replace("-", "_").isidentifier() for part in text.split(".")):
        raise _error(f"patch set {text!r}{where} is neither a .py file nor a module name")
    top = text.partition(".")[0]
    local = None if search is None else _cpython.spec_in_folder(top, search)
    if local is not None and local.loader is not None:
        return PatchSet(text, search, missing, named_in)
    # A mere folder of that name counts only if no real module has the name.
    spec = namespace(sys.modules.get(top)).get("__spec__") or _cpython.find_spec(top, None)
    if spec is None and top not in sys.modules:
        if local is not None:
            return PatchSet(text, search, missing, named_in)
        raise _error(
            f"patch set {text!r}{where} is not a module that can be imported; "
            "a file's name ends in .py"
        )
    return PatchSet(text, _unshared_folder(spec), missing, named_in)


def load_all(patch_sets: "Iterable[PatchSet]") -> None:
    """Load those that are not loaded yet. If one fails, none of them stays."""
    unfinished = set(os.environ.get(LOADING, "").split())
    loads: list[tuple[PatchSet, SetLoad]] = []
    before = set(sys.modules)
    try:
        for patch_set in patch_sets:
            if patch_set.key not in loaded and _token(patch_set) not in unfinished:
                loads.append((patch_set, SetLoad(patch_set.folder, patch_set.missing)))
                _load(*loads[-1])
    except BaseException:
        _patch.undo([record for _, load in loads for record in load.records])
        for _, load in loads:
            _forget(load, before)
        raise


def forget_all() -> None:
    """After this, loading a set runs it again."""
    for load in list(loaded.values()):
        _forget(load, load.modules_before)


def _load(patch_set: PatchSet, load: SetLoad) -> None:
    thread, folder, unfinished = _registry.thread, patch_set.folder, os.environ.get(LOADING)
    if loaded.setdefault(patch_set.key, load) is not load:
        return
    load.modules_before = set(sys.modules)
    outer, thread.loading = thread.loading, load
    os.environ[LOADING] = f"{unfinished or ''} {_token(patch_set)}"
    if folder is not None:
        sys.path.insert(0, folder)
    try:
        owns_batch = _patch.begin_batch()
        try:
            _execute(patch_set, load)
        finally:
            _patch.end_batch(owns_batch)
    except (Exception, SystemExit) as error:
        from lazypatch._errors import PatchError, describe, locations, without_machinery

        if isinstance(error, PatchError):
            raise
        error.__traceback__ = without_machinery(error.__traceback__)
        first, last = locations(error.__traceback__)
        where = (f" at {first}" if first else "") + (f", in {last}" if last != first else "")
        raise PatchError(f"{patch_set.label} failed{where}: {describe(error)}") from error
    finally:
        thread.loading = outer
        if folder is not None and folder in sys.path:
            sys.path.remove(folder)
        if unfinished is None:
            os.environ.pop(LOADING, None)
        else:
            os.environ[LOADING] = unfinished


def _execute(patch_set: PatchSet, load: SetLoad) -> None:
    if not patch_set.is_file:
        _import(patch_set.name, load)
        file = namespace(sys.modules.get(patch_set.name)).get("__file__")
        if isinstance(file, str):
            loaded.setdefault(os.path.realpath(file), load)
        return
    stem = os.path.basename(patch_set.key).removesuffix(".py")
    if _cpython.is_same_file(namespace(sys.modules.get(stem)).get("__file__"), patch_set.key):
        _import(stem, load)  # the program has imported it by itself
        return
    name = _PREFIX + "".join(char if char.isalnum() else "_" for char in stem)
    if name in sys.modules:
        # Two sets have one stem. A counter could differ between processes, which breaks pickles.
        name += "_" + _digest(patch_set.key)
    load.module_name = name
    _registry.set_files[stem] = name  # so that `import stem` gets this module, and runs nothing
    _registry.roots.add(stem)
    _cpython.load(_cpython.file_spec(name, patch_set.name))


def _import(name: str, load: SetLoad) -> None:
    load.module_name = name
    if name in _registry.uninstalled:  # it has to run again, to register its patches again
        _registry.uninstalled.discard(name)
        sys.modules.pop(name, None)
    __import__(name)


def _forget(load: SetLoad, spared: "set[str]") -> None:
    """Drop the modules that registered the set's patches, so that they register them again."""
    for other, known in loaded.copy().items():
        if known is load:
            del loaded[other]
    for stem, name in _registry.set_files.copy().items():
        if name == load.module_name:
            del _registry.set_files[stem]
            if stem in sys.modules and sys.modules[stem] is sys.modules.get(name):
                del sys.modules[stem]
    registrars = {str(record.registrar) for record in load.records} - spared
    for name in (load.module_name, *registrars):
        if name != "__main__" and not _cpython.is_being_imported(name):
            sys.modules.pop(name, None)
            _registry.uninstalled.discard(name)


def _error(message: str) -> Exception:
    from lazypatch._errors import PatchError

    return PatchError(message)


def _unshared_folder(spec: "ModuleSpec | None") -> "str | None":
    """Where the module lies, unless it is installed: a child may not have that on its path."""
    if spec is None or not spec.has_location or not spec.origin or spec.name == "lazypatch":
        return None
    folder = os.path.dirname(os.path.abspath(spec.origin))
    if spec.submodule_search_locations is not None:
        folder = os.path.dirname(folder)
    is_installed = folder.endswith("-packages") or folder == os.path.dirname(os.__file__)
    return None if is_installed else folder


def _token(patch_set: PatchSet) -> str:
    """The set's key as one word."""
    return os.fsencode(patch_set.key).hex()


def _digest(text: str) -> str:
    """A short hash that is the same in every process, without loading hashlib."""
    return f"{int.from_bytes(os.fsencode(text), 'big') % 4294967291:08x}"
