"""Folders of diffs, and the options of a diff in pyproject.toml."""

import json
import zipfile

import pytest

from tests.edits.support import BEFORE

SHOW = ("-c", "import pkg.a; print(pkg.a.f())")


def turning(old, new, path="pkg/a.py"):
    hunk = f"@@ -1,2 +1,2 @@\n def f():\n-    return {old}\n+    return {new}\n"
    return f"--- a/{path}\n+++ b/{path}\n{hunk}"


@pytest.fixture(autouse=True)
def package(project):
    project.write(BEFORE)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_series_says_which_diffs_count_and_in_what_order(project, end):
    series = end.join(["\ufeff# off.patch", "z.patch -p1", "", "sub/a  # no ending"])
    project.write(
        {"p/z.patch": turning(1, 2), "p/sub/a": turning(2, 3), "p/series": series.encode()}
    )
    project.write({"p/off.patch": turning(3, 4)})
    assert project.lazypatch("-p", "p", *SHOW).stdout == "3\n"


@pytest.mark.parametrize(
    ("series", "words"),
    [("\ngone.patch", "series:2 names 'gone.patch'"), ("a.patch -R", "'-R'"), ("#", "turned on")],
)
def test_bad_series(project, series, words):
    project.write({"p/a.patch": turning(1, 2), "p/series": series.encode()})
    assert words in project.lazypatch("-p", "p", *SHOW, status=1).stderr


def test_subfolders_count_and_a_diff_for_docs_is_listed(project):
    project.write({"p/a/1.patch": turning(1, 2), "p/b.patch": turning(2, 3)})
    project.write({"p/0.patch": turning(1, 2, "docs/conf.py")})
    (project.root / "p/a/loop").symlink_to("..")
    assert project.lazypatch("-p", "p", *SHOW).stdout == "3\n"
    [skipped] = json.loads(project.lazypatch("check", "--json", "-p", "p").stdout)["skipped_files"]
    assert (skipped["path"], skipped["diff"][-7:]) == ("docs/conf.py", "0.patch")


def test_python_set_among_the_diffs_has_to_be_named(project):
    more = "import lazypatch\nlazypatch.replace('pkg.sub.b:n1', 0)"
    project.write({"p/a.patch": turning(1, 2), "p/more.py": more, "p/helper.py": ""})
    assert "more.py as a patch set too" in project.lazypatch("-p", "p", *SHOW, status=1).stderr
    assert project.lazypatch("-p", "p", "-p", "p/more.py", *SHOW).stdout == "2\n"


def test_set_in_a_zip_takes_no_diff_from_the_current_folder(project):
    with zipfile.ZipFile(project.root / "app.zip", "w") as archive:
        archive.writestr("mine.py", "import lazypatch; lazypatch.apply_diff('fix.patch')")
    project.write({"fix.patch": turning(1, 2)})
    result = project.python("-c", "import mine", env={"PYTHONPATH": "app.zip"}, status=1)
    assert "inside a zip" in result.stderr


def write_tables(project, tables):
    project.write({"x.patch": turning(1, 2, "x/y/a.py") + turning(1, 2, "x/y/page.js")})
    project.write({"old.patch": turning(0, 9), "s.py": ""})
    project.write({"pyproject.toml": f"[tool.lazypatch]\npatches = [{tables}]"})


OPTIONS = '{path = "x.patch", strip = 3, package = "pkg", exclude = ["*.js", "a,b;%"], reason = ""}'


def test_options_in_a_table_reach_children(project):
    write_tables(project, OPTIONS + ', {path = "old.patch", requires = "pytest<1"}')
    program = f"import subprocess, sys; subprocess.run([sys.executable, *{SHOW}], cwd='.')"
    result = project.lazypatch("-c", program)
    assert (result.stdout, result.stderr) == ("2\n", "")


def test_site_enable_keeps_the_options(project, env):
    write_tables(project, OPTIONS)
    project.run(env.python, "-m", "lazypatch", "site", "enable")
    assert project.run(env.python, *SHOW).stdout == "2\n"


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ('{path = "x.patch", require = "a"}', "unknown key 'require'"),
        ('{path = "x.patch", strip = "1"}', "strip must be a whole number"),
        ('{path = "x.patch", strip = -1}', "at least 0"),
        ('{path = "x.patch", exclude = [1]}', "exclude must be a list of globs"),
        ('{path = "x.patch", missing = "no"}', "missing must be"),
        ("{strip = 1}", "needs a path"),
        ('{path = "s.py", requires = "a"}', "is no diff"),
        ('"p", {path = "p/a.patch", strip = 1}', "move it out of that folder"),
        ('"x.patch", {path = "./x.patch", strip = 1}', "twice"),
    ],
)
def test_bad_table(project, tables, words):
    write_tables(project, tables)
    said = project.lazypatch(*SHOW, status=1).stderr
    assert words in said and "Traceback" not in said


def test_folder_with_too_many_files_is_refused_with_the_place_that_names_it(project):
    project.write({f"data/{number}": "" for number in range(10_001)})
    said = project.lazypatch(*SHOW, env={"LAZYPATCH": "data"}, status=1).stderr
    assert "(named in LAZYPATCH)" in said and "over 10,000 files" in said
