"""Seconds per call of a patched function or method that does nothing. Argument: rounds."""

import json
import sys
import time
import timeit
import types
from collections.abc import Callable

import wrapt
from turns import take_turns

import lazypatch

SOURCE = """
def function(x): return x
def replaced(x): return None
class Class:
    def method(self, x): return x
"""
UNROLLED, LOOPS = 20, 500


def wrapper(wrapped: Callable, instance: object, args: tuple, kwargs: dict) -> object:
    return wrapped(*args, **kwargs)


def replacement(x: object) -> object:
    return x


def new_module(name: str) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    exec(SOURCE, vars(module))
    return module


def per_call(statement: str, subject: object) -> Callable[[], float]:
    body = "; ".join([statement] * UNROLLED)
    timer = timeit.Timer(body, "it = subject", time.process_time, {"subject": subject})
    return lambda: timer.timeit(LOOPS) / (LOOPS * UNROLLED)


def main(rounds: int) -> None:
    assert not isinstance(wrapt.FunctionWrapper.__call__, types.FunctionType), "no C extension"
    ours, theirs, in_place = new_module("ours"), new_module("theirs"), new_module("in_place")
    lazypatch.replace("ours:replaced", replacement)
    theirs.replaced = replacement
    for name in ("function", "Class.method"):
        lazypatch.around(f"ours:{name}", wrapper)
        lazypatch.around(f"in_place:{name}", wrapper, in_place=True)
        wrapt.wrap_function_wrapper(theirs, name, wrapper)
    assert [patch.state for patch in lazypatch.patches()] == ["applied"] * 5
    cases = {
        "replace": ("it.replaced(1)", theirs, ours),
        "function": ("it.function(1)", theirs, ours),
        "method": ("it.method(1)", theirs.Class(), ours.Class()),
        "function in place": ("it.function(1)", theirs, in_place),
        "method in place": ("it.method(1)", theirs.Class(), in_place.Class()),
    }
    found = {
        case: take_turns({"base": per_call(call, base), "lazypatch": per_call(call, own)}, rounds)
        for case, (call, base, own) in cases.items()
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main(int(sys.argv[1]))
