"""A pass-through ``around`` refuses the same calls, and shows the same face, as its original."""

import asyncio
import contextlib
import functools
import inspect
import sys
import typing

import pytest

import lazypatch
from tests.support import spy, through

pytestmark = pytest.mark.forked

KINDS = """
    import types
    async def co(x): return x
    def gen(x): yield x
    async def agen(x): yield x
    @types.coroutine
    def old(x):
        yield
        return x
    class C:
        async def co(self, x): return x
        def gen(self, x): yield x
    bound = C().co
"""


def kind_of(function):
    tests = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    return [test(function) for test in tests]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="3.10 runs a function as its flags say")
@pytest.mark.parametrize("path", ["co", "gen", "agen", "old", "C.co", "C.gen", "bound"])
def test_wrapper_runs_at_the_call_and_the_kind_stays(load, path):
    load(KINDS)
    calls = []
    lazypatch.around(f"m:{path}", spy(calls))
    import m

    function = eval(path.replace("C.", "C()."), vars(m))
    with pytest.raises(TypeError, match="argument"):
        function()
    assert len(calls) == 1
    assert kind_of(function) == kind_of(lazypatch.original(f"m:{path}")) != [False] * 3
    assert kind_of(functools.wraps(function)(lambda: None)) == [False] * 3


def test_plain_results_still_come_as_the_kind_promises(load):
    load(KINDS)

    async def later(*args):
        return lazypatch.original("m:agen")(5)

    lazypatch.around("m:co", lambda *_: 2)
    lazypatch.around("m:C.co", lambda *_: asyncio.ensure_future(asyncio.sleep(0, 3)))
    lazypatch.around("m:gen", lambda *_: [4])
    lazypatch.around("m:agen", later)
    lazypatch.around("m:old", lambda wrapped, _, args, kwargs: (yield from wrapped(*args)))
    import m

    async def drive():
        task = asyncio.create_task(m.C().co(0))
        items = [item async for item in m.agen(0)]
        return await m.co(0), await task, next(m.gen(0)), *items, await m.old(6)

    assert asyncio.run(drive()) == (2, 3, 4, 5, 6)


def test_generator_can_be_decorated_afterwards(load):
    load(KINDS)
    lazypatch.around("m:gen", through)
    import m

    helper = contextlib.contextmanager(m.gen)
    with helper(1) as value:
        assert value == 1
    assert not [name for name in vars(helper) if "dynamo" in name]


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
@pytest.mark.parametrize("first", ["", "import inspect"])
@pytest.mark.parametrize(
    "parameters",
    ["", "a, b=2", "a: int, /, b=(1, 'é', None), *c, d, e=-1.5, **f", "*, a: int = True"],
)
def test_argspec_in_either_order_of_import(project, header, first, parameters):
    project.write({"m.py": f"{header}\ndef f({parameters}): pass"})
    project.code(f"""
        {first}
        import lazypatch
        lazypatch.around("m:f", print)
        import m, inspect
        f = lazypatch.original("m:f")
        assert inspect.getfullargspec(m.f)[:6] == inspect.getfullargspec(f)[:6]
        assert inspect.signature(m.f, eval_str=True) == inspect.signature(f, eval_str=True)
    """)


def test_decorated_function_keeps_both_of_its_signatures(load):
    load("import functools\ndef g(a): pass\n@functools.wraps(g)\ndef f(b, c=1): pass")
    lazypatch.around("m:f", through)
    import m

    assert (inspect.getfullargspec(m.f).args, str(inspect.signature(m.f))) == (["b", "c"], "(a)")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="code has no qualified name")
def test_profilers_see_the_name(load):
    load(KINDS)
    lazypatch.around("m:C.co", through)
    import m

    assert m.C.co.__code__.co_qualname == "C.co"


def test_edited_annotations_show(load):
    load("def f(x: int): pass\nf.__annotations__['x'] = str")
    lazypatch.around("m:f", through)
    import m

    assert typing.get_type_hints(m.f) == {"x": str}


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not deferred")
@pytest.mark.parametrize("path", ["f", "C.f", "D.f", "bound", "cached"])
def test_no_annotation_is_evaluated(load, path):
    load("""
        import functools
        seen = []
        def f(x: seen.append(1), y: Absent): pass
        class C:
            def f(self, x: seen.append(1), y: Absent): pass
        class D(C): pass
        bound, cached = C().f, functools.cache(f)
    """)
    lazypatch.around(f"m:{path}", through)
    import m
    from annotationlib import Format, get_annotations

    assert m.seen == []
    assert get_annotations(eval(path, vars(m)), format=Format.STRING)["y"] == "Absent"
    assert get_annotations(eval(path, vars(m)), format=Format.FORWARDREF)["x"] is None


def test_partial_in_a_class_binds_as_before(load):
    load("import functools\nclass C: p = functools.partial(lambda *args: len(args), 1)")
    lazypatch.wrap("m:C.p", lambda function: lambda *args: function(*args))
    import m

    assert m.C().p() == (2 if sys.version_info >= (3, 14) else 1)
