"""From the bytes of a diff to its entries.

As ``patch`` does, this passes over the prose before and between the files. But it refuses a line
that looks like the remains of a file or a hunk, because half a fix must not pass for the whole.

It imports nothing, not even ``re``: each worker reads the diffs, and they may change that module.
"""

from lazypatch._errors import Refusal
from lazypatch._text import BOM
from lazypatch._text.placing import Hunk, Side

_CUT_OFF = "it is cut off or damaged"
_MOST_LOST_BLANKS = 3  # as many as GNU patch makes up for
_EPOCH = (b"1970-01-01 ", b"1969-12-31 ")  # how diff -N dates an absent file
_ABSENT = (b"(nonexistent)", b"(revision 0)")  # and how svn marks one
_EMPTY_BLOBS = (b"e69de29", b"473a0f4")
_GIT_FIELDS = (
    *(b"old mode", b"new mode", b"new file mode", b"deleted file mode", b"index"),
    *(b"rename from", b"rename to", b"copy from", b"copy to"),
    *(b"similarity index", b"dissimilarity index"),
)
_LINK_MODES = (b"120000", b"160000")  # a symbolic link, and a submodule
_MONTHS = b"Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


class Entry:
    """One file of a diff. Its paths are as they are written there."""

    # Or "add", "delete", "rename" or "copy". "mention" is for a line that starts with "Only in".
    kind = "change"
    is_text = True
    has_index_line = False  # as quilt and svn write
    blob = b""  # the start of git's hash of the old file, if the diff gives it
    lines: range  # the numbers of its lines in the diff

    def __init__(self, old: str, new: str) -> None:
        self.old, self.new = old, new  # empty if the diff has no name for a side
        self.hunks: list[Hunk] = []

    @property
    def path(self) -> str:
        """One of the two may be that of a copy, as in ``diff -u m.py m.py.new``."""
        is_copy = self.old.endswith(".py") and not self.new.endswith(".py")
        return self.old if (is_copy and self.kind == "change") else self.new or self.old

    @property
    def made_from(self) -> str:
        return self.old if self.kind in ("rename", "copy") else ""


def parse(data: bytes) -> "list[list[Entry]]":
    """The entries of each commit."""
    commits = _Reader(_lines(data)).commits()
    if commits[-1] and commits[-1][-1].hunks and not data.endswith((b"\n", b"\r")):
        commits[-1][-1].hunks[-1].may_be_cut_off = True
    if not any(commits):
        raise Refusal("it holds no unified diff, such as `git diff` or `diff -u` writes")
    if not commits[-1]:
        raise Refusal(f"{_CUT_OFF}: its last commit has no changes")
    return commits


def _lines(data: bytes) -> "list[bytes]":
    data = data.removeprefix(BOM)
    if not data.strip():
        raise Refusal("it is empty")
    if b"\0" in data[:100]:
        raise Refusal("it holds NUL bytes, as UTF-16 does; save it as UTF-8")
    if data.lstrip()[:2].lower() in (b"<!", b"<h", b"<?"):
        raise Refusal("it is a web page; download the address that ends in .diff or .patch")
    if data.startswith(b"\x1b["):
        raise Refusal("it holds colour codes; write it with `git diff --no-color`")
    end = b"\n" if b"\n" in data else b"\r"
    return [line.rstrip(b"\r") for line in data.removesuffix(end).split(end)]


