"""Seconds to import three large libraries, and to verify 500 patches on their functions."""

import json
import time
from collections.abc import Callable

from libraries import LIBRARIES, functions, load

import lazypatch

PATCHES = 500


def wrapper(wrapped: Callable, instance: object, args: tuple, kwargs: dict) -> object:
    return wrapped(*args, **kwargs)


def main() -> None:
    start = time.process_time()
    load()
    importing = time.process_time() - start
    targets = [target for library in LIBRARIES for target in functions(library)]
    with lazypatch.group("many"):
        for target in targets[:: len(targets) // PATCHES][:PATCHES]:
            lazypatch.around(target, wrapper)
    assert [patch.state for patch in lazypatch.patches()] == ["applied"] * PATCHES
    start = time.process_time()
    lazypatch.verify()
    print(json.dumps({"import": importing, "verify": time.process_time() - start}))


if __name__ == "__main__":
    main()
