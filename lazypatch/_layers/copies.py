"""Finding the copies that ``from m import f`` leaves in other modules.

A stack on a module's attribute remembers the values that the attribute has had, its *versions*.
The search looks at every name of every module, and picks those that hold one of these objects.
Whether such a name counts as a copy depends on the version:

- The original: yes, if some layer is meant to reach copies. The exception is a second name in the
  target's own module (``g = f``), which is a target of its own.
- An object that a patch has made, such as a wrapper: always. It cannot have come from elsewhere.
- A replacement: not always, because it existed before the patch, and can be imported from its own
  module too. The holder's source decides, if it shows where the name came from (``provenance``).
  If it does not, a module that was loaded before the patch is no copy. Nor is the name ``g``, if
  the replacement is called ``g`` and the target is not. Names that fail the test are noted as
  ``unrelated_holders``, so that they are not asked again.
- A number, a string or the like: never, since unrelated names can hold the same object by chance.

Being a copy does not mean getting every layer: ``layers_for`` decides which.
"""

import _weakref
import sys

from lazypatch import _cpython
from lazypatch._cpython import FunctionType, is_module, namespace
from lazypatch._layers.layer import defining_module
from lazypatch._layers.stack import Copy, Layers, Stack, Version, by_value, effective, stack_at
from lazypatch._registry import lock
from lazypatch._slot import ABSENT, Slot, class_attribute, is_class

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator

_SINGLETONS = (type(None), type(...), type(NotImplemented), type(ABSENT))
_SHARED_BY_CHANCE = (
    int,
    float,
    complex,
    str,
    bytes,
    tuple,
    frozenset,
    range,
    type(sys),
    *_SINGLETONS,
)

# Modules that have left sys.modules can still be in use: transformers replaces itself there.
_seen_modules: "dict[int, _weakref.ref[object]]" = {}


def remember_module(module: object) -> None:
    """Search this module for as long as it lives, even if it leaves ``sys.modules``."""
    key = id(module)
    if is_module(module) and key not in _seen_modules:
        forget = _seen_modules.pop
        _seen_modules[key] = _weakref.ref(module, lambda _: forget(key, None))


def is_shared_by_chance(value: object) -> bool:
    """Whether unrelated names may hold this very object by chance."""
    kind = type(value)
    if kind is FunctionType:
        return False
    return issubclass(kind, _SHARED_BY_CHANCE) or "_member_map_" in _cpython.class_dict(kind)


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


def record_copies(stacks: "Collection[Stack]", just_imported: "str | None" = None) -> None:
    """Fill in ``copies`` of each of these stacks, in one pass over the modules.

    ``just_imported`` names a module that has just run for the first time. Only the modules that
    have run since it began can hold its objects, so the others are left out.
    """
    with lock:
        versions = [
            (stack, version)
            for stack in stacks
            for version in stack.versions.values()
            if (version.layers or reaching_copies(stack.layers))
            and not is_shared_by_chance(version.value)
        ]
    wanted = {id(version.value) for _, version in versions}
    if not wanted:
        return
    holds_none, searched = wanted.isdisjoint, set(stacks)
    installed = {stack.slot.key: stack.installed() for stack in stacks if stack.is_in_force}
    for position, module in _modules_to_search(versions, just_imported):
        names = namespace(module)
        if (
            holds_none(map(id, [*names.values()]))
            or str(names.get("__name__"))[:11] == "lazypatch._"
        ):
            continue
        for name, value in names.copy().items():
            if id(value) in wanted and type(name) is str:
                if installed.get((id(module), name), ABSENT) is not value:
                    _consider(Slot(module, name), value, position, searched)
    for key in wanted:  # the pass cannot see a copy that lies under patches of its own
        for stack in list(by_value.get(key, ())):
            if id(stack.base) == key and len(by_value.get(key, ())) > 1 and stack.is_in_force:
                _consider(stack.slot, stack.base, len(sys.modules), searched, stack)
    for _, version in versions:
        version.modules_before = None


def reaching_copies(layers: Layers) -> Layers:
    """Those of the layers that are for copies too, and not for their own attribute alone."""
    return tuple([layer for layer in layers if layer.reaches_copies])


def layers_for(stack: Stack, copy: Copy) -> Layers:
    """The layers that a copy should have: those that it came with, and those that reach it.

    No new layer reaches a copy in a spared module, or one that has the same patch on itself.
    """
    if not stack.layers:
        return ()
    module = namespace(copy.slot.owner()).get("__name__")
    is_spared = not copy.is_target and any(module in layer.spared_modules for layer in stack.layers)
    if is_spared:
        for layer in effective(stack.layers)[:1]:
            # The wrappers lie over the replacement. If that calls this copy, and the copy has them
            # too, they run twice. So the copy gets the bare original.
            is_new = layer not in copy.layers
            if is_new and layer.record.verb.replaces and module in layer.code_modules:
                return ()
    above = stack_at(copy.slot)
    present = () if above is None else [layer.record for layer in above.layers]
    return tuple(
        layer
        for layer in stack.layers
        if layer in copy.layers
        or (layer.reaches_copies and not is_spared and layer.record not in present)
    )


