"""Serving another module, or another file, under a module's name.

A redirect's payload is the other module's name, or the file's path. For a name, the loader imports
that module and puts it into ``sys.modules`` under both. importlib then seeks a submodule under the
first name too, and would run its file a second time. So submodules get the same loader.
"""

import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import SourceFileLoader

from lazypatch import _cpython, _watching
from lazypatch._apply import events, lifecycle
from lazypatch._apply.packages import evict
from lazypatch._cpython import ModuleType, namespace
from lazypatch._dummy.module import is_wanted
from lazypatch._errors import Refusal
from lazypatch._layers.stack import Conflict
from lazypatch._registry import Record, lock
from lazypatch._target import is_within
from lazypatch._watching import redirects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

_ORIGIN = "lazypatch redirect"
# The names that each redirect has put into sys.modules, and whether their packages asked for them.
_served: "dict[Record, dict[str, bool]]" = {}


def add(record: Record) -> "Refusal | None":
    """Take in a new redirect. Returns what is sure to be wrong with it, if anything is."""
    name = record.target.text
    with lock:
        if record.state == "undone":
            return None
        earlier = redirects.get(name, ())
        redirects[name] = (*earlier, record)
        lifecycle.call_on_undo(record, _remove)
    for other in earlier:
        if record.has_key_of(other) and other.payload == record.payload and other in _served:
            _served[record] = _served.pop(other)  # its cell has been run again
            lifecycle.settle(record, record.round)
    if record.has_guard or record.state == "applied":
        return None
    return _objection(record, lambda other: not other.has_guard and other.state != "failed")


def spec_for(
    name: str, path: "Sequence[str] | None", upstream: "ModuleSpec | None"
) -> "ModuleSpec | None":
    """``upstream`` is what the other finders have found."""
    for record in reversed(list(filter(is_wanted, redirects.get(name, ())))):
        if objection := _objection(record, is_wanted):
            events.fail_now(record, objection)
        elif runs_file(record):
            return _file_spec(record, upstream)
        else:
            return ModuleSpec(name, _AliasLoader(record, record.payload), origin=_ORIGIN)  # type: ignore[arg-type]
    package, _, child = name.rpartition(".")
    for record, names in list(_served.items()):
        if package in names and not runs_file(record) and is_within(package, record.target.text):
            real = f"{namespace(sys.modules.get(package)).get('__name__')}.{child}"
            if real in sys.modules or _cpython.find_spec(real, path) is not None:
                return ModuleSpec(name, _AliasLoader(record, real), origin=_ORIGIN)  # type: ignore[arg-type]
    return upstream


def package_for(name: str) -> "ModuleSpec | None":
    """An empty package, if the module is absent and one below it is redirected."""
    below = [each for others in list(redirects.values()) for each in others]
    if not any(name in record.target.modules[:-1] and is_wanted(record) for record in below):
        return None
    return ModuleSpec(name, None, origin=_ORIGIN, is_package=True)


class _AliasLoader:
    """Imports the real module before importlib makes an entry for the other name.

    The real one may import that name itself, and must not get the entry, which is a mere stub.
    """

    def __init__(self, record: Record, real: str) -> None:
        self._record, self._real = record, real

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        record, is_first = self._record, self._record.state != "applied"
        _mark_served(record, spec.name)
        for other in _watching.watching(spec.name):
            _watching.watch_followed(other)
        try:
            __import__(self._real)
        except BaseException as error:
            if is_first:
                lifecycle.reopen(record)
            absent = str(error.name) if isinstance(error, ModuleNotFoundError) else ""
            if not (is_first and is_within(self._real, absent)):
                raise
        else:
            return self._stub(spec.name, sys.modules[self._real])
        events.fail_now(record, Refusal(f"there is no module {absent!r} to redirect it to"))
        __import__(spec.name)  # its group has dealt with the failure, so upstream's is wanted
        return self._stub(spec.name, sys.modules[spec.name])

    def exec_module(self, stub: ModuleType) -> None:
        sys.modules[stub.__name__] = self._module

    def get_code(self, name: str) -> None:
        raise ImportError(f"{name} is redirected to {self._real}; run that")  # for `python -m`

    def _stub(self, name: str, module: "Any") -> ModuleType:
        """Another thread can get hold of it, in the moment before ``exec_module``."""
        self._module, stub = module, ModuleType(name)
        vars(stub)["__getattr__"] = lambda attribute: getattr(module, attribute)
        return stub


