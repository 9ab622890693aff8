"""The TorchScript annotation that a series of values gets."""

import ast
import importlib
import inspect
import threading
from collections import OrderedDict, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lazypatch.recipes.type_trace import trace_types

pytestmark = pytest.mark.forked


def annotation_for(values):
    class Holder:
        def take(self, x):
            pass

    with trace_types((Holder, "take")) as trace:
        for value in values:
            Holder().take(value)
    return trace.types((Holder, "take"))["x"]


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


def test_classes_are_named_as_the_targets_module_names_them(m):
    with trace_types("m:kinds") as trace:
        m.kinds(m.Box(), [m.Pair(1, 2)], c=1)
    assert trace.types("m:kinds") == {"a": "Box", "b": "List[Pair]", "c": "int"}


def test_cyclic_and_deep_containers():
    cyclic, deep = [], []
    cyclic += [cyclic] * 100
    for _ in range(5000):
        deep = [deep, deep]
    assert annotation_for([cyclic]) == "List[Any]"
    assert annotation_for([deep]).startswith("List[List[")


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
