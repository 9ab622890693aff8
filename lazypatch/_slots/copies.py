"""Who is a copy of whom.

A name that holds a value of interest is given its parent once, by the first of these that fits:

1. The value is a replacement, and the name took it from a patched name. ``provenance`` decides
   that, since the name could also have it from the replacement's own module.
2. A patch has made the value, so the name can only have it from that patch's stack.
3. The value is the base of a stack whose layers are for copies. One exception: if that stack's
   module has the object under a second name too (``g = f``), then ``g`` is a target of its own.
   A copy then belongs to the one that its module's text imports, or else to the one with its name.
   If neither tells, it belongs to the one that is patched first.

Unrelated names can hold the same number or string by chance. So such a name gets a parent only if
its module's text imports it from there, directly or through other modules.

With ``aliases="name"``, a stack anywhere in a tree takes the holders that have its name, and no
others.

No circle can form. By the first two rules a new stack is attached to an old one. By the third, a
stack is attached only to one that is not below it.
"""

from lazypatch._hints import Collection, TypeAlias
from lazypatch._raw import ABSENT, defining_module
from lazypatch._registry import lock
from lazypatch._slots import Slot, search, slot_of, versions
from lazypatch._slots.stack import (
    Stack,
    Version,
    by_base,
    by_slot,
    is_shared_by_chance,
    new_stack,
    stack_at,
    under_own_patches,
)

# By the key of a name and the id of a module: the names there from which its text imports it.
Origins: TypeAlias = "dict[tuple[tuple[int, str], int], list[str]]"


def parent_of(slot: Slot, value: object) -> "Stack | None":
    """The stack from which a name that has no stack yet has taken this value."""
    if id(value) not in versions.by_value and id(value) not in by_base:
        return None
    return _parents([slot], value)[slot]


def attach(copy: Stack, parent: Stack) -> None:
    """Call under the lock."""
    copy.attach(parent, parent.layers_in(copy.base))


def attach_holders(
    stacks: "Collection[Stack]", just_imported: "str | None" = None, is_thorough: bool = False
) -> bool:
    """Find the names that hold an outdated value of these stacks, and attach each to its parent.

    Holders of a stack's present value can wait until that changes, unless ``is_thorough``.
    ``just_imported`` names a module that has just run for the first time. Returns whether any
    holder was attached.
    """
    with lock:
        outdated = list(
            (stack, version)
            for stack in stacks
            for version in stack.versions.values()
            if is_thorough or not (version.value is stack.installed and stack.is_in_force)
            if not versions.has_no_holder(version)
        )
        # What each stack has held, and no longer does.
        former = [(stack, version.value) for stack, version in outdated]
        former += list(
            (stack, stack.base)
            for stack in stacks
            if stack.seeks_copies or (is_thorough and stack.has_in_place)
        )
        just_stored = dict(
            (key, version.value)
            for stack in stacks
            for key, version in stack.versions.items()
            if key in versions.unrelated and versions.unrelated[key].is_new
        )
    told: list[tuple[Stack, object]] = []
    untold: list[tuple[Stack, object]] = []
    for stack, value in former:
        (told if stack.is_told_by(value) else untold).append((stack, value))
    wanted = {id(value): value for _, value in told}
    # If all the values come from the new module, then only those that have run since can hold them.
    recent = set() if just_imported is None else search.names_since_start_of(just_imported)
    if recent and recent >= _homes(told):
        modules = search.running_modules(*map(str, recent))
        has_attached = _attach_found(search.holders(wanted, modules), wanted)
    else:
        has_attached = _attach_everywhere(wanted, just_stored)
    for key in just_stored.keys() & versions.unrelated.keys():
        versions.unrelated[key].is_new = False
    has_attached |= _attach_by_name(untold)
    has_attached |= _attach_importers(untold, recent)
    return _attach_in_new_classes([version for _, version in outdated]) or has_attached


def _homes(former: "list[tuple[Stack, object]]") -> "set[object]":
    homes = {stack.module_name for stack, _ in former}
    return homes | {defining_module(value) for stack, value in former if value is stack.base}


def attach_latecomers(stacks: "Collection[Stack]", since: search.Moment) -> bool:
    """Another thread's import may have copied a copy after the search, and before its update."""
    with lock:
        values = {key: each.value for stack in stacks for key, each in stack.versions.items()}
        values.update((id(stack.base), stack.base) for stack in stacks if stack.seeks_copies)
        for stack in stacks:
            values.pop(id(stack.installed), None)
    values = {key: each for key, each in values.items() if not is_shared_by_chance(each)}
    found = search.holders(values, since.modules_since() or search.all_modules())
    return _attach_found(found, {key: values[key] for key in found})


