"""What a name means, as far as the source can tell. Nothing is imported or run.

Each question has a list of *meanings* for its answer, the likeliest first::

    try:
        from ._fast import dumps     # a Definition in that module, or Unknown if it is in C
    except ImportError:
        def dumps(value): ...        # a Definition here

An empty list says that the name is surely not there. So wherever code could make a name that no
statement shows, as ``__getattr__``, a metaclass or an absent base class can, the answer is Unknown.
"""

import ast
import builtins
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import decode_source, resolve_name
from typing import Any

from lazypatch._errors import Missing, suggest
from lazypatch._text import syntax
from lazypatch._text.scopes import Binding, Scope

_MOST_HINTS = 30
_END = sys.maxsize  # a line after all others
_IN_EVERY_MODULE = (
    "__name__",
    "__doc__",
    "__file__",
    "__path__",
    "__package__",
    "__spec__",
    "__loader__",
    "__builtins__",
    "__cached__",
)
_ADD_NO_NAMES = ("dataclass", "final", "runtime_checkable", "total_ordering", "unique", "ABCMeta")


@dataclass(eq=False)
class Module:
    name: str
    text: bytes = b""
    is_package: bool = False
    obstacle: str = ""  # why it has no text, as in "math has no source"
    error: Exception | None = None  # of parsing it, once that has been tried

    @cached_property
    def tree(self) -> Any:
        try:
            return syntax.parse_shared(self.text)
        except (SyntaxError, ValueError, RecursionError) as error:
            self.error, self.obstacle = error, f"{self.name} does not compile"
            return ast.Module([], [])

    def __str__(self) -> str:
        return self.name

    @cached_property
    def lines(self) -> list[str]:
        return decode_source(self.text).split("\n")


@dataclass(frozen=True)
class Definition:
    """``node`` is the ``def`` or ``class``, or else the statement that assigns the value."""

    module: Module
    path: tuple[str, ...]
    node: Any
    owner: "Definition | None" = None  # the class in whose body it stands

    @property
    def statements(self) -> list[Any]:
        """All that define the name, as ``fingerprint()`` takes them."""
        return syntax.definition(self.module.tree, list(self.path)) or [self.node]

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    @property
    def value(self) -> Any:
        """The expression that is assigned to the name alone, if there is one."""
        targets = getattr(self.node, "targets", None) or [getattr(self.node, "target", None)]
        is_whole = not any(isinstance(each, (ast.Tuple, ast.List)) for each in targets)
        return (
            self.node.value
            if is_whole and isinstance(self.node, (ast.Assign, ast.AnnAssign))
            else None
        )

    def __str__(self) -> str:
        return ".".join([self.module.name, *self.path])


@dataclass(frozen=True)
class Generated:
    """The ``__init__`` that ``@dataclass`` writes."""

    owner: Definition


@dataclass(eq=False)
class Builtin:
    """A part of Python that has no source, and is loaded anyway."""

    value: Any


@dataclass(frozen=True)
class Unknown:
    why: str
    is_there: bool = False  # whether the name is sure to exist


Meaning = Module | Definition | Generated | Builtin | Unknown


