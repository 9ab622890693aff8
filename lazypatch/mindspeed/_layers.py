"""Translate each MindSpeed registration into lazypatch patches.

A ``Layer`` is one thing that was asked for a dotted name: a replacement, a wrapper, or that the
modules on its path exist. It owns the lazypatch patches that do the job, so that it can be added
and undone as a unit.
"""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import lazypatch
from lazypatch.mindspeed import _dummies, _paths


class MissingModuleError(lazypatch.PatchError, ModuleNotFoundError):
    """Raised by ``apply_patches()`` when a loaded package lacks the target's submodule.

    If the package is imported later, that import raises a plain ``PatchError`` instead, because an
    ``except ImportError`` around it would hide this class.
    """


def origin_of_caller() -> str:
    """Return the ``"file:line"`` of the nearest caller outside this package."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Layer:
    """One registration for the dotted name ``target``, and the patches that carry it out."""

    def __init__(self, target: str, payload: object, create_dummy: bool, origin: str) -> None:
        self.target = target
        self.payload = payload
        self.path, self.name = _paths.split(target)
        self.create_dummy = create_dummy
        self.origin = origin
        self.patches: list[lazypatch.Patch] = []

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
        self.patches.append(verb(*args, origin=self.origin, **options))


class ModuleLayer(Layer):
    """Requires the modules on the target's path. With ``create_dummy``, absent ones are made."""

    def add(self) -> None:
        real = _dummies.real_part(self.path) if self.create_dummy else self.path
        if real == self.path:
            if self.name is None:  # no other patch would notice that the module is missing
                self._register(lazypatch.on_import, real, lambda module: None)
        elif real:
            # In `m.C.f`, C may be a class and must then get no dummy. Only m can tell, once loaded.
            self._register(
                lazypatch.on_import, real, lambda _: _dummies.make(self.path, real, self)
            )
        else:
            _dummies.make(self.path, real, self)

    def undo(self) -> None:
        super().undo()
        _dummies.release(self.path, self)


class ValueLayer(Layer):
    """A replacement or a wrapper, which is the layer's ``payload``."""

    _is_inspecting = False

    def add(self) -> None:
        self._shorten_path()
        try:
            self._register_payload()
        except lazypatch.PatchError as error:
            # An error with a cause comes from the user's code, not from a missing module.
            if error.__cause__ is None and _paths.loaded_owner(self.path) is None:
                raise MissingModuleError(*error.args) from None
            raise

    def _register_payload(self) -> None:
        raise NotImplementedError

    def _prepare_absent_name(self, owner: object) -> None:
        """A replacement has nothing to do here, since its patch adds the name."""

    def _patch(self, verb: Callable[..., Any], payload: object, **options: object) -> None:
        """MindSpeed rebinds copies by name, and leaves a method on the class where it put it."""
        target: object = self.target
        # lazypatch applies a "__main__" string target only to a script that its launcher runs.
        # An (object, name) target works in any script.
        if self.target.startswith("__main__."):
            target = _paths.import_owner(self.path), self.name
        self._register(verb, target, payload, aliases="name", follow=False, early=False, **options)

    def _replace(self, new: object, **options: object) -> None:
        # Two dotted names can lead to the same attribute. In MindSpeed the later patch wins.
        self._patch(lazypatch.replace, new, override=True, missing="add", **options)

    def _inspect_target(self) -> bool:
        """Deal with the targets that need more than the plain patch, just before it applies.

        Only then does it show what the target is. So this is the patch's ``when=`` guard, though
        it never has the patch skipped.
        """
        if not self._is_inspecting:
            self._is_inspecting = True  # reading a lazy name makes the patch due again
            try:
                self._prepare_target()
            finally:
                self._is_inspecting = False
        return True

    def _prepare_target(self) -> None:
        owner = _paths.loaded_owner(self.path)
        owner = _paths.lazy_class(self.path) if owner is None else owner
        if owner is None:
            # Otherwise the patch is going to fail, and its error suggests a similar name.
            if self._shorten_path():
                self.undo()
                self._is_inspecting = False
                self.add()
        elif not self._exists(owner):
            if not (self.create_dummy or inspect.ismodule(owner)):
                raise _paths.MissingMemberError.of(owner, str(self.name))
            self._prepare_absent_name(owner)
        elif self.name == "__new__" and inspect.isclass(owner) and owner.__new__ is object.__new__:
            # CPython cannot take a class's first __new__ away again, so lazypatch refuses to give
            # it one. This one stays after undo, and acts as if there were none.
            new = staticmethod(lambda cls, *args, **kwargs: object.__new__(cls))
            setattr(owner, self.name, new)

    def _shorten_path(self) -> bool:
        """MindSpeed stops at the first class, so its ``m.C.C.f`` is a patch on ``m.C.f``.

        Returns whether a part that is not there has been cut off after a class.
        """
        path = self.path
        while path and _paths.loaded_owner(path) is None:
            path = path.rpartition(".")[0]
        if path in ("", self.path) or not inspect.isclass(_paths.loaded_owner(path)):
            return False
        self.path, self.target = path, f"{path}.{self.name}"
        return True

    def _exists(self, owner: object) -> bool:
        assert self.name is not None
        if hasattr(owner, self.name):
            return True
        # The class may be a later patch's replacement. Then this patch is for the original.
        path, _, name = self.path.rpartition(".")
        module = _paths.loaded_owner(path)
        if not (inspect.isclass(owner) and name in _paths.namespace(module)):
            return False
        return hasattr(_paths.original(module, name), self.name)


class Replacement(ValueLayer):
    def _register_payload(self) -> None:
        self._replace(self.payload, when=self._inspect_target)


class Wrapper(ValueLayer):
    def _register_payload(self) -> None:
        self._patch(lazypatch.wrap, self.payload, when=self._inspect_target)

    def _prepare_absent_name(self, owner: object) -> None:
        """Add what MindSpeed gives the wrapper: None in a module, else a function that raises."""
        is_module = inspect.ismodule(owner)
        self._replace(None if is_module else _paths.dummy_function_wrapper(self.target))
