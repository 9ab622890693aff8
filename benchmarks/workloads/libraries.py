"""Three large libraries, and the functions in them that a workload can patch."""

import sys
import types

LIBRARIES = ("torch", "transformers", "megatron")


def load() -> None:
    for name in ("torch", "transformers", "megatron.core"):
        __import__(name)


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
