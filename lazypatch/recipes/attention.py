"""Give the self-attention modules of a Hugging Face model a new ``forward``."""

import functools
import gc
import math
import operator
import weakref
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, Literal

from lazypatch import Group, Patch, around, group, original, replace, wrap
from lazypatch.recipes._attention_layers import Found, search

__all__ = ["allow_generate_kwargs", "find_attention", "patch_attention"]

_Forward = Callable[..., Any]

# accelerate's hooks take the place of an instance's forward, and call the one they keep here.
_UNDER_HOOKS = "_old_forward"

_instance_forwards: "weakref.WeakSet[_Forward]" = weakref.WeakSet()
_class_forwards: "weakref.WeakSet[_Forward]" = weakref.WeakSet()


def find_attention(model: Any) -> dict[str, Any]:
    """Each decoder layer's self-attention module, by its path in ``model.named_modules()``."""
    return {found.path: found.module for found in search(model)}


def patch_attention(
    model: Any,
    forward: _Forward,
    *,
    layers: Iterable[int] | None = None,
    scope: Literal["instance", "class"] = "instance",
) -> Group:
    """Give each decoder layer's self-attention module a new ``forward(self, ...)``.

    ``layers`` holds layer indices. ``scope="class"`` patches the modules' class, and so every
    model that uses it. ``original((type(self), "forward"))`` is the unpatched function.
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
    modules = {id(item.module): item.module for item in found}.values()  # layers may share one
    with group("attention") as patches:
        if scope == "class":
            for cls in dict.fromkeys(map(type, modules)):
                _patch_class(cls, forward, [module for module in modules if type(module) is cls])
        else:
            for module in modules:
                _replace(module, _slot(module), forward, _call_class, _instance_forwards)
    return patches


def allow_generate_kwargs(*names: str) -> Patch:
    """Let every model's ``generate()`` pass these arguments on. Others are still refused."""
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

    return around(
        "transformers.generation.utils:GenerationMixin._validate_model_kwargs",
        validate_the_rest,
        reason=f"generate() passes on {', '.join(names)}",
    )


def _select(found: list[Found], layers: Iterable[int]) -> list[Found]:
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


def _slot(module: Any) -> str:
    """The instance attribute whose function does the module's work."""
    return _UNDER_HOOKS if _UNDER_HOOKS in vars(module) else "forward"


def _replace(
    owner: Any,
    name: str,
    forward: _Forward,
    once_undone: _Forward,
    registry: "weakref.WeakSet[_Forward]",
) -> None:
    """accelerate moves ``forward`` when it adds or removes hooks, out of the reach of ``undo()``.

    So what is stored checks for itself that its patch is still on.
    """
    patch: Patch | None = None

    @functools.wraps(forward)
    def stored(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if patch is not None and patch.state != "applied":
            return once_undone(self, *args, **kwargs)
        return forward(self, *args, **kwargs)

    stored.__name__ = "forward"  # pickle looks a bound method up by this name
    registry.add(stored)
    # replace() binds a function where it can tell that a method belongs.
    needs_binding = name == _UNDER_HOOKS and not isinstance(vars(owner)[name], MethodType)
    patch = replace((owner, name), MethodType(stored, owner) if needs_binding else stored)


def _patch_class(cls: Any, forward: _Forward, modules: list[Any]) -> None:
    """Patch the class, and the instances that accelerate has bound to its earlier ``forward``."""
    unpatched = original((cls, "forward"))
    known = [unpatched, cls.forward, *_class_forwards, *_instance_forwards]
    _replace(cls, "forward", forward, unpatched, _class_forwards)
    ours = {id(module): module for module in modules}
    everyone = {id(value): value for value in gc.get_objects() if type(value) is cls}
    for module in (ours | everyone).values():
        name = _slot(module)
        if name not in vars(module):
            continue
        held = original((module, name))
        if isinstance(held, MethodType) and held.__func__ in known:
            wrap((module, name), _follow_class, order=-math.inf)
        elif id(module) in ours:
            raise ValueError(
                f"a {cls.__name__} of this model has a forward of its own, which would hide a "
                "patch on the class; use scope='instance'"
            )


def _follow_class(below: _Forward) -> _Forward:
    return below if below in _instance_forwards else _call_class


def _call_class(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    return type(self).forward(self, *args, **kwargs)
