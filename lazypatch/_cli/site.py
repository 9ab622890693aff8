"""``lazypatch site``: the start-up files that patch every start of this environment's Python."""

import ast
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import lazypatch
from lazypatch._cli import config
from lazypatch._cli.options import Command, UsageError
from lazypatch._errors import PatchError
from lazypatch._files import write_atomically
from lazypatch._jobs import PatchSet, is_disabled, project, sets
from lazypatch._jobs.names import find

STEM = "_lazypatch_site"
Stored = str | dict[str, object]  # a patch set, as install() takes it

# Users keep this file, so it may call nothing but the public API.
_MODULE = '''\
"""Written by `lazypatch site enable`. To remove it, run `lazypatch site disable`."""

FORMAT = 1
PATCH_SETS = {sets!a}
MISSING = {missing!a}


def start():
    """Wait until every folder is on the path: that is when site looks for sitecustomize."""
    import site

    following = site.execsitecustomize

    def load_patch_sets():
        site.execsitecustomize = following
        try:
            from lazypatch import install
        except ImportError:
            pass
        else:
            install(*PATCH_SETS, missing=MISSING)
        following()

    if following.__module__ != __name__:  # in a venv, start-up files can run twice
        site.execsitecustomize = load_patch_sets
'''
_NOT_LOADED = 3
_PROBE = f"""
import sys
sets = sys.modules.get("lazypatch._jobs.sets")
sys.exit(0 if {STEM!r} in sys.modules and sets and sets.loaded else {_NOT_LOADED})
"""


def main(command: Command) -> int:
    action, *names = command.operands
    folder = Path(sysconfig.get_path("purelib"))
    dropped = []
    try:
        if action == "enable":
            dropped = _enable(folder, [*command.patches, *names], command.missing)
        elif action == "disable":
            _remove(folder)
    except OSError as error:
        problem = "it is read-only" if error.errno in (1, 13, 30) else error.strerror
        raise PatchError(
            f"cannot change {folder}: {problem}; use a virtual environment, or 'lazypatch exec'"
        ) from None
    lines = _status(folder) + [f"no longer enabled: {name}" for name in dropped]
    sys.stdout.buffer.write(os.fsencode("\n".join(lines) + "\n"))
    sys.stdout.flush()
    if _is_enabled(folder) and not is_disabled():
        _try_a_start(folder)
    return 0


def _enable(folder: Path, names: list[str], missing: str | None) -> list[Stored]:
    """Returns the sets that were enabled and now are not."""
    try:
        before = _stored(folder)[0] if _is_enabled(folder) else []
    except PatchError:  # enabling is how a damaged file is mended
        before = []
    here = config.current_folder()
    named_in, start = "", here
    if not names:
        named_in, names = project.nearest(here)
        start = os.path.dirname(named_in)
    if not names:
        raise UsageError("site enable needs a patch set: name one, or add [tool.lazypatch]")
    found = [find(name, missing, named_in, start) for name in names]
    stored = [_lasting_form(each, start, missing) for each in found]
    lazypatch.uninstall()  # the sets that are enabled now would conflict with the new ones
    # Try them first: a set that cannot load would stop every start of this Python.
    sets.load_all([find(name, missing, "", None) for name in stored])
    module = folder / f"{STEM}.py"
    previous = module.stat().st_mtime if module.exists() else None
    try:
        text = _MODULE.format(
            sets=list({repr(each): each for each in stored}.values()), missing=missing
        )
        # Cached bytecode is trusted while the size and the second of the change stay the same.
        write_atomically(str(module), text.encode(), newer_than=previous)
        if sys.version_info >= (3, 15):
            write_atomically(str(folder / f"{STEM}.start"), f"{STEM}:start\n".encode())
        write_atomically(str(folder / f"{STEM}.pth"), f"import {STEM}; {STEM}.start()\n".encode())
    except OSError:
        if previous is None:
            _remove(folder)
        raise
    return [name for name in before if name not in stored]


def _lasting_form(patch_set: PatchSet, start: str | None, missing: str | None) -> Stored:
    name, options = _lasting_name(patch_set, start), patch_set.diff_options()
    options |= {"missing": patch_set.missing} if patch_set.missing != missing else {}
    return {"path": name, **options} if options else name


def _lasting_name(patch_set: PatchSet, start: str | None) -> str:
    """A name by which the set can be found from any folder."""
    folder = patch_set.folder
    is_only_here = folder == start and folder not in sys.path
    if patch_set.is_file or folder is None or not is_only_here:
        return patch_set.name
    file = os.path.join(folder, patch_set.name + ".py")
    if os.path.isfile(file):
        return file
    raise PatchError(
        f"{patch_set.label} can only be imported from {folder}; "
        "install its package, or give the path of its file"
    )


def _remove(folder: Path) -> None:
    files = [folder / f"{STEM}{suffix}" for suffix in (".pth", ".start", ".py")]
    cached = list(folder.glob(f"__pycache__/{STEM}.*.pyc"))
    for file in files + cached:
        if file.exists():
            file.unlink()
    if cached and not any(cached[0].parent.iterdir()):
        cached[0].parent.rmdir()


def _is_enabled(folder: Path) -> bool:
    return (folder / f"{STEM}.py").exists() and (folder / f"{STEM}.pth").exists()


def _stored(folder: Path) -> tuple[list[Stored], str | None]:
    """The sets, and the option --missing."""
    module = folder / f"{STEM}.py"
    try:
        values = {
            ast.unparse(node.targets[0]): ast.literal_eval(node.value)
            for node in ast.parse(module.read_bytes()).body
            if isinstance(node, ast.Assign)
        }
        return list(values["PATCH_SETS"]), values.get("MISSING")
    except (KeyError, SyntaxError, TypeError, ValueError):
        raise PatchError(f"{module} is damaged; run 'lazypatch site enable' again") from None


def _status(folder: Path) -> list[str]:
    if not _is_enabled(folder):
        return [f"disabled for {sys.executable}"]
    names, missing = _stored(folder)
    lines = [f"enabled for {sys.executable}:", *(f"  {name}" for name in names)]
    if missing:
        lines.append(f"with --missing {missing}")
    if is_disabled():
        lines.append("LAZYPATCH_DISABLE is set, so nothing is loaded for now")
    return lines


def _try_a_start(folder: Path) -> None:
    """Start a Python to see whether it loads the sets. It may pass over the start-up files."""
    env = {name: value for name, value in os.environ.items() if "LAZYPATCH" not in name}
    command = [sys.executable, "-c", _PROBE]
    result = subprocess.run(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if result.returncode == _NOT_LOADED:
        raise PatchError(
            f"but a new Python does not load the sets: it skips {folder / STEM}.pth, or cannot "
            "import lazypatch then. Python skips a hidden file; on macOS, run 'chflags nohidden' "
            "on it"
        )
    if result.returncode:
        raise PatchError(f"but a new Python does not start:\n{os.fsdecode(result.stderr).rstrip()}")
