"""A drop-in for MindSpeed's ``patch_utils`` that does not import its targets."""

import inspect
from collections.abc import Iterable
from typing import Any, ClassVar

from lazypatch.mindspeed import _native, _paths
from lazypatch.mindspeed._layers import Layer, Modules, Origin, Replacement, Wrapper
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
    """What has been registered for one dotted name: a replacement, and wrappers over it."""

    def __init__(self, orig_func_name: str, new_func: Any, create_dummy: bool) -> None:
        self.orig_module_name, self.orig_func_name = _paths.split(orig_func_name)
        self.create_dummy = create_dummy
        self.patch_func: Any = None
        self.wrappers: list[Any] = []
        self.is_applied = False
        self._target = _native.Target(orig_func_name)
        self._origins: dict[int, Origin] = {}  # by the id of the replacement or wrapper
        self.set_patch_func(new_func)

    @property
    def orig_module(self) -> Any:
        """The module or class that holds the name. Imports it; None before the first apply."""
        if self._target.layers:
            return _paths.import_owner(self.orig_module_name, create_dummy=False)
        return _paths.loaded_owner(self.orig_module_name) if self._target.has_been_applied else None

    @property
    def orig_func(self) -> Any:
        """The value under all patches. Imports it; None before the first apply, or if added."""
        return _paths.original(self.orig_module, self.orig_func_name)

    @property
    def final_patch_func(self) -> Any:
        """The value with its patches. Imports it; None while nothing is applied."""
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
        """Add a wrapper or set the replacement, as the name of ``new_func`` says."""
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
        self._origins[id(new_func)] = Origin.of_caller()
        self.is_applied = False

    def apply_patch(self) -> None:
        """Put in force what has changed since the last call."""
        _apply([self])

    def remove_patch(self) -> None:
        """Restore the original and forget the replacement. The wrappers stay registered."""
        _native.remove([self._target])
        self.patch_func = None
        self.is_applied = False

    def remove_wrappers(self, wrapper_names: str | Iterable[str] | None = None) -> None:
        """Forget the wrappers with these names, or all. Takes effect at the next apply."""
        if wrapper_names is None:
            kept = []
        else:
            names = {wrapper_names} if isinstance(wrapper_names, str) else set(wrapper_names)
            kept = [wrapper for wrapper in self.wrappers if _name_of(wrapper) not in names]
        if len(kept) != len(self.wrappers):
            self.wrappers[:] = kept
            self.is_applied = False

    @staticmethod
    def parse_path(
        module_path: str, function_name: str | None, create_dummy: bool
    ) -> tuple[Any, Any]:
        """Import a path now, and return the module or class at its end and the name's value."""
        owner = _paths.import_owner(module_path, create_dummy)
        if function_name is None:
            return owner, None
        if _paths.has(owner, function_name):
            return owner, getattr(owner, function_name)
        if inspect.ismodule(owner):
            return owner, None
        if create_dummy:
            return owner, dummy_function_wrapper(function_name)
        raise _paths.MissingMemberError.of(owner, function_name)

    def _wanted(self, caller: Origin) -> list[Layer]:
        """The layers as they should be. ``caller`` answers for what was assigned directly."""
        name, create_dummy = self._target.name, bool(self.create_dummy)
        payloads = [] if self.patch_func is None else [(Replacement, self.patch_func)]
        layers: list[Layer] = [
            kind(name, payload, create_dummy, self._origins.get(id(payload), caller))
            for kind, payload in [*payloads, *((Wrapper, each) for each in self.wrappers)]
        ]
        if not layers:
            return []
        modules = Modules(name, create_dummy, layers[0].origin)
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
        """Register a decorator, if its name ends in ``wrapper`` or ``decorator``, or a replacement.

        ``force_patch`` allows a second replacement. ``create_dummy`` makes absent modules, and
        names that a class lacks.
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
        """Put in force what has changed: now on loaded targets, on the others when imported."""
        _apply(list(MindSpeedPatchesManager.patches_info.values()))

    @staticmethod
    def remove_wrappers(
        orig_func_name: str, wrappers_name: str | Iterable[str] | None, remove_check: bool = True
    ) -> None:
        """Forget a target's wrappers with these names, or all. Takes effect at the next apply."""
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
        patches = [*MindSpeedPatchesManager.patches_info.values(), *_replaced_now.values()]
        _native.remove([patch._target for patch in patches])
        for patch in patches:
            patch.patch_func, patch.wrappers, patch.is_applied = None, [], False
        _replaced_now.clear()


_replaced_now: dict[str, Patch] = {}  # by apply_patch(), which leaves patches_info alone


def get_func_name(func: Any) -> str:
    """A string as it is; anything else by its module and qualified name."""
    return func if isinstance(func, str) else f"{func.__module__}.{func.__qualname__}"


def is_megatron_training_available() -> bool:
    """Whether ``megatron.training`` is installed, and not a dummy. Imports nothing."""
    return _paths.is_installed("megatron.training")


def apply_patch(original_func_name: str, new_func: Any) -> None:
    """Replace a target without waiting for ``apply_patches()``, whatever the function's name."""
    patch = Patch(original_func_name, None, create_dummy=False)
    if new_func is not None:
        patch.patch_func = new_func
    patch.apply_patch()
    earlier = _replaced_now.get(original_func_name)
    _replaced_now[original_func_name] = patch
    if earlier is not None:
        earlier.remove_patch()


def reset_patch_v2(original_func_name: str) -> None:
    """Forget a target's wrappers, if it has any. Takes effect at the next apply."""
    if original_func_name in MindSpeedPatchesManager.patches_info:
        MindSpeedPatchesManager.patches_info[original_func_name].remove_wrappers()


def clear_wrapper_v2(original_func_name: str, target_func: Any) -> None:
    """Take a target's wrappers off now, and put ``inspect.unwrap(target_func)`` in its place."""
    unwrapped = inspect.unwrap(target_func)
    reset_patch_v2(original_func_name)
    if original_func_name in MindSpeedPatchesManager.patches_info:
        MindSpeedPatchesManager.patches_info[original_func_name]._target.remove_wrappers()
    apply_patch(original_func_name, unwrapped)


def _apply(patches: list[Patch]) -> None:
    caller = Origin.of_caller()
    _native.apply({patch._target: patch._wanted(caller) for patch in patches})
    for patch in patches:
        patch.is_applied = True


def _name_of(value: object) -> str:
    name = getattr(value, "__name__", "")
    return name if isinstance(name, str) else ""
