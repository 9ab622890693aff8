"""Random changes to the standard library, with git as the judge, and fuzzed diffs."""

import importlib
import inspect
import os
import random
import sys
import sysconfig
from pathlib import Path

import pytest

import lazypatch
from tests.edits.support import BEFORE, FIX, Repo, diff_of

pytestmark = pytest.mark.forked

SCALE = 30 if os.environ.get("LONG_TESTS") else 1
LIBRARY = Path(sysconfig.get_path("stdlib"))
NAMES = ("colorsys", "textwrap", "shlex", "fnmatch", "heapq", "netrc", "sched", "token", "stat")


def changed(text, chance):
    """The file becomes one raw string, so that any change of its lines compiles and runs."""
    first, *lines, last = text.splitlines(keepends=True)
    for _ in range(chance.randint(1, 8)):
        start = chance.choice([0, len(lines), *(chance.randint(0, len(lines)) for _ in range(6))])
        source = chance.randint(0, len(lines))
        new = chance.choice(
            [[], ["\n"], lines[source : source + 5], lines[start - 2 : start], [f"-- {source}\n"]]
        )
        lines[start : start + chance.choice([0, 0, 1, 4])] = new
    return "".join([first, *lines, last])


@pytest.mark.parametrize("seed", range(6 * SCALE))
def test_gives_the_text_that_git_has(project, seed):
    chance = random.Random(seed)
    texts = {name: (LIBRARY / f"{name}.py").read_text(encoding="utf-8") for name in NAMES}
    files = {
        f"pkg/{name}.py": 'r"""\n' + text.replace('"""', "'''") + '"""\n'
        for name, text in texts.items()
    }
    repo = Repo(project.root / ".repo", files)
    project.write({name: text.encode() for name, text in files.items()})
    commits = chance.randint(1, 3)
    for _ in range(commits):
        for name in chance.sample(sorted(files), 5):
            text = changed(files[name], chance)
            if chance.random() < 0.2:
                repo.git("rm", "-q", name)
                del files[name]
                name = name.replace(".py", "_moved.py")
            files[name] = text
        repo.commit(files)
    options = [f"-U{chance.choice([0, 1, 3, 3, 8])}", chance.choice(["--patience", "--minimal"])]
    series = chance.choice(
        [["diff", f"HEAD~{commits}"], ["format-patch", f"-{commits}", "--stdout"]]
    )
    project.write({"fix.patch": repo.git(series[0], *options, *series[1:])})
    lazypatch.apply_diff(project.root / "fix.patch")
    for name, text in files.items():
        assert inspect.getsource(importlib.import_module(name[:-3].replace("/", "."))) == text
    assert lazypatch.verify().ok


SPLINTERS = [
    *(b"\n", b"\r", b"\0", b"\xff", b'"', b"\\", b"../", b"/", b" ", b"-", b"+", b"0", b"9" * 30),
    *(b"--- /dev/null\n", b"+++ b/../../evil.py\n", b"@@ -0,0 +1 @@\n", b"rename from pkg/a.py\n"),
]


@pytest.mark.parametrize("seed", range(2 * SCALE))
def test_fuzzed_diff_gives_a_result_or_a_clear_error_and_writes_only_to_the_cache(project, seed):
    project.write(BEFORE)
    moved = {"pkg/sub/b.py": None, "pkg/c.py": FIX["pkg/sub/b.py"], "pkg/new.py": "x = 1\n"}
    clean = diff_of(project, BEFORE, FIX | moved)
    chance, written, outcomes = random.Random(seed), set(), set()
    is_writing = os.O_WRONLY | os.O_RDWR

    def note(event, arguments):
        if event == "os.mkdir" or (event == "open" and arguments[2] & is_writing):
            written.add(str(arguments[0]))

    sys.addaudithook(note)
    for _ in range(300):
        data = bytearray(clean)
        for _ in range(chance.randint(1, 3)):
            start, source = chance.randrange(len(data)), chance.randrange(len(data))
            new = chance.choice([b"", chance.choice(SPLINTERS), data[source : source + 40]])
            data[start : start + chance.choice([0, 1, 1, 30])] = new
        (project.root / "fix.patch").write_bytes(data)
        try:
            group = lazypatch.apply_diff(project.root / "fix.patch")
            for patch in group.patches:
                importlib.import_module(patch.target[:-1])
            outcomes.add("applied")
        except lazypatch.PatchError as error:
            assert error.__cause__ is None and "fix.patch" in str(error)
            outcomes.add("refused")
        except (ModuleNotFoundError, NameError, AttributeError) as error:  # its own code has run
            assert "lazypatch" not in traceback_end(error) or type(error) is ModuleNotFoundError
            outcomes.add("applied")
        for name in [name for name in sys.modules if name.startswith("pkg")]:
            del sys.modules[name]
        lazypatch.uninstall()
    assert outcomes == {"applied", "refused"}
    ledger = "/dev/shm/lazypatch-"  # where a Python without memfd_create keeps it
    own = (str(project.root / ".cache"), str(project.root / "fix.patch"), ledger)
    assert [path for path in written if not os.path.normpath(path).startswith(own)] == []


def traceback_end(error):
    """The name of the module that has raised."""
    return inspect.getinnerframes(error.__traceback__, 0)[-1].frame.f_globals["__name__"]
