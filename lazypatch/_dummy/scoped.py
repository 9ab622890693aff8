"""Dummies that only the unguarded import statements of some packages get to see."""

import sys

from lazypatch import _cpython, _registry
from lazypatch._apply.events import Execution
from lazypatch._cpython import ModuleType, namespace
from lazypatch._dummy.guarded import catches_import_error
from lazypatch._dummy.module import DummyModule, is_wanted, mark_served, new_spec
from lazypatch._dummy.placeholder import is_dunder
from lazypatch._registry import Record
from lazypatch._target import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any


class Statement:
    """An import statement that is about to fail."""

    def __init__(
        self,
        name: str,
        importer: "dict[str, Any]",
        fromlist: "tuple[str, ...] | None",
        level: int,
        frame: "FrameType",
    ) -> None:
        self.name = _cpython.absolute_name(name, level, importer)
        self.importer = importer
        self.fromlist = fromlist
        self.frame = frame

    def serve(self, dummies: "dict[Record, dict[str, Any]]", absent: "str | None") -> object:
        """What ``__import__`` is to return, or None if no dummy is for this statement.

        ``absent`` is the module that was not found. It is None if the import has succeeded, and
        only a name after ``import`` may be lacking.
        """
        if absent is None:
            return self._serve_members(dummies)
        if not is_within(self.name, absent):
            return None  # the module is installed, and one of its own imports has failed
        for record, modules in dummies.items():
            dummy = record.target.text
            is_covered = is_within(self.name, dummy) or is_within(dummy, self.name)
            if is_covered and is_within(dummy, absent) and self._may_see(record, absent):
                module = _build(self.name, absent, record, modules)
                for item in self.fromlist or ():
                    if f"{self.name}.{item}" in _registry.watchers:
                        _build(f"{self.name}.{item}", absent, record, modules)
                    elif item.isidentifier() and not is_dunder(item):
                        # A `lazy import` looks in the module's dict. If the name is not there, it
                        # tries to import it as a submodule, and does not come through this hook.
                        placeholder = record.absence.placeholder(f"{self.name}.{item}")
                        namespace(module).setdefault(item, placeholder)
                return module if self.fromlist else _from_the_top(absent, modules[absent])
        return None

    def _serve_members(self, dummies: "dict[Record, dict[str, Any]]") -> object:
        """For ``from package import name``, where the package is installed and lacks the name."""
        package, extra = sys.modules.get(self.name), {}
        for record, modules in dummies.items():
            for item in self.fromlist or ():
                name = f"{self.name}.{item}"
                is_lacking = is_within(record.target.text, name) and not hasattr(package, item)
                if is_lacking and self._may_see(record, name):
                    extra[item] = _build(name, name, record, modules)
        return _View(package, extra) if extra else None

    def _may_see(self, record: Record, absent: str) -> bool:
        """Only if the importer is in scope, and no caller in scope would catch the failure."""
        if not _is_in_scope(self.importer, record) or not _is_absent(absent):
            return False
        frame: FrameType | None = self.frame
        while frame is not None:
            if _is_in_scope(frame.f_globals, record) and catches_import_error(frame):
                return False
            frame = frame.f_back
        return is_wanted(record)


class _View(ModuleType):
    """An installed package as one importer sees it: with a dummy among its submodules."""

    __slots__ = ("_lazypatch_package",)

    def __init__(self, package: "Any", extra: "dict[str, object]") -> None:
        super().__init__(package.__name__)
        self._lazypatch_package = package
        vars(self).update(extra)

    def __getattr__(self, name: str) -> object:
        return getattr(self._lazypatch_package, name)


def _is_in_scope(names: "dict[str, Any]", record: Record) -> bool:
    aliases = [names.get("__name__")]
    if aliases[0] in ("__main__", "__mp_main__"):
        aliases = ["__main__", namespace(names.get("__spec__")).get("name")]
    return any(
        type(alias) is str and is_within(alias, package)
        for alias in aliases
        for package in record.visible_to or ()
    )


def _is_absent(name: str) -> bool:
    if name in sys.modules:
        return sys.modules[name] is None
    package = name.rpartition(".")[0]
    path = namespace(sys.modules.get(package)).get("__path__", []) if package else None
    return _cpython.find_spec(name, path) is None


def _build(name: str, top: str, record: Record, modules: "dict[str, Any]") -> object:
    """The dummy for ``name``, and those between ``top`` and it."""
    if name not in modules:
        module = DummyModule(name, [record])
        module.__spec__ = new_spec(name, None)
        mark_served([record])
        with Execution(name, module):  # so that patches on the dummy apply
            modules.setdefault(name, module)
    if name != top:
        package, _, child = name.rpartition(".")
        namespace(_build(package, top, record, modules))[child] = modules[name]
    return modules[name]


def _from_the_top(name: str, module: object) -> object:
    """``import a.b`` binds ``a``, which may be installed while ``a.b`` is not."""
    while "." in name:
        name, _, child = name.rpartition(".")
        module = _View(sys.modules[name], {child: module})
    return module
