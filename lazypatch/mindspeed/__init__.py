"""A drop-in for MindSpeed's ``patch_utils`` that does not import its targets.

    from lazypatch.mindspeed import MindSpeedPatchesManager

    MindSpeedPatchesManager.register_patch("trainer.train_step", npu_train_step)
    MindSpeedPatchesManager.apply_patches()

Registering only records a patch. ``apply_patches()`` then patches loaded targets at once, and the
others when they are imported. docs/mindspeed.md lists the differences from MindSpeed.
"""

import inspect
from collections.abc import Iterable
from typing import Any, ClassVar

from lazypatch.mindspeed import _dummies, _native, _paths
from lazypatch.mindspeed._layers import Layer, ModuleLayer, Replacement, Wrapper, origin_of_caller
from lazypatch.mindspeed._paths import dummy_function_wrapper

__all__ = [
    "MindSpeedPatchesManager",
    "Patch",
    "apply_patch",
    "clear_wrapper_v2",
    "dummy_function_wrapper",
    "get_func_name",
    "is_megatron_training_available",
    "reset_patch_v2",
]


class Patch:
    """The replacement and the wrappers that are registered for one dotted name.

    ``patch_func`` is the replacement, or None. ``wrappers`` are the decorators that go over it,
    innermost first. A change to either takes effect at the next apply. ``is_applied`` is true after
    an apply, even if the patch still waits for its module to be imported.
    """

    def __init__(self, orig_func_name: str, new_func: Any, create_dummy: bool) -> None:
        self.orig_module_name, self.orig_func_name = _paths.split(orig_func_name)
        self.create_dummy = create_dummy
        self.patch_func: Any = None
        self.wrappers: list[Any] = []
        self.is_applied = False
        self._target = _native.Target(orig_func_name)
        self._origins: dict[int, str] = {}  # by the id of the replacement or wrapper
        self.set_patch_func(new_func)

    @property
    def orig_module(self) -> Any:
        """The module or class that holds the name, or None before the first apply.

        While the patch is applied, reading this imports the target.
        """
        if self._target.layers:
            return _paths.import_owner(self.orig_module_name)
        return _paths.loaded_owner(self.orig_module_name) if self._target.has_been_applied else None

    @property
    def orig_func(self) -> Any:
        """The target's unpatched value. While the patch is applied, reading this imports it.

        None before the first apply, and for a name that only exists because a patch added it.
        """
        return _paths.original(self.orig_module, self.orig_func_name)

    @property
    def final_patch_func(self) -> Any:
        """The target's patched value, or None if nothing is applied. Reading this imports it."""
        if self.orig_func_name is None or not self._target.layers:
            return None
        return getattr(self.orig_module, self.orig_func_name)

    @property
    def orig_func_id(self) -> int:
        return id(self.orig_func)

    @property
    def patch_func_id(self) -> int:
        return id(self.patch_func)

    def set_patch_func(self, new_func: Any, force_patch: bool = False) -> None:
        """Register ``new_func`` as a wrapper or as the replacement, depending on its name.

        The rules are those of ``MindSpeedPatchesManager.register_patch()``.
        """
        if new_func is None:
            new_func = dummy_function_wrapper(self._target.name)
        if _name_of(new_func).endswith(("wrapper", "decorator")):
            if new_func in self.wrappers:
                return
            self.wrappers.append(new_func)
        elif self.patch_func is None or force_patch:
            self.patch_func = new_func
        else:
            raise RuntimeError(f"the patch of {self._target.name.rpartition('.')[2]} exist !")
        self._origins[id(new_func)] = origin_of_caller()
        self.is_applied = False

    def apply_patch(self) -> None:
        """Like ``MindSpeedPatchesManager.apply_patches()``, for this target alone."""
        _apply([self])

    def remove_patch(self) -> None:
        """Restore the original and forget the replacement. The wrappers stay registered."""
        _native.remove([self._target])
        self.patch_func = None
        self.is_applied = False

    def remove_wrappers(self, wrapper_names: str | Iterable[str] | None = None) -> None:
        """Unregister the named wrappers (None: all). Takes effect at the next apply."""
        kept = []
        if wrapper_names is not None:
            names = {wrapper_names} if isinstance(wrapper_names, str) else set(wrapper_names)
            kept = [wrapper for wrapper in self.wrappers if _name_of(wrapper) not in names]
        if len(kept) != len(self.wrappers):
            self.wrappers[:] = kept
            self.is_applied = False

    @staticmethod
    def parse_path(
        module_path: str, function_name: str | None, create_dummy: bool
    ) -> tuple[Any, Any]:
        """Import ``module_path`` now, and return ``(module or class, value of function_name)``.

        The value is None if ``function_name`` is None or a module lacks it. If a class lacks it,
        that is a ``RuntimeError``. With ``create_dummy``, absent modules become dummies, and the
        value of a name that a class lacks is a function that raises.
        """
        if create_dummy:
            if real := _dummies.real_part(module_path):
                _paths.import_owner(real)
            _dummies.make(module_path, real, user=Patch)  # for good: nothing undoes this call
        owner = _paths.import_owner(module_path)
        if function_name is None:
            return owner, None
        if _paths.has_name(owner, function_name):
            return owner, getattr(owner, function_name)
        if inspect.ismodule(owner):
            return owner, None
        if create_dummy:
            return owner, dummy_function_wrapper(function_name)
        raise _paths.MissingMemberError.of(owner, function_name)

    def _wanted_layers(self, caller: str) -> list[Layer]:
        """Return the layers that the registrations call for, innermost first.

        A function that was assigned straight to ``patch_func`` or ``wrappers`` has no recorded
        origin, so it gets ``caller``.
        """
        name, create_dummy = self._target.name, bool(self.create_dummy)
        payloads = [] if self.patch_func is None else [(Replacement, self.patch_func)]
        layers: list[Layer] = [
            kind(name, payload, create_dummy, self._origins.get(id(payload), caller))
            for kind, payload in [*payloads, *((Wrapper, each) for each in self.wrappers)]
        ]
        if not layers:
            return []
        modules = ModuleLayer(name, None, create_dummy, layers[0].origin)
        if self.orig_func_name is None:
            return [modules]
        return [modules, *layers] if create_dummy else layers


