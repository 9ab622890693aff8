"""Putting a patch's layer on the right attribute, and remembering how the target led there."""

import sys

from lazypatch import _watching
from lazypatch._cpython import FunctionType, namespace
from lazypatch._errors import Refusal
from lazypatch._layers import ownership
from lazypatch._layers.change import Change
from lazypatch._layers.descriptors import function_behind, function_inside, open_up
from lazypatch._layers.layer import new_layer
from lazypatch._layers.stack import Stack, under_own_patches
from lazypatch._lookup import traps
from lazypatch._lookup.walk import Walk
from lazypatch._registry import Record, lock
from lazypatch._slot import ABSENT, Slot, hold_weakly, is_placeholder, members
from lazypatch._target import is_within, parse_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The patches whose path runs through a class or an object, which another patch could replace. They
# are listed under the id of each.
_through_objects: "dict[int, dict[Record, None]]" = {}


def place(change: Change, record: Record, payload: object, walk: Walk) -> None:
    """Add the layer for the attribute at which the walk has ended."""
    raw = ownership.under_patches(walk.slot, walk.served) if record.in_place else ABSENT
    if raw is ABSENT or is_placeholder(raw):  # there is no function to keep, and nobody holds one
        walk.slot.check_writable()
        needs_name = True
    else:
        _place_in_body(change, record, payload, walk.slot, raw)
        needs_name = type(function_inside(raw)) is FunctionType
    while needs_name and not _try_to_place(change, record, payload, walk):
        pass  # other code has overwritten an attribute while its layer was being built
    with lock:
        forget(record)
        record.path_ids, record.applied_in = walk.path_ids, hold_weakly(walk.module)
        for key in walk.path_ids if record.state != "undone" else ():
            _through_objects.setdefault(key, {})[record] = None


def latest_stacks(record: Record) -> "tuple[Stack, ...]":
    """Where the patch has last applied: its main stack, and its function's body if it has one."""
    bodies = [stack for stack in record.stacks[-2:-1] if stack.slot.kind == "body"]
    return (*bodies, *record.stacks[-1:])


def stacks_at(walk: Walk, record: Record) -> "list[Stack]":
    """Those of the patch's stacks that are in force at the end of the walk."""
    function = function_behind(walk.slot.read(), walk.name) if walk.status == "found" else None
    return [
        stack
        for stack in record.stacks
        if stack.is_in_force and any(stack.slot.owner() is each for each in (walk.owner, function))
    ]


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


def _place_in_body(change: Change, record: Record, payload: object, slot: Slot, raw: "Any") -> None:
    from lazypatch._layers.body import Body

    if under_own_patches(slot) is ABSENT and (base := slot.provider()) is not None:
        raise Refusal(
            f"it is inherited, and in_place=True would change it for all who inherit it; if that "
            f"is meant, write '{base.__module__}:{base.__qualname__}.{slot.name}'"
        )
    function = function_behind(raw, slot.name)
    if function is None:
        inside = [name for name, each in members(raw).items() if type(each) is FunctionType]
        example = "__wrapped__" if "__wrapped__" in inside else next(iter(inside), "")
        hint = f"name a function in it, such as {example}, or " if example else ""
        raise Refusal(
            f"in_place=True needs a function that is written in Python, and this is a "
            f"{type(function_inside(raw)).__name__}; {hint}leave in_place out"
        )
    body = Body(function, takes_self=open_up(raw, slot)[2])
    while not change.add(
        new_layer(record, payload, "own name"), change.stack_for(body, body.clone)
    ):
        pass


def _try_to_place(change: Change, record: Record, payload: object, walk: Walk) -> bool:
    is_lazy = walk.served is not ABSENT and walk.slot.kind == "module"
    named = change.stack_for(walk.slot, walk.served)
    aliases = True if record.in_place else record.aliases
    main, reach = ownership.stack_for_patch(change, named, walk.module_name, aliases)
    if main is not named:
        named.is_target, named.source_revision = True, -1
    if main is not named and main.module_ran_again:
        # The name is a re-export whose defining module has run again, so the two now hold different
        # objects. Each gets the patch: the new definition here, the name through its old tree.
        current = Slot(sys.modules.get(str(main.module_name)), main.slot.name)
        if current.kind == "module" and current.read() is not ABSENT:
            if record.in_place:
                _place_in_body(change, record, payload, current, ownership.under_patches(current))
            if not change.add(new_layer(record, payload, reach), change.stack_for(current)):
                return False
    is_left_behind = main is not named and not main.is_in_force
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
    if record.found_in is None or not slot.has_copies:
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
