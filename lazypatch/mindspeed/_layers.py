"""Translate each MindSpeed registration into lazypatch patches.

A ``Layer`` is one thing that was asked for a dotted name: a replacement, a wrapper, or that the
modules on its path exist. It owns the lazypatch patches that do the job, so that it can be added
and undone as a unit.
"""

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
    """Raised by ``apply_patches()`` when a loaded package lacks the target's submodule.

    If the package is imported later, that import raises a plain ``PatchError`` instead, because an
    ``except ImportError`` around it would hide this class.
    """


class Origin(NamedTuple):
    """The line of user code that asked for a layer, and the name of its module."""

    file_and_line: str
    module: str

    @classmethod
    def of_caller(cls) -> "Origin":
        """Return the origin of the nearest caller outside this package."""
        frame = sys._getframe(1)
        while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        file_and_line = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        return cls(file_and_line, frame.f_globals.get("__name__", ""))


class Layer:
    """One registration for the dotted name ``target``, and the patches that carry it out."""

    payload: object = None
    skips_copies = False  # True if patched with aliases=False

    def __init__(self, target: str, create_dummy: bool, origin: Origin) -> None:
        self.target = target
        self.path, self.name = _paths.split(target)
        self.create_dummy = create_dummy
        self.origin = origin
        self.patches: list[lazypatch.Patch] = []
        # lazypatch does not patch the copies (`from m import f`) in the module that applies a
        # patch, or in the one that defines its payload.
        self.spared_modules: set[str] = set()

    def satisfies(self, other: "Layer") -> bool:
        """Whether this layer is still on and does what ``other`` would, so it can be reused."""
        is_on = all(patch.state != "undone" for patch in self.patches)
        is_alike = (type(self), self.create_dummy) == (type(other), other.create_dummy)
        return is_on and is_alike and self.payload is other.payload

    def add(self) -> None:
        raise NotImplementedError

    def undo(self) -> None:
        while self.patches:
            self.patches.pop().undo()

    def _register(self, verb: Callable[..., Any], *args: object, **options: object) -> None:
        self.patches.append(verb(*args, origin=self.origin.file_and_line, **options))


class ModuleLayer(Layer):
    """Requires the modules on the target's path. With ``create_dummy``, absent ones are made."""

    _stub_package: ModuleType | None = None

    def add(self) -> None:
        if self.create_dummy:
            self._require_module(missing="dummy", when=self._needs_dummy)
        else:
            self._require_module()

    def undo(self) -> None:
        super().undo()
        stub, self._stub_package = self._stub_package, None
        if stub is not None and sys.modules.get(stub.__name__) is stub:
            del sys.modules[stub.__name__]

    def _require_module(self, **options: object) -> None:
        self._register(lazypatch.on_import, self.path, _paths.do_nothing, **options)

    def _needs_dummy(self) -> bool:
        """The ``when=`` guard that decides whether lazypatch may make dummies for the path.

        A dotted name does not say which of its parts are modules: ``m.C`` may be a class, which
        must not get a dummy. Only the loaded parent can tell, so the decision waits for this guard.
        In one case the guard also creates the module itself.
        """
        absent = self.path
        owner = _paths.loaded_owner(absent)
        if owner is not None:
            return _paths.is_dummy(owner)  # a dummy is dropped once no patch asks for it
        # Find the first part of the path that is not loaded.
        while "." in absent and _paths.loaded_owner(absent.rpartition(".")[0]) is None:
            absent = absent.rpartition(".")[0]
        parent_path, _, name = absent.rpartition(".")
        parent = _paths.loaded_owner(parent_path)
        if not inspect.ismodule(parent) or _paths.is_dummy(parent):
            return True
        if name in getattr(parent, "__all__", ()) or hasattr(parent, name):
            return False  # not absent: the parent provides it lazily
        if "__path__" in vars(parent):
            return True
        # The parent is not a package, so Python would refuse the import without asking lazypatch's
        # finder for a dummy. Put an empty package there by hand; dummies can go below that.
        self._stub_package = sys.modules[absent] = module_from_spec(
            ModuleSpec(absent, None, is_package=True)
        )
        self._register(lazypatch.replace, absent, self._stub_package, missing="add", override=True)
        self._require_module(missing="dummy")
        return False


