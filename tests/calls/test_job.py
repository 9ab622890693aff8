"""``--calls`` in all processes of a job, and beside other tools."""

import json
import sys

import pytest

from tests.calls.support import Run, findings, needs_monitoring
from tests.support import FORK, FORKSERVER

LIBRARY = "def f(): return 1\ndef g():\n    return 1\nHELD = [f]\n"
PATCHES = "z.around('m:f', through, early=False)\nz.edit('m:g', 'return 1', 'return 2')"
ALL_RAN = "lazypatch: 1 of 1 patches and 1 of 1 hunks ran"
WORKER = """
    import multiprocessing, os, subprocess, sys
    def work(): {work}
    if __name__ == "__main__":
        worker = multiprocessing.get_context({method!r}).Process(target=work)
        worker.start()
        worker.join()
"""


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="has sys.monitoring")
def test_refused_before_python_3_12(project):
    project.write({"test_a.py": "def test(): pass"})
    assert "3.12" in project.lazypatch("--calls", "-c", "pass", status=2).stderr
    assert "3.12" in project.python("-m", "pytest", "--lazypatch-calls", status=4).stderr


def test_refused_where_nothing_runs(project):
    assert "launcher and exec" in project.lazypatch("check", "--calls", status=2).stderr


@needs_monitoring
@pytest.mark.parametrize("method", ["spawn", FORK, FORKSERVER])
def test_one_worker_is_enough_even_if_it_is_killed(project, short_tmp, monkeypatch, method):
    monkeypatch.setenv("TMPDIR", str(short_tmp))
    program = WORKER.format(work="m.f(); m.g(); os.kill(os.getpid(), 9)", method=method)
    assert Run(project, LIBRARY, PATCHES, program).last_line == ALL_RAN
    program = WORKER.format(work="m.HELD[0](); os.kill(os.getpid(), 9)", method=method)
    assert list(Run(project, LIBRARY, PATCHES, program).bypassed) == ["m:f"]


@needs_monitoring
def test_exec_adds_up_its_processes(project):
    Run(project, LIBRARY, PATCHES, "")
    two = "import subprocess, sys\n"
    two += "for e in 'fg': subprocess.run([sys.executable, '-c', f'import m; m.{e}()'])"
    result = project.lazypatch("exec", "--calls", "-p", "s.py", sys.executable, "-c", two)
    assert result.stderr == ALL_RAN + "\n"


@needs_monitoring
def test_programs_own_patches_and_no_strict(project):
    project.write({"m.py": LIBRARY})
    program = "import m, lazypatch; lazypatch.replace('m:f', lambda: 2); m.HELD[0]()"
    errors = project.lazypatch("--calls", "--no-strict", "-c", program).stderr
    assert "bypassed m:f" in errors and errors.endswith("0 of 1 patches ran\n")


@needs_monitoring
@pytest.mark.parametrize("options", [(), ("-n", "2")])
def test_pytest(project, options):
    Run(project, LIBRARY, PATCHES, "")
    project.write({"test_a.py": "import m\ndef test_f(): m.f()\ndef test_held(): m.HELD[0]()"})
    command = ("-m", "pytest", "--lazypatch=s.py", "--lazypatch-calls", *options)
    output = project.python(*command, "-k", "test_f").stdout
    assert "unused m:g" in output and "1 of 1 patches and 0 of 1 hunks ran" in output
    assert "bypassed m:f" in project.python(*command, status=1).stdout


@needs_monitoring
def test_each_process_reports_for_itself(project):
    Run(project, LIBRARY, PATCHES, "")
    project.lazypatch("--calls", "-p", "s.py", "--report=r{pid}.json", "-c", "import m; m.g()")
    [file] = project.root.glob("r?*.json")
    assert list(findings(json.loads(file.read_text()), "unused")) == ["m:f"]


@needs_monitoring
def test_stored_values_and_their_code_are_the_same_objects(project):
    patches = "import m\ndef new(): return 2\ncodes = m.f.__code__, new.__code__\n"
    patches += "z.replace('m:f', new)"
    program = """
        import lazypatch_set_s as s
        assert m.f is s.new and m.f() == 2
        assert m.HELD[0].__code__ is s.codes[0] and m.f.__code__ is s.codes[1]
    """
    assert not Run(project, LIBRARY, patches, program).unused


@needs_monitoring
@pytest.mark.parametrize("core", ["sysmon", "ctrace"])
def test_beside_coverage(project, monkeypatch, core):
    monkeypatch.setenv("COVERAGE_CORE", core)
    program = """
        import coverage
        measured = coverage.Coverage(data_file=None)
        with measured.collect(): m.f(), m.g()
        data = measured.get_data()
        [file] = [e for e in data.measured_files() if e.endswith("m.edited.py")]
        print(sorted(data.lines(file)))
    """
    run = Run(project, LIBRARY, PATCHES, program)
    assert (run.result.stdout, run.last_line) == ("[1, 3]\n", ALL_RAN)


@needs_monitoring
def test_beside_a_debugger(project):
    program = """
        import io, pdb, sys
        commands = io.StringIO("break m.g\\ncontinue\\np 6 * 7\\ncontinue\\n")
        pdb.Pdb(stdin=commands, stdout=sys.stdout).run("m.f(); m.g()")
    """
    run = Run(project, LIBRARY, PATCHES, program)
    assert "-> return 2\n(Pdb) 42" in run.result.stdout and run.last_line == ALL_RAN
