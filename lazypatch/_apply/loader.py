"""The loaders that the hook puts on a spec."""

import sys

from lazypatch import _cpython
from lazypatch._cpython import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Observer = Callable[[str, object, object], AbstractContextManager[object, None]]


class Loader:
    """Runs the real loader's ``exec_module`` inside an observer's block.

    Libraries look at a spec's loader, and compare, copy and pickle it. So this one passes for the
    real one in all of that, and takes itself off the spec before the module's body starts.
    """

    __slots__ = ("_observe", "_real", "_spec")

    def __init__(self, spec: "ModuleSpec", observe: "Observer") -> None:
        object.__setattr__(self, "_real", spec.loader)
        object.__setattr__(self, "_spec", spec)
        object.__setattr__(self, "_observe", observe)

    @_cpython.as_importlib
    def exec_module(self, module: object) -> None:
        self._step_aside()
        if namespace(module).get("__loader__") is self:
            namespace(module)["__loader__"] = self._real
        try:
            with self._observe(self._spec.name, module, self._real):
                self._real.exec_module(module)
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    def _step_aside(self) -> None:
        if self._spec.loader is self:
            self._spec.loader = self._real

    def __getattr__(self, name: str) -> "Any":
        if name == "get_code" and sys._getframe(1).f_globals.get("__name__") == "runpy":
            self._step_aside()  # runpy executes the code itself, and not as this module
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._real, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> "Any":
        return self._real.__class__

    def __reduce_ex__(self, protocol: object) -> "Any":
        return next, (iter([self._real]),)  # unpickles as the real loader, without lazypatch

    def __eq__(self, other: object) -> bool:
        return bool(self._real == (other._real if type(other) is Loader else other))

    def __hash__(self) -> int:
        return hash(self._real)

    def __repr__(self) -> str:
        return repr(self._real)


class AlreadyLoaded:
    """Importing a patch set's file by any other name gives the set, and does not run it again."""

    def __init__(self, module: "ModuleType") -> None:
        self._module = module

    def create_module(self, spec: "ModuleSpec") -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        if "__path__" in vars(module):  # the set is the __init__.py of a package
            vars(self._module).setdefault("__path__", module.__path__)
        sys.modules[module.__name__] = self._module


def attach(spec: "ModuleSpec", observe: "Observer") -> None:
    if not issubclass(type(spec.loader), Loader):
        spec.loader = Loader(spec, observe)  # type: ignore[assignment]
