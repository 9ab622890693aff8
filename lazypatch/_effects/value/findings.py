"""Whether a patch that has stored its value is still in force, and does what it is meant to."""

import os
import sys

from lazypatch._cpython import FunctionType, is_module, namespace
from lazypatch._effects import Finding
from lazypatch._effects.value import FIRST_PATCH_TIME, Value
from lazypatch._engine.findings import why_unpatched
from lazypatch._engine.lookup import patches_at
from lazypatch._engine.walk import PassiveWalk, Walk
from lazypatch._hints import Any, CodeType, Iterator
from lazypatch._raw import (
    ABSENT,
    closure,
    defining_module,
    function_inside,
    functions_in,
    is_among,
    is_class,
    members,
    mro,
    provider,
    unwrapped,
)
from lazypatch._registry import lock
from lazypatch._slots import Slot
from lazypatch._slots.classes import attribute_uses
from lazypatch._slots.stack import Stack
from lazypatch._source import edited_texts


def examine(patch: Value) -> "list[Finding]":
    for stack in patch.stacks[-1:]:
        stack.slot.refresh()
    with lock:  # so that no other thread is half way through storing a value
        if not patch.stacks:
            return []
        stack = patch.stacks[-1]
        if finding := _why_not_in_force(patch, stack):
            return [finding]
    old, new = stack.base, stack.installed
    details = {
        "displaced": _swapped_code(patch),
        "recursion": _recursion(old, new),
    }
    return [(kind, detail) for kind, detail in details.items() if detail is not None]


def _why_not_in_force(patch: Value, stack: Stack) -> "Finding | None":
    record, body = patch.record, patch.body
    if (
        patch.early_obstacle is None
        and is_module(stack.slot.owner())
        and stack.slot.read() is ABSENT
    ):
        return None  # the module has used the name and deleted it
    if body in patch.stacks and body is not None and body.is_alive and not body.is_in_force:
        return "displaced", "other code has given the function new code; patch after that"
    stays_on_class = bool(patch.path_ids) and not record.follow
    if stack.is_alive and stack.base is ABSENT and stack.installed is ABSENT:
        return "missed", "the patch that added this name is undone, so there is nothing to wrap"
    if record.target.owner is None and not record.is_for_program and not stays_on_class:
        # First the name as it is spelt. Then, below, the attribute on which the layer lies, which
        # is another one for a re-export.
        walk = PassiveWalk(record.target)
        if walk.status in ("waiting", "lazy") and not _is_loaded_module(stack.slot.owner()):
            return None
        if walk.status not in ("waiting", "lazy") and record not in patches_at(walk):
            if _has_applied_there(walk, patch):
                return _displacement(walk.slot, patch)
            return "missed", str(why_unpatched(record, walk, is_program=False))
        if not _is_loaded_module(stack.slot.owner()):
            return None
    if stack.slot.owner() is not None and not (stack.is_in_force or stack.module_ran_again):
        return _displacement(stack.slot, patch)
    return None


def _has_applied_there(walk: Walk, patch: Value) -> bool:
    """Whether the walk ends in the very module or class that the patch was applied to."""
    if patch.applied_in is not None and patch.applied_in() is walk.module:
        return True
    return any(stack.slot.owner() is walk.owner for stack in patch.stacks)


def _is_loaded_module(owner: object) -> bool:
    return is_module(owner) and sys.modules.get(namespace(owner).get("__name__", "")) is owner


def _displacement(slot: Slot, patch: Value) -> "Finding | None":
    """None if other code has only wrapped the patch, as torch does with an optimizer's step."""
    value = slot.read()
    ours = [function_inside(stack.installed) for stack in patch.stacks]
    if any(is_among(own, unwrapped(function_inside(value), by_calls=True)[1:]) for own in ours):
        return None
    if value is ABSENT:
        deed = f"deleted or replaced what holds {slot.name}"
    else:
        module = defining_module(value)
        kind = "class" if is_class(value) else type(value).__name__
        is_known = module is not None and module != "builtins"
        deed = f"overwritten {slot.name} with a {kind}" + (f" from {module}" if is_known else "")
    advice = "make that change through lazypatch, or patch after it"
    return "displaced", f"other code has {deed}; {advice}"


