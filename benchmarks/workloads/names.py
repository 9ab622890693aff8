"""One pass over all names of all modules: the least that finding copies costs in plain Python."""

import sys
from types import ModuleType


def holding(ids: set[int]) -> list[tuple[ModuleType, str]]:
    return [
        (module, name)
        for module in list(sys.modules.values())
        for name, value in vars(module).items()
        if id(value) in ids
    ]
