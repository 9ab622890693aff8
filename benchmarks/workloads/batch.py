"""Seconds to replace many loaded functions and their copies. Arguments: patches, modules, rounds,
and the peers to run too.

A module has 41 names, the mean after importing torch and transformers. Each target has 3 copies.
"""

import json
import sys
import types
from collections.abc import Callable
from pathlib import Path

import eager
import names
import wrapt
from turns import seconds, take_turns

import lazypatch

FUNCTIONS, TARGETS_PER_MODULE, COPIES = 35, 5, 3


class World:
    def __init__(self, patches: int, count: int) -> None:
        code = compile("".join(f"def f{n}(): pass\n" for n in range(FUNCTIONS)), "part", "exec")
        modules = [types.ModuleType(f"part{index}") for index in range(count)]
        for module in modules:
            sys.modules[module.__name__] = module
            exec(code, vars(module))
        self.targets = []  # module name, attribute, replacement
        self.holders = []  # module, attribute, original, replacement
        for index in range(patches):
            home, name = modules[index // TARGETS_PER_MODULE], f"target{index}"
            exec(f"def {name}(): pass", vars(home))
            old, new = getattr(home, name), lambda: None
            self.targets.append((home.__name__, name, new))
            for module in (home, *(modules[-1 - index * COPIES - n] for n in range(COPIES))):
                setattr(module, name, old)
                self.holders.append((module, name, old, new))
        self.spelt = [(f"{module}:{name}", new) for module, name, new in self.targets]
        Path("batch_set.py").write_text("import __main__\n__main__.world.register()\n")

    def one_pass(self) -> None:
        names.holding({id(old) for _, _, old, _ in self.holders[:: COPIES + 1]})

    def register(self) -> None:
        for target, new in self.spelt:
            lazypatch.replace(target, new)

    def as_group(self) -> None:
        with lazypatch.group("batch") as self.group:
            self.register()

    def as_set(self) -> None:
        lazypatch.install("batch_set.py")

    def eagerly(self) -> None:
        for module, name, new in self.targets:
            eager.replace(module, name, new)

    def with_wrapt(self) -> None:
        for module, name, new in self.targets:
            wrapt.register_post_import_hook(lambda m, n=name, f=new: setattr(m, n, f), module)

    def time_patching(self, work: Callable[[], None], reaches_copies: bool = True) -> float:
        cost = seconds(work)
        reached = self.holders[:: 1 if reaches_copies else COPIES + 1]
        assert all(getattr(module, name) is new for module, name, _, new in reached)
        lazypatch.uninstall()
        for module, name, old, _ in self.holders:
            setattr(module, name, old)
        return cost

    def time_undo(self) -> float:
        self.as_group()
        cost = seconds(self.group.undo)
        assert all(getattr(module, name) is old for module, name, old, _ in self.holders)
        return cost


if __name__ == "__main__":
    patches, modules, rounds = map(int, sys.argv[1:4])
    world = World(patches, modules)
    runs = {
        "pass": lambda: seconds(world.one_pass),
        "group": lambda: world.time_patching(world.as_group),
        "set": lambda: world.time_patching(world.as_set),
        "undo": world.time_undo,
    }
    peers = {
        "eager": lambda: world.time_patching(world.eagerly),
        "wrapt": lambda: world.time_patching(world.with_wrapt, reaches_copies=False),
    }
    print(json.dumps(take_turns(runs | {name: peers[name] for name in sys.argv[4:]}, rounds)))
