"""A module that executes again is patched again, once."""

import importlib
import importlib.machinery
import importlib.resources
import importlib.util
import sys

import pytest

import lazypatch
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


def test_each_execution_is_patched_once(project):
    project.write({"m.py": M, "u.py": "from m import f"})
    seen = []
    lazypatch.on_import("m", lambda module: seen.append(module.f()))
    patch = lazypatch.around("m:f", plus(10))
    lazypatch.on_import("m", lambda module: seen.append(module.f()))
    import m
    import u

    assert importlib.reload(m).f() == 11
    del sys.modules["m"]
    again = importlib.import_module("m")
    assert (again.f(), u.f(), seen) == (11, 11, [1, 11] * 3)
    patch.undo()
    assert (m.f(), again.f(), u.f()) == (1, 1, 1)
    assert not hasattr(u.f, "__wrapped__")


def test_reloading_the_definition_of_a_reexport(project):
    project.write({"p/__init__.py": "from p.m import f", "p/m.py": M})
    lazypatch.around("p:f", plus(10))
    import p

    assert importlib.reload(p.m).f() == 11
    assert importlib.reload(p).f() == 11


def test_reexport_that_is_patched_after_its_definition_ran_again(project):
    project.write({"p/__init__.py": "from p.m import f", "p/m.py": M})
    lazypatch.replace("p:f", two)
    import p

    importlib.reload(p.m)
    lazypatch.around("p:f", plus(10))
    assert (p.f(), p.m.f(), importlib.reload(p).f(), lazypatch.verify().ok) == (12, 12, 12, True)


def test_reexport_reaches_the_new_definition_while_the_old_module_lives_on(project):
    project.write({"p/__init__.py": "from p.m import f", "p/m.py": M})
    lazypatch.replace("p:f", two)
    import p

    old = sys.modules.pop("p.m")
    new = importlib.import_module("p.m")
    with lazypatch.around("p:f", plus(10)):
        assert (p.f(), old.f(), new.f()) == (12, 12, 12)
    assert (p.f(), old.f(), new.f()) == (2, 2, 2)


def test_undo_gives_a_copy_the_last_original_after_the_definition_is_gone(project):
    project.write({"p/__init__.py": "from p.m import f", "p/m.py": M})
    project.write({"u.py": "from p.m import f as renamed"})
    lazypatch.replace("p:f", two)
    old = importlib.import_module("p.m")
    del sys.modules["p.m"]
    new = importlib.import_module("p.m")
    lazypatch.replace("p:f", lambda: 3, override=True)
    import u

    del sys.modules["p.m"]
    lazypatch.uninstall()
    assert u.renamed is new.f is not old.f


def test_failed_import_then_a_good_one(project):
    project.write({"m.py": M + "\nimport dependency"})
    patch = lazypatch.around("m:f", plus(10))
    with pytest.raises(ModuleNotFoundError):
        import m
    assert patch.state == "pending"
    project.write({"dependency.py": ""})
    import m

    assert m.f() == 11


def test_reloading_the_definition_of_a_reexported_class(project):
    project.write({"p/__init__.py": "from p.m import C", "p/m.py": "class C:\n  " + M})
    lazypatch.around("p:C.f", plus(10))
    import p

    assert (importlib.reload(p.m).C.f(), p.C.f(), lazypatch.verify().ok) == (11, 11, True)
