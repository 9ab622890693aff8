"""Which patch sets load, in which processes, and the job's verdict.

``project`` reads ``pyproject.toml``, ``names`` finds a patch set, and ``sets`` loads it.
``calls`` tells which patches have run.
``program`` patches the launched program's own names, and ``workers`` sees to those of
multiprocessing. ``verdict`` judges a process when it hears from ``endings`` or ``asking``. It
leaves the patches that may be amiss to ``doubts``, and those without a module to ``absence``. The
``ledger`` takes all that to the job's first process, where ``summary`` words it and ``status``
fails the launcher.

This file has the *plan*: what a job's processes load. A plan travels in one environment variable,
and each Python that sees the variable starts lazypatch, through ``_boot``.
"""

import os
import sys

VARIABLE = "_LAZYPATCH_PLAN"
# A Ray worker's plan. A task may bring a copy of the driver's environment, which has the other one.
RAY_VARIABLE = "_LAZYPATCH_RAY_PLAN"
BOOT_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "_boot")
WORKER_CANNOT_LOAD = 78  # a worker's exit status, by which its pool knows; EX_CONFIG in sysexits.h
NO_MONITORING = "{} needs Python 3.12 or later, since it is built on sys.monitoring"
_OPTIONS = ("calls", "main", "replaces_project", "report", "takes_main", "verbose")
_LISTS = ("path", "resolved")
_ESCAPES = {"%": "%25", ",": "%2C", ";": "%3B", "\n": "%0A", "$": "%24"}  # Ray expands $NAME


class PatchSet:
    """A file or folder, by its absolute path, or a module, with the folder it was found in."""

    def __init__(
        self, name: str, folder: "str | None", missing: "str | None", named_in: str = ""
    ) -> None:
        self.name = name
        self.folder = folder
        self.missing = missing
        self.options: dict[
            str, list[str]
        ] = {}  # those of a diff, as text; only exclude has several
        self.is_file = os.path.isabs(name)
        is_named_diff = name.lower().endswith((".patch", ".diff"))
        self.is_diff = self.is_file and (is_named_diff or os.path.isdir(name))
        self.key = os.path.realpath(name) if self.is_file else name
        self.label = f"patch set {name}" + (f" (named in {named_in})" if named_in else "")

    def diff_options(self) -> "dict[str, object]":
        """As ``apply_diff()`` takes them."""
        return {
            name: values if name == "exclude" else int(values[0]) if name == "strip" else values[0]
            for name, values in self.options.items()
        }


def is_installed(folder: str) -> bool:
    """Whether it is site-packages or in the standard library. Each Python has its own of those."""
    tops = (sys.prefix, sys.base_prefix, os.path.join(sys.base_prefix, "DLLs"))
    is_of_windows = os.name == "nt" and os.path.normcase(folder) in map(os.path.normcase, tops)
    is_standard = os.path.normcase(folder).startswith(
        os.path.normcase(os.path.dirname(os.__file__))
    )
    return folder.endswith("-packages") or is_standard or is_of_windows


def is_disabled() -> bool:
    """The switch that turns every way of starting off. ``_boot/sitecustomize.py`` repeats this."""
    return os.environ.get("LAZYPATCH_DISABLE", "").strip().lower() not in ("", "0", "false", "no")


