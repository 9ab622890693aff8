"""``in_place=True`` keeps the function object, and changes what it runs."""

import asyncio
import functools
import gc
import importlib
import inspect
import itertools
import pickle
import sys
import traceback
import warnings
import weakref

import pytest

import lazypatch
from lazypatch import PatchConflict, PatchError
from tests.support import kinds, plus, spy, tag, through, two

pytestmark = pytest.mark.forked

SOURCE = """
    import functools, types
    def f(x: int = 1, *, scale=1.5) -> int:
        "The docstring."
        return x
    second = f
    TABLE, KNOWN = {"k": f}, {f}
    def default(g=f): return g()
    closure = (lambda g: lambda: g())(f)

    def outer(args, call):
        def inner(): return args + call
        return inner
    nested = outer(1, 2)

    class Base:
        def method(self): return 1
    class C(Base):
        def method(self): return super().method()
        @staticmethod
        def static(): return 1
        @classmethod
        def create(cls): return 1
        @property
        def size(self): return 1
        @functools.cached_property
        def cached(self): return 1
    class Child(C): pass
    bound = C().method

    @functools.singledispatch
    def show(value): return 0
    @show.register
    def show_int(value: int): return 1

    class Command:
        def __init__(self, callback): self.callback = callback
    @Command
    def command(): return 1

    @functools.cache
    def remembered(): return 1

    async def coroutine(x): return x
    def generator(x): return (yield x)
    async def stream(x):
        try:
            yield (yield x)
        except KeyError:
            yield "caught"
    @types.coroutine
    def old_style(x): return (yield x)
    def fails(): raise KeyError
"""


@pytest.fixture
def m(project):
    project.write({"m.py": SOURCE})
    return importlib.import_module("m")


@pytest.mark.parametrize(
    ("verb", "payload"),
    [("replace", two), ("around", plus(1)), ("wrap", lambda f: lambda: f() + 1)],
)
def test_every_holder_follows(load, verb, payload):
    load(SOURCE)
    patch = getattr(lazypatch, verb)("m:f", payload, in_place=True)
    m = importlib.import_module("m")
    holders = (m.f, m.second, m.TABLE["k"], m.default, m.closure)
    assert [each() for each in holders] == [2] * 5 and m.f in m.KNOWN
    assert (lazypatch.original("m:f")(), kinds()) == (1, [])
    assert pickle.loads(pickle.dumps(m.f)) is m.f and lazypatch.patches("m:second") == (patch,)
    patch.undo()
    assert [each() for each in holders] == [1] * 5


def test_function_looks_the_same_and_undo_leaves_no_trace(m):
    def looks():
        return inspect.signature(m.f), inspect.getsource(m.f), m.f.__doc__, inspect.getfile(m.f)

    before, code, calls = looks(), m.f.__code__, []
    with lazypatch.around("m:f", spy(calls), in_place=True):
        assert (looks(), inspect.getfullargspec(m.f).args) == (before, ["x"])
        assert (m.f(), m.f(3, scale=2)) == (1, 3)
        with pytest.raises(TypeError, match="colour"):
            m.f(colour=1)
    assert calls[:2] == [(None, (), {}), (None, (3,), {"scale": 2})]
    assert (m.f.__code__, vars(m.f), lazypatch.original("m:f")) == (code, {}, m.f)


@pytest.mark.parametrize("name", ["method", "static", "create", "size", "cached"])
def test_members(m, name):
    raw, instance, calls = vars(m.C)[name], m.C(), []
    lazypatch.around(f"m:C.{name}", spy(calls), in_place=True)
    lazypatch.around(f"m:C.{name}", plus(1), in_place=True)
    value = getattr(instance, name)
    assert (value() if callable(value) else value, vars(m.C)[name], kinds()) == (2, raw, [])
    assert calls == [({"static": None, "create": m.C}.get(name, instance), (), {})]


