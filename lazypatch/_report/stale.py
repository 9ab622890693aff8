"""Finding who still uses an original that has been patched away, and what would cure that.

``heap`` finds the references to each original, and ``holders`` names them. Four more kinds of user
have no reference to it, or none that tells: a subclass or an object of a replaced class, an object
that hides a patched method, and a second module that has run the same file.
"""

import os
import sys

from lazypatch import _source
from lazypatch._cpython import FunctionType, is_module, namespace
from lazypatch._hints import Any, Container, Iterator, TypeAlias
from lazypatch._raw import (
    ABSENT,
    declared_module,
    function_inside,
    functions_in,
    is_among,
    is_class,
    members,
    mro,
    own_name,
    qualified_name,
    unwrapped,
)
from lazypatch._registry import Record
from lazypatch._report import holders
from lazypatch._report.heap import Heap, Trail
from lazypatch._report.holders import Holder
from lazypatch._slots import slot_of
from lazypatch._slots.stack import Stack, body_of, by_slot, effective, is_shared_by_chance, stack_at
from lazypatch._target import is_within

Users: TypeAlias = "dict[str, dict[str, dict[str, Holder]]]"  # by problem, cure and path

_last_body: "list[tuple[object, Any]]" = [(None, None)]  # neighbouring patches share a module
_MOST_NAMED = 5
# These list nearly all their library's functions, to recognise them and never to call them.
_CATALOGUES = (
    "torch.jit._builtins",
    "torch.overrides",
    "torch._dynamo.",
    "torch.ao.",
    "numpy._core.overrides",
)
# The problems. A patch gets one finding for each, with a line for each cure.
_HOLDER = "the original is still held by"
_SUBCLASS = "the original is still the base class of"
_OBJECT = "the original is still the class of"
_HIDER = "the patch is hidden by the object's own attribute in"
_TWIN = "the same file is also loaded, unpatched, as"
_KEEP_THE_CLASS = "patch the methods of the class instead of replacing it"
_USE_ONE_NAME = "import the file by one name only, or patch it under both"


def find(
    in_force: "dict[Record, Stack]", packages: "Container[str]" = ()
) -> "Iterator[tuple[Record, str]]":
    """With ``packages``, only the holders in those, and each only for a target of its own."""
    first: dict[Stack, Record] = {}
    for record, stack in in_force.items():
        # While a change is under way, its copies have yet to be updated.
        if not stack.users and (record.in_place or stack.installed is not stack.base):
            first.setdefault(stack, record)
    search = _Search([stack for stack in first if stack.slot.address()], packages)
    found = search.run()
    for stack, record in first.items():
        for problem, by_cure in found.get(stack, {}).items():
            lines = (_line(problem, [*users.values()], cure) for cure, users in by_cure.items())
            yield record, "\n".join(lines)
        if detail := stack.slot.second_home(stack.base) or _unseen_use(record, stack):
            yield record, detail


def in_own_package(records: "list[Record]") -> "Iterator[tuple[Record, str]]":
    """What is said at exit of the patches that have come too late for some holder."""
    in_force = {record: stack for record in records for stack in record.effect.patched_stacks()}
    packages = {_home(stack)[0].partition(".")[0] for stack in in_force.values()}
    for record, detail in find(in_force, packages):
        yield record, detail.replace("\n", ". Also, ") + " (early=False accepts this)"


def lines_that_read(module: object, path: "list[str]", is_in_class: bool = False) -> "list[str]":
    """Each ``file:line`` at which the module's body has read a name, as it ran."""
    from lazypatch._text.uses import Body

    text = _source.file_of(namespace(module)) or b""
    tree = _source.tree_of(namespace(module), False) if text.count(path[-1].encode()) > 1 else None
    if tree is None:
        return []
    known, body = _last_body[0]
    if known is not tree:
        body = Body(tree)
        _last_body[0] = tree, body
    uses = body.uses_in_class(path) if is_in_class else body.uses(path)
    lines = sorted({use.line for use in uses if use.is_direct})
    return [f"{os.path.basename(_file_of(module))}:{line}" for line in lines]


def _unseen_use(record: Record, stack: Stack) -> "str | None":
    """A number leaves no trail, so the text has to tell who has used it. Nor does machine code."""
    if "torch.jit._state" in sys.modules:
        from lazypatch._effects.compilers import has_been_scripted

        if has_been_scripted(stack.base, stack.slot.owner()):
            return "TorchScript has compiled the original, and goes on running it; use edit()"
    places, cure = [], f"register before the import{_on_definition(stack)}"
    for module, name, is_in_class in record.effect.earlier_readers():
        lines = lines_that_read(module, name.split("."), is_in_class)
        places += lines
        cure = "change it with edit()" if lines and is_in_class else cure
    return _line("the original was read before the patch, at", places, cure) if places else None


