"""Patch, import and undo at random in random graphs of modules. Run by test_graphs.py.

Arguments: the first seed, and how many graphs. Each function returns its history: the original or
a replacement, then each wrapper from the inside out. A graph is first imported without patches,
which shows what each name is to hold once all are undone.
"""

import contextlib
import importlib
import os
import random
import shutil
import sys
import traceback
from dataclasses import dataclass, field
from pathlib import Path

import lazypatch

NAMES = ("f", "g", "h", "k")
# Replacements come from here, and so some names hold one for reasons of their own.
SPARE = "def f(): return ('spare.f',)\ndef new(): return ('spare.new',)\nKEPT = f, new\n"


@dataclass(eq=False)
class Made:
    module: str
    name: str
    label: str
    is_replacement: bool
    aliases: object
    older_modules: set = field(repr=False)
    patch: lazypatch.Patch = None


class Graph:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.root = root = Path(f"graph{seed}")
        order = [f"p.m{index}" for index in range(chance.randint(1, 4))]
        order.insert(chance.randint(1, len(order)), "p")
        order += [f"u{index}" for index in range(chance.randint(1, 3))]
        self.names = {}  # module: its names
        self.exported = {}
        self.second_names = []  # (module, first name, second name)
        self.homes = {}  # (module, name): the first or second name that it is a copy of
        self.texts = {"spare": SPARE}
        for module in order:
            self.texts[module] = self.make_module(module)
        (root / "p").mkdir(parents=True)
        for module, text in self.texts.items():
            path = "p/__init__" if module == "p" else module.replace(".", "/")
            (root / f"{path}.py").write_text(text)

    def make_module(self, module):
        chance, earlier, lines, names = self.chance, list(self.names), [], []
        if earlier and chance.random() < 0.2:
            source = chance.choice(earlier)
            lines.append(f"from {source} import *")
            names += self.exported[source]
            self.homes |= {(module, name): self.homes[source, name] for name in names}
        defined = []
        for name in chance.sample(NAMES, chance.randint(1, 3)):
            if name in names:
                continue
            roll, self.homes[module, name] = chance.random(), (module, name)
            if defined and roll < 0.3:
                lines.append(f"{name} = {defined[0]}")
                self.second_names.append((module, defined[0], name))
            elif not earlier or roll > 0.87:
                lines += [f"def {name}(): return ('{module}.{name}',)", f"_{name} = [{name}]"]
                defined.append(name)
            elif roll > 0.8:
                there = chance.choice(["f", "new"])
                lines.append(f"from spare import {there} as {name}")
                self.homes[module, name] = "spare", there
            else:
                source = chance.choice(earlier[-2:])
                there = name if name in self.names[source] else chance.choice(self.names[source])
                ways = [
                    f"from {source} import {there}" + (f" as {name}" if there != name else ""),
                    f"import {source} as _{name}\n{name} = _{name}.{there}",
                ]
                lines.append(ways[chance.random() < 0.2])
                self.homes[module, name] = self.homes[source, there]
            names.append(name)
        self.names[module] = self.exported[module] = names
        if chance.random() < 0.3:
            self.exported[module] = chance.sample(names, chance.randint(1, len(names)))
            lines.append(f"__all__ = {self.exported[module]}")
        return "\n".join(lines) + "\n"

    def loaded(self):
        return {
            (module, name): getattr(sys.modules[module], name)
            for module in self.names
            if module in sys.modules
            for name in self.names[module]
        }

    def import_all(self):
        for module in self.names:
            importlib.import_module(module)

    def unload(self):
        for module in self.texts:
            sys.modules.pop(module, None)


