"""Argument types, as TorchScript annotations and in MonkeyType's store."""

import ast
import asyncio
import gc
import importlib
import inspect
import sys
import threading
import tracemalloc
import weakref
from collections import OrderedDict, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazypatch
from lazypatch.recipes.type_trace import trace_types

pytestmark = pytest.mark.forked

SOURCE = """
    import collections, functools

    Pair = collections.namedtuple("Pair", "left right")

    def one(x): return x
    def kinds(a, /, b, *rest, c, **more): return a
    def defaults(a=None, b=1, c=(), d=1): pass
    def three(a, b, c): pass
    def fails(x): raise KeyError(x)
    async def later(x): return x
    def count(x): yield x
    @functools.lru_cache
    def cached(x): return x

    class Box:
        def __init__(self, size=0): self.size = size
        def method(self, x): return x
        @classmethod
        def klass(cls, x): return x
        @staticmethod
        def static(x): return x

    class Child(Box): pass
"""


@pytest.fixture
def m(project):
    project.write({"m.py": SOURCE})
    return importlib.import_module("m")


def annotation_for(values):
    class Holder:
        def take(self, x):
            pass

    with trace_types((Holder, "take")) as trace:
        for value in values:
            Holder().take(value)
    return trace.types((Holder, "take"))["x"]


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


@pytest.mark.parametrize(
    "values, expected",
    [
        ([1, 2], "int"),
        ([True], "bool"),
        ([None], "None"),
        ([1.0, None], "Optional[float]"),
        ([1, "a"], "Any"),
        ([1, 1.0], "Any"),
        ([1, True], "Any"),
        ([1, "a", None], "Any"),
        ([[1], [2, 3]], "List[int]"),
        ([[1], None, []], "Optional[List[int]]"),
        ([[1], ["a"]], "Any"),
        ([[1, "a"]], "List[Any]"),
        ([[1, None], [2]], "List[Optional[int]]"),
        ([[[]], [[1], []], []], "List[List[int]]"),
        ([[]], "List[Any]"),
        ([[], {}], "Any"),
        ([{}], "Dict[str, Any]"),
        ([{}, {1: []}, {2: [0.5]}], "Dict[int, List[float]]"),
        ([OrderedDict(a=1), defaultdict(int, b=2)], "Dict[str, int]"),
        ([(1, "a"), (2, None)], "Tuple[int, Optional[str]]"),
        ([([], 1), ([1], 1)], "Tuple[List[int], int]"),
        ([(1,), (1, 2)], "Any"),
        ([()], "Tuple[()]"),
        ([set(), {1}], "Set[int]"),
        ([threading.Event()], "threading.Event"),
    ],
)
def test_annotation(values, expected):
    assert annotation_for(values) == expected
    assert annotation_for(reversed(values)) == expected


VALUES = st.recursive(
    st.sampled_from([None, 1, "a"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner, inner)
        | st.dictionaries(st.just("key"), inner)
    ),
    max_leaves=4,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(VALUES, min_size=1, max_size=4))
def test_annotation_fits_every_value_in_any_order(values):
    def fits(value, node):
        if not isinstance(node, ast.Subscript):
            return ast.unparse(node) in ("Any", "None" if value is None else type(value).__name__)
        name, inner = node.value.id, node.slice
        if name == "Optional":
            return value is None or fits(value, inner)
        if name.lower() != type(value).__name__:
            return False
        if name == "Tuple":
            return all(map(fits, value, inner.elts))
        if name == "Dict":
            return all(fits(item, inner.elts[1]) for item in value.values())
        return all(fits(item, inner) for item in value)

    text = annotation_for(values)
    assert all(fits(value, ast.parse(text, mode="eval").body) for value in values)
    assert annotation_for(values[::-1]) == annotation_for(values[1:] + values) == text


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


def test_classes_are_named_as_the_targets_module_names_them(m):
    with trace_types("m:kinds") as trace:
        m.kinds(m.Box(), [m.Pair(1, 2)], c=1)
    assert trace.types("m:kinds") == {"a": "Box", "b": "List[Pair]", "c": "int"}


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


def test_arguments_are_neither_run_nor_kept(m):
    class Loud(list):
        def __iter__(self):
            raise AssertionError

    numbers, box = iter([1]), m.Box()
    with trace_types("m:kinds") as trace:
        m.kinds(numbers, Loud([1]), c=box)
    held = weakref.ref(box)
    del box
    assert (list(numbers), held(), trace.types("m:kinds")["b"]) == ([1], None, "List[int]")


def test_cyclic_and_deep_containers():
    cyclic, deep = [], []
    cyclic += [cyclic] * 100
    for _ in range(5000):
        deep = [deep, deep]
    assert annotation_for([cyclic]) == "List[Any]"
    assert annotation_for([deep]).startswith("List[List[")