class Names:
    """A subclass says where the modules are."""

    def __init__(self) -> None:
        self.modules: dict[str, Module | None] = {}
        self._known: dict[object, list[Meaning]] = {}
        # The answers to the present question. Imports may form a circle, which ends at a question
        # that is still open. What was worked out from such an answer holds only for the moment.
        self._open: dict[object, list[Meaning] | None] = {}
        self._has_met_circle = False
        self._lacks: dict[Meaning, int] = {}

    def fetch(self, name: str) -> Module | None:
        raise NotImplementedError

    def from_outside(self, owner: Module | Definition, name: str) -> list[Meaning]:
        """What other code may add to a module or class that lacks the name."""
        return []

    def module(self, name: str) -> Module | None:
        if name not in self.modules:
            self.modules[name] = self.fetch(name)
        return self.modules[name]

    def find(
        self, parts: Sequence[str], split: int | None, keys: Sequence[object] = ()
    ) -> list[Meaning]:
        """Follow a target's path. ``split`` is how many parts name a module. Raises Missing."""
        if (top := self.module(parts[0])) is None:
            raise Missing(f"there is no module {parts[0]!r}")
        found: list[Meaning] = [top]
        for index, name in enumerate(parts[1:], 1):
            owners, is_last = found, index == len(parts) - 1
            may_be_module = not is_last if split is None else index < split
            below = self._submodule(owners[0], name) if may_be_module else []
            try:
                found = below or [each for owner in owners for each in self.attribute(owner, name)]
            except RecursionError:
                found = [Unknown("its imports or base classes nest too deeply")]
            if not found:
                raise Missing(partial(self._lack, owners[0], name, index < (split or 0)))
        for key in keys:
            found = [each for owner in found for each in self._item(owner, key)]
        return list(dict.fromkeys(found))

    def attribute(self, owner: Meaning, name: str) -> list[Meaning]:
        if isinstance(owner, Module):
            return self.global_name(owner, name) or self._submodule(owner, name)
        if isinstance(owner, Builtin):
            return [Builtin(getattr(owner.value, name))] if hasattr(owner.value, name) else []
        if isinstance(owner, Definition) and owner.is_class:
            return self._class_attribute(owner, name)
        if isinstance(owner, Definition) and isinstance(owner.value, ast.Call):
            for cls in self.evaluate(owner.value.func, owner):
                if isinstance(cls, Definition) and cls.is_class:
                    is_set = f"self.{name}" in Scope.of(cls.node).set_anywhere
                    if found := self._class_attribute(cls, name) or [Unknown("", True)] * is_set:
                        return found
        if isinstance(owner, Unknown):
            return [Unknown(owner.why)]
        return [Unknown(f"only running {owner} shows its attributes")]

    def global_name(self, module: Module, name: str, line: int = _END) -> list[Meaning]:
        """As the statement at this line of the module would see it."""
        key = module, name, line
        if key in self._known:
            return self._known[key]
        if key in self._open:
            self._has_met_circle |= self._open[key] is None
            return self._open[key] or []
        is_first, self._open[key] = not self._open, None
        try:
            found = self._open[key] = self._look_up(module, name, line)
            if is_first or not self._has_met_circle:
                self._known[key] = found
            return found
        finally:
            if is_first:
                self._open, self._has_met_circle = {}, False

    def evaluate(self, node: Any, place: Definition) -> list[Meaning]:
        """What an expression in this definition's own statement stands for."""
        if isinstance(node, ast.Attribute):
            owners = self.evaluate(node.value, place)
            return [each for owner in owners for each in self.attribute(owner, node.attr)]
        if not isinstance(node, ast.Name):
            return [
                Unknown(
                    f"only running {place.module.name} shows what {place.path[-1]} is made of", True
                )
            ]
        line, owner = place.node.lineno, place.owner
        found = self._bound(place.module, owner, node.id, line) if owner else []
        found = found or self.global_name(place.module, node.id, line)
        is_vague = all(isinstance(each, Unknown) and not each.is_there for each in found)
        return (
            [Builtin(getattr(builtins, node.id))]
            if is_vague and hasattr(builtins, node.id)
            else found
        )

    def lineage(self, cls: Definition) -> list[Meaning]:
        """The class and its bases, in about Python's order. ``object`` is left out."""
        if cls not in self._known:
            found: list[Meaning] = [cls]
            self._known[cls] = found
            for node in cls.node.bases:
                node = node.value if isinstance(node, ast.Subscript) else node
                for base in self.evaluate(node, cls) or [Unknown("")]:
                    if isinstance(base, Definition) and base.is_class:
                        found += self.lineage(base)
                    elif isinstance(base, Builtin):
                        found += [base] * (base.value is not object)
                    elif not isinstance(getattr(base, "value", None), ast.Constant):  # Base = None
                        why = f": {base.why}" if isinstance(base, Unknown) and base.why else ""
                        found.append(
                            Unknown(
                                f"it may come from the base class {ast.unparse(node)[:80]}{why}"
                            )
                        )
            self._known[cls] = list(dict.fromkeys(found[::-1]))[::-1]
        return self._known[cls]

    def imported(self, module: Module, statement: Any, name: str) -> list[Meaning]:
        """What this import in the module gives for one of the names that it fetches."""
        source = self.source_of(module, statement)
        return self.attribute(source, name) if isinstance(source, Module) else [source]

    def source_of(self, module: Module, statement: ast.ImportFrom) -> Module | Unknown:
        name = absolute_name(module, statement)
        return (
            self._whole(name) if name else Unknown(f"{module.name} imports from above its package")
        )

    def _whole(self, name: str) -> Module | Unknown:
        if found := self.module(name):
            return found
        package, _, child = name.rpartition(".")
        above = self._whole(package) if package else None
        aliases = self.attribute(above, child) if isinstance(above, Module) else []  # as os.path is
        absent = above if isinstance(above, Unknown) else Unknown(f"{name} is not installed here")
        return next((each for each in aliases if isinstance(each, Module)), absent)

    def _submodule(self, package: Meaning, name: str) -> list[Meaning]:
        is_package = isinstance(package, Module) and package.is_package and name != "__init__"
        found = self.module(f"{package.name}.{name}") if is_package else None  # type: ignore[union-attr]
        return [found] if found else []

    def _look_up(self, module: Module, name: str, line: int) -> list[Meaning]:
        scope = Scope.of(module.tree)
        if module.obstacle:
            is_python = module.name.partition(".")[0] in sys.stdlib_module_names
            loaded = sys.modules.get(module.name) if is_python else None
            return self.attribute(Builtin(loaded), name) if loaded else [Unknown(module.obstacle)]
        found = self._bound(module, None, name, line)
        if any(isinstance(getattr(each, "node", None), syntax.DEFINITIONS) for each in found):
            return found
        doubts: list[Meaning] = []
        for star in reversed(scope.stars):
            if star.statement.lineno < line and self._runs(module, star):
                source = self.source_of(module, star.statement)
                there = self._exported(source, name) if isinstance(source, Module) else [source]
                doubts += (
                    each for each in there if isinstance(each, Unknown) and not each.is_there
                )
                found = found + [each for each in there if each not in doubts]
        if found or (found := self._submodule(module, name)):
            return found
        if name in _IN_EVERY_MODULE:
            return [Unknown(f"Python sets {name}", True)]
        if scope.makes_names(module.text):
            return [Unknown(f"{module.name} makes names as it runs")]
        if b"global " in module.text and name in scope.set_anywhere:
            return [Unknown(f"only a function of {module.name} sets {name}")]
        return self.from_outside(module, name) or doubts[:1]

    def _exported(self, module: Module, name: str) -> list[Meaning]:
        scope = Scope.of(module.tree)
        if scope.exports is not None:
            return self.attribute(module, name) if name in scope.exports else []
        is_hidden = name.startswith("_") and "__all__" not in scope.bindings
        return [] if is_hidden else self.global_name(module, name)

    def _runs(self, module: Module, binding: Binding) -> bool:
        """A lazy module shows type checkers what it is going to serve."""
        return not binding.is_for_types or Scope.of(module.tree).makes_names(module.text)

    def _bound(
        self, module: Module, owner: Definition | None, name: str, line: int
    ) -> list[Meaning]:
        found: list[Meaning] = []
        path = (*(owner.path if owner else ()), name)
        for binding in reversed(
            Scope.of(owner.node if owner else module.tree).bindings.get(name, ())
        ):
            node = binding.statement
            if getattr(node, "lineno", 0) >= line or not self._runs(module, binding):
                continue
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                found += self._fetched(module, binding, name)
            else:
                found += self._meanings(Definition(module, path, node, owner))
            if binding.is_sure and not is_accessory(node):
                break
        return sorted(found, key=_rank)

    def _fetched(self, module: Module, binding: Binding, name: str) -> Iterator[Meaning]:
        node = binding.statement
        for alias in (
            each for each in node.names if (each.asname or each.name.partition(".")[0]) == name
        ):
            if isinstance(node, ast.Import):
                found: list[Meaning] = [self._whole(alias.name if alias.asname else name)]
            else:
                found = self.imported(module, node, alias.name)
            for each in found:
                # If nothing catches an error in the import, the module has the name or cannot run.
                is_there = not (binding.is_tried or binding.is_for_types)
                yield (
                    Unknown(each.why, each.is_there or is_there)
                    if isinstance(each, Unknown)
                    else each
                )

    def _meanings(self, definition: Definition) -> list[Meaning]:
        """After ``run = _slow`` or ``run = cache(_slow)``, what runs is ``_slow``."""
        value = definition.value
        is_call = isinstance(value, ast.Call) and not syntax.dotted(value.func).endswith("partial")
        is_wrapping = is_call and (len(value.args) == 1 or last_name(value) == "property")
        inner = value.args[0] if is_wrapping and value.args else value
        if not isinstance(inner, (ast.Name, ast.Attribute)):
            return [definition]
        found = self.evaluate(inner, definition)
        kinds = (ast.FunctionDef, ast.AsyncFunctionDef) if is_call else syntax.DEFINITIONS
        behind = [each for each in found if isinstance(getattr(each, "node", None), kinds)]
        if is_call:
            return [*behind, definition]
        return behind + [each for each in found if isinstance(each, (Module, Builtin))] or [
            definition
        ]

    def _class_attribute(self, cls: Definition, name: str) -> list[Meaning]:
        doubts: list[Meaning] = []
        for each in self.lineage(cls):
            if isinstance(each, Definition):
                if found := self._own_attribute(each, name):
                    return found
                doubts += self.from_outside(each, name) or _doubts_about(each, name)
            elif isinstance(each, Builtin) and hasattr(each.value, name):
                return [*doubts[:1], *self.attribute(each, name)]
            elif isinstance(each, Unknown):
                doubts.append(each)
        doubts.sort(key=_rank)
        return doubts[:1] + ([Builtin(vars(object)[name])] if name in vars(object) else [])

    def _own_attribute(self, cls: Definition, name: str) -> list[Meaning]:
        written = name.removeprefix(f"_{cls.node.name.lstrip('_')}")  # as _C__x is __x
        written = written if written.startswith("__") else name
        if found := self._bound(cls.module, cls, written, _END):
            return found
        for statement in Scope.of(cls.module.tree).stores.get(".".join([*cls.path, name]), ())[-1:]:
            return self._meanings(Definition(cls.module, (*cls.path, name), statement))
        for slots in Scope.of(cls.node).bindings.get("__slots__", ()):
            if any(getattr(each, "value", None) == name for each in ast.walk(slots.statement)):
                return [Unknown(f"{name} is a slot", True)]
        options = dataclass_options(cls.node)
        if options and options.get("slots"):
            if any(syntax.dotted(getattr(each, "target", None)) == name for each in cls.node.body):
                return [Unknown(f"{name} is a slot", True)]
        is_generated = name == "__init__" and options is not None and options.get("init", True)
        return [Generated(cls)] if is_generated else []

    def _item(self, table: Meaning, key: object) -> list[Meaning]:
        if not isinstance(table, Definition):
            return [Unknown(getattr(table, "why", "") or "only running the module shows its items")]
        path = (*table.path[:-1], f"{table.path[-1]}[{key!r}]")
        stores = Scope.of(table.module.tree).stores.get(".".join(path), [])
        if not stores and (value := _items_of(table.value).get(key)) is not None:
            stores = [
                ast.copy_location(ast.Assign([ast.parse(path[-1], mode="eval").body], value), value)
            ]
        for statement in stores[-1:]:
            return self._meanings(Definition(table.module, path, statement, table.owner))
        return [Unknown(f"other code may add the item {key!r} to {table}")]

    def _lack(self, owner: Meaning, name: str, is_module: bool) -> str:
        # Each search for a similar name goes through all that the owner has.
        self._lacks[owner] = self._lacks.get(owner, 0) + 1
        hint = suggest(name, self._names_in(owner)) if self._lacks[owner] <= _MOST_HINTS else ""
        if isinstance(owner, Module) and is_module:
            return f"there is no module '{owner}.{name}'{hint}"
        kind = "class" if isinstance(owner, Definition) else "module"
        subject = (
            getattr(owner.value, "__name__", "it")
            if isinstance(owner, Builtin)
            else f"{kind} {owner}"
        )
        return f"{subject} has no attribute {name!r}{hint}"

    def _names_in(self, owner: Meaning) -> Iterator[str]:
        if isinstance(owner, Module):
            stars = [self.source_of(owner, each.statement) for each in Scope.of(owner.tree).stars]
            for module in (each for each in (owner, *stars) if isinstance(each, Module)):
                yield from Scope.of(module.tree).bindings
            yield from self.submodules(owner)
        for each in self.lineage(owner) if isinstance(owner, Definition) else [owner]:
            if isinstance(each, (Definition, Builtin)):
                yield from (
                    dir(each.value) if isinstance(each, Builtin) else Scope.of(each.node).bindings
                )

    def submodules(self, package: Module) -> list[str]:
        return []


