"""Starting: each way of doing that works out a plan, and all carry it out here."""

import os
import sys

from lazypatch import _cpython, _patch, _registry
from lazypatch._hints import Any, Iterable, NoReturn
from lazypatch._jobs import (
    RAY_VARIABLE,
    VARIABLE,
    WORKER_CANNOT_LOAD,
    PatchSet,
    Plan,
    inherited,
    is_disabled,
    ledger,
    sets,
    verdict,
    withdraw,
)

_CLUSTERS = {
    "ray._private.worker": "lazypatch._clusters.ray:adapt_driver",
    "ray._private.services": "lazypatch._clusters.ray:adapt_services",
    "ray.actor": "lazypatch._clusters.ray:adapt_actors",
    "ray.dashboard.modules.job.sdk": "lazypatch._clusters.ray:adapt_submission",
    "ray.util.client": "lazypatch._clusters.ray:adapt_client",
    "distributed.client": "lazypatch._clusters.dask:adapt_client",
    "distributed.deploy.spec": "lazypatch._clusters.dask:adapt_cluster",
}

_resolved: "set[str]" = set()  # the items of LAZYPATCH that this process has loaded
_installed: "dict[str, PatchSet]" = {}  # by key; what install() passes on
_has_followed_plan = False  # a child can be started in several ways at once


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


def plan_for(
    names: "list[str]",
    option: str,
    missing: "str | None",
    folder: "str | None",
    errors: "list[str] | None" = None,
) -> Plan:
    """The sets in LAZYPATCH, and then those that ``option`` has named, or else the project's.

    With ``errors``, a set that is not there is noted in that list instead of raised.
    """
    from lazypatch._jobs.names import find

    plan, named_in = plan_from_environment(missing, folder), option
    if names:
        plan.replaces_project = "1"
    else:
        from lazypatch._jobs import project

        named_in, names = project.nearest(folder)
        folder = os.path.dirname(named_in)
    for name in names:
        try:
            plan.sets.append(find(name, missing, named_in, folder))
        except _registry.load("lazypatch._errors:PatchError") as error:
            if errors is None:
                raise
            errors.append(str(error))
    return plan


def install(
    given: "Iterable[str | os.PathLike[str] | dict[str, Any]]",
    missing: "str | None",
    children: bool,
) -> None:
    try:
        if missing is not None:
            from lazypatch._options import check_option

            check_option("missing", missing)
        if is_disabled():
            return
        plan, before = plan_from_environment(missing), len(_installed)
        if given:
            from lazypatch._jobs.names import find

            plan.sets += [find(item, missing, "", None) for item in given]
        carry_out(plan)
        # Under -I, _boot does not run, but the file of `site enable` calls this. If that has loaded
        # all the parent's sets, this process is part of the parent's job too.
        parents = inherited() if _cpython.is_starting() else Plan()
        if parents.sets and all(patch_set.key in sets.loaded for patch_set in parents.sets):
            _join_job(parents)
    except BaseException as error:
        if _cpython.is_starting():
            stop(error)
        raise
    share(_installed.values() if children else ())
    # Each start of this Python loads the sets of `site enable`, and no other Python is meant to.
    if children and _installed and sys._getframe(2).f_globals.get("__name__") != "_lazypatch_site":
        pass_on(plan)
        verdict.hear_workers()
        ledger.export(verdict.process.ledgers)
        workers: Any = getattr(sys.modules.get("multiprocessing"), "active_children", list)()
        if workers and len(_installed) > before:
            names = ", ".join(sorted(each.name for each in workers)[:3]) + ", ..." * (
                len(workers) > 3
            )
            verdict.say(f"install() does not reach the workers that are running already: {names}")


def pass_on(plan: Plan) -> None:
    """Have child processes load all the sets that this one has loaded."""
    plan.sets = list(_installed.values())
    plan.export()
    _watch_for_workers()
    share(plan.sets)


def share(patch_sets: "Iterable[PatchSet]") -> None:
    """Have these sets reach the workers of a cluster, should this process connect to one."""
    sets.shared.update((each.key, each) for each in patch_sets)
    if sets.shared:
        watch_clusters()


def watch_clusters() -> None:
    for module, adapter in _CLUSTERS.items():
        _registry.when_imported(module, lambda each, name=adapter: _registry.load(name)(each))  # type: ignore[misc]


