"""From the bytes of a diff to its entries, by way of unidiff.

unidiff passes over any line that it does not know, and so over the remains of a diff that is cut
off or badly edited. We look at those lines, because half a fix must not pass for the whole.
"""

import codecs
import re

from unidiff import patch as unidiff
from unidiff.errors import UnidiffParseError

from lazypatch._errors import Refusal
from lazypatch._text.hunks import Hunk, Side

_MAIL_START = re.compile(r"From [0-9a-f]{40,64} \w{3} \w{3} ")
_NO_FILE = "/dev/null"
_EPOCH = re.compile(r"(1970-01-01|1969-12-31) \d\d:\d\d:00")  # how diff -N dates an absent file
_EMPTY_BLOB = re.compile(r"index 0+\.\.(e69de29|473a0f4)")
_CUT_OFF = "it is cut off or damaged"


class Entry:
    """One file of a diff. Its paths are as they are written there, and /dev/null is empty."""

    def __init__(self, file: unidiff.PatchedFile, offset: int) -> None:
        self.header = header = [line.rstrip("\n") for line in file.patch_info or ()]
        self.old, self.new = _path(file.source_file), _path(file.target_file)
        self.hunks = [_hunk(hunk, offset) for hunk in file]
        self.is_text = not (file.is_binary_file or file.is_symlink or file.is_submodule)
        is_git = bool(header) and header[0].startswith("diff --git ")
        verbs = [line.partition(" from ")[0] for line in header if is_git]
        moves = [verb for verb in verbs if verb in ("rename", "copy")]
        self.kind = [*moves, "change"][0]
        # Some builds give all files that date, so the hunks have to agree.
        if not self.old or (_EPOCH.match(file.source_timestamp or "") and file.is_added_file):
            self.kind = "add"
        elif not self.new or (_EPOCH.match(file.target_timestamp or "") and file.is_removed_file):
            self.kind = "delete"
        self.path = self.new or self.old  # the old one may be that of a backup
        self.made_from = self.old if moves else ""
        start = file.diff_line_no or 1
        # Other tools are counted from their +++ line.
        first = start + offset - (not is_git and not file.is_binary_file)
        ends = [line.diff_line_no or 0 for hunk in file[-1:] for line in hunk]
        self.lines = range(first, max(ends, default=start + len(header) - 1) + offset + 1)

    def has(self, start: str) -> bool:
        return any(line.startswith(start) for line in self.header)


def parse(data: bytes) -> "list[list[Entry]]":
    """The entries of each commit."""
    lines = _lines(data)
    starts = sorted({0, *(place for place, line in enumerate(lines) if _MAIL_START.match(line))})
    spans = zip(starts, [*starts[1:], len(lines)], strict=True)
    commits = [_parse_commit(_without_message(lines[start:end]), start) for start, end in spans]
    if not any(commits):
        raise Refusal("it holds no unified diff, such as `git diff` or `diff -u` writes")
    if not commits[-1] and _MAIL_START.match(lines[starts[-1]]):
        raise Refusal(f"{_CUT_OFF}: its last commit has no changes")
    return commits


def _lines(data: bytes) -> "list[str]":
    """As latin-1, in which each byte is one character."""
    data = data.removeprefix(codecs.BOM_UTF8)
    if not data.strip():
        raise Refusal("it is empty")
    if b"\0" in data[:100]:
        raise Refusal("it holds NUL bytes, as UTF-16 does; save it as UTF-8")
    if data.lstrip()[:1] == b"<":
        raise Refusal("it is a web page; download the address that ends in .diff or .patch")
    if data.startswith(b"\x1b["):
        raise Refusal("it holds colour codes; write it with `git diff --no-color`")
    line_end = r"\r*\n" if b"\n" in data else r"\r"
    lines = [line + "\n" for line in re.split(line_end, data.decode("latin-1").rstrip("\r"))]
    return lines[:-1] if data.endswith(b"\n") else lines


def _without_message(lines: "list[str]") -> "list[str]":
    """A commit's message may quote a diff. Blank lines in its place keep the line numbers."""
    if _MAIL_START.match(lines[0]) and "---\n" in lines:
        end = lines.index("---\n")
        if not any(line.startswith("diff --git ") for line in lines[:end]):
            return ["\n"] * end + lines[end:]
    return lines


def _parse_commit(lines: "list[str]", offset: int) -> "list[Entry]":
    read = 0

    def count(line: str) -> str:
        nonlocal read
        read += 1
        return line

    try:
        entries = [Entry(file, offset) for file in unidiff.PatchSet(map(count, lines))]
    except (UnidiffParseError, ValueError) as error:
        problem = str(error).partition(":")[0].lower()
        raise Refusal(f"{_CUT_OFF} at line {offset + read}: {problem}") from None
    for entry in entries:
        if entry.is_text and not entry.hunks and not _needs_no_hunk(entry):
            raise Refusal(f"{_CUT_OFF} at line {entry.lines.start}: that file has no hunk")
    _check_the_rest(lines, offset, entries)
    return entries


def _needs_no_hunk(entry: Entry) -> bool:
    if entry.kind == "add":
        return any(map(_EMPTY_BLOB.match, entry.header))
    if entry.kind == "change":
        return entry.has("new mode ") and not entry.has("index ")
    return entry.has("index " if entry.kind == "delete" else "similarity index 100%")


def _check_the_rest(lines: "list[str]", offset: int, entries: "list[Entry]") -> None:
    """Refuse a line that looks like a part of the diff, and that no entry has taken."""
    taken = {number for entry in entries for number in entry.lines}
    is_after_hunk = False
    for number, line in enumerate(lines, offset + 1):
        if number in taken or line.startswith("\\"):
            is_after_hunk = True
        elif line.startswith("Only in ") and line.endswith(".py\n"):
            raise Refusal(f"line {number} names a file and leaves out its text; use diff -ruN")
        elif line.rstrip() == "--":  # a mail's signature follows
            is_after_hunk = False
        elif line.strip() and entries and number > entries[0].lines.start:
            is_last = not "".join(lines[number - offset :][:3]).strip()
            is_headless = is_last and line.startswith(("diff ", "Index: ", "====", "--- "))
            if is_headless or line.startswith("@@") or (is_after_hunk and line[0] in "+- "):
                raise Refusal(f"{_CUT_OFF} at line {number}, which belongs to no hunk")
            is_after_hunk = False


def _path(written: str) -> str:
    written = written.rstrip(" ")
    if written == _NO_FILE:
        return ""
    raw = written.encode("latin-1")
    if written.startswith('"'):  # git quotes a path as C does a string
        raw = raw.strip(b'"').decode("unicode_escape").encode("latin-1")
    return raw.decode("utf-8", "replace")


def _hunk(hunk: unidiff.Hunk, offset: int) -> Hunk:
    lines = [line for line in hunk if line.line_type in (" ", "+", "-")]
    sides = []
    for start, other in ((hunk.source_start, "+"), (hunk.target_start, "-")):
        texts = [line.value[:-1].encode("latin-1") for line in lines if line.line_type != other]
        if texts and start == 1:
            texts[0] = texts[0].removeprefix(codecs.BOM_UTF8)
        # A side without lines is numbered by the line before it.
        sides.append(Side(max(start - bool(texts), 0), texts))
    first = (lines[0].diff_line_no or 0) if lines else 0
    return Hunk(sides[0], sides[1], "".join(line.line_type for line in lines), offset + first - 1)