class Trial:
    def __init__(self, graph):
        self.graph, self.chance = graph, graph.chance
        graph.import_all()
        self.plain = {place: value()[0] for place, value in graph.loaded().items()}
        graph.unload()
        self.spare = importlib.import_module("spare")
        self.live, self.log, self.count = [], [], 0
        self.went_by_name = False  # aliases="name" takes a copy for the name that is spelt like it

    def run(self):
        for _ in range(self.chance.randint(4, 12)):
            is_batch = self.chance.random() < 0.15
            self.log.append("batch:" if is_batch else "alone:")
            with lazypatch.group("batch") if is_batch else contextlib.nullcontext():
                for _ in range(3 if is_batch else 1):
                    self.chance.choice([self.patch, self.patch, self.load, self.undo])()
            self.check()
        self.log.append("import all")
        self.graph.import_all()
        self.check()
        if self.chance.random() < 0.25:  # it takes longer than all the rest
            assert lazypatch.verify().ok, lazypatch.verify()
        while self.live:
            self.undo()
            self.check()
        self.check_originals()

    def load(self):
        module = self.chance.choice(list(self.graph.names))
        self.log.append(f"import {module}")
        importlib.import_module(module)

    def patch(self):
        chance = self.chance
        module, name = chance.choice(list(self.plain))
        verb = chance.choice(["replace", "wrap", "around"])
        aliases = chance.choice([None, None, False, True, "name"])
        self.count += 1
        self.went_by_name |= aliases == "name"
        label = f"{verb}{self.count}"
        payload = {
            "replace": lambda: (label,),
            "wrap": lambda function: lambda: (*function(), label),
            "around": lambda wrapped, *_: (*wrapped(), label),
        }[verb]
        if verb == "replace" and chance.random() < 0.4:
            payload = chance.choice(self.spare.KEPT)
            (label,) = payload()
        options = {"override": True} if verb == "replace" else {"order": chance.randint(-1, 1)}
        made = Made(module, name, label, verb == "replace", aliases, set(sys.modules))
        self.log.append(f"{verb} {module}:{name} {label} aliases={aliases!r} {options}")
        made.patch = getattr(lazypatch, verb)(
            f"{module}:{name}", payload, aliases=aliases, early=False, **options
        )
        self.live.append(made)

    def undo(self):
        if self.live:
            made = self.live.pop(self.chance.randrange(len(self.live)))
            self.log.append(f"undo {made.module}:{made.name} {made.label}")
            made.patch.undo()

    def check(self):
        seen = {place: value() for place, value in self.graph.loaded().items()}
        for place, history in seen.items():
            assert len(set(history)) == len(history), f"{place} runs a wrapper twice: {history}"
            allowed = {self.plain[place], *(made.label for made in self.patches_on(place))}
            assert allowed >= set(history), f"{place} has a foreign or undone patch: {history}"
        for made in self.live:
            if made.module in sys.modules:
                self.check_spelt_name(made, seen)
                if not made.is_replacement:
                    self.check_copies(made, seen)

    def patches_on(self, place):
        """The patches on any name that holds the same object as this one when there are none."""
        return [m for m in self.live if self.plain[m.module, m.name] == self.plain[place]]

    def check_spelt_name(self, made, seen):
        place = made.module, made.name
        assert made.patch.state == "applied", made
        if not made.is_replacement:
            assert made.label in seen[place], f"{made} is not in {seen[place]}"
            return
        others = self.patches_on(place)
        winners = {
            other.label
            for other in others[others.index(made) :]
            if other.is_replacement
            if (other.module, other.name) == place or other.aliases is not False
        }
        assert seen[place][0] in winners, f"{made} is not in {seen[place]}"

    def check_copies(self, made, seen):
        place = made.module, made.name
        family = [other for other in seen if self.plain[other] == self.plain[place]]
        pairs = [
            ((module, first), (module, second))
            for module, first, second in self.graph.second_names
            if (module, first) in family
        ]
        for first, second in pairs:
            has_both = made.label in seen[first] and made.label in seen[second]
            assert not has_both, f"{made} is on both {first} and {second}"
        is_hidden = any(m.is_replacement and m.aliases is not True for m in self.patches_on(place))
        for other in family:
            if made.aliases is True and not (is_hidden or (pairs and self.went_by_name)):
                is_copy = self.graph.homes[other] == self.graph.homes[place]
                assert (made.label in seen[other]) == is_copy, f"{made} is wrong on {other}"
            if made.aliases is False and other != place and other[0] in made.older_modules:
                assert made.label not in seen[other], f"{made} has reached {other}"

    def check_originals(self):
        for place, value in self.graph.loaded().items():
            module, _, name = self.plain[place].rpartition(".")
            if module == "spare":
                original = self.spare.KEPT[name == "new"]
            else:
                (original,) = vars(sys.modules[module])[f"_{name}"]
            assert value is original, f"{place} has not got its original back"
        assert (self.spare.f, self.spare.new) == self.spare.KEPT


def try_graph(seed):
    graph = Graph(seed)
    sys.path.insert(0, os.path.abspath(graph.root))
    trial = Trial(graph)
    try:
        trial.run()
    except Exception:
        files = (f"# {module}\n{text}" for module, text in graph.texts.items())
        return "\n".join([f"seed {seed}", *files, *trial.log, traceback.format_exc(-3)])
    finally:
        lazypatch.uninstall()
        graph.unload()
        del sys.path[0]
        sys.path_importer_cache.clear()
        shutil.rmtree(graph.root)


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    first, count = map(int, sys.argv[1:])
    problems = sorted(filter(None, map(try_graph, range(first, first + count))), key=len)
    if problems:
        sys.exit("\n".join([*problems[:3], f"{len(problems)} of {count} graphs failed"]))
    print(f"{count} graphs")