class _FileLoader(SourceFileLoader):
    serve: "Callable[[], None] | None" = None  # a probe with find_spec() is no import yet
    upstream: "Any" = None  # the loader of the module that is passed over

    def create_module(self, spec: ModuleSpec) -> None:
        vars(self).pop("serve", lambda: None)()

    def get_resource_reader(self, name: "Any" = None) -> "Any":
        """Package data stays the library's."""
        has_reader = hasattr(self.upstream, "get_resource_reader")
        loader: Any = self.upstream if has_reader else super()
        return loader.get_resource_reader(name)


def _file_spec(record: Record, upstream: "ModuleSpec | None") -> ModuleSpec:
    """If the file is run for a package's ``__init__.py``, the submodules stay upstream's."""
    name, file = record.target.text, record.payload
    spec, loader = _cpython.file_spec(name, file), _FileLoader(name, file)
    spec.loader, loader.serve = loader, lambda: _mark_served(record, name)
    loader.upstream = upstream and upstream.loader
    if upstream is not None and upstream.submodule_search_locations is not None:
        spec.submodule_search_locations = upstream.submodule_search_locations
    elif os.path.basename(file) == "__init__.py":
        spec.submodule_search_locations = [os.path.dirname(file)]
    return spec


def _mark_served(record: Record, name: str) -> None:
    is_for_package = _watching.is_loaded_and_running(name.rpartition(".")[0])
    _served.setdefault(record, {})[name] = is_for_package
    if record.state != "applied":
        lifecycle.settle(record, record.round)


def runs_file(record: Record) -> bool:
    return record.verb.redirects and record.payload.endswith(".py")


def _objection(record: Record, counts: "Callable[[Record], bool]") -> "Refusal | None":
    """``counts`` says whether another redirect is to be reckoned with."""
    name = record.target.text
    for rival in redirects.get(name, ()):
        if rival.serial < record.serial and not record.has_key_of(rival) and counts(rival):
            return Conflict(rival, record)
    if runs_file(record):
        return None if os.path.isfile(record.payload) else Refusal(f"{record.payload} is no file")
    chain, used = [name, record.payload], {record}
    while not is_within(chain[-1], name):
        others = [each for listed in list(redirects.values()) for each in listed]
        others = [each for each in others if is_within(chain[-1], each.target.text)]
        others = [each for each in others if each not in used and counts(each)]
        last = max(others, key=lambda each: len(each.target.text), default=None)
        if last is None or runs_file(last):
            return None
        used.add(last)
        chain.append(last.payload + chain[-1].removeprefix(last.target.text))
    return Refusal(f"the redirects form a circle: {' -> '.join(chain)}")


def _remove(record: Record) -> None:
    """Forget what the redirect has served, so that the next import gives upstream's module."""
    name = record.target.text
    with lock:
        others = tuple(other for other in redirects.pop(name, ()) if other is not record)
        redirects.update({name: others} if others else {})
    # From the top down. Evicting a submodule first would take it out of the real package.
    for served, is_for_package in sorted(_served.pop(record, {}).items()):
        if is_for_package:  # whose own code may go on using it
            sys.modules.pop(served, None)
        evict(served)
        for other in _watching.watching(served):
            if served in other.target.modules:
                lifecycle.start_round(other)
    for package in reversed(record.target.modules[:-1]):
        spec = namespace(sys.modules.get(package)).get("__spec__")
        is_needed = any(is_within(other, package) for other in list(redirects))
        if namespace(spec).get("origin") == _ORIGIN and not is_needed:
            evict(package)
