"""Starting from a ``sitecustomize``, ours or the user's."""

import shutil
import sys

import pytest

from tests.job import (
    EVERYWHERE,
    SET,
    files,  # noqa: F401 (an autouse fixture)
)
from tests.support import ROOT


@pytest.mark.parametrize("launcher", [[], ["-m", "lazypatch", "-p", SET]])
def test_users_own_sitecustomize(project, env, launcher):
    text = f"import lazypatch\nlazypatch.install({str(project.root / SET)!r})"
    (env.packages / "sitecustomize.py").write_text(text, encoding="utf-8")
    assert project.run(env.python, *launcher, "app/job.py").stdout == EVERYWHERE


def test_hidden_sitecustomize_runs_once_and_our_folder_leaves_the_path(project):
    project.write({"own/sitecustomize.py": "print('own')", "own/m.py": ""})
    program = "import sitecustomize, sys; print(sitecustomize.__file__, sys.path)"
    env = {"PYTHONPATH": str(project.root / "own")}
    plain = project.python("-c", program, env=env).stdout
    ours = project.lazypatch("exec", "-p", SET, sys.executable, "-c", program, env=env).stdout
    assert ours == "own\n" + plain


def test_interpreter_without_lazypatch_warns_once_and_runs(project, env):
    env.uninstall()
    result = project.lazypatch("exec", "-p", SET, env.python, "app/job.py")
    assert (result.stdout, result.stderr.count("lazypatch: not installed")) == ("1 1 1 1 1\n", 1)


def test_warning_from_a_parent_that_runs_from_a_zip(project, env):
    env.uninstall()
    archive = shutil.make_archive(project.root / "source", "zip", ROOT, "lazypatch")
    program = f"""if True:
        import subprocess, sys
        sys.path.insert(0, {archive!r})
        import lazypatch
        lazypatch.install({SET!r}, children=True)
        subprocess.run([sys.executable, "-c", "import sys; print('switch' in sys.modules)"])
    """
    result = project.run(env.python, "-c", program)
    warning = f"lazypatch: not installed for {env.python}, which runs unpatched\n"
    assert (result.stdout, result.stderr) == ("False\n", warning)


@pytest.mark.parametrize(("switch", "is_on"), [("1", True), ("yes", True), ("No ", False)])
@pytest.mark.posix
def test_switch_means_the_same_with_and_without_lazypatch(project, env, switch, is_on):
    command = ["exec", "-p", SET, "env", f"LAZYPATCH_DISABLE={switch}", env.python]
    patched = project.lazypatch(*command, "app/job.py", "leaf")
    assert patched.stdout == ("1\n" if is_on else "11\n")
    env.uninstall()
    unpatched = project.lazypatch(*command, "app/job.py", "leaf")
    warning = f"lazypatch: not installed for {env.python}, which runs unpatched\n"
    assert (unpatched.stdout, unpatched.stderr) == ("1\n", "" if is_on else warning)


@pytest.mark.parametrize("mistake", ["raise KeyError('cause')", "raise SystemExit('cause')"])
@pytest.mark.parametrize("way", ["exec", "sitecustomize", "site"])
def test_broken_set_stops_the_start(project, env, way, mistake):
    command = [env.python, "-c", "print('ran')"]
    if way == "exec":
        command = [env.python, "-m", "lazypatch", "exec", "-p", SET, *command]
    elif way == "site":
        project.run(env.python, "-m", "lazypatch", "site", "enable", SET)
    else:
        text = f"import lazypatch\nlazypatch.install({SET!r})"
        (env.packages / "sitecustomize.py").write_text(text, encoding="utf-8")
    project.write({SET: mistake})
    result = project.run(*command, status=1)
    assert (result.stdout, "Fatal" in result.stderr) == ("", False)
    assert "cause" in result.stderr
    assert "LAZYPATCH_DISABLE=1" in result.stderr
    assert project.run(*command, env={"LAZYPATCH_DISABLE": "1"}).stdout == "ran\n"


def test_bad_argument_in_sitecustomize_stops_the_start(project, env):
    (env.packages / "sitecustomize.py").write_text(
        "import lazypatch; lazypatch.install(missing='x')"
    )
    assert "missing= takes" in project.run(env.python, "-c", "", status=1).stderr
