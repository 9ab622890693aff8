"""``verify()`` finds each way in which a patch falls short, and nothing in a clean program."""

import json
import sys

import pytest

import lazypatch
from tests.support import M, plus, refusal, run_by_hand, two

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
    run_by_hand("m", project.root / "m.py")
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


@pytest.mark.parametrize("verb", ["replace", "wrap", "around"])
def test_code_that_is_swapped_in_place_is_displaced(project, verb):
    project.write({"m.py": M})
    payloads = {"replace": lambda: 2, "wrap": lambda f: lambda: f() + 1, "around": plus(1)}
    getattr(lazypatch, verb)("m:f", payloads[verb])
    import m

    other = (lambda: 3).__code__
    m.f.__code__ = other.replace(co_freevars=m.f.__code__.co_freevars)
    assert "%autoreload" in only_finding("displaced", False)


FIELDS = "import dataclasses, typing\n@dataclasses.dataclass({})\nclass C:\n  rate: {} = 1\n"


@pytest.mark.parametrize("options", ["", "frozen=True", "kw_only=True"])
@pytest.mark.parametrize("cls", ["C", "Heir"])
def test_default_of_a_field_is_refused_and_the_cure_works(load, options, cls):
    load(FIELDS.format(options, "int") + "class Heir(C): pass")
    assert f"patch {cls}.__init__ with around()" in refusal(f"m:{cls}.rate", 5)
    made = getattr(__import__("m"), cls)
    lazypatch.around(f"m:{cls}.__init__", lambda f, _, args, kw: f(*args, **{"rate": 5, **kw}))
    assert (made().rate, lazypatch.verify().findings) == (5, ())


@pytest.mark.parametrize(
    ("options", "annotation", "value"),
    [
        ("", "typing.ClassVar[int]", 5),
        ("init=False", "int", 5),
        ("", "int", property(lambda self: 5, lambda self, value: None)),
    ],
)
def test_class_attribute_that_is_read_is_no_finding(load, options, annotation, value):
    load(FIELDS.format(options, annotation))
    lazypatch.replace("m:C.rate", value)
    assert (__import__("m").C().rate, lazypatch.verify().findings) == (5, ())


def test_post_init_that_no_init_calls(load):
    load(FIELDS.format("", "int"))
    assert "calls none" in refusal("m:C.__post_init__", lambda self: 1 / 0, missing="add")
    assert __import__("m").C().rate == 1


@pytest.mark.parametrize(
    ("other", "runs"),
    [
        ("(lambda inner: lambda: inner())(m.f)", True),
        ("functools.cache(m.f)", True),
        ("functools.wraps(m.f)(lambda: 1)", False),
    ],
)
def test_patch_that_other_code_has_wrapped_is_not_displaced(project, other, runs):
    project.write({"m.py": M})
    lazypatch.around("m:f", plus(10))
    exec(f"import functools, m\nm.f = {other}", {})
    assert (sys.modules["m"].f() == 11, lazypatch.verify().ok) == (runs, runs)


def test_submodule_that_is_replaced_as_an_attribute(project):
    project.write({"p/__init__.py": "from . import sub\nimport json", "p/sub.py": M})
    __import__("p")
    lazypatch.replace("p:json", sys, aliases=False)
    with pytest.raises(lazypatch.PatchError, match=r"redirect\('p.sub', ...\).*'p.sub:name'"):
        lazypatch.replace("p:sub", sys)


def test_patches_are_found_under_any_spelling(project):
    project.write({"p/__init__.py": "from p.m import f, f as g", "p/m.py": M + "\nh = lambda: 1"})
    patch = lazypatch.around("p.m:f", plus(10))
    assert lazypatch.patches("p:f") == () and "p" not in sys.modules
    __import__("p")
    assert [lazypatch.patches(name) for name in ("p:f", "p:g", "p.m.f")] == [(patch,)] * 3
    assert lazypatch.patches("p.m:h") == ()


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


def test_type_in_c_that_has_not_been_used_yet(project):
    program = """if True:
        import _socket, lazypatch
        lazypatch.around("os:getenv", len)
        print(lazypatch.verify().ok)
    """
    assert project.python("-c", program).stdout == "True\n"
