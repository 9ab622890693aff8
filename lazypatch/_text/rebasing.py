"""A series of changes on a release that they were not made for, merged wherever that is safe."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from lazypatch._errors import Needless, Refusal
from lazypatch._text import Change, Series, SourceTree, apply_series, syntax
from lazypatch._text.hunks import Addition, Deletion, FileChange
from lazypatch._text.merging import Merge, Piece, Taken, between_markers
from lazypatch._text.writing import Script, script_between, side_of


class Step:
    """What one diff does to one module there. This class is for a change that fits."""

    is_needless = False
    conflicts: Sequence[str] = ()

    def __init__(self, change: FileChange, start: bytes | None, result: bytes | None) -> None:
        self.change, self.start, self.result = change, start, result
        self.source = start  # what its hunks are for; another module's text, if it renames that

    def to_edit(self) -> bytes:
        return self.result or b""

    def script(self) -> Script | None:
        """None if its part of the diff is best left as it is."""
        if type(self.change) is not FileChange or self.start is None or self.result is None:
            return None
        script = Merge(self.start, self.change.hunks).script()  # which keeps the hunks' shape
        return (
            script
            if side_of(script, "+") == self.result
            else script_between(self.start, self.result)
        )


class NeedlessStep(Step):
    is_needless = True


class MergedStep(Step):
    def __init__(self, change: FileChange, start: bytes | None, source: bytes) -> None:
        self.merge = merge = Merge(source, change.hunks, change.is_blind_in(source))
        merge.dispute(dict(_flaws(merge, source)))
        super().__init__(change, start, merge.text())
        self.source, names = source, change.names()
        self.is_needless = not merge.conflicts and self.result == start
        self.conflicts = [
            f"{names[e.hunk]}, at line {e.span.start + 1}: {e.why}" for e in merge.conflicts
        ]

    def to_edit(self) -> bytes:
        return self.merge.text(self.change.names())

    def script(self) -> Script:
        """Of a change that upstream has, that which shows it to be obsolete."""
        return self.merge.script(Taken) if self.is_needless else self.merge.script()


class StuckStep(Step):
    """The whole file is in conflict: upstream has added or removed it, or still works on it."""

    def __init__(self, change: FileChange, start: bytes | None, why: str) -> None:
        super().__init__(change, start, start)
        self._name = f"{change.path} ({change.diff_file}:{change.lines.start})"
        self.conflicts = [f"{self._name}: {why}"]

    def to_edit(self) -> bytes:
        old = [line for hunk in self.change.hunks for line in hunk.old.lines]
        new = [line for hunk in self.change.hunks for line in hunk.new.lines]
        lines = between_markers((self.start or b"").splitlines(), old, new, self._name)
        return b"".join(line + b"\n" for line in lines)


def rebase(tree: SourceTree, changes: Sequence[Change]) -> tuple[Series, dict[Change, Step]]:
    """The steps are those of the diffs. A conflict is left out of what the next change meets."""
    steps: dict[Change, Step] = {}

    def mend(change: Change, text: bytes | None, before: SourceTree) -> bytes | None:
        if not isinstance(change, FileChange):
            return text
        steps[change] = _mended(change, text, before)
        return steps[change].result

    series = apply_series(tree, changes, mend)
    for change in (each for each in changes if isinstance(each, FileChange) and each not in steps):
        outcome, start = series.outcomes[change], series.starts.get(change)
        if outcome is None:
            steps[change] = Step(change, start, series.steps[change])
        elif isinstance(outcome, Needless):
            steps[change] = NeedlessStep(change, start, start)
        else:  # its module cannot be read
            raise Refusal(f"{change.diff_file} changes {change.module}, and {outcome}")
    stuck = {each.change.module for each in steps.values() if each.conflicts}
    last = {
        each.module: steps[each]
        for each in changes
        if each in steps and not steps[each].is_needless
    }
    for module, step in last.items():
        if module not in stuck and not syntax.compiles(series.read(module) or b""):
            step.conflicts = [
                f"{step.change.path} ({step.change.diff_file}): the result does not compile"
            ]
    return series, steps


def _mended(change: FileChange, text: bytes | None, before: SourceTree) -> Step:
    if type(change) is Deletion:
        return StuckStep(change, text, "the diff deletes this module, and upstream has changed it")
    if type(change) is Addition and text:
        return StuckStep(
            change, text, "the diff adds this module, and upstream has another text there"
        )
    source = before.read(change.made_from) if change.made_from else text
    if source is None:
        return StuckStep(change, None, f"there is no module {change.made_from or change.module!r}")
    return MergedStep(change, text, source)


def _flaws(merge: Merge, source: bytes) -> Iterator[tuple[Piece, str]]:
    """What only the whole result shows: that it does not compile, or defines a thing twice."""
    places = {line + 1: piece for piece, lines in merge.places_in_result() for line in lines}
    try:
        tree = syntax.compile_quietly(merge.text(), ast.PyCF_ONLY_AST)
        syntax.compile_quietly(tree)
    except (SyntaxError, ValueError) as error:
        if not merge.conflicts and syntax.compiles(source):
            line = getattr(error, "lineno", None) or 0
            piece, _ = min(merge.places_in_result(), key=lambda each: abs(each[1].start - line))
            yield piece, f"the merged text would not compile: {getattr(error, 'msg', error)}"
        return
    for scope in (e for e in ast.walk(tree) if isinstance(e, (ast.Module, *syntax.DEFINITIONS))):
        lines: dict[str, list[int]] = {}
        for statement in scope.body:
            for name, line in _declared(statement, isinstance(scope, (ast.Module, ast.ClassDef))):
                lines.setdefault(name, []).append(line)
        for name, both in lines.items():
            if not all(line in places for line in both):
                for line in (line for line in both if line in places):
                    known = b" ".join(places[line].hunk.old.lines)
                    if name.rpartition(" ")[2].encode() not in known:  # or its author has seen it
                        yield (
                            places[line],
                            f"upstream already has {name.rpartition(' ')[2]} elsewhere",
                        )


def _declared(statement: Any, takes_assignments: bool) -> Iterator[tuple[str, int]]:
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        yield from (
            (each.asname or each.name, each.lineno) for each in statement.names if each.name != "*"
        )
    elif isinstance(statement, syntax.DEFINITIONS):
        # A setter, an overload or a registered function shares its name on purpose.
        decorators = sorted(ast.unparse(each) for each in statement.decorator_list)
        shares = [
            e
            for e in decorators
            if e.endswith(("setter", "deleter", "overload")) or "register" in e
        ]
        yield " ".join([*shares, statement.name]), statement.lineno
    elif takes_assignments and isinstance(statement, (ast.Assign, ast.AnnAssign)):
        for target in getattr(statement, "targets", None) or [statement.target]:  # type: ignore[union-attr]
            if isinstance(target, ast.Name):
                yield target.id, statement.lineno
