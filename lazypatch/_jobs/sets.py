"""Loading each patch set once: in this process, and not again in a Python that the set starts."""

import os
import sys

from lazypatch import _cpython, _patch, _registry
from lazypatch._cpython import ModuleType, namespace
from lazypatch._hints import Iterable, ModuleSpec, Sequence
from lazypatch._jobs import PatchSet, digest
from lazypatch._registry import Record

LOADING = "_LAZYPATCH_LOADING"  # see _announce
_MOST_GENERATIONS = 3
_PREFIX = "lazypatch_set_"

loaded: "dict[str, SetLoad]" = {}  # by real path or module name
shared: "dict[str, PatchSet]" = {}  # those that reach children, and so a cluster's workers too
_announced: "list[str]" = []  # the words that this process has added to LOADING


class SetLoad:
    """One loading of a patch set. Registering adds to ``records``."""

    def __init__(self, patch_set: PatchSet) -> None:
        self.patch_set, self.label, self.folder = patch_set, patch_set.label, patch_set.folder
        self.missing = patch_set.missing  # the default of that option for the set's patches
        self.serials = range(0)  # of the patches that came while it loaded, those of inner sets too
        self.records: list[Record] = []
        self.module_name = ""  # under which the set runs
        self.modules_before: set[str] = set()  # what was loaded before it ran
        self.imported: set[str] = set()  # and what has been loaded while it did

    def has(self, record: Record) -> bool:
        return record.serial in self.serials or record.registrar == self.module_name


def records_of(loads: "Iterable[SetLoad]") -> "list[Record]":
    """Another thread may be loading a set meanwhile."""
    return [record for load in list(loads) for record in load.records]


def load_all(patch_sets: "Iterable[PatchSet]", parents_path: "Sequence[str]" = ()) -> None:
    """Load those that are not loaded yet. If one fails, none of them stays.

    In a child, the sets load before Python has put the program's folder on ``sys.path``. So for
    that time they get the folders from which they could import in the parent.
    """
    loads: list[SetLoad] = []
    folders: list[PatchSet] = []
    releases = []
    before = set(sys.modules)
    try:
        for patch_set in patch_sets:
            # Another thread may be loading it. The name is one that a forked child drops.
            releases.append(_cpython.take_module_lock(f"lazypatch._set {patch_set.key}"))
            if patch_set.key not in loaded and not _is_left_to_an_ancestor(patch_set):
                loads.append(SetLoad(patch_set))
                _load(patch_set, loads[-1], parents_path)
                folders += [patch_set] * (patch_set.is_diff and os.path.isdir(patch_set.name))
        for patch_set in folders:
            _check_for_python_sets(patch_set)
    except BaseException:
        _patch.undo(records_of(loads))
        for load in loads:
            _forget(load, before)
        raise
    finally:
        for release in releases:
            release()


def forget(loads: "Iterable[SetLoad]") -> None:
    """After this, loading those sets runs them again."""
    for load in loads:
        _forget(load, load.modules_before)


def temporary_name() -> str:
    """A new path in the folder for temporary files. ``tempfile`` would load a dozen modules."""
    folders = (os.environ.get(name, "") for name in ("TMPDIR", "TEMP", "TMP", "LOCALAPPDATA"))
    usable = (folder for folder in folders if os.path.isabs(folder) and os.access(folder, os.W_OK))
    return os.path.join(next(usable, "/tmp"), f"lazypatch-{os.urandom(12).hex()}")


