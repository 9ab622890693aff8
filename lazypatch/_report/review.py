"""The findings of ``lazypatch check`` alone: how a patch compares with what upstream has.

A running program has no use for them. So this file may import ``inspect``, which may run user code.
"""

import inspect
import os
import sys
from collections.abc import Iterator
from inspect import Parameter, Signature
from typing import Any

from lazypatch._changes import FileChange
from lazypatch._cpython import namespace
from lazypatch._dummy.redirects import runs_file
from lazypatch._layers.descriptors import open_up
from lazypatch._layers.layer import AroundLayer
from lazypatch._layers.stack import Stack, effective
from lazypatch._registry import Record
from lazypatch._slot import ABSENT, is_class, is_placeholder
from lazypatch._source.loading import upstream_spec
from lazypatch._source.revision import OBSOLETE

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_REST: dict[object, str] = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}


def added(record: Record, stack: Stack) -> str | None:
    """A name in a dummy does not count: there was no upstream that could have had it."""
    origin = namespace(namespace(stack.slot.owner()).get("__spec__")).get("origin")
    if not record.verb.replaces or stack.base is not ABSENT or origin == "lazypatch dummy":
        return None
    return (
        "the name did not exist, so the patch has added it; "
        "if it was meant to replace something, upstream has renamed or removed that"
    )


def added_module(record: Record) -> str | None:
    """Only for a file. Another module's name is most often given to one that is gone."""
    if record.state != "applied" or not runs_file(record) or upstream_spec(record.target.text):
        return None
    return (
        "there was no such module, so the redirect has added it; "
        "if the file is a fork, upstream has renamed or removed its original"
    )


def obsolete(record: Record) -> str | None:
    if record.state != "skipped" or record.problem != OBSOLETE:
        return None
    if not isinstance(record.payload, FileChange):
        return "upstream already has this edit; delete it"
    diff = record.payload.diff
    if all(change.record.problem == OBSOLETE for change in diff.changes):
        return f"upstream already has all of this diff; delete {os.path.basename(diff.file)}"
    return "upstream already has the changes to this file; take them out of the diff"


def skipped_files(records: list[Record]) -> list[dict[str, str]]:
    diffs = [record.payload.diff for record in records if isinstance(record.payload, FileChange)]
    return [
        {"path": path, "diff": diff.file, "because": why}
        for diff in dict.fromkeys(diffs)
        for path, why in diff.skipped.items()
    ]


def wrapper_problem(record: Record) -> str | None:
    """Why the wrapper of an ``around`` would fail at each call, if it would."""
    layers = (layer for stack in record.stacks[-1:] for layer in stack.layers)
    for layer in layers:
        if layer.record is record and isinstance(layer, AroundLayer):
            takes = signature_of(layer.payload, follow_wrapped=False)
            if takes is not None and (refusal := _refusal(takes, 4, ())):
                return (
                    f"its wrapper cannot take (wrapped, instance, args, kwargs): {refusal}; "
                    "for a decorator, use wrap()"
                )
    return None


def signature(record: Record, stack: Stack) -> str | None:
    """Where the replacement would refuse a call that the original takes."""
    own = [layer for layer in effective(stack.layers) if layer.record is record]
    if not own or not record.verb.replaces or is_placeholder(stack.base):
        return None
    old, new = stack.base, own[0].payload
    if stack.slot.kind == "instance" or issubclass(type(old), property):
        return None
    old, _, old_takes_self = open_up(old, stack.slot)
    new_takes_self = old_takes_self  # a plain function goes inside the same kind of descriptor
    if not inspect.isfunction(new):
        new, _, new_takes_self = open_up(new, stack.slot)
    if not (callable(old) and callable(new)):
        return None
    if not (is_class(old) or is_class(new)) and _is_async(old) != _is_async(new):
        which = "original" if _is_async(old) else "replacement"
        return f"only the {which} is a coroutine function, so one of the two is not awaited"
    theirs, ours = signature_of(old), signature_of(new, follow_wrapped=not _has_own_parameters(new))
    if theirs is None or ours is None or _takes_anything(theirs, old_takes_self):
        return None
    for count, names in _calls(theirs, old_takes_self):
        if refusal := _refusal(ours, count + new_takes_self, names):
            return (
                f"the original takes {_brief(theirs)}, and the replacement {_brief(ours)}, "
                f"which refuses some of those calls: {refusal}"
            )
    return None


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


def _is_async(function: Any) -> bool:
    """A plain function that wraps a coroutine function, as a decorator does, gives a coroutine."""
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    return any(map(inspect.iscoroutinefunction, candidates))


def _brief(takes: Signature) -> str:
    """Without annotations and the values of defaults, which can be long."""
    words = [
        _REST.get(each.kind, "") + each.name + "=..." * (each.default is not each.empty)
        for each in takes.parameters.values()
    ]
    return f"({', '.join(words)})"
