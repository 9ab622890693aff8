"""For ``--calls``: whether a stored value runs, and whether its original runs without it.

An original has run *through* the patch if the patch's code is on the stack, or that of its helpers.
But a patch may also *lend* the original, and be gone when that starts::

    around("m:f", lambda f, self, args, kwargs: checkpoint(f, *args))   # backward() calls f again

So a call of the patch stays *open* until the patch's own code has started the original. While one
is open, a start from elsewhere proves nothing. A generator or a coroutine always starts later, so
there each start closes one call. What is left is a bypass, if the original has a holder.
"""

import sys

from lazypatch._cpython import FunctionType, MethodType, namespace
from lazypatch._effects.value import Value
from lazypatch._engine import monitor
from lazypatch._hints import Any, CodeType, FrameType
from lazypatch._raw import (
    ABSENT,
    class_attribute,
    function_inside,
    functions_in,
    is_among,
    is_class,
    is_from,
    members,
    mro,
    unwrapped,
)
from lazypatch._slots.lookalike import kind_of
from lazypatch._slots.own_code import may_reach, objects_in_reach
from lazypatch._slots.stack import Layer, Stack, body_of, effective

WHOLE = ""  # the one part of such a patch
# Watching slows each call down. So after this many it ends, if it is not likely to show anything.
_PATIENCE = 100
_SCHEDULERS = {"asyncio", "concurrent", "threading", "multiprocessing", "trio", "anyio"}

_entries: "dict[Value, set[FunctionType]]" = {}  # the functions by which a call enters each patch
_originals: "dict[FunctionType, _Original]" = {}


def note_product(layer: Layer, product: object, watch: "Any") -> None:
    """A layer has made a value. That happens again whenever the layers under it change."""
    patch: Any = layer.footprint
    known = _entries.setdefault(patch, set())
    for function in (each for each in _ways_in(product) if each not in known):
        known.add(function)
        monitor.on_start(function, lambda _: bool(watch.ran(patch.record, WHOLE)))
        for original in (each for each in list(_originals.values()) if patch in each.patches):
            original.count_calls(function)


def watch_original(patch: Value, watch: "Any") -> "list[str]":
    """Returns the patch's parts: none if it has no code to run."""
    for stack in patch.stacks[-1:] if _entries.get(patch) else ():
        for layer in (each for each in effective(stack.layers) if each.footprint is patch):
            for function in _put_out_of_use(stack, layer):
                if function not in _originals or _originals[function].is_over:
                    _originals[function] = _Original(function, watch)
                _originals[function].add(patch, stack, layer)
    return [WHOLE] if _entries.get(patch) else []


def _ways_in(value: "Any") -> "list[FunctionType]":
    """The Python functions of which one starts whenever the value is used."""
    if type(value) is FunctionType:
        return [value]
    if is_class(value):
        return [e for each in members(value).values() if not is_class(each) for e in _ways_in(each)]
    if type(value) is MethodType or function_inside(value) is not value:
        parts = [getattr(value, name, None) for name in ("__func__", "fget", "fset", "fdel")]
    elif is_from("functools", "partial", value) or is_from("functools", "cached_property", value):
        parts = [value.func]
    elif type(value).__module__ == "lazypatch._slots.around":
        parts = [value._function]
    elif is_from("lazypatch._slots.proxy", "Proxy", value):
        parts = [value._self_wrapper]
    else:
        call = class_attribute(type(value), "__call__")
        parts = [call if type(call) is FunctionType else namespace(value).get("__wrapped__")]
    return [function for part in parts if part is not None for function in _ways_in(part)]


def _put_out_of_use(stack: Stack, layer: Layer) -> "list[FunctionType]":
    """Nothing for a patch of one name, object, item or subclass: others may keep the original."""
    old, record = function_inside(stack.original), layer.record
    is_for_all = layer.reaches_copies or (is_class(stack.slot.owner()) and layer.is_inherited)
    if (
        stack.original is ABSENT
        or not is_for_all
        or record.target.keys
        or record.in_place
        or body_of(old)
    ):
        return []
    if is_class(old):
        new = stack.installed()
        names = members(old).keys() & members(new).keys() if new is not old else ()
        return [each for name in names for each in _ways_in(function_inside(members(old)[name]))]
    # A table may have the function that lies under a decorator.
    return [
        e
        for e in unwrapped(old)
        if type(e) is FunctionType and (e is old or e.__name__ == stack.slot.name)
    ]


