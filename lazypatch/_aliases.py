"""Finding the copies that ``from m import f`` leaves in other modules."""

import _weakref
import sys

from lazypatch import _cpython
from lazypatch._cpython import is_module, namespace
from lazypatch._layer import defining_module
from lazypatch._registry import lock
from lazypatch._slot import ABSENT, Slot, class_attribute, is_class
from lazypatch._stack import Copy, Layers, Stack, Version, by_value, effective, stack_at
from lazypatch._types import FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator

_SINGLETONS = (type(None), type(...), type(NotImplemented), type(ABSENT))
_SHAREABLE = (int, float, complex, str, bytes, tuple, frozenset, range, type(sys), *_SINGLETONS)

# Modules that have left sys.modules can still be in use: transformers replaces itself there.
_seen_modules: "dict[int, _weakref.ref[object]]" = {}


def remember(module: object) -> None:
    key = id(module)
    if is_module(module) and key not in _seen_modules:
        forget = _seen_modules.pop
        _seen_modules[key] = _weakref.ref(module, lambda _: forget(key, None))


def is_shareable(value: object) -> bool:
    """Whether unrelated names may hold this very object by chance."""
    kind = type(value)
    if kind is FunctionType:
        return False
    return issubclass(kind, _SHAREABLE) or "_member_map_" in _cpython.class_dict(kind)


def own_name(value: object) -> "str | None":
    """``value.__name__``, unless that would run Python code."""
    if type(value) is FunctionType:
        return value.__name__
    if is_class(value):
        return str(vars(type)["__name__"].__get__(value))
    getter = class_attribute(type(value), "__name__")
    if type(getter).__name__ == "getset_descriptor" and type(value).__module__ == "builtins":
        return str(getter.__get__(value))
    name = namespace(value).get("__name__")
    return name if type(name) is str else None


def survey(stacks: "Collection[Stack]", fresh: "str | None" = None) -> None:
    """Record the copies of these stacks' values, in one pass over the modules.

    ``fresh`` names a module that has just run; only what ran since can have seen its objects.
    """
    with lock:
        versions = [
            (stack, version)
            for stack in stacks
            for version in stack.versions.values()
            if (version.layers or reaching(stack.layers)) and not is_shareable(version.value)
        ]
    wanted = {id(version.value) for _, version in versions}
    if not wanted:
        return
    misses, chosen = wanted.isdisjoint, set(stacks)
    installed = {stack.slot.key: stack.installed() for stack in stacks if stack.is_in_force}
    for position, module in _modules(versions, fresh):
        names = namespace(module)
        if misses(map(id, [*names.values()])) or str(names.get("__name__"))[:11] == "lazypatch._":
            continue
        for name, value in names.copy().items():
            if id(value) in wanted and type(name) is str:
                if installed.get((id(module), name), ABSENT) is not value:
                    _consider(Slot(module, name), value, position, chosen)
    for key in wanted:  # a copy may lie under patches of its own
        for stack in list(by_value.get(key, ())):
            if id(stack.base) == key and len(by_value.get(key, ())) > 1 and stack.is_in_force:
                _consider(stack.slot, stack.base, len(sys.modules), chosen, stack)
    for _, version in versions:
        version.unsurveyed_below = None


def reaching(layers: Layers) -> Layers:
    return tuple([layer for layer in layers if layer.reaches_copies])


def layers_for(stack: Stack, copy: Copy) -> Layers:
    """The layers that a copy should have: those it came with, and those that reach it."""
    if not stack.layers:
        return ()
    module = namespace(copy.slot.owner()).get("__name__")
    is_keeper = not copy.is_target and any(module in layer.keepers for layer in stack.layers)
    if is_keeper:
        for layer in effective(stack.layers)[:1]:
            # A replacement that calls the copy would run the wrappers a second time.
            is_new = layer not in copy.layers
            if is_new and layer.record.verb == "replace" and module in layer.homes:
                return ()
    above = stack_at(copy.slot)
    present = () if above is None else [layer.record for layer in above.layers]
    return tuple(
        layer
        for layer in stack.layers
        if layer in copy.layers
        or (layer.reaches_copies and not is_keeper and layer.record not in present)
    )


