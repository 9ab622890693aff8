"""Which calls and parameters ``trace_types`` records."""

import asyncio
import sys
import threading

import pytest

import lazypatch
from lazypatch.recipes.type_trace import trace_types
from tests.recipes.type_trace.support import SOURCE

pytestmark = pytest.mark.forked


def test_target_is_traced_from_its_import_to_the_end_of_the_block(project):
    project.write({"m.py": SOURCE, "user.py": "from m import one\none(1)"})
    with trace_types("m:one", "m.kinds") as trace:
        assert "m" not in sys.modules
        assert trace.types("m:one") == {}
        import user

        assert trace.types("m:one") == {"x": "int"}
    assert user.one("after") == "after"
    assert trace.types("m.one") == {"x": "int"}
    assert trace.types("m:kinds") == {}
    assert not hasattr(user.one, "__wrapped__")
    assert lazypatch.patches() == ()


@pytest.mark.parametrize("before, inside", [("from m import one", ""), ("", "from m import one")])
def test_the_callers_own_copy_is_traced(project, before, inside):
    project.write({"m.py": SOURCE})
    output = project.code(f"""
        from lazypatch.recipes.type_trace import trace_types
        {before}
        with trace_types("m:one") as trace:
            {inside}
            one(1)
        print(trace.types("m:one"), hasattr(one, "__wrapped__"))
    """)
    assert output == "{'x': 'int'} False\n"


def test_parameters_of_every_kind(m):
    with trace_types("m:kinds") as trace:
        m.kinds(1, c="c", b=None)
        assert list(trace.types("m:kinds")) == ["a", "b", "c"]
        m.kinds(1, 2.0, [], [1], c="c", a=True)
    assert list(trace.types("m:kinds").items()) == [
        ("a", "int"),
        ("b", "Optional[float]"),
        ("rest", "List[int]"),
        ("c", "str"),
        ("more", "bool"),
    ]


def test_default_counts_as_seen_even_if_every_call_overrides_it(m):
    with trace_types("m:defaults") as trace:
        m.defaults("a", d=0.5)
    assert trace.types("m:defaults") == {
        "a": "Optional[str]",
        "b": "int",
        "c": "Tuple[()]",
        "d": "Any",
    }


@pytest.mark.parametrize("name", ["Box.method", "Box.klass", "Box.static", "Child.method"])
def test_methods_leave_self_out(m, name):
    with trace_types(f"m:{name}") as trace:
        assert getattr(m.Child(), name.split(".")[1])(1) == 1
    assert trace.types(f"m:{name}") == {"x": "int"}


def test_other_callables(m):
    box = m.Box()
    with trace_types("m:later", "m:count", "m:cached", "m:Child", (box, "method")) as trace:
        assert asyncio.run(m.later(1)) == next(m.count(1)) == m.cached(1) == box.method(1) == 1
        assert m.Child(2).method("another object") == "another object"
    for target in "m:later", "m:count", "m:cached", (box, "method"):
        assert trace.types(target) == {"x": "int"}
    assert trace.types("m:Child") == {"size": "int"}


def test_function_without_a_signature(m):
    m.largest = max
    with trace_types("m:largest") as trace:
        assert m.largest([], default=1) == 1
    assert trace.types("m:largest") == {"args": "List[Any]", "kwargs": "int"}


def test_types_are_those_that_reach_the_function_under_other_wrappers(m):
    lazypatch.wrap("m:one", lambda function: lambda *words: function(len(words)))
    with trace_types("m:one") as trace:
        assert m.one("a", "b") == 2
    assert trace.types("m:one") == {"x": "int"}
    assert m.one() == 0


def test_errors_are_the_functions_own(m):
    with pytest.raises(KeyError), trace_types("m:one", "m:fails") as trace:
        with pytest.raises(TypeError, match=r"one\(\) takes 1 positional argument"):
            m.one(1, 2)
        m.fails(1)
    assert (trace.types("m:one"), trace.types("m:fails")) == ({}, {"x": "int"})
    assert lazypatch.patches() == ()


def test_threads_lose_no_type(m):
    with trace_types("m:one") as trace:
        values = [tuple(1 if i == n else None for i in range(50)) for n in range(50)]
        threads = [threading.Thread(target=m.one, args=(value,)) for value in values]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert trace.types("m:one") == {"x": f"Tuple[{', '.join(['Optional[int]'] * 50)}]"}


def test_traces_nest_and_leave_other_patches_on(m):
    with trace_types("m:one", "m.one") as outer:
        m.one(None)
        with trace_types("m:one") as inner:
            m.one(1)
            patch = lazypatch.replace("m:fails", len)
    assert (outer.types("m:one"), inner.types("m:one")) == ({"x": "Optional[int]"}, {"x": "int"})
    assert lazypatch.patches() == (patch,)


def test_bad_input(m):
    with pytest.raises(TypeError, match="at least one target"):
        trace_types()
    with pytest.raises(TypeError, match="not function"):
        trace_types(m.one)
    with pytest.raises(ValueError, match="malformed"), trace_types("m:one", "one"):
        pass
    with pytest.raises(lazypatch.PatchError, match="kinds"), trace_types("m:one", "m:kindz"):
        pass
    assert lazypatch.patches() == ()
    with pytest.raises(ValueError, match="'m:kinds' is not traced; the targets are 'm:one'"):
        trace_types("m:one").types("m:kinds")


@pytest.mark.parametrize("library", ["stand-ins", pytest.param("real", marks=pytest.mark.heavy)])
def test_tracing_imports_no_heavy_library(project, library):
    if library == "stand-ins":
        project.write({f"{name}.py": "" for name in ("torch", "transformers", "monkeytype")})
    output = project.code("""
        import json, sys
        from lazypatch.recipes.type_trace import trace_types
        with trace_types("json:loads") as trace:
            json.loads("1")
        loaded = {"torch", "transformers", "monkeytype"} & {*sys.modules}
        print(trace.types("json:loads")["s"], loaded)
    """)
    assert output == "str set()\n"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not deferred")
def test_annotation_that_names_nothing(project):
    project.write({"typed.py": "def f(x: OnlyForTypeCheckers): pass"})
    import typed

    with trace_types("typed:f") as trace:
        typed.f(1)
    assert trace.types("typed:f") == {"x": "int"}