@pytest.mark.parametrize(
    "make",
    [
        lambda n: [n] * (n % 9),
        lambda n: tuple(n >> bit & 1 or None for bit in range(10)),
    ],
    ids=["one type", "ever new tuples"],
)
def test_memory_stays_flat(m, make):
    def growth(numbers):
        tracemalloc.start()
        for number in numbers:
            m.one(make(number))
        gc.collect()
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    with trace_types("m:one"):
        growth(range(100))
        assert growth(range(1000)) < 100_000


def test_class_made_for_each_call_is_kept_once(m):
    classes = weakref.WeakSet()
    with trace_types("m:one") as trace:
        for _ in range(100):
            classes.add(type(m.one(type("New", (), {})())))
    gc.collect()
    assert len(classes) == 1
    assert trace.types("m:one") == {"x": f"{__name__}.New"}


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


def test_save_without_monkeytype_names_the_extra(m, monkeypatch):
    monkeypatch.setitem(sys.modules, "monkeytype", None)
    with trace_types("m:one") as trace:
        m.one(1)
    with pytest.raises(ImportError, match=r"lazypatch\[monkeytype\]"):
        trace.save(set())


@pytest.mark.heavy
def test_annotations_make_a_function_scriptable(project):
    import torch

    header = "from typing import Any, Dict, List, Optional, Tuple\nimport torch\n"
    project.write(
        {
            "model.py": """
                def mix(x, dims, extra, shape, pair, unused, nothing, scale=None, name="bias"):
                    for dim in dims:
                        x = x + x.sum(dim, keepdim=True)
                    if name in extra:
                        x = x + extra[name]
                    if scale is not None:
                        x = x * scale
                    return x.reshape(shape) * pair[0] + pair[1]
            """
        }
    )
    x = torch.arange(6.0).reshape(2, 3)
    calls = [
        ((x, [], {}, x.shape, (2, 0.5), {}, None), {}),
        ((torch.nn.Parameter(x), [0, 1], {"bias": x}, [6], (3, 1.5), {}, None), {"scale": 0.5}),
    ]
    with trace_types("model:mix") as trace:
        import model

        expected = [model.mix(*args, **kwargs) for args, kwargs in calls]
    types = trace.types("model:mix")
    assert types == {
        "x": "torch.Tensor",
        "dims": "List[int]",
        "extra": "Dict[str, torch.Tensor]",
        "shape": "List[int]",
        "pair": "Tuple[int, float]",
        "unused": "Dict[str, Any]",
        "nothing": "None",
        "scale": "Optional[float]",
        "name": "str",
    }
    with pytest.raises(RuntimeError):
        torch.jit.script(model.mix)

    tree = ast.parse(inspect.getsource(model.mix))
    for parameter in tree.body[0].args.args:
        parameter.annotation = ast.parse(types[parameter.arg], mode="eval").body
    project.write({"annotated.py": header + ast.unparse(tree)})
    scripted = torch.jit.script(importlib.import_module("annotated").mix)
    for (args, kwargs), result in zip(calls, expected, strict=True):
        assert torch.equal(scripted(*args, **kwargs), result)


@pytest.mark.heavy
def test_monkeytype_stub_shows_the_types(project, m):
    import torch
    from monkeytype.db.sqlite import SQLiteStore

    class Local:
        pass

    m.largest = max
    targets = "one", "three", "fails", "defaults", "Box.method", "Box.klass", "Child", "largest"
    with trace_types(*(f"m:{name}" for name in targets)) as trace:
        for value in 1, "a":
            m.one(value)
        m.three({}, [], c=Local())
        m.three({"w": torch.nn.Parameter(torch.ones(1))}, [(1, m.Box())], c=len)
        m.defaults(0.5)
        m.Child(1).method(None), m.Box().method(torch.ones(1)), m.Box.klass(True), m.largest(1, 2)
    with pytest.raises(TypeError, match="takes a CallTraceStore, not str"):
        trace.save("monkeytype.sqlite3")
    with pytest.warns(UserWarning, match="'m:largest' is not saved"):
        trace.save(SQLiteStore.make_store(str(project.root / "monkeytype.sqlite3")))
    result = project.python("-m", "monkeytype", "stub", "m")
    assert result.stderr == ""
    stubs = {
        node.name: ast.unparse(node.args)
        for node in ast.walk(ast.parse(result.stdout))
        if isinstance(node, ast.FunctionDef)
    }
    assert stubs.pop("one") in ("x: Union[int, str]", "x: Union[str, int]")
    assert stubs == {
        "three": "a: Dict[str, Tensor], b: List[Tuple[int, Box]], c: Any",
        "defaults": "a: Optional[float]=..., b: int=..., c: Tuple[()]=..., d: int=...",
        "method": "self, x: Optional[Tensor]",
        "klass": "cls, x: bool",
        "__init__": "self, size: int=...",
    }
