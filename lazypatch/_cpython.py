"""What lazypatch needs of the interpreter and its import system, private parts above all.

When a new Python breaks something, look here first. A few private parts are used elsewhere: those
that every start needs in ``_registry`` and ``_patch``, runpy's in ``_jobs/program.py`` and
``_cli/run.py``, ``spec._initializing`` in ``_engine/executions.py``, the warning filters in
``_text/syntax.py``, the source loader in ``_source.py``, and json's scanner in ``_boot``.
"""

import _frozen_importlib
import _frozen_importlib_external
import _imp
import _thread
import os
import sys

from lazypatch._hints import (
    TYPE_CHECKING,
    Any,
    Callable,
    CodeType,
    FrameType,
    ModuleSpec,
    Sequence,
    T,
)

if TYPE_CHECKING:
    from types import FunctionType as FunctionType
    from types import MethodType as MethodType
    from types import ModuleType as ModuleType
else:  # a bare interpreter has not loaded `types`
    FunctionType = type(lambda: None)
    MethodType = type((lambda: None).__get__(0))
    ModuleType = type(sys)

_bootstrap: "Any" = _frozen_importlib
# Plain attribute access could run the code of a metaclass or of a module's class. These cannot.
module_dict = vars(ModuleType)["__dict__"].__get__
class_dict = vars(type)["__dict__"].__get__
class_mro = vars(type)["__mro__"].__get__
_dict_offset = vars(type)["__dictoffset__"].__get__
_DICT_GETTERS = (type(vars(type)["__dict__"]), type(vars(ModuleType)["__dict__"]))  # those in C
_LAZY_IMPORT = None
if sys.version_info >= (3, 15):  # the type has no name outside `types`, so make an object of it
    _names: "dict[str, Any]" = {"__name__": __name__}
    exec("lazy import sys", _names)
    _LAZY_IMPORT = type(_names.pop("sys"))
IS_FUNCTION = 0x02  # a flag of code; that of a module or a class lacks it
IMPORTLIB_FILE = "<frozen importlib._bootstrap>"
_PRIVATE_FILES = os.path.join(os.path.dirname(__file__), "_")

# What the engine knows better than importlib, of the watched modules that are being imported: True
# while the body runs, and False once only the patching is left.
executing: "dict[str, bool]" = {}


def is_module(value: object) -> bool:
    """Unlike isinstance(), this never asks a proxy for its ``__class__``."""
    return issubclass(type(value), ModuleType)


def namespace(owner: object) -> "dict[str, Any]":
    """The dict behind a module or instance, reached without running any of its code.

    What has none, such as None itself, gives a new empty dict.
    """
    kind = type(owner)
    if kind is ModuleType or kind is FunctionType or kind is ModuleSpec:  # no code could run
        names: dict[str, Any] | None = owner.__dict__
        return {} if names is None else names
    if issubclass(kind, ModuleType):
        names = module_dict(owner)
        return {} if names is None else names
    if owner is None:
        return {}
    found = None
    if _dict_offset(kind):
        for base in class_mro(kind):
            members = class_dict(base)
            if type(members.get("__dict__")) in _DICT_GETTERS:
                # A proxy written in C would ask the object that it stands for.
                is_proxy = type(members.get("__wrapped__")) is _DICT_GETTERS[0]
                try:
                    found = None if is_proxy else members["__dict__"].__get__(owner)
                except (AttributeError, TypeError):
                    found = None
                break
    return found if issubclass(type(found), dict) else {}  # type: ignore[return-value]


def find_spec(
    name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
) -> "ModuleSpec | None":
    """Ask every finder, as the import statement does."""
    spec: ModuleSpec | None = _bootstrap._find_spec(name, path, target)
    return spec


def load(spec: "ModuleSpec") -> "ModuleType":
    """Execute a spec as the import statement does, under its module lock."""
    module: ModuleType = _bootstrap._load(spec)
    return module


def file_spec(name: str, path: str) -> "ModuleSpec":
    external: Any = _frozen_importlib_external
    loader = external.SourceFileLoader(name, path)
    spec: ModuleSpec = external.spec_from_file_location(
        name, path, loader=loader, submodule_search_locations=None
    )
    return spec


def spec_in_folder(name: str, folder: str) -> "ModuleSpec | None":
    return _frozen_importlib_external.PathFinder.find_spec(name, [folder])


def is_on_path(modules: "Sequence[str]") -> bool:
    """Whether a module, given after all its packages, is loaded or lies in a plain folder."""
    path = None
    for name in modules:
        if sys.modules.get(name) is not None:
            path = namespace(sys.modules[name]).get("__path__", ())
        # Under its full name, a namespace package would look for its parent in sys.modules.
        elif spec := _frozen_importlib_external.PathFinder.find_spec(name.rpartition(".")[2], path):
            path = list(spec.submodule_search_locations or ())
        else:
            return False
    return True


