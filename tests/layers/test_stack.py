"""One stack per attribute: order, conflicts, kinds of attribute, and exact undo."""

import asyncio
import copy
import inspect
import pickle
from unittest import mock

import pytest

import lazypatch
from lazypatch import PatchConflict, PatchError
from tests.support import M, plus, spy, tag, two

pytestmark = pytest.mark.forked

CLASSES = """
    import functools

    class Base:
        def method(self, x=0): return 1 + x
        @staticmethod
        def static(x=0): return 1 + x
        @classmethod
        def klass(cls, x=0): return 1 + x
        @property
        def prop(self): return 1
        @prop.setter
        def prop(self, value): self.stored = value
        @functools.cached_property
        def cached(self): return 1

    class Child(Base): pass
"""


@pytest.fixture(params=["before the import", "after the import"])
def load(request, project):
    """Each test runs with its patches pending, and on a loaded module."""

    def load(source):
        project.write({"m.py": source})
        if request.param == "after the import":
            __import__("m")

    return load


def test_replacement_lies_under_wrappers_in_their_order(load):
    load(M)
    lazypatch.wrap("m:f", tag("outer"), order=1)
    lazypatch.wrap("m.f", tag("first"))
    lazypatch.wrap("m:f", tag("second"))
    lazypatch.replace("m:f", two)
    import m

    assert m.f() == "outer(second(first(2)))"
    assert lazypatch.original("m:f")() == 1
    assert [patch.state for patch in lazypatch.patches("m")] == ["applied"] * 4


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2), (0, 2, 1)])
def test_undo_in_any_order_is_exact(load, order):
    load(M + "\nkept = [f]")
    patches = [
        lazypatch.replace("m:f", two),
        lazypatch.around("m:f", plus(10)),
        lazypatch.around("m:f", plus(100)),
    ]
    import m

    expected = 112
    for index in order:
        patches[index].undo()
        expected -= (1, 10, 100)[index]
        assert (m.f(), patches[index].state) == (expected, "undone")
    assert m.f is m.kept[0]
    assert lazypatch.patches() == ()


def test_second_replacement_names_both_origins(load):
    load(M)
    first = lazypatch.replace("m:f", two)
    with pytest.raises(PatchConflict) as caught:
        lazypatch.replace("m.f", lambda: 3)
    assert first.origin in str(caught.value)
    assert str(caught.value).count(__file__) == 2
    assert lazypatch.patches() == (first,)
    override = lazypatch.replace("m:f", lambda: 3, override=True)
    import m

    assert m.f() == 3
    override.undo()
    assert m.f is two


def test_skipped_replacement_does_not_conflict(load):
    load(M)
    skipped = lazypatch.replace("m:f", lambda: 3, when=lambda: False)
    lazypatch.replace("m:f", two)
    import m

    assert (m.f, skipped.state) == (two, "skipped")


def test_same_wrapper_counts_once(load):
    load(M)
    wrapper = plus(10)
    first, _ = lazypatch.around("m:f", wrapper), lazypatch.around("m.f", wrapper)
    import m

    assert m.f() == 11
    first.undo()
    assert m.f() == 11


@pytest.mark.parametrize("name", ["method", "static", "klass", "prop", "cached"])
@pytest.mark.parametrize("verb", ["replace", "wrap", "around"])
@pytest.mark.parametrize("owner", ["Base", "Child"])
def test_descriptors_keep_their_kind(load, name, verb, owner):
    load(CLASSES + "\n    RAW = dict(vars(Base))")
    payload, expected = {"replace": (two, 2), "wrap": (tag("t"), "t(1)"), "around": (plus(10), 11)}[
        verb
    ]
    patch = getattr(lazypatch, verb)(f"m:{owner}.{name}", payload)
    import m

    def use(cls):
        value = getattr(cls(), name)
        return value() if callable(value) else value

    assert use(m.Child) == expected
    assert use(m.Base) == (expected if owner == "Base" else 1)
    assert type(vars(getattr(m, owner))[name]) is type(m.RAW[name])
    patch.undo()
    assert dict(vars(m.Base)) == m.RAW
    assert name not in vars(m.Child)


def test_property_keeps_its_setter(load):
    load(CLASSES)
    lazypatch.replace("m:Base.prop", two)
    import m

    thing = m.Base()
    thing.prop = 5
    assert (thing.prop, thing.stored) == (2, 5)


def test_around_is_told_the_instance(load):
    load(CLASSES)
    calls = []
    for name in ("method", "static", "klass"):
        lazypatch.around(f"m:Base.{name}", spy(calls))
    import m

    thing = m.Child()
    assert [thing.method(1), m.Base.method(thing, x=1), thing.static(1), thing.klass(1)] == [2] * 4
    assert calls == [
        (thing, (1,), {}),
        (thing, (), {"x": 1}),
        (None, (1,), {}),
        (m.Child, (1,), {}),
    ]


@pytest.mark.parametrize("name", ["method", "static", "klass"])
def test_inherited_method_follows_later_patches_to_the_base(load, name):
    load(CLASSES)
    lazypatch.around(f"m:Child.{name}", plus(10))
    base = lazypatch.replace(f"m:Base.{name}", two)
    import m

    assert getattr(m.Child(), name)() == 12
    base.undo()
    assert getattr(m.Child(), name)() == 11


