"""Judging a patch from the source, where ``lazypatch check`` does not import its module.

The patch then gets another effect, an ``OnSource``, and takes the usual turn with that. So guards,
``missing=`` and ``expect=`` work as they always do.
"""

import ast
import sys
from collections.abc import Iterable
from pkgutil import iter_modules
from typing import Any

from lazypatch import _engine, _registry, _source
from lazypatch._cpython import namespace
from lazypatch._effects import Effect, Finding
from lazypatch._engine import findings, lifecycle, turn
from lazypatch._engine.turn import Event, NotNow, take_turn
from lazypatch._errors import Missing, Refusal, describe
from lazypatch._registry import Record
from lazypatch._target import Target, parse_module
from lazypatch._text.names import Definition, Meaning, Module, Names, Unknown, absolute_name
from lazypatch._text.scopes import Scope

ADDED = Unknown("another patch adds it", is_there=True)


class Installed(Names):
    """The modules that an import would find. ``texts`` stand in for files; None deletes one."""

    def __init__(self, texts: dict[str, Module | None]) -> None:
        super().__init__()
        self._texts = texts

    def fetch(self, name: str) -> Module | None:
        if name in self._texts:
            return self._texts[name]
        if (real := _engine.followed(parse_module(name)).path) != name:
            return self.module(real)
        if (spec := _source.upstream_spec(name)) is None:
            if sys.modules.get(name) is not None:
                return Module(name, obstacle=f"{name} has no file")
            has_new_files = any(self._texts[e] for e in self._texts if e.startswith(f"{name}."))
            return Module(name, is_package=True) if has_new_files else None
        is_package = spec.submodule_search_locations is not None
        try:
            return Module(name, _source.read_upstream(name)[1] or b"", is_package)
        except (OSError, Refusal):
            text = _source.file_of(
                namespace(sys.modules.get(name)), True
            )  # of a frozen one, as os is
            return Module(
                name, text or b"", is_package, "" if text else f"{name} has no Python source"
            )

    def submodules(self, package: Module) -> list[str]:
        folders = getattr(_source.upstream_spec(package.name), "submodule_search_locations", None)
        return [each.name for each in iter_modules(list(folders or ()))]

    def lack_of_import(self, module: Module, node: Any) -> str:
        """What this statement imports that is surely gone from a package which is installed."""
        if isinstance(node, ast.ImportFrom):
            home = absolute_name(module, node)
            wanted = [(home, [each.name] * (each.name != "*")) for each in node.names]
        else:
            wanted = (
                [(each.name, []) for each in node.names] if isinstance(node, ast.Import) else []
            )
        for home, names in wanted:
            parts = home.split(".")
            # An extension module may not have been built here, and its name tends to show it.
            is_built = any(part.startswith("_") for part in parts) and not self.module(home)
            is_built = is_built or (
                any(name.startswith("_") for name in names)
                and getattr(self.module(home), "is_package", False)
            )
            prefixes = (".".join(parts[: end + 1]) for end in range(len(parts)))
            absent = next((name for name in prefixes if not (home and self.module(name))), None)
            if absent == parts[0] or is_built or (absent and findings.is_supplied(absent)):
                continue
            try:
                self.find([*parts, *names], len(parts))
            except Missing as missing:
                return str(missing)
        return ""

    def at(self, target: Target) -> list[Meaning]:
        """Raises Missing."""
        target = _engine.followed(target)
        split = target.text.partition(":")[0].count(".") + 1 if target.owner else target.split
        return self.find(target.parts, split, target.keys)


class Patched(Installed):
    """With the names that the patches add."""

    def __init__(self, texts: dict[str, Module | None]) -> None:
        super().__init__(texts)
        self._by_path: dict[str, list[Record]] = {}
        for record in list(_registry.records):
            path = _engine.followed(record.target).path
            self._by_path.setdefault("*" if "*" in path else path, []).append(record)

    def from_outside(self, owner: Module | Definition, name: str) -> list[Meaning]:
        def in_force(*paths: str) -> list[Record]:
            records = (each for path in paths for each in self._by_path.get(path, ()))
            return [each for each in records if each.state != "skipped"]

        if any(
            e.missing == "add" and e.effect.hides_original() for e in in_force(f"{owner}.{name}")
        ):
            return [ADDED]
        makers = [
            each
            for each in in_force(str(owner), "*")
            if each.effect.may_add_to(str(owner), isinstance(owner, Module))
        ]
        return [Unknown(f"the patch from {each.origin} may add it") for each in makers[:1]]


