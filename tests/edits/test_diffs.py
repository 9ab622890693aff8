"""A diff applies whole, with no fuzz, or not at all."""

import importlib
import inspect
import pickle
import sys
import zipfile

import pytest

import lazypatch
from lazypatch import PatchError
from tests.edits.support import (
    BEFORE,
    FIX,
    NUMBERS,
    Repo,
    diff_of,
    prepare,
    states,
    text_of,
    values,
)

pytestmark = pytest.mark.forked

B = "pkg/sub/b.py"


def test_diff_is_a_group_and_no_installed_file_is_written(project):
    path = prepare(project)
    sys.dont_write_bytecode = False
    files = {file: file.read_bytes() for file in project.root.glob("pkg/**/*.py")}
    group = lazypatch.apply_diff(path, reason="why")
    assert isinstance(group, lazypatch.Group) and "pkg" not in sys.modules
    assert [(each.target, each.origin, each.reason) for each in group.patches] == [
        ("pkg.a:", f"{path}:1", "why"),
        ("pkg.sub.b:", f"{path}:9", "why"),
    ]
    assert (values(), states(), lazypatch.verify().findings) == ((2, 50, 250), ["applied"] * 2, ())
    assert all(file.read_bytes() == data for file, data in files.items())
    assert {file.name.split(".")[0] for file in project.root.glob("pkg/**/*.pyc")} == {"__init__"}


def test_stale_bytecode_of_upstream_is_not_used(project):
    path = prepare(project)
    project.python("-m", "compileall", "-q", "pkg")
    lazypatch.apply_diff(path)
    assert values() == (2, 50, 250)


def test_hunk_moves_to_where_its_text_stands_once(project):
    path = prepare(project)
    project.write({B: "# new\n" * 3 + NUMBERS.replace("n15 =", "# more\nn15 =")})
    lazypatch.apply_diff(path)
    assert values() == (2, 50, 250)


def test_hunk_at_its_line_wins_over_its_twin(project):
    path = prepare(project)
    project.write({B: NUMBERS + NUMBERS})
    lazypatch.apply_diff(path)
    assert text_of("pkg.sub.b") == FIX[B] + NUMBERS


@pytest.mark.parametrize(
    ("upstream", "words"),
    [
        (
            "\n" + NUMBERS.replace("= 27", "= 0"),
            ["hunk 2 of b/pkg/sub/b.py", "fix.patch:22", "line 24", "-n27 = 27\n  +n27 = 0"],
        ),
        ("\n" + NUMBERS + NUMBERS, ["hunk 1", "belongs at line 4 or 34"]),
        (NUMBERS.replace("n3 = 3\n", "n3 =  3\n"), ["hunk 1", "+n3 =  3"]),
        (NUMBERS[: NUMBERS.index("n27")], ["hunk 2", "-n27 = 27"]),
        (None, ["there is no module 'pkg.sub.b'"]),
    ],
)
def test_no_module_of_the_diff_runs_if_one_does_not_fit(project, upstream, words):
    path = prepare(project)
    project.write({B: (upstream or "").encode(), "pkg/sub/__init__.py": "1 / 0"})
    if upstream is None:
        (project.root / B).unlink()
    group = lazypatch.apply_diff(path)
    __import__("pkg")
    for _ in range(2):
        with pytest.raises(PatchError) as failure:
            __import__("pkg.a")
        assert all(word in str(failure.value) for word in words), failure.value
    assert (states(group), "pkg.a" in sys.modules) == (["undone", "failed"], False)
    group.undo()
    assert importlib.import_module("pkg.a").f() == 1


def test_result_that_does_not_compile_is_known_beforehand(project):
    lazypatch.apply_diff(prepare(project, {**FIX, B: NUMBERS + "(\n"}))
    with pytest.raises(PatchError, match=r"pkg\.sub\.b: .*does not compile"):
        __import__("pkg.a")


def test_missing_skip_and_guards(project):
    path = prepare(project)
    (project.root / B).unlink()
    answers = [True]
    lazypatch.apply_diff(path, requires="not-installed")
    lazypatch.apply_diff(path, missing="skip", when=answers.pop)
    assert importlib.import_module("pkg.a").f() == 2
    __import__("pkg.sub")
    assert states() == ["skipped", "skipped", "applied", "skipped"]


CHANGES = {
    "middle": NUMBERS.replace("= 15\n", "= 0\n"),
    "appended": NUMBERS + "x = 1\n",
    "prepended": "x = 1\n" + NUMBERS,
    "end removed": NUMBERS.replace("n29 = 29\n", ""),
    "start removed": NUMBERS.replace("n0 = 0\n", ""),
    "line doubled": NUMBERS.replace("n9 = 9\n", "n9 = 9\n" * 2),
}


@pytest.mark.parametrize("text", CHANGES.values(), ids=CHANGES)
def test_file_that_has_all_its_hunks_is_skipped(project, text):
    path = prepare(project, {B: text})
    lazypatch.apply_diff(path)
    lazypatch.apply_diff(path)
    assert (text_of("pkg.sub.b"), states()) == (text, ["applied", "skipped"])


