"""Targets in modules that are not plain source files, or that replace themselves."""

import importlib
import importlib.machinery
import importlib.resources
import importlib.util
import sys
import zipfile

import pytest

import lazypatch
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


@pytest.mark.parametrize(
    "shift",
    [
        "__name__ = 'other'",
        "import sys, types\nsys.modules[__name__] = types.SimpleNamespace(f=f)",
        "import sys, types\nnew = sys.modules[__name__] = types.ModuleType('x')\nnew.f = f",
        "import sys\nclass C:\n  def f(self): return 1\nsys.modules[__name__] = C()",
    ],
)
def test_shape_shifting_module(project, shift):
    project.write({"m.py": f"{M}\n{shift}"})
    lazypatch.around("m:f", plus(10))
    import m

    assert m.f() == 11
    assert lazypatch.verify().ok


def test_namespace_package(project):
    project.write({"space/m.py": M, "more/space/late.py": M})
    lazypatch.replace("space:added", two, missing="add")
    lazypatch.around("space.m:f", plus(10))
    late = lazypatch.around("space.late:f", plus(10))
    import space.m

    assert (space.added, space.m.f(), late.state) == (two, 11, "pending")
    assert type(space.__spec__) is importlib.machinery.ModuleSpec
    sys.path.append(str(project.root / "more"))
    assert importlib.import_module("space.late").f() == 11


@pytest.mark.parametrize("early", [False, True])
def test_zip(project, early):
    with zipfile.ZipFile(project.root / "a.zip", "w") as archive:
        archive.writestr("m.py", M + "\nRESULT = f()")
    sys.path.append(str(project.root / "a.zip"))
    lazypatch.around("m:f", plus(10), early=early)
    import m

    assert (m.f(), m.RESULT) == (11, 11 if early else 1)


@pytest.mark.parametrize(
    "target",
    [
        "_csv:reader",  # an extension
        "_symtable:symtable",  # built in
        "__hello__:initialized",  # frozen
        "_ast:AST.missing",
        "difflib:get_close_matches",  # the rest are used by lazypatch itself
        "pkgutil:iter_modules",
        "hashlib:new",
        "wrapt:decorator",
        "functools:reduce",
    ],
)
def test_kinds_of_module(project, target):
    module, name = target.split(":")
    output = project.code(f"""
        import lazypatch
        patch = lazypatch.replace({target!r}, 42, missing="skip", aliases=False)
        import {module}
        print(patch.state, getattr({module}, {name!r}, None))
    """)
    assert output.splitlines()[-1] == ("skipped None" if "." in name else "applied 42")
