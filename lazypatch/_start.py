"""Starting: each way of doing that works out a plan, and all carry it out here."""

import os
import sys

from lazypatch import _adapting, _cpython, _patch, _registry
from lazypatch._hints import Iterable, NoReturn
from lazypatch._jobs import (
    VARIABLE,
    WORKER_CANNOT_LOAD,
    PatchSet,
    Plan,
    inherited,
    is_disabled,
    sets,
    withdraw,
    withhold,
)

_resolved: "set[str]" = set()  # the items of LAZYPATCH that this process has loaded
_installed: "dict[str, PatchSet]" = {}  # by key; what install(children=True) passes on


def plan_from_environment(missing: "str | None", search: "str | None" = None) -> Plan:
    """The sets in LAZYPATCH, less those that this process or an ancestor has found already.

    A child may run in another folder, where a relative path would mean another file. So it goes by
    what its parent has found, which it inherits with the plan.
    """
    plan, known = Plan(), {*inherited().resolved, *_resolved}
    items = os.environ.get("LAZYPATCH", "").split(",")
    plan.resolved = [item.strip() for item in items if item.strip()]
    if new := [item for item in plan.resolved if item not in known]:
        from lazypatch._jobs.names import find

        plan.sets = [find(item, missing, "LAZYPATCH", search) for item in new]
    return plan


def install(
    given: "Iterable[str | os.PathLike[str]]", missing: "str | None", children: bool
) -> None:
    try:
        if missing is not None:
            from lazypatch._options import check_option

            check_option("missing", missing)
        if is_disabled():
            return
        plan = plan_from_environment(missing)
        if given:
            from lazypatch._jobs.names import find

            plan.sets += [find(item, missing, "", None) for item in given]
        carry_out(plan)
        # Under -I our sitecustomize does not run, but the file of `site enable` calls this. If that
        # has loaded all the parent's sets, follow the rest of its plan too: --strict and --report.
        parents = inherited()
        if parents.sets and _cpython.is_starting():
            if all(patch_set.key in sets.loaded for patch_set in parents.sets):
                carry_out(parents)
    except BaseException as error:
        if _cpython.is_starting():
            stop(error)
        raise
    if children:
        plan.sets = list(_installed.values())
        plan.export()
        _watch_for_workers()


def install_in_child() -> None:
    """Called by the ``sitecustomize`` that a parent has put on PYTHONPATH.

    That parent may have another version of lazypatch, so this function has to keep its path.
    """
    if is_disabled():
        return
    try:
        plan, own = inherited(), plan_from_environment(None)
        plan.sets += own.sets
        plan.resolved += own.resolved
        if own.sets:
            own.export()
        carry_out(plan)
        if plan.main:
            patch_program_in_runpy(plan.main, plan.main)
        elif plan.verbose and _patch.has_program_patches:  # say that they are skipped
            from lazypatch._engine.lifecycle import announce

            for record in [record for record in _registry.records if record.is_for_program]:
                announce(record)
    except BaseException as error:
        stop(error)


def carry_out(plan: Plan) -> None:
    _registry.verbose = _registry.verbose or bool(plan.verbose)
    _patch.put_hook_in()
    sets.load_all(plan.sets, plan.path)
    if VARIABLE in os.environ:
        _watch_for_workers()
    _resolved.update(plan.resolved)
    for patch_set in plan.sets:
        _installed.setdefault(patch_set.key, patch_set)
    if plan.report and "{pid}" not in plan.report:
        withhold("report")  # or a child that ends after us would overwrite our report
    if plan.strict or plan.report:
        from lazypatch._jobs import verdict

        verdict.arrange(bool(plan.strict), plan.report, plan.ledgers, bool(plan.sets))
    if plan.receipt and os.path.exists(plan.receipt):
        with open(plan.receipt, "wb") as stream:
            stream.write(b".")


def _watch_for_workers() -> None:
    def watch(name: str, adapter: str) -> None:
        path = f"lazypatch._jobs.workers:{adapter}"
        _adapting.when_imported(name, lambda module: _registry.load(path)(module))

    watch("multiprocessing.pool", "adapt_pool")
    watch("concurrent.interpreters", "adapt_interpreters")
    if sys.flags.ignore_environment or sys.flags.no_site:
        watch("multiprocessing.spawn", "adapt_spawn")


def may_patch_program(name: str) -> bool:
    """Whether a patch may be for the program. ``name`` is the program's file or module.

    For ``tools/train.py`` that is a patch on ``__main__``, or an edit of any module ``*.train``.
    """
    if _patch.has_program_patches:
        return True
    stem = os.path.basename(name).removesuffix(".py").rpartition(".")[2]
    return any(each.rpartition(".")[2] in (stem, "__main__") for each in list(_registry.watchers))


def patch_program_in_runpy(name: str, file: "str | None") -> None:
    """Have the program's own patches applied when runpy runs it. See ``intercept_runpy``."""
    if may_patch_program(name):
        from lazypatch._jobs import program

        program.intercept_runpy(file)


def uninstall() -> None:
    sets.forget_all()
    _resolved.clear()
    _installed.clear()
    withdraw()


def explain(error: BaseException) -> str:
    """A short message: the user's own frames, if there are any, and the cause."""
    from lazypatch._errors import PatchError

    if not isinstance(error, PatchError):
        return f"lazypatch: {type(error).__name__}: {error}\n"
    frames: list[str] = []
    if error.__cause__ is not None and error.__cause__.__traceback__ is not None:
        import traceback

        frames = traceback.format_tb(error.__cause__.__traceback__)
    return f"lazypatch: {error}\n" + "".join(frames)


def stop(error: BaseException) -> "NoReturn":
    """End the process, because a patch set has failed while the interpreter starts.

    Raising would not do. CPython prints an exception from a start-up file and runs the program
    unpatched, and it reports a SystemExit as a fatal error of its own.
    """
    try:
        sys.stderr.write(explain(error))
        sys.stderr.write("lazypatch: set LAZYPATCH_DISABLE=1 to start Python without patches\n")
        if "_lazypatch_site" in sys.modules:
            sys.stderr.write("lazypatch: with that set, run 'lazypatch site status' or 'disable'\n")
        sys.stderr.flush()
        sys.stdout.flush()
        if ledgers := inherited().ledgers:
            from lazypatch._jobs import ledger

            ledger.enter(ledgers, "start", explain(error).removeprefix("lazypatch: "))
    finally:
        os._exit(WORKER_CANNOT_LOAD if "--multiprocessing-fork" in sys.orig_argv else 1)
