"""Bad input and failing patches: a clear error, and nothing half done."""

import importlib
import sys

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("replace('m', 1)", ValueError, "malformed target"),
        ("replace('m:', 1)", ValueError, "malformed target"),
        ("replace('m:a:b', 1)", ValueError, "malformed target"),
        ("replace('m..a', 1)", ValueError, "malformed target"),
        ("replace(len, 1)", TypeError, "a target is a string"),
        ("replace((sys, 'a.b'), 1)", ValueError, "single name"),
        ("replace('m:f', 1, order=1)", TypeError, "no option 'order'"),
        ("replace('m:f', 1, missing='ignore')", ValueError, "missing= takes"),
        ("replace('m:f', 1, aliases='yes')", TypeError, "aliases= takes"),
        ("replace('m:f', 1, when=True)", TypeError, "when= takes"),
        ("replace('m:f', 1, expect=[])", ValueError, "at least one"),
        ("wrap('m:f', 'r:g')", TypeError, r"write ref\('r:g'\)"),
        ("around('m:f', len, order='1')", TypeError, "order= takes"),
        ("on_import('m:f', len)", ValueError, "malformed module"),
        ("on_import('m', len, early=True)", TypeError, "no option 'early'"),
        ("dummy('m', visible_to=[])", ValueError, "at least one"),
        ("dummy('m', version=3)", TypeError, "version= takes"),
        ("ref('m')", ValueError, "malformed ref"),
        ("group('g', on_failure=1)", TypeError, "on_failure= takes"),
        ("install(missing='no')", ValueError, "missing= takes"),
        ("install(3)", TypeError, "a patch set is"),
    ],
)
def test_malformed_call_registers_nothing(project, call, error, message):
    with pytest.raises(error, match=message):
        eval("lazypatch." + call)
    assert lazypatch.patches() == ()


def test_guards_let_the_errors_through():
    assert issubclass(lazypatch.PatchConflict, PatchError)
    assert not issubclass(PatchError, (ImportError, AttributeError))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("p.training:tain", "no attribute 'tain'; did you mean 'train'"),
        ("p.training:Model.froward", "no attribute 'froward'; did you mean 'forward'"),
        ("p.training.Modle.forward", "no attribute 'Modle'; did you mean 'Model'"),
        ("p.trainign:train", "no submodule 'trainign'; did you mean 'training'"),
        ("p.trainign.train", "no submodule 'trainign'; did you mean 'training'"),
    ],
)
def test_misspelt_target(project, target, message):
    source = "def train(): pass\nclass Model:\n  def forward(self): pass"
    project.write({"p/__init__.py": "", "p/training.py": source})
    patch = lazypatch.replace(target, two, reason="speed")
    for _ in range(2):
        with pytest.raises(PatchError, match=message) as caught:
            importlib.import_module("p.training")
        assert all(part in str(caught.value) for part in (target, patch.origin, "speed"))
    assert (patch.state, "p.training" in sys.modules) == ("failed", False)
    patch.undo()
    importlib.import_module("p.training")
    with pytest.raises(PatchError, match=message):
        lazypatch.replace(target, two)
    assert lazypatch.patches() == ()
    assert lazypatch.replace(target, two, missing="skip").state == "skipped"


def test_failure_leaves_the_other_patches_pending_and_copies_alone(project):
    project.write({"m.py": M + "\ndef g(): pass\nimport u", "u.py": "from m import f"})
    good = lazypatch.around("m:f", plus(10))
    bad = lazypatch.wrap("m:g", lambda function: 1 / 0)
    with pytest.raises(PatchError, match="ZeroDivisionError") as caught:
        import m
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert (good.state, bad.state, sys.modules["u"].f()) == ("pending", "failed", 1)
    bad.undo()
    import m

    assert m.f() == 11


def test_decorator_that_forgets_to_return(project):
    project.write({"m.py": M})
    import m

    with pytest.raises(PatchError, match="`return` missing"):
        lazypatch.wrap("m:f", lambda function: None)
    assert (m.f(), lazypatch.patches()) == (1, ())


def test_replacement_that_breaks_an_older_patch_is_refused(project):
    project.write({"m.py": "class C:\n  def f(self): return 1"})
    import m

    older = lazypatch.around("m:C.f", plus(10))
    with pytest.raises(PatchError, match="no attribute 'f'"):
        lazypatch.replace("m:C", type("Bare", (), {}))
    assert (m.C().f(), older.state, lazypatch.patches()) == (11, "applied", (older,))


def test_failing_callback(project):
    project.write({"m.py": M})
    lazypatch.on_import("m", lambda module: module.nope)
    with pytest.raises(PatchError, match="AttributeError"):
        importlib.import_module("m")


def test_patches_are_listed_by_whole_parts(project):
    first, _, third = (lazypatch.replace(target, 1) for target in ("a.b:f", "a.bc:f", "a.b.c.f"))
    assert lazypatch.patches("a.b") == (first, third)
    assert len(lazypatch.patches("a")) == 3
    assert first.target == "a.b:f"
    assert first.origin.startswith(f"{__file__}:")


def test_front_end_states_the_origin_and_keeps_its_own_error_class(project):
    class FrontEndError(PatchError, RuntimeError):
        def __init__(self):
            super().__init__("refused")

    def refuse():
        raise FrontEndError

    project.write({"m.py": M})
    lazypatch.replace("m:f", two, when=refuse, origin="config.yaml:7")
    for _ in range(2):
        with pytest.raises(FrontEndError, match=r"m:f \(from config.yaml:7\): refused"):
            importlib.import_module("m")
