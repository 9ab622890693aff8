"""The ways of starting: each works out a plan, and all carry it out here."""

import os
import sys

from lazypatch import _cpython, _hook, _plan, _registry, _sets
from lazypatch._errors import PatchError
from lazypatch._plan import Plan
from lazypatch._registry import lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import NoReturn


def is_disabled() -> bool:
    return os.environ.get("LAZYPATCH_DISABLE", "").strip().lower() not in ("", "0", "false", "no")


def named_in_environment() -> "list[str]":
    return [item.strip() for item in os.environ.get("LAZYPATCH", "").split(",") if item.strip()]


def plan_from_environment(missing: "str | None", search: "str | None" = None) -> Plan:
    """The sets in LAZYPATCH. A relative path means what it meant to its first reader."""
    plan, known = Plan(), _plan.inherited().resolved + _registry.settings.resolved
    plan.resolved = named_in_environment()
    for item in plan.resolved:
        if item not in known:
            plan.sets.append(_sets.find(item, missing, "LAZYPATCH", search))
    return plan


def install(
    given: "Iterable[str | os.PathLike[str]]", missing: "str | None", children: bool
) -> None:
    try:
        if missing is not None:
            with lock:
                from lazypatch._options import check_option
            check_option("missing", missing)
        if is_disabled():
            return
        plan = plan_from_environment(missing)
        plan.sets += [_sets.find(item, missing, "", None) for item in given]
        carry_out(plan)
        ordered = _plan.inherited()
        if ordered.sets and _cpython.is_starting():
            if all(patch_set.key in _registry.loaded_sets for patch_set in ordered.sets):
                carry_out(ordered)  # under -I, this is all that tells of --strict and --report
    except BaseException as error:
        if _cpython.is_starting():
            stop(error)
        raise
    if children:
        plan.sets = list(_registry.settings.installed_sets.values())
        plan.export()


def install_in_child() -> None:
    """Called by the ``sitecustomize`` that a parent has put on PYTHONPATH."""
    if is_disabled():
        return
    try:
        plan, own = _plan.inherited(), plan_from_environment(None)
        plan.sets += own.sets
        plan.resolved += own.resolved
        if own.sets:
            own.export()
        carry_out(plan)
        if plan.main:
            reach_main(plan.main)
        elif plan.verbose and has_main_patches():
            from lazypatch._outcome import announce

            for record in [record for record in _registry.records if record.is_for_main]:
                announce(record)
    except BaseException as error:
        stop(error)


def carry_out(plan: Plan) -> None:
    settings = _registry.settings
    settings.verbose = settings.verbose or bool(plan.verbose)
    _hook.install()
    _sets.load_all(plan.sets)
    settings.resolved += [item for item in plan.resolved if item not in settings.resolved]
    for patch_set in plan.sets:
        settings.installed_sets.setdefault(patch_set.key, patch_set)
    if plan.report and "{pid}" not in plan.report:
        _plan.withhold("report")  # a helper process that ends later would overwrite ours
    if plan.strict or plan.report:
        with lock:
            from lazypatch._report import at_exit
        at_exit.arrange(bool(plan.strict), plan.report)
    if plan.receipt and os.path.exists(plan.receipt):
        with open(plan.receipt, "wb") as stream:
            stream.write(b".")


def reach_main(file: "str | None") -> None:
    """Have ``__main__:name`` patches applied when runpy runs the launched program."""
    if has_main_patches():
        with lock:
            from lazypatch import _main
        _main.intercept_runpy(file)


def has_main_patches() -> bool:
    return _registry.settings.has_main_patches


def uninstall() -> None:
    _sets.forget_all()
    _registry.settings.resolved = []
    _registry.settings.installed_sets = {}
    _plan.withdraw()


def explain(error: BaseException) -> str:
    """A short message: the user's own frames, if there are any, and the cause."""
    if not isinstance(error, PatchError):
        return f"lazypatch: {type(error).__name__}: {error}\n"
    frames: list[str] = []
    if error.__cause__ is not None and error.__cause__.__traceback__ is not None:
        import traceback

        frames = traceback.format_tb(error.__cause__.__traceback__)
    return f"lazypatch: {error}\n" + "".join(frames)


def stop(error: BaseException) -> "NoReturn":
    """CPython would run on unpatched after an exception, and call a SystemExit a fatal error."""
    try:
        sys.stderr.write(explain(error))
        sys.stderr.write("lazypatch: set LAZYPATCH_DISABLE=1 to start Python without patches\n")
        if "_lazypatch_site" in sys.modules:
            sys.stderr.write("lazypatch: with that set, run 'lazypatch site status' or 'disable'\n")
        sys.stderr.flush()
        sys.stdout.flush()
    finally:
        os._exit(1)
