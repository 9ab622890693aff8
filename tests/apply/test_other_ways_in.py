"""A module is patched also if it is run by its path, as the program, or under a redirect's name."""

import importlib.util
import sys

import pytest

import lazypatch
from tests.support import M, two


def by_path(name, file, is_listed=True):
    spec = importlib.util.spec_from_file_location(name, file)
    module = importlib.util.module_from_spec(spec)
    sys.modules.update({name: module} if is_listed else {})
    spec.loader.exec_module(module)
    return module


@pytest.mark.forked
@pytest.mark.parametrize("is_listed", [False, True])
def test_by_path(project, is_listed):
    project.write({"m.py": f"{M}\nALL = [f]\ndef g(): return 1"})
    lazypatch.replace("m:f", two)
    lazypatch.edit("m:g", "1", "3")
    for _ in range(2):
        m = by_path("m", project.root / "m.py", is_listed)
        assert (m.f(), m.ALL, m.g(), lazypatch.verify().ok) == (2, [two], 3, True)


@pytest.mark.forked
def test_another_file_that_is_run_under_the_same_name_is_left_alone(project):
    project.write({"m.py": M, "plugin/m.py": ""})
    patch = lazypatch.replace("m:f", two)
    assert not hasattr(by_path("m", project.root / "plugin/m.py", is_listed=False), "f")
    assert patch.state == "pending"


@pytest.mark.parametrize(
    "command",
    [["p/job.py"], ["-m", "p.job"], ["exec", sys.executable, "-um", "p.job"]],
    ids=["script", "module", "exec"],
)
def test_as_the_program(project, command):
    job = """
        import multiprocessing
        def f(): return 1
        def work(): return f()
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool: print(f(), pool.apply(work))
    """
    patches = "import lazypatch; lazypatch.replace('p.job:f', lambda: 2)"
    project.write({"p/__init__.py": "", "p/job.py": job, "s.py": patches})
    result = project.lazypatch("-ps.py", *command)
    assert (result.stdout, result.stderr) == ("2 2\n", "")


def test_script_that_python_runs_itself_is_reported(project):
    project.write({"job.py": M, "s.py": "import lazypatch; lazypatch.replace('job:f', 2)"})
    said = project.lazypatch("exec", "-ps.py", sys.executable, "job.py", status=1).stderr
    assert "job runs as the program" in said


@pytest.mark.forked
@pytest.mark.parametrize("when", [None, lambda: True, lambda: False])
@pytest.mark.parametrize("steps", ["rpi", "pri", "irp", "ipr", "rip"])
def test_patch_on_a_redirects_old_name(project, steps, when):
    project.write({"m.py": M})
    deeds = {
        "r": lambda: lazypatch.redirect("old", "m", when=when),
        "p": lambda: lazypatch.replace("old:f", two),
        "i": lambda: __import__("m"),
    }
    for step in steps:
        deeds[step]()
    is_on = when is None or when()
    assert (sys.modules["m"].f(), "old" in sys.modules) == (2 if is_on else 1, False)
    assert not is_on or (__import__("old").f is two and lazypatch.verify().ok)


def test_module_that_the_program_gives_to_runpy_is_reported(project):
    project.write({"job.py": M, "s.py": "import lazypatch; lazypatch.replace('job:f', 2)"})
    program = "import runpy; runpy.run_module('job')"
    assert "missed job:f" in project.lazypatch("-ps.py", "-c", program, status=1).stderr
