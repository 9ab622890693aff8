"""With no option, a patch comes before its module's body reads the target, or says so."""

import importlib

import pytest

import lazypatch
from tests.support import M, plus, two

forked = pytest.mark.forked


@forked
@pytest.mark.parametrize(
    "use",
    [
        "TABLE = {'f': f}\nseen = lambda: TABLE['f']()",
        "def seen(function=f): return function()",
        "SIZE = f()\nseen = lambda: SIZE",
        "class C:\n  own = f\nseen = lambda: C.own()",
        "ALL = []\nALL.append(f)\nseen = ALL[0]",
        "T = {}\ndef keep(each): T[0] = each\nkeep(each=f)\nseen = T[0]",
        "SIZES = [f() for _ in 'a']\nseen = lambda: SIZES[0]",
        "def g(): return f()\ndef h(): return g()\nSIZE = h()\nseen = lambda: SIZE",
        "class C:\n  def __init__(self): self.size = f()\nONE = C()\nseen = lambda: ONE.size",
        "class C:\n  @classmethod\n  def g(cls): return f()\nSIZE = C.g()\nseen = lambda: SIZE",
        "def note(g): size = f(); return lambda: size\n@note\ndef seen(): pass",
        "".join(f"name{i} = {i}\n" for i in range(300)) + M + "\nSIZE = f()\nseen = lambda: SIZE",
    ],
    ids=range(12),
)
def test_function_that_the_body_reads(project, use):
    project.write({"m.py": f"{M}\n{use}" if M not in use else use})
    lazypatch.around("m:f", plus(10))
    m = importlib.import_module("m")
    assert (m.f(), m.seen(), lazypatch.verify().findings) == (11, 11, ())
    assert importlib.reload(m).seen() == 11


@forked
@pytest.mark.parametrize("use", ["ONE = Base()", "class Sub(Base): pass\nONE = Sub()"])
def test_constructor_that_the_body_calls(project, use):
    project.write({"m.py": f"class Base:\n  def __init__(self): self.size = 1\n{use}"})
    lazypatch.replace("m:Base.__init__", lambda self: vars(self).update(size=2))
    assert importlib.import_module("m").ONE.size == 2


@forked
def test_base_class_by_a_ref(project):
    fast = "from m import Base\nclass Fast(Base): pass"
    project.write({"m.py": "class Base: pass\nclass Model(Base): pass", "fast.py": fast})
    lazypatch.replace("m:Base", lazypatch.ref("fast:Fast"))
    assert importlib.import_module("m").Model.__base__.__name__ == "Fast"


@forked
@pytest.mark.parametrize(
    "rest",
    [
        "g = f",
        "def g(): return f()",
        "def g(x: f) -> f: pass",
        "if __name__ == '__main__': f()",
        "def g(f): return f\ng(1)",
    ],
)
def test_what_is_no_use_leaves_the_module_its_own_code(project, rest):
    own = "import sys\nCONSTANTS = sys._getframe().f_code.co_consts\n"
    project.write({"m.py": f"{own}{M}\n{rest}"})
    lazypatch.replace("m:f", two)
    m = importlib.import_module("m")
    assert m.f is two and not any(map(callable, m.CONSTANTS))


@forked
@pytest.mark.parametrize(
    ("source", "target", "new"),
    [
        ("TABLE = {}\nTABLE['a'] = 1\nSIZE = len(TABLE)", "TABLE", {}),
        ("TABLE = {}\ndef add(f): TABLE[1] = f\n@add\ndef f(): pass", "TABLE", {}),
        (f"import inspect\n{M}\nassert inspect.signature(obj=f).parameters == {{}}", "f", two),
        (f"{M}\ndef check(g): assert g.__name__ == 'f'\ncheck(f)", "f", two),
        ("import functools\nf = functools.cache(int)\nf.cache_clear()\nALL = [f]", "f", two),
    ],
)
def test_late_if_the_body_takes_the_object_apart(project, source, target, new):
    project.write({"m.py": source})
    lazypatch.replace(f"m:{target}", new)
    assert getattr(importlib.import_module("m"), target) is new and new in ({}, two)


@forked
@pytest.mark.parametrize(
    "rest",
    ["def init():\n  global f\n  g = f\n  f = lambda: g()\ninit()", "C.f = f\nSEEN = C.f"],
)
def test_wrapper_is_not_laid_over_itself(project, rest):
    project.write({"m.py": f"{M}\nclass C: f = f\n{rest}"})
    lazypatch.around("m:f" if "global" in rest else "m:C.f", plus(10))
    m = importlib.import_module("m")
    assert (m.f() if "global" in rest else m.C.f()) == 11


@forked
def test_late_if_the_patch_needs_the_finished_module(project):
    project.write({"m.py": f"{M}\ng = 1\nALL = [f, g]\nLAST = 5", "fast.py": "from m import LAST"})
    lazypatch.wrap("m:f", lambda f: __import__("m").LAST)
    lazypatch.replace("m:g", lazypatch.ref("fast:LAST"))
    m = importlib.import_module("m")
    assert (m.f, m.g, m.ALL[0](), m.ALL[1]) == (5, 5, 1, 1)


