"""What ``around`` stores looks and acts like the original."""

import asyncio
import copy
import inspect
import pickle

import pytest

import lazypatch
from tests.layers.support import CLASSES
from tests.support import plus, spy

pytestmark = pytest.mark.forked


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
        pair = functools.partial(divmod, 7)
        @functools.lru_cache
        def cached(): return 1
    """)
    calls = []
    for name in ("pair", "cached", "sqrt"):
        lazypatch.around(f"m:{name}", spy(calls))
    import m

    assert (m.pair(2), m.pair.args) == ((3, 1), (7,))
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


def test_getfullargspec_sees_through_around(load):
    load("def f(a, b=2, *, c=3): pass")
    lazypatch.around("m:f", plus(10))
    import m

    assert inspect.getfullargspec(m.f) == inspect.getfullargspec(lazypatch.original("m:f"))