class _Reader:
    def __init__(self, lines: "list[bytes]") -> None:
        self._lines = lines
        self._place = 0  # of the next line, and so the number of the last one that was read

    def commits(self) -> "list[list[Entry]]":
        commits: list[list[Entry]] = [[]]
        is_after_hunk = False
        while self._place < len(self._lines):
            start, line = self._place, self._peek()
            if starts_mail(line):
                commits.append([])
                self._pass_message()
                is_after_hunk = False
            elif (entry := self._entry()) is not None:
                entry.lines = range(start + 1, self._place + 1)
                commits[-1].append(entry)
                is_after_hunk = bool(entry.hunks)
            else:
                self._check_prose(bool(commits[-1]), is_after_hunk)
                is_after_hunk = is_after_hunk and not line.strip()
                self._place += 1
        return commits

    def _peek(self, ahead: int = 0) -> bytes:
        place = self._place + ahead
        return self._lines[place] if 0 <= place < len(self._lines) else b""

    def _take(self) -> bytes:
        self._place += 1
        return self._peek(-1)

    def _pass_message(self) -> None:
        """A commit's message may quote a diff. It ends at ``---``, if git has written that."""
        self._place += 1
        for place in range(self._place, len(self._lines)):
            line = self._lines[place]
            if line == b"---":
                self._place = place + 1
            if line == b"---" or line.startswith(b"diff --git ") or starts_mail(line):
                return

    def _check_prose(self, follows_a_file: bool, is_after_hunk: bool) -> None:
        line, number = self._peek(), self._place + 1
        if line.startswith((b"diff --cc ", b"diff --combined ", b"@@@ -")):
            raise Refusal(
                f"line {number} starts the combined diff of a merge; compare with one parent, as "
                "`git diff COMMIT^ COMMIT` does"
            )
        is_context = line.startswith(b"*** ") and self._peek(2).startswith(b"*" * 15)
        is_command = line[:1].isdigit() and not line.translate(None, b"0123456789,acd")
        if is_context or (is_command and self._peek(1)[:1] in (b"<", b">")):
            form = "context" if is_context else "normal"
            raise Refusal(f"line {number} starts a diff in {form} format; write it with `diff -u`")
        is_last = not any(self._peek(ahead).strip() for ahead in (1, 2, 3))
        is_headless = is_last and line.startswith((b"diff ", b"Index: ", b"====", b"--- "))
        is_signature = line.rstrip() == b"--"
        is_change = bool(line.strip()) and line[:1] in b"+- " and not is_signature
        is_stray = is_headless or line.startswith(b"@@") or (is_after_hunk and is_change)
        if (follows_a_file and is_stray) or _hunk_header(line):
            raise Refusal(f"{_CUT_OFF} at line {number}, which belongs to no hunk")

    def _entry(self) -> "Entry | None":
        line = self._peek()
        if line.startswith(b"diff --git "):
            return self._git_entry()
        if line.startswith(b"--- ") and self._peek(1).startswith(b"+++ "):
            return self._plain_entry()
        if line.startswith(b"Only in ") and b": " in line:
            entry = Entry("", _decode(b"/".join(line[8:].split(b": ", 1)).replace(b"//", b"/")))
            entry.kind = "mention"
        elif line.startswith(b"Binary files ") and line.endswith(b" differ"):
            old, _, new = line[13:-7].partition(b" and ")
            entry = Entry(_decode(old), _decode(new))
        elif line.startswith(b"Binary file ") and line.endswith(b" has changed"):  # hg
            entry = Entry("", _decode(line[12:-12]))
        elif line.startswith(b"Cannot display: ") and self._peek(-2).startswith(b"Index: "):  # svn
            entry = Entry("", _decode(self._peek(-2)[7:]))
        else:
            return None
        entry.is_text = False
        self._place += 1
        return entry

    def _plain_entry(self) -> Entry:
        start = self._place + 1
        has_index_line = any(self._peek(-back).startswith(b"Index: ") for back in (1, 2))
        (old, old_note), (new, new_note) = (_labelled(self._take()[4:]) for _ in range(2))
        entry = Entry(old, new)
        entry.has_index_line, entry.hunks = has_index_line, self._hunks()
        if not entry.hunks or not (old or new):
            raise Refusal(f"{_CUT_OFF} at line {start}: that file has no hunk, or no name")
        # Some builds give all files the date of an absent one, so the hunk has to agree.
        first, marks = entry.hunks[0], _EPOCH + _ABSENT
        is_whole = len(entry.hunks) == 1 and first.old.start == first.new.start == 0
        if not old or (is_whole and not first.old.lines and old_note.startswith(marks)):
            entry.kind = "add"
        elif not new or (is_whole and not first.new.lines and new_note.startswith(marks)):
            entry.kind = "delete"
        return entry

    def _git_entry(self) -> Entry:
        start, names, fields = self._place + 1, self._take()[11:].rstrip(), {}
        while key := next((key for key in _GIT_FIELDS if self._peek().startswith(key + b" ")), b""):
            fields[key] = self._take()[len(key) + 1 :].rstrip()
        moves = [kind for kind in ("rename", "copy") if f"{kind} from".encode() in fields]
        old, new = _two_paths(names, fields.get(b"rename to", fields.get(b"copy to", b"")))
        if self._peek().startswith(b"--- ") and self._peek(1).startswith(b"+++ "):
            entry = self._plain_entry()
            # The name of an absent side shows the prefix, unless the other was mended by hand.
            if entry.path in (old, new):
                entry.old, entry.new = entry.old or old, entry.new or new
        else:
            entry = Entry(old, new)
            entry.is_text = not self._peek().startswith((b"Binary files ", b"GIT binary patch"))
            self._place += not entry.is_text
            if not new or (entry.is_text and not _needs_no_hunk(fields)):
                raise Refusal(f"{_CUT_OFF} at line {start}: that file has no hunk")
        moves += ["add"] * (b"new file mode" in fields)
        moves += ["delete"] * (b"deleted file mode" in fields)
        entry.kind = [*moves, entry.kind][0]
        entry.blob = fields.get(b"index", b"").partition(b"..")[0]
        modes = (value.split()[-1:] for key, value in fields.items() if b" to" not in key)
        entry.is_text = entry.is_text and not any(mode[0] in _LINK_MODES for mode in modes if mode)
        return entry

    def _hunks(self) -> "list[Hunk]":
        hunks: list[Hunk] = []
        while True:
            blanks = 0  # people leave some between hunks
            while self._place + blanks < len(self._lines) and not self._peek(blanks).strip():
                blanks += 1
            if (header := _hunk_header(self._peek(blanks))) is None:
                return hunks
            self._place += blanks + 1
            hunks.append(self._hunk(*header))

    def _hunk(self, numbers: "list[int]", heading: bytes) -> Hunk:
        header_line, (old_start, old_count, new_start, new_count) = self._place, numbers
        old: list[bytes] = []
        new: list[bytes] = []
        marks = []
        while len(old) < old_count or len(new) < new_count:
            lacking = old_count - len(old)
            # A hook that trims the end of a file takes the blank lines of the context with it.
            is_trimmed = lacking == new_count - len(new) <= _MOST_LOST_BLANKS and old != new
            if self._place >= len(self._lines) and not is_trimmed:
                raise Refusal(f"{_CUT_OFF} at line {self._place}: its last hunk ends too soon")
            line = self._take()
            # An editor that strips blanks leaves nothing of the mark, or only the line's own tab.
            mark, text = (" ", line) if line[:1] in (b"", b"\t") else (chr(line[0]), line[1:])
            if mark != "\\":  # "No newline at end of file"
                old += [text] * (mark != "+")
                new += [text] * (mark != "-")
                marks.append(mark)
            if mark not in " +-\\" or len(old) > old_count or len(new) > new_count:
                problem = f"the hunk at line {header_line} does not have the lines that it counts"
                raise Refusal(f"{_CUT_OFF} at line {self._place}: {problem}")
        self._place += self._peek().startswith(b"\\")
        hunk = Hunk(_side(old_start, old), _side(new_start, new), "".join(marks), header_line)
        hunk.heading, hunk.may_be_cut_off = heading, self._place > len(self._lines)
        self._place = min(self._place, len(self._lines))
        return hunk


