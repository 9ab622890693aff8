"""``--strict`` answers for every process of the job, however that process ends."""

import sys

import pytest

from tests.support import M

WAYS = pytest.mark.parametrize("way", [[], ["exec", sys.executable]], ids=["launcher", "exec"])
JOB = """
    import multiprocessing, os, signal, sys, lazypatch
    def fine(): import m
    def displace():
        import m
        m.f = len
    def fail():
        patch = lazypatch.replace("n:gone", 1)
        try: import n
        except lazypatch.PatchError: return patch
    def fail_and_die(): fail(); os.kill(os.getpid(), signal.SIGKILL)
    def fail_and_undo(): fail().undo()
    def displace_and_leave(): displace(); os._exit(0)
    def displace_and_raise(): displace(); signal.raise_signal(signal.SIGTERM)
    def refused_call():
        import n
        try: lazypatch.replace("n:gone", 1)
        except lazypatch.PatchError: pass
    if __name__ == "__main__":
        kind, method, deed = sys.argv[1], sys.argv[2], globals()[sys.argv[3]]
        if kind == "main":
            deed()
        elif kind == "pool":
            with multiprocessing.get_context(method).Pool(1) as pool:
                pool.apply(deed)
        else:
            worker = multiprocessing.get_context(method).Process(target=deed)
            worker.start()
            worker.join()
"""


@pytest.fixture
def strict(project, short_tmp):
    patches = "import lazypatch\nlazypatch.replace('m:f', int)"
    project.write({"m.py": M, "n.py": "", "patches.py": patches, "job.py": JOB})

    def strict(*arguments, status, **env):
        env["TMPDIR"] = str(short_tmp)
        result = project.lazypatch("--strict", *arguments, status=status, env=env, timeout=60)
        assert list(short_tmp.glob("lazypatch*")) == []
        return result.stderr

    return strict


@WAYS
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_verdict_of_a_pools_worker_counts(strict, way, method):
    command = ("-ppatches", *way, "job.py", "pool", method)
    assert strict(*command, "fine", status=0) == ""
    assert "displaced m:f (from " in strict(*command, "displace", status=1)


@WAYS
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize(
    ("deed", "word"),
    [
        ("fail_and_die", "failed n:gone"),
        ("displace_and_leave", "displaced m:f"),
        ("fail_and_undo", ""),
        ("refused_call", ""),
    ],
)
def test_however_the_worker_ends(strict, way, method, deed, word):
    said = strict("-ppatches", *way, "job.py", "process", method, deed, status=int(bool(word)))
    assert word in said and bool(said) == bool(word)


@WAYS
def test_program_that_skips_the_exit_handlers(strict, way):
    said = strict("-ppatches", *way, "job.py", "main", "", "displace_and_leave", status=1)
    assert said.count("displaced") == 1
    strict("-ppatches", *way, "-c", "import os; os._exit(5)", status=5)


@WAYS
def test_child_whose_status_is_ignored(strict, way):
    program = "import subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True)"
    child = (sys.executable, "job.py", "main", "", "fail")
    assert "failed n:gone" in strict("-ppatches", *way, "-c", program, *child, status=1)


@WAYS
def test_worker_that_raises_sigterm_when_it_is_done(strict, way):
    said = strict("-ppatches", *way, "job.py", "process", "spawn", "displace_and_raise", status=1)
    assert "displaced m:f" in said


def test_pools_worker_is_left_to_end_by_the_signal(strict):
    program = """if True:
        import multiprocessing, signal
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(signal.getsignal, [signal.SIGTERM]) == signal.SIG_DFL
    """
    assert strict("-ppatches", "-c", program, status=0) == ""


def test_what_a_worker_mends_or_inherits_does_not_count(strict):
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
    assert strict("-ppatches", "-c", program, status=0) == ""


@WAYS
def test_no_set_and_no_patch(strict, way):
    assert "no patch set and no patch" in strict(*way, "-c", "", status=1)
    strict(*way, "-c", "", status=0, LAZYPATCH_DISABLE="1")
    strict(*way, "-c", "import patches", status=0)
    in_a_child = "import os, sys; os.system(sys.executable + ' patches.py')"
    strict(*way, "-c", in_a_child, status=0)


def test_files_are_flushed_where_the_c_library_cannot_be_had(project, strict):
    program = """if True:
        import ctypes, m
        def refuse(name): raise TypeError
        ctypes.CDLL, m.f = refuse, len
        log = open("log", "w")
        log.write("result")
    """
    assert "displaced" in strict("-ppatches", "-c", program, status=1)
    assert (project.root / "log").read_text() == "result"