def absolute_name(module: Module, statement: ast.ImportFrom) -> str:
    """Of the module that the statement imports from. Empty if it leads out of the package."""
    package = module.name if module.is_package else module.name.rpartition(".")[0]
    try:
        return resolve_name("." * statement.level + (statement.module or ""), package)
    except ImportError:
        return ""


def last_name(node: Any) -> str:
    """``"dataclass"`` for ``dataclasses.dataclass(frozen=True)``."""
    return syntax.dotted(node.func if isinstance(node, ast.Call) else node).rpartition(".")[2]


def dataclass_options(node: ast.ClassDef) -> dict[str | None, object] | None:
    """None if it is no dataclass."""
    for decorator in (each for each in node.decorator_list if last_name(each) == "dataclass"):
        return {e.arg: getattr(e.value, "value", True) for e in getattr(decorator, "keywords", ())}
    return None


def is_accessory(node: Any) -> bool:
    """Whether it only adds to the name's main definition, as a setter does, or ``+=``."""
    names = map(last_name, getattr(node, "decorator_list", ()))
    return isinstance(node, ast.AugAssign) or not {"setter", "deleter", "overload"}.isdisjoint(
        names
    )


def _rank(meaning: Meaning) -> int:
    """A definition tells most. ``Name = None`` is as a rule what is left if an import fails."""
    if isinstance(meaning, Unknown):
        return 4 - meaning.is_there
    if isinstance(meaning, Definition):
        return 2 if getattr(meaning.value, "value", 0) is None else is_accessory(meaning.node)
    return 0


