"""From a command line, the environment and ``[tool.lazypatch]`` to a plan."""

import os
import sys

import lazypatch
from lazypatch import _cpython, _registry, _start
from lazypatch._cli.options import Command
from lazypatch._jobs import Plan, inherited, is_disabled, sets, verdict
from lazypatch._jobs.ledger import Ledger
from lazypatch._jobs.names import absolute


def plan_for(command: Command, errors: "list[str] | None" = None) -> Plan:
    """With ``errors``, a set that is not there is noted in that list instead of raised."""
    plan = Plan()
    if not is_disabled():
        plan = _start.plan_for(command.patches, "-p", command.missing, current_folder(), errors)
    plan.verbose, plan.calls = "1" * command.verbose, "1" * (command.calls and not is_disabled())
    if command.report:
        plan.report = absolute(command.report)
        if not os.path.isdir(os.path.dirname(plan.report)) or os.path.isdir(plan.report):
            raise lazypatch.PatchError(
                f"--report needs a file in a folder that exists, not {plan.report}"
            )
    return plan


def begin_job(command: Command, plan: Plan) -> Ledger:
    """Pass the plan on to child processes, and have them report to this one."""
    report = "" if "{pid}" in plan.report else plan.report  # the job's, and not each process's
    plan.report = plan.report.removeprefix(report)
    if not plan.is_empty or report or command.rule == "strict":
        plan.export()
    keys = [each.key for each in plan.sets] or ["inherited"] * bool(inherited().sets)
    own = verdict.begin_job(command.rule, report, keys)
    if plan.calls:
        own.enter([["calls"]])
    return own


def load_leniently(plan: Plan) -> "list[str]":
    """For the commands that run no program. Returns the errors of the sets that cannot load."""
    from lazypatch._engine import turn

    turn.keep_going = True
    _registry.verbose = bool(plan.verbose)
    put_on_path(current_folder())
    errors = []
    for patch_set in plan.sets:
        try:
            sets.load_all([patch_set])
        except lazypatch.PatchError as error:
            errors.append(str(error))
    return errors


def current_folder() -> "str | None":
    """None if it has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return None


def put_on_path(folder: "str | None") -> None:
    """Put the program's folder first on ``sys.path``, if Python would have."""
    if folder is not None and not _cpython.has_safe_path():
        sys.path.insert(0, folder)
