"""Deciding whether a name is the target's own, and so which stack carries its patches.

``from math import sqrt`` in ``shapes`` gives that module a name, but a patch on ``shapes:sqrt``
should not change ``sqrt`` for everyone. So a patch reaches copies only if its module *owns* the
object: the object is defined in that module or below it, or is listed in its ``__all__``. Any other
name is *borrowed*, and is patched in that one module. The ``aliases`` option overrules this.

A patch that reaches all copies goes onto the top of the name's tree, which is the definition where
that can be found. That way all spellings of a re-export share one stack.
"""

import sys

from lazypatch import _source
from lazypatch._cpython import FunctionType, is_module, namespace
from lazypatch._hints import Iterator
from lazypatch._raw import ABSENT, declared_module, own_name, unwrapped
from lazypatch._registry import lock
from lazypatch._slots import ClassSlot, ModuleSlot, Slot, copies
from lazypatch._slots.change import Change
from lazypatch._slots.stack import (
    Reach,
    Stack,
    effective,
    is_shared_by_chance,
    stack_at,
    under_own_patches,
)
from lazypatch._target import is_within


def stack_for_patch(
    change: Change, named: Stack, module_name: str, aliases: object
) -> "tuple[Stack, Reach]":
    """The stack on which a patch that spells ``named`` belongs, and whom it is for.

    If that is another stack, ``named`` is now in its tree.
    """
    with lock:  # another thread may be giving the name a parent, and so a patched base
        top = named.top
        slot, original = named.slot, top.base
    if aliases is False or None in (named.module_name, top.module_name):  # no module to own it
        return named, named.reach_alone(aliases)
    definition = None
    if is_shared_by_chance(original):
        definition = None if aliases == "name" else _first_to_have(top.slot, original)
        home = namespace(definition.owner()).get("__name__") if definition else top.module_name
        is_owned = aliases or _is_listed(slot) or is_within(str(home), module_name)
    elif top is named and (named.reaches_copies or _is_home_of(original, named)):
        return named, "same name" if aliases == "name" else "all copies"
    else:
        definition = _declared_definition(original, top.slot, goes_by_name=aliases == "name")
        is_owned = aliases or _is_listed(slot) or _is_defined_below(original, slot, module_name)
        # A package may list an object that one of its modules makes, and that does not say so.
        may_lie_below = declared_module(original) is None and "__path__" in namespace(slot.owner())
        if not is_owned or (may_lie_below and not aliases):
            creator = _creator(slot, module_name, original, needs_def=definition is not None)
            definition, is_owned = definition or creator, is_owned or creator is not None
    if not is_owned:
        return named, "own name"
    is_elsewhere = definition is not None and definition.owner() is not top.slot.owner()
    if definition is not None and is_elsewhere and not top.reaches_copies:
        root = change.stack_for(definition).top
    else:
        root = top
    if aliases == "name" and root.slot.name != slot.name:
        # The definition calls the object something else, and is no concern of this patch.
        alike = [stack for stack in named.lineage() if stack.slot.name == slot.name]
        return change.use(alike[-1]), "same name"
    if root is not named and root.slot.owner() is slot.owner():
        return named, "own name"  # a second name that was bound after an early patch on the first
    with lock:
        if top.parent is None and root.top is not top:
            copies.attach(top, root)
    return change.use(root), "same name" if aliases == "name" else "all copies"


def under_patches(slot: Slot, served: object = ABSENT) -> object:
    """The raw value that the attribute would have if there were no patches."""
    stack = stack_at(slot)
    value = slot.read() if stack is None else stack.original
    if value is ABSENT:
        provider = slot.provider()
        if provider is not None:
            return under_patches(ClassSlot(provider, slot.name))
        value = served if stack is None or stack.served is ABSENT else stack.served
    parent = copies.parent_of(slot, value) if stack is None else stack.parent
    return value if parent is None else parent.top.base


