"""Who still has an original is named as a user would name it, with a cure that works."""

import gc
import sys

import pytest

import lazypatch
from tests.support import M, plus, two

pytestmark = pytest.mark.forked

LIBRARY = M + "\nclass C:\n  " + M
DATACLASS = "import dataclasses\n@dataclasses.dataclass\nclass K:\n  "


def details():
    report = lazypatch.verify()
    assert ({finding.kind for finding in report.findings} <= {"stale"}, report.ok) == (True, True)
    return [finding.detail for finding in report.findings]


def patch_under(project, user, target="m:f"):
    project.write({"m.py": LIBRARY, "u.py": "from m import C, f\n" + user})
    __import__("u")
    lazypatch.replace(target, type("New", (), {}) if target == "m:C" else two)


@pytest.mark.parametrize(
    ("target", "holder", "name"),
    [
        ("m:C", "class Sub(C): pass", "base class of u.Sub;"),
        ("m:C", "things = [C()]", "class of u.things[0];"),
        ("m:f", "def g(a, callback=f, b=1): pass", "u.g (the default of callback);"),
        ("m:f", "class K:\n  def g(self, *, callback=f): pass", "u.K.g (the default of callback);"),
        ("m:f", "class K:\n  held = staticmethod(f)", "u.K.held;"),
        ("m:f", "TABLE = {'a': [1, f]}", "u.TABLE['a'][1];"),
        ("m:f", "TABLE = [[[[[[f]]]]]]", "u.TABLE[0][0][0][0][0][0];"),
        ("m:f", "TABLE = [[] for _ in range(20000)] + [f]", "u.TABLE[20000];"),
        ("m:f", "TABLE = {int: f}", "u.TABLE[int];"),
        ("m:f", "TABLE = {f}", "u.TABLE (inside it);"),
        ("m:f", "import functools\nbound = functools.partial(f)", "u.bound.func;"),
        ("m:f", "thing = C()\nthing.callback = f", "u.thing.callback;"),
        ("m:f", "thing = type('T', (), {'held': [f]})()", "u.thing.held[0];"),
        ("m:f", "import functools\n@functools.cache\ndef g(callback=f): pass", "u.g (the default"),
        ("m:f", "import functools\ng = functools.cache(f)", "u.g;"),
        ("m:f", "g = (lambda inner: lambda: inner())(f)", "u.g (its closure's variable inner);"),
        ("m:f", "class K:\n  held = property(f)", "u.K.held;"),
        ("m:f", "things = [C()]\nthings[0].call = f", "u.things[0].call"),
        ("m:f", "def g(): pass\ng.fallback = f", "u.g.fallback;"),
        ("m:f", "class K:\n  __slots__ = 'a'\nthing = K()\nthing.a = f", "u.thing.a;"),
        ("m:f", "import collections\nqueue = collections.deque([f])", "u.queue (inside it);"),
        ("m:f", DATACLASS + "a: int = dataclasses.field(default_factory=f)", "u.K (a field's"),
        ("m:C.f", "bound = C().f", "u.bound;"),
        ("m:C.f", "thing = C()\nthing.f = len", "own attribute in u.thing;"),
    ],
)
def test_holder_is_named(project, target, holder, name):
    patch_under(project, holder, target)
    [detail] = details()
    assert name in detail and detail.count("u.") == 1


@pytest.mark.parametrize(
    ("target", "user"),
    [
        ("m:C", "def g(a: C) -> 'list[C]': pass\ng.__annotations__"),
        ("m:C", "import typing\nMaybe = typing.Optional[C]\nMany = list[C]\nEither = C | None"),
        ("m:C", "class K:\n  a: C\nK.__annotations__"),
        ("m:C", DATACLASS + "a: C"),
        ("m:C", "import collections.abc as abc\nissubclass(C, abc.Sized)"),
        ("m:f", "import functools\n@functools.cache\ndef g(x): pass\ng(f)"),
        ("m:f", "import functools\n@functools.wraps(f)\ndef g(): return f()"),
        ("m:f", "_cache = {'a': f}"),
        ("m:f", "import weakref\nseen = weakref.WeakSet([f])"),
        ("m:f", "import inspect\ns = inspect.signature(lambda a=f: 1)"),
        ("m:f", "circle = [f]\ncircle.append(circle)\ndel circle"),
        ("m:f", "try:\n  raise KeyError(f)\nexcept KeyError as e:\n  error = e"),
    ],
)
def test_what_only_describes_or_remembers_is_no_holder(project, target, user):
    gc.disable()
    patch_under(project, user, target)
    assert details() == []


