"""Writing a diff as git would, so that ``git apply --3way`` takes it too.

A *script* is a diff of the whole file: each line of both texts, with its mark.
"""

import difflib
import hashlib
import re

from lazypatch._text import BOM, plain
from lazypatch._text.hunks import Addition, FileChange
from lazypatch._text.parsing import parse, starts_mail
from lazypatch._text.placing import Hunk

Script = list[tuple[str, bytes]]

_CONTEXT = 3
_HEADING = re.compile(rb"[A-Za-z_$]")  # git's rule, unless it is told that the file is Python
_NO_BLOB = b"0" * 12


class DiffText:
    """A diff in which some files get new parts. All else stays: messages, tests, docs."""

    def __init__(self, data: bytes) -> None:
        data = data.removeprefix(BOM) if data.strip() else b""
        data = data if b"\n" in data else data.replace(b"\r", b"\n")
        self._lines = [line + b"\n" for line in data.removesuffix(b"\n").split(b"\n") if data]
        self._has_crlf = bool(data) and self._lines[0].endswith(b"\r\n")
        self._parts: dict[range, bytes] = {}  # for these lines, counted from 0
        self._added, self._added_at = b"", 0

    def drop(self, change: FileChange) -> None:
        self._parts[self._span(change)] = b""

    def rewrite(
        self, change: FileChange, script: Script, old: bytes | None, new: bytes | None
    ) -> None:
        """``old`` and ``new`` are the script's sides as they are saved, or None for no file."""
        span = self._span(change)
        head = self._lines[span.start : change.hunks[0].line - 1 if change.hunks else span.stop]
        is_git = head[0].startswith(b"diff --git ")
        is_same_kind = new is not None and (old is None) == (
            type(change) is Addition and not change.made_from
        )
        body = _hunks(script, old or b"", new or b"")
        if not (is_same_kind and change.hunks and (is_git or not change.path.startswith("b/"))):
            head = _head(change.path, old, new, bool(body))
        elif not body:  # it now only renames the file, or adds an empty one
            head = [
                e for e in head if not e.startswith((b"--- ", b"+++ ", b"similarity ", b"index "))
            ]
            head += [_index_line(old, new) + b"\n"] * (old is None)
        elif is_git:
            mode = [b" " + e.split()[2] for e in head if e.startswith(b"index ") and e.split()[2:]]
            head = [line for line in head if not line.startswith(b"index ")]
            head.insert(-2, b"".join([_index_line(old, new), *mode, b"\n"]))
        self._parts[span] = b"".join(head) + body

    def add(
        self, path: str, script: Script, old: bytes | None, new: bytes, after_line: int
    ) -> None:
        body = _hunks(script, old or b"", new)
        self._added_at = min(after_line, len(self._lines))
        self._added += b"".join(_head(path, old, new, bool(body))) + body

    def data(self) -> bytes:
        lines = list(self._lines)
        for span, part in self._parts.items():
            lines[span.start : span.stop] = [self._with_own_ends(part), *[b""] * (len(span) - 1)]
        if self._added:
            lines.insert(self._added_at, self._with_own_ends(self._added))
        # A commit of which nothing is left goes with its message, as it does in `git rebase`.
        starts = [place for place, line in enumerate(lines) if starts_mail(line)]
        for start, stop in zip(starts, [*starts[1:], len(lines)], strict=False):
            if not any(
                re.search(rb"(?m)^(diff --git |\+\+\+ )", line) for line in lines[start:stop]
            ):
                lines[start:stop] = [b""] * (stop - start)
        return b"".join(lines)

    def _with_own_ends(self, part: bytes) -> bytes:
        return re.sub(rb"\r?\n", b"\r\n", part) if self._has_crlf else part

    def _span(self, change: FileChange) -> range:
        """With the lines that ``diff -r``, quilt and svn put above a file."""
        start = change.lines.start - 1
        is_plain = self._lines[start].startswith(b"--- ")
        while (
            is_plain
            and start
            and self._lines[start - 1].startswith((b"diff -", b"Index: ", b"=" * 20))
        ):
            start -= 1
        return range(start, change.lines.stop - 1)


