"""Tools see the edited text, through a cache that may be empty, damaged or unwritable."""

import os
import subprocess
import sys

import pytest

from tests.support import environment

SOURCE = """
    import inspect, pkgutil
    def fail():
        raise KeyError("old")
    class C:
        def caller(self): return inspect.getmodule(inspect.currentframe()).__name__
        size = 1
    def data(): return pkgutil.get_data(__name__, "data.txt")
"""
EDITS = """
    import lazypatch
    lazypatch.edit("p:fail", 'raise KeyError("old")', 'word = "new"\\nraise KeyError(word)')
    lazypatch.edit("p:C", "size = 1", "size = 2")
"""
SIZE = ("-p", "edits.py", "-c", "import p; print(p.C.size)")


@pytest.fixture(autouse=True)
def files(project):
    project.write({"p/__init__.py": SOURCE, "p/data.txt": "data", "edits.py": EDITS})


def cached(project, pattern="*"):
    return [file for file in project.root.glob(f".cache/lazypatch/**/{pattern}") if file.is_file()]


@pytest.mark.parametrize("first", ["", "import inspect, linecache;"])
def test_uncaught_traceback_quotes_the_new_line(project, first):
    said = project.python("-c", f"{first}import edits, p; p.fail()", status=1).stderr
    assert "line 4, in fail\n    raise KeyError(word)\n" in said


@pytest.mark.parametrize("env", [{}, {"LAZYPATCH_CACHE": "/dev/null/cache"}])
@pytest.mark.parametrize("first", ["", "import linecache; linecache.getlines(FILE)"])
def test_inspect_and_the_rest(project, env, first):
    program = f"""
        FILE = {str(project.root / "p/__init__.py")!r}
        {first}
        import edits, p, inspect, linecache, pickle, traceback
        for _ in range(2):
            assert inspect.getsource(p.fail).endswith("raise KeyError(word)\\n")
            assert inspect.getsource(p.C).startswith("class C:") and "= 2" in inspect.getsource(p.C)
            assert 'word = "new"' in inspect.getsource(p)
            linecache.checkcache()
            linecache.clearcache()
        try: p.fail()
        except KeyError: assert "raise KeyError(word)" in traceback.format_exc()
        assert (p.__file__, p.data(), p.C().caller()) == (FILE, b"data", "p")
        assert inspect.getmodule(p.fail) is p and pickle.loads(pickle.dumps(p.fail)) is p.fail
        assert type(p.__loader__).__name__ == "SourceFileLoader" and pickle.dumps(p.__loader__)
    """
    project.code(program, env=env)
    assert bool(cached(project)) == (not env)


def test_pdb_stops_on_a_new_line(project):
    project.write({"job.py": "import edits, p, pdb\npdb.runcall(p.fail)"})
    output = project.python("job.py", stdin="next\np word\nlist\ncontinue\n", status=None).stdout
    assert '-> word = "new"' in output and "-> raise KeyError(word)" in output
    assert "'new'" in output and "old" not in output.replace(str(project.root), "")


def test_cache_has_the_copy_and_its_bytecode_and_is_used(project):
    project.lazypatch(*SIZE)
    [copy] = cached(project, "*.py")
    assert copy.parts[-2:] == ("p", "__init__.edited.py") and len(cached(project)) == 2
    times = [file.stat().st_mtime_ns for file in cached(project)]
    project.lazypatch(*SIZE)
    assert [file.stat().st_mtime_ns for file in cached(project)] == times


def test_cache_can_be_chosen(project):
    project.lazypatch(*SIZE, env={"LAZYPATCH_CACHE": "my cache"})
    assert (cached(project), len(list(project.root.glob("my cache/*/p/*")))) == ([], 2)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"size", b"sizz")],
    ids=["emptied", "cut", "altered"],
)
def test_damaged_cache_is_mended(project, damage):
    project.lazypatch(*SIZE)
    for file in cached(project):
        file.write_bytes(damage(file.read_bytes()))
    assert project.lazypatch(*SIZE).stdout == "2\n"
    assert cached(project, "*.py")[0].read_text().endswith('"data.txt")\n')
    assert all(b"size" in file.read_bytes() for file in cached(project))


def test_optimised_bytecode_is_kept_apart(project):
    project.write({"m.py": "assert 1", "e.py": "import lazypatch; lazypatch.edit('m:', '1', '0')"})
    project.python("-O", "-c", "import e, m")
    assert "AssertionError" in project.python("-c", "import e, m", status=1).stderr


def test_eight_processes_fill_an_empty_cache(project):
    program = "import sys, edits; sys.stdin.read(); import p; print(p.C.size)"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = [sys.executable, "-c", program]
    jobs = [
        subprocess.Popen(command, cwd=project.root, env=environment(), **options) for _ in range(8)
    ]
    for job in jobs:
        job.stdin.close()
    assert [(job.stdout.read().strip(), job.wait()) for job in jobs] == [(b"2", 0)] * 8
    assert len(cached(project)) == 2


LONGER = "x = 2\ny = x\nreturn y"


def edited_m(project, text):
    project.write({"q/__init__.py": "", "q/m.py": "def f():\n    return 1\n" + text})
    project.write({"e.py": f"import lazypatch; lazypatch.edit('q.m:f', 'return 1', {LONGER!r})"})


def test_code_names_a_file_that_starts_in_its_folder_and_opens(project):
    edited_m(project, "")
    program = """
        import os, e, q.m
        file = q.m.f.__code__.co_filename
        print(file.startswith(q.__path__[0]), "y = x" in open(file).read())
        print(os.path.isfile(os.path.abspath(file)))
    """
    assert project.code(program) == "True True\nTrue\n"


@pytest.mark.parametrize("cache", ["cache", pytest.param("e.py/cache", marks=pytest.mark.posix)])
def test_coverage_credits_no_line_that_has_not_run(project, short_tmp, cache):
    edited_m(project, "def never():\n    return 0\n")
    project.write({"job.py": "import q.m; q.m.f()"})
    env = {"LAZYPATCH_CACHE": cache, "TMPDIR": str(short_tmp)}
    project.lazypatch("-p", "e.py", "-m", "coverage", "run", "job.py", env=env)
    report = project.python("-m", "coverage", "report", "-m").stdout
    [row] = [line.split() for line in report.splitlines() if "m.edited" in line]
    assert row[1:] == ["6", "1", "83%", "6"]


@pytest.mark.posix
def test_temporary_cache_of_another_owner_is_not_used(project, short_tmp):
    edited_m(project, "")
    (shared := short_tmp / f"lazypatch-cache-{os.geteuid()}").mkdir()
    shared.chmod(0o777)
    env = {"LAZYPATCH_CACHE": "e.py/cache", "TMPDIR": str(short_tmp)}
    assert project.code("import e, q.m; print(q.m.f())", env=env) == "2\n"
    assert list(shared.iterdir()) == []


def test_edit_while_warnings_are_errors_and_open_is_mocked(project):
    edited_m(project, "DIGITS = '\\d'\n")
    program = """
        import e, unittest.mock, warnings
        warnings.simplefilter("error")
        with unittest.mock.patch("builtins.open", unittest.mock.mock_open(read_data="")):
            import q.m
        print(q.m.f())
    """
    assert project.code(program) == "2\n"
