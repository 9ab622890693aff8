"""What an edit or a diff asks for, as plain data. ``_source`` carries it out.

A diff is kept as bytes, as git keeps it, so it fits a source file in any encoding. Line ends are
left out on both sides.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lazypatch._registry import Record


class Edit:
    """The payload of ``edit()``."""

    def __init__(self, old: str, new: str, count: int) -> None:
        for name, text in (("old", old), ("new", new)):
            if not isinstance(text, str):
                raise TypeError(f"edit() takes {name} as a string, not {type(text).__name__}")
        if not old.strip():
            raise ValueError("edit() needs some old text, to know where the new text goes")
        if type(count) is not int:
            raise TypeError(f"count= takes a whole number, not {count!r}")
        if count < 1:
            raise ValueError(f"count= is at least 1, not {count}")
        self.old, self.new, self.count = old, new, count


class Side:
    """The lines of a hunk before or after the change, and the index of the first in its file."""

    def __init__(self, start: int, lines: "list[bytes]") -> None:
        self.start, self.lines = start, lines


class Hunk:
    def __init__(self, old: Side, new: Side, marks: str, line: int) -> None:
        self.old, self.new = old, new
        self.marks = marks  # the first character of each of its lines in the diff
        self.line = line  # of its header in the diff


class FileChange:
    """What a diff does to one module: the payload of one patch. A rename is two of these."""

    source: "str | None" = None  # for a module that is added as a copy or by a rename
    # The first change of its commit. A source is taken as it was before that.
    commit_start: "FileChange"
    record: "Record"

    def __init__(
        self,
        diff: "Diff",
        kind: str,
        path: str,
        module: str,
        hunks: "list[Hunk]",
        lines: range,
    ) -> None:
        self.diff, self.module, self.hunks = diff, module, hunks
        self.kind = kind  # "change", "add" or "delete"
        self.path = path  # as the diff has it, with its a/ or b/
        self.lines = lines  # the numbers of its lines in the diff

    @property
    def is_package(self) -> bool:
        return self.path.rpartition("/")[2] == "__init__.py"


class Diff:
    """One diff file. Its changes stand or fall together."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.changes: list[FileChange] = []
        self.skipped: dict[str, str] = {}  # the paths that are left out, and why
        self.is_registered = False  # until all its changes are, none may apply
        # Written by _apply.edits.
        self.objections: list[str | None] = []  # what its guards have said; they are asked once
        self.fits: set[str] = set()  # the top-level packages in which it is known to fit


def diffs_in(folder: str) -> "list[str]":
    """The names of the diffs in a folder, in order, less hidden files and git's cover letter."""
    names = os.listdir(folder) if os.access(folder, os.R_OK) else []
    names = [name for name in names if name[0] != "." and not name.endswith("cover-letter.patch")]
    return sorted(name for name in names if name.lower().endswith((".patch", ".diff")))
