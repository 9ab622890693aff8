"""For ``--calls``: which hunks of an edit or a diff have had a new line run."""

from lazypatch._cpython import IS_FUNCTION
from lazypatch._effects.text import Draft, Text
from lazypatch._engine import monitor
from lazypatch._engine.monitor import lines_of
from lazypatch._hints import Any, CodeType

# By the file that the code names, and then by line: the patch, and the number of its hunk.
_owners: "dict[str, tuple[Draft, dict[int, tuple[Text, str]]]]" = {}


def watch_hunks(patch: Text, draft: Draft, watch: "Any") -> "list[str]":
    """Returns the numbers of the hunks that have a line which can run."""
    owners = watch_draft(draft, watch).values()
    return sorted({number for each, number in owners if each is patch}, key=int)


def watch_draft(draft: Draft, watch: "Any") -> "dict[int, tuple[Text, str]]":
    monitor.follow_new_code()
    if draft.code is None:
        return {}
    file = draft.code.co_filename
    if file not in _owners or _owners[file][0] is not draft:
        _owners[file] = draft, _lines_that_count(draft, draft.code)
        watch_code(draft.code, watch)
    return _owners[file][1]


def watch_code(whole: "CodeType", watch: "Any") -> None:
    """An early patch compiles the edited text once more."""
    owners = _owners[whole.co_filename][1] if whole.co_filename in _owners else {}

    def reached(line: int) -> object:
        return line in owners and watch.ran(owners[line][0].record, owners[line][1])

    for code in monitor.with_inner(whole) if owners else ():
        if not lines_of(code).isdisjoint(owners):
            # The line of `def f(): return 1` also runs as the function is defined.
            inner = [e for e in monitor.with_inner(code)[1:] if _is_function(e)]
            short = {e.co_firstlineno for e in inner if monitor.is_one_liner(e)}
            monitor.on_line(code, lambda line, short=short: line in short or reached(line))  # type: ignore[misc]


def _is_function(code: "CodeType") -> bool:
    return bool(code.co_flags & IS_FUNCTION) and not code.co_name.startswith("<")


def _lines_that_count(draft: Draft, whole: "CodeType") -> "dict[int, tuple[Text, str]]":
    owners: list[tuple[Text, str] | None] = [None] * (draft.upstream or b"").count(b"\n")
    for patch, before, _ in draft.history():
        for number, span, added in reversed(patch.change_for(draft.name).blocks(before)):
            owners[span.start : span.stop] = [(patch, str(number))] * added
    found = {line: owner for line, owner in enumerate(owners, 1) if owner}
    codes = monitor.with_inner(whole)
    lines = set().union(*map(lines_of, codes))
    # A new function's `def` runs at the import, which shows nothing.
    for code in filter(_is_function, codes):
        body = min(lines_of(code) - {code.co_firstlineno}, default=0)
        if body in found:
            lines -= {
                line for line in range(code.co_firstlineno, body) if found.get(line) == found[body]
            }
    return {line: owner for line, owner in found.items() if line in lines}