class MindSpeedPatchesManager:
    """Collects patches by dotted name, and puts them in force on ``apply_patches()``."""

    patches_info: ClassVar[dict[str, Patch]] = {}

    @staticmethod
    def register_patch(
        orig_func_name: str,
        new_func: Any = None,
        force_patch: bool = False,
        create_dummy: bool = False,
    ) -> None:
        """Register a patch for a name such as ``"pkg.mod.func"``. ``apply_patches()`` applies it.

        If the ``__name__`` of ``new_func`` ends in ``wrapper`` or ``decorator``, it is a decorator
        for the target. Anything else replaces the target, and None replaces it with a function that
        raises ``RuntimeError``.

        A second replacement raises ``RuntimeError`` unless ``force_patch`` is true.
        ``create_dummy`` makes dummies for absent modules, and allows adding a name that a class
        lacks.
        """
        patches = MindSpeedPatchesManager.patches_info
        if orig_func_name in patches:
            patches[orig_func_name].set_patch_func(new_func, force_patch)
            if create_dummy:
                patches[orig_func_name].create_dummy = True
        else:
            patches[orig_func_name] = Patch(orig_func_name, new_func, create_dummy)

    @staticmethod
    def apply_patches() -> None:
        """Apply whatever has been registered or removed since the last call.

        Loaded targets are patched now, and the others when they are imported. If the call raises,
        every target keeps the patches it had.
        """
        _apply(list(MindSpeedPatchesManager.patches_info.values()))

    @staticmethod
    def remove_wrappers(
        orig_func_name: str, wrappers_name: str | Iterable[str] | None, remove_check: bool = True
    ) -> None:
        """Unregister a target's named wrappers (None: all). Takes effect at the next apply.

        Raises ``ValueError`` for an unknown target. Raises ``RuntimeError`` if nothing was removed,
        unless ``remove_check`` is false.
        """
        patch = MindSpeedPatchesManager.patches_info.get(orig_func_name)
        if patch is None:
            raise ValueError(f"no patch is registered for {orig_func_name}")
        before = [_name_of(wrapper) for wrapper in patch.wrappers]
        patch.remove_wrappers(wrappers_name)
        if remove_check and len(patch.wrappers) == len(before):
            raise RuntimeError(
                f"removing {wrappers_name!r} removed nothing: "
                f"the wrappers of {orig_func_name} are {before}"
            )

    @staticmethod
    def remove_patches() -> None:
        """Restore the originals, and forget all replacements and wrappers."""
        patches = [*MindSpeedPatchesManager.patches_info.values(), *_direct_patches.values()]
        _native.remove([patch._target for patch in patches])
        for patch in patches:
            patch.patch_func, patch.wrappers, patch.is_applied = None, [], False
        _direct_patches.clear()


# The patches made by the function apply_patch(). They are not in patches_info, but
# remove_patches() has to undo them too.
_direct_patches: dict[str, Patch] = {}


def get_func_name(func: Any) -> str:
    """Return the dotted name of a function or class. A string is returned unchanged."""
    return func if isinstance(func, str) else f"{func.__module__}.{func.__qualname__}"


def is_megatron_training_available() -> bool:
    """Whether ``megatron.training`` is installed, and not a dummy. Imports nothing."""
    return _paths.is_installed("megatron.training")


def apply_patch(original_func_name: str, new_func: Any) -> None:
    """Replace a target without waiting for ``apply_patches()``.

    ``new_func`` is a replacement even if it is named like a wrapper, and the target's wrappers stay
    on top of it. ``MindSpeedPatchesManager.remove_patches()`` undoes it.
    """
    patch = Patch(original_func_name, None, create_dummy=False)
    if new_func is not None:
        patch.patch_func = new_func  # set_patch_func() might take it for a wrapper
    patch.apply_patch()
    earlier = _direct_patches.get(original_func_name)
    _direct_patches[original_func_name] = patch
    if earlier is not None:
        earlier.remove_patch()


def reset_patch_v2(original_func_name: str) -> None:
    """Unregister a target's wrappers, if it has any. Takes effect at the next apply."""
    if original_func_name in MindSpeedPatchesManager.patches_info:
        MindSpeedPatchesManager.patches_info[original_func_name].remove_wrappers()


def clear_wrapper_v2(original_func_name: str, target_func: Any) -> None:
    """Remove a target's wrappers now, and replace it with ``inspect.unwrap(target_func)``."""
    unwrapped = inspect.unwrap(target_func)
    reset_patch_v2(original_func_name)
    if original_func_name in MindSpeedPatchesManager.patches_info:
        MindSpeedPatchesManager.patches_info[original_func_name]._target.remove_wrappers()
    apply_patch(original_func_name, unwrapped)


def _apply(patches: list[Patch]) -> None:
    caller = origin_of_caller()
    _native.apply({patch._target: patch._wanted_layers(caller) for patch in patches})
    for patch in patches:
        patch.is_applied = True


def _name_of(value: object) -> str:
    name = getattr(value, "__name__", "")
    return name if isinstance(name, str) else ""