def _swapped_code(patch: Value) -> "str | None":
    """IPython's ``%autoreload`` gives live functions other code when the target's file is saved.

    It does the same when the patch's own file is saved, and then the patch is as its author wants.
    """
    for reference, first in (patch.first_code or {}).items():
        function = reference()
        if function is not None and function.__code__ is not first and _is_lost(function, first):
            return (
                f"other code has swapped the code of the patch's function {first.co_name}, as "
                "IPython's %autoreload does; register the patch again with a new function, or "
                "exclude the target's module from reloading"
            )
    return None


def _is_lost(function: FunctionType, first: "CodeType") -> bool:
    code = function.__code__
    if code == first or code.co_filename in edited_texts:  # an edit of ours has come or gone
        return False
    if (code.co_code, code.co_names) == (first.co_code, first.co_names):
        if code.co_consts is first.co_consts:  # only its flags or its name have changed
            return False
    # A tracer moves the code to another function, which it keeps as an attribute and calls.
    for held in list(dict.values(vars(function))):
        if type(held) is FunctionType and held.__code__ is first:
            return False
    return code.co_name != first.co_name or not _was_saved_meanwhile(first.co_filename)


def _was_saved_meanwhile(file: str) -> bool:
    try:
        return os.stat(file).st_mtime > FIRST_PATCH_TIME
    except (OSError, ValueError):
        return False


def _recursion(old: "Any", new: object) -> "str | None":
    """For a class that calls ``super(Name, self)``, and has been replaced by a subclass.

    ``Name`` is looked up when the call runs, and is now the subclass. So ``super`` leads back to
    the original class, whose method calls itself without end. But that happens only if the method
    runs at all, and many a subclass has its own ``__init__`` just to get round it. So we follow the
    calls from the subclass's method, through ``super()`` and ``Base.method(self)``.
    """
    if not (is_class(old) and is_class(new) and is_among(old, mro(new)[1:])):
        return None
    for method in members(old).copy():
        for function, path in _calls(old, method):
            is_misled = path[0] == "super" and _resolve(function, path[1:]) is new
            first = provider(mro(new), method)
            if is_misled and _leads_to(old, [first], method, new):
                if _leads_to(old, [provider(mro(new)[1:], method)], method, new):
                    name = ".".join(path[1:])
                    return (
                        f"{function.__qualname__} calls super({name}, self), and {name} is now a "
                        "subclass, so the call comes back to itself; patch the methods of the "
                        "class instead of replacing it, or make that call super() with edit()"
                    )
    return None


def _leads_to(goal: type, reached: "list[type | None]", method: str, kind: object) -> bool:
    """Whether, on an object of ``kind``, the method of a reached class gets to that of ``goal``."""
    for cls in reached:  # the list grows
        if cls is goal:
            return True
        for function, path in () if cls is None else _calls(cls, method):
            if path[0] == "super":
                start = _resolve(function, path[1:] or ["__class__"])
                places = [place for place, base in enumerate(mro(kind)) if base is start]
                called = provider(mro(kind)[places[0] + 1 :], method) if places else None
            else:
                base = _resolve(function, path)
                called = provider(mro(base), method) if is_class(base) else None
            if not is_among(called, reached):
                reached.append(called)
    return False


def _calls(cls: type, method: str) -> "Iterator[tuple[FunctionType, list[str]]]":
    """Where the class's method uses a method of the same name, with the way that leads to it."""
    for function in functions_in(members(cls).get(method)):
        if method in function.__code__.co_names:
            yield from ((function, way) for way, name in attribute_uses(function) if name == method)


def _resolve(function: FunctionType, path: "list[str]") -> "Any":
    value = closure(function).get(path[0], function.__globals__.get(path[0])) if path else None
    for name in path[1:]:
        value = members(value).get(name, ABSENT)
    return value