class ValueLayer(Layer):
    """A replacement or a wrapper, which is the layer's ``payload``.

    The right patch depends on what the target turns out to be, which is unknown until its module
    has been imported. So ``add()`` registers a default patch with a ``when=`` guard, and the guard
    inspects the target when that patch is due. In two special cases it registers other patches and
    has the default one skipped:

    - The target is another module's object under a new name. The patch then needs
      ``aliases=False``, to leave the object alone under its own name.
    - The target of a wrapper does not exist. A function that raises is added for it to wrap.
    """

    def __init__(self, target: str, payload: object, create_dummy: bool, origin: Origin) -> None:
        super().__init__(target, create_dummy, origin)
        self.payload = payload
        self.spared_modules = {Origin.of_caller().module, _defining_module(payload)}
        self._is_special_case = self._is_inspecting = False

    def add(self) -> None:
        self._is_special_case = False
        try:
            self._register_payload(aliases=True, when=self._default_patch_fits)
        except lazypatch.PatchError as error:
            # An error with a cause comes from the user's code, not from a missing module.
            if error.__cause__ is None and _paths.loaded_owner(self.path) is None:
                raise MissingModuleError(*error.args) from None
            raise

    def _register_payload(self, **options: object) -> None:
        raise NotImplementedError

    def _register_on_absent_name(self) -> bool:
        """Register special patches for a name that does not exist, and return whether it did.

        A replacement needs none, since its default patch adds the name.
        """
        return False

    def _replace(self, new: object, **options: object) -> None:
        # Two dotted names can lead to the same attribute. In MindSpeed the later patch wins.
        options.update(override=True, missing="add")
        self._register(lazypatch.replace, self._native_target(), new, **options)

    def _native_target(self) -> object:
        # lazypatch applies a "__main__" string target only to a script that its launcher runs.
        # An (object, name) target works in any script.
        if self.target.startswith("__main__."):
            return _paths.import_owner(self.path, create_dummy=False), self.name
        return self.target

    def _default_patch_fits(self) -> bool:
        """The default patch's ``when=`` guard. Registers the special patches if they are needed."""
        if not (self._is_special_case or self._is_inspecting):
            # Reading a lazy name makes the patch due again, which re-enters this guard.
            self._is_inspecting = True
            try:
                self._is_special_case = self._register_special_case()
            finally:
                self._is_inspecting = False
        return not self._is_special_case

    def _register_special_case(self) -> bool:
        """Inspect the target. If it is a special case, register its patches and return True."""
        assert self.name is not None
        owner = _paths.loaded_owner(self.path)
        if owner is None:
            owner = _paths.lazy_class(self.path)
        if owner is None:
            return False  # let the default patch fail: its error suggests a similar name
        if hasattr(owner, self.name):
            self.skips_copies = _is_borrowed_under_new_name(owner, self.name)
            if self.skips_copies:
                self._register_payload(aliases=False)
            return self.skips_copies
        if not (self.create_dummy or inspect.ismodule(owner)):
            raise _paths.MissingMemberError.of(owner, self.name)
        return self._register_on_absent_name()


class Replacement(ValueLayer):
    def _register_payload(self, **options: object) -> None:
        self._replace(self.payload, **options)


class Wrapper(ValueLayer):
    def _register_payload(self, **options: object) -> None:
        self._register(lazypatch.wrap, self._native_target(), self.payload, **options)

    def _register_on_absent_name(self) -> bool:
        self._replace(_paths.dummy_function_wrapper(self.target), aliases=True)
        self._register_payload(aliases=True)
        return True


def _defining_module(value: object) -> str:
    if inspect.isfunction(value):  # __module__ is unreliable: functools.wraps overwrites it
        return str(value.__globals__.get("__name__"))
    return str(getattr(value, "__module__", None))


def _is_borrowed_under_new_name(owner: object, name: str) -> bool:
    """Whether the name holds an object from another module that has no such name itself.

    After ``LNImpl = LayerNorm``, a patch on ``LNImpl`` is meant to pick another class for that one
    name. It must not change ``LayerNorm``.
    """
    if name not in _paths.namespace(owner):
        return False
    value = _paths.original(owner, name)
    source_module = sys.modules.get(getattr(value, "__module__", None) or "")
    return (
        source_module is not None
        and source_module is not owner
        and name not in _paths.namespace(source_module)
    )
