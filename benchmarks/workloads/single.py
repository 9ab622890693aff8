"""Seconds for one patch outside a group, with three large libraries loaded. Arguments: how many
of Megatron's functions to average over, and rounds.
"""

import gc
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from unittest import mock

import libraries
import names
from turns import seconds, take_turns

import lazypatch

PASSES = 20  # a single one is too short to stand against the mean of hundreds of patches


def wrapper(wrapped: Callable, instance: object, args: tuple, kwargs: dict) -> object:
    return wrapped(*args, **kwargs)


class Function:
    def __init__(self, target: str) -> None:
        self.target = target
        module, self.name = target.split(":")
        self.home = sys.modules[module]
        self.original = self.value
        holders = names.holding({id(self.original)})
        # A second name in its own module is a separate target, and no copy.
        self.copies = [(module, name) for module, name in holders if module is not self.home]

    @property
    def value(self) -> object:
        return vars(self.home)[self.name]

    def copies_hold(self, value: object) -> bool:
        return all(vars(module)[name] is value for module, name in self.copies)

    def time_around(self, aliases: bool | None) -> tuple[float, float]:
        start = time.process_time()
        patch = lazypatch.around(self.target, wrapper, aliases=aliases)
        patching = time.process_time() - start
        assert patch.state == "applied" and self.value is not self.original, self.target
        assert self.copies_hold(self.original if aliases is False else self.value), self.target
        start = time.process_time()
        patch.undo()
        undoing = time.process_time() - start
        assert self.value is self.original and self.copies_hold(self.original), self.target
        return patching, undoing

    def time_in_place(self) -> float:
        code, start = self.original.__code__, time.process_time()
        with lazypatch.around(self.target, wrapper, in_place=True):
            inside = self.value, self.original.__code__
        cost = time.process_time() - start
        assert inside[0] is self.original and inside[1] is not code, self.target
        assert self.original.__code__ is code, self.target
        return cost

    def time_mock(self) -> float:
        """It is given its new value, as ``around`` is: making a ``MagicMock`` would cost more."""
        start = time.process_time()
        with mock.patch(f"{self.home.__name__}.{self.name}", wrapper):
            inside = self.value
        cost = time.process_time() - start
        assert inside is wrapper and self.value is self.original, self.target
        return cost


def mean(cost: Callable[[Function], float], sample: list[Function]) -> float:
    gc.collect()
    return statistics.fmean(map(cost, sample))


def main(count: int, rounds: int) -> None:
    libraries.load()
    targets = libraries.functions("megatron")
    sample = [Function(targets[n * len(targets) // count]) for n in range(count)]
    wanted = {id(sample[0].original)}
    runs = {
        "pass": lambda: seconds(lambda: [names.holding(wanted) for _ in range(PASSES)]) / PASSES,
        "around": partial(mean, lambda function: sum(function.time_around(None)), sample),
        "no aliases": partial(mean, lambda function: function.time_around(False)[0], sample),
        "in place": partial(mean, Function.time_in_place, sample),
        "mock": partial(mean, Function.time_mock, sample),
    }
    print(json.dumps(take_turns(runs, rounds)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