def source_of(slot: Slot, value: object, position: "int | None" = None) -> "Stack | None":
    """The stack of which this name holds a copy, if that can be told.

    ``position`` is that of the name's module in ``sys.modules``.
    """
    candidates = []
    for stack in list(by_value.get(id(value), ())):
        copy = stack.copies.get(slot.key)
        if copy is not None and copy.version.value is value and slot.is_same(copy.slot):
            return stack
        version = stack.versions.get(id(value))
        if version is not None and _may_be_copy(slot, stack, version, position):
            candidates.append(stack)
    if len(candidates) > 1:
        # One stack may have built the value, and another have it as its original. The first wins.
        makers = [stack for stack in candidates if stack.versions[id(value)].layers]
        candidates = makers or candidates
    if len({_attribute(stack) for stack in candidates}) > 1:  # not just reloads of one module
        candidates = [stack for stack in candidates if stack.slot.name == slot.name]
        if len({_attribute(stack) for stack in candidates}) > 1:
            return None
    return candidates[-1] if candidates else None


def _consider(
    slot: Slot, value: object, position: int, searched: "set[Stack]", under: "Stack | None" = None
) -> None:
    """Note a holder of a value as a copy, or as unrelated.

    If the value lies under the slot's own patches, ``under`` is their stack.
    """
    with lock:
        if (slot.read() if under is None else under.base) is not value:
            return  # another thread has moved it on since we looked
        if under is None and stack_at(slot) is not None:
            return  # it has patches of its own
        source = source_of(slot, value, position)
        if source is None:
            for stack in by_value.get(id(value), ()):
                if (
                    stack is not under
                    and stack in searched
                    and stack.versions[id(value)].predates_patch
                ):
                    stack.unrelated_holders[slot.key, id(value)] = slot
        elif source in searched and source is not under:
            known = source.copies.get(slot.key)
            if known is None or known.version.value is not value or not slot.is_same(known.slot):
                source.copies[slot.key] = Copy(slot, source.versions[id(value)])


def _may_be_copy(slot: Slot, stack: Stack, version: Version, position: "int | None") -> bool:
    """The rules in this module's docstring."""
    if slot.is_same(stack.slot) or is_shared_by_chance(version.value):
        return False
    if not version.layers:
        siblings = namespace(stack.slot.owner())
        is_sibling = slot.name != stack.slot.name and siblings.get(slot.name) is version.value
        return bool(reaching_copies(stack.layers)) and not is_sibling
    if not version.predates_patch:
        return True
    if slot.is_same(stack.unrelated_holders.get((slot.key, id(version.value)))):
        return False
    is_at_home = namespace(slot.owner()).get("__name__") == defining_module(version.value)
    code = version.value.__code__ if type(version.value) is FunctionType else None
    has_own_name = slot.name in (own_name(version.value), code and code.co_name)
    if is_at_home and has_own_name:
        return False
    verdict = _came_from(stack, slot, version.value)
    if verdict is not None:
        return verdict
    if version.modules_before is not None and (position or 0) < version.modules_before:
        return False
    return slot.name == stack.slot.name or not has_own_name


def _came_from(stack: Stack, slot: Slot, value: object, hops: int = 20) -> "bool | None":
    """Whether the name took the value from this stack, going by source. None if that is silent.

    It follows a chain of re-exports for at most ``hops`` steps.
    """
    with lock:
        from lazypatch._layers.provenance import sources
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
            return _came_from(stack, source, value, hops - 1)
    return None


def _attribute(stack: Stack) -> "tuple[object, str]":
    return namespace(stack.slot.owner()).get("__name__"), stack.slot.name


def _modules_to_search(
    versions: "list[tuple[Stack, Version]]", just_imported: "str | None"
) -> "Iterator[tuple[int, object]]":
    """The modules to search, each with its position in sys.modules."""
    loaded = sys.modules.copy()
    recent = (
        None if just_imported is None else _possible_holders(just_imported, list(loaded), versions)
    )
    for position, (name, module) in enumerate(loaded.items()):
        if (recent is None or name in recent) and is_module(module):
            yield position, module
    present = set(map(id, loaded.values()))
    for key, reference in _seen_modules.copy().items():
        if key not in present:
            yield 0, reference()


def _possible_holders(
    just_imported: str, names: "list[str]", versions: "list[tuple[Stack, Version]]"
) -> "set[str] | None":
    """The modules that can hold these values. None if a value is older, so that any can."""
    if just_imported not in names:
        return None
    # importlib appends a module when it starts, and moves it to the end when it finishes.
    since = set(names[names.index(just_imported) :])
    recent = {"__main__", *since, *_cpython.modules_being_imported()}
    for stack, version in versions:
        registrars = {str(layer.record.registrar) for layer in stack.layers}
        is_old = defining_module(version.value) not in (registrars if version.layers else since)
        if is_old and (version.predates_patch or not version.layers):
            return None
        recent |= registrars
    return recent
