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
from tests.support import FORKSERVER


def test_launcher(project):
    assert project.lazypatch("-p", SET, "app/job.py").stdout == EVERYWHERE


@pytest.mark.parametrize("options", [[], ["--strict"]])
@pytest.mark.posix
def test_exec(project, options):
    command = ["sh", "-c", '"$0" app/job.py', sys.executable]
    assert project.lazypatch("exec", *options, "-p", SET, *command).stdout == EVERYWHERE


@pytest.mark.parametrize("children", [False, True])
def test_install(project, children):
    program = f"""
        import lazypatch, subprocess, sys
        lazypatch.install({SET!r}, children=False)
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


@pytest.mark.parametrize(
    "how",
    [
        "run(COMMAND)",
        "run(COMMAND, env=dict(os.environ))",
        pytest.param("Popen(LATE)", marks=pytest.mark.posix),
    ],
)
def test_set_that_starts_python_does_not_recurse(project, how):
    starter = f"""
        import os, subprocess, sys
        COMMAND = [sys.executable, "-c", ""]
        LATE = ["sh", "-c", 'sleep 0.3; "$@"', "sh", *COMMAND]
        print("loading", flush=True)
        subprocess.{how}
    """
    project.write({"starter.py": starter})
    command = ("--no-strict", "-p", "starter.py", sys.executable, "-c", "")
    assert project.lazypatch("exec", *command, timeout=60).stdout == "loading\n"


@pytest.mark.posix
def test_set_that_starts_python_late_and_with_a_copy_comes_to_an_end(project):
    starter = """
        import os, subprocess, sys
        late = ["sh", "-c", 'sleep 0.2; "$0" -c ""', sys.executable]
        subprocess.Popen(late, env=dict(os.environ))
    """
    project.write({"starter.py": starter})
    said = project.lazypatch("--no-strict", "-p", "starter.py", "-c", "", timeout=60).stderr
    assert "keeps starting" in said


def test_environment_that_is_copied_while_a_set_loads(project, short_tmp):
    project.write({"config.py": "import os\nENV = dict(os.environ)"})
    project.write({"set.py": "import config\n" + FILES[SET]})
    program = "import config, subprocess, sys; subprocess.run(sys.argv[1:], env=config.ENV)"
    command = ("-p", "set.py", "-c", program, sys.executable, "app/job.py")
    assert project.lazypatch(*command, env={"TMPDIR": str(short_tmp)}).stdout == EVERYWHERE
    assert list(short_tmp.iterdir()) == []


def test_set_that_imports_from_the_folder_of_the_script(project):
    project.write({"app/settings.py": "", "sets/set.py": "import settings\n" + FILES[SET]})
    assert project.lazypatch("-p", "sets/set.py", "app/job.py", timeout=60).stdout == EVERYWHERE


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


@pytest.mark.parametrize(("flag", "result"), [("-u", 11), ("-E", 1), ("-I", 1)])
@pytest.mark.posix
def test_child_with_a_python_path_of_its_own(project, flag, result):
    show = "import sys; sys.path.append('app'); import m; print(m.f())"
    script = f'PYTHONPATH=elsewhere "$0" {flag} -c "{show}"'
    run = project.lazypatch("exec", "-p", SET, "sh", "-c", script, sys.executable)
    assert (run.stdout, run.stderr) == (f"{result}\n", "")


def test_start_outside_a_job_imports_nothing(project):
    assert project.code("import sys; print('lazypatch' in sys.modules)") == "False\n"


@pytest.mark.parametrize("method", ["spawn", FORKSERVER])
def test_install_after_a_pool_has_come_and_gone(project, short_tmp, method):
    program = f"""
        import multiprocessing, lazypatch
        def work():
            import late
            return late.A, late.B
        if __name__ == "__main__":
            for sets in ([], ["a.py"], ["b.py"]):
                lazypatch.install(*sets)
                with multiprocessing.get_context({method!r}).Pool(1) as pool:
                    print(pool.apply(work))
    """
    sets = {f"{e}.py": f"import lazypatch as z; z.replace('late:{e.upper()}', 1)" for e in "ab"}
    project.write({"late.py": "A = 0\nB = 0", "main.py": program, **sets})
    result = project.python("main.py", env={"TMPDIR": str(short_tmp)})
    assert (result.stdout, result.stderr) == ("(0, 0)\n(1, 0)\n(1, 1)\n", "")


def test_install_names_the_workers_that_are_running_already(project):
    program = f"""
        import multiprocessing, lazypatch
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1):
                lazypatch.install({SET!r})
                lazypatch.install({SET!r})
    """
    project.write({"main.py": program})
    assert project.python("main.py").stderr.count("running already: SpawnPoolWorker-1") == 1
