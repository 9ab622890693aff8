"""Edits and diffs of a module that has run, and their undo. Only function bodies can follow."""

import sys

from lazypatch import _watching
from lazypatch._apply import edits
from lazypatch._apply.edits import Edited, Running
from lazypatch._apply.outcome import Outcome
from lazypatch._changes import FileChange
from lazypatch._cpython import FunctionType, is_module, namespace, rename_file
from lazypatch._errors import Refusal
from lazypatch._layers.descriptors import function_inside
from lazypatch._layers.ownership import declared_module, under_patches
from lazypatch._lookup.walk import Walk
from lazypatch._registry import Record
from lazypatch._slot import is_class
from lazypatch._source import reading, showing
from lazypatch._source.revision import Misfit
from lazypatch._source.swapping import Swap, differ_outside_bodies

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from types import CodeType

_NOT_ONLY_BODIES = "the change is not only to the bodies of functions"


def apply(record: Record, walk: Walk, outcome: Outcome) -> bool:
    """False if the patch is still due, because no text defines its target."""
    name, change = walk.module_name, record.payload
    if isinstance(change, FileChange) and not change.diff.is_registered:
        return True  # it gets its turn when the rest of the diff is there
    if isinstance(change, FileChange) and (walk.status != "found" or name != change.module):
        edits.check_diff_of(record, outcome)
        return True
    while record.is_due and edits.is_for(record, name):
        try:
            if _put_in(record, name, walk.module):
                break
        except Misfit as misfit:
            outcome.fail(misfit.record, misfit.cause)
    return not record.is_due


def elsewhere(record: Record, walk: Walk) -> Refusal:
    """For a target that exists, though the text of its module does not define it."""
    value = walk.module if record.verb.targets_module else under_patches(walk.slot, walk.served)
    value = function_inside(value)
    if is_module(value):
        name = namespace(value).get("__name__")
        return Refusal(f"that is the module {name}; to edit its whole text, write '{name}:'")
    if is_class(value) or type(value) is FunctionType:
        home = f"{declared_module(value)}:{value.__qualname__.replace('.<locals>', '')}"
        if home.replace(":", ".") != _watching.followed(record.target).path:
            return Refusal(f"it is defined elsewhere; write {home!r}")
    return Refusal(
        f"no statement in {walk.module_name} defines it; name the module or class that does, "
        f"or edit the whole text with '{walk.module_name}:'"
    )


def take_off(records: "Collection[Record]", outcome: Outcome) -> None:
    """Swap back what can be, in each module that runs one of these patches."""
    for name, state in list(edits.running.items()):
        module = sys.modules.get(name)
        if any(record in state.edited.records for record in records):
            if edits.running_in(module) is state:
                _swap_back(module, state, outcome)
            else:  # its import has failed, or it has been dropped
                edits.running.pop(name, None)
                showing.hide(state.edited.file)


def _put_in(record: Record, name: str, module: object) -> bool:
    """False if another thread has changed the module meanwhile. Raises Misfit."""
    state = edits.running_in(module)
    before = state and state.edited
    diff = getattr(record.payload, "diff", None)
    due = [each for each in edits.records_for(name) if each.is_due]
    due = [
        each
        for each in due
        if each is record or (diff and getattr(each.payload, "diff", 0) is diff)
    ]
    due = [each for each in due if edits.is_let_through(each)]
    if not due:
        return True
    kept = [each for each in before.records if edits.is_alive(each)] if before else []
    kept = [each for each in kept if not record.takes_place_of(each)]
    records = sorted({*kept, *due}, key=lambda each: each.serial)
    loader = namespace(namespace(module).get("__spec__")).get("loader")
    edited = Edited(name, _same_as(before) if before else edits.reader(name, loader), records)
    edits.check_diffs(due, but=name)
    state = state or Running(module, edited, edited.revision.upstream)
    swap, obstacle = _plan(module, state, before.text if before else state.ran, edited)
    if obstacle is not None:
        problem = f"{name} is already loaded, and {obstacle}; register it sooner, before the import"
        raise Misfit(due[-1], Refusal(problem))
    if before is not getattr(edits.running_in(module), "edited", None):
        return False
    _commit(module, state, edited, swap)
    edited.settle()
    return True


def _swap_back(module: object, state: Running, outcome: Outcome) -> None:
    before = state.edited
    try:
        records = [record for record in before.records if edits.is_alive(record)]
        edited = Edited(before.name, _same_as(before), records)
    except Misfit as misfit:  # it has built on one that is gone; its failure leads back here
        outcome.fail(misfit.record, misfit.cause)
        return
    swap, obstacle = _plan(module, state, before.text, edited)
    _commit(module, state, edited, swap)
    if obstacle is not None:
        outcome.change.warnings.append(
            f"{before.name} keeps a part of an undone edit until it runs again, because {obstacle}"
        )


def _same_as(before: Edited) -> "edits.Reader":
    return lambda: (before.file, before.revision.upstream)


def _plan(
    module: object, state: Running, text: "bytes | None", edited: Edited
) -> "tuple[Swap | None, str | None]":
    """How to get from ``text`` to the edited one, and why that cannot be done wholly, if so."""
    if edited.text == text:
        return None, None
    if edited.text is None or text is None or state.ran is None:
        return None, "the change adds or deletes the module"
    if not state.codes:
        state.codes.append(_code(state.edited) if state.edited is not edited else _upstream(edited))
    swap = Swap(module, state.codes, _code(edited))
    return swap, _NOT_ONLY_BODIES if differ_outside_bodies(
        state.ran, edited.text
    ) else swap.obstacle


def _commit(module: object, state: Running, edited: Edited, swap: "Swap | None") -> None:
    edits.running[str(namespace(module).get("__name__"))], state.edited = state, edited
    edited.show(module)
    if swap is not None:
        state.codes = [code for code in state.codes if code != swap.code] + [swap.code]
        swap.carry_out()


def _code(edited: Edited) -> "CodeType":
    return edited.code or _upstream(edited)


def _upstream(edited: Edited) -> "CodeType":
    code: CodeType = reading.compile_quietly(edited.revision.upstream or b"")
    rename_file(code, edited.file)
    return code
