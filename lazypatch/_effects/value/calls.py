"""For ``--calls``: whether a stored value runs, and whether its original runs without it.

An original has run *through* the patch if the patch's code is on the stack, or that of its helpers.
But a patch may also *lend* the original, and be gone when that starts::

    around("m:f", lambda f, self, args, kwargs: checkpoint(f, *args))   # backward() calls f again

So a call of the patch stays *open* until the patch's own code has started the original. While one
is open, a start from elsewhere proves nothing. A generator or a coroutine always starts later, so
there each start closes one call. What is left is a bypass, if the original has a holder.

That count holds only if one call leads to one start. ``lending`` reads the patch's code to see if
it does, and whether the patch can lend at all.
"""

import sys

from lazypatch._cpython import FunctionType, MethodType, namespace
from lazypatch._effects.value import Value, lending
from lazypatch._engine import monitor
from lazypatch._hints import Any, FrameType, Iterator
from lazypatch._raw import (
    ABSENT,
    class_attribute,
    declared_module,
    function_inside,
    functions_in,
    is_among,
    is_cached_property,
    is_class,
    is_from,
    members,
    mro,
    unwrapped,
)
from lazypatch._slots import slot_of
from lazypatch._slots.lookalike import kind_of
from lazypatch._slots.own_code import objects_in_reach
from lazypatch._slots.stack import Layer, Stack, effective, stack_at

WHOLE = ""  # the one part of such a patch
# Watching slows each call down. So after this many it ends, if it is not likely to show anything.
_PATIENCE = 100
_SCHEDULERS = {"asyncio", "concurrent", "threading", "multiprocessing", "trio", "anyio"}
_COMPILER = "torch._dynamo.eval_frame"  # under it, a patch runs as code that torch has rewritten

_entries: "dict[Value, set[FunctionType]]" = {}  # the functions by which a call enters each patch
_patches: "dict[FunctionType | None, set[Value]]" = {}  # and the other way round
_code_of_patches: "set[int]" = set()  # the ids of their code, and of that of their payloads
_originals: "dict[FunctionType, _Original]" = {}


def note_product(layer: Layer, base: object, product: object, watch: "Any") -> None:
    """A layer has made a value. That happens again whenever the layers under it change."""
    patch: Any = layer.footprint
    known, old = _entries.setdefault(patch, set()), _ways_in(base)
    # A property keeps its old setter. A cache in C has no code but the original's.
    own = [each for each in _ways_in(product) if each not in old] or _ways_in(product)
    ways = {function: product if _needs_self(product) else None for function in own}
    for mixin in mro(product)[1:] if is_class(product) and is_class(base) else ():
        ways.update({} if is_among(mixin, mro(base)) else dict.fromkeys(_ways_in(mixin), product))

    def listener(owner: object) -> monitor.Listener:
        owner = owner.__self__ if type(owner) is MethodType else owner
        return lambda frame: not _is_on(frame, owner) or bool(watch.ran(patch.record, WHOLE))

    for function in (each for each in ways if each not in known):
        known.add(function)
        monitor.on_start(function, listener(ways[function]))
        _patches.setdefault(function, set()).add(patch)
        for original in (each for each in list(_originals.values()) if patch in each.patches):
            original.count_calls(function)
    if not is_class(product):  # each of its methods stands for one original alone
        _code_of_patches.update(_ids_of_code([*ways, *_ways_in(layer.payload)]) - _ids_of_code(old))


def watch_original(patch: Value, watch: "Any") -> "list[str]":
    """Returns the patch's parts: none if it has no code to run."""
    monitor.follow_new_code([patch.body.slot.owner()] if patch.body else [])
    for stack in patch.stacks[-1:] if _entries.get(patch) else ():
        if _entries[patch].issubset(_ways_in(stack.original)) and patch.has_holders(stack):
            return []  # a wrapper in C, whose calls look like those of the holder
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
    elif is_from("functools", "partial", value) or is_cached_property(value):
        parts = [value.func]
    elif type(value).__module__ == "lazypatch._slots.around":
        parts = [value._function]
    elif is_from("lazypatch._slots.proxy", "Proxy", value):
        parts = [value._self_wrapper]
    else:
        call = class_attribute(type(value), "__call__")
        parts = [call if type(call) is FunctionType else namespace(value).get("__wrapped__")]
    return [function for part in parts if part is not None for function in _ways_in(part)]


def _needs_self(value: object) -> bool:
    """Whether other objects have the same way in, as all Mocks do."""
    call = class_attribute(type(value), "__call__")
    return type(value) is MethodType or (not is_class(value) and _ways_in(value) == [call])


def _is_on(frame: "FrameType", owner: object) -> bool:
    """Whether the first argument is this object, or is of this class. None stands for any."""
    code = frame.f_code
    if owner is None or not code.co_argcount:
        return True
    first = monitor.locals_of(frame).get(code.co_varnames[0])
    return first is owner or is_among(owner, mro(first if is_class(first) else type(first)))


