"""Edits and diffs of a module that has run, and their undo. Only function bodies can follow."""

import sys

from lazypatch import _registry, _source
from lazypatch._cpython import FunctionType, is_module, namespace, rename_file
from lazypatch._effects import tell_compilers
from lazypatch._effects.text import Draft, Running, Text, reader, running, running_in, showing
from lazypatch._effects.text.swapping import Swap, differ_outside_bodies
from lazypatch._engine.turn import Event, NotNow, is_let_through
from lazypatch._engine.walk import Walk
from lazypatch._errors import Missing, Needless, Refusal
from lazypatch._hints import CodeType
from lazypatch._raw import declared_module, function_inside, is_class
from lazypatch._registry import lock
from lazypatch._slots.ownership import under_patches
from lazypatch._text import NotDefined, syntax

_NOT_ONLY_BODIES = "the change is not only to the bodies of functions"


def put_in(patch: Text, walk: Walk, event: Event) -> Draft:
    """Give the module's functions the patch. Returns the draft that has its outcome."""
    draft = None
    while draft is None and patch.is_for(walk.module_name):
        if not patch.is_due:  # it has fallen with another
            raise NotNow
        draft = _try_to_put_in(patch, walk, event)
    if draft is None or isinstance(draft.outcomes[patch], NotDefined):
        raise _elsewhere(patch, walk) if walk.status == "found" else Missing(walk.problem)
    return draft


def take_off(patch: Text, event: Event) -> None:
    """Swap back what can be, in each module that runs the patch."""
    for name, state in list(running.items()):
        is_done = False
        while not is_done and patch in state.draft.patches:
            is_done = _try_to_take_off(name, state, event)


def _try_to_take_off(name: str, state: Running, event: Event) -> bool:
    """False if another thread has changed the module meanwhile."""
    module, before = state.module, state.draft
    if running_in(module) is not state:  # it has run again
        running.pop(name, None)
        showing.hide(before.file)
        return True
    draft = _redraft(before, [each for each in before.patches if each.record.is_alive], event)
    if draft.misfit is not None:  # it has built on one that is gone. Its failure leads here.
        event.fail(draft.misfit.record, draft.problem)
        return True
    swap, obstacle = _plan(module, state, before.text, draft)
    if not _commit(module, state, before, draft, swap):
        return False
    if _registry.watch:  # the patches that stay have got new code
        _registry.load("lazypatch._effects.text.calls:watch_draft")(draft, _registry.watch)
    if obstacle is not None and sys.modules.get(name) is module:
        problem = f"{before.name} keeps a part of an undone edit until it runs again"
        event.warnings.append(f"{problem}, because {obstacle}")
    return True


def upstream_of(walk: Walk, event: Event, patches: "list[Text] | None" = None) -> Draft:
    """A draft from the text that the module was loaded from."""
    name, state = walk.module_name, running_in(walk.module)
    if state is not None:
        return _redraft(state.draft, patches or [], event)
    spec = namespace(walk.module).get("__spec__")
    loader = _source.loader_for_text(spec, namespace(spec).get("loader"))
    return Draft(
        name, reader(name, loader, lambda: _source.read(loader, name)), patches or [], event
    )


def _redraft(before: Draft, patches: "list[Text]", event: Event) -> Draft:
    return Draft(before.name, lambda: (before.file, before.upstream), patches, event)


def _try_to_put_in(patch: Text, walk: Walk, event: Event) -> "Draft | None":
    """None if another patch has failed, or another thread has changed the module meanwhile."""
    name, module, failures = walk.module_name, walk.module, len(event.failed)
    state = running_in(module)
    before = state.draft if state else None
    if before is not None and patch in before.patches:
        return before
    due = [each for each in patch.companions() if each.is_due and each.is_for(name)]
    due = [each for each in due if is_let_through(each.record, event)]
    kept = [each for each in before.patches if each.record.is_alive] if before else []
    kept = [each for each in kept if not patch.record.takes_place_of(each.record)]
    draft = upstream_of(walk, event, sorted({*kept, *due, patch}, key=lambda e: e.record.serial))
    if state is None and _has_changed_on_disk(module, draft):
        raise Refusal(f"{draft.file} has changed since {name} was loaded; start the program again")
    if isinstance(draft.outcomes[patch], Refusal):
        return draft
    if draft.misfit is not None:
        event.fail(draft.misfit.record, draft.problem)
    else:
        patch.check_companions(event, {name})
    if len(event.failed) > failures:
        return None
    state = state or Running(module, draft, draft.upstream)
    swap, obstacle = _plan(module, state, before.text if before else state.ran, draft)
    if obstacle is not None:
        advice = "register it sooner, before the import"
        advice += ", as `lazypatch -m pytest` does" * ("_pytest.config" in sys.modules)
        raise Refusal(f"{name} is already loaded, and {obstacle}; {advice}")
    return draft if _commit(module, state, before, draft, swap) else None


def _has_changed_on_disk(module: object, draft: Draft) -> bool:
    """Whether a change seems needless only because the file is not the one that has run."""
    if (
        draft.upstream is None
        or draft.text != draft.upstream
        or not any(isinstance(each, Needless) for each in draft.outcomes.values())
    ):
        return False
    code = _upstream(draft)
    return Swap(module, [code], code).runs_other_code


def _elsewhere(patch: Text, walk: Walk) -> Refusal:
    """For a target that exists, though the text of its module does not define it."""
    value = walk.module if patch.target.is_file else under_patches(walk.slot, walk.served)
    value = function_inside(value)
    if is_module(value):
        name = namespace(value).get("__name__")
        return Refusal(f"that is the module {name}; to edit its whole text, write '{name}:'")
    if is_class(value) or type(value) is FunctionType:
        home = f"{declared_module(value)}:{value.__qualname__.replace('.<locals>', '')}"
        if home.replace(":", ".") != patch.target.path:
            return Refusal(f"it is defined elsewhere; write {home!r}")
    return Refusal(
        f"no statement in {walk.module_name} defines it; name the module or class that does, "
        f"or edit the whole text with '{walk.module_name}:'"
    )


def _plan(
    module: object, state: Running, text: "bytes | None", draft: Draft
) -> "tuple[Swap | None, str | None]":
    """How to get from ``text`` to the edited one, and why that cannot be done wholly, if so."""
    if draft.text == text:
        return None, None
    if draft.text is None or text is None or state.ran is None:
        return None, "the change adds or deletes the module"
    if not state.codes:
        state.codes.append(_code(state.draft) if state.draft is not draft else _upstream(draft))
    swap = Swap(module, state.codes, _code(draft))
    is_elsewhere = differ_outside_bodies(state.ran, draft.text)
    return swap, _NOT_ONLY_BODIES if is_elsewhere else swap.obstacle


def _commit(
    module: object, state: Running, before: "Draft | None", draft: Draft, swap: "Swap | None"
) -> bool:
    """False if the module no longer runs ``before``. Its state changes last, for an interrupt."""
    with lock:
        if before is not getattr(running_in(module), "draft", None):
            return False
        if swap is not None:
            state.codes = [*(code for code in state.codes if code != swap.code), swap.code]
            swap.carry_out()
        running[str(namespace(module).get("__name__"))], state.draft = state, draft
    draft.show(module)
    if swap is not None:
        tell_compilers(None)
    return True


def _code(draft: Draft) -> "CodeType":
    return draft.code or _upstream(draft)


def _upstream(draft: Draft) -> "CodeType":
    code: CodeType = syntax.compile_quietly(draft.upstream or b"")
    rename_file(code, draft.file)
    return code
