"""Why a patch has not had its turn, and how ``lazypatch check`` gets it one."""

import os
import sys

from lazypatch import _cpython, _engine, _registry, _source
from lazypatch._cpython import namespace
from lazypatch._engine.refs import ImportingWalk
from lazypatch._engine.turn import Event, take_turn, would_be_let_through
from lazypatch._engine.walk import PassiveWalk, Walk
from lazypatch._errors import Missing, Refusal, suggest
from lazypatch._raw import has_method
from lazypatch._registry import Record
from lazypatch._target import Target

PAST_THE_HOOK = "{} was loaded past the import hook and importlib's loaders, and "
UNEDITED = PAST_THE_HOOK + "runs upstream's text; import it by name"


# With one of these in its text, a package may have a submodule that no file stands for.
_MAKES_MODULES = (b"__path__", b"__getattr__", b"sys.modules", b"sys.meta_path", b"import *")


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
        advice = "start it with the launcher, or with `python -m` under `lazypatch exec`"
        return None if record.target.names_module else f"{module} runs as the program; {advice}"
    return PAST_THE_HOOK.format(module) + (
        f"is unpatched; import it by name, or patch the loaded module with (module, "
        f"{record.target.parts[-1]!r})"
    )


def _is_program(module: str) -> bool:
    main = namespace(sys.modules.get("__main__"))
    # When a script has ended, Python takes its __file__ away.
    file = main.get("__file__") or namespace(main.get("__loader__")).get("path")
    file = str(file).removesuffix(".py")
    is_script = not main.get("__spec__") and os.path.basename(file) == module
    is_main = is_script or namespace(main.get("__spec__")).get("name") == module
    return is_main or module in _engine.run_by_runpy


def import_target(record: Record, broken: "dict[str, BaseException]") -> None:
    """Import the patch's target, which applies the patch. If that cannot be, note the obstacle.

    ``broken`` has the error of each module whose import has failed, so that it runs only once.
    """
    modules, event = record.target.modules, Event()
    error = next((broken[name] for name in modules if name in broken), None)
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
        for name in [name for name in modules if name not in sys.modules][:1]:
            broken[name] = error
        record.effect.obstacle = error
    event.complete()


def first_absent(target: Target) -> "str | None":
    """The first module on the path that is sure not to exist."""
    above = ""
    for name in (name for name in target.modules if not name.endswith("*")):
        if sys.modules.get(name) is None and _source.upstream_spec(name) is None:
            return None if above and _may_provide(above, name) else name
        above = name
    return None


def _may_provide(package: str, module: str) -> bool:
    """Whether the name may be an attribute of the package, or a module that it makes up."""
    if sys.modules.get(package) is not None:
        names = namespace(sys.modules[package])
        has_getter = "__getattr__" in names or has_method(sys.modules[package], "__getattr__")
        return has_getter or module.rpartition(".")[2] in names or "__path__" not in names
    try:
        text = _source.read_upstream(package)[1] or b""
    except (OSError, Refusal):  # it has no source to tell
        return True
    return any(word in text for word in (module.rpartition(".")[2].encode(), *_MAKES_MODULES))


def is_supplied(module: str) -> bool:
    return any(each.effect.supplies(module) for each in _engine.watching(module))


def is_wanted_in_vain(record: Record, absent: str) -> bool:
    """Whether the patch would go for a module that is not there, and that no patch makes."""
    return not is_supplied(absent) and would_be_let_through(record)


def no_module(name: str) -> str:
    from pkgutil import iter_modules

    package, _, child = name.rpartition(".")
    folders = getattr(
        package and _source.upstream_spec(package), "submodule_search_locations", None
    )
    names = (found.name for found in iter_modules(list(folders or ()) if package else None))
    return f"there is no module {name!r}{suggest(child, names)}"