def _ids_of_code(functions: "list[FunctionType]") -> "set[int]":
    return {id(code) for each in functions for code in monitor.with_inner(each.__code__)}


def _put_out_of_use(stack: Stack, layer: Layer) -> "list[FunctionType]":
    """Nothing for a patch of one name, object, item or subclass: others may keep the original."""
    old, record = function_inside(stack.original), layer.record
    is_for_all = layer.reaches_copies or (is_class(stack.slot.owner()) and layer.is_inherited)
    if old is ABSENT or not is_for_all or record.target.keys or record.in_place:
        return []
    if is_class(old):
        new = stack.installed
        names = members(old).keys() & members(new).keys() if new is not old else ()
        found = [each for name in names for each in _ways_in(function_inside(members(old)[name]))]
        return [each for each in found if each.__qualname__.startswith(f"{old.__qualname__}.")]
    # A table may have the function that lies under a decorator.
    inside = [e for e in unwrapped(old) if type(e) is FunctionType]
    inside = [each for each in inside if each is old or each.__name__ == stack.slot.name]
    return [each for each in inside if not _has_another_home(each, stack)]


def _has_another_home(function: FunctionType, stack: Stack) -> bool:
    """The target may be a second name for it, or have borrowed its docs with functools.wraps."""
    owner = sys.modules.get(declared_module(function) or "")
    *path, name = function.__qualname__.split(".")
    for each in path:
        owner = members(owner).get(each)
    if name not in members(owner):
        return False
    there = stack_at(slot_of(owner, name))
    is_there = is_among(function, unwrapped(there.original if there else members(owner)[name]))
    return is_there and not (there and there.top is stack.top)


def _frames_from(frame: "FrameType | None") -> "Iterator[FrameType]":
    while frame is not None:
        yield frame
        frame = frame.f_back


