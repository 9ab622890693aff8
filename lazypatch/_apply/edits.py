"""When edits and diffs apply, and what becomes of them.

They are due with each execution of their module, as other patches are, but they have their turn
before the body runs. One that comes too late for that goes through a run like any patch, and
``late_edits`` takes it from there. This file has what both share: which patches make up a module's
text, and whether a whole diff fits.
"""

import sys

from lazypatch import _watching
from lazypatch._apply import guards, lifecycle
from lazypatch._apply.outcome import Outcome
from lazypatch._changes import FileChange
from lazypatch._cpython import namespace
from lazypatch._errors import Refusal
from lazypatch._registry import Record
from lazypatch._source import cache, loading, matching, reading, showing
from lazypatch._source.revision import OBSOLETE, Misfit, Revision, path_in, target_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType

    Reader = Callable[[], tuple[str, bytes | None]]  # gives a module's file and upstream's text


class Edited:
    """A module's text with its edits, compiled. ``code`` is None if they change nothing."""

    def __init__(self, name: str, read: "Reader", records: "list[Record]") -> None:
        """Raises Misfit."""
        self.name, self.records = name, records
        self.rounds = {record: record.round for record in records}
        try:
            self.file, upstream = read()
        except (OSError, Refusal) as obstacle:
            raise Misfit(records[-1], Refusal(f"its text cannot be changed: {obstacle}")) from None
        for record in records:
            _check_expectation(record, name, upstream)
        self.revision = Revision(name, upstream, records, _text_of_source)
        self.text = self.revision.text
        adds = [each.payload for each in self.revision.steps if is_of_kind(each, "add")]
        is_upstreams = self.text is None or (self.text == upstream and not adds)
        self.code = None if is_upstreams else self._compile(adds[-1].path if adds else self.file)

    def settle(self) -> None:
        """An edit whose target the text does not define stays due."""
        for record, in_round in self.rounds.items():
            if record in self.revision.steps or record in self.revision.skipped:
                lifecycle.settle(record, in_round, self.revision.skipped.get(record))

    def show(self, module: object) -> None:
        if self.code is None or self.text is None or self.file.startswith("<"):
            showing.hide(self.file)
        else:
            name = str(namespace(module).get("__name__"))
            showing.show(name, self.file, self.code.co_filename, self.text)

    def _compile(self, planned_file: str) -> "CodeType":
        assert self.text is not None
        try:
            return cache.compile_copy(self.name, self.file or planned_file, self.text)
        except (SyntaxError, ValueError) as error:
            line = str(getattr(error, "text", None) or "").strip()
            problem = f"{getattr(error, 'msg', error)} at line {getattr(error, 'lineno', '?')}"
            cause = Refusal(f"the result does not compile: {problem}" + f": {line}" * bool(line))
            raise Misfit(self.revision.blame(_compiles), cause) from None


class Running:
    """What a module has run. It holds until the module executes again, with another spec."""

    def __init__(self, module: object, edited: Edited, ran: "bytes | None") -> None:
        self.spec = namespace(module).get("__spec__")
        self.edited = edited  # what its functions run now
        self.ran = ran  # the text that its body has run
        self.codes: list[CodeType] = []  # of each text that its functions have had


running: "dict[str, Running]" = {}  # by the module's own name, which for a program is __main__


def running_in(module: object) -> "Running | None":
    found = running.get(namespace(module).get("__name__", ""))
    return found if found and found.spec is namespace(module).get("__spec__") else None


def before_execution(
    name: str,
    module: object,
    read: "Reader",
    fail: "Callable[[Record, Exception], None]",
    more: "list[Record]",
) -> "Edited | None":
    """What the module is to run. ``fail`` returns only if the patch's group handles the failure.

    ``more`` are the edits of ``__main__``, if the module is the program.
    """
    for record in (*records_for(name), *more):
        if not _is_skipped_diff(record):
            lifecycle.start_round(record)
    while True:
        try:
            known = sorted({*records_for(name), *more}, key=lambda record: record.serial)
            records = [record for record in known if is_let_through(record)]
            if not records:
                return None
            edited = Edited(name, read, records)
            check_diffs(records, but=name)
            break
        except Misfit as misfit:
            _watching.watch(misfit.record, name)  # it is to fail each later import of this module
            fail(misfit.record, misfit.cause)
    running[namespace(module).get("__name__", name)] = Running(module, edited, edited.text)
    edited.show(module)
    edited.settle()
    return edited


