"""Serving another module, or another file, under a module's name.

A redirect's payload is the other module's name, or the file's path. For a name, the loader imports
that module and puts it into ``sys.modules`` under both. importlib then seeks a submodule under the
first name too, and would run its file a second time. So submodules get the same loader.
"""

import os
import sys
from _frozen_importlib_external import SourceFileLoader

from lazypatch import _cpython, _engine, _registry
from lazypatch._cpython import ModuleType, namespace
from lazypatch._effects import Finding
from lazypatch._effects.supplying import SERVED, Supplier, is_wanted
from lazypatch._engine import evict, lifecycle
from lazypatch._engine.turn import Event, fail_now, is_let_through
from lazypatch._engine.walk import Walk
from lazypatch._errors import Refusal
from lazypatch._hints import Any, Callable, Iterable, ModuleSpec, Sequence
from lazypatch._registry import Record, lock
from lazypatch._target import Target, is_within

_ORIGIN = "lazypatch redirect"
_CONFLICT = "redirected", "remove one of the two, or guard them with when="
_ALREADY_LOADED = (
    "the module is already loaded; register the redirect before its import, or undo the redirect "
    "that has loaded it"
)
_redirects: "dict[str, tuple[Redirect, ...]]" = {}  # those that are not undone, oldest first


class Redirect(Supplier):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.name, self.to = record.target.text, str(record.payload)
        self.runs_file = self.to.endswith(".py")
        # The names that it has put into sys.modules, and whether their packages asked for them.
        self.served: dict[str, bool] = {}
        # Whether patches on the old name go to the new one, even if the old is never imported.
        self._is_sure = False

    def admit(self) -> None:
        record = self.record
        with lock:
            if record.state == "undone":
                return
            earlier = _redirects.get(self.name, ())
            _redirects[self.name], _engine.real_names[self.name] = (*earlier, self), _real_name
            for provider in (_registry.REDIRECTS, _registry.EMPTY_PACKAGES):
                _registry.providers[provider].add(record.target.modules[0])
            self.clean_ups += (self._remove,)
        for other in earlier:
            if record.has_key_of(other.record) and other.to == self.to and other.served:
                self.served, other.served = other.served, {}  # its cell has been run again
                self.mark_served()
        if not record.has_guard and record.state != "applied":
            self.check(lambda other: not other.has_guard and other.state != "failed")
            if self.name in sys.modules:
                raise Refusal(_ALREADY_LOADED)

    def locate(self, event: Event) -> "Iterable[Walk]":
        if self.record.state == "pending" and not (self.runs_file or self._is_sure):
            self._bring_patches_along(event)
        walk = self.reach(event) if self.record.state == "pending" else None
        return [walk] if walk else []

    def apply(self, place: "Any", event: Event) -> None:
        """If the path has led anywhere without the hook serving the module, it never will."""
        if place is not SERVED:
            no_package = f"{place.module_name} is no package, so nothing below it can be imported"
            raise Refusal(_ALREADY_LOADED if place.status == "found" else no_package)

    def why_missed(self, walk: Walk, is_program: bool) -> "str | None":
        from lazypatch._engine.findings import UNEDITED

        return None if is_program else UNEDITED.format(walk.module_name)

    def try_out(self, broken: "dict[str, BaseException]") -> None:
        """It has applied once its file begins to run, and that may yet raise."""
        from lazypatch._engine.findings import import_target

        is_in_doubt = self.record.state == "applied" and self.name not in sys.modules
        if is_in_doubt or self.record.state == "pending":
            import_target(self.record, broken)

    def try_on_source(self, sources: "Any") -> None:
        if not is_let_through(self.record):
            return
        from lazypatch._effects.sources import Installed
        from lazypatch._engine.findings import is_supplied

        try:
            self.check(lambda other: other.state == "applied")
            for _, text, _ in self.texts():
                compile(text or b"", self.to, "exec", dont_inherit=True)
            if not self.runs_file and not (Installed({}).module(self.to) or is_supplied(self.to)):
                raise Refusal(f"there is no module {self.to!r} to redirect it to")
        except (Refusal, OSError, SyntaxError, ValueError) as error:
            fail_now(self.record, error)
        else:
            self.mark_served()

    def texts(self) -> "Iterable[tuple[str, bytes | None, bool]]":
        from lazypatch._source import read, upstream_spec

        if self.runs_file:
            spec = _file_spec(self, upstream_spec(self.name))
            text = read(spec.loader, self.name)[1]
            yield self.name, text, spec.submodule_search_locations is not None

    def review(self, sources: "Any") -> "Iterable[Finding]":
        """Only for a file. Another module's name is most often given to one that is gone."""
        from lazypatch._source import upstream_spec

        if self.record.state == "applied" and self.runs_file and not upstream_spec(self.name):
            yield (
                "added",
                "there was no such module, so the redirect has added it; "
                "if the file is a fork, upstream has renamed or removed its original",
            )

    def facts(self, sources: "Any") -> "Any":
        from lazypatch._effects.facts import of_file
        from lazypatch._source import read_upstream

        try:
            return of_file(self.name, read_upstream(self.name)[1]) if self.runs_file else None
        except Refusal:
            return None

    def needs(self) -> "Iterable[str]":
        return [self.to]

    def hides_original(self) -> bool:
        return True

    def _bring_patches_along(self, event: Event) -> None:
        """The guards are asked no sooner than one of the two names is imported."""
        others = [each for each in _engine.watching(self.name) if not each.effect.may_supply()]
        if self.record.has_guard:
            _engine.watch(self.record, self.to)
            if not (others and self.to in sys.modules and is_let_through(self.record, event)):
                return
        self._is_sure = True
        for other in others:
            _engine.watch_followed(other)
        event.advance_together(others)

    def serve(self, name: str) -> None:
        self.served[name] = _cpython.is_loaded_and_running(name.rpartition(".")[0])
        self.mark_served()

    def check(self, counts: "Callable[[Record], bool]") -> None:
        """Raises Refusal. ``counts`` says whether another redirect is to be reckoned with."""
        older = (each.record for each in _redirects.get(self.name, ()))
        older = (each for each in older if each.serial < self.record.serial and counts(each))
        self.record.refuse_rivals(older, *_CONFLICT)
        if self.runs_file:
            if not os.path.isfile(self.to):
                raise Refusal(f"{self.to} is no file")
            return
        chain, used = [self.name, self.to], {self}
        while not is_within(chain[-1], self.name):
            others = [each for each in _all() if is_within(chain[-1], each.name)]
            others = [each for each in others if each not in used and counts(each.record)]
            last = max(others, key=lambda each: len(each.name), default=None)
            if last is None or last.runs_file:
                return
            used.add(last)
            chain.append(last.to + chain[-1].removeprefix(last.name))
        raise Refusal(f"the redirects form a circle: {' -> '.join(chain)}")

    def _remove(self, record: Record) -> None:
        """Forget what it has served, so that the next import gives upstream's module."""
        with lock:
            _redirects[self.name] = tuple(
                each for each in _redirects[self.name] if each is not self
            )
            if not _redirects[self.name]:
                del _redirects[self.name], _engine.real_names[self.name]
            self.clean_ups = ()
        # From the top down. Evicting a submodule first would take it out of the real package.
        for served, is_for_package in sorted(self.served.items()):
            if is_for_package:  # whose own code may go on using it
                sys.modules.pop(served, None)
            evict(served)
            for other in _engine.watching(served):
                if served in other.target.modules:
                    lifecycle.start_round(other)
        for package in reversed(record.target.modules[:-1]):
            spec = namespace(sys.modules.get(package)).get("__spec__")
            is_needed = any(is_within(other, package) for other in list(_redirects))
            if namespace(spec).get("origin") == _ORIGIN and not is_needed:
                evict(package)


