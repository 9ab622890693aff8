"""``lazypatch rebase``: rewrite the diffs for the release that is installed, or none of them."""

import os
import sys

from lazypatch._cli import system
from lazypatch._cli.diffs import DiffFile, Project, fits
from lazypatch._cli.options import Command, UsageError
from lazypatch._errors import PatchError, Refusal
from lazypatch._text import Series
from lazypatch._text.rebasing import MergedStep, Step


def main(command: Command) -> int:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    project = Project(command)
    if project.errors:
        raise PatchError(project.errors[0])
    if not project.files:
        raise UsageError("no diff to rebase: give -p, set LAZYPATCH, or add [tool.lazypatch]")
    series, steps = project.carry(project.parts)
    if stuck := [file for file in steps if any(step.conflicts for step in steps[file])]:
        _list_conflicts(command, stuck, steps)
        return 1
    drafts = {file: data for file in steps if (data := _draft(project, file, steps[file]))}
    try:
        _check_drafts(project, drafts, series)
        for file, data in drafts.items():
            file.save(data)
    except Refusal as refusal:
        raise PatchError(str(refusal)) from None
    for file in project.files:
        print(f"{file.name}: {_outcome(file, steps.get(file, []), file in drafts)}")
    return 0


def _list_conflicts(
    command: Command, stuck: list[DiffFile], steps: dict[DiffFile, list[Step]]
) -> None:
    conflicts = [each for file in stuck for step in steps[file] for each in step.conflicts]
    for conflict in conflicts:
        print(f"conflict: {conflict}")
    print(f"\n{_count(len(conflicts), 'conflict')}, so no file is changed. Run this, then rebase:")
    for file in stuck:
        sets = [
            word
            for each in command.patches
            for word in ("-p", each)
            if command.patches != [file.name]
        ]
        print(f"  lazypatch edit {system.spelled([*sets, '-o', file.name])}")


def _draft(project: Project, file: DiffFile, steps: list[Step]) -> bytes:
    """What the file is to hold. Empty if it needs no change."""
    if all(step.is_needless for step in steps):
        # Until it is deleted, a run has to see that upstream has it. That takes today's context.
        stale = [step for step in steps if isinstance(step, MergedStep)]
        for step in stale:
            project.rewrite(file, step, step.script())
        return file.text.data() if stale else b""
    if fits(steps) and not any(step.is_needless for step in steps):
        return b""
    project.refresh(file, steps)
    return file.text.data()


def _check_drafts(project: Project, drafts: dict[DiffFile, bytes], merged: Series) -> None:
    """Read back what is about to be written. It has to fit as it is, and give the merged texts."""
    series, steps = project.carry(project.parts, drafts)
    for file, own in steps.items():
        for step in own:
            if not fits([step]) or series.read(step.change.module) != merged.read(
                step.change.module
            ):
                raise Refusal(
                    f"{step.change.path} in {file.name} has no place that a diff could be sure of; "
                    "no file is changed, so make that part again with more context"
                )
    for file in drafts:
        file.check_unchanged()
        if not (os.access(file.key, os.W_OK) and os.access(os.path.dirname(file.key), os.W_OK)):
            raise Refusal(f"{file.name} or its folder is read-only, so no file is changed")


def _outcome(file: DiffFile, steps: list[Step], is_written: bool) -> str:
    if file.skipped_because:
        return f"left alone, since {file.skipped_because}"
    if not steps:
        return "left alone, since its modules are not installed"
    if all(step.is_needless for step in steps):
        return "obsolete, since upstream already has all of it; delete it"
    if not is_written:
        return "fits"
    merged = dropped = 0
    for step in steps:
        if step.is_needless:
            dropped += len(step.change.hunks)
        elif isinstance(step, MergedStep):
            dropped += len(step.merge.taken)
            merged += len(step.merge.misfits.keys() - step.merge.taken)
    deeds = [f"{_count(merged, 'hunk')} merged"] * bool(merged)
    deeds += [f"{_count(dropped, 'hunk')} dropped that upstream has"] * bool(dropped)
    return ", ".join(["rebased", *deeds])


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)
