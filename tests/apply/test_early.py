"""``early=True`` reaches what the target's own body captures."""

import importlib
import py_compile
import sys
import traceback

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


def test_captures_in_the_body(project):
    project.write(
        {
            "m.py": '''
                """The docstring."""
                from __future__ import annotations
                def f(): return 0
                def f(): return 1
                def g(callback=f): return callback()
                REGISTRY = {"f": f}
                SIZE = 4
                AREA = SIZE * SIZE
                class Base:
                    def method(self): return 1
                BOUND = Base().method
                class Old: pass
                class Sub(Old): pass
            '''
        }
    )
    new = type("New", (), {})
    with lazypatch.group("early", early=True):
        lazypatch.around("m:f", plus(10))
        lazypatch.replace("m.SIZE", 5)
        lazypatch.around("m.Base.method", plus(10))
        lazypatch.replace("m:Old", new)
    import m

    assert (m.f(), m.g(), m.REGISTRY["f"](), m.AREA, m.BOUND()) == (11, 11, 11, 25, 11)
    assert (m.Sub.__base__, m.__doc__) == (new, "The docstring.")
    assert not [name for name in vars(m) if "lazypatch" in name]
    assert lazypatch.verify().findings == ()
    assert importlib.reload(m).g() == 11


@pytest.mark.parametrize(
    "binding",
    [
        "try:\n  from absent import f\nexcept ImportError:\n  def f(): return 1",
        "from source import *",
        "from source import f\ndef rebind():\n  global f\n  f = None",
        "def bind():\n  global f\n  f = lambda: 1\nbind()",
        "def f(): return 0\nf = (lambda inner: lambda: inner() + 1)(f)",
        "if True:\n  def f(): return 1\n  assert f() == 11",
        "(f, other) = (lambda: 1), 2",
    ],
)
def test_ways_of_binding(project, binding):
    project.write({"source.py": M, "m.py": binding + "\nRESULT = f()"})
    lazypatch.around("m:f", plus(10), early=True)
    import m

    assert (m.RESULT, m.f()) == (11, 11)


def test_line_numbers_and_a_body_that_raises(project):
    project.write({"m.py": M + "\n\nraise ValueError(f())"})
    patch = lazypatch.replace("m:f", two, early=True)
    with pytest.raises(ValueError, match="2") as caught:
        import m  # noqa: F401
    frames = [(frame.name, frame.lineno) for frame in traceback.extract_tb(caught.tb)]
    assert (frames[1:], patch.state) == ([("<module>", 3)], "pending")


def test_cached_bytecode_is_neither_used_nor_changed(project):
    project.write({"m.py": M + "\nRESULT = f()"})
    sys.dont_write_bytecode = False
    importlib.import_module("m")
    cache = next(project.root.glob("__pycache__/m.*"))
    before = cache.read_bytes()
    del sys.modules["m"]
    with lazypatch.replace("m:f", two, early=True):
        assert importlib.import_module("m").RESULT == 2
    del sys.modules["m"]
    assert (importlib.import_module("m").RESULT, cache.read_bytes()) == (1, before)


def test_loaded_sourceless_and_misspelt(project):
    project.write({"loaded.py": M, "source.py": M, "m.py": M})
    py_compile.compile(project.root / "source.py", project.root / "compiled.pyc")
    importlib.invalidate_caches()
    importlib.import_module("loaded")
    with pytest.raises(PatchError, match="already loaded"):
        lazypatch.replace("loaded:f", two, early=True)
    for target, message in (("compiled:f", "source"), ("m:ff", "did you mean 'f'")):
        lazypatch.replace(target, two, early=True)
        with pytest.raises(PatchError, match=message):
            importlib.import_module(target.partition(":")[0])


MAIN = """
    import multiprocessing, subprocess, sys
    def f(): return 1
    RESULT = f()
    def work(_): return RESULT
    if __name__ == "__main__":
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            print(RESULT, *pool.map(work, [0]), flush=True)
        subprocess.run([sys.executable, "other.py"], check=True)
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
@pytest.mark.parametrize("program", [["main.py"], ["-m", "main"]])
def test_the_launched_program(project, program, method):
    project.write(
        {
            "main.py": MAIN,
            "other.py": M + "\nimport lazypatch\nprint(f(), lazypatch.patches()[0].state)",
            "patches.py": "import lazypatch\nlazypatch.around('__main__:f', lambda f, *_: 11)",
        }
    )
    result = project.lazypatch("--strict", "-p", "patches.py", *program, method)
    assert result.stdout == "11 11\n1 skipped\n"


def test_misspelt_name_stops_the_program_before_it_starts(project):
    project.write({"patches.py": "import lazypatch\nlazypatch.replace('__main__:tain', 1)"})
    result = project.lazypatch("-p", "patches.py", "-c", "print(1)\ndef train(): pass", status=1)
    assert (result.stdout, "did you mean 'train'" in result.stderr) == ("", True)


def test_names_that_the_body_deletes_rebinds_or_lacks(project):
    source = """
        def f(): return 1
        g = None
        def bind():
            global g
            g = lambda: 1
        bind()
        RESULT = f(), g(), ADDED
        del f
    """
    project.write({"m.py": source})
    with lazypatch.group("early", early=True):
        lazypatch.around("m:f", plus(10))
        lazypatch.replace("m:g", two)
        lazypatch.replace("m:ADDED", 3, missing="add")
    assert (importlib.import_module("m").RESULT, lazypatch.verify().ok) == ((11, 2, 3), True)
