"""In a module that has run, the code of functions is swapped in place, and swapped back."""

import gc
import importlib
import inspect
import sys
import warnings

import pytest

import lazypatch
from lazypatch import PatchError
from tests.edits.support import BEFORE, block, prepare, states, text_of, values
from tests.support import plus

pytestmark = pytest.mark.forked

SOURCE = block("""
    import functools
    LIMIT = 1

    def decorator(function):
        def wrapper(): return function() + 10
        return wrapper

    @decorator
    def f():
        "Old."
        return 1

    TABLE = [f, lambda: 7]

    class C:
        @staticmethod
        @functools.lru_cache(maxsize=0)
        def g(x=1):
            return x
""")


@pytest.fixture
def m(project):
    project.write({"m.py": SOURCE})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield importlib.import_module("m")


def test_every_holder_follows_and_undo_swaps_back(m):
    held, inner = m.f, m.f.__closure__[0].cell_contents
    patches = [
        lazypatch.edit("m:f", '"Old."\nreturn 1', '"New."\nmore = 1\nreturn 1 + more'),
        lazypatch.edit("m:decorator", "10", "20"),
        lazypatch.edit("m:C.g", "return x", "return -x"),
        lazypatch.edit("m:TABLE", "7", "8"),
    ]
    assert (held(), m.TABLE[1](), m.C.g(), inner.__doc__, m.f) == (22, 8, -1, "New.", held)
    assert inspect.getsource(m.C).startswith("class C:") and "-x" in inspect.getsource(m.C)
    assert (states(), lazypatch.verify().findings) == (["applied"] * 4, ())
    patches.pop(1).undo()
    assert held() == 12
    for patch in patches:
        patch.undo()
    assert (held(), m.TABLE[1](), m.C.g(), inner.__doc__, text_of("m")) == (
        11,
        7,
        1,
        "Old.",
        SOURCE,
    )
    assert (inner.__code__.co_filename, inspect.getsource(m.C)[:8]) == (m.__file__, "class C:")


def test_under_a_wrapper(m):
    lazypatch.around("m:C.g", plus(100))
    lazypatch.wrap("m:decorator", lambda function: function)
    with lazypatch.edit("m:C.g", "return x", "return -x"):
        assert (m.C.g(), lazypatch.verify().ok) == (99, True)
    assert (m.C.g(), lazypatch.verify().ok) == (101, True)


@pytest.mark.parametrize(
    ("target", "old", "new"),
    [
        ("m:LIMIT", "1", "2"),
        ("m:C.g", "x=1", "x=2"),
        ("m:f", "@decorator", ""),
        ("m:", "import functools", "import functools, os"),
        ("m:f", "return 1", "yield 1"),
        ("m:C.g", "return x", "return super()"),
        ("m:decorator", "function() + 10", "10"),
    ],
)
def test_anything_else_says_to_register_sooner(m, target, old, new):
    with pytest.raises(PatchError, match=r"already loaded, .*register it sooner"):
        lazypatch.edit(target, old, new)
    assert (lazypatch.patches(), m.f(), text_of("m")) == ((), 11, SOURCE)


def test_file_that_has_changed_since_the_import(project, m):
    project.write({"m.py": SOURCE.replace("return 1", "return 5")})
    with pytest.raises(PatchError, match="does not run the code that its file has now"):
        lazypatch.edit("m:f", "return 5", "return 6")


def test_frozen_heap_is_refused(m):
    gc.freeze()
    with pytest.raises(PatchError, match=r"gc\.freeze"):
        lazypatch.edit("m:f", "return 1", "return 2")


def test_undo_of_other_changes_warns_and_the_next_execution_is_upstreams(project):
    project.write({"m.py": "LIMIT = 1\ndef f(): return 1\n"})
    patch = lazypatch.edit("m:", "1", "2", count=2)
    import m

    with pytest.warns(RuntimeWarning, match="m keeps a part of an undone edit") as caught:
        patch.undo()
    assert (m.LIMIT, m.f(), caught[0].filename) == (2, 1, __file__)
    assert (importlib.reload(m).LIMIT, "2" in text_of("m")) == (1, False)


