"""Deciding whether a name is the target's own, and so which attribute carries its patches.

``from math import sqrt`` in ``shapes`` gives that module a name, but a patch on ``shapes:sqrt``
should not change ``sqrt`` for everyone. So a patch reaches copies only if its module *owns* the
object: the object is defined in that module or below it, or is listed in its ``__all__``. Any other
name is *borrowed*, and is patched in that one module. The ``aliases`` option overrules this.

If a package owns an object that it only re-exports, the patch goes onto the definition, and the
re-export follows as a copy. That way both spellings share one stack.
"""

import sys

from lazypatch._cpython import BuiltinFunctionType, FunctionType, MethodType, is_module, namespace
from lazypatch._layers.copies import is_shared_by_chance, own_name, reaching_copies, source_of
from lazypatch._layers.stack import Stack, stack_at, under_own_patches
from lazypatch._registry import lock
from lazypatch._slot import ABSENT, Slot, is_class, members
from lazypatch._target import is_within


def slot_for_patch(
    slot: Slot, module_name: str, served: object, aliases: "bool | None"
) -> tuple[Slot, bool]:
    """The slot on which a patch to ``slot`` belongs, and whether the patch reaches copies."""
    if slot.kind != "module" or aliases is False:
        return slot, False
    here = stack_at(slot)
    if here is not None and reaching_copies(here.layers):
        return slot, True
    value = slot.read() if here is None else here.original
    if value is ABSENT:
        value = served
    source = source_of(slot, value)
    original = value if source is None else source.base
    if is_shared_by_chance(original):
        return slot, False
    definition = _declared_definition(original, slot.name)
    if not (aliases or _is_listed(slot) or _is_defined_below(original, slot, module_name)):
        if definition is not None:
            return slot, False  # it is defined elsewhere, so this name is borrowed
        definition = _creator(slot, module_name, original)
        if definition is None:
            return slot, False
    if source is not None and reaching_copies(source.layers) and source.is_in_force:
        return source.slot, True
    if definition is None or definition.owner() is slot.owner():
        return slot, True
    return definition, True


def source_left_behind(slot: Slot) -> "Stack | None":
    """The stack of which this name is a copy, if its module has run again since and moved on."""
    source = None if stack_at(slot) else source_of(slot, slot.read())
    if source is None or not source.module_ran_again or source.is_in_force:
        return None
    return source if reaching_copies(source.layers) else None


def under_patches(slot: Slot, served: object = ABSENT) -> object:
    """The raw value that the attribute would have if there were no patches."""
    stack: Stack | None = stack_at(slot)
    value = slot.read() if stack is None else stack.original
    if value is ABSENT:
        provider = slot.provider()
        if provider is not None:
            return under_patches(Slot(provider, slot.name))
        value = served if stack is None else stack.served
    source = source_of(slot, value) if slot.kind == "module" else None
    if source is None or source.base is value:
        return value
    return under_patches(source.slot) if source.is_in_force else source.base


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
        for candidate in (own_name(value), name):
            if candidate is not None and _holds(Slot(module, candidate), value):
                return Slot(module, candidate)
    return None


def _creator(slot: Slot, module_name: str, value: object) -> "Slot | None":
    """Where an object that does not name its module, such as a dict, was made."""
    with lock:
        from lazypatch._source.reading import tree_of
        from lazypatch._source.syntax import creates
    if creates(tree_of(namespace(slot.owner())), slot.name):
        return slot
    for name, module in sys.modules.copy().items():
        if name != module_name and is_within(name, module_name) and is_module(module):
            candidate = Slot(module, slot.name)
            if _holds(candidate, value) and creates(tree_of(namespace(module)), slot.name):
                return candidate
    return None


def _holds(slot: Slot, value: object) -> bool:
    return under_own_patches(slot) is value
