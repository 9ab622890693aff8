"""Give the self-attention modules of a Hugging Face model a new ``forward``.

Importing this module imports neither torch nor transformers. See docs/attention.md.
"""

import functools
import gc
import inspect
import math
import operator
import threading
import weakref
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, Literal

from lazypatch import Group, Patch, around, group, on_import, original, replace, wrap
from lazypatch.recipes._attention_layers import FoundAttention, search

__all__ = ["allow_generate_kwargs", "find_attention", "patch_attention"]

_Forward = Callable[..., Any]

# To hook a module, accelerate overwrites the instance's `forward` with its own function, which
# calls the real one through this attribute.
_ACCELERATE_FORWARD = "_old_forward"

# The functions that patch_attention() has installed, for each scope.
_instance_forwards: "weakref.WeakSet[_Forward]" = weakref.WeakSet()
_class_forwards: "weakref.WeakSet[_Forward]" = weakref.WeakSet()
# The extra arguments of each generate() that is running, with its thread. Some models, such as
# Bloom, drop them on the way to their attention.
_generating: list[tuple[int, dict[str, Any]]] = []


def find_attention(model: Any) -> dict[str, Any]:
    """Return ``{path: module}`` for the self-attention modules of the model's decoder layers.

    The paths are those of ``model.named_modules()``. Raises ``ValueError`` if none is found.
    """
    return {found.path: found.module for found in search(model)}


def patch_attention(
    model: Any,
    forward: _Forward,
    *,
    layers: Iterable[int] | None = None,
    scope: Literal["instance", "class"] = "instance",
) -> Group:
    """Give each decoder layer's self-attention module a new ``forward(self, ...)``.

    Returns a ``Group``: call its ``undo()``, or use it in a ``with`` block, to restore the model.
    Inside ``forward``, ``lazypatch.original((type(self), "forward"))`` is the unpatched function.

    ``layers`` limits the patch to the layers with these indices; negative ones count from the end.
    ``scope="instance"`` patches this model's modules only. ``scope="class"`` patches their class,
    and so every model that uses it; it cannot be combined with ``layers``.
    """
    if not callable(forward):
        raise TypeError(f"forward is a function that takes self, not {type(forward).__name__}")
    if scope not in ("instance", "class"):
        raise ValueError(f"scope= takes 'instance' or 'class', not {scope!r}")
    if scope == "class" and layers is not None:
        raise ValueError("layers= needs scope='instance': all layers share the class")
    found = search(model)
    if layers is not None:
        found = _select(found, layers)
    # Layers may share an attention module, which must be patched only once.
    modules = {id(item.module): item.module for item in found}.values()
    with group("attention") as patches:
        if scope == "class":
            for cls in dict.fromkeys(map(type, modules)):
                _patch_class(cls, forward, [module for module in modules if type(module) is cls])
        else:
            for module in modules:
                name = _forward_attribute(module)
                _replace_forward(module, name, forward, _call_class_forward, _instance_forwards)
    return patches


def allow_generate_kwargs(*names: str) -> Patch:
    """Let every model's ``generate()`` accept these keyword arguments and pass them to the model.

    ``generate()`` refuses arguments that the model's ``forward`` does not name, and still does so
    for all other names. This can be called before transformers is imported. Undo the returned patch
    to refuse these names again.
    """
    if not names:
        raise TypeError("allow_generate_kwargs() takes at least one name")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"each name is a string of its own, not {type(name).__name__}")
        if not name.isidentifier():
            raise ValueError(f"{name!r} is not the name of an argument")

    def validate_the_rest(wrapped: _Forward, model: object, args: Any, kwargs: Any) -> Any:
        def validate(model_kwargs: dict[str, Any]) -> Any:
            return wrapped({key: value for key, value in model_kwargs.items() if key not in names})

        return validate(*args, **kwargs)

    def note_arguments(wrapped: _Forward, model: object, args: Any, kwargs: Any) -> Any:
        call = threading.get_ident(), {name: kwargs[name] for name in names if name in kwargs}
        _generating.extend([call] * bool(call[1]))
        try:
            return wrapped(*args, **kwargs)
        finally:
            if call[1]:
                _generating.remove(call)

    def patch_generate(module: Any) -> None:
        around((module.GenerationMixin, "_validate_model_kwargs"), validate_the_rest, early=False)
        around((module.GenerationMixin, "generate"), note_arguments, early=False)

    reason = f"generate() passes on {', '.join(names)}"
    return on_import("transformers.generation.utils", patch_generate, reason=reason)