def provide(
    name: str, path: "Sequence[str] | None", upstream: "ModuleSpec | None"
) -> "ModuleSpec | None":
    for redirect in reversed([each for each in _redirects.get(name, ()) if is_wanted(each.record)]):
        try:
            redirect.check(is_wanted)
        except Refusal as objection:
            cause = objection
        else:
            return _file_spec(redirect, upstream) if redirect.runs_file else _alias(name, redirect)
        fail_now(redirect.record, cause)
    package, _, child = name.rpartition(".")
    for redirect in _all():
        if package in redirect.served and not redirect.runs_file:
            real = f"{namespace(sys.modules.get(package)).get('__name__')}.{child}"
            if real in sys.modules or _cpython.find_spec(real, path) is not None:
                return _alias(name, redirect, real)
    return upstream


def provide_package(name: str, path: object, spec: "ModuleSpec | None") -> "ModuleSpec | None":
    """An empty package, if the module is absent and one below it is redirected."""
    below = (each.record for each in _all() if name in each.record.target.modules[:-1])
    if spec is None and any(map(is_wanted, below)):
        return ModuleSpec(name, None, origin=_ORIGIN, is_package=True)
    return spec


def _all() -> "list[Redirect]":
    return [each for listed in list(_redirects.values()) for each in listed]


def _real_name(name: str, target: Target) -> "str | None":
    for redirect in _redirects.get(name, ()):
        is_near = redirect.record.state == "pending" and redirect._is_sure
        is_near = is_near and not any(each.record.target is target for each in _all())
        if is_near or (redirect.record.state == "applied" and not redirect.runs_file):
            return redirect.to
        if redirect.record.state in ("pending", "applied"):  # it decides, and not one above it
            return name
    return None


def _alias(name: str, redirect: Redirect, real: str = "") -> ModuleSpec:
    loader: Any = _AliasLoader(redirect, real or redirect.to)
    return ModuleSpec(name, loader, origin=_ORIGIN)


class _AliasLoader:
    """Imports the real module before importlib makes an entry for the other name.

    The real one may import that name itself, and must not get the entry, which is a mere stub.
    """

    def __init__(self, redirect: Redirect, real: str) -> None:
        self._redirect, self._real = redirect, real

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        record = self._redirect.record
        is_first = record.state != "applied"
        self._redirect.serve(spec.name)
        for other in _engine.watching(spec.name):
            _engine.watch_followed(other)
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
        fail_now(record, Refusal(f"there is no module {absent!r} to redirect it to"))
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


def _file_spec(redirect: Redirect, upstream: "ModuleSpec | None") -> ModuleSpec:
    """If the file is run for a package's ``__init__.py``, the submodules stay upstream's."""
    name, file = redirect.name, redirect.to
    spec, loader = _cpython.file_spec(name, file), _FileLoader(name, file)
    spec.loader, loader.serve = loader, lambda: redirect.serve(name)
    loader.upstream = upstream and upstream.loader
    if upstream is not None and upstream.submodule_search_locations is not None:
        spec.submodule_search_locations = upstream.submodule_search_locations
    elif os.path.basename(file) == "__init__.py":
        spec.submodule_search_locations = [os.path.dirname(file)]
    return spec