def _on_definition(stack: Stack) -> str:
    """A patch on a re-export is early only in the module that it names."""
    module, path = _home(stack)
    is_named = any(layer.record.target.path == module + path for layer in stack.layers)
    return " with early=True" if is_named else f", on '{module}:{path[1:]}'"


def _line(problem: str, users: "list[Any]", cure: str) -> str:
    names = ", ".join(map(str, users[:_MOST_NAMED]))
    more = f" and {len(users) - _MOST_NAMED} more" if len(users) > _MOST_NAMED else ""
    return f"{problem} {names}{more}; {cure}"


class _Search:
    def __init__(self, stacks: "list[Stack]", packages: "Container[str]") -> None:
        self._packages = packages
        self._stacks = [stack for stack in stacks if stack.installed is not stack.base]
        self._by_inner: dict[int, list[Stack]] = {}  # for the functions under their decorators
        self._originals: dict[int, object] = {}  # by id, as are the next three
        self._by_original: dict[int, list[Stack]] = {}
        self._by_patched_class: dict[int, list[Stack]] = {}  # the stacks on its methods
        self._roots: dict[int, tuple[str, str, object]] = {}  # module, path in it, and owner
        self._found: dict[Stack, Users] = {}
        self._early_helps: dict[Stack, bool] = {}
        self._keys = holders.Keys()
        for stack in stacks:
            outer = function_inside(stack.copied_value)
            called = unwrapped(outer, by_calls=True)  # a mere copy may claim to wrap its model
            for inner in (each for each in unwrapped(outer)[1:] if is_among(each, called)):
                is_clone = inner is getattr(body_of(stack.base), "base", None)
                if (
                    type(inner) is FunctionType
                    and inner.__name__ == stack.slot.name
                    and not is_clone
                ):
                    self._originals[id(inner)] = inner
                    self._by_inner.setdefault(id(inner), []).append(stack)
        for stack in self._stacks:
            value = function_inside(stack.copied_value)
            if not is_shared_by_chance(value):
                self._originals[id(value)] = value
                self._by_original.setdefault(id(value), []).append(stack)
            if is_class(stack.slot.owner()) and (callable(value) or value is ABSENT):
                self._by_patched_class.setdefault(id(stack.slot.owner()), []).append(stack)

    def run(self) -> "dict[Stack, Users]":
        loaded = filter(is_module, sys.modules.copy().values())
        modules: list[Any] = list({id(module): module for module in loaded}.values())
        twins = _Twins(modules if self._stacks and not self._packages else [])
        for stack in self._stacks:
            self._find_subclasses(stack)
            for name in twins.unpatched(*_home(stack)):
                self._add(stack, _TWIN, Holder(name), _USE_ONE_NAME)
        if self._originals or self._by_patched_class:
            closed = [sys.modules, *modules, *map(namespace, modules), *self._own_values()]
            heap = Heap(self._originals, closed, holders.can_hold, self._is_of_interest)
            for roots in self._starting_points(modules):
                for trail in heap.search(roots):
                    self._follow(trail)
        return self._found

    def _own_values(self) -> "Iterator[object]":
        """What patches are made of, and what they have built, holds the original by right."""
        yield from self._originals.values()
        for stacks in list(by_slot.values()):
            for stack in stacks:
                built = [version.value for version in list(stack.versions.values())]
                for value in [stack.installed, *built] if stack.layers else ():
                    yield from (value, function_inside(value))
                yield from (layer.payload for layer in stack.layers)

    def _starting_points(self, modules: "list[Any]") -> "tuple[list[object], list[object]]":
        """Two lists of roots, with the modules that the patches spare in the second.

        So a table that a patch set has imported from a library is named as the library's.
        """
        layers = [layer for stack in self._stacks for layer in stack.layers]
        spared = {"__main__"}.union(*(layer.spared_modules for layer in layers))
        first: list[object] = []
        last: list[object] = []
        for module in modules:
            name = namespace(module).get("__name__")
            top = str(name).partition(".")[0]
            if (
                type(name) is str
                and top != "lazypatch"
                and (not self._packages or top in self._packages)
            ):
                self._roots[id(namespace(module))] = name, "", module
                (last if name in spared else first).append(namespace(module))
        for key, (stack, *_) in self._by_original.items():
            if _still_runs(stack):  # so what it holds counts, though no name leads to it
                self._roots[key] = (*_home(stack), None)
                first.append(self._originals[key])
        return first, last

    def _is_of_interest(self, kind: type) -> bool:
        has_patched_method = not self._by_patched_class.keys().isdisjoint(map(id, mro(kind)))
        return has_patched_method or id(kind) in self._by_original

    def _follow(self, trail: "Trail") -> None:
        """The trail ends at an original, or at an object of a class that is of interest."""
        module, path, owner = self._roots[id(trail[0])]
        holder, end = holders.name(trail, Holder(module, path), owner, self._keys), trail[-1]
        if holder is None or (self._packages and holder.module.startswith(_CATALOGUES)):
            return
        is_plain_name = len(trail) == 2 and owner is not None
        for stack in self._by_inner.get(id(end), ()):
            if not (
                is_plain_name or any(is_among(each, trail[:-1]) for each in unwrapped(stack.base))
            ):
                cure = f"it has the function under the decorator, so patch {stack.slot.name}"
                cure += ".__wrapped__ with in_place=True"
                self._note(stack, _HOLDER, holder, cure)
        for stack in self._by_original.get(id(end), ()):
            # To the program a second name, as in `g = f`, is a target of its own.
            is_stale_name = not self._packages and _is_stale_name(stack, holder)
            is_in_use = not any(_is_discarded(each, stack.slot.owner()) for each in trail)
            if trail[0] is not end and is_in_use and (not is_plain_name or is_stale_name):
                # An early patch comes after the whole class statement, and so after its body.
                is_too_soon = is_among(stack.slot.owner(), trail)
                cure = self._cure(stack, "patch that holder too", is_too_soon)
                self._note(stack, _HOLDER, holder, cure)
        for stack in self._by_original.get(id(type(end)), ()):
            if trail[0] is not type(end) and is_class(stack.installed):
                self._note(stack, _OBJECT, holder, self._cure(stack, _KEEP_THE_CLASS))
        for base in mro(type(end)):
            for stack in self._by_patched_class.get(id(base), ()):
                name = stack.slot.name
                if name in namespace(end) and (id(end), name) not in by_slot:
                    cure = f"patch that object too, with (object, {name!r})"
                    self._note(stack, _HIDER, holder, cure)

    def _find_subclasses(self, stack: Stack) -> None:
        old, new = stack.base, stack.installed
        for subclass in type.__subclasses__(old) if is_class(old) else ():
            is_replacement = is_class(new) and is_among(subclass, mro(new))
            if not is_replacement and not is_among(new, mro(subclass)):
                name = qualified_name(subclass)
                holder = Holder(str(declared_module(subclass)), f".{name}")
                self._note(stack, _SUBCLASS, holder, self._cure(stack, _KEEP_THE_CLASS))

    def _cure(self, stack: Stack, otherwise: str, is_too_soon: bool = False) -> str:
        """The two cures that reach every holder, each only where it would work."""
        if stack not in self._early_helps:  # finding out reads a file
            is_early = any(
                getattr(each.footprint, "early_obstacle", "") is None for each in stack.layers
            )
            is_early = is_early and _on_definition(stack).endswith("True")
            self._early_helps[stack] = not (is_early or _may_be_decorated(stack))
        new = function_inside(stack.installed)
        keeps_function = type(function_inside(stack.base)) is FunctionType and callable(new)
        cures = ["pass in_place=True"] if keeps_function and not is_class(new) else []
        if self._early_helps[stack] and not is_too_soon:
            cures.append(f"register before the import{_on_definition(stack)}")
        return ", or ".join([*cures, otherwise])

    def _note(self, stack: Stack, problem: str, holder: Holder, cure: str) -> None:
        if stack.module_name not in (None, holder.module) and not _is_for_others(stack):
            return  # the patch is for one module's name, and others rightly have the original
        if self._packages and not is_within(holder.module, _home(stack)[0].partition(".")[0]):
            return
        if holder.module == "__main__" or not _is_spared(stack, holder):
            self._add(stack, problem, holder, cure)

    def _add(self, stack: Stack, problem: str, holder: Holder, cure: str) -> None:
        """A decorator's function holds the original twice: in its closure, and as __wrapped__."""
        by_cure = self._found.setdefault(stack, {}).setdefault(problem, {})
        path = holder.module + holder.path
        if not any(path in names for names in by_cure.values()):
            by_cure.setdefault(cure, {})[path] = holder


