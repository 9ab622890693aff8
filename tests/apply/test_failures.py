"""A patch that fails gives a clear error, and leaves nothing half done."""

import importlib
import sys

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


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
