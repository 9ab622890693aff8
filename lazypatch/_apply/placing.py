"""Putting a patch's layer on the right attribute, and remembering how the target led there."""

import sys

from lazypatch import _watching
from lazypatch._cpython import FunctionType, namespace
from lazypatch._layers import ownership
from lazypatch._layers.change import Change
from lazypatch._layers.layer import new_layer
from lazypatch._layers.stack import Stack
from lazypatch._lookup import traps
from lazypatch._lookup.walk import Walk
from lazypatch._registry import Record, lock
from lazypatch._slot import ABSENT, Slot, hold_weakly
from lazypatch._target import is_within, parse_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The patches whose path runs through a class or an object, which another patch could replace.
_through_objects: "dict[Record, None]" = {}


def place(change: Change, record: Record, payload: object, walk: Walk) -> None:
    """Add the layer for the attribute at which the walk has ended."""
    named = walk.slot
    named.check_writable()
    slot, reaches_copies = ownership.slot_for_patch(
        named, walk.module_name, walk.served, record.aliases
    )
    onto = ownership.source_left_behind(named) if reaches_copies else None
    if onto is not None:
        # The name is a re-export whose defining module has run again, so the two now hold different
        # objects. Each gets the patch: the new definition here, the name through its old stack.
        slot = onto.slot
        current = Slot(sys.modules.get(namespace(slot.owner()).get("__name__", "")), slot.name)
        if current.kind == "module" and current.read() is not ABSENT:
            change.add(new_layer(record, payload, True), current, current, ABSENT)
    served = walk.served if slot is named else ABSENT
    stack = change.add(new_layer(record, payload, reaches_copies), slot, named, served, onto)
    _watch_definition(record, slot)
    if stack is not None and walk.served is not ABSENT and named.kind == "module":
        _reach_lazy_name(change, record, payload, walk, stack)
    record.path_ids, record.applied_in = walk.path_ids, hold_weakly(walk.module)
    with lock:
        if walk.path_ids and record.state != "undone":
            _through_objects[record] = None


def running_through(values: "list[object]") -> "list[Record]":
    """The patches whose path ran through one of these values when they applied."""
    ids = {id(value) for value in values if type(value) is not FunctionType}
    records = list(_through_objects) if ids else ()
    return [record for record in records if not ids.isdisjoint(record.path_ids)]


def forget(record: Record) -> None:
    _through_objects.pop(record, None)


def _reach_lazy_name(
    change: Change, record: Record, payload: object, walk: Walk, stack: Stack
) -> None:
    """Make sure that a lazy name gives the patched value, however its module serves it."""
    named = walk.slot
    cached = traps.put_back(walk.owner, walk.name)
    if stack.slot.key == named.key:
        stack.keep_as_original(cached)
    elif named.read() is ABSENT and traps.fetch(walk.owner, walk.name) is walk.served:
        # The module serves the old value from a table of its own, so the name needs its own layer.
        change.add(new_layer(record, payload, False), named, named, walk.served)
    else:  # it has cached the value, which makes it a copy, or fetches it from the definition
        stack.add_target_copy(named)
        change.pass_on(stack)


def _watch_definition(record: Record, slot: Slot) -> None:
    """If the layer lies on a re-exported name or class, apply again when its own module runs."""
    owner: Any = slot.owner()
    if record.found_in is None or slot.kind == "instance":
        return
    if slot.kind == "class":
        module, path = ownership.declared_module(owner), f"{owner.__qualname__}.{slot.name}"
    else:
        module, path = namespace(owner).get("__name__"), slot.name
    if type(module) is not str or module == record.found_in or module not in sys.modules:
        return
    is_owned = slot.kind == "module" or is_within(module, record.found_in)
    if is_owned and all(map(str.isidentifier, f"{module}.{path}".split("."))):
        record.definition = parse_path(f"{module}:{path}", "target")
        _watching.watch(record, module)
