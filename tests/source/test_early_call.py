"""Compiling a module so that an early patch applies right after its name is bound."""

import importlib
import sys
import traceback

import pytest

import lazypatch
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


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
