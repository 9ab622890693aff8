"""The package uses only lazypatch's public names, and its own are all documented."""

import ast
import pathlib

import pytest

import lazypatch
from lazypatch import mindspeed
from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from lazypatch.mindspeed import Patch
from tests.support import ROOT, two

pytestmark = pytest.mark.forked


def test_built_on_the_public_api():
    used = set()
    for file in pathlib.Path(mindspeed.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                used |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, (ast.Attribute, ast.alias)):
                used.add(ast.unparse(node))
    names = {name.split(".")[1] for name in used if name.startswith("lazypatch.")}
    assert {"group"} <= names <= {*lazypatch.__all__, "mindspeed"}


def test_migration_page_names_everything():
    page = (ROOT / "docs" / "mindspeed.md").read_text()
    table = page.partition("## The native verbs")[2].partition("\n## ")[0]
    names = [*mindspeed.__all__, *dir(manager), *dir(Patch("m.f", two, False))]
    public = {name for name in names if name[0] != "_"} - {manager.__name__}
    assert {name for name in public if name not in table} == set()