class _Original:
    is_over = False

    def __init__(self, function: FunctionType, watch: "Any") -> None:
        self.patches: dict[Value, tuple[Stack, Layer]] = {}  # it may be patched under several names
        self._function, self._watch = function, watch
        self._inside: set[int] = set()  # the ids of the patches' code
        self._unexplored: list[Layer] = []  # whose helpers are not in that yet
        self._borrowers: set[tuple[CodeType, int]] = set()  # the places that have closed a call
        self._calls = self._open = self._strays = 0
        self._may_be_lent: bool | None = None
        monitor.on_start(function, self._started)

    def add(self, patch: Value, stack: Stack, layer: Layer) -> None:
        if patch not in self.patches:
            self.patches[patch], self._may_be_lent = (stack, layer), None
            self._unexplored.append(layer)
            for function in _entries[patch]:
                self.count_calls(function)
            for function in _ways_in(layer.payload):
                self._inside.update(map(id, monitor.with_inner(function.__code__)))

    def count_calls(self, entry: FunctionType) -> None:
        if entry is self._function:  # the patch has kept it, as a cache in C does
            self.is_over = True
        self._inside.update(map(id, monitor.with_inner(monitor.on_start(entry, self._called))))

    def _called(self, frame: "FrameType") -> bool:
        if not self._is_inside(frame.f_back, 3):  # several layers make one call
            self._open += 1
        self._calls += 1
        if self._calls == _PATIENCE and not self._is_held():
            self.is_over = True
        if self._open == _PATIENCE and self._is_lent():
            self.is_over = True
        return not self.is_over

    def _started(self, frame: "FrameType") -> bool:
        caller = frame.f_back
        if caller is None or id(caller.f_code) not in self._inside:
            caller = self._past_decorators(caller)
            while self._unexplored:
                layer = self._unexplored.pop()
                self._inside |= objects_in_reach(layer.payload, layer.spared_modules)
        if self._is_inside(caller, 1):
            self._open = max(self._open - 1, 0)
        elif caller is not None and not self._is_inside(caller, sys.maxsize) and not self.is_over:
            self._judge(frame, caller)
        return not self.is_over

    def _is_inside(self, frame: "FrameType | None", depth: int) -> bool:
        while frame is not None and depth:
            if id(frame.f_code) in self._inside:
                return True
            frame, depth = frame.f_back, depth - 1
        return False

    def _past_decorators(self, frame: "FrameType | None") -> "FrameType | None":
        """They are a part of the original."""
        originals = (function_inside(stack.original) for stack, _ in self.patches.values())
        codes = {id(each.__code__) for old in originals for each in functions_in(old)}
        while frame is not None and id(frame.f_code) in codes:
            frame = frame.f_back
        return frame

    def _is_held(self) -> bool:
        stacks = (stack for stack, _ in self.patches.values())
        return any(e.footprint.has_holders(stack) for stack in stacks for e in stack.layers)

    def _is_lent(self) -> bool:
        if self._may_be_lent is None:
            self._may_be_lent = any(_may_lend(*own) for own in list(self.patches.values()))
        return self._may_be_lent

    def _judge(self, frame: "FrameType", caller: "FrameType") -> None:
        in_force = [
            (patch, stack)
            for patch, (stack, _) in list(self.patches.items())
            if patch.record.state == "applied" and stack.is_in_force
        ]
        names, place = caller.f_code.co_names, (caller.f_code, caller.f_lasti)
        is_reachable = "__wrapped__" in names or "unwrap" in names or self._is_held()
        is_inherited = any(_is_on_new_class(frame, stack) for _, stack in in_force)
        if not (in_force and is_reachable) or is_inherited or "original" in names:
            self._strays += 1
            self.is_over = self._strays >= _PATIENCE and not (in_force and self._is_held())
            return
        package = str(caller.f_globals.get("__name__")).partition(".")[0]
        is_awaited = self._open or place in self._borrowers or package in _SCHEDULERS
        if not (self._calls and is_awaited and self._is_lent()):
            self.is_over = True
            where = f"{caller.f_code.co_filename}:{caller.f_lineno}"
            self._watch.bypassed(in_force[0][0].record, self._function.__qualname__, where)
        elif self._open and kind_of(self._function):
            self._open -= 1
            self._borrowers.add(place)


def _is_on_new_class(frame: "FrameType", stack: Stack) -> bool:
    """An object of a class's replacement may use the methods that it inherits."""
    new, code = stack.installed(), frame.f_code
    if not (is_class(new) and code.co_argcount):
        return False
    first = frame.f_locals.get(code.co_varnames[0])
    return is_among(new, mro(first if is_class(first) else type(first)))


def _may_lend(stack: Stack, layer: Layer) -> bool:
    """A wrapper is given the original as its first argument, but may have no use for it."""
    payload = layer.payload
    if not layer.hides_below:
        if type(payload) is not FunctionType or not (code := payload.__code__).co_argcount:
            return True
        from dis import get_instructions

        operands = [each.argval for each in get_instructions(code)]
        names = [name for each in operands for name in (each if type(each) is tuple else [each])]
        if code.co_varnames[0] in names:
            return True
    return may_reach(payload, layer.spared_modules, unwrapped(stack.original))
