"""The project's sets are found from below it, and by every way of starting that takes them."""

import os
import sys

import pytest

from tests.support import M

TABLE = '[tool.lazypatch]\npatches = ["ten.py", "hundred", "diffs"]\n'
SHOW = ("-c", "import m; print(m.f())")


def adding(amount):
    return f"import lazypatch; lazypatch.around('m:f', lambda f, *_: f() + {amount})"


@pytest.fixture(autouse=True)
def files(project):
    diff = "--- a/m.py\n+++ b/m.py\n@@ -1 +1 @@\n-def f(): return 1\n+def f(): return 2\n"
    project.write({"pyproject.toml": TABLE, "ten.py": adding(10), "hundred.py": adding(100)})
    project.write({"diffs/a.patch": diff, "a/b/m.py": M + "\n", "a/b/more.py": adding(1000)})


@pytest.mark.parametrize("way", [[], ["exec", sys.executable]], ids=["launcher", "exec"])
@pytest.mark.parametrize(
    ("options", "env", "result"),
    [([], {}, 112), ([], {"LAZYPATCH": "more.py"}, 1112), (["-pmore.py"], {}, 1001)],
)
def test_from_a_subfolder(project, way, options, env, result):
    project.write({"a/pyproject.toml": '[project]\ndependencies = ["lazypatch"]'})
    found = project.lazypatch(*options, *way, *SHOW, cwd="a/b", env=env)
    assert (found.stdout, found.stderr) == (f"{result}\n", "")


def test_nearest_table_counts_and_a_broken_one_is_an_error(project):
    project.write({"a/pyproject.toml": "[tool.lazypatch]\npatches = []"})
    assert project.lazypatch(*SHOW, cwd="a/b").stdout == "1\n"
    project.write({"a/pyproject.toml": "[tool.lazypatch"})
    assert "is not valid TOML" in project.lazypatch(*SHOW, cwd="a/b", status=1).stderr


@pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away"
)
def test_another_users_file_counts_only_in_the_current_folder(project):
    os.chown(project.root / "pyproject.toml", 4242, -1)
    below = project.lazypatch(*SHOW, cwd="a/b")
    assert below.stdout == "1\n" and "belongs to another user" in below.stderr
    assert project.lazypatch(*SHOW, env={"PYTHONPATH": "a/b"}).stdout == "112\n"


@pytest.mark.parametrize(
    ("before", "options", "result"),
    [
        ([], [], 112),
        ([], ["-n1"], 112),
        ([], ["--lazypatch=more.py", "-n1"], 1001),
        (["-m", "lazypatch", "-pmore.py"], [], 1001),
    ],
)
def test_pytest(project, before, options, result):
    project.write({"a/b/test_it.py": f"import m\ndef test(): assert m.f() == {result}"})
    run = project.python(*before, "-m", "pytest", "-q", "-p", "no:ddtrace", *options, cwd="a/b")
    assert ("1 passed" in run.stdout, run.stderr) == (True, "")


def test_site_enable(project, env):
    project.write({"pyproject.toml": TABLE.replace(', "diffs"', "")})
    project.run(env.python, "-m", "lazypatch", "site", "enable", cwd="a/b")
    show = "import m, os; print(m.f(), [name for name in os.environ if 'LAZYPATCH' in name])"
    assert project.run(env.python, "-c", show, cwd="a/b").stdout == "111 []\n"
