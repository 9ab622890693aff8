"""Paired measuring: the contenders take turns, so that a slow spell of the machine hits all."""

import gc
import random
import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    gc.collect()  # so that no contender pays for another's garbage
    start = time.process_time()
    work()
    return time.process_time() - start


def take_turns(runs: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each run returns its own cost. A first round, which fills caches, does not count."""
    samples: dict[str, list[float]] = {name: [] for name in runs}
    shuffler = random.Random(0)
    for _ in range(rounds + 1):
        for name in shuffler.sample(list(runs), len(runs)):
            samples[name].append(runs[name]())
    return {name: costs[1:] for name, costs in samples.items()}