class Sources:
    """The library as upstream has it, and as the edits and diffs leave it."""

    def __init__(self) -> None:
        self._broken: dict[Module, str] = {}
        forks: dict[str, Module | None] = {}
        edits: dict[str, Module | None] = {}
        for record in (each for each in list(_registry.records) if each.state == "applied"):
            for name, text, is_package in record.effect.texts():
                texts = edits if record.effect.changes_definition() else forks
                texts[name] = None if text is None else Module(name, text, is_package)
        self.upstream, self.patched = Installed(forks), Patched(forks | edits)

    def broken_import(self, module: Module) -> str:
        """What the first import lacks that the module cannot do without. Empty if none does."""
        if module not in self._broken:
            self._broken[module] = ""
            for node in (
                each.statement for each in Scope.of(module.tree).statements if each.is_sure
            ):
                if lack := self.patched.lack_of_import(module, node):
                    self._broken[module] = f"at line {node.lineno} of {module.name}, {lack}"
                    break
        return self._broken[module]

    def needed_packages(self, libraries: set[str]) -> dict[str, str]:
        """What the modules of these libraries that have been read cannot do without, and which."""
        needed: dict[str, str] = {}
        for module in filter(None, list(self.patched.modules.values())):
            if module.name.partition(".")[0] in libraries:
                for node in (
                    each.statement for each in Scope.of(module.tree).statements if each.is_sure
                ):
                    names = (
                        [each.name for each in node.names] if isinstance(node, ast.Import) else []
                    )
                    names += (
                        [node.module or ""]
                        if isinstance(node, ast.ImportFrom) and not node.level
                        else []
                    )
                    needed = (
                        dict.fromkeys((e.partition(".")[0] for e in names), module.name) | needed
                    )
        return needed


class OnSource(Effect):
    """As it stands, this only sees that the module is there. That suits a callback."""

    doubt = "only importing its module would show what it does"

    def __init__(self, real: Effect, sources: Sources) -> None:
        super().__init__(real.record)
        self.real, self.sources = real, sources
        if real.obstacle and turn.may_import and not isinstance(real.obstacle, ImportError):
            cause = describe(real.obstacle).strip().partition("\n")[0][:200]
            self.advice = f"its source is read, since an import raises {cause}\n{real.advice}"

    def take_over(self) -> None:
        lifecycle.hand_over(self.record, self)
        event = Event()
        take_turn(self.record, event)
        event.complete()

    def locate(self, event: Event) -> Iterable[Any]:
        target = _engine.followed(self.record.target)
        names = [name for name in target.modules if not name.endswith("*")]
        absent = next((name for name in names if not self.sources.patched.module(name)), None)
        if absent and findings.is_supplied(absent):
            return [[Unknown("a dummy stands in for it", is_there=True)]]
        try:
            return [self.find(target, names[-1])]
        except Missing as missing:
            return [Missing(findings.no_module(absent)) if absent == names[0] else missing]

    def find(self, target: Target, module: str) -> list[Meaning]:
        return self.sources.patched.at(parse_module(module))

    def apply(self, place: list[Meaning], event: Event) -> None:
        self.check_compiles(_engine.followed(self.record.target))
        raise NotNow

    def check_compiles(self, target: Target) -> None:
        for name in (name for name in target.modules if not name.endswith("*")):
            if (module := self.sources.patched.module(name)) and module.tree and module.error:
                raise Refusal(f"{name} cannot be imported: {describe(module.error)}")

    def examine(self) -> Iterable[Finding]:
        return [("unchecked", self.doubt)] if self.doubt and self.record.state != "skipped" else []

    def is_in_doubt(self) -> bool:
        return False

    def hides_original(self) -> bool:
        return self.real.hides_original()

    def may_add_to(self, owner: str, is_a_module: bool) -> bool:
        return self.real.may_add_to(owner, is_a_module)


class NotInstalled(OnSource):
    """For a patch on a package that is absent, though it is no misspelling."""

    def __init__(self, real: Effect, sources: Sources, needed_by: str) -> None:
        super().__init__(real, sources)
        self.doubt = (
            f"{real.record.target.modules[0]} is not installed here; {needed_by} imports it"
        )

    def locate(self, event: Event) -> Iterable[Any]:
        return []