def absolute_name(name: str, level: int, importer: "dict[str, Any]") -> str:
    """The module that ``from ..name import x`` means, given the globals of the importing module.

    ``level`` is the number of dots in front.
    """
    if not level:
        return name
    package = str(importer.get("__package__")).rsplit(".", level - 1)[0]
    return f"{package}.{name}" if name else package


def is_same_file(one: object, other: str) -> bool:
    """``one`` is a module's ``__file__`` or a spec's origin, which need not be a path at all."""
    if not isinstance(one, str):
        return False
    paths = os.path.realpath(one), os.path.realpath(other)
    if paths[0] == paths[1] or paths[0].lower() != paths[1].lower():
        return paths[0] == paths[1]
    return all(map(os.path.exists, paths)) and os.path.samefile(*paths)  # case may not count


def has_safe_path() -> bool:
    """Whether Python keeps the program's folder off ``sys.path``, as it does under -P and -I."""
    return bool(getattr(sys.flags, "safe_path", sys.flags.isolated))  # 3.10 has no -P


def is_starting() -> bool:
    """Whether the interpreter is still running its start-up files."""
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
        if frame.f_code.co_name == "main" and frame.f_globals.get("__name__") == "site":
            return True
    return False


def innermost_import(frame: "FrameType | None") -> "FrameType | None":
    """The frame of the import that led to this one, if any did."""
    while frame is not None:
        code = frame.f_code
        if code.co_filename == IMPORTLIB_FILE and code.co_name != "__import__":
            break
        frame = frame.f_back
    return frame


def modules_being_imported() -> "list[str]":
    """Names that some thread is finding, executing or reloading."""
    return list(_bootstrap._module_locks)


def is_being_imported(name: str) -> bool:
    return name in _bootstrap._module_locks


def modules_in_other_threads() -> "list[object]":
    """Those that other threads are importing, though ``sys.modules`` may lack them for a moment.

    After a module's body, importlib takes it out of ``sys.modules`` and puts it back at the end. A
    search in between would miss the module's copies, so this waits. It gives up after about a
    second, since a thread in a loader that is written in C looks the same from outside.
    """
    modules: list[object] = []
    for name, reference in _bootstrap._module_locks.copy().items():
        owner = getattr(reference(), "owner", None)
        if owner is None or owner == _thread.get_ident():
            continue
        tries = 1000
        while (module := sys.modules.get(name)) is None and tries and _may_be_moving(owner):
            from time import sleep

            sleep(0.001)
            tries -= 1
        modules.append(sys.modules.get(name) if module is None else module)
    return [module for module in modules if module is not None]


def _may_be_moving(thread: int) -> bool:
    frame = sys._current_frames().get(thread)
    if frame is None or frame.f_code.co_filename != IMPORTLIB_FILE:
        return False
    return frame.f_code.co_name in ("_load_unlocked", "_exec")


def is_executing(name: str, module: object) -> bool:
    """Whether importlib is running the module's body, for an import or for a reload."""
    spec = namespace(module).get("__spec__")
    return bool(namespace(spec).get("_initializing")) or is_reloading(name)


def is_running(name: str, module: object) -> bool:
    """Whether the module's body has yet to finish."""
    running = executing.get(name)
    return is_executing(name, module) if running is None else running


def is_loaded_and_running(name: object) -> bool:
    return type(name) is str and name in sys.modules and is_running(name, sys.modules[name])


def is_run_by_hand(module: object) -> bool:
    """Whether some thread is in the module's top-level code, though importlib knows nothing of it.

    That is how a file is loaded by its path: someone calls the loader's ``exec_module``.
    """
    for top in sys._current_frames().values():
        frame: FrameType | None = top
        while frame is not None:
            if frame.f_globals is namespace(module) and frame.f_code.co_name == "<module>":
                return True
            frame = frame.f_back
    return False


def has_room_for_calls(count: int) -> bool:
    """Whether this many more calls can nest. Counting frames would miss what 3.10 adds for C."""
    try:
        return count == 0 or has_room_for_calls(count - 1)
    except RecursionError:
        return False


def is_reloading(name: str) -> bool:
    if name not in _bootstrap._module_locks:
        return False
    return name in namespace(sys.modules.get("importlib")).get("_RELOADING", ())


def is_asleep(module: object) -> bool:
    """Whether LazyLoader holds this module's execution back."""
    if type(module) is ModuleType:
        return False
    if type(module) is not namespace(sys.modules.get("importlib.util")).get("_LazyModule"):
        return False
    return not namespace(module)["__spec__"].loader_state.get("is_loading")


def is_lazy_import(value: object) -> bool:
    """Whether this is what an unresolved ``lazy import`` leaves in a namespace."""
    return type(value) is _LAZY_IMPORT