def _attach_by_name(former: "list[tuple[Stack, object]]") -> bool:
    """For ``aliases="name"`` on a method or on plain data, go by the name first.

    Plain data is a copy only if its module has tried to import it. That includes the None which
    ``except ImportError`` has left for a name that did not exist.
    """
    by_name: dict[str, list[tuple[Stack, object]]] = {}
    for stack, value in former:
        if any(layer.reaches_by_name for layer in stack.layers_in(value) or stack.layers):
            by_name.setdefault(stack.slot.name, []).append((stack, value))
    has_attached = False
    for slot in search.names_among(by_name, search.all_modules()) if by_name else ():
        for stack, value in by_name[slot.name]:
            held = None if value is ABSENT else value
            if slot.read() is held and _has_no_stack(slot):
                from lazypatch._slots.origins import imports

                if not is_shared_by_chance(held) or imports(slot.owner(), slot.name):
                    has_attached |= _attach_new({slot: stack}, held)
    return has_attached


def _attach_importers(former: "list[tuple[Stack, object]]", recent: "set[object]") -> bool:
    """For plain data. ``recent`` are the modules that have run since a new one began, if any."""
    former = [(each, value) for each, value in former if each.module_name and value is not ABSENT]
    is_all_new = recent >= {stack.module_name for stack, _ in former}
    modules = search.running_modules(*map(str, recent))
    values = {id(value): value for _, value in former}
    found = (
        search.holders(values, modules if is_all_new else search.all_modules()) if values else {}
    )
    names = {stack.slot.name for stack, _ in former}
    has_attached = False
    for key, slots in found.items():
        for slot in (each for each in slots if _has_no_stack(each) and _may_import(each, names)):
            if (parent := _imported_from(slot, values[key])) is not None:
                has_attached |= _attach_new({slot: parent}, values[key])
    return has_attached


def _may_import(slot: Slot, names: "set[str]") -> bool:
    """Thousands of names hold None or 0. This spares nearly all their files from being parsed."""
    if slot.name in names or slot.name.startswith("__"):
        return slot.name in names
    from lazypatch._slots.origins import renames

    return not names.isdisjoint(renames(slot.owner()).get(slot.name, ()))


def _imported_from(slot: Slot, value: object) -> "Stack | None":
    from lazypatch._slots.origins import chain_of_imports

    for origin in chain_of_imports(slot):
        stacks = [each for each in by_slot.get(origin.key, ()) if origin.is_same(each.slot)]
        for stack in (each for newest in reversed(stacks) for each in newest.lineage()):
            if id(value) in stack.versions or (stack.base is value and stack.reaches_copies):
                return stack
    return None


def _attach_new(parents: "dict[Slot, Stack | None]", value: object) -> bool:
    """False if another thread has been quicker with all these holders, or has moved them on."""
    has_attached = False
    with lock:
        for slot, parent in parents.items():
            has_attached |= _attach_if_unchanged(slot, value, parent)
    return has_attached


def _attach_if_unchanged(slot: Slot, value: object, parent: "Stack | None") -> bool:
    if parent is None or not (parent.is_listed and _has_no_stack(slot)):
        return False
    copy = new_stack(slot)
    if copy.original is value:
        copy.enlist()
        copy.attach(parent, parent.layers_in(value))
    return copy.is_listed


def _attach_everywhere(wanted: "dict[int, object]", just_stored: "dict[int, object]") -> bool:
    """The same pass shows who held the replacements that have just been stored."""
    sought = {**just_stored, **wanted}
    found = search.holders(sought, search.all_modules()) if sought else {}
    for key, value in just_stored.items():
        versions.note_unrelated(found.get(key, []), value)
    return _attach_found(found, wanted)


def _attach_in_new_classes(outdated: "list[Version]") -> bool:
    """A class body can copy a wrapper too, as in ``old_init = Base.__init__``. Undo restores that.

    There are too many classes to search them all, so this looks only in the modules that have run
    since a wrapper was made. It also finds their names for a wrapper that was made for a class.
    """
    made = {id(version.value): version.value for version in outdated if version.made_at}
    moments = [version.made_at for version in outdated if version.made_at]
    if not moments:
        return False
    modules = min(moments, key=lambda moment: moment.number).modules_since() or search.all_modules()
    found = search.holders(made, modules)
    for key, slots in search.class_holders(made, search.classes_in(modules)).items():
        found.setdefault(key, []).extend(slots)
    return _attach_found(found, {key: made[key] for key in found})


def _attach_found(found: "dict[int, list[Slot]]", values: "dict[int, object]") -> bool:
    has_attached = False
    for key, value in values.items():
        slots = list(filter(_has_no_stack, found.get(key, ())))
        has_attached |= _attach_all(slots, value)
    return has_attached


def _has_no_stack(slot: Slot) -> bool:
    return slot.key not in by_slot or stack_at(slot) is None


def _attach_all(slots: "list[Slot]", value: object) -> bool:
    patched = [stack for stack in list(by_base.get(id(value), ())) if not stack.reaches_copies]
    has_attached = bool(slots) and _attach_new(_parents(slots, value), value)
    if patched:
        loose = [stack.slot for stack in patched if stack.parent is None]
        origins = _origins(slots + loose, value) if loose else {}
        with lock:
            has_attached |= _attach_patched(patched, value, origins)
    return has_attached


