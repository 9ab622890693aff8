"""The program cannot tell ``python -m lazypatch`` from ``python``."""

import os
import py_compile
import signal
import sys
import textwrap
import zipfile

import pytest

PROBE = textwrap.dedent("""\
    import atexit, pickle, sys, threading, time
    class Thing: pass
    print(sys.argv, sys.orig_argv[1:], sys.path, __name__, __package__, __doc__)
    print(sorted(globals()), globals().get("__file__"), __spec__ and __spec__.name)
    print(getattr(__loader__, "__name__", type(__loader__)), type(__builtins__))
    print(sys.modules["__main__"].Thing, pickle.dumps(Thing), sys.excepthook is sys.__excepthook__)
    atexit.register(lambda: print("at exit", Thing))
    threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()
    def fail(): raise ValueError("boom")
    exec(sys.argv[1])
""")
ENDINGS = ["pass", "fail()", "sys.exit(3)", "sys.exit('words')", "raise KeyboardInterrupt"]
FORMS = {
    "script": ["sub/probe.py"],
    "module": ["-m", "sub.probe"],
    "code": ["-c", PROBE],
    "stdin": ["-"],
    "package": ["-msub"],
    "folder": ["sub"],
    "zip": ["app.zip"],
    "compiled": ["probe.pyc"],
    "link": ["link.py"],
    "dotted path": ["--", "./sub/../sub/probe.py"],
}


@pytest.fixture
def compare(project):
    patches = "import lazypatch\nlazypatch.around('pickle:dumps', lambda f, _, a, k: f(*a, **k))"
    project.write({"sub/probe.py": PROBE, "sub/__main__.py": PROBE, "sets/patches.py": patches})
    with zipfile.ZipFile(project.root / "app.zip", "w") as archive:
        archive.writestr("__main__.py", PROBE)
    py_compile.compile(project.root / "sub/probe.py", project.root / "probe.pyc")
    if os.name == "posix":
        (project.root / "link.py").symlink_to("sub/probe.py")
    else:  # a link needs a privilege there
        project.write({"link.py": PROBE})

    def compare(*arguments, flags=(), launcher=None):
        launcher = launcher or [sys.executable, *flags, "-m", "lazypatch"]
        plain, ours = (
            project.run(*start, *arguments, stdin=PROBE, status=None)
            for start in ([sys.executable, *flags], [*launcher, "-p", "sets/patches.py"])
        )
        assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr)
        assert ours.returncode == plain.returncode
        return plain

    return compare


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("form", list(FORMS)[:4])
def test_four_forms(compare, form, ending):
    assert "at exit" in compare(*FORMS[form], ending, "-p", "--strict").stdout


@pytest.mark.parametrize("form", list(FORMS)[4:])
def test_other_programs(compare, form):
    assert "boom" in compare(*FORMS[form], "fail()").stderr


@pytest.mark.parametrize("form", list(FORMS)[:4])
def test_installed_command(compare, form):
    command = os.path.join(os.path.dirname(sys.executable), "lazypatch")
    assert "boom" in compare(*FORMS[form], "fail()", launcher=[command]).stderr


@pytest.mark.parametrize("flag", ["-I", "-P", "-OO"][:: 1 if sys.version_info >= (3, 11) else 2])
def test_interpreter_flags(compare, flag):
    assert compare("sub/probe.py", "pass", flags=[flag]).returncode == 0


def test_flag_joined_to_m(compare):
    compare("sub/probe.py", "pass", flags=["-O"], launcher=[sys.executable, "-Om", "lazypatch"])


@pytest.mark.posix
def test_signal(compare):
    ending = "import os; os.kill(os.getpid(), 15)"
    assert compare("sub/probe.py", ending).returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    "arguments", [["absent.py"], ["-m", "absent"], ["-c", "1 +"], ["broken.py"], ["sets"]]
)
def test_programs_that_cannot_start(project, compare, arguments):
    project.write({"broken.py": "x = 1\ndef f(:\n"})
    assert compare(*arguments).returncode != 0


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfprint('\xc3\xa9')\r\n1 / 0\r\n",
        b"# coding: latin-1\nprint('\xe9')\n1 / 0",
        b"import sys\nsys.excepthook = lambda k, e, tb: print(tb.tb_frame.f_code.co_name)\n1 / 0",
    ],
)
def test_scripts_as_people_write_them(project, compare, content):
    project.write({"my script, é.py": content})
    assert compare("my script, é.py").stdout


def test_traceback_of_a_program_that_has_broken_importing(project):
    project.write({"script.py": "import sys\nsys.meta_path.clear()\nraise KeyError('mine')"})
    project.write({"s.py": "import lazypatch\nlazypatch.replace('colorsys:ONE_THIRD', 0)"})
    plain = project.python("script.py", status=1).stderr
    ours = project.lazypatch("-p", "s.py", "script.py", status=1).stderr
    source_line = "    raise KeyError('mine')\n"  # quoting it takes an import on newer Pythons
    assert ours.replace(source_line, "") == plain.replace(source_line, "")