def test_undo_fails_an_edit_that_has_built_on_it(m):
    first = lazypatch.edit("m:f", "return 1", "return 2")
    second = lazypatch.edit("m:f", "return 2", "return 3")
    with pytest.raises(PatchError, match="old text is not there"):
        first.undo()
    assert (m.f(), second.state) == (11, "failed")


def test_edit_that_the_module_itself_registers_while_it_runs(project):
    project.write({"m.py": "import lazypatch\nlazypatch.edit('m:f', '1', '2')\ndef f(): return 1"})
    assert __import__("m").f() == 2


def test_diff_on_a_loaded_and_an_unloaded_module(project):
    path = prepare(project)
    import pkg.a

    with lazypatch.apply_diff(path) as group:
        assert (pkg.a.f(), states(group), "pkg.sub" in sys.modules) == (
            *(2, ["applied", "pending"], False),
        )
    assert values() == (1, 5, 25)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_diff_that_cannot_be_whole_changes_nothing(project, is_loaded):
    path = prepare(project)
    import pkg.a

    if is_loaded:
        __import__("pkg.sub.b")
    else:
        project.write({"pkg/sub/b.py": BEFORE["pkg/sub/b.py"].replace("n5 ", "m5 ")})
    with pytest.raises(PatchError, match="register it sooner" if is_loaded else "does not fit"):
        lazypatch.apply_diff(path)
    assert (pkg.a.f(), lazypatch.patches()) == (1, ())


def test_closure_whose_default_would_be_stale_is_refused(project):
    project.write(
        {"m.py": "def make():\n    def f(t=1000): return t / 1000\n    return f\nf = make()"}
    )
    m = __import__("m")
    with pytest.raises(lazypatch.PatchError, match="f, as the old make has made it"):
        lazypatch.edit("m:make", "t=1000): return t / 1000", "t=1): return t")
    assert m.f() == 1


def test_file_that_was_upgraded_since_the_import_is_refused(project):
    project.write({"m.py": "def f(): return abs(-1)"})
    __import__("m")
    project.write({"m.py": "def f(): return -abs(-1)"})
    with pytest.raises(lazypatch.PatchError, match="has changed since m was loaded"):
        lazypatch.edit("m:f", "abs(-1)", "-abs(-1)")


def test_undo_reaches_a_module_that_was_dropped(project):
    project.write({"m.py": "def f(): return 1"})
    with lazypatch.edit("m:f", "1", "2"):
        f = __import__("m").f
        del sys.modules["m"]
    assert f() == 1


def test_edit_beside_a_long_chain_of_elif(project):
    project.write({"m.py": "def f(): return 1\nif f: pass\n" + "elif f: pass\n" * 300})
    m = __import__("m")
    lazypatch.edit("m:f", "1", "2")
    assert m.f() == 2


def test_threads_edit_and_undo_beside_one_that_builds_tuples(project):
    project.write({"m.py": "".join(f"def {name}(): return 1\n" for name in "fghi")})
    program = """
        import sys, lazypatch, m
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        seen, is_done = set(), False
        def build():
            while not is_done: tuple(str(n) for n in range(50))
        def edit(name): return lazypatch.edit(f"m:{name}", "1", "2")
        def wrap(): return lazypatch.around("m:f", lambda f, _, a, k: 2 * f(), in_place=True)
        with ThreadPoolExecutor(6) as pool:
            builder = pool.submit(build)
            try:
                for _ in range(15):
                    wrapper = pool.submit(wrap)
                    patches = [*pool.map(edit, "fghi"), wrapper.result()]
                    seen.add((m.f(), m.g(), m.h(), m.i()))
                    list(pool.map(lazypatch.Patch.undo, patches))
                    seen.add((m.f(), m.g(), m.h(), m.i()))
            finally:
                is_done = True
        print(sorted(seen), builder.result())
    """
    assert project.code(program) == "[(1, 1, 1, 1), (4, 2, 2, 2)] None\n"