def _load(patch_set: PatchSet, load: SetLoad, parents_path: "Sequence[str]") -> None:
    thread = _registry.thread
    if loaded.setdefault(patch_set.key, load) is not load:
        return
    load.modules_before = set(sys.modules)
    outer, thread.loading = thread.loading, load
    folders = [] if patch_set.folder is None else [patch_set.folder]
    folders += [folder for folder in parents_path if folder not in sys.path]
    lazy_before = set(getattr(sys, "lazy_modules", ()))
    word, first_serial = _announce(patch_set), _patch.last_serial + 1
    sys.path[:0] = folders
    # A set imports its other files for their patches. Lazy imports would not run them.
    is_all_lazy = getattr(sys, "get_lazy_imports", str)() == "all"
    if is_all_lazy:
        vars(sys)["set_lazy_imports"]("normal")
    try:
        owns_batch = _patch.begin_batch()
        try:
            _execute(patch_set, load)
        finally:
            _patch.end_batch(owns_batch)
        for name in set(getattr(sys, "lazy_modules", ())) - lazy_before:
            _keep_importable(name.partition(".")[0], patch_set.folder)
    except (Exception, SystemExit) as error:
        from lazypatch._errors import PatchError, describe, locations, without_machinery

        if isinstance(error, PatchError):
            raise
        error.__traceback__ = without_machinery(error.__traceback__)
        first, last = locations(error.__traceback__)
        where = (f" at {first}" if first else "") + (f", in {last}" if last != first else "")
        raise PatchError(f"{patch_set.label} failed{where}: {describe(error)}") from error
    finally:
        if is_all_lazy:
            vars(sys)["set_lazy_imports"]("all")
        thread.loading, load.serials = outer, range(first_serial, _patch.last_serial + 1)
        load.imported = set(sys.modules) - load.modules_before
        _leave_path(folders)
        _retract(word)


def _check_for_python_sets(folder: PatchSet) -> None:
    """Whoever puts a .py file with patches among the diffs takes it that the folder has it too."""
    files = [
        os.path.join(folder.key, name) for name in os.listdir(folder.key) if name[-3:] == ".py"
    ]
    for file in (file for file in sorted(files) if os.path.realpath(file) not in loaded):
        running = (namespace(module).get("__file__") for module in list(sys.modules.values()))
        with open(file, "rb") as stream:
            text = stream.read()
        has_patches = b"import lazypatch" in text or b"from lazypatch import" in text
        if has_patches and not any(_cpython.is_same_file(each, file) for each in running):
            from lazypatch._errors import PatchError

            raise PatchError(
                f"{folder.label} stands only for the diffs in that folder; name {file} as a patch "
                "set too, or move it"
            )


def _leave_path(folders: "list[str]") -> None:
    for folder in folders:
        if folder in sys.path:
            sys.path.remove(folder)


def _keep_importable(name: str, folder: "str | None") -> None:
    """A ``lazy import`` of a module in the set's folder runs later, and needs the folder then."""
    if folder is None or name in sys.modules or not _cpython.spec_in_folder(name, folder):
        return

    def lend_folder(_: str) -> None:
        _registry.import_listeners.pop(name, None)
        sys.path.insert(0, folder)
        _cpython.after_whole_import(name, lambda: _leave_path([folder]))

    _registry.import_listeners[name] = lend_folder


def _execute(patch_set: PatchSet, load: SetLoad) -> None:
    """Run the set, unless its file has run under another name. After this, no name runs it."""
    if patch_set.is_diff:
        from lazypatch import _diff

        _diff.register(patch_set.name, patch_set.diff_options(), sys._getframe())
        return
    stem = _stem(patch_set.key) if patch_set.is_file else patch_set.name.rpartition(".")[2]
    endings = f".{stem}", f".{_stem(patch_set.name)}"
    alike = [name for name in list(sys.modules) if f".{name}".endswith(endings)]
    others = _registry.set_modules.get(stem, ())
    _registry.providers[_registry.PATCH_SETS].update(endings)
    if patch_set.is_file:
        files = ((name, namespace(sys.modules.get(name)).get("__file__")) for name in alike)
        same = (name for name, file in files if _cpython.is_same_file(file, patch_set.key))
        name = next(same, "")
        if not name:
            load.module_name = name = _name_for_file(patch_set.key)
            for each in {stem, _stem(patch_set.name)}:  # a link may have another name
                _registry.set_modules[each] = (*_registry.set_modules.get(each, ()), name)
            _cpython.load(_cpython.file_spec(name, patch_set.name))
            return
    else:
        name = patch_set.name
    if alike:  # which file the name stands for is known only once its import has begun
        _registry.set_modules[stem] = (*others, *set(alike) - _registry.uninstalled)
    load.module_name = name
    if name in _registry.uninstalled:  # it has to run again, to register its patches again
        _registry.uninstalled.discard(name)
        sys.modules.pop(name, None)
    try:
        __import__(name)
    finally:
        _registry.set_modules[stem] = (*others, name)
    file = namespace(sys.modules.get(name)).get("__file__")
    if isinstance(file, str):
        loaded.setdefault(os.path.realpath(file), load)