def _side(number: int, lines: "list[bytes]") -> Side:
    if lines and number == 1:
        lines[0] = lines[0].removeprefix(BOM)
    return Side(max(number - bool(lines), 0), lines)  # one without lines has the number before it


def starts_mail(line: bytes) -> bool:
    words = line.split() if line.startswith(b"From ") else []
    return len(words) > 3 and len(words[1]) in (40, 64) and words[3] in _MONTHS


def _hunk_header(line: bytes) -> "tuple[list[int], bytes] | None":
    """``@@ -3,7 +3 @@ def f():`` gives ``[3, 7, 3, 1]`` and ``def f():``."""
    if not line.startswith(b"@@ -"):
        return None
    ranges, end, heading = line[4:].partition(b" @@")
    sides = [(side if b"," in side else side + b",1").split(b",") for side in ranges.split(b" +")]
    numbers = [each for side in sides for each in side]
    if (
        end
        and list(map(len, sides)) == [2, 2]
        and all(n.isdigit() and len(n) < 10 for n in numbers)
    ):
        return list(map(int, numbers)), heading.strip()
    return None


def _needs_no_hunk(fields: "dict[bytes, bytes]") -> bool:
    old, _, new = fields.get(b"index", b"").partition(b"..")
    if b"new file mode" in fields:
        return new.startswith(_EMPTY_BLOBS)
    if b"deleted file mode" in fields:
        return bool(old)
    if b"rename from" in fields or b"copy from" in fields:  # hg gives no similarity
        has_both = b"rename to" in fields or b"copy to" in fields
        return has_both and fields.get(b"similarity index", b"100%") == b"100%"
    return b"new mode" in fields and not old


