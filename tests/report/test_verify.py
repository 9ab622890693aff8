"""``verify()`` finds each way in which a patch falls short, and nothing in a clean program."""

import importlib.util
import json
import sys

import pytest

import lazypatch
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


def only_finding(kind, is_ok):
    report = lazypatch.verify()
    assert ([finding.kind for finding in report.findings], report.ok) == ([kind], is_ok)
    assert report.findings[0].patch in lazypatch.patches()
    assert max(map(len, str(report).splitlines())) <= 80
    assert json.loads(json.dumps(report.to_dict()))["findings"][0]["kind"] == kind
    return report.findings[0].detail


def test_clean_program(project):
    project.write(
        {
            "m.py": M + "\nLIMIT = 1\nclass C:\n  def f(self): return 1\nclass D(C): pass\nd = D()",
            "u.py": "from m import *\nLIMITS = [1]",
        }
    )
    __import__("u")
    lazypatch.around("m:f", plus(10))
    lazypatch.replace("m:LIMIT", 2)
    lazypatch.around("m:C.f", plus(10))
    lazypatch.around((sys.modules["m"].d, "f"), plus(10))
    lazypatch.on_import("m", id)
    assert (lazypatch.verify().findings, str(lazypatch.verify())) == (
        (),
        "ok: 5 patches (5 applied)",
    )


def test_failed_though_caught(project):
    project.write({"m.py": M})
    lazypatch.replace("m:ff", two)
    with pytest.raises(lazypatch.PatchError):
        __import__("m")
    assert "did you mean 'f'" in only_finding("failed", False)


@pytest.mark.parametrize("was_imported", [False, True])
def test_missed(project, was_imported):
    project.write({"m.py": M})
    lazypatch.replace("m:f", two)
    if was_imported:
        __import__("m")
    spec = importlib.util.spec_from_file_location("m", project.root / "m.py")
    sys.modules["m"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["m"])
    assert "past the import hook" in only_finding("missed", False)


@pytest.mark.parametrize(
    ("target", "deed"),
    [
        ("p.m:f", "p.m.f = len"),
        ("p:f", "p.f = len"),
        ("p:f", "p.m.f = len"),
        ("p.m:f", "del p.m.f"),
        ("p.m:C.f", "p.m.C.f = len"),
        ("p.m:C.f", "p.m.C = dict"),
    ],
)
def test_displaced(project, target, deed):
    project.write({"p/__init__.py": "from p.m import f", "p/m.py": M + "\nclass C:\n  " + M})
    lazypatch.around(target, plus(10))
    exec("import p\n" + deed)
    assert "other code has" in only_finding("displaced", False)


@pytest.mark.parametrize(("call", "kinds"), [("super(C, self)", ["recursion"]), ("C, super()", [])])
def test_recursion(project, call, kinds):
    project.write({"m.py": f"class C:\n  def __init__(self): {call}.__init__()"})
    import m

    lazypatch.replace("m:C", type("New", (m.C,), {}))
    assert [finding.kind for finding in lazypatch.verify().findings] == kinds
    if kinds:
        assert "C.__init__ calls super(C, self)" in only_finding("recursion", False)
        with pytest.raises(RecursionError):
            m.C()


@pytest.mark.parametrize(
    ("target", "holder", "name"),
    [
        ("m:C", "class Sub(C): pass", "u.Sub"),
        ("m:f", "def g(callback=f): pass", "u.g"),
        ("m:f", "class K:\n  def g(self, *, callback=f): pass", "u.K.g"),
        ("m:f", "class K:\n  held = staticmethod(f)", "u.K.held"),
        ("m:f", "TABLE = {'a': [f]}", "u.TABLE"),
        ("m:f", "import functools\nbound = functools.partial(f)", "u.bound"),
        ("m:f", "thing = C()\nthing.callback = f", "u.thing"),
        ("m:f", "import functools\n@functools.cache\ndef g(callback=f): pass", "u.g"),
        ("m:f", "class K:\n  __slots__ = 'a'\nthing = K()\nthing.a = f", "u.thing"),
        ("m:f", "import collections\nqueue = collections.deque([f])", "u.queue"),
        ("m:C.f", "bound = C().f", "u.bound"),
        ("m:C.f", "thing = C()\nthing.f = len", "u.thing"),
    ],
)
def test_stale_names_the_holder(project, target, holder, name):
    project.write({"m.py": M + "\nclass C:\n  " + M, "u.py": "from m import C, f\n" + holder})
    __import__("u")
    lazypatch.replace(target, type("New", (), {}) if target == "m:C" else two)
    assert name in only_finding("stale", True)


def test_pending(project):
    lazypatch.replace("m:f", two)
    assert "lazypatch check" in only_finding("pending", True)


def test_imports_nothing_and_runs_no_user_code(project):
    project.write(
        {
            "m.py": """
                def f(): pass
                def alarm(*args): print("ran", flush=True)
                class Meta(type):
                    __getattribute__ = __eq__ = __hash__ = alarm
                class Touchy(dict, metaclass=Meta):
                    __getattribute__ = __iter__ = __len__ = __eq__ = values = alarm
                class Plain(metaclass=Meta):
                    __dict__ = __class__ = property(alarm)
                things = [Touchy(), Plain()]
                __getattr__ = alarm
            """
        }
    )
    output = project.code("""
        import sys, lazypatch, m
        lazypatch.replace("m:f", len)
        lazypatch.replace("json:loads", len)
        before = set(sys.modules)
        print(lazypatch.verify().ok, end=" ")
        print([name for name in set(sys.modules) - before
               if not name.startswith("lazypatch") and name not in sys.builtin_module_names])
    """)
    assert output == "True []\n"


@pytest.mark.parametrize("program", [["m.py"], ["-m", "m"]])
def test_target_that_runs_as_the_program_is_missed(project, program):
    project.write({"m.py": M, "patches.py": "import lazypatch\nlazypatch.replace('m:f', 1)"})
    assert "__main__:f" in project.lazypatch("--strict", "-ppatches", *program, status=1).stderr


def test_type_in_c_that_has_not_been_used_yet(project):
    program = """if True:
        import _socket, lazypatch
        lazypatch.around("os:getenv", len)
        print(lazypatch.verify().ok)
    """
    assert project.python("-c", program).stdout == "True\n"