def provide(name: str, path: object, spec: "ModuleSpec | None") -> "ModuleSpec | None":
    """Importing a patch set's file by any other name gives the set, and does not run it again."""
    others = _registry.set_modules.get(name.rpartition(".")[2], ())
    for module in (sys.modules.get(other) for other in others if other != name):
        file = namespace(module).get("__file__")
        if module and spec and spec.origin and _cpython.is_same_file(file, spec.origin):
            spec.loader = _AlreadyLoaded(module)  # type: ignore[assignment]
    return spec


class _AlreadyLoaded:
    def __init__(self, module: "ModuleType") -> None:
        self._module = module

    def create_module(self, spec: "ModuleSpec") -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        if "__path__" in vars(module):  # the set is the __init__.py of a package
            vars(self._module).setdefault("__path__", module.__path__)
        sys.modules[module.__name__] = self._module


def _stem(file: str) -> str:
    """The last part of each name by which the file can be imported."""
    return os.path.basename(file.removesuffix(".py").removesuffix(f"{os.sep}__init__"))


def _name_for_file(file: str) -> str:
    stem = os.path.basename(file).removesuffix(".py")
    name = _PREFIX + "".join(char if char.isalnum() else "_" for char in stem)
    # Two sets can have one stem. A counter could differ between processes, which breaks pickles.
    return f"{name}_{digest(file)}" if name in sys.modules else name


def _forget(load: SetLoad, spared: "set[str]") -> None:
    """Drop the modules that registered the set's patches, so that they register them again."""
    for other, known in loaded.copy().items():
        if known is load:
            del loaded[other]
    module = sys.modules.get(load.module_name)
    for stem, names in _registry.set_modules.copy().items():
        _registry.set_modules[stem] = tuple(name for name in names if name != load.module_name)
        if not _registry.set_modules[stem]:
            del _registry.set_modules[stem]
    other_names = [name for name, other in sys.modules.copy().items() if other is module]
    registrars = {str(record.registrar) for record in load.records} - spared
    for name in (*(other_names if module else ()), load.module_name, *registrars):
        if name != "__main__" and not _cpython.is_being_imported(name):
            sys.modules.pop(name, None)
            _registry.uninstalled.discard(name)


def _announce(patch_set: PatchSet) -> str:
    """Keep each Python that the set starts while it loads from loading the set too, without end.

    While the set loads, LOADING has a word for it, and a Python that sees the word skips the set.
    But the set may import code that copies ``os.environ`` to start workers with later, and those
    have to load the set. So the word has two forms::

        <set>            in the real environment; it counts even if that Python is slow to start
        <set>:<marker>   in os.environ; it counts only while the marker, a temporary file, exists
    """
    word, marker = _token(patch_set), temporary_name()
    try:
        os.close(os.open(marker, os.O_CREAT | os.O_EXCL, 0o600))
        word += f":{os.fsencode(marker).hex()}"
    except OSError:
        pass
    _announced.append(word)
    _set_words([*os.environ.get(LOADING, "").split(), word])
    return word


def _retract(word: str) -> None:
    _announced.remove(word)
    _set_words([other for other in os.environ.get(LOADING, "").split() if other != word])
    try:
        os.unlink(_marker(word))
    except OSError:  # there is none, or a fork has removed it
        pass


def _set_words(words: "list[str]") -> None:
    if words:
        os.environ[LOADING] = " ".join(words)
        lasting = (word.partition(":")[0] if word in _announced else word for word in words)
        os.putenv(LOADING, " ".join(lasting))
    else:
        os.environ.pop(LOADING, None)


def _is_left_to_an_ancestor(patch_set: PatchSet) -> bool:
    words = os.environ.get(LOADING, "").split()
    markers = [_marker(word) for word in words if word.partition(":")[0] == _token(patch_set)]
    if any(not marker or os.path.exists(marker) for marker in markers):
        return True
    if len(markers) >= _MOST_GENERATIONS:  # it starts one in the background, with a copy
        sys.stderr.write(
            f"lazypatch: {patch_set.label} keeps starting Pythons; this one skips it\n"
        )
    return len(markers) >= _MOST_GENERATIONS


def _marker(word: str) -> bytes:
    return bytes.fromhex(word.partition(":")[2])


def _token(patch_set: PatchSet) -> str:
    """The set's key as one word."""
    return os.fsencode(patch_set.key).hex()
