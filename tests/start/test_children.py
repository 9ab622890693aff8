"""Every way of starting reaches every process, once."""

import json
import sys

import pytest

from tests.job import (
    EVERYWHERE,
    FILES,
    SET,
    files,  # noqa: F401 (an autouse fixture)
)


def test_launcher(project):
    assert project.lazypatch("-p", SET, "app/job.py").stdout == EVERYWHERE


@pytest.mark.parametrize("options", [[], ["--strict"]])
def test_exec(project, options):
    command = ["sh", "-c", '"$0" app/job.py', sys.executable]
    assert project.lazypatch("exec", *options, "-p", SET, *command).stdout == EVERYWHERE


@pytest.mark.parametrize("children", [False, True])
def test_install(project, children):
    program = f"""
        import lazypatch, subprocess, sys
        lazypatch.install({SET!r})
        lazypatch.install(children={children})
        subprocess.run([sys.executable, "app/job.py"])
        lazypatch.uninstall()
        subprocess.run([sys.executable, "app/job.py", "leaf"])
    """
    assert project.code(program) == (EVERYWHERE if children else "1 1 1 1 1\n") + "1\n"


def test_relative_names_keep_their_meaning_in_another_folder(project):
    project.write({"as_module.py": FILES[SET], "as_file.py": FILES[SET]})
    inner = "import lazypatch; lazypatch.install(); import m; print(m.f())"
    outer = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}], cwd='app')"
    result = project.lazypatch("-p", "as_module", "-c", outer, env={"LAZYPATCH": "as_file.py"})
    assert result.stdout == "21\n"


def test_set_that_starts_python_does_not_recurse(project):
    starts_python = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'print(0)'])"
    project.write({"starter.py": starts_python})
    command = ("-p", "starter.py", sys.executable, "-c", "print(1)")
    assert project.lazypatch("exec", *command, timeout=60).stdout == "0\n1\n"


def test_options_reach_children(project):
    project.write({"lenient.py": "import lazypatch\nlazypatch.replace('m:gone', 1)"})
    options = ("-v", "--missing", "skip", "--report", "r-{pid}.json", "-p", SET, "-p", "lenient")
    result = project.lazypatch(*options, "app/job.py", "middle")
    assert result.stderr.count("lazypatch: applied around m:f") == 1
    reports = [json.loads(path.read_text()) for path in project.root.glob("r-*.json")]
    states = sorted([patch["state"] for patch in report["patches"]] for report in reports)
    assert states == [["applied", "skipped"], ["pending", "pending"]]


def test_children_find_a_set_that_only_the_parent_has_on_its_path(project):
    project.write({"src/pkg/__init__.py": "", "src/pkg/patches.py": FILES[SET]})
    program = """
        import lazypatch, subprocess, sys
        sys.path.append("src")
        lazypatch.install("pkg.patches", children=True)
        subprocess.run([sys.executable, "job.py", "leaf"], cwd="app")
    """
    assert project.code(program) == "11\n"
