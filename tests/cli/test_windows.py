"""What only Windows does. ``nox -s windows`` runs these under wine."""

import os
import sys

import pytest

from tests.support import M

pytestmark = pytest.mark.skipif(os.name != "nt", reason="needs Windows")
SET = "import lazypatch\nlazypatch.replace('m:f', lambda: 2)"


@pytest.fixture(autouse=True)
def files(project):
    project.write({"m.py": M, "s.py": SET})


def on_path(*folders):
    return {"PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]])}


def test_exec_runs_the_python_on_the_path(project):
    program = ("python", "-c", "import m, sys; print(m.f(), sys.prefix)")
    env = on_path(os.path.dirname(sys.executable))
    assert project.lazypatch("exec", "-ps.py", *program, env=env).stdout == f"2 {sys.prefix}\n"


def test_arguments_of_a_batch_file_stay_text(project):
    script = f'@"{sys.executable}" -c "import sys, m; print(m.f(), sys.argv[1:])" %*\r\n'
    project.write({"my bin/tool.cmd": script.encode()})
    env = on_path(project.root / "my bin")
    result = project.lazypatch("exec", "-ps.py", "tool", "a&echo b", "c d", env=env)
    assert result.stdout == "2 ['a&echo b', 'c d']\n"
    said = project.lazypatch("exec", "-ps.py", "tool", "%PATH%", env=env, status=127).stderr
    assert "cannot be given '%PATH%'" in said


def test_exec_keeps_the_status_of_a_crash(project):
    crash = "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)"
    project.lazypatch("exec", "-ps.py", sys.executable, "-c", crash, status=0xC0000005)


@pytest.mark.parametrize("editor", ["code --wait", '"{}\\my bin\\code.cmd" --wait'])
def test_editor(project, editor):
    project.write({"my bin/code.cmd": b"@echo x = 1 >> %2\r\n"})
    env = on_path(project.root / "my bin") | {"VISUAL": editor.format(project.root)}
    project.lazypatch("edit", "m", "-o", "x.patch", env=env)
    assert project.lazypatch("-px.patch", "-c", "import m; print(m.x)").stdout == "1\n"


def test_script_is_found_in_any_case_and_named_as_python_names_it(project):
    project.write({"sub/job.py": "print(__file__)", "Train.py": "print(1)"})
    project.write({"edit.py": "import lazypatch\nlazypatch.edit('Train:', '1', '2')"})
    assert project.lazypatch("-pedit.py", "train.py").stdout == "2\n"
    assert project.lazypatch("./sub/job.py").stdout == project.python("./sub/job.py").stdout


def test_edited_frame_has_its_module(project):
    project.write(
        {"n.py": "import inspect\ndef f(): return inspect.getmodule(inspect.currentframe()), 1"}
    )
    program = "import lazypatch; lazypatch.edit('n:f', '1', '2'); import n; print(n.f() == (n, 2))"
    assert project.code(program, env={"LAZYPATCH_CACHE": str(project.root / "Cache")}) == "True\n"


def test_child_gets_no_folder_of_the_parents_python(project):
    plan = project.lazypatch(
        "-ps.py", "-c", "import os; print(os.environ['_LAZYPATCH_PLAN'])"
    ).stdout
    assert sys.base_prefix.lower() not in plan.lower()


def test_entries_that_processes_append_at_once_are_all_there(project):
    program = """
        import subprocess, sys
        from lazypatch._jobs.ledger import Ledger
        if sys.argv[1:]:
            for number in range(300):
                Ledger(*sys.argv[1:]).enter([["word", "x" * 200]])
        else:
            ledger = Ledger.open()
            writers = [subprocess.Popen([sys.executable, __file__, *ledger.row]) for _ in range(4)]
            [each.wait() for each in writers]
            print(sum(entry[0] == "word" for entry in ledger.close()))
    """
    assert project.code(program) == "1200\n"