def before_patch(slot: Slot, served: object, serial: int) -> object:
    """The raw value as the patches before this one have left it, or ABSENT if that is how it is.

    Where later patches are on it, this is the last earlier replacement, or else the original.
    """
    if serial == 0:
        return under_patches(slot, served)
    stack = stack_at(slot)
    value = served if slot.read() is ABSENT else slot.read()
    parent = copies.parent_of(slot, value) if stack is None else stack.parent
    if stack is not None:
        levels = [stack.layers, stack.taken]
    else:
        levels = [() if parent is None else parent.layers_in(value)]
    levels += (above.taken for above in (parent.lineage() if parent else ()))
    if all(layer.record.serial < serial for layers in levels for layer in layers):
        return ABSENT
    for layers in levels:
        earlier = effective(tuple(layer for layer in layers if layer.record.serial < serial))
        if earlier and earlier[0].hides_below:
            return earlier[0].payload
    return under_patches(slot, served)


def _is_home_of(value: object, stack: Stack) -> bool:
    """The plain case: the value says that it belongs to this very module."""
    module = declared_module(value)
    return module == stack.module_name and sys.modules.get(str(module)) is stack.slot.owner()


def _is_listed(slot: Slot) -> bool:
    listed = namespace(slot.owner()).get("__all__")
    return isinstance(listed, (list, tuple, set, frozenset)) and slot.name in listed


def _is_defined_below(value: object, slot: Slot, module_name: str) -> bool:
    declared = declared_module(value)
    names = (module_name, str(namespace(slot.owner()).get("__name__")))
    return declared is not None and any(is_within(declared, name) for name in names)


def _declared_definition(value: object, copy: Slot, goes_by_name: bool) -> "Slot | None":
    """The name for the value in the module that its ``__module__`` points to."""
    module = sys.modules.get(declared_module(value) or "")
    if is_module(module):
        origins = {} if goes_by_name else copies.origins_at(module, [copy], value)
        for candidate in (*origins.get((copy.key, id(module)), ()), copy.name, own_name(value)):
            if candidate is not None and _holds(ModuleSlot(module, candidate), value):
                return ModuleSlot(module, candidate)
    return None


def _first_to_have(slot: Slot, value: object) -> "Slot | None":
    """The name at the far end of the imports by which this one has got a number or a string."""
    if value is ABSENT or is_module(value) or _is_plainly_assigned(slot):
        return None
    from lazypatch._slots.origins import chain_of_imports

    return next((each for each in chain_of_imports(slot)[::-1] if _holds(each, value)), None)


def _is_plainly_assigned(slot: Slot) -> bool:
    """This spares most modules from being parsed."""
    text, name = b"\n" + (_source.file_of(namespace(slot.owner())) or b""), slot.name.encode()
    return text == b"\n" or b"\n" + name + b" = " in text or b"\n" + name + b": " in text


def _creator(slot: Slot, module_name: str, value: object, needs_def: bool) -> "Slot | None":
    """Where in this module, or below it, the source makes the object.

    A dict does not name its module. And pandas or trio give each public function the ``__module__``
    from which users import it. Only a ``def`` or ``class`` outweighs that claim, since in
    ``f = load("f")`` the call may well return another module's function.
    """
    function = unwrapped(value)[-1]
    for each in _holders_within(slot, module_name, value):
        if type(function) is FunctionType and function.__globals__ is namespace(each.owner()):
            return each
        if not needs_def or _has_def(each):
            from lazypatch._slots.origins import creates

            if creates(namespace(each.owner()), each.name):
                return each
    return None


def _holders_within(slot: Slot, module_name: str, value: object) -> "Iterator[Slot]":
    yield slot
    for name, module in sys.modules.copy().items() if "__path__" in namespace(slot.owner()) else ():
        if name != module_name and is_within(name, module_name) and is_module(module):
            if _holds(below := ModuleSlot(module, slot.name), value):
                yield below


def _has_def(slot: Slot) -> bool:
    """This spares nearly every module that has borrowed a name from being parsed."""
    text, name = _source.file_of(namespace(slot.owner())) or b"", slot.name.encode()
    return any(b"%s %s%c" % (w, name, end) in text for w in (b"def", b"class") for end in b"(:[")


def _holds(slot: Slot, value: object) -> bool:
    with lock:  # or a patch that another thread is storing would pass for the original
        return under_own_patches(slot) is value