def after_execution(spec: "ModuleSpec", callback: "Callable[[], None]") -> None:
    """Call back when importlib is done executing this spec, before anyone gets the module.

    importlib clears ``spec._initializing`` at that moment, whether or not the module raised. So
    the spec is given a subclass in which that attribute is a property, until it is cleared.
    """
    base: Any = type(spec)
    state = vars(spec)

    def set_initializing(_: object, value: bool) -> None:
        try:
            if not value:
                spec.__class__ = base
                callback()
        finally:
            state["_initializing"] = value

    def reduce(_: object, protocol: int) -> object:
        return object.__new__, (base,), state  # a copy or a pickle is a plain spec

    if not hasattr(base, "_lazypatch_watched"):
        members = {
            "__module__": base.__module__,
            "__reduce_ex__": reduce,
            "_initializing": property(lambda _: state.get("_initializing"), set_initializing),
            "_lazypatch_watched": True,
        }
        spec.__class__ = type(base.__name__, (base,), members)


def after_import(name: str, callback: "Callable[[], None]", purpose: str = "patching") -> None:
    """Call back when the import of ``name`` that is under way gives up its module lock.

    For each purpose, only the first callback counts. A circular import takes the lock for a moment
    too, so the callback may come while the module is still running.
    """
    reference = _bootstrap._module_locks.get(name)
    module_lock = reference and reference()
    if module_lock is None:
        return

    def release() -> None:
        vars(module_lock).pop("release", None)
        try:
            for each in list(vars(module_lock).pop("_lazypatch_callbacks", {}).values()):
                each()
        finally:
            type(module_lock).release(module_lock)  # a callback may have set this hook again

    vars(module_lock).setdefault("_lazypatch_callbacks", {}).setdefault(purpose, callback)
    vars(module_lock).setdefault("release", release)


def after_whole_import(name: str, callback: "Callable[[], None]") -> None:
    """Call back when the import that is under way has ended, well or not; if none is, at once."""

    def proceed() -> None:
        if is_executing(name, sys.modules.get(name)):
            after_whole_import(name, callback)
        else:
            callback()

    if is_being_imported(name):
        after_import(name, proceed, "starting")
    else:
        callback()


def take_module_lock(name: str) -> "Callable[[], object]":
    """Wait for importlib's lock of this name, and return the function that releases it.

    importlib sees when waiting would deadlock. Then we go on without the lock, as an import does.
    """
    module_lock = _bootstrap._get_module_lock(name)
    try:
        module_lock.acquire()
    except _bootstrap._DeadlockError:
        return lambda: None
    return module_lock.release  # type: ignore[no-any-return]


def is_private_file(file: str) -> bool:
    """Whether the file is one of lazypatch's private ones, whose frames tell users nothing."""
    return file.startswith(_PRIVATE_FILES)


def as_importlib(function: "T") -> "T":
    """Give a function importlib's file name, so that warnings and tracebacks skip its frames."""
    changed: Any = function
    changed.__code__ = changed.__code__.replace(co_filename=IMPORTLIB_FILE)
    return function


def drop_own_frame(error: BaseException) -> None:
    """Take the handling frame out of the traceback, to be followed by a bare ``raise``."""
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next
    if sys.version_info < (3, 11):
        _set_handled_exception(error)


def _set_handled_exception(error: BaseException) -> None:
    # Before 3.11 a bare raise takes its traceback from the thread state, not from the exception.
    if is_being_imported("ctypes"):
        return
    try:
        import ctypes
    except ImportError:
        return
    handled = [ctypes.py_object(item) for item in (type(error), error, error.__traceback__)]
    for item in handled:
        ctypes.pythonapi.Py_IncRef(item)  # the call below steals its references
    ctypes.pythonapi["PyErr_SetExcInfo"](*handled)


def trampoline_target(code: "CodeType") -> "FunctionType | None":
    """What the code of an in-place patch calls. No compiler makes a function a constant."""
    boxes = (each.co_consts for each in code.co_consts if type(each) is type(code))
    return next((box[0] for box in boxes if box and type(box[0]) is FunctionType), None)


def rename_file(code: "CodeType", file: str) -> None:
    """Make this code, and all that is nested in it, name another file."""
    vars(_imp)["_fix_co_filename"](code, file)


def decode_source(data: bytes) -> str:
    return _frozen_importlib_external.decode_source(data)


def script_loader(file: str, data: bytes) -> object:
    """The ``__loader__`` of a script: ``python`` also runs compiled files."""
    external = _frozen_importlib_external
    is_compiled = file.endswith(".pyc") or data[:4] == external.MAGIC_NUMBER
    kind = external.SourcelessFileLoader if is_compiled else external.SourceFileLoader
    return kind("__main__", file)


def show_source_in_tracebacks(code: "CodeType", source: str) -> None:
    """From 3.13 on, tracebacks quote the code that was given with ``-c``."""
    if sys.version_info >= (3, 13):
        import linecache

        takes_code = hasattr(linecache, "_interactive_cache")
        vars(linecache)["_register_code"](code if takes_code else "<string>", source, "<string>")