@pytest.mark.parametrize("aliases", [None, "name"])
def test_patch_on_a_second_name_leaves_the_first_to_its_users(project, aliases):
    project.write({"m.py": LIBRARY + "\nAlias = C", "u.py": "from m import C\nclass Sub(C): pass"})
    __import__("u")
    lazypatch.replace("m:Alias", dict, aliases=aliases)
    assert details() == []


def test_objects_in_a_circle_are_visited_once(project):
    patch_under(project, "RING = [[[f]]]\nRING[0][0].append(RING[0])\nTWICE = [[f]] * 2")
    [detail] = details()
    assert "held by u.TWICE[0][0], u.RING[0][0][0];" in detail


def test_frozen_heap(project):
    patch_under(project, "TABLE = [f]")
    gc.freeze()
    assert "u.TABLE[0]" in details()[0]


def test_one_finding_names_the_first_few_holders(project):
    patch_under(project, "def g(a=f): pass\n" + "".join(f"T{n} = [f]\n" for n in range(7)))
    [detail] = details()
    assert "u.g (the default of a), u.T0[0], " in detail and "u.T3[0] and 3 more;" in detail


def test_the_patchs_own_references_are_no_finding(project):
    patches = """
        import functools, lazypatch, m
        SAVED = {"f": m.f}
        lazypatch.wrap("m:f", functools.cache)
        lazypatch.wrap("m:f", lambda f: functools.partial(f))
        lazypatch.replace("m:C.f", lambda self, old=m.C.f: old())
        lazypatch.replace("m:C", type("C", (m.C,), {}))
    """
    project.write({"m.py": LIBRARY, "patches.py": patches})
    __import__("patches")
    assert details() == []


@pytest.mark.parametrize(
    ("source", "use", "helps"),
    [
        (M + "\nTABLE = [f]", "TABLE[0]()", True),
        (M + "\ndef g(a=f): return a()", "g()", True),
        (f"TABLE = []\n@(lambda f: TABLE.append(f) or f)\n{M}", "TABLE[0]()", False),
    ],
)
def test_early_is_advised_just_where_it_helps(project, source, use, helps):
    project.write({"m.py": source})
    with lazypatch.around("m:f", plus(10)):
        __import__("m")
        assert ("early=True" in details()[0]) == helps
    del sys.modules["m"]
    lazypatch.around("m:f", plus(10), early=True)
    assert (eval(use, vars(__import__("m"))) == 11) == helps
    assert not any("early=True" in detail for detail in details())


def test_implementation_of_a_singledispatch(project):
    source = """
        import functools
        @functools.singledispatch
        def show(x): return 0
        @show.register
        def for_int(x: int): return 1
    """
    project.write({"m.py": source})
    lazypatch.around("m:for_int", plus(10))
    import m

    assert m.show(1) == 1 and "m.show (as an implementation)" in details()[0]
    lazypatch.on_import("m", lambda m: m.show.register(int, m.for_int))
    assert (m.show(1), details()) == (11, [])


def test_file_that_is_loaded_under_two_names(project):
    project.write({"src/lib/__init__.py": "", "src/lib/m.py": M, "other/m.py": M})
    sys.path.append(str(project.root / "src"))
    exec("import lib.m, src.lib.m, other.m")
    lazypatch.replace("lib.m:f", two)
    assert "unpatched, as src.lib.m;" in details()[0]
    lazypatch.replace("src.lib.m:f", two)
    assert details() == []


def test_object_that_keeps_its_attributes_in_a_table(project):
    source = """
        class Options(dict):
            __setattr__, __getattr__ = dict.__setitem__, dict.get
        class Checked:
            def __setattr__(self, name, value): vars(self)[name] = value
        options, checked = Options(rate=1), Checked()
        checked.rate = 1
    """
    project.write({"m.py": source})
    __import__("m")
    lazypatch.replace("m:checked.rate", 5)
    assert details() == []
    lazypatch.replace("m:options.rate", 5)
    assert "__setattr__" in details()[0]


@pytest.mark.parametrize(
    "user",
    [
        "TABLE = {'a': [1, f]}; call = lambda: TABLE['a'][1]()",
        "TABLE = (f,); call = lambda: TABLE[0]()",
        "def call(callback=f): return callback()",
    ],
)
def test_in_place_is_offered_and_cures(project, user):
    patch_under(project, user)
    [detail], call = details(), sys.modules["u"].call
    assert "pass in_place=True" in detail
    lazypatch.uninstall()
    lazypatch.replace("m:f", two, in_place=True)
    assert (call(), details()) == (2, [])


def test_in_place_is_not_offered_for_a_class(project):
    patch_under(project, "TABLE = {'a': C}", "m:C")
    assert ["in_place" in detail for detail in details()] == [False]
