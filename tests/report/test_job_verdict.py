"""The verdict answers for every process of the job, however that process ends."""

import json
import os
import re
import sys
import textwrap

import pytest

from tests.support import FORK, FORKSERVER, M

WAYS = pytest.mark.parametrize("way", [[], ["exec", sys.executable]], ids=["launcher", "exec"])
OWN_METHOD = "spawn" if os.name == "nt" else "fork"
JOB = """
    import multiprocessing, os, signal, sys, time, lazypatch
    if os.name == "posix": import resource
    def fine(): import m
    def displace():
        import m
        m.f = len
    def fail():
        patch = lazypatch.replace("n:gone", 1)
        try: import n
        except lazypatch.PatchError: return patch
    def fail_and_die(): fail(); os.kill(os.getpid(), 9)
    def fail_and_undo(): fail().undo()
    def displace_and_leave(): displace(); os._exit(0)
    def displace_and_raise(): displace(); signal.raise_signal(signal.SIGTERM)
    def refused_call():
        import n
        try: lazypatch.replace("n:gone", 1)
        except lazypatch.PatchError: pass
    def serve(deed, is_done): deed(); is_done.set(); time.sleep(600)
    def fail_without_room(room=0):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)); fail_and_die()
    def fail_with_little_room(): fail_without_room(5)
    def fine_without_room(): resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); fine()
    if __name__ == "__main__":
        kind, method, deed = sys.argv[1], sys.argv[2], globals()[sys.argv[3]]
        if kind == "main":
            deed()
        elif kind == "pool":
            with multiprocessing.get_context(method).Pool(1) as pool:
                pool.apply(deed)
        elif kind == "daemon":
            context = multiprocessing.get_context(method)
            is_done = context.Event()
            context.Process(target=serve, args=[deed, is_done], daemon=True).start()
            is_done.wait()
        else:
            worker = multiprocessing.get_context(method).Process(target=deed)
            worker.start()
            worker.join()
"""


@pytest.fixture
def job(project, short_tmp):
    patches = "import lazypatch\nlazypatch.replace('m:f', int)"
    project.write({"m.py": M, "n.py": "", "patches.py": patches, "job.py": JOB})

    def job(*arguments, status, **env):
        env["TMPDIR"] = str(short_tmp)
        result = project.lazypatch(*arguments, status=status, env=env, timeout=60)
        assert list(short_tmp.glob("lazypatch*")) == []
        return result.stderr

    return job


@WAYS
@pytest.mark.parametrize("method", [FORK, "spawn", FORKSERVER])
def test_verdict_of_a_pools_worker_counts(job, way, method):
    command = ("-ppatches", *way, "job.py", "pool", method)
    assert job(*command, "fine", status=0) == ""
    assert "displaced m:f (from " in job(*command, "displace", status=1)


@WAYS
@pytest.mark.parametrize("method", [FORK, "spawn"])
@pytest.mark.parametrize(
    ("deed", "word"),
    [
        ("fail_and_die", "failed n:gone"),
        ("displace_and_leave", "displaced m:f"),
        ("fail_and_undo", ""),
        ("refused_call", ""),
    ],
)
def test_however_the_worker_ends(job, way, method, deed, word):
    said = job("-ppatches", *way, "job.py", "process", method, deed, status=int(bool(word)))
    assert word in said and bool(said) == bool(word)


@WAYS
def test_program_that_skips_the_exit_handlers(job, way):
    said = job("-ppatches", *way, "job.py", "main", "", "displace_and_leave", status=1)
    assert said.count("displaced") == 1
    job("-ppatches", *way, "-c", "import os; os._exit(5)", status=5)


@WAYS
def test_child_whose_status_is_ignored(job, way):
    program = "import subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True)"
    child = (sys.executable, "job.py", "main", "", "fail")
    assert "failed n:gone" in job("-ppatches", *way, "-c", program, *child, status=1)


@WAYS
def test_worker_that_raises_sigterm_when_it_is_done(job, way):
    said = job("-ppatches", *way, "job.py", "process", "spawn", "displace_and_raise", status=1)
    assert "displaced m:f" in said


@pytest.mark.posix
def test_pools_worker_is_left_to_end_by_the_signal(job):
    program = """if True:
        import multiprocessing, signal
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(signal.getsignal, [signal.SIGTERM]) == signal.SIG_DFL
    """
    assert job("-ppatches", "-c", program, status=0) == ""


@pytest.mark.posix
def test_what_a_worker_mends_or_inherits_does_not_count(job):
    program = """if True:
        import m, multiprocessing, unittest.mock
        context, patched = multiprocessing.get_context("fork"), m.f
        with unittest.mock.patch("m.f"), context.Pool(1) as pool:
            pool.apply(int)
        def assign(value): m.f = value
        with context.Pool(1) as pool:
            pool.apply(assign, [len])
            pool.apply(assign, [patched])
    """
    assert job("-ppatches", "-c", program, status=0) == ""