def script_between(old: bytes, new: bytes) -> Script:
    before, after = old.splitlines(), new.splitlines()
    script: Script = []
    for deed, start, stop, *others in difflib.SequenceMatcher(None, before, after).get_opcodes():
        script += ((" " if deed == "equal" else "-", line) for line in before[start:stop])
        script += (("+", line) for line in after[others[0] : others[1]] if deed != "equal")
    return script


def hunks_between(old: bytes, new: bytes) -> list[Hunk]:
    """The two texts have to differ."""
    return parse(b"--- a\n+++ b\n" + _hunks(script_between(old, new), old, new))[0][0].hunks


def side_of(script: Script, mark: str) -> bytes:
    return b"".join(line + b"\n" for each, line in script if each in (" ", mark))


def as_saved(text: bytes, model: bytes) -> bytes:
    """The text with the line ends and the byte order mark of the file ``model``."""
    if text == plain(model):
        return model
    text = text if model.endswith((b"\n", b"\r")) or not model else text.removesuffix(b"\n")
    return BOM * model.startswith(BOM) + (
        text.replace(b"\n", b"\r\n") if b"\r\n" in model else text
    )


def _index_line(old: bytes | None, new: bytes | None) -> bytes:
    """git's names for the two files. None is one that does not exist."""
    blobs = (None if each is None else b"blob %d\0%s" % (len(each), each) for each in (old, new))
    hashes = (each and hashlib.sha1(each, usedforsecurity=False).hexdigest() for each in blobs)
    return b"index %s..%s" % tuple(each[:12].encode() if each else _NO_BLOB for each in hashes)


def _head(path: str, old: bytes | None, new: bytes | None, has_hunks: bool) -> list[bytes]:
    after = path.encode()
    before = b"a/" + after[2:] if after.startswith(b"b/") else after
    lines = [b"diff --git %s %s" % (before, after)]
    lines += [b"new file mode 100644"] * (old is None) + [b"deleted file mode 100644"] * (
        new is None
    )
    lines.append(_index_line(old, new))
    if has_hunks:
        lines.append(b"--- " + (b"/dev/null" if old is None else before))
        lines.append(b"+++ " + (b"/dev/null" if new is None else after))
    return [line + b"\n" for line in lines]


def _hunks(script: Script, old: bytes, new: bytes) -> bytes:
    """``old`` and ``new`` are the script's two sides as they are saved, which git wants to see."""
    saved = {"-": iter(old.splitlines(keepends=True)), "+": iter(new.splitlines(keepends=True))}
    rows: Script = []
    for mark, _ in script:
        lines = [(side, next(saved[side], b"")) for side in "-+" if mark in (" ", side)]
        rows += [(" ", lines[0][1])] if mark == " " and lines[0][1] == lines[1][1] else lines
    spans: list[range] = []
    for row in (row for row, (mark, _) in enumerate(rows) if mark != " "):
        start = max(row - _CONTEXT, 0)
        start = spans.pop().start if spans and start <= spans[-1].stop else start
        spans.append(range(start, min(row + _CONTEXT + 1, len(rows))))
    written, heading, done, numbers = [], b"", 0, {"-": 0, "+": 0}
    for span in spans:
        for mark, line in rows[done : span.start]:
            heading = line if mark != "+" and _HEADING.match(line) else heading
            numbers = {side: count + (mark in (" ", side)) for side, count in numbers.items()}
        own, done = rows[span.start : span.stop], span.start
        ranges = [_range(numbers[e], sum(mark in (" ", e) for mark, _ in own)) for e in "-+"]
        written.append((b"@@ -%s +%s @@ %s" % (*ranges, _cut(heading))).rstrip() + b"\n")
        for mark, line in own:
            written += [
                mark.encode(),
                line,
                b"\n\\ No newline at end of file\n" * (line[-1:] != b"\n"),
            ]
    return b"".join(written)


def _range(before: int, count: int) -> bytes:
    return b"%d" % (before + 1) if count == 1 else b"%d,%d" % (before + bool(count), count)


def _cut(heading: bytes) -> bytes:
    """At git's length, and not inside a character."""
    return heading[:80].decode("utf-8", "ignore").encode()
