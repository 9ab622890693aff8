"""Keeping a package and its submodules in step, where a patch gets in importlib's way.

importlib makes a submodule an attribute of its package exactly once, right after the submodule has
executed. Patches apply just before that moment, and can fail after it.
"""

import sys

from lazypatch import _watching
from lazypatch._cpython import namespace


class BoundInPackage:
    """Makes the submodule an attribute of its package for the length of a block.

    A ref's module may say ``import pkg.mod`` and then use ``pkg.mod`` while the patch applies.
    """

    def __init__(self, name: str, module: object) -> None:
        package, _, self._child = name.rpartition(".")
        self._module = module
        self._siblings = namespace(sys.modules.get(package))
        self._is_needed = module is not None and self._child not in self._siblings

    def __enter__(self) -> None:
        if self._is_needed:
            self._siblings[self._child] = self._module

    def __exit__(self, *exc_info: object) -> None:
        if self._is_needed and self._siblings.get(self._child) is self._module:
            del self._siblings[self._child]


def adopt_orphans(name: str, package: object) -> None:
    """Give a package the submodules that are left over from a ref's failed import of it."""
    for child, module in _watching.orphans.pop(name, {}).items():
        if sys.modules.get(f"{name}.{child}") is module:
            namespace(package).setdefault(child, module)


def evict(name: str) -> None:
    """Leave things as a failed import of this module does."""
    module = sys.modules.pop(name, None)
    package, _, child = name.rpartition(".")
    siblings = namespace(sys.modules.get(package))
    if module is not None and siblings.get(child) is module:
        del siblings[child]