@WAYS
def test_no_set_and_no_patch(job, way):
    assert "no patch set and no patch" in job("--strict", *way, "-c", "", status=1)
    assert job(*way, "-c", "", status=0).count("\n") == 1
    assert job("--strict", *way, "-c", "", status=0, LAZYPATCH_DISABLE="1") == ""
    assert job("--strict", *way, "-c", "import patches", status=0) == ""
    in_a_child = "import os, sys; os.system(sys.executable + ' patches.py')"
    assert job("--strict", *way, "-c", in_a_child, status=0) == ""


def test_files_are_flushed_where_the_c_library_cannot_be_had(project, job):
    program = """if True:
        import ctypes, m
        def refuse(name): raise TypeError
        ctypes.CDLL, m.f = refuse, len
        log = open("log", "w")
        log.write("result")
    """
    assert "displaced" in job("-ppatches", "-c", program, status=1)
    assert (project.root / "log").read_text() == "result"


@WAYS
@pytest.mark.parametrize("method", [FORK, "spawn"])
def test_daemon_is_asked_before_it_is_terminated(job, way, method):
    command = ("-ppatches", *way, "job.py", "daemon", method)
    assert job(*command, "fine", status=0) == ""
    assert "displaced m:f" in job(*command, "displace", status=1)


@WAYS
def test_status_of_the_program_and_of_a_child_are_their_own(job, way):
    program = "import m; m.f = len; raise SystemExit({})"
    assert "displaced m:f" in job(
        "--no-strict", "-ppatches", *way, "-c", program.format(0), status=0
    )
    assert "displaced m:f" in job("-ppatches", *way, "-c", program.format(7), status=7)
    parent = "import subprocess, sys; print(subprocess.call(sys.argv[1:]), file=sys.stderr)"
    child = (sys.executable, "-c", program.format(0))
    assert job("-ppatches", *way, "-c", parent, *child, status=1).startswith("0\n")


@WAYS
@pytest.mark.posix
def test_verdict_needs_no_room_on_a_disk(job, way):
    command = ("-ppatches", *way, "job.py", "process", "fork")
    assert "could not write its report" in job(*command, "fail_without_room", status=1)
    assert "its report is torn" in job(*command, "fail_with_little_room", status=1)
    assert job(*command, "fine_without_room", status=0) == ""


@pytest.mark.parametrize("harm", ["shutil.rmtree(TMP); os.mkdir(TMP)", "os.closerange(3, 999)"])
@pytest.mark.parametrize("steps", ["child; harm", "harm; child"])
@pytest.mark.parametrize(("deed", "status"), [("fine", 0), ("displace", 1)])
def test_verdict_outlasts_what_the_program_destroys(job, harm, steps, deed, status):
    child = f"subprocess.run([sys.executable, 'job.py', 'main', '', '{deed}'])"
    program = "import os, shutil, subprocess, sys; TMP = os.environ['TMPDIR']; "
    program += steps.replace("child", child).replace("harm", harm)
    said = job("-ppatches", "-c", program, status=status)
    assert "displaced m:f" in said if status else said == ""


@pytest.mark.posix
def test_verdict_outlasts_os_exec(job):
    program = "import os, sys; os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
    command = ("-ppatches", "-c", program, "job.py", "process", "spawn")
    assert job(*command, "fine", status=0) == ""
    assert job(*command, "displace", status=1).count("displaced m:f") == 1


@WAYS
@pytest.mark.posix
def test_problem_from_before_os_exec(job, way):
    program = "import m, os, sys; m.f = len; os.execv(sys.executable, [sys.executable, '-c', ''])"
    assert "displaced m:f" in job("-ppatches", *way, "-c", program, status=1)


def test_child_that_outlives_the_job_speaks_for_itself(project, job):
    late = "import m, sys; m.f = len; sys.stdin.read()"
    program = (
        f"import subprocess as s, sys; keep = s.Popen([sys.executable, '-c', {late!r}], stdin=-1)"
    )
    assert "displaced m:f" in job("-ppatches", "-c", program, status=0)


@pytest.mark.parametrize("variable", ["_LAZYPATCH_PLAN", "_LAZYPATCH_LEDGERS"])
@pytest.mark.parametrize(
    "damage", ["[:-3]", ".replace(';', ' ')", pytest.param("[:0]", marks=pytest.mark.posix)]
)
def test_damaged_variable_stops_the_child(job, variable, damage):
    program = f"""if True:
        import os, subprocess, sys
        os.environ[{variable!r}] = os.environ[{variable!r}]{damage}
        sys.exit(subprocess.call([sys.executable, "-c", "open('ran', 'w')"]))
    """
    assert f"the variable {variable} is damaged" in job("-ppatches", "-c", program, status=1)


