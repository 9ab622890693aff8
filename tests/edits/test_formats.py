"""The forms of a diff, its paths, and what is refused when it is registered."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import lazypatch
from lazypatch import PatchError
from tests.edits.support import BEFORE, FIX, Repo, prepare, text_of, values

pytestmark = pytest.mark.forked

SPACED = {"pkg/a.py": "import os\n\n\ndef f():\n\n    return 1\n\n\nx = 1\n"}


def targets(project, data, **options):
    project.write({"fix.patch": data})
    with lazypatch.apply_diff(project.root / "fix.patch", **options) as group:
        return [patch.target for patch in group.patches]


def one_hunk(*paths):
    return "".join(f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-a\n+b\n" for path in paths)


@pytest.mark.parametrize(
    "command",
    [
        ["diff", "HEAD~"],
        ["diff", "-U0", "HEAD~"],
        ["diff", "-U10", "--no-prefix", "HEAD~"],
        ["-c", "diff.mnemonicPrefix=true", "diff", "HEAD~"],
        ["format-patch", "-1", "--stdout"],
        ["format-patch", "-1", "--stdout", "--no-stat"],
        ["show", "--stat", "-p"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize(
    "save",
    [
        lambda data: data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\xef\xbb\xbf" + data.rstrip(b"\n"),
        lambda data: re.sub(rb" +\n", b"\n", data) + b"\n\n",
    ],
    ids=["clean", "crlf", "cr", "bom and no final newline", "blanks stripped"],
)
def test_what_git_writes_as_people_save_it(project, command, save):
    repo = Repo(project.root / ".repo", BEFORE | SPACED)
    changed = SPACED["pkg/a.py"].replace("return 1", "return 2")
    repo.commit(FIX | {"pkg/a.py": changed}, "Mend f\n\n- a list\n+ of sorts")
    project.write({**BEFORE, **SPACED, "fix.patch": save(repo.git(*command))})
    lazypatch.apply_diff(project.root / "fix.patch")
    assert (values(), text_of("pkg.a")) == ((2, 50, 250), changed)


@pytest.mark.parametrize(
    ("old", "new", "is_quilt"),
    [("old", "new", False), ("pkg.orig", "pkg", False), ("proj.orig", "proj", True)],
)
def test_diff_ruN_and_quilt(project, old, new, is_quilt):
    after = {**BEFORE, **FIX, "pkg/new.py": "x = 1\n"}
    before = {**BEFORE, "pkg/gone.py": "x = 1\n"}
    for tree, files in ((old, before), (new, after)):
        cut = len("pkg/") * (new == "pkg")
        project.write({f"trees/{tree}/{name[cut:]}": text for name, text in files.items()})
    command = ["diff", "-ruN", old, new]
    data = subprocess.run(command, cwd=project.root / "trees", stdout=subprocess.PIPE).stdout
    if is_quilt:
        data = b"A description.\n" + re.sub(
            rb"diff -ruN \S+ (\S+)", rb"Index: \1\n" + b"=" * 67, data
        )
    project.write({**before, "fix.diff": data})
    lazypatch.apply_diff(project.root / "fix.diff")
    assert (values(), text_of("pkg.new")) == ((2, 50, 250), "x = 1\n")
    with pytest.raises(ModuleNotFoundError):
        __import__("pkg.gone")


@pytest.mark.parametrize("trees", [("old", "new"), ("pkg-1.0", "pkg-1.1")])
def test_git_diff_of_two_trees(project, trees):
    for tree, files in zip(trees, (BEFORE, {**BEFORE, **FIX, "pkg/c.py": "c = 1\n"}), strict=True):
        project.write({f"trees/{tree}/{name}": text for name, text in files.items()})
    diff = project.run("git", "diff", "--no-index", "--no-color", *trees, cwd="trees", status=1)
    assert targets(project, diff.stdout) == ["pkg.a:", "pkg.c:", "pkg.sub.b:"]


def test_capital_extension_and_spaces_after_a_path(project):
    project.write({"m.py": "a = 1\n"})
    project.write({"FIX.PATCH": "--- a/m.py \n+++ b/m.py \n@@ -1 +1 @@\n-a = 1\n+a = 2\n"})
    assert project.lazypatch("-p", "FIX.PATCH", "-c", "import m; print(m.a)").stdout == "2\n"


def test_cover_letter_in_a_folder_is_no_diff(project):
    project.write({"mail/0000-cover-letter.patch": "Subject: [PATCH 0/1] A fix\n"})
    lazypatch.apply_diff(prepare(project, name="mail/0001-fix.patch").parent)
    assert values() == (2, 50, 250)


def test_quoted_path(project):
    path = prepare(project, {"pkg/größe.py": "x = 2\n"}, {"pkg/größe.py": "x = 1\n"})
    assert rb'"b/pkg/gr\303' in path.read_bytes()
    lazypatch.apply_diff(path)
    assert text_of("pkg.größe") == "x = 2\n"


@pytest.mark.parametrize(
    ("path", "options", "module"),
    [
        *((f"{top}pkg/m.py", {}, "pkg.m") for top in ("", "./", "src/", "lib/", "Lib/", "python/")),
        ("pkg/__init__.py", {}, "pkg"),
        ("pkg/setup.py", {}, "pkg.setup"),
        ("pkg/test/client.py", {}, "pkg.test.client"),
        ("pkg-1.0/src/pkg/m.py", {}, "pkg.m"),
        ("usr/lib/python3/dist-packages/pkg/m.py", {}, "pkg.m"),
        ("x/y/pkg/m.py", {"strip": 3}, "pkg.m"),
        ("src/m.py", {"strip": 1}, "src.m"),
        ("core/m.py", {"package": "big.pkg"}, "big.pkg.core.m"),
        ("__init__.py", {"package": "pkg"}, "pkg"),
        ("tools/m.py", {"package": "pkg"}, "pkg.tools.m"),
    ],
)
def test_module_of_a_path(project, path, options, module):
    assert targets(project, one_hunk(path), **options) == [f"{module}:"]


SKIPPED = [
    *("README.md", "pkg/notes.rst", "pkg/m.pyi", "setup.py", "noxfile.py", "pkg/conftest.py"),
    *(f"{top}/x.py" for top in ("tests", "test", "docs", "doc", "examples", "benchmarks")),
    *("pkg/tests/m.py", "pkg/_tests/m.py", "testing/test_m.py", "pkg/testing/test_m.py"),
    *("scripts/x.py", "tools/x.py", "Lib/test/x.py", "pyproject.toml", "csrc/k.cu", ".ci/x.py"),
]


def test_skipped_files_are_listed(project):
    project.write({"pkg/m.py": "a\n", "fix.patch": one_hunk("pkg/m.py", *SKIPPED)})
    said = project.lazypatch("-v", "-p", "fix.patch", "-c", "").stderr
    assert re.findall(r"skipped (\S+)", said) and set(re.findall(r"skipped (\S+)", said)) == {
        *SKIPPED
    }
    project.write({"pkg/m.py": "a = 1\n", "fix.patch": one_hunk("pkg/m.py", *SKIPPED)})
    project.write({"pkg/__init__.py": "import builtins\nbuiltins.b = 1", "pkg/m.py": "a\n"})
    report = json.loads(project.lazypatch("check", "--json", "-p", "fix.patch").stdout)
    assert {file["path"] for file in report["skipped_files"]} == {*SKIPPED}
    assert "skipped    csrc/k.cu" in project.lazypatch("check", "-p", "fix.patch").stdout


@pytest.mark.parametrize("exclude", ["*.cu", ["pkg/csrc"], ("pkg/csrc/",), {"src/pkg/*/k.*"}])
def test_kernel_in_a_patched_package_needs_exclude(project, exclude):
    data = one_hunk("src/pkg/m.py", "src/pkg/csrc/k.cu")
    with pytest.raises(PatchError, match=r"k\.cu \(line 6\) is no Python module.*exclude="):
        targets(project, data)
    assert targets(project, data, exclude=exclude) == ["pkg.m:"]


def test_binary_file_and_mode_change(project):
    repo = Repo(project.root / ".repo", BEFORE)
    (repo.folder / "pkg/sub/b.py").chmod(0o755)
    data = repo.commit({"pkg/a.py": "x = 1\n", "docs/logo.png": b"\0\1\2"})
    assert b"new mode" in data and targets(project, data) == ["pkg.a:"]
    with pytest.raises(PatchError, match="exclude="):
        targets(project, repo.commit({"pkg/a.py": "", "pkg/logo.png": b"\0\1\2"}))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "it is empty"),
        (b"\n<!DOCTYPE html>\n<html>Not Found</html>", "it is a web page"),
        (b"404: Not Found", "holds no unified diff"),
        (one_hunk("m.py").encode("utf-16"), "save it as UTF-8"),
        (b"\x1b[1m--- a/m.py\x1b[m\n", "--no-color"),
        (one_hunk("m.py")[:-3], "cut off or damaged at line 4"),
        (one_hunk("m.py") + "+c\n", "line 6, which belongs to no hunk"),
        (one_hunk("m.py") + "@@ -5,", "line 6, which belongs to no hunk"),
        (one_hunk("m.py") + "--- a/n.py\n", "line 6, which belongs to no hunk"),
        (one_hunk("m.py") + "--- a/n.py\n+++ b/n.py\n", "that file has no hunk"),
        (one_hunk("m.py") + "Only in b: n.py\n", "use diff -ruN"),
        (one_hunk("m.py") + "*** n.py\n--- n.py\n" + "*" * 15, "line 6 .* context format"),
        (one_hunk("m.py") + "diff a/n.py b/n.py\n1c1\n< a\n---\n> b\n", "line 7 .* normal format"),
        ("diff --cc m.py\n--- a/m.py\n+++ b/m.py\n@@@ -1 -1 +1 @@@\n", "diff of a merge"),
        ("@@ -1 +1 @@\n-a\n+b\n" + one_hunk("m.py"), "line 1, which belongs to no hunk"),
        (one_hunk("p/m.py") + "Only in b/p: kernels\n", "line 6 names p/kernels.*diff -ruN"),
        (one_hunk("README.md"), r"changes no Python module; it has only README\.md"),
        (one_hunk("../../m.py"), "leads out of its project"),
        ("--- /etc/m.py\n+++ /etc/m.py\n@@ -1 +1 @@\n-a\n+b\n", "strip="),
        (b" " * (16 << 20) + one_hunk("m.py").encode(), "larger than 16 MiB"),
    ],
    ids=lambda value: value[:30] if len(value) < 80 and isinstance(value, str) else "",
)
def test_bad_diff_gets_one_line(project, data, words):
    with pytest.raises(PatchError, match=words) as failure:
        targets(project, data)
    assert ("\n" in str(failure.value), "fix.patch" in str(failure.value)) == (False, True)
    assert lazypatch.patches() == ()


def test_diff_that_is_cut_inside_a_file_is_refused(project):
    lines = prepare(project).read_bytes().splitlines(keepends=True)
    values()
    for end in range(1, len(lines)):
        if not lines[end].startswith((b"diff ", b"@@")) or lines[end - 1].startswith(b"+++"):
            with pytest.raises(PatchError, match=r"cut off"):
                targets(project, b"".join(lines[:end]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strip": -1}, "at least 0"),
        ({"strip": "1"}, "whole number"),
        ({"strip": 9}, "leaves nothing"),
        ({"package": "a/b"}, "malformed module name"),
        ({"exclude": [1]}, "takes a glob"),
        ({"expect": "0"}, "no option 'expect'"),
        ({"missing": "dummy"}, "'error' or 'skip'"),
    ],
)
def test_bad_options(project, options, words):
    with pytest.raises((TypeError, ValueError, PatchError), match=words):
        targets(project, one_hunk("m.py"), **options)
    assert lazypatch.patches() == ()


def test_registering_imports_no_target_and_nothing_foreign(project):
    prepare(project, name="fix.patch")
    registering = """
        import sys, lazypatch
        before = {*sys.modules, *sys.builtin_module_names}
        lazypatch.apply_diff("fix.patch")
        print([name for name in sys.modules.keys() - before if not name.startswith("lazypatch.")])
        print("lazypatch._engine" in sys.modules)
    """
    assert project.code(registering) == "[]\nFalse\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a/libs/core/pkg/a.py", "b/libs/core/pkg/a.py"),
        ("/usr/lib/python3/dist-packages/pkg/a.py.orig", "/usr/lib/python3/dist-packages/pkg/a.py"),
        (
            "a/.venv/lib/python3.11/site-packages/pkg/a.py",
            "b/.venv/lib/python3.11/site-packages/pkg/a.py",
        ),
        ("pkg-1.0/pkg/a.py.orig", "pkg-1.0/pkg/a.py"),
        ("project.orig/pkg/a.py", "project/pkg/a.py"),
        ("pkg/a.py", "pkg/a.py.new"),
        ("a/pkg/a.py   2024-01-01 10:00:00 +0000", "b/pkg/a.py   Mon Jan  1 10:00:00 2024"),
        ("pkg/a.py\t(revision 3)", "pkg/a.py\t(working copy)"),
        ("i/pkg/a.py", "w/pkg/a.py"),
        ("pkg/a.py.orig", "pkg/a.py.new"),
        ("site-packages/pkg/a.py", "mine.py"),
        ("pkg/a.py", "/home/me/a.py"),
        ("mine.py", "pkg/a.py"),
        ("a/tools/cli/src/pkg/a.py", "b/tools/cli/src/pkg/a.py"),
        (r"venv\Lib\site-packages\pkg\a.py", r"venv\Lib\site-packages\pkg\a.py"),
    ],
)
def test_what_is_installed_settles_the_module(project, old, new):
    project.write({**BEFORE, "mine.py": ""})
    assert targets(project, f"--- {old}\n+++ {new}\n@@ -1 +1 @@\n-a\n+b\n") == ["pkg.a:"]


def test_other_files_of_a_monorepo_are_skipped(project):
    project.write(BEFORE)
    others = [
        "tools/pkg/a.py",
        "libs/core/setup.py",
        "libs/core/docs/pkg/a.py",
        "libs/core/testserver/x.py",
    ]
    assert targets(project, one_hunk("libs/core/src/pkg/a.py", *others)) == ["pkg.a:"]


def test_inner_folder_is_not_taken_for_a_standard_module(project):
    assert targets(project, one_hunk("later/json/tool.py", "later/colorsys.py")) == [
        "later.json.tool:",
        "later.colorsys:",
    ]


def test_path_that_may_mean_two_files_is_refused(project):
    project.write({**BEFORE, "checkout/pkg/__init__.py": "", "checkout/pkg/a.py": ""})
    with pytest.raises(PatchError, match=r"may mean .* say which with strip="):
        targets(project, one_hunk("checkout/pkg/a.py"))


def test_script_that_can_be_imported_is_not_skipped(project):
    project.write({**BEFORE, "tools/convert.py": ""})
    data = one_hunk("pkg/a.py", "tools/convert.py", "tools/other.py")
    assert targets(project, data) == ["pkg.a:", "tools.convert:"]


def test_data_file_of_another_installed_package_is_refused(project):
    project.write({**BEFORE, "other/__init__.py": "", "other/limits.json": "a"})
    assert targets(project, one_hunk("pkg/a.py", "other/Dockerfile")) == ["pkg.a:"]
    with pytest.raises(PatchError, match=r"other/limits\.json .* is no Python module"):
        targets(project, one_hunk("pkg/a.py", "other/limits.json"))


@pytest.mark.parametrize(
    "head",
    [
        "Index: pkg/c.py\n====\n--- pkg/c.py\t(nonexistent)\n+++ pkg/c.py\t(working copy)\n",
        "diff --git c/pkg/c.py i/pkg/c.py\nnew file mode 100644\n--- /dev/null\n+++ i/pkg/c.py\n",
        "diff -r 1a2b -r 3c4d pkg/c.py\n--- /dev/null\tThu Jan 01 00:00:00 1970\n+++ b/pkg/c.py\n",
    ],
    ids=["svn", "mnemonic", "hg"],
)
def test_new_module_from_other_tools(project, head):
    project.write({**BEFORE, "fix.patch": head + "@@ -0,0 +1 @@\n+c = 1\n"})
    lazypatch.apply_diff(project.root / "fix.patch")
    assert text_of("pkg.c") == "c = 1\n"


def test_diff_after_a_commit_hook_has_trimmed_it(project):
    old = "def f(): \n\treturn 1  \n\ndef g():\n\tx = 1\n\treturn x\n\n\nz = 0\n"
    path = prepare(project, {"m.py": old.replace("n x", "n -x")}, {"m.py": old})
    lines = path.read_bytes().replace(b"\n \t", b"\n\t").replace(b",7", b",6").splitlines()[:-1]
    path.write_bytes(b"\n".join(map(bytes.rstrip, lines)).rstrip() + b"\n")
    lazypatch.apply_diff(path)
    assert text_of("m") == old.replace("n x", "n -x")


@pytest.mark.parametrize("module", ["re", "typing"])
def test_diff_can_change_what_a_parser_would_import(project, module):
    file = Path(__import__(module).__file__)
    path = file.relative_to(Path(os.__file__).parent)
    prepare(
        project, {f"Lib/{path}": file.read_text() + "MARK = 1\n"}, {f"Lib/{path}": file.read_text()}
    )
    program = f"import sys; sys.path.append({str(Path(lazypatch.__path__[0]).parent)!r})\n"
    program += (
        f"import lazypatch; lazypatch.apply_diff('fix.patch'); import {module} as m; print(m.MARK)"
    )
    assert project.python("-S", "-c", program).stdout == "1\n"
