"""Seconds for one case of many patches, once. Arguments: the case, how many patches, and the
folder with the files that ``growth_rows`` has written for it.
"""

import json
import sys
from collections.abc import Callable
from importlib import import_module
from operator import attrgetter

from turns import seconds

import lazypatch

Replacements = list[Callable]


def early(new: Replacements, early: bool | None = True) -> float:
    def work() -> None:
        replace("target:f{n}", new, early=early)
        import_module("target")

    cost = seconds(work)
    assert sys.modules["target"].seen == new
    check_and_uninstall("target:f{n}", new)
    return cost


def early_by_default(new: Replacements) -> float:
    return early(new, None)


def uninstall(new: Replacements) -> float:
    replace("package{n}:f{n}", new)
    load("package{n}", len(new))
    assert values("package{n}:f{n}", len(new)) == new
    cost = seconds(lazypatch.uninstall)
    assert_original("package{n}:f{n}", len(new))
    return cost


def late_copies(new: Replacements) -> float:
    groups = []

    def work() -> None:
        with lazypatch.group("many") as group:
            replace("target:f{n}", new)
        groups.append(group)
        load("user{n}", len(new))

    cost = seconds(work)
    assert values("target:f{n}", len(new)) == values("user{n}:f{n}", len(new)) == new
    cost += seconds(groups[0].undo)
    assert_original("target:f{n}", len(new))
    assert_original("user{n}:f{n}", len(new))
    return cost


def subclasses(new: Replacements) -> float:
    def work() -> None:
        replace("target:Child{n}.run", new)
        import_module("target")

    cost = seconds(work)
    assert sys.modules["target"].Base().run() == "original"
    check_and_uninstall("target:Child{n}.run", new)
    return cost


def package(new: Replacements) -> float:
    replace("package.part{n}:f{n}", new)
    cost = seconds(lambda: load("package.part{n}", len(new)))
    check_and_uninstall("package.part{n}:f{n}", new)
    return cost


def hunks(new: Replacements) -> float:
    def work() -> None:
        lazypatch.apply_diff(f"{sys.argv[3]}/fix.patch")
        import_module("target")

    for name in ("_diff", "_effects.text"):  # as in warm_up()
        import_module(f"lazypatch.{name}")
    cost = seconds(work)
    assert [function() for function in values("target:f{n}", len(new))] == list(range(len(new)))
    return cost


def replace(target: str, new: Replacements, **options: object) -> None:
    for n, function in enumerate(new):
        lazypatch.replace(target.format(n=n), function, **options)


def load(module: str, count: int) -> None:
    for n in range(count):
        import_module(module.format(n=n))


def values(target: str, count: int) -> list[Callable]:
    places = (target.format(n=n).split(":") for n in range(count))
    return [attrgetter(path)(sys.modules[module]) for module, path in places]


def assert_original(target: str, count: int) -> None:
    assert all(function() == "original" for function in values(target, count))


def check_and_uninstall(target: str, new: Replacements) -> None:
    assert values(target, len(new)) == new
    lazypatch.uninstall()
    assert_original(target, len(new))


def warm_up() -> None:
    """Load the engine. Its cost is the same for any number, and would make the growth look less."""
    with lazypatch.group("warm"):
        lazypatch.replace("colorsys:rgb_to_hsv", lambda: None, early=True)
    import_module("colorsys")
    lazypatch.uninstall()


def main(case: str, count: int, folder: str) -> None:
    sys.path.insert(0, folder)
    import_module("replacements")
    warm_up()
    runs = (early, early_by_default, uninstall, late_copies, subclasses, package, hunks)
    cases = {run.__name__: run for run in runs}
    print(json.dumps({"seconds": cases[case](values("replacements:new{n}", count))}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