def test_bound_method_registry_closure_and_command(m):
    for name in ("C.method", "show_int", "nested", "command"):
        lazypatch.around(f"m:{name}", plus(1), in_place=True)
    assert (m.bound(), m.show(0), m.nested(), m.command.callback(), m.Base().method()) == (
        2,
        2,
        4,
        2,
        1,
    )
    assert (lazypatch.original("m:command")(), kinds()) == (1, [])


def test_function_under_a_decorator(project):
    source = """
        import functools
        HELD = []
        def guard(inner): return functools.wraps(inner)(lambda: inner())
        @guard
        @(lambda function: HELD.append(function) or function)
        def view(): return 1
    """
    project.write({"app.py": source})
    app = importlib.import_module("app")
    with lazypatch.replace("app:view.__wrapped__", two, in_place=True):
        assert (app.view(), app.HELD[0](), kinds()) == (2, 2, [])
    assert (app.view(), app.HELD[0]()) == (1, 1)


@pytest.mark.parametrize("is_new", [False, True])
def test_attributes_that_a_decorator_sets(m, is_new):
    def mark(function):
        marked = functools.wraps(function)(lambda: function()) if is_new else function
        marked.exempt = marked.atomic = True
        return marked

    m.f.atomic = False
    outer = lazypatch.around("m:f", through, in_place=True, order=1)
    with lazypatch.wrap("m:f", mark, in_place=True):
        assert (m.TABLE["k"].exempt, m.f.atomic, m.f()) == (True, True, 1)
    outer.undo()
    assert vars(m.f) == {"atomic": False}


def test_item_in_place(m):
    with lazypatch.around("m:TABLE['k']", plus(1), in_place=True):
        assert (m.TABLE["k"] is m.f, m.f(), kinds()) == (True, 2, [])
    assert m.f() == 1


@pytest.mark.parametrize("verb", ["around", "wrap"])
def test_kinds_are_kept_without_a_warning(m, verb):
    payload = through if verb == "around" else lambda f: lambda x: f(x)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with lazypatch.group("kinds", in_place=True) as group:
            for name in ("coroutine", "generator", "stream", "old_style"):
                getattr(lazypatch, verb)(f"m:{name}", payload)
        assert inspect.iscoroutinefunction(m.coroutine) and inspect.isasyncgenfunction(m.stream)
        assert inspect.isgeneratorfunction(m.generator) and inspect.isawaitable(m.old_style(1))
        generator = m.generator(1)
        assert next(generator) == 1
        with pytest.raises(StopIteration, match="7"):
            generator.send(7)

        async def use():
            stream = m.stream(1)
            steps = await anext(stream), await stream.asend(2), await stream.athrow(KeyError())
            await stream.aclose()
            return await m.coroutine(0), *steps, [each async for each in m.stream(3)]

        assert asyncio.run(use()) == (0, 1, 2, "caught", [3, None])
        group.undo()


def test_replacement_of_another_kind_or_no_function(m):
    lazypatch.replace("m:coroutine", abs, in_place=True)
    lazypatch.replace("m:C.create", classmethod(lambda cls: cls), in_place=True)
    lazypatch.wrap("m:f", functools.cache, in_place=True)
    lazypatch.replace("m:nested", m.nested, in_place=True)
    assert (asyncio.run(m.coroutine(-2)), m.C.create(), m.f(4), m.nested()) == (2, m.C, 4, 3)


def test_traceback_and_frames(m):
    frames = []
    lazypatch.around("m:fails", through, in_place=True)
    lazypatch.replace(
        "m:nested", lambda: frames.append(dict(sys._getframe(1).f_locals)), in_place=True
    )
    with pytest.raises(KeyError) as failure:
        m.fails()
    lines = [frame.line for frame in traceback.extract_tb(failure.tb) if frame.name == "fails"]
    m.nested()
    assert (lines[0], lines[-1]) == ("def fails(): raise KeyError",) * 2
    assert (frames[0]["args"], frames[0]["call"]) == (1, 2)


