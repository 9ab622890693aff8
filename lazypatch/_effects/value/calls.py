"""For ``--calls``: whether a stored value runs, and whether its original runs without it.

An original has run *through* the patch if the patch's code is on the stack. But a patch may also
hand it to a thread, or return its coroutine, and be gone when that starts. So each call of the
patch gives the original one start on credit. A bypass is a start beyond that, of an original that
someone is known to hold. In doubt there is none.
"""

from lazypatch._cpython import FunctionType, MethodType, namespace
from lazypatch._effects.value import Value
from lazypatch._engine import monitor
from lazypatch._hints import Any, FrameType
from lazypatch._raw import (
    ABSENT,
    class_attribute,
    function_inside,
    is_among,
    is_class,
    is_from,
    members,
    mro,
    unwrapped,
)
from lazypatch._slots.own_code import may_reach
from lazypatch._slots.stack import Layer, Stack, body_of, effective

WHOLE = ""  # the one part of such a patch
_CALLS_WITHOUT_HOLDER = 100  # for so many, a caller that unwraps the patch is still seen
_SCHEDULERS = (
    "asyncio",
    "concurrent",
    "threading",
    "multiprocessing",
    "trio",
    "anyio",
    "contextlib",
)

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
        self._starts = self._calls = self._credit = 0
        monitor.on_start(function, self._started)

    def add(self, patch: Value, stack: Stack, layer: Layer) -> None:
        if patch not in self.patches:
            self.patches[patch] = stack, layer
            for function in _entries[patch]:
                self.count_calls(function)
            for function in _ways_in(layer.payload):
                self._inside.update(map(id, monitor.with_inner(function.__code__)))

    def count_calls(self, entry: FunctionType) -> None:
        if entry is self._function:  # the patch has kept it, as a cache in C does
            self.is_over = True
        self._inside.update(map(id, monitor.with_inner(monitor.on_start(entry, self._called))))

    def _called(self, frame: "FrameType") -> bool:
        self._calls, self._credit = self._calls + 1, self._credit + 1
        if self._calls == _CALLS_WITHOUT_HOLDER and not self._is_held():
            self.is_over = True
        return not self.is_over

    def _started(self, frame: "FrameType") -> bool:
        has_credit, self._credit = self._credit > 0, max(self._credit - 1, 0)
        caller = above = frame.f_back
        while above is not None and id(above.f_code) not in self._inside:
            above = above.f_back
        if above is None and caller is not None and not self.is_over:
            self._judge(frame, caller, has_credit)
        return not self.is_over

    def _is_held(self) -> bool:
        stacks = (stack for stack, _ in self.patches.values())
        return any(e.footprint.has_holders(stack) for stack in stacks for e in stack.layers)

    def _judge(self, frame: "FrameType", caller: "FrameType", has_credit: bool) -> None:
        in_force = [
            (e, *own)
            for e, own in self.patches.items()
            if e.record.state == "applied" and own[0].is_in_force
        ]
        names, module = caller.f_code.co_names, str(caller.f_globals.get("__name__"))
        first = (
            frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None
        )
        for _, stack, _ in in_force:  # an object of the new class may use what it inherits
            new = stack.installed()
            if is_class(new) and is_among(new, mro(first if is_class(first) else type(first))):
                return
        if not in_force or "original" in names:
            return
        if not ("__wrapped__" in names or "unwrap" in names or self._is_held()):
            self._starts += 1
            self.is_over = self._starts >= _CALLS_WITHOUT_HOLDER
            return
        may_be_lent = has_credit or (self._calls and module.partition(".")[0] in _SCHEDULERS)
        if may_be_lent and any(_may_lend(stack, layer) for _, stack, layer in in_force):
            return
        self.is_over = True
        place = f"{caller.f_code.co_filename}:{caller.f_lineno}"
        self._watch.bypassed(in_force[0][0].record, self._function.__qualname__, place)


def _may_lend(stack: Stack, layer: Layer) -> bool:
    originals = unwrapped(stack.original)
    return not layer.hides_below or may_reach(layer.payload, layer.spared_modules, originals)
