"""One registration, and the lazypatch patches that carry it out."""

import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any, NamedTuple

import lazypatch
from lazypatch.mindspeed import _paths


class MissingModuleError(lazypatch.PatchError, ModuleNotFoundError):
    """A loaded package lacks the module. Not raised from imports, where guards would hide it."""


class Origin(NamedTuple):
    """The user's line that asked for a layer."""

    place: str
    module: str

    @classmethod
    def of_caller(cls) -> "Origin":
        frame = sys._getframe(1)
        while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        return cls(place, frame.f_globals.get("__name__", ""))


class Layer:
    """A part of what a dotted name has been given. ``target`` is that name."""

    payload: object = None
    is_local = False  # lazypatch does not look for its copies

    def __init__(self, target: str, create_dummy: bool, origin: Origin) -> None:
        self.target = target
        self.path, self.name = _paths.split(target)
        self.create_dummy = create_dummy
        self.origin = origin
        self.patches: list[lazypatch.Patch] = []
        self.keepers: set[str] = set()  # the modules whose copies lazypatch leaves as they are

    def stands_for(self, other: "Layer") -> bool:
        is_on = all(patch.state != "undone" for patch in self.patches)
        is_alike = (type(self), self.create_dummy) == (type(other), other.create_dummy)
        return is_on and is_alike and self.payload is other.payload

    def add(self) -> None:
        raise NotImplementedError

    def undo(self) -> None:
        while self.patches:
            self.patches.pop().undo()

    def _register(self, verb: Callable[..., Any], *args: object, **options: object) -> None:
        self.patches.append(verb(*args, origin=self.origin.place, **options))


class Modules(Layer):
    """The modules on the path, with dummies for the absent ones if ``create_dummy``."""

    _made: ModuleType | None = None

    def add(self) -> None:
        if self.create_dummy:
            self._watch(missing="dummy", when=self._needs_dummy)
        else:
            self._watch()

    def undo(self) -> None:
        super().undo()
        made, self._made = self._made, None
        if made is not None and sys.modules.get(made.__name__) is made:
            del sys.modules[made.__name__]

    def _watch(self, **options: object) -> None:
        self._register(lazypatch.on_import, self.path, _paths.do_nothing, **options)

    def _needs_dummy(self) -> bool:
        absent = self.path
        owner = _paths.loaded_owner(absent)
        if owner is not None:
            return _paths.is_dummy(owner)
        while "." in absent and _paths.loaded_owner(absent.rpartition(".")[0]) is None:
            absent = absent.rpartition(".")[0]
        parent_path, _, name = absent.rpartition(".")
        parent = _paths.loaded_owner(parent_path)
        if not inspect.ismodule(parent) or _paths.is_dummy(parent):
            return True
        if name in getattr(parent, "__all__", ()) or hasattr(parent, name):  # served lazily
            return False
        if "__path__" in vars(parent):
            return True
        # No finder is asked for a module below one that is not a package.
        self._made = sys.modules[absent] = module_from_spec(
            ModuleSpec(absent, None, is_package=True)
        )
        self._register(lazypatch.replace, absent, self._made, missing="add", override=True)
        self._watch(missing="dummy")
        return False


class Value(Layer):
    """A replacement or a wrapper."""

    def __init__(self, target: str, payload: object, create_dummy: bool, origin: Origin) -> None:
        super().__init__(target, create_dummy, origin)
        self.payload = payload
        self.keepers = {Origin.of_caller().module, _defining_module(payload)}
        self._has_substitute = self._is_looking = False

    def add(self) -> None:
        self._has_substitute = False
        try:
            self._put(aliases=True, when=self._is_ordinary)
        except lazypatch.PatchError as error:
            if error.__cause__ is None and _paths.loaded_owner(self.path) is None:
                raise MissingModuleError(*error.args) from None
            raise

    def _put(self, **options: object) -> None:
        raise NotImplementedError

    def _put_on_absent_name(self) -> bool:
        """Whether that takes other patches than the usual one, which are then registered."""
        return False

    def _replace(self, new: object, **options: object) -> None:
        # Of two spellings of one target, the later wins in MindSpeed.
        options.update(override=True, missing="add")
        self._register(lazypatch.replace, self._spelling(), new, **options)

    def _spelling(self) -> object:
        if self.target.startswith("__main__."):  # by name, only the launcher's script is patched
            return _paths.import_owner(self.path, create_dummy=False), self.name
        return self.target

    def _is_ordinary(self) -> bool:
        """Asked when the patch is due. Only then does it show whether a substitute is needed."""
        if not (self._has_substitute or self._is_looking):
            self._is_looking = True  # looking at a lazy name makes the patch due again
            try:
                self._has_substitute = self._substitute()
            finally:
                self._is_looking = False
        return not self._has_substitute

    def _substitute(self) -> bool:
        assert self.name is not None
        owner = _paths.loaded_owner(self.path)
        if owner is None:
            owner = _paths.lazy_class(self.path)
        if owner is None:
            return False  # lazypatch reports it, with the nearest name
        if hasattr(owner, self.name):
            self.is_local = _is_borrowed_under_new_name(owner, self.name)
            if self.is_local:
                self._put(aliases=False)
            return self.is_local
        if not (self.create_dummy or inspect.ismodule(owner)):
            raise _paths.MissingMemberError.of(owner, self.name)
        return self._put_on_absent_name()


class Replacement(Value):
    def _put(self, **options: object) -> None:
        self._replace(self.payload, **options)


class Wrapper(Value):
    def _put(self, **options: object) -> None:
        self._register(lazypatch.wrap, self._spelling(), self.payload, **options)

    def _put_on_absent_name(self) -> bool:
        self._replace(_paths.dummy_function_wrapper(self.target), aliases=True)
        self._put(aliases=True)
        return True


def _defining_module(value: object) -> str:
    if inspect.isfunction(value):  # functools.wraps changes __module__
        return str(value.__globals__.get("__name__"))
    return str(getattr(value, "__module__", None))


def _is_borrowed_under_new_name(owner: object, name: str) -> bool:
    """A patch on ``LNImpl = LayerNorm`` chooses another class; it must not change ``LayerNorm``."""
    if name not in _paths.namespace(owner):
        return False
    value = _paths.original(owner, name)
    home = sys.modules.get(getattr(value, "__module__", None) or "")
    return home is not None and home is not owner and name not in _paths.namespace(home)
