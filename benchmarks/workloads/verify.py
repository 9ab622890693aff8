"""Seconds to import three large libraries, and to verify 500 patches on their functions."""

import json
import sys
import time
import types
from collections.abc import Callable

import lazypatch

PATCHES = 500
LIBRARIES = ("torch", "transformers", "megatron")


def wrapper(wrapped: Callable, instance: object, args: tuple, kwargs: dict) -> object:
    return wrapped(*args, **kwargs)


def functions(library: str) -> list[str]:
    return [
        f"{module_name}:{name}"
        for module_name, module in list(sys.modules.items())
        if module_name.partition(".")[0] == library and type(module) is types.ModuleType
        for name, value in vars(module).items()
        if type(value) is types.FunctionType
        and (value.__module__, value.__name__) == (module_name, name)
        and name.isidentifier()
        and not name.startswith("_")
    ]


def main() -> None:
    start = time.process_time()
    for name in ("torch", "transformers", "megatron.core"):
        __import__(name)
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
