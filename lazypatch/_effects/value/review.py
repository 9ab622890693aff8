"""What ``lazypatch check`` alone asks: how a stored value compares with what upstream has.

A running program has no use for this. So this file may import ``inspect``, which may run user code.
"""

import inspect
import sys
from collections.abc import Iterator
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from lazypatch._effects.facts import Facts, bare, of_target
from lazypatch._effects.sources import Sources
from lazypatch._effects.value import Around, Value
from lazypatch._engine import lookup
from lazypatch._errors import PatchError, Refusal
from lazypatch._raw import (
    ABSENT,
    function_behind,
    function_inside,
    has_method,
    is_class,
    is_dummy,
    is_placeholder,
)
from lazypatch._slots import ClassSlot
from lazypatch._slots.stack import Stack, effective
from lazypatch._target import Target

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_REST: dict[object, str] = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
ADDED = (
    "the name did not exist, so the patch has added it; "
    "if it was meant to replace something, upstream has renamed or removed that"
)


class Callee(NamedTuple):
    takes: Signature
    takes_self: bool
    is_async: bool | None  # None for a class


def review(patch: Value) -> Iterator[tuple[str, str]]:
    for stack in patch.stacks[-1:]:
        for layer in (each for each in stack.layers if each.footprint is patch):
            if isinstance(patch, Around):
                check_wrapper(signature_of(layer.payload, follow_wrapped=False))
            elif layer.hides_below and stack.base is ABSENT and not is_dummy(stack.slot.owner()):
                yield "added", ADDED
            elif (
                layer.hides_below and layer in effective(stack.layers) and (old := _original(stack))
            ):
                new = replacement(layer.payload, old.takes_self)
                if new and (detail := narrower_signature(old, new)):
                    yield "signature", detail


def facts(target: Target, sources: Sources) -> Facts:
    found, fingerprint, takes = of_target(sources, target), None, None
    try:
        walk = lookup.walk_to(target)
        value = function_inside(lookup.raw_original(walk.slot, walk.served))
        if is_class(value):  # its __init__ may be patched too
            init = lookup.raw_original(ClassSlot(value, "__init__"))
            value = init.__get__(value) if inspect.isfunction(init) else value
        value = function_behind(value, walk.name) or value
        takes = signature_of(value) if callable(value) and not is_placeholder(value) else None
        fingerprint = lookup.fingerprint_of(target)
    except PatchError:  # it has no source, or a patch has added it
        pass
    if fingerprint and not found.source and (home := lookup.definition_of(target)):
        found.source = of_target(sources, Target(home, (), None)).source  # as for a lazy name
    return found.add_live(fingerprint, takes)


def check_wrapper(takes: Signature | None) -> None:
    if takes is not None and (refusal := _refusal(takes, 4, ())):
        raise Refusal(
            f"its wrapper cannot take (wrapped, instance, args, kwargs): {refusal}; "
            "for a decorator, use wrap()"
        )


def replacement(new: Any, old_takes_self: bool) -> Callee | None:
    """A plain function goes inside the same kind of descriptor as the original."""
    takes_self = old_takes_self and (inspect.isfunction(new) or has_method(new, "__get__"))
    if isinstance(new, (staticmethod, classmethod)):
        new, takes_self = new.__func__, isinstance(new, classmethod)
    takes = (
        signature_of(new, follow_wrapped=not _has_own_parameters(new)) if callable(new) else None
    )
    return None if takes is None else Callee(takes, takes_self, _is_async(new))


def narrower_signature(old: Callee, new: Callee) -> str | None:
    """Where the replacement would refuse a call that the original takes."""
    if {old.is_async, new.is_async} == {True, False}:
        which = "original" if old.is_async else "replacement"
        return f"only the {which} is a coroutine function, so one of the two is not awaited"
    for count, names in (
        () if _takes_anything(old.takes, old.takes_self) else _calls(old.takes, old.takes_self)
    ):
        if refusal := _refusal(new.takes, count + new.takes_self, names):
            return (
                f"the original takes {bare(old.takes)}, and the replacement {bare(new.takes)}, "
                f"which refuses some of those calls: {refusal}"
            )
    return None


def _original(stack: Stack) -> Callee | None:
    slot, old = stack.slot, stack.base
    if is_placeholder(old) or issubclass(type(old), property):
        return None
    is_inherited = stack.original is ABSENT and old is not stack.served
    old, _, takes_self = slot.open_up(slot.as_below(old, is_inherited))
    takes = signature_of(old) if callable(old) else None
    return None if takes is None else Callee(takes, takes_self, _is_async(old))


def _calls(takes: Signature, skips_first: bool) -> Iterator[tuple[int, list[str]]]:
    """Calls at the edges of a signature: how many arguments go by position, and which by name."""
    parameters = list(takes.parameters.values())
    if skips_first and parameters and parameters[0].kind in _BY_POSITION:
        del parameters[0]
    named = [each for each in parameters if each.kind not in _REST]
    required = [each for each in named if each.default is each.empty]
    for given in (required, named):
        for positional in (_BY_POSITION, (Parameter.POSITIONAL_ONLY,)):
            count = sum(each.kind in positional for each in given)
            yield count, [each.name for each in given[count:] if each.kind in _BY_NAME]
    count = sum(each.kind in _BY_POSITION for each in named)
    keywords = [each.name for each in required if each.kind is Parameter.KEYWORD_ONLY]
    for each in parameters:
        if each.kind is Parameter.VAR_POSITIONAL:
            yield count + 100, keywords
        elif each.kind is Parameter.VAR_KEYWORD:
            yield count, [*keywords, f"**{each.name}"]


def _refusal(takes: Signature, count: int, names: "list[str] | tuple[()]") -> str | None:
    try:
        takes.bind(*range(count), **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    return None


def signature_of(function: Any, follow_wrapped: bool = True) -> Signature | None:
    options: dict[str, Any] = {"follow_wrapped": follow_wrapped}
    if sys.version_info >= (3, 14):  # an annotation may name what does not exist
        from annotationlib import Format

        options["annotation_format"] = Format.STRING
    try:
        return inspect.signature(function, **options)
    except (TypeError, ValueError):  # written in C, or not callable
        return None


def _has_own_parameters(function: Any) -> bool:
    """``functools.wraps`` makes a function claim the parameters of another."""
    own = signature_of(function, follow_wrapped=False) if inspect.isfunction(function) else None
    return own is not None and not _takes_anything(own, skips_first=False)


def _takes_anything(takes: Signature, skips_first: bool) -> bool:
    """Such a function passes its arguments on, and what it really takes is not known."""
    kinds = [each.kind for each in takes.parameters.values()]
    return list(_REST) in (kinds, kinds[skips_first:])


def _is_async(function: Any) -> bool | None:
    """A plain function that wraps a coroutine function, as a decorator does, gives a coroutine."""
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    return None if is_class(function) else any(map(inspect.iscoroutinefunction, candidates))