@pytest.mark.parametrize("places", list(itertools.product([False, True], repeat=3)))
@pytest.mark.parametrize("undone", range(3))
def test_order_holds_among_other_layers(project, m, places, undone):
    project.write({"user.py": "from m import f"})
    user, held = importlib.import_module("user"), m.f
    patches = [
        lazypatch.wrap("m:f", tag(label), in_place=place)
        for label, place in zip("abc", places, strict=True)
    ]

    def nest(labels):
        return functools.reduce(lambda inner, label: f"{label}({inner})", labels, 1)

    for labels in ("abc", "abc".replace("abc"[undone], "")):
        assert m.f() == user.f() == nest(labels) and m.f is user.f
        assert held() == nest(each for each in labels if places["abc".index(each)])
        assert lazypatch.verify().ok
        patches[undone].undo()
    lazypatch.uninstall()
    assert (m.f, user.f, held()) == (held, held, 1)


def test_patch_under_a_second_name_is_not_lost_when_the_order_is_mixed(m):
    lazypatch.wrap("m:f", tag("a"))
    lazypatch.wrap("m:f", tag("b"), in_place=True)
    with lazypatch.wrap("m:second", tag("c"), in_place=True):
        assert m.f() == "c(b(a(1)))"
    assert m.f() == "b(a(1))"


def test_wrapper_lies_around_a_plain_replacement(m):
    lazypatch.around("m:f", plus(10), in_place=True)
    with lazypatch.replace("m:f", two):
        assert (m.f(), m.closure()) == (12, 11)
        with pytest.raises(PatchConflict):
            lazypatch.replace("m:f", int, in_place=True)
        with lazypatch.replace("m:f", int, in_place=True, override=True):
            assert (m.f(), m.closure()) == (10, 10)
    assert m.f() == 11


def test_copy_that_was_taken_while_it_overrode_a_plain_replacement(project, m):
    project.write({"user.py": "from m import f"})
    with lazypatch.replace("m:f", two):
        with lazypatch.replace("m:f", int, in_place=True, override=True):
            user = importlib.import_module("user")
            assert user.f() == 0
        assert user.f is two
    assert user.f() == 1


@pytest.mark.parametrize("name", ["m:f", "m:second"])
def test_undo_reaches_a_copy_from_before_a_reload(project, name):
    project.write({"m.py": "def f(): return 1\nsecond = f", "user.py": "from m import f"})
    user = importlib.import_module("user")
    lazypatch.replace("m:f", two)
    lazypatch.around("m:f", plus(10), in_place=True)
    with lazypatch.wrap(name, lambda f: lambda: f() + 100, in_place=True):
        assert user.f() == 112
        importlib.reload(sys.modules["m"])
    assert user.f() == 12


@pytest.mark.parametrize("reloads", [0, 1, 2])
def test_wrapper_lies_around_the_replacement_of_a_re_export_that_is_left_behind(project, reloads):
    project.write({"p/__init__.py": "from p.core import f", "p/core.py": "def f(): return 1"})
    p = importlib.import_module("p")
    original = p.f
    wrapper = lazypatch.around("p.core:f", plus(10), in_place=True)
    for _ in range(reloads):
        importlib.reload(p.core)
    del sys.modules["p.core"]
    with lazypatch.replace("p:f", two):
        assert p.f() == 12
    wrapper.undo()
    assert (p.f, p.f()) == (original, 1)


def test_re_export_that_is_left_behind_reaches_the_new_function_too(project):
    project.write({"p/__init__.py": "from p.core import f", "p/core.py": "def f(): return 1"})
    p = importlib.import_module("p")
    lazypatch.around("p.core:f", plus(10), in_place=True)
    held = p.f, importlib.reload(p.core).f
    with lazypatch.replace("p:f", two, in_place=True):
        assert [function() for function in held] == [12, 12]
        assert (p.f, p.core.f) == held
    assert [function() for function in held] == [11, 11]


