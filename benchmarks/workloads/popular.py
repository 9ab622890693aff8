"""Seconds to replace ``torch.nn.Parameter`` and undo that, by a class that many modules import and
by one that none does. Argument: rounds.
"""

import json
import sys
from functools import partial

import libraries
import names
import torch
from turns import seconds, take_turns

import lazypatch

TARGET = "torch.nn:Parameter"


def time_replacing(new: type) -> float:
    old, patches = torch.nn.Parameter, []
    copies, bystanders = names.holding({id(old)}), names.holding({id(new)})
    cost = seconds(lambda: patches.append(lazypatch.replace(TARGET, new)))
    assert all(vars(module)[name] is new for module, name in copies)
    cost += seconds(patches[0].undo)
    assert all(vars(module)[name] is old for module, name in copies)
    assert all(vars(module)[name] is new for module, name in bystanders)
    return cost


def main(rounds: int) -> None:
    libraries.load()

    class Private(torch.Tensor):
        pass

    runs = {
        "private": partial(time_replacing, Private),
        "popular": partial(time_replacing, torch.Tensor),
    }
    print(json.dumps(take_turns(runs, rounds)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
