"""The code has the shape that docs/architecture.md describes, and starting is light."""

import ast
import dis
import graphlib
import inspect
import re
import sys
from functools import cache
from pathlib import Path

import pytest

import lazypatch

PACKAGE = Path(lazypatch.__file__).parent
PAGE = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text(encoding="utf-8")
# The first cell of each row of the layout, from the top down.
ROWS = re.findall(r"^\| (\W*`.*?) \|", PAGE.split("## Layout")[1].split("\n## ")[0], re.MULTILINE)
ROW_OF = {part: row for row, cell in enumerate(ROWS) for part in re.findall(r"`(\w+)/?`", cell)}
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
REGISTER = """
lazypatch.replace("a.b:c", lazypatch.ref("d:e"), requires="a>=1", expect="0", early=True)
lazypatch.wrap("a.b:c", len)
lazypatch.on_import("a", len)
lazypatch.dummy("gone", version="1")
with lazypatch.group("g"):
    lazypatch.around("a.b:c", len)
"""
AT_START = {"_patch", "_registry", "_target"}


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
    assert set(re.findall(r"\*\*`(\w+)`\*\*", " ".join(ROWS))) == {"__init__", *AT_START}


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


def test_process_without_an_edit_loads_none_of_their_code(project):
    program = "lazypatch.install('patches.py'); lazypatch.around('os:getenv', len).undo()"
    loaded = loaded_by(project, program + "; lazypatch.verify()")
    assert "lazypatch._report" in loaded
    assert not [name for name in loaded if re.search(r"diff|edit|hunks|_effects\.text", name)]


def imports_of(tree):
    """The modules of lazypatch that this one imports anywhere, even for type annotations only."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would not be counted"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in FILES else node.module for name in names}
        elif isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
    return found & FILES.keys()


@cache
def trees():
    """They take 60 MB. If they were made at collection, each fork would have to copy that."""
    return {name: ast.parse(path.read_bytes()) for name, path in FILES.items()}


@cache
def imports():
    # Code that is pickled by value imports its own module where it arrives.
    found = {name: imports_of(tree) - {name} for name, tree in trees().items()}
    found["lazypatch._registry"] -= {"lazypatch._effects", "lazypatch._group"}  # as the page says
    return found


def part_of(module):
    """Its name in the layout: that of its package, or its own if it lies at the top."""
    return [*module.split("."), "__init__"][1]


def row_of(module):
    return ROW_OF[part_of(module)]


def test_layout_lists_every_part():
    assert set(map(part_of, FILES)) == ROW_OF.keys()


def test_imports_run_one_way():
    graphlib.TopologicalSorter(imports()).prepare()  # raises on a circle
    upwards = [
        (name, used)
        for name in imports()
        for used in imports()[name]
        if row_of(used) < row_of(name)
    ]
    assert upwards == []


def test_imports_for_annotations_are_counted():
    assert "lazypatch._errors" in imports()["lazypatch._registry"]


def test_what_is_built_on_lazypatch_uses_its_public_names():
    clients = [name for name in imports() if name.startswith("lazypatch.") and name[10] != "_"]
    clients.remove("lazypatch.pytest_plugin")  # it starts a job, as the command does
    clients.remove("lazypatch.dask")  # and this carries one on
    assert "lazypatch.mindspeed" in clients
    for name in clients:
        assert not [used for used in imports()[name] if used.startswith("lazypatch._")], name


def test_files_that_the_page_names_exist():
    files = set(re.findall(r"`(_[\w/]+\.py)`", PAGE))
    assert "_engine/turn.py" in files
    assert [file for file in files if not (PACKAGE / file).exists()] == []


def private_nodes(kind):
    for name, tree in trees().items():
        if row_of(name) > 0:
            yield from ((name, node) for node in ast.walk(tree) if isinstance(node, kind))


def test_text_layer_knows_no_patch():
    own = [name for name in imports() if part_of(name) == "_text"]
    used = {part_of(each) for name in own for each in imports()[name]}
    assert used == {"_text", "_errors", "_hints", "_raw"}


@pytest.mark.parametrize(("part", "writer"), [("Spec", "_patch"), ("Status", "_engine.lifecycle")])
def test_each_part_of_a_record_has_one_writer(part, writer):
    cls = getattr(lazypatch._registry, part)
    fields = {*vars(cls), *cls.__annotations__}
    writers = {
        name
        for name, node in private_nodes(ast.Attribute)
        if isinstance(node.ctx, ast.Store) and node.attr in fields
        if ast.unparse(node.value).endswith(("record", "other", "each"))
    }
    assert writers == {f"lazypatch.{writer}"}


@pytest.mark.parametrize("step", [r"\.settle\(", r"\.when\(", r"\.expect\b", r"\.unmet\("])
def test_only_the_turn_decides_on_a_patch(step):
    users = [name for name, tree in trees().items() if re.search(step, ast.unparse(tree))]
    assert users == ["lazypatch._engine.turn"]


def test_no_code_outside_a_kind_asks_which_kind_it_has():
    kinds = r"\b(Value|Replace|Wrap|Around|Text|DiffPart|Callback|Pattern|Dummy|Redirect|\w+Slot)\b"
    asking = rf"^(isinstance\(|type\(.*\) is ).*{kinds}|\.verb(\.name)? (==|is|in) |slot\.kind"
    found = {
        (name, kind[2])
        for name, node in private_nodes((ast.Compare, ast.Call))
        if (kind := re.search(asking, ast.unparse(node)))
    }
    homes = {"Text": "text", "DiffPart": "text", "Dummy": "dummy", "Around": "value"}
    assert {kind for _, kind in found} == homes.keys()
    assert all(name.startswith(f"lazypatch._effects.{homes[kind]}") for name, kind in found)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs exception tables")
def test_no_loop_under_the_lock_has_a_jump_that_escapes_it():
    """Some Pythons leave the jump after a loop's last `if` out of the enclosing `with`.

    Ctrl-C strikes at such jumps, and the lock would stay held. A generator expression is safe.
    """
    escapes = set()
    for name, tree in trees().items():
        blocks = [node for node in ast.walk(tree) if isinstance(node, ast.With)]
        blocks = [node for node in blocks if ast.unparse(node.items[0]) == "lock"]
        for code in (codes := [compile(tree, name, "exec")]):
            codes += filter(inspect.iscode, code.co_consts)
            lines = {
                line
                for node in blocks
                if node.lineno > code.co_firstlineno
                for line in range(node.lineno + 1, node.end_lineno + 1)
            }
            lines -= {e.lineno for n in blocks for e in ast.walk(n) if isinstance(e, ast.Continue)}
            steps = dis.Bytecode(code)
            escapes |= {
                f"{name}:{step.positions.lineno}"
                for step in steps
                if step.opname == "JUMP_BACKWARD" and step.positions.lineno in lines
                if not any(each.start <= step.offset < each.end for each in steps.exception_entries)
            }
    assert not escapes, " ".join(sorted(escapes))
