"""Deciding whether a name is the target's own, and so which stack carries its patches.

``from math import sqrt`` in ``shapes`` gives that module a name, but a patch on ``shapes:sqrt``
should not change ``sqrt`` for everyone. So a patch reaches copies only if its module *owns* the
object: the object is defined in that module or below it, or is listed in its ``__all__``. Any other
name is *borrowed*, and is patched in that one module. The ``aliases`` option overrules this.

A patch that reaches all copies goes onto the top of the name's tree, which is the definition where
that can be found. That way all spellings of a re-export share one stack.
"""

import sys

from lazypatch._cpython import BuiltinFunctionType, FunctionType, MethodType, is_module, namespace
from lazypatch._layers import copies
from lazypatch._layers.change import Change
from lazypatch._layers.layer import own_name
from lazypatch._layers.stack import Stack, effective, stack_at, under_own_patches
from lazypatch._layers.versions import is_shared_by_chance
from lazypatch._registry import lock
from lazypatch._slot import ABSENT, Slot, is_class, members
from lazypatch._target import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lazypatch._layers.layer import Reach
    from lazypatch._registry import Aliases


def stack_for_patch(
    change: Change, named: Stack, module_name: str, aliases: "Aliases"
) -> "tuple[Stack, Reach]":
    """The stack on which a patch that spells ``named`` belongs, and whom it is for.

    If that is another stack, ``named`` is now in its tree.
    """
    slot, top = named.slot, named.top
    if slot.kind != "module" or top.slot.kind != "module" or aliases is False:
        return named, "namesakes" if aliases == "name" and slot.has_copies else "own name"
    original, definition = top.base, None
    if is_shared_by_chance(original):  # only the copies of its patched values can be known
        is_owned = aliases or _is_listed(slot) or is_within(str(top.module_name), module_name)
    elif top is named and named.reaches_copies:
        is_owned = True
    else:
        definition = _declared_definition(original, top.slot.name)
        is_owned = aliases or _is_listed(slot) or _is_defined_below(original, slot, module_name)
        if not is_owned and definition is None:
            definition = _creator(slot, module_name, original)
            is_owned = definition is not None
    if not is_owned:
        return named, "own name"
    is_elsewhere = definition is not None and definition.owner() is not top.slot.owner()
    if definition is not None and is_elsewhere and not top.reaches_copies:
        root = change.stack_for(definition).top
    else:
        root = top
    if aliases == "name" and root.slot.name != slot.name:
        # The definition calls the object something else, and is no concern of this patch.
        namesakes = [stack for stack in named.lineage() if stack.slot.name == slot.name]
        return change.use(namesakes[-1]), "namesakes"
    if root is not named and root.slot.owner() is slot.owner():
        return named, "own name"  # a second name that was bound after an early patch on the first
    with lock:
        if top.source is None and root.top is not top:
            copies.attach(top, root)
    return change.use(root), "namesakes" if aliases == "name" else "all copies"


def under_patches(slot: Slot, served: object = ABSENT) -> object:
    """The raw value that the attribute would have if there were no patches."""
    stack = stack_at(slot)
    value = slot.read() if stack is None else stack.original
    if value is ABSENT:
        provider = slot.provider()
        if provider is not None:
            return under_patches(Slot(provider, slot.name))
        value = served if stack is None or stack.served is ABSENT else stack.served
    if not slot.has_copies:
        return value
    source = copies.source_of(slot, value) if stack is None else stack.source
    return value if source is None else source.top.base


def before_patch(slot: Slot, served: object, serial: int) -> object:
    """The raw value as the patches before this one have left it, or ABSENT if that is how it is.

    Where later patches are on it, this is the last earlier replacement, or else the original.
    """
    if serial == 0:
        return under_patches(slot, served)
    stack = stack_at(slot)
    value = served if slot.read() is ABSENT else slot.read()
    source = copies.source_of(slot, value) if stack is None else stack.source
    if stack is not None:
        levels = [stack.layers, stack.taken]
    else:
        levels = [() if source is None else source.layers_in(value)]
    levels += (above.taken for above in (source.lineage() if source else ()))
    if all(layer.record.serial < serial for layers in levels for layer in layers):
        return ABSENT
    for layers in levels:
        earlier = effective(tuple(layer for layer in layers if layer.record.serial < serial))
        if earlier and earlier[0].record.verb.replaces:
            return earlier[0].payload
    return under_patches(slot, served)


def declared_module(value: object) -> "str | None":
    """``value.__module__`` if the value itself, and not its class, says where it belongs."""
    name: object
    if type(value) is MethodType:
        value = value.__func__
    if issubclass(type(value), (FunctionType, BuiltinFunctionType)):
        name = value.__module__
    else:
        name = members(value).get("__module__")
        if name is None and is_class(value):
            name = vars(type)["__module__"].__get__(value)
    return name if type(name) is str else None


def _is_listed(slot: Slot) -> bool:
    listed = namespace(slot.owner()).get("__all__")
    return isinstance(listed, (list, tuple, set, frozenset)) and slot.name in listed


def _is_defined_below(value: object, slot: Slot, module_name: str) -> bool:
    declared = declared_module(value)
    names = (module_name, str(namespace(slot.owner()).get("__name__")))
    return declared is not None and any(is_within(declared, name) for name in names)


def _declared_definition(value: object, name: str) -> "Slot | None":
    """The name for the value in the module that its ``__module__`` points to."""
    module = sys.modules.get(declared_module(value) or "")
    if is_module(module):
        for candidate in (name, own_name(value)):
            if candidate is not None and _holds(Slot(module, candidate), value):
                return Slot(module, candidate)
    return None


def _creator(slot: Slot, module_name: str, value: object) -> "Slot | None":
    """Where an object that does not name its module, such as a dict, was made."""
    from lazypatch._source.origins import creates

    if creates(namespace(slot.owner()), slot.name):
        return slot
    for name, module in sys.modules.copy().items():
        if name != module_name and is_within(name, module_name) and is_module(module):
            candidate = Slot(module, slot.name)
            if _holds(candidate, value) and creates(namespace(module), slot.name):
                return candidate
    return None


def _holds(slot: Slot, value: object) -> bool:
    return under_own_patches(slot) is value
