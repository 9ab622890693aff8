"""For ``--calls``: what a patch's code may do with its original, as its bytecode shows.

A patch *lends* the original if it hands that to other code, which may start it at any time::

    def only_calls(f, self, args, kwargs): return f(*args)                  # never lends
    def passes_down(f, self, args, kwargs): return helper(f)                # it depends on helper
    def keeps(f, self, args, kwargs): retries.append(f); return f(*args)    # lends, and calls too

Where the code cannot be followed, the answer is that it may lend.
"""

import sys

from lazypatch._cpython import FunctionType, namespace
from lazypatch._engine.monitor import locals_of, with_inner
from lazypatch._hints import Any, CodeType, Container, FrameType, Iterable
from lazypatch._raw import closure, function_inside, is_among, is_class, mro, unwrapped
from lazypatch._slots.lookalike import kind_of
from lazypatch._slots.own_code import may_reach, objects_in_reach
from lazypatch._slots.stack import Layer, Stack, effective

_LABELS = ("__name__", "__qualname__", "__module__", "__doc__")  # reading these hands nothing on


def may_lend(function: FunctionType, stack: Stack, layer: Layer) -> bool:
    """A wrapper is given the original as its first argument, unless a replacement lies between.

    It may have no use for it, or only call it. But a call does not start a generator, and need not
    start the function under a decorator.
    """
    new, layers = stack.installed, effective(stack.layers)
    if is_class(new) and is_among(stack.original, mro(new)):  # a subclass has its own objects
        return False
    is_given = not any(each.hides_below for each in (layer, *layers[:1]))
    if is_given and _uses_of_first_argument(layer.payload):
        starts_at_once = function is function_inside(stack.original) and not kind_of(function)
        if not starts_at_once or any("other" in _uses_of_first_argument(e.payload) for e in layers):
            return True
    return may_reach(layer.payload, layer.spared_modules, unwrapped(stack.original))


def is_meant_by(caller: "FrameType", stack: Stack, layer: Layer) -> bool:
    """Whether this code asks for the original, or uses a name that the patch has kept for that."""
    is_own = caller.f_globals.get("__name__") in layer.spared_modules
    kept = kept_names(stack, layer) if is_own else ()
    return not {"original", *kept}.isdisjoint(caller.f_code.co_names)


def kept_names(stack: Stack, layer: Layer) -> "set[str]":
    """The globals of the patch's own modules that have the original."""
    tables = (namespace(sys.modules.get(name or "")).copy() for name in layer.spared_modules)
    old = function_inside(stack.original)
    return {name for table in tables for name, value in table.items() if value is old}


class Chain:
    """The frames by which a patch has once called its original, from the caller upwards."""

    def __init__(self, function: FunctionType, frames: "Iterable[FrameType]") -> None:
        self._function, self._received = function, 0
        self._names: dict[CodeType, set[str]] = {}
        given = 0
        for frame in frames:
            code, self._received = frame.f_code, self._received + given
            own = _names_of(function, locals_of(frame))
            given = len(own.intersection(code.co_varnames[: code.co_argcount]))
            self._names[code] = own | _globals_of(function, code, frame.f_globals)
        self._given_to_last = given

    def is_all_that(self, layers: "list[Layer]", tops: "Container[int]") -> bool:
        """Whether these patches pass the original down this chain, and nowhere else.

        ``tops`` are the ids of the code that a call of them enters first.
        """
        names = {code: set(own) for code, own in self._names.items()}
        for layer in layers:
            for code, own in _in_reach(self._function, layer, ()).items():
                names.setdefault(code, set()).update(own)
        uses = [use for code, own in names.items() for use in _uses(code, own)]
        is_whole = id(next(reversed(self._names))) in tops
        return (
            uses.count("other") == self._received
            and (is_whole or not self._given_to_last)
            and uses.count("ask") < 2
            and ("call" in uses or "ask" in uses)  # or it has been in an attribute, say
        )


def calls_once(function: FunctionType, layer: Layer, entries: "Iterable[FunctionType]") -> bool:
    """Whether each call of the patch makes at most one of the original's generators."""
    names = _in_reach(function, layer, entries if layer.footprint.shows_what_is_below else ())
    uses = [use for code, own in names.items() for use in _uses(code, own)]
    if not (layer.hides_below or layer.footprint.shows_what_is_below):
        uses += _uses_of_first_argument(layer.payload)
    return uses == ["call"]


def _in_reach(
    function: FunctionType, layer: Layer, more: "Iterable[FunctionType]"
) -> "dict[CodeType, set[str]]":
    """The code of the patch and its helpers, each with its outer names for the original."""
    reach = objects_in_reach(layer.payload, layer.spared_modules)
    own = [e for e in reach.values() if type(e) is FunctionType and id(e.__code__) in reach]
    return {
        each.__code__: _names_of(function, closure(each))
        | _globals_of(function, each.__code__, each.__globals__)
        for each in (*own, *more)
        if each is not function
    }


def _globals_of(function: FunctionType, code: "CodeType", table: "dict[str, Any]") -> "set[str]":
    used = {name for each in with_inner(code) for name in each.co_names}
    return _names_of(function, {name: table.get(name) for name in used})


def _names_of(function: FunctionType, values: "dict[str, object]") -> "set[str]":
    return {name for name, value in values.items() if is_among(function, unwrapped(value))}


def _uses_of_first_argument(payload: object) -> "list[str]":
    if type(payload) is not FunctionType or not payload.__code__.co_argcount:
        return ["other"]
    return _uses(payload.__code__, {payload.__code__.co_varnames[0]})


def _uses(outer: "CodeType", names: "set[str]") -> "list[str]":
    """A "call" for each place that calls one of the names, and an "other" for any other use.

    One that may run again and again, in a loop or an inner function, is there twice. An "ask" is a
    use of ``lazypatch.original``.
    """
    from dis import get_instructions

    uses = []
    for code in with_inner(outer):
        steps = [each for each in get_instructions(code) if each.opname != "EXTENDED_ARG"]
        loops = [range(e.argval, e.offset) for e in steps if e.opname == "JUMP_BACKWARD"]
        for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
            loaded = _loaded_by(step, code)
            times = 1 + (code is not outer or any(step.offset in loop for loop in loops))
            if after.opname == "LOAD_ATTR" and after.argval in _LABELS:
                loaded[-1:] = [""]
            if not names.isdisjoint(loaded):
                is_call = names.isdisjoint(loaded[:-1]) and _is_callee(before, step, after)
                uses += ["call" if is_call else "other"] * times
            elif step.opname in ("LOAD_GLOBAL", "LOAD_ATTR") and step.argval == "original":
                uses += ["ask"] * times
    return uses


def _loaded_by(step: "Any", code: "CodeType") -> "list[str]":
    """One step may load two names. A fast load of a cell only hands that to an inner function."""
    names = list(step.argval) if type(step.argval) is tuple else [step.argval]
    if "LOAD_FAST" in step.opname:
        names = names[-1:] if step.opname.startswith("STORE") else names
        return [e if e not in (*code.co_cellvars, *code.co_freevars) else "" for e in names]
    return names if step.opname in ("LOAD_DEREF", "LOAD_GLOBAL") else []


def _is_callee(before: "Any", step: "Any", after: "Any") -> bool:
    """What is about to be called is loaded beside a NULL: after it on 3.12, and later before."""
    has_own_null = step.opname == "LOAD_GLOBAL" and step.arg & 1
    if sys.version_info >= (3, 13):
        return bool(has_own_null or after.opname == "PUSH_NULL")
    return bool((has_own_null or before.opname == "PUSH_NULL") and after.opname != "LOAD_ATTR")
