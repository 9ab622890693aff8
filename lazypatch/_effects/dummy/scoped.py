"""Dummies that only some packages see, and only in import statements that would be fatal.

With ``dummy("apex", visible_to="lib")``, a module of ``lib`` gets the dummy for ``import apex``. It
does not inside ``try: ... except ImportError``, since there it is ready for the absence.

A finder cannot do that. It is not told who imports, and what it finds goes into ``sys.modules``,
where everyone would see it. So ``builtins.__import__`` is wrapped while there is such a dummy.
"""

import builtins
import sys

from lazypatch import _cpython, _registry
from lazypatch._cpython import ModuleType, namespace
from lazypatch._dummy.placeholder import is_dunder
from lazypatch._effects.dummy import new_module, new_spec
from lazypatch._effects.supplying import is_wanted
from lazypatch._effects.value.own import OwnPatch
from lazypatch._engine.executions import Execution
from lazypatch._hints import Any, FrameType
from lazypatch._registry import Record, lock
from lazypatch._slots import ModuleSlot
from lazypatch._target import is_within

_scoped: "dict[Record, dict[str, Any]]" = {}  # each scoped dummy, with its modules by name
# The packages above them. `from package import dummy` fails only after __import__ has returned, so
# for these we also look at an import that has succeeded.
_parents: "set[str]" = set()


def add(record: Record) -> None:
    with lock:
        if record.state == "undone":
            return
        record.effect.clean_ups += (_remove,)
        _scoped[record] = {}
        _parents.update(record.target.modules[:-1])
    _update()


def _remove(record: Record) -> None:
    with lock:
        _scoped.pop(record, None)
        if not _scoped:
            _parents.clear()
    _update()


def _update() -> None:
    _patch.keep(ModuleSlot(builtins, "__import__"), lambda: _scoped)


def _wrap(real: "Any") -> "Any":
    @_cpython.as_importlib
    def __import__(
        name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
    ) -> object:
        try:
            try:
                module = real(name, globals, locals, fromlist, level)
            except ModuleNotFoundError as error:
                module = _serve(name, globals, fromlist, level, error.name)
                if module is None:
                    raise
                return module
            if _parents and fromlist and (level or name in _parents):
                return _serve(name, globals, fromlist, level, None) or module
            return module
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    return __import__


_patch = OwnPatch(_wrap)


def _serve(name: str, names: "Any", fromlist: "Any", level: int, absent: "str | None") -> object:
    # Only import statements are served. Their fromlist is None or a tuple with names in it, while
    # C code and explicit calls of __import__ pass other things.
    is_statement = type(names) is dict and (
        fromlist is None or (type(fromlist) is tuple and fromlist)
    )
    if not is_statement or not _scoped or str(names.get("__name__")).startswith("lazypatch._"):
        return None
    return _Statement(name, names, fromlist, level, sys._getframe(2)).serve(_scoped.copy(), absent)


class _Statement:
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
                        placeholder = modules[absent]._lazypatch_absence.placeholder(
                            f"{self.name}.{item}"
                        )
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
        from lazypatch._effects.dummy.catching import catches_import_error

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
        module = new_module(name, [record])
        module.__spec__ = new_spec(name, None)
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
