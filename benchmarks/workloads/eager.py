"""The plain way to patch: import the target, then ask every module for a copy."""

import sys


def replace(module_name: str, name: str, new: object) -> object:
    __import__(module_name)
    old = getattr(sys.modules[module_name], name)
    for module in list(sys.modules.values()):
        if getattr(module, name, None) is old:
            setattr(module, name, new)
    return old