@forked
def test_late_if_it_must_be_undone_exactly(project):
    project.write({"m.py": "A = B = C = D = 1\nALL = [A, B, C, D]"})
    with lazypatch.group("temporary") as temporary:
        lazypatch.replace("m:B", 2)
    with lazypatch.group("fallible", on_failure=print):
        lazypatch.replace("m:C", 2)
    callback = lazypatch.on_import("os", lambda _: lazypatch.replace("m:D", 2))
    with lazypatch.replace("m:A", 2), temporary, callback:
        m = importlib.import_module("m")
        assert (m.A, m.B, m.C, m.D, m.ALL) == (2, 2, 2, 2, [1, 1, 1, 1])


def test_upstreams_warnings_are_no_obstacle(project):
    project.write({"m.py": "TEXT = '\\d'\nWIDTH = 2\nAREA = WIDTH * WIDTH if TEXT is not 1 else 0"})
    project.python("-m", "compileall", "-q", "m.py")
    program = "import lazypatch; lazypatch.replace('m:WIDTH', 3); import m; print(m.AREA)"
    result = project.python("-W", "error", "-c", program)
    assert (result.stdout, result.stderr) == ("9\n", "")


HOLDERS = {
    "p/__init__.py": "from p.core import *\nfrom p import user",
    "p/registry.py": "ALL = []\ndef register(each): ALL.append(each); return each",
    "p/core.py": """
        import functools
        from p.registry import register
        LIMIT = 5
        FREE = 6
        def fetch(limit=LIMIT): pass
        def held(): pass
        TABLE = {"k": held}
        def plain(): pass
        second_name = plain
        @register
        def decorated(): pass
        @register
        class Listed: pass
        @functools.cache
        @register
        def view(): pass
        @functools.cache
        def cached(): pass
        class Base:
            def forward(self): pass
            __call__ = forward
            def other(self): super().other()
        class Alone:
            def f(self): return __class__
        SHARED = "text"
        class Retry:
            MOST = 120
            UNREAD = 1
            def __init__(self, most=MOST): pass
    """,
    "p/user.py": "from p.core import SHARED, Base\nclass Model(Base): name = SHARED",
}


@pytest.mark.parametrize(
    ("patch", "word"),
    [
        ("replace('p.core:LIMIT', 6)", "core.py:5"),
        ("replace('p:LIMIT', 6)", "core.py:5"),
        ("replace('p.core:SHARED', '')", "user.py:2"),
        ("replace('p.core:held', int)", "p.core.TABLE['k']"),
        ("replace('p.core:decorated', int)", "p.registry.ALL[0]"),
        ("replace('p.core:Listed', int)", "p.registry.ALL[1]"),
        ("around('p.core:view', print)", "p.registry.ALL[2]"),
        ("replace('p.core:Base.forward', print)", "p.core.Base.__call__"),
        ("replace('p.core:Base', dict)", "p.user.Model"),
        ("replace('p.core:Retry.MOST', 3)", "core.py:29; change it with edit()"),
        ("replace('p:held', int)", "register before the import, on 'p.core:held'"),
        ("replace('p.core:Retry.UNREAD', 3)", None),
        ("replace('p.core:FREE', 7)", None),
        ("replace('p.core:plain', int)", None),
        ("around('p.core:cached', print)", None),
        ("replace('p.core:Alone', int)", None),
        ("replace('p.core:Base.other', print)", None),
        ("replace('p.core:held', int, in_place=True)", None),
        ("replace('p.core:held', int, early=False)", None),
        ("replace('p.core:LIMIT', 6, early=False)", None),
        ("replace('p.core:held', int).__enter__()", None),
    ],
)
def test_patch_that_comes_late_says_what_its_package_holds(project, patch, word):
    project.write(HOLDERS)
    said = project.python("-c", f"import lazypatch, p; lazypatch.{patch}").stderr
    assert (
        (said.count("\n"), word in said.replace("p.TABLE", "p.core.TABLE")) == (1, True)
        if word
        else said == ""
    )


def test_class_that_reads_its_own_constant_is_named_even_if_the_patch_comes_first(project):
    project.write(HOLDERS)
    program = "import lazypatch; lazypatch.replace('p.core:Retry.MOST', 3); import p"
    assert "core.py:29" in project.python("-c", program).stderr


@forked
def test_constant_is_early_whoever_gets_it(project):
    project.write({"m.py": "import datetime\nN = 1\nSPAN = datetime.timedelta(days=N)"})
    lazypatch.replace("m:N", 2)
    assert importlib.import_module("m").SPAN.days == 2


@forked
def test_class_that_names_itself_in_super_stays_late(project):
    source = "class C:\n  def __init__(self): super(C, self).__init__()\nONE = C()"
    project.write({"m.py": source})
    lazypatch.wrap("m:C", lambda cls: type("Sub", (cls,), {}))
    importlib.import_module("m")
    assert lazypatch.verify().findings[0].kind == "recursion"


def test_it_is_said_once_for_a_job_and_fails_nothing(project):
    project.write(
        {**HOLDERS, "s.py": "import lazypatch; lazypatch.replace('p.core:decorated', int)"}
    )
    program = "import os, p, sys; [os.system(sys.executable + ' -c \"import p\"') for _ in 'ab']"
    assert project.lazypatch("-ps.py", "-c", program).stderr.count("p.registry.ALL[0]") == 1
