"""Saving a trace in MonkeyType's store."""

import ast
import sys

import pytest

from lazypatch.recipes.type_trace import trace_types

pytestmark = pytest.mark.forked


def test_save_without_monkeytype_names_the_extra(m, monkeypatch):
    monkeypatch.setitem(sys.modules, "monkeytype", None)
    with trace_types("m:one") as trace:
        m.one(1)
    with pytest.raises(ImportError, match=r"lazypatch\[monkeytype\]"):
        trace.save(set())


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
