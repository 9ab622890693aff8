"""Putting a patch's layer on the right attribute, and remembering how the target led there."""

import sys

from lazypatch import _watching
from lazypatch._cpython import namespace
from lazypatch._layers import ownership
from lazypatch._layers.change import Change
from lazypatch._layers.layer import new_layer
from lazypatch._lookup import traps
from lazypatch._lookup.walk import Walk
from lazypatch._registry import Record, lock
from lazypatch._slot import ABSENT, Slot, hold_weakly
from lazypatch._target import is_within, parse_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The patches whose path runs through a class or an object, which another patch could replace. They
# are listed under the id of each.
_through_objects: "dict[int, dict[Record, None]]" = {}


def place(change: Change, record: Record, payload: object, walk: Walk) -> None:
    """Add the layer for the attribute at which the walk has ended."""
    walk.slot.check_writable()
    while not _try_to_place(change, record, payload, walk):
        pass  # other code has overwritten an attribute while its layer was being built
    with lock:
        forget(record)
        record.path_ids, record.applied_in = walk.path_ids, hold_weakly(walk.module)
        for key in walk.path_ids if record.state != "undone" else ():
            _through_objects.setdefault(key, {})[record] = None


def running_through(values: "list[object]") -> "list[Record]":
    """The patches whose path ran through one of these values when they applied."""
    with lock:
        found = {record for value in values for record in _through_objects.get(id(value), ())}
    return sorted(found, key=lambda record: record.serial)


def forget(record: Record) -> None:
    with lock:
        for key in record.path_ids:
            _through_objects.get(key, {}).pop(record, None)
            if not _through_objects.get(key, True):
                del _through_objects[key]


def _try_to_place(change: Change, record: Record, payload: object, walk: Walk) -> bool:
    is_lazy = walk.served is not ABSENT and walk.slot.kind == "module"
    named = change.stack_for(walk.slot, walk.served)
    main, reach = ownership.stack_for_patch(change, named, walk.module_name, record.aliases)
    if main is not named:
        named.is_target, named.source_revision = True, -1
    is_left_behind = main is not named and not main.is_in_force
    if is_left_behind and main.module_ran_again:
        # The name is a re-export whose defining module has run again, so the two now hold different
        # objects. Each gets the patch: the new definition here, the name through its old tree.
        current = Slot(sys.modules.get(str(main.module_name)), main.slot.name)
        if current.kind == "module" and current.read() is not ABSENT:
            if not change.add(new_layer(record, payload, reach), change.stack_for(current)):
                return False
    if not change.add(new_layer(record, payload, reach), main, is_left_behind):
        return False
    _watch_definition(record, main.slot)
    if is_lazy:
        with lock:
            named.keep_cached(traps.put_back(walk.owner, walk.name))
    if main is named:
        return True
    if is_lazy and walk.slot.read() is ABSENT:
        if traps.fetch(walk.owner, walk.name) is not walk.served:
            return True  # the module fetches the name from the definition each time
    # This second layer makes sure of the name that the patch spells; see effective() in `stack`.
    return change.add(new_layer(record, payload, "own name"), named)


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