@WAYS
def test_report_is_the_whole_jobs(project, job, way):
    job("--report", "r.json", "-ppatches", *way, "job.py", "process", "spawn", "displace", status=1)
    report = json.loads((project.root / "r.json").read_text())
    [finding], [patch] = report["findings"], report["patches"]
    assert (report["ok"], finding["kind"], patch["state"]) == (False, "displaced", "applied")
    assert len(finding["processes"]) == 1 and os.getpid() not in finding["processes"]


@pytest.mark.parametrize("kind", [("main", ""), ("pool", OWN_METHOD), ("process", "spawn")])
@pytest.mark.parametrize(
    "start", ["import patches", "import lazypatch; lazypatch.install('patches')"]
)
def test_program_of_its_own_is_told_and_keeps_its_status(project, job, start, kind):
    project.write({"own.py": f"{start}\n{textwrap.dedent(JOB)}"})
    assert project.python("own.py", *kind, "fine").stderr == ""
    assert project.python("own.py", *kind, "displace").stderr.count("displaced m:f") == 1


def test_failure_that_python_has_printed_is_not_said_again(project, job):
    program = "import lazypatch; lazypatch.replace('n:gone', 1); import n"
    for said in (project.python("-c", program, status=1).stderr, job("-c", program, status=1)):
        assert said.count("has no attribute 'gone'") == 1


@pytest.mark.parametrize(("handler", "status"), [("id", 0), ("lambda error: 1 / 0", 1)])
def test_failure_counts_unless_its_group_has_handled_it(job, handler, status):
    program = f"""if True:
        import lazypatch
        with lazypatch.group("g", on_failure={handler}): lazypatch.replace("n:gone", 1)
        try: import n
        except Exception: pass
    """
    said = job("exec", sys.executable, "-c", program, status=status)
    assert "failed n:gone" in said if status else said == ""


@pytest.mark.skipif(
    "t" in getattr(sys, "abiflags", ""), reason="its reference counts show no name to be unshared"
)
def test_right_run_loads_no_report_code(project, job):
    project.write({"n.py": "class C:\n  def f(self): pass\nLIMIT = 1"})
    program = """if True:
        import lazypatch, m
        lazypatch.around("n:C.f", print); lazypatch.replace("n:LIMIT", 2)
        lazypatch.replace("colorsys:ONE_THIRD", 0)
        import n
    """
    said = project.python("-X", "importtime", "-m", "lazypatch", "-ppatches", "-c", program).stderr
    loaded = set(re.findall(r"lazypatch\.[\w.]+", said))
    assert "lazypatch._jobs.verdict" in loaded
    assert not [
        each for each in loaded if re.search("report|findings|doubts|absence|summary", each)
    ]


@pytest.mark.parametrize(("place", "is_said"), [("    ", True), ("", False)])
def test_scripts_own_patch_that_a_spawned_worker_lacks(project, place, is_said):
    script = (
        "import lazypatch, m, multiprocessing\ndef work(): return m.f()\n"
        "if __name__ == '__main__':\n    pass\n"
        f"{place}lazypatch.replace('m:f', int)\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(2) as pool: print(pool.apply(work))\n"
    )
    project.write({"m.py": M, "own.py": script})
    result = project.python("own.py")
    assert (result.stdout, result.stderr.count("program's workers")) == (f"{is_said:d}\n", is_said)


@pytest.mark.parametrize("method", [FORK, "spawn"])
def test_worker_that_is_stuck_in_c_has_answered_with_its_result(project, method):
    program = f"""
        import multiprocessing, os, time, m
        def displace(): m.f = len
        def stick(): open("stuck", "w").close(); sum(range(10**12))
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                pool.apply(displace)
                pool.apply_async(stick)
                while not os.path.exists("stuck"): time.sleep(0.01)
                time.sleep(0.05)
    """
    project.write({"m.py": M, "s.py": "import lazypatch as z; z.replace('m:f', int)"})
    project.write({"main.py": program})
    assert "displaced m:f" in project.lazypatch("-p", "s.py", "main.py", status=1).stderr


@pytest.mark.posix
def test_finding_is_said_once_though_the_fork_server_has_run_the_script(project, short_tmp):
    program = """
        import multiprocessing, lazypatch, m
        lazypatch.replace("m:f", int)
        def displace(): m.f = len
        if __name__ == "__main__":
            with multiprocessing.get_context("forkserver").Pool(1) as pool: pool.apply(displace)
    """
    project.write({"m.py": M, "main.py": program})
    errors = project.python("main.py", env={"TMPDIR": str(short_tmp)}).stderr
    assert errors.count("displaced m:f") == 1