def reader(name: str, loader: object) -> "Reader":
    """A module that a diff adds has a file of its own, and upstream may have another, or none."""
    if type(loader) is loading.AddedLoader:
        return lambda: (loader.path, loading.read_upstream(name)[1])
    if loader is None and all(is_of_kind(record, "delete") for record in records_for(name)):
        return lambda: loading.read_upstream(name)
    return lambda: loading.read(loader, name)


def records_for(name: str) -> "list[Record]":
    """The edits and diffs of this very module, and not of one below it."""
    records = [record for record in _watching.watching(name) if record.verb.edits_text]
    return [record for record in records if is_alive(record) and is_for(record, name)]


def is_for(record: Record, name: str) -> bool:
    modules = target_of(record).modules
    if name == modules[-1] or record.target.split is not None or name not in modules:
        return name == modules[-1]
    # In the dotted spelling, the next part is an attribute if there is no such submodule.
    child = modules[modules.index(name) + 1]
    is_added = any(is_of_kind(other, "add") for other in _watching.watching(child))
    return not is_added and loading.upstream_spec(child) is None


def is_alive(record: Record) -> bool:
    return record.state not in ("failed", "undone")


def is_of_kind(record: Record, kind: str) -> bool:
    return isinstance(record.payload, FileChange) and record.payload.kind == kind


def is_let_through(record: Record) -> bool:
    """Ask the guards, and skip the patch if they object. Raises Misfit if they raise.

    A diff's are asked only once, since two answers could leave it half applied.
    """
    in_round = record.round
    if not is_alive(record) or record.guards_passed_round == in_round:
        return is_alive(record)
    if not record.is_due:
        return record.state == "applied" or record.problem == OBSOLETE
    answers = record.payload.diff.objections if isinstance(record.payload, FileChange) else []
    if not answers:
        try:
            answers.append(guards.objection(record))
        except Exception as error:
            raise Misfit(record, error) from None
    if answers[0] is None:
        lifecycle.pass_guards(record, in_round)
    else:
        lifecycle.settle(record, in_round, skipped_because=answers[0])
    return answers[0] is None


def check_diffs(records: "list[Record]", but: str = "") -> None:
    """See that these patches' diffs fit all their files in the same top-level package.

    A module that is not going to exist never executes, so its patches are settled here.
    """
    for change in [record.payload for record in records if isinstance(record.payload, FileChange)]:
        diff, top = change.diff, change.module.partition(".")[0]
        if diff.is_registered and top not in diff.fits:
            names = [each.module for each in diff.changes if each.module.partition(".")[0] == top]
            checked = [_as_it_would_be(name) for name in dict.fromkeys(names) if name != but]
            diff.fits.add(top)
            for edited in checked:
                if edited and edited.text is None and edited.name not in sys.modules:
                    edited.settle()


def check_diff_of(record: Record, outcome: Outcome) -> None:
    """For a diff's change to a module that cannot be imported. That decides its state."""
    while record.is_due:
        try:
            if is_let_through(record):
                record.payload.diff.fits.discard(record.target.modules[0])
                check_diffs([record])
            return
        except Misfit as misfit:
            outcome.fail(misfit.record, misfit.cause)


def _as_it_would_be(name: str, before: float = float("inf")) -> "Edited | None":
    records = [record for record in records_for(name) if record.serial < before]
    records = [record for record in records if is_let_through(record)]
    return Edited(name, lambda: loading.read_upstream(name), records) if records else None


def _text_of_source(change: FileChange) -> "bytes | None":
    assert change.source is not None
    edited = _as_it_would_be(change.source, before=change.commit_start.record.serial)
    return loading.read_upstream(change.source)[1] if edited is None else edited.text


def _is_skipped_diff(record: Record) -> bool:
    return isinstance(record.payload, FileChange) and any(record.payload.diff.objections)


def _check_expectation(record: Record, name: str, upstream: "bytes | None") -> None:
    if record.expect is not None and upstream is not None:
        try:
            guards.check_expectation(record, matching.definitions(upstream, path_in(name, record)))
        except matching.NotDefined:
            pass
        except Refusal as refusal:
            raise Misfit(record, refusal) from None


def _compiles(text: bytes) -> bool:
    try:
        reading.compile_quietly(text)
    except (SyntaxError, ValueError):
        return False
    return True