def _is_discarded(value: object, owner: object) -> bool:
    """``dataclass(slots=True)`` makes a second class, and a closure keeps the first."""
    return is_class(value) and value is not owner and own_name(value) == own_name(owner)


def _is_stale_name(stack: Stack, holder: Holder) -> bool:
    """Whether a module's global that holds the original ought to have the patch."""
    return (_is_for_others(stack) or is_class(stack.slot.owner())) and not _is_spared(stack, holder)


def _is_for_others(stack: Stack) -> bool:
    """A patch on ``Norm`` after ``Norm = LayerNorm`` is not for the users of ``LayerNorm``."""
    is_second_name = holders.is_at_home(stack.base) and own_name(stack.base) != stack.slot.name
    return (
        stack.reaches_copies or stack.reaches_by_name or stack.has_in_place
    ) and not is_second_name


def _is_spared(stack: Stack, holder: Holder) -> bool:
    """A patch's own modules keep the original on purpose. In ``__main__`` only the names do."""
    return any(holder.module in layer.spared_modules for layer in effective(stack.layers))


def _still_runs(stack: Stack) -> bool:
    """Whether the original is only wrapped, or is a base of the class that replaces it."""
    new = stack.installed
    is_base = is_class(new) and is_among(stack.base, mro(new))
    return is_base or not any(layer.hides_below for layer in stack.layers)