@pytest.mark.parametrize(
    ("change", "upstream"),
    [
        (FIX[B], NUMBERS.replace("= 5\n", "= 50\n")),
        (CHANGES["end removed"], NUMBERS.replace("= 29", "= 0")),
        (CHANGES["start removed"], NUMBERS.replace("n0 = 0", "n0 = 1")),
    ],
)
def test_file_that_has_only_a_part_is_not_obsolete(project, change, upstream):
    lazypatch.apply_diff(prepare(project, {B: change}))
    project.write({B: upstream})
    with pytest.raises(PatchError, match="does not fit"):
        __import__("pkg.sub.b")


@pytest.mark.parametrize("merged", [0, 1, 2, 3])
def test_series_of_which_upstream_has_taken_the_start(project, merged):
    texts = [None, "x = 1\n", "x = 2\n", "x = 3\n"]
    repo = Repo(project.root / ".repo", BEFORE)
    for text in texts[1:]:
        repo.commit({"pkg/c.py": text}, "Subject\n\n--- a/x\n+++ b/x\n@@ -1 +1 @@ in a message")
    project.write({**BEFORE, "all.patch": repo.git("format-patch", "-3", "--stdout")})
    project.write({"pkg/c.py": texts[merged]} if merged else {})
    lazypatch.apply_diff(project.root / "all.patch")
    assert importlib.import_module("pkg.c").x == 3
    assert states() == ["skipped"] * merged + ["applied"] * (3 - merged)


@pytest.mark.parametrize("line", ["    y = abs(x)\n", "    y = x\n    y = abs(y)\n"])
def test_result_in_a_sibling_function_does_not_make_a_hunk_obsolete(project, line):
    body = "    a = 1\n    b = 2\n    c = 3\n    y = x\n    d = 4\n    e = 5\n    return y\n"
    fixed = body.replace("    y = x\n", line)
    text = "def one(x):\n{}def two(x):\n" + fixed
    path = prepare(project, {"m.py": text.format(fixed)}, {"m.py": text.format(body)})
    project.write({"m.py": text.format(body.replace("b = 2", "b = 0"))})
    lazypatch.apply_diff(path)
    with pytest.raises(PatchError, match=r"(?s)hunk 1 .*-    b = 2"):
        importlib.import_module("m")


def test_diffs_and_edits_apply_in_order(project):
    path = prepare(project)
    lazypatch.edit("pkg.sub.b:", "n0 = 0", "n0 = 0\nfirst = 1")
    lazypatch.apply_diff(path)
    lazypatch.edit("pkg.a:f", "2", "3")
    assert values() == (3, 50, 250)


def test_new_modules_and_packages(project):
    added = {
        "pkg/new.py": "from . import a\nclass K: pass\n",
        "pkg/fresh/__init__.py": "",
        "pkg/fresh/inner.py": "x = 1\n",
        "pkg/bare/deep/inner.py": "x = 2\n",
        "pkg/space/__init__.py": "from .old import x\n",
        "top/__init__.py": "from .part import x\n",
        "top/part.py": "x = 4\n",
    }
    lazypatch.apply_diff(prepare(project, added, {**BEFORE, "pkg/space/old.py": "x = 3\n"}))
    lazypatch.replace("pkg.fresh.inner:x", 10)
    names = ("pkg.fresh.inner", "pkg.bare.deep.inner", "pkg.space", "top")
    assert [importlib.import_module(name).x for name in names] == [10, 2, 3, 4]
    from pkg import new

    assert (new.__file__, inspect.getsource(new.K)) == (
        *(str(project.root / "pkg/new.py"), "class K: pass\n"),
    )
    assert type(pickle.loads(pickle.dumps(new.K()))) is new.K
    assert (set(states()), lazypatch.verify().findings) == ({"applied"}, ())
    assert not (project.root / "pkg/new.py").exists()


def test_new_module_that_upstream_has_otherwise(project):
    lazypatch.apply_diff(prepare(project, {"pkg/new.py": "x = 1\n"}))
    project.write({"pkg/new.py": "x = 1\ny = 2\n"})
    with pytest.raises(PatchError, match="upstream has another text"):
        __import__("pkg.new")


@pytest.mark.parametrize(
    ("deleted", "gone", "left"),
    [
        (["pkg/a.py"], "pkg.a", "pkg.sub.b"),
        (["pkg/sub/__init__.py", B], "pkg.sub", "pkg.a"),
        (["top.py"], "top", "pkg.a"),
        (["pkg/sub/__init__.py"], "pkg.sub.nothing", "pkg.sub.b"),
    ],
)
def test_deleted_modules(project, deleted, gone, left):
    before = {**BEFORE, "top.py": "x = 1\n", "pkg/sub/__init__.py": "ran = True\n"}
    lazypatch.apply_diff(prepare(project, dict.fromkeys(deleted), before))
    with pytest.raises(ModuleNotFoundError, match=gone):
        __import__(gone)
    __import__(left)
    assert hasattr(sys.modules.get("pkg.sub"), "ran") == (deleted == ["pkg/a.py"])
    assert (set(states()), lazypatch.verify().findings) == ({"applied"}, ())