def test_method_patch_follows_its_class_being_replaced(load):
    load(CLASSES)

    class Other:
        def method(self):
            return 2

    lazypatch.around("m:Base.method", plus(10))
    replacement = lazypatch.replace("m:Base", Other)
    import m

    assert m.Base().method() == 12
    replacement.undo()
    assert (m.Base().method(), Other().method()) == (11, 2)


def test_instance_is_patched_alone(project):
    project.write({"m.py": CLASSES})
    import m

    one, other = m.Base(), m.Base()
    with lazypatch.replace((one, "method"), lambda self: self):
        assert (one.method(), other.method()) == (one, 1)
        assert lazypatch.original((one, "method"))() == 1
    with lazypatch.around((one, "method"), plus(10)), lazypatch.replace((m.Base, "method"), two):
        assert (one.method(), other.method()) == (12, 2)
    assert vars(one) == {}


def test_values_are_stored_without_a_proxy(load):
    load("LIMIT = 1\n" + M)
    lazypatch.replace("m:LIMIT", None)
    lazypatch.wrap("m:f", lambda function: two)
    import m

    assert m.LIMIT is None
    assert m.f is two


def test_verbs_as_decorators_return_the_function(load):
    load(M)
    wrapper = plus(10)
    assert lazypatch.replace("m:f")(two) is two
    assert lazypatch.around("m:f", order=1)(wrapper) is wrapper
    import m

    assert m.f() == 12


def test_around_keeps_name_signature_and_kind(load):
    load("""
        def f(a, b=2, *, c: int = 3):
            "doc"
        async def co(): return 1
        def gen():
            return (yield 1)
        async def agen():
            yield (yield 1)
    """)
    calls = []
    for name in ("f", "co", "gen", "agen"):
        lazypatch.around(f"m:{name}", spy(calls))
    import m

    async def drive():
        generator = m.agen()
        return await m.co(), await generator.asend(None), await generator.asend(7)

    assert (m.f.__name__, m.f.__doc__, m.f.__module__) == ("f", "doc", "m")
    assert str(inspect.signature(m.f)) == "(a, b=2, *, c: int = 3)"
    assert inspect.isfunction(m.f)
    assert inspect.iscoroutinefunction(m.co)
    assert inspect.isgeneratorfunction(m.gen)
    assert inspect.isasyncgenfunction(m.agen)
    assert (asyncio.run(drive()), list(m.gen())) == ((1, 1, 7), [1])
    assert len(calls) == 3


def test_around_on_what_is_not_a_function(load):
    load("""
        import functools
        from math import sqrt
        class C:
            def __init__(self, x): self.x = x
        @functools.lru_cache
        def cached(): return 1
    """)
    calls = []
    for name in ("C", "cached", "sqrt"):
        lazypatch.around(f"m:{name}", spy(calls))
    import m

    assert isinstance(m.C(1), m.C)
    assert (m.cached(), m.cached.cache_info().misses, m.sqrt(4)) == (1, 1, 2)
    assert len(calls) == 3


@pytest.mark.parametrize("path", ["f", "Base.method", "Base.static", "cached_f"])
def test_patched_function_pickles_and_copies(load, path):
    load(CLASSES + "\n    def f(): return 1\n    @functools.cache\n    def cached_f(): return 1")
    lazypatch.around(f"m:{path}", plus(10))
    import m

    function = eval(path, vars(m))
    assert pickle.loads(pickle.dumps(function)) is function
    assert copy.deepcopy(function) is function


def test_undo_leaves_a_foreign_value(project):
    project.write({"m.py": M})
    import m

    patch = lazypatch.around("m:f", plus(10))
    m.f = two
    patch.undo()
    assert m.f is two


def test_undone_wrapper_that_is_still_held_passes_through(project):
    project.write({"m.py": M})
    import m

    patch = lazypatch.around("m:f", plus(10))
    with mock.patch("m.f"):
        patch.undo()
    assert m.f() == 1


def test_added_name_is_absent_again(load):
    load(CLASSES)
    with lazypatch.group("added", missing="add") as added:
        lazypatch.replace("m:g", two)
        lazypatch.replace("m:Base.g", two)
        lazypatch.around("m:g", plus(10))
    import m

    assert (m.g(), m.Base().g()) == (12, 2)
    with pytest.raises(PatchError, match="no original"):
        lazypatch.original("m:g")
    added.undo()
    assert "g" not in vars(m)
    assert "g" not in vars(m.Base)


def test_immutable_owner_says_what_to_patch_instead(project):
    import sqlite3  # noqa: F401

    with pytest.raises(PatchError, match=r"immutable type.*subclass"):
        lazypatch.around("sqlite3:Cursor.execute", plus(1))
    assert lazypatch.patches() == ()


def test_getfullargspec_sees_through_around(load):
    load("def f(a, b=2, *, c=3): pass")
    lazypatch.around("m:f", plus(10))
    import m

    assert inspect.getfullargspec(m.f) == inspect.getfullargspec(lazypatch.original("m:f"))


def test_special_methods(project):
    cls = type("C", (), {})
    lazypatch.replace((cls, "__class_getitem__"), lambda cls, item: item, missing="add")
    assert cls[1] == 1
    for name, message in (("__call__", "no attribute"), ("__new__", "could not be undone")):
        with pytest.raises(PatchError, match=message):
            lazypatch.around((cls, name), plus(10))