def _home(stack: Stack) -> "tuple[str, str]":
    """The module of the patched attribute, and the rest of its name, such as ``.Class.name``."""
    module, path = stack.slot.address() or ("", "")
    return str(module), f".{path}"


def _may_be_decorated(stack: Stack) -> bool:
    """A decorator gets the original before it has a name, and so before any patch."""
    original, names = stack.base, namespace(sys.modules.get(_home(stack)[0]))
    if is_class(original):
        from lazypatch._text import syntax

        tree = _source.tree_of(names, asks_loader=False)
        definitions = syntax.bindings(tree, [stack.slot.name])
        return any(getattr(node, "decorator_list", ()) for node in definitions)
    functions = [original] if type(original) is FunctionType else functions_in(original)
    if not functions:
        return callable(original)  # written in C, so it was there before this module
    # Parsing takes long, and a function's code knows its first line, which is its decorator's.
    code = functions[0].__code__
    lines = (_source.file_of(functions[0].__globals__) or b"").split(b"\n", code.co_firstlineno)
    first = b"".join(lines[code.co_firstlineno - 1 : code.co_firstlineno]).strip()
    return first.startswith(b"@") or code.co_name not in (stack.slot.name, "<lambda>")


class _Twins:
    """The files that have run as two modules, such as ``lib.m`` and ``src.lib.m``."""

    def __init__(self, modules: "list[object]") -> None:
        # Resolving a path is slow, so that is left for the modules whose files are called alike.
        self._by_ending: dict[tuple[str, ...], list[object]] = {}
        for module in modules:
            self._by_ending.setdefault(_ending(module), []).append(module)
        self._real_paths: dict[str, str] = {}

    def unpatched(self, name: str, path: str) -> "list[str]":
        """The module's twins in which the attribute at ``path``, as in ``.C.f``, has no patch."""
        home = sys.modules.get(name)
        return [
            str(namespace(other).get("__name__"))
            for other in (self._by_ending.get(_ending(home), ()) if _file_of(home) else ())
            if other is not home and _is_unpatched(other, path)
            if self._real_path(other) == self._real_path(home)
        ]

    def _real_path(self, module: object) -> str:
        file = _file_of(module)
        if file not in self._real_paths:
            self._real_paths[file] = os.path.realpath(file)
        return self._real_paths[file]


def _file_of(module: object) -> str:
    file = namespace(module).get("__file__")
    return file if type(file) is str and "\0" not in file else ""


def _ending(module: object) -> "tuple[str, ...]":
    parts = _file_of(module).split(os.sep)
    return tuple(parts[-2:] if parts[-1] == "__init__.py" else parts[-1:])


def _is_unpatched(module: object, path: str) -> bool:
    *classes, name = path[1:].split(".")
    owner = module
    for part in classes:
        owner = members(owner).get(part, ABSENT)
    return name in members(owner) and stack_at(slot_of(owner, name)) is None