def _attach_patched(patched: "list[Stack]", value: object, origins: "Origins") -> bool:
    """The pass cannot see a copy that lies under patches of its own, since it holds their value."""
    candidates, has_attached = _Candidates(value, origins), False
    for stack in (each for each in patched if each.is_listed and each.base is value):
        parent = candidates.parent_for(stack.slot, stack.parent, but=stack)
        if parent is not stack.parent and parent and not stack.reaches_copies:
            attach(stack, parent)
            has_attached = True
    return has_attached


def _parents(slots: "list[Slot]", value: object) -> "dict[Slot, Stack | None]":
    """The rules in this module's docstring, for several holders of one value."""
    if is_shared_by_chance(value):
        stacks = [*versions.by_value.get(id(value), ()), *by_base.get(id(value), ())]
        names = {stack.slot.name for stack in stacks if stack.layers}
        return {
            slot: slot.copied_from(
                lambda each: _imported_from(each, value) if _may_import(each, names) else None, None
            )
            for slot in slots
        }
    origins = _origins(slots, value)
    with lock:
        candidates = _Candidates(value, origins)
        unrelated = versions.unrelated.get(id(value))
        maker = versions.maker_of(value)
    if unrelated is not None:  # it is a replacement
        from lazypatch._slots.provenance import Inquiry

        inquiry = Inquiry(value, unrelated)

    def imported(slot: Slot) -> "Stack | None":
        known = None if unrelated is None else inquiry.parent_of(slot)
        return candidates.parent_for(slot, known or maker)

    return {slot: slot.copied_from(imported, maker) for slot in slots}


def _origins(slots: "list[Slot]", value: object) -> "Origins":
    """In each module that has a stack for the copies of this value."""
    origins: Origins = {}
    for stack in list(by_base.get(id(value), ())):
        if stack.reaches_copies or stack.has_in_place:
            origins |= origins_at(stack.slot.owner(), slots, value)
    return origins


def origins_at(home: object, slots: "list[Slot]", value: object) -> "Origins":
    """Empty unless that module has two names for the value. Only then are any files read.

    Parsing all the modules that import sympy's ``Eq`` takes a second. So a holder with one of the
    two names is taken at its word, unless some holder has that name from another. For that, the
    caller passes either a single slot, or all the holders that have no stack.
    """
    stacks = list(by_base.get(id(value), ()))
    patched = [stack.slot.name for stack in stacks if stack.slot.owner() is home]
    names = {*patched, *search.names_for(value, home)}
    if len(names) < 2 or not (away := [slot for slot in slots if slot.owner() is not home]):
        return {}
    from lazypatch._slots.origins import is_renamed, origins_in

    for stack in stacks:  # the list grows by the copies that hold a patch's value by now
        stacks += [copy for copy in list(stack.copies) if copy.base is not value]
    holders = away + [stack.slot for stack in stacks if stack.slot.owner() is not home]
    if len(away) > 1 and not any(is_renamed(each) for each in holders if each.name in names):
        away = [slot for slot in away if slot.name not in names]
    return {(slot.key, id(home)): origins_in(home, slot) for slot in away}


class _Candidates:
    """The stacks that have a value as their base, and layers for its copies."""

    def __init__(self, value: object, origins: "Origins") -> None:
        self._value, self._origins = value, origins
        self._stacks: list[Stack] = []
        # A name with no known parent holds the object itself, and not as another's replacement.
        self._of_the_object: list[Stack] = []
        for stack in () if is_shared_by_chance(value) else by_base.get(id(value), ()):
            if stack.reaches_copies or stack.reaches_by_name or stack.has_in_place:
                self._stacks.append(stack)
                if stack.top.base is value:
                    self._of_the_object.append(stack)

    def parent_for(
        self, slot: Slot, known: "Stack | None", but: "Stack | None" = None
    ) -> "Stack | None":
        """``known`` is the parent by the first two rules. None below ``but`` is chosen."""
        stacks = self._of_the_object
        if known is not None:
            if known.slot.name == slot.name:
                return known
            stacks = [s for s in self._stacks if s.reaches_by_name and s.top is known.top]
        if but is not None:
            stacks = [stack for stack in stacks if but not in stack.lineage()]
        for stack in stacks:
            if stack.slot.name == slot.name and self._takes_by_name(stack, slot):
                return stack
        for stack in stacks if known is None else ():
            if (stack.reaches_copies or stack.has_in_place) and self._may_copy(slot, stack.slot):
                return stack
        return known

    def _takes_by_name(self, stack: Stack, slot: Slot) -> bool:
        top = stack.top.slot
        if top.name != slot.name and top.owner() is slot.owner():
            return False  # it would make `g` of `g = f` a copy of `f`
        return stack.reaches_by_name or not self._origins or self._may_copy(slot, stack.slot)

    def _may_copy(self, slot: Slot, target: Slot) -> bool:
        """False if it stands for another name that the target's module has for the value."""
        home = target.owner()
        for names in (self._origins.get((slot.key, id(home)), ()), [slot.name]):
            if held := [e for e in names if under_own_patches(slot_of(home, e)) is self._value]:
                return target.name in held
        return True