def source_of(slot: Slot, value: object, position: "int | None" = None) -> "Stack | None":
    """The stack of which this name holds a copy, if that can be told."""
    candidates = []
    for stack in list(by_value.get(id(value), ())):
        copy = stack.copies.get(slot.key)
        if copy is not None and copy.version.value is value and slot.is_same(copy.slot):
            return stack
        version = stack.versions.get(id(value))
        if version is not None and _may_be_copy(slot, stack, version, position):
            candidates.append(stack)
    if len(candidates) > 1:
        # A patched value that lies under a borrowed name's patches still comes from its maker.
        makers = [stack for stack in candidates if stack.versions[id(value)].layers]
        candidates = makers or candidates
    if len({_attribute(stack) for stack in candidates}) > 1:  # else executions of one attribute
        candidates = [stack for stack in candidates if stack.slot.name == slot.name]
        if len({_attribute(stack) for stack in candidates}) > 1:
            return None
    return candidates[-1] if candidates else None


def _consider(
    slot: Slot, value: object, position: int, chosen: "set[Stack]", under: "Stack | None" = None
) -> None:
    with lock:
        if (slot.read() if under is None else under.base) is not value:
            return  # another thread has moved it on since we looked
        if under is None and stack_at(slot) is not None:
            return  # it has patches of its own
        source = source_of(slot, value, position)
        if source is None:
            for stack in by_value.get(id(value), ()):
                if stack is not under and stack in chosen and stack.versions[id(value)].is_given:
                    stack.bystanders[slot.key, id(value)] = slot
        elif source in chosen and source is not under:
            known = source.copies.get(slot.key)
            if known is None or known.version.value is not value or not slot.is_same(known.slot):
                source.copies[slot.key] = Copy(slot, source.versions[id(value)])


def _may_be_copy(slot: Slot, stack: Stack, version: Version, position: "int | None") -> bool:
    if slot.is_same(stack.slot) or is_shareable(version.value):
        return False
    if not version.layers:
        # The owner's other names for the original are targets in their own right.
        siblings = namespace(stack.slot.owner())
        is_sibling = slot.name != stack.slot.name and siblings.get(slot.name) is version.value
        return bool(reaching(stack.layers)) and not is_sibling
    if not version.is_given:
        return True
    if slot.is_same(stack.bystanders.get((slot.key, id(version.value)))):
        return False
    is_at_home = namespace(slot.owner()).get("__name__") == defining_module(version.value)
    code = version.value.__code__ if type(version.value) is FunctionType else None
    has_own_name = slot.name in (own_name(version.value), code and code.co_name)
    if is_at_home and has_own_name:
        return False
    verdict = _leads_to(stack, slot, version.value)
    if verdict is not None:
        return verdict
    if version.unsurveyed_below is not None and (position or 0) < version.unsurveyed_below:
        return False
    return slot.name == stack.slot.name or not has_own_name


def _leads_to(stack: Stack, slot: Slot, value: object, hops: int = 20) -> "bool | None":
    """Whether the source shows that the name took the value from this stack. None if it is silent.

    Identity cannot tell that for a replacement, which others may have from its own module.
    """
    with lock:
        from lazypatch._provenance import sources
    found = sources(slot.owner(), slot.name) if hops else None
    if found == [] or slot.owner() is sys.modules["builtins"]:
        return False
    for module, name in found or ():
        source = Slot(module, name)
        copy = stack.copies.get(source.key)
        if source.is_same(stack.slot) or (copy is not None and source.is_same(copy.slot)):
            return True
        if any(source.is_same(other.slot) for other in list(by_value.get(id(value), ()))):
            return False  # the same replacement stands on that name too
        if source.read() is value:
            return _leads_to(stack, source, value, hops - 1)
    return None


def _attribute(stack: Stack) -> "tuple[object, str]":
    return namespace(stack.slot.owner()).get("__name__"), stack.slot.name


def _modules(
    versions: "list[tuple[Stack, Version]]", fresh: "str | None"
) -> "Iterator[tuple[int, object]]":
    """The modules to search, each with its position in sys.modules."""
    loaded = sys.modules.copy()
    recent = None if fresh is None else _seen_since(fresh, list(loaded), versions)
    for position, (name, module) in enumerate(loaded.items()):
        if (recent is None or name in recent) and is_module(module):
            yield position, module
    present = set(map(id, loaded.values()))
    for key, reference in _seen_modules.copy().items():
        if key not in present:
            yield 0, reference()


def _seen_since(
    fresh: str, names: "list[str]", versions: "list[tuple[Stack, Version]]"
) -> "set[str] | None":
    """The modules that can hold these values; None if any can."""
    if fresh not in names:
        return None
    # importlib appends a module when it starts, and moves it to the end when it finishes.
    since = set(names[names.index(fresh) :])
    recent = {"__main__", *since, *_cpython.modules_being_imported()}
    for stack, version in versions:
        registrars = {str(layer.record.registrar) for layer in stack.layers}
        is_old = defining_module(version.value) not in (registrars if version.layers else since)
        if is_old and (version.is_given or not version.layers):
            return None
        recent |= registrars
    return recent