def _two_paths(names: bytes, moved_to: bytes) -> "tuple[str, str]":
    """Those of a ``diff --git`` line. They may hold spaces, but the second's end is known."""
    if names.endswith(b'"'):
        cut = names.rfind(b' "')
    elif moved_to:
        cut = names.rfind(b" ", 0, max(len(names) - len(moved_to), 0))
    else:  # the same name twice
        cut = names.find(b" ") if names.count(b" ") == 1 else len(names) // 2
    if names[cut : cut + 1] != b" ":
        return "", ""
    return _decode(names[:cut]), _decode(names[cut + 1 :])


def _labelled(text: bytes) -> "tuple[str, bytes]":
    """The path and the date of a ``---`` or ``+++`` line. A terminal makes spaces of their tab."""
    path, tab, note = text.strip().partition(b"\t")
    words = [] if tab else path.split(b" ")
    for place, word in enumerate(words[1:], 1):
        is_date = (word[:4].isdigit() and word[4:5] == b"-") or word in _MONTHS
        if is_date or word.startswith(b"(") or words[place - 1].endswith(b".py"):
            place -= word in _MONTHS and place > 1  # the day of the week comes first
            path, note = b" ".join(words[:place]), b" ".join(words[place:])
            break
    return _decode(path.rstrip()), note.strip()


def _decode(path: bytes) -> str:
    if path.startswith(b'"'):  # git quotes a path as C does a string
        path = b"\\".join(
            map(_unescaped, path.removeprefix(b'"').removesuffix(b'"').split(b"\\\\"))
        )
    return "" if path == b"/dev/null" else path.replace(b"\\", b"/").decode("utf-8", "replace")


def _unescaped(text: bytes) -> bytes:
    """With bytes for octal escapes. A module's path can have no other escape."""
    parts = text.split(b"\\")
    for place, part in enumerate(parts[1:], 1):
        is_octal = len(part) > 2 and part[0] in b"0123" and not part[:3].strip(b"01234567")
        parts[place] = bytes([int(part[:3], 8)]) + part[3:] if is_octal else b"\\" + part
    return b"".join(parts)