def test_same_wrapper_runs_once(m):
    wrapper = plus(1)
    for in_place in (False, True, True):
        lazypatch.around("m:f", wrapper, in_place=in_place)
    assert (m.f(), m.closure()) == (2, 2)


def test_subclass_that_replaces_the_class_keeps_the_patch(m):
    patch = lazypatch.around("m:C.method", plus(1), in_place=True)
    with lazypatch.replace("m:C", m.Child):
        assert (m.C().method(), patch.state, lazypatch.verify().ok) == (2, "applied", True)
    assert m.C().method() == 2


def test_reload(m):
    wanted = [True]
    with lazypatch.around("m:f", plus(1), in_place=True, when=lambda: wanted[0]):
        old = m.f
        importlib.reload(m)
        assert (old(), m.closure(), old is m.f, kinds()) == (2, 2, False, [])
        wanted[0] = False
        assert importlib.reload(m).f() == 1
    assert old() == 1


def test_edit_comes_and_goes_underneath(m):
    patch = lazypatch.around("m:f", plus(1), in_place=True)
    edit = lazypatch.edit("m:f", "return x", "return 10 * x")
    assert (m.closure(), kinds()) == (11, [])
    patch.undo()
    assert m.closure() == 10
    with lazypatch.around("m:f", plus(1), in_place=True):
        edit.undo()
        assert m.closure() == 2
    assert m.closure() == 1


def test_other_code_displaces_it(m):
    with lazypatch.around("m:f", plus(1), in_place=True):
        m.f.__code__ = two.__code__
        assert kinds() == ["displaced"]
    assert m.f.__code__ is two.__code__


def test_no_pass_over_the_modules(project, m, monkeypatch):
    project.write({"pkg.py": "from m import f"})
    importlib.import_module("pkg")
    lazypatch.around("m:default", through, in_place=True)
    search = sys.modules["lazypatch._slots.search"]
    passes = []
    real = search.all_modules
    monkeypatch.setattr(search, "all_modules", lambda: passes.append(1) or real())
    for target in ("m:f", "pkg:f", "m:C.method", "m:nested"):
        with lazypatch.replace(target, two, in_place=True):
            lazypatch.around(target, through, in_place=True).undo()
    assert passes == []
    lazypatch.around("m:f", through)
    assert passes


def test_undo_of_a_wrapper_that_no_name_holds_makes_no_pass(m, monkeypatch):
    patch = lazypatch.around("m:f", through)
    search = sys.modules["lazypatch._slots.search"]
    passes = []
    real = search.all_modules
    monkeypatch.setattr(search, "all_modules", lambda: passes.append(1) or real())
    patch.undo()
    assert (patch.state, passes) == ("undone", [])


def test_nothing_is_kept_alive(m):
    function = m.outer(1, 2)
    m.temporary, alive = function, weakref.ref(function)
    lazypatch.around("m:temporary", through, in_place=True).undo()
    del function, m.temporary
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("target", "payload", "words"),
    [
        ("math:sqrt", two, "written in Python, and this is a builtin"),
        ("m:C", two, "this is a type; name a function in it, such as method"),
        ("m:remembered", two, "such as __wrapped__"),
        ("m:Child.method", two, "inherited.*write 'm:C.method'"),
        ("m:f", 5, "something to call, not a int"),
    ],
)
def test_refusals_change_nothing(m, target, payload, words):
    importlib.import_module("math")
    with pytest.raises(PatchError, match=words):
        lazypatch.replace(target, payload, in_place=True)
    assert (lazypatch.patches(), m.f(), vars(m.f)) == ((), 1, {})


def test_bad_options():
    with pytest.raises(TypeError, match="True or False"):
        lazypatch.replace("m:f", two, in_place="yes")
    with pytest.raises(ValueError, match="leave aliases= out"):
        lazypatch.replace("m:f", two, in_place=True, aliases=False)