def _select(found: list[FoundAttention], layers: Iterable[int]) -> list[FoundAttention]:
    try:
        given = list(layers)
        indices = [operator.index(index) for index in given]
    except TypeError:
        raise TypeError(f"layers= takes layer indices, such as [0, 2], not {layers!r}") from None
    if any(isinstance(index, bool) for index in given):
        raise TypeError(f"layers= takes layer indices, not a mask such as {given!r}")
    selected = []
    for index in indices:
        matches = [item for item in found if index in (item.layer, item.layer - item.layer_count)]
        if not matches:
            known = sorted({item.layer for item in found})
            raise ValueError(f"there is no attention layer {index}; this model has {known}")
        selected += matches
    return selected


def _forward_attribute(module: Any) -> str:
    """Return the attribute to patch on an instance, so that accelerate's hooks keep running."""
    return _ACCELERATE_FORWARD if _ACCELERATE_FORWARD in vars(module) else "forward"


def _replace_forward(
    owner: Any,
    name: str,
    forward: _Forward,
    fallback: _Forward,
    registry: "weakref.WeakSet[_Forward]",
) -> None:
    """Replace ``owner.name`` with a function that calls ``forward``, or ``fallback`` once undone.

    When accelerate adds or removes hooks, it moves our function between ``forward`` and
    ``_old_forward``, where ``undo()`` cannot find it. So the function checks on each call that its
    patch is still on. It is added to ``registry`` so that it can be recognized later.
    """
    patch: Patch | None = None

    def takes(name: str) -> bool:
        parameters = inspect.signature(forward).parameters
        return name in parameters or any(
            each.kind is each.VAR_KEYWORD for each in parameters.values()
        )

    @functools.wraps(forward)
    def guarded_forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if patch is not None and patch.state != "applied":
            return fallback(self, *args, **kwargs)
        for thread, given in _generating:
            if not given.keys() <= kwargs.keys() and thread == threading.get_ident():
                kwargs = {name: given[name] for name in given if takes(name)} | kwargs
        return forward(self, *args, **kwargs)

    guarded_forward.__name__ = "forward"  # pickle looks a bound method up by this name
    registry.add(guarded_forward)
    # replace() binds a function to an instance only if the name is a method of its class, or
    # holds a bound method. _old_forward may be neither, for example if it holds a partial.
    needs_binding = name == _ACCELERATE_FORWARD and not isinstance(vars(owner)[name], MethodType)
    patch = replace(
        (owner, name),
        MethodType(guarded_forward, owner) if needs_binding else guarded_forward,
        early=False,
    )


def _patch_class(cls: Any, forward: _Forward, modules: list[Any]) -> None:
    """Patch ``cls.forward``, and make sure that every existing instance calls it.

    accelerate stores a bound ``forward`` on each instance that it hooks, and that would bypass a
    patch on the class. So such instances, in any model, are redirected to the class. If an instance
    holds some unrelated ``forward``, it is left alone, or is an error if it is one of ``modules``.
    """
    unpatched = original((cls, "forward"))
    known = [unpatched, cls.forward, *_class_forwards, *_instance_forwards]
    _replace_forward(cls, "forward", forward, unpatched, _class_forwards)
    in_model = {id(module): module for module in modules}
    all_instances = {id(value): value for value in gc.get_objects() if type(value) is cls}
    for module in (in_model | all_instances).values():
        name = _forward_attribute(module)
        if name not in vars(module):
            continue
        own_forward = original((module, name))
        if isinstance(own_forward, MethodType) and own_forward.__func__ in known:
            wrap((module, name), _redirect_to_class, order=-math.inf)
        elif id(module) in in_model:
            raise ValueError(
                f"a {cls.__name__} of this model has a forward of its own, which would hide a "
                "patch on the class; use scope='instance'"
            )


def _redirect_to_class(below: _Forward) -> _Forward:
    """Send an instance's calls to its class, unless it has an instance patch, which wins."""
    return below if below in _instance_forwards else _call_class_forward


def _call_class_forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    return type(self).forward(self, *args, **kwargs)
