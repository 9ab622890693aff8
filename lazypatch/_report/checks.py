"""``verify()``: holding each patch against what the process's modules contain now."""

import os
import sys

from lazypatch import _registry, _watching
from lazypatch._apply import patterns
from lazypatch._apply.placing import latest_stacks
from lazypatch._cpython import FunctionType, is_module, namespace
from lazypatch._layers.descriptors import function_inside
from lazypatch._layers.layer import defining_module
from lazypatch._layers.stack import Stack
from lazypatch._lookup.spellings import patches_at
from lazypatch._lookup.walk import PassiveWalk, Walk
from lazypatch._registry import Record
from lazypatch._report import ineffective, recursion, stale, swapped
from lazypatch._report.findings import Finding, Report
from lazypatch._slot import ABSENT, Slot, is_class
from lazypatch._source.bytecode import closure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    Check = Callable[[Record, Stack], str | None]  # the detail of a finding for a patch in force

_UNEDITED = (
    "{module} was loaded past the import hook, as spec_from_file_location does, and runs "
    "upstream's text; import it by name"
)
_CHECKS: "list[tuple[str, Check]]" = [
    ("displaced", swapped.find),
    ("ineffective", ineffective.find),
    ("recursion", recursion.find),
]


def verify(more_checks: "Iterable[tuple[str, Check]]" = (), seeks_holders: bool = True) -> Report:
    """``more_checks`` are those of ``lazypatch check``, each with its kind of finding.

    Seeking holders takes most of the time, and has no bearing on whether the report is ok.
    """
    records = [record for record in list(_registry.records) if record.state != "undone"]
    findings = []
    in_force: dict[Record, Stack] = {}
    for record in records:
        for stack in record.stacks[-1:]:
            stack.slot.refresh()
        with _registry.lock:  # so that no other thread is half way through storing a value
            found = _examine(record)
            if found is None and record.state == "applied" and record.stacks:
                in_force[record] = record.stacks[-1]
        if found is not None:
            findings.append(Finding(found[0], record.patch, found[1]))
    for record, stack in in_force.items():
        for kind, check in (*_CHECKS, *more_checks):
            detail = check(record, stack)
            if detail is not None:
                findings.append(Finding(kind, record.patch, detail))
    for record, detail in stale.find(in_force) if seeks_holders else ():
        findings.append(Finding("stale", record.patch, detail))
    return Report(findings, (record.patch for record in records))


def _examine(record: Record) -> "tuple[str, str] | None":
    """The kind and the detail of a finding, if there is one."""
    if record.state == "failed":
        return "failed", f"{record.problem}\nmend the patch, or guard it with requires= or when="
    if record.verb.matches_many:
        return _examine_pattern(record)
    if record.state == "pending":
        return _examine_pending(record)
    if record.state == "applied" and record.stacks:
        return _examine_applied(record)
    if record.state == "applied" and record.verb.edits_text and not record.is_for_program:
        return _examine_edit(record)
    return None


def _examine_pending(record: Record) -> "tuple[str, str]":
    if record.verb.makes_dummy:
        return "pending", "no import has needed this dummy so far; there is nothing to do"
    if record.is_for_program:
        return "pending", "the program has not defined this name; check the spelling"
    if record in _registry.being_applied:
        return "pending", "it is being applied at this moment; verify again when that is over"
    awaited = record.ref_waits_for
    if awaited is not None:
        if _watching.is_running(awaited, sys.modules.get(awaited)):
            return "pending", f"it waits for {awaited}; verify after that import ends"
        return "missed", f"its ref needs {awaited}, whose import failed; mend that import"
    walk = PassiveWalk(record.target, ends_at_module=record.verb.targets_module)
    is_program = walk.status == "waiting" and _is_program(walk.module_name)
    if is_program and record.verb.edits_text:
        return "missed", f"{walk.module_name} runs as the program; only the launcher can edit that"
    if is_program and not record.verb.targets_module:
        main, name = walk.module_name, record.target.path.removeprefix(f"{walk.module_name}.")
        return "missed", f"{main} runs as the program; write '__main__:{name}' and use the launcher"
    if walk.status == "waiting":
        return "pending", f"{walk.module_name} was not imported; `lazypatch check` tries the patch"
    if walk.status == "lazy" and record.found_in is not None:
        return (
            "pending",
            f"nothing has used the lazy {walk.name}; `lazypatch check` tries the patch",
        )
    if walk.module_name in _watching.executing:
        return "pending", f"{walk.module_name} is being patched; verify after that import ends"
    if record.verb.edits_text or record.verb.redirects:
        return "missed", _UNEDITED.format(module=walk.module_name)
    return "missed", _past_the_hook(walk.module_name, record.target.parts[-1])