def forget(patch_sets: "Iterable[PatchSet]") -> None:
    for each in patch_sets:
        _installed.pop(each.key, None)
        sets.shared.pop(each.key, None)


def install_in_child(latest: str = "") -> None:
    """Called by ``_boot``, in a Python that has inherited a plan. ``latest`` is the parent's now.

    That parent may have another version of lazypatch, so this function has to keep its path.
    """
    global _has_followed_plan
    if latest and latest != os.environ.get(VARIABLE):
        os.environ[VARIABLE], _has_followed_plan = latest, False
        ledger.export(verdict.process.ledgers)
    if is_disabled() or _has_followed_plan:
        return
    _has_followed_plan = True
    try:
        if os.environ.get(RAY_VARIABLE):
            return _registry.load("lazypatch._clusters.ray:start_worker")()  # type: ignore[no-any-return]
        plan, own = inherited(), plan_from_environment(None)
        plan.sets += own.sets
        plan.resolved += own.resolved
        if own.sets:
            own.export()
        _join_job(plan)
        if module := _module_to_run():
            patch_program_in_runpy(module, None, takes_main=False)
        elif plan.main:
            patch_program_in_runpy(plan.main, plan.main, plan.takes_main == "yes")
        if (
            not plan.main and plan.verbose and _patch.has_program_patches
        ):  # say that they are skipped
            from lazypatch._engine.lifecycle import announce

            for record in [record for record in _registry.records if record.is_for_program]:
                announce(record)
    except BaseException as error:
        stop(error)


def carry_out(plan: Plan) -> None:
    _registry.verbose = _registry.verbose or bool(plan.verbose)
    _patch.put_hook_in()
    if plan.calls:
        _registry.load("lazypatch._jobs.calls:start")()
    sets.load_all(plan.sets, plan.path)
    if VARIABLE in os.environ:
        _watch_for_workers()
        keys = {each.key for each in inherited().sets}
        share(each for each in plan.sets if each.key in keys)
    _resolved.update(plan.resolved)
    for patch_set in plan.sets:
        _installed.setdefault(patch_set.key, patch_set)
    verdict.process.report_file = plan.report or verdict.process.report_file
    if plan.report:
        verdict.join()


def _join_job(plan: Plan) -> None:
    verdict.join([each.row for each in ledger.inherited()])
    carry_out(plan)
    if any(each.rule == "strict" for each in verdict.process.ledgers):
        verdict.note_found(verdict.A_PYTHON, *[verdict.A_PATCH] * bool(plan.sets))


def _watch_for_workers() -> None:
    _registry.when_imported("multiprocessing.pool", lambda each: verdict.adapt("adapt_pool", each))
    _registry.when_imported(
        "concurrent.interpreters", lambda each: verdict.adapt("adapt_interpreters", each)
    )


def _module_to_run() -> str:
    """The ``name`` of ``python -m name``, while that Python starts."""
    if sys.argv[:1] != ["-m"] or not _cpython.is_starting():
        return ""
    word = sys.orig_argv[-len(sys.argv)]
    return word.partition("m")[2] if word.startswith("-") else word


def may_patch_program(name: str) -> bool:
    """Whether a patch may be for the program. ``name`` is the program's file or module.

    For ``tools/train.py`` that is a patch on ``__main__``, or on any module ``*.train``.
    """
    if _patch.has_program_patches:
        return True
    stem = os.path.basename(name).removesuffix(".py").rpartition(".")[2].lower()
    stems = (each.rpartition(".")[2].lower() for each in list(_registry.watchers))
    return not {stem, "__main__"}.isdisjoint(stems)


def patch_program_in_runpy(name: str, file: "str | None", takes_main: bool = True) -> None:
    """Have the program's own patches applied when runpy runs it. See ``intercept_runpy``."""
    if may_patch_program(name):
        from lazypatch._jobs import program

        program.intercept_runpy(file, takes_main)


def uninstall() -> None:
    sets.forget(list(sets.loaded.values()))
    _resolved.clear()
    forget(list(_installed.values()))
    withdraw()
    verdict.hide_own_ledger()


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
        problem = explain(error).removeprefix("lazypatch: ").partition("\n")[0]
        for each in ledger.inherited():
            each.enter(
                [["error", f"process {os.getpid()} cannot start: {problem}"]], is_problem=True
            )
    finally:
        os._exit(WORKER_CANNOT_LOAD if "--multiprocessing-fork" in sys.orig_argv else 1)
