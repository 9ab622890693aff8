"""Starting is light, and imports run one way."""

import ast
import graphlib
from pathlib import Path

import pytest

import lazypatch

PACKAGE = Path(lazypatch.__file__).parent
REGISTER = """
lazypatch.replace("a.b:c", lazypatch.ref("d:e"), requires="a>=1", expect="0", early=True)
lazypatch.wrap("a.b:c", len)
lazypatch.on_import("a", len)
lazypatch.dummy("gone", version="1")
with lazypatch.group("g"):
    lazypatch.around("a.b:c", len)
"""
AT_START = {"_hook", "_patch", "_registry", "_target"}


def loaded_by(project, program):
    """What a program loads beyond a bare interpreter; -S keeps start-up files out."""
    project.write({"patches.py": "import lazypatch" + REGISTER})
    text = (
        f"import os, sys\nsys.path.append({str(PACKAGE.parent)!r})\nbefore = set(sys.modules)\n"
        f"import lazypatch\n{program}\n"
        "print(*set(sys.modules) - before - set(sys.builtin_module_names))"
    )
    return set(project.python("-S", "-c", text).stdout.split())


def test_modules_that_starting_loads(project):
    expected = {"lazypatch", *(f"lazypatch.{name}" for name in AT_START)}
    assert loaded_by(project, "lazypatch.install(); lazypatch.replace('a.b:c', 1)") == expected


@pytest.mark.parametrize(
    "program",
    [
        REGISTER,
        "lazypatch.install('patches.py', children=True)",
        "lazypatch.dummy('gone', visible_to='a')",
        "lazypatch.around('os:getenv', len).undo()",
    ],
)
def test_nothing_foreign_is_loaded(project, program):
    assert {
        name for name in loaded_by(project, program) if not name.startswith("lazypatch")
    } == set()


def imports_of(path, modules):
    """What the module imports when it runs, at the top or inside a function."""
    pending, found = [ast.parse(path.read_bytes())], set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            pending += node.orelse
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in modules else node.module for name in names}
        elif isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        else:
            pending += ast.iter_child_nodes(node)
    return found & modules.keys()


@pytest.fixture(scope="module")
def graph():
    modules = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }
    return {name: imports_of(path, modules) for name, path in modules.items()}


def test_imports_run_one_way(graph):
    order = list(graphlib.TopologicalSorter(graph).static_order())  # raises on a circle
    assert order.index("lazypatch._registry") < order.index("lazypatch")


def test_what_is_built_on_lazypatch_uses_its_public_names(graph):
    clients = [name for name in graph if name.startswith("lazypatch.") and name[10] != "_"]
    assert "lazypatch.pytest_plugin" in clients
    for name in clients:
        assert not [used for used in graph[name] if used.startswith("lazypatch._")], name