def _examine_pattern(record: Record) -> "tuple[str, str] | None":
    """A module without a file may be made up by its package, with no execution to hear of."""
    unseen = [name for name, each in patterns.unseen(record).items() if _has_file(each)]
    unseen = [name for name in unseen if name not in _watching.executing]
    if unseen and record not in _registry.being_applied and record.ref_waits_for is None:
        return "missed", (
            f"{unseen[0]} has run without a spec from importlib.util, so the callback has not seen "
            "it; patch the loaded module with (module, 'name')"
        )
    if record.state != "pending":
        return None
    if record.ref_waits_for is not None:
        return _examine_pending(record)
    return "pending", "no module that matches was imported; if one should be, check the spelling"


def _has_file(module: object) -> bool:
    file = namespace(module).get("__file__")
    return type(file) is str and file.endswith(".py") and os.path.isabs(file)


def _past_the_hook(module: str, name: str) -> str:
    package = module.rpartition(".")[0]
    pattern = f"the pattern '{package}.*'" if package else "a pattern, if it is named 'pkg.mod'"
    return (
        f"{module} was loaded past the import hook, as spec_from_file_location does, and is "
        f"unpatched; import it by name, or patch the loaded module with (module, {name!r}). "
        f"on_import() gives its callback such a module for {pattern}"
    )


def _examine_edit(record: Record) -> "tuple[str, str] | None":
    from lazypatch._apply import edits

    states = list(edits.running.values())
    names = [state.edited.name for state in states if record in state.edited.records]
    name = [*names, record.target.modules[-1]][0]
    module = sys.modules.get(name)
    if namespace(module).get("__file__") and edits.running_in(module) is None:
        return "missed", _UNEDITED.format(module=name)
    return None


def _is_program(module: str) -> bool:
    main = namespace(sys.modules.get("__main__"))
    # When a script has ended, Python takes its __file__ away.
    file = main.get("__file__") or namespace(main.get("__loader__")).get("path")
    file = str(file).removesuffix(".py")
    is_script = not main.get("__spec__") and os.path.basename(file) == module
    return is_script or namespace(main.get("__spec__")).get("name") == module


def _examine_applied(record: Record) -> "tuple[str, str] | None":
    stack: Stack = record.stacks[-1]
    if record.is_early and stack.slot.kind == "module" and stack.slot.read() is ABSENT:
        return None  # the module has used the name and deleted it
    body = latest_stacks(record)[0]
    if body.slot.kind == "body" and body.slot.owner() is not None and not body.is_in_force:
        return "displaced", "other code has given the function new code; patch after that"
    stays_on_class = bool(record.path_ids) and not record.follow
    if stack.base is ABSENT and stack.installed() is ABSENT:
        return "missed", "the patch that added this name is undone, so there is nothing to wrap"
    if record.target.owner is None and not record.is_for_program and not stays_on_class:
        # First the name as it is spelt. Then, below, the attribute on which the layer lies, which
        # is another one for a re-export.
        walk = PassiveWalk(record.target)
        if walk.status in ("waiting", "lazy") and not _is_loaded_module(stack.slot.owner()):
            return None
        if walk.status not in ("waiting", "lazy") and record not in patches_at(walk):
            if _has_applied_there(walk, record):
                return _displacement(walk.slot, record)
            return "missed", _past_the_hook(walk.module_name, record.target.parts[-1])
        if not _is_loaded_module(stack.slot.owner()):
            return None
    if stack.slot.owner() is not None and not (stack.is_in_force or stack.module_ran_again):
        return _displacement(stack.slot, record)
    return None


def _has_applied_there(walk: Walk, record: Record) -> bool:
    """Whether the walk ends in the very module or class that the patch was applied to."""
    if record.applied_in is not None and record.applied_in() is walk.module:
        return True
    return any(stack.slot.owner() is walk.owner for stack in record.stacks)


def _is_loaded_module(owner: object) -> bool:
    return is_module(owner) and sys.modules.get(namespace(owner).get("__name__", "")) is owner


def _displacement(slot: Slot, record: Record) -> "tuple[str, str] | None":
    """None if other code has only wrapped the patch, as torch does with an optimizer's step."""
    value = slot.read()
    ours = [function_inside(stack.installed()) for stack in record.stacks]
    if any(inner is own for inner in _called_by(value)[1:] for own in ours):
        return None
    if value is ABSENT:
        deed = f"deleted or replaced what holds {slot.name}"
    else:
        module = defining_module(value)
        kind = "class" if is_class(value) else type(value).__name__
        is_known = module is not None and module != "builtins"
        deed = f"overwritten {slot.name} with a {kind}" + (f" from {module}" if is_known else "")
    advice = "make that change through lazypatch, or patch after it"
    return "displaced", f"other code has {deed}; {advice}"


def _called_by(value: object) -> "list[object]":
    """The value, and what it wraps. ``__wrapped__`` on a function is a mere label."""
    found = [function_inside(value)]
    for each in found:  # the list grows
        is_function = type(each) is FunctionType
        held = closure(each).values() if is_function else [namespace(each).get("__wrapped__")]
        found += [one for one in held if callable(one) and not any(one is it for it in found)]
    return found