class _Original:
    is_over = False

    def __init__(self, function: FunctionType, watch: "Any") -> None:
        self.patches: dict[Value, tuple[Stack, Layer]] = {}
        self._function, self._watch = function, watch
        self._inside: set[int] = set()  # the ids of these patches' code
        self._tops: set[int] = set()  # of that, what a call of them enters first
        self._explored: set[Layer] = set()  # whose helpers are inside too
        self._chains: dict[int, lending.Chain] = {}  # by the id of each caller that is inside
        self._calls = self._open = self._strays = 0
        self._begun = 0  # generators or coroutines from calls before the patch, yet to start
        self._may_be_lent: bool | None = None
        self._is_count_exact: bool | None = None
        monitor.on_start(function, self._started)

    def add(self, patch: Value, stack: Stack, layer: Layer) -> None:
        if patch not in self.patches:
            self.patches = {**self.patches, patch: (stack, layer)}  # other threads are reading it
            alive = (each for each in self.patches if each is patch or each.record.is_alive)
            for function in (e for each in alive for e in list(_entries[each])):
                self.count_calls(function)
            self._note_code(_ways_in(layer.payload))
            if kind_of(self._function) and self._is_held():
                self._begun = monitor.count_unstarted(self._function)

    def count_calls(self, entry: FunctionType) -> None:
        self._may_be_lent = self._is_count_exact = None  # the layers have changed
        self.is_over |= entry is self._function  # the patch has kept it, as a cache in C does
        self._note_code([entry])
        monitor.on_start(entry, self._called)

    def _note_code(self, functions: "list[FunctionType]") -> None:
        self._inside |= _ids_of_code(functions)
        self._tops |= {id(each.__code__) for each in functions}

    def _called(self, frame: "FrameType") -> bool:
        caller = frame.f_back if len(self.patches) > 1 else None
        is_inner_layer = caller is not None and id(caller.f_code) in self._inside
        self._calls, self._open = self._calls + 1, self._open + (not is_inner_layer)
        if self._calls == _PATIENCE and not self._is_held():
            self.is_over = True
        if self._open == _PATIENCE and self._is_lent():
            self.is_over = True
        # Open calls matter only if the original may be lent. A plain replacement goes free.
        return not self.is_over and (self._calls < _PATIENCE or self._is_lent())

    def _started(self, frame: "FrameType") -> bool:
        caller = frame.f_back
        if caller is not None and id(caller.f_code) in self._chains:  # as a rule, so be quick
            self._open -= self._open > 0
            return not self.is_over
        if caller is not None and id(caller.f_code) not in self._inside:
            caller = self._past_decorators(caller)
            for layer in {layer for _, layer in self.patches.values()} - self._explored:
                self._inside.update(objects_in_reach(layer.payload, layer.spared_modules))
                self._explored.add(layer)
        if caller is None or id(caller.f_code) in self._inside:
            self._open -= self._open > 0
            if caller is not None and id(caller.f_code) not in self._chains:
                chain = lending.Chain(self._function, self._frames_inside(caller))
                self._chains[id(caller.f_code)], self._is_count_exact = chain, None
        elif not (self.is_over or id(caller.f_code) in _code_of_patches or self._is_under(caller)):
            self._judge(frame, caller)
        return not self.is_over

    def _frames_inside(self, caller: "FrameType") -> "Iterator[FrameType]":
        for frame in (each for each in _frames_from(caller) if id(each.f_code) in self._inside):
            yield frame
            if id(frame.f_code) in self._tops:
                return

    def _past_decorators(self, caller: "FrameType") -> "FrameType | None":
        """They are a part of the original."""
        originals = (function_inside(stack.original) for stack, _ in self.patches.values())
        parts = (e for old in originals for e in functions_in(old) if e is not self._function)
        codes = {id(each.__code__) for each in parts}
        return next((each for each in _frames_from(caller) if id(each.f_code) not in codes), None)

    def _is_under(self, caller: "FrameType") -> bool:
        """Whether one of its patches is on the stack. Their helpers may serve other patches too."""
        is_in_helper = False
        for frame in _frames_from(caller):
            function = monitor.function_of(frame)
            if function is self._function and not (is_in_helper or self._is_lent()):
                return False  # it has called itself, as through a table
            entered = _patches.get(function, set())
            if not entered.isdisjoint(self.patches) or frame.f_globals.get("__name__") == _COMPILER:
                return True
            is_in_helper = not entered and (is_in_helper or id(frame.f_code) in self._inside)
        return is_in_helper

    def _is_held(self) -> bool:
        stacks = (stack for stack, _ in self.patches.values())
        return any(e.footprint.has_holders(stack) for stack in stacks for e in stack.layers)

    def _is_lent(self) -> bool:
        if self._may_be_lent is None:
            found = (lending.may_lend(self._function, *own) for own in self.patches.values())
            self._may_be_lent = any(found)
        return self._may_be_lent

    def _is_taken(self, caller: "FrameType") -> bool:
        """On purpose, by code that need not be a part of the patch, such as a queue's worker.

        A copy that the patch's module has kept gets here only by that module's code, in a thread
        or a task, or as a generator.
        """
        frames = list(_frames_from(caller))
        is_indirect = kind_of(self._function) or any(map(_is_scheduler, frames))
        modules = {each.f_globals.get("__name__") for each in frames}
        return any(
            id(stack.original) in self._watch.asked_for
            or (
                (is_indirect or modules & layer.spared_modules) and lending.kept_names(stack, layer)
            )
            for stack, layer in self.patches.values()
        )

    def _has_one_start_per_call(self) -> bool:
        if self._is_count_exact is None:
            function, layers = self._function, {e: own[1] for e, own in self.patches.items()}
            if kind_of(function):
                found = [
                    lending.calls_once(function, layers[e], _entries[e].copy()) for e in layers
                ]
                found += (function is function_inside(e.original) for e, _ in self.patches.values())
            else:
                chains = list(self._chains.values())
                found = [each.is_all_that(list(layers.values()), self._tops) for each in chains]
            self._is_count_exact = all(found)
        return self._is_count_exact

    def _judge(self, frame: "FrameType", caller: "FrameType") -> None:
        in_force = [
            (patch, stack.installed)
            for patch, (stack, _) in self.patches.items()
            if patch.record.state == "applied" and stack.is_in_force
        ]
        names = caller.f_code.co_names
        is_reachable = "__wrapped__" in names or "unwrap" in names or self._is_held()
        # An object of a class's replacement may use the methods that it inherits.
        is_inherited = any(is_class(new) and _is_on(frame, new) for _, new in in_force)
        is_meant = any(lending.is_meant_by(caller, *own) for own in self.patches.values())
        if not (in_force and is_reachable) or is_inherited or is_meant:
            self._strays += 1
            self.is_over = self._strays >= _PATIENCE and not (in_force and self._is_held())
            return
        if self._begun:
            self._begun -= 1
        elif (kind_of(self._function) and self._is_taken(caller)) or (
            self._calls and self._is_lent() and not self._has_one_start_per_call()
        ):
            self.is_over = True  # from now on, no start can prove anything
        elif self._open and (self._is_lent() or self._is_taken(caller)):
            self._open -= bool(kind_of(self._function))
        else:
            self.is_over = True
            callers = _frames_from(caller)  # an event loop only runs what another has called
            shown = next(
                (e for e in callers if _is_scheduler(frame) or not _is_scheduler(e)), caller
            )
            where = f"{shown.f_code.co_filename}:{shown.f_lineno}"
            if not monitor.has_twin(self._function):
                self._watch.bypassed(in_force[0][0].record, self._function.__qualname__, where)


def _is_scheduler(frame: "FrameType") -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _SCHEDULERS
