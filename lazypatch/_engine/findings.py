"""Why a patch has not had its turn, and how ``lazypatch check`` gets it one."""

import os
import sys

from lazypatch import _cpython, _engine, _registry
from lazypatch._cpython import namespace
from lazypatch._engine.refs import ImportingWalk
from lazypatch._engine.turn import Event, is_let_through, take_turn
from lazypatch._engine.walk import Walk
from lazypatch._errors import Missing, Refusal, describe, suggest
from lazypatch._raw import ABSENT, ASLEEP, has_method
from lazypatch._registry import Record
from lazypatch._slots import Slot

PAST_THE_HOOK = "{} was loaded past the import hook, as spec_from_file_location does, and "
UNEDITED = PAST_THE_HOOK + "runs upstream's text; import it by name"


class PassiveWalk(Walk):
    """The walk for ``verify()``. It runs no code but ours: no finder, and no ``__getattr__``."""

    def _serve(self, name: str, wake: bool) -> object:
        return ASLEEP

    def _ask(self, name: str) -> object:
        return ASLEEP if has_method(self.owner, "__getattr__") else ABSENT

    def _can_import(self, name: str) -> bool:
        return self.name not in namespace(self.module)

    def _refresh(self, slot: Slot) -> None:
        pass


def examine_pending(record: Record) -> "list[tuple[str, str]]":
    with _registry.lock:  # so that no other thread is half way through its turn
        return [_pending(record)] if record.state == "pending" else []


def _pending(record: Record) -> "tuple[str, str]":
    if record.is_for_program:
        return "pending", "the program has not defined this name; check the spelling"
    if record in _registry.being_applied:
        return "pending", "it is being applied at this moment; verify again when that is over"
    if (awaited := record.effect.waits_for) is not None:
        if _cpython.is_running(awaited, sys.modules.get(awaited)):
            return "pending", f"it waits for {awaited}; verify after that import ends"
        return "missed", f"its ref needs {awaited}, whose import failed; mend that import"
    walk, advice = PassiveWalk(record.target), "`lazypatch check` tries the patch"
    if walk.status == "waiting":
        if _is_program(walk.module_name) and (problem := record.effect.why_missed(walk, True)):
            return "missed", problem
        return "pending", f"{walk.module_name} was not imported; {advice}"
    if walk.status == "lazy" and record.effect.found_in is not None:
        return "pending", f"nothing has used the lazy {walk.name}; {advice}"
    if walk.module_name in _cpython.executing:
        return "pending", f"{walk.module_name} is being patched; verify after that import ends"
    return "missed", str(record.effect.why_missed(walk, False))


def why_unpatched(record: Record, walk: Walk, is_program: bool) -> "str | None":
    module = walk.module_name
    if is_program:
        name = record.target.path.removeprefix(f"{module}.")
        advice = f"write '__main__:{name}' and use the launcher"
        return None if record.target.names_module else f"{module} runs as the program; {advice}"
    package = module.rpartition(".")[0]
    pattern = f"the pattern '{package}.*'" if package else "a pattern, if it is named 'pkg.mod'"
    return PAST_THE_HOOK.format(module) + (
        f"is unpatched; import it by name, or patch the loaded module with (module, "
        f"{record.target.parts[-1]!r}). on_import() gives its callback such a module for {pattern}"
    )


def _is_program(module: str) -> bool:
    main = namespace(sys.modules.get("__main__"))
    # When a script has ended, Python takes its __file__ away.
    file = main.get("__file__") or namespace(main.get("__loader__")).get("path")
    file = str(file).removesuffix(".py")
    is_script = not main.get("__spec__") and os.path.basename(file) == module
    return is_script or namespace(main.get("__spec__")).get("name") == module


def import_target(record: Record, broken: "dict[str, BaseException]") -> None:
    """Import the patch's target, which applies the patch. If that cannot be, skip or fail it.

    ``broken`` has the error of each module whose import has failed, so that it runs only once.
    """
    modules, event = record.target.modules, Event()
    error = broken.get(modules[-1])
    if error is None:
        try:
            walk = ImportingWalk(record.target)
        except (Exception, SystemExit) as raised:
            error = raised
        else:
            Event().complete([record])
            if walk.status != "waiting":
                return
            error = ModuleNotFoundError(name=walk.module_name)
    if isinstance(error, ModuleNotFoundError) and error.name in modules:
        others = [each for each in _engine.watching(modules[0]) if each.target.path in modules]
        if record.state == "pending" and not any(each.effect.may_supply() for each in others):
            take_turn(record, event, Missing(no_module(str(error.name))))
    elif record.is_alive and (record.state == "pending" or modules[-1] not in sys.modules):
        if modules[-1] not in sys.modules:
            broken[modules[-1]] = error
        if is_let_through(record, event):
            event.fail(record, Refusal(f"its module cannot be imported: {describe(error)}"))
    event.complete()


def no_module(name: str) -> str:
    from pkgutil import iter_modules

    from lazypatch._source import upstream_spec

    package, _, child = name.rpartition(".")
    folders = getattr(package and upstream_spec(package), "submodule_search_locations", None)
    names = (found.name for found in iter_modules(list(folders or ()) if package else None))
    return f"there is no module {name!r}{suggest(child, names)}"