def _doubts_about(cls: Definition, name: str) -> list[Meaning]:
    """How the class may get an attribute that its body does not bind."""
    node, scope = cls.node, Scope.of(cls.module.tree)
    is_special = name.startswith("__") and name.endswith("__") and name != "__post_init__"
    for maker in (*node.decorator_list, *(e.value for e in node.keywords if e.arg == "metaclass")):
        if last_name(maker) not in _ADD_NO_NAMES or (is_special and last_name(maker) != "ABCMeta"):
            return [Unknown(f"{last_name(maker)} may add it to {cls}")]
    ways = {f"{owner}.{each}" for owner in (node.name, "cls") for each in (name, "*")}
    arguments = (syntax.dotted(each) for _, call in scope.calls for each in call.args)
    is_passed = node.name in arguments and any(
        e.endswith((".*", f".{name}")) for e in scope.set_anywhere
    )
    is_set = is_passed or not ways.isdisjoint(scope.set_anywhere)
    return [Unknown(f"code in {cls.module.name} may add it to {node.name}")] if is_set else []


def _items_of(table: Any) -> dict[object, Any]:
    """The expression of each item that a display, or a call such as ``dict(a=1)``, spells out."""
    if isinstance(table, ast.Dict):
        pairs = zip(table.keys, table.values, strict=True)
        return {key.value: value for key, value in pairs if isinstance(key, ast.Constant)}
    if isinstance(table, (ast.List, ast.Tuple)) and not any(
        isinstance(e, ast.Starred) for e in table.elts
    ):
        return {**dict(enumerate(table.elts)), **dict(enumerate(table.elts, -len(table.elts)))}
    if isinstance(table, ast.Call) and last_name(table).lower().endswith("dict"):
        inner = (
            _items_of(table.args[-1]) if table.args and isinstance(table.args[-1], ast.Dict) else {}
        )
        return inner | {each.arg: each.value for each in table.keywords}
    return {}