class Plan:
    """The options are text, as they are in the environment. Empty means not set."""

    main = ""  # the file of the program, which multiprocessing runs again in its workers
    takes_main = ""  # "yes" if that is the launcher's, so that patches on __main__ are for it
    replaces_project = ""  # -p has named the sets, so pytest is not to add the project's
    report = ""  # the file of --report, if each process writes its own
    verbose = calls = ""

    def __init__(self) -> None:
        self.sets: list[PatchSet] = []
        self.resolved: list[str] = []  # items of LAZYPATCH that are among the sets already
        self.path: list[str] = []  # the folders from which the sets could import in a parent
        self.parcel: list[str] = []  # in a Ray worker: what it is to load, in place of all else

    @property
    def is_empty(self) -> bool:
        return not (self.sets or self.report or self.verbose or self.calls)

    def export(self) -> None:
        """Add this plan to the one that child processes follow."""
        known = inherited()
        rows = [[name, getattr(self, name) or getattr(known, name)] for name in _OPTIONS]
        known.path += _own_folders() if self.sets else []
        for name in _LISTS:
            items = getattr(known, name) + getattr(self, name)
            rows += [[name, item] for item in dict.fromkeys(items)]
        sets: dict[str, PatchSet] = {}
        for patch_set in known.sets + self.sets:
            sets.setdefault(patch_set.key, patch_set)
        for each in sets.values():
            rows.append(["set", each.name, each.folder or "", each.missing or ""])
            rows += (["option", name, *values] for name, values in each.options.items())
        write_variable(VARIABLE, [row for row in rows if row[1]])
        os.environ["PYTHONPATH"] = os.pathsep.join([BOOT_FOLDER, *_python_path()])


def inherited(variable: str = VARIABLE) -> Plan:
    """The plan in the environment. Rows that this version does not know are passed over."""
    plan = Plan()
    for kind, *values in read_variable(variable):
        if kind == "set" and len(values) == 3:
            plan.sets.append(PatchSet(values[0], values[1] or None, values[2] or None))
        elif kind == "option":
            plan.sets[-1].options[values[0]] = values[1:]
        elif kind in (*_LISTS, "parcel"):
            getattr(plan, kind).extend(values)
        elif kind in _OPTIONS and values:
            setattr(plan, kind, values[0])
    return plan


def withdraw() -> None:
    """Stop patching child processes."""
    if os.environ.pop(VARIABLE, None) is not None:
        if folders := _python_path():
            os.environ["PYTHONPATH"] = os.pathsep.join(folders)
        else:
            os.environ.pop("PYTHONPATH", None)


def _own_folders() -> "list[str]":
    """The entries of ``sys.path`` that a child may lack, such as the folder of the script."""
    entries = (entry or "." for entry in sys.path if isinstance(entry, str))
    folders = (os.path.abspath(entry) for entry in entries if _exists(entry))
    return [folder for folder in folders if not is_installed(folder)]


def _exists(path: str) -> bool:
    """A folder that has been deleted can still be the current one."""
    try:
        return os.path.exists(os.path.abspath(path))
    except OSError:
        return False


def _python_path() -> "list[str]":
    text = os.environ.get("PYTHONPATH")
    return [folder for folder in text.split(os.pathsep) if folder != BOOT_FOLDER] if text else []


def write_variable(name: str, rows: "list[list[str]]") -> None:
    os.environ[name] = encode(rows)


def read_variable(name: str) -> "list[list[str]]":
    rows = decode(os.environ[name]) if name in os.environ else []
    if rows is None:
        from lazypatch._errors import PatchError

        raise PatchError(
            f"the variable {name} is damaged, or comes from an older lazypatch; pass it on "
            "unchanged, or unset it to leave the job"
        )
    return rows


def encode(rows: "list[list[str]]") -> str:
    """One line that shows whether it is whole: ``[["a", "b,c"], ["d"]]`` is ``SUM;a,b%2Cc;d``."""
    text = "".join(";" + ",".join(map(_quote, row)) for row in rows)
    return digest(text) + text


def decode(line: str) -> "list[list[str]] | None":
    """None if the line has been cut off or changed."""
    check, *rows = line.split(";")
    if check != digest(line[len(check) :]):
        return None
    return [[_unquote(field) for field in row.split(",")] for row in rows]


def digest(text: str) -> str:
    """A checksum that every Python agrees on, without loading hashlib."""
    return f"{int.from_bytes(text.encode('utf-8', 'surrogateescape'), 'big') % 4294967291:08x}"


def _quote(text: str) -> str:
    for character, escape in _ESCAPES.items():
        text = text.replace(character, escape)
    return text


def _unquote(text: str) -> str:
    for character, escape in reversed(_ESCAPES.items()) if "%" in text else ():
        text = text.replace(escape, character)
    return text