def test_renames_and_copies(project):
    changes = {
        B: None,
        "pkg/c.py": FIX[B],
        "pkg/a.py": None,
        "pkg/a/__init__.py": BEFORE["pkg/a.py"],
    }
    path = prepare(project, changes)
    assert path.read_bytes().count(b"rename from") == 2
    lazypatch.edit("pkg.sub.b:n0", "= 0", "= -1")
    lazypatch.apply_diff(path)
    from pkg import a, c

    assert (a.f(), hasattr(a, "__path__"), c.n5, c.n0) == (1, True, 50, -1)
    with pytest.raises(ModuleNotFoundError):
        __import__("pkg.sub.b")
    assert set(states()) == {"applied"}


def test_copy_is_taken_from_before_its_commit(project):
    path = prepare(project, {B: FIX[B], "pkg/z.py": NUMBERS + "z = 1\n"})
    assert b"copy from" in path.read_bytes()
    lazypatch.apply_diff(path)
    assert (text_of("pkg.z"), text_of("pkg.sub.b")) == (NUMBERS + "z = 1\n", FIX[B])


def test_namespace_packages(project):
    before = {name: text for name, text in BEFORE.items() if "__init__" not in name}
    lazypatch.apply_diff(prepare(project, {**FIX, "pkg/sub/new.py": "x = 1\n"}, before))
    assert (values(), importlib.import_module("pkg.sub.new").x) == ((2, 50, 250), 1)


def test_zipped_package(project):
    with zipfile.ZipFile(project.root / "lib.zip", "w") as archive:
        for name, text in BEFORE.items():
            archive.writestr(name, text)
    project.write({"fix.patch": diff_of(project, BEFORE, {**FIX, "pkg/new.py": "x = 1\n"})})
    sys.path.append(str(project.root / "lib.zip"))
    lazypatch.apply_diff(project.root / "fix.patch")
    assert (values(), text_of("pkg.a"), text_of("pkg.new")) == (
        *((2, 50, 250), FIX["pkg/a.py"], "x = 1\n"),
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: ("# coding: latin-1\n" + text).encode("latin-1"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("\ufeff" + text).encode(),
        lambda text: text.rstrip().encode(),
    ],
    ids=["latin-1", "crlf", "bom", "no final newline"],
)
def test_sources_as_they_are_saved(project, save):
    before, after = ({"m.py": save(f"x = '{letter}'\ny = 1\n")} for letter in "éü")
    lazypatch.apply_diff(prepare(project, after, before))
    assert (__import__("m").x, "x = 'ü'\ny = 1\n" in text_of("m")) == ("ü", True)


ENUM = "import enum\nclass Mode(enum.Enum):\n    fast = 1\n    slow = 2\n    exact = 3\n"
SIZE = "\n\nclass Size(enum.Enum):\n    small = 1\n"


@pytest.mark.parametrize("before", [ENUM, ENUM.rstrip()], ids=["line end", "no line end"])
@pytest.mark.parametrize("grown", ["    custom = 4\n", "    custom = 4\n" + SIZE])
def test_appended_lines_never_land_in_the_middle(project, before, grown):
    lazypatch.apply_diff(prepare(project, {"m.py": ENUM + SIZE}, {"m.py": before}))
    project.write({"m.py": ENUM + grown})
    with pytest.raises(PatchError, match=r"belongs at the end of the file.* after line 5"):
        __import__("m")


@pytest.mark.parametrize(
    ("upstream", "result", "state"),
    [
        ("x = 1\n" + ENUM, "x = 1\n" + ENUM + SIZE, "applied"),
        (ENUM + ENUM, ENUM + ENUM + SIZE, "applied"),
        (ENUM + SIZE + "    large = 2\n", ENUM + SIZE + "    large = 2\n", "skipped"),
    ],
)
def test_appended_lines_follow_the_end_of_the_file(project, upstream, result, state):
    lazypatch.apply_diff(prepare(project, {"m.py": ENUM + SIZE}, {"m.py": ENUM}))
    project.write({"m.py": upstream})
    assert (text_of("m"), states()) == (result, [state])


def test_hunk_that_repeats_the_lines_above_it_applies_to_the_file_that_it_was_made_for(project):
    repo = Repo(project.root / "clone", {"m.py": "x = []\nx += [1]\ny = x\n"})
    repo.commit({"m.py": "x = []\nx += [1]\nx += [1]\ny = x\n"})
    project.write({"m.py": "x = []\nx += [1]\ny = x\n", "x.patch": repo.git("show", "-U0")})
    lazypatch.apply_diff(project.root / "x.patch")
    assert importlib.import_module("m").y == [1, 1]
