"""A value that goes on working after undo is named in a warning."""

import importlib
import warnings
from unittest import mock

import pytest

import lazypatch
from tests.support import M, plus, tag, two

pytestmark = pytest.mark.forked


class Fake:
    pass


def said_at_undo(patch):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        with patch:
            importlib.import_module("user")
    return "".join(str(each.message) for each in said)


@pytest.mark.parametrize(
    ("verb", "name", "payload", "user", "word"),
    [
        ("replace", "f", two, "from m import f\nclass C: act = staticmethod(f)", "user.C.act"),
        ("replace", "f", two, "import m\nTABLE = {'k': m.f}", "user.TABLE['k']"),
        ("wrap", "f", tag("a"), "from m import f\ndef g(h=f): pass", "user.g"),
        ("replace", "C", Fake, "import m\nclass Sub(m.C): pass", "user.Sub"),
        ("replace", "C", Fake, "import m\nONE = m.C()", "user.ONE"),
        ("replace", "N", 2, "from m import N\ndef g(n=N): pass", "user.py:2"),
        ("replace", "f", two, "from m import f\ndef g(): return f()", None),
        ("replace", "N", 2, "from m import N\ndef g(): return N", None),
        ("replace", "f", two, "import m\nfrom tests.support import two\nALL = [two]", None),
        ("replace", "f", abs, "ALL = [abs]", None),
        ("around", "f", plus(1), "from m import f\nALL = [f]", None),
    ],
)
def test_module_that_first_ran_under_the_patch(project, verb, name, payload, user, word):
    project.write({"m.py": f"{M}\nclass C: pass\nN = 1", "user.py": user})
    said = said_at_undo(getattr(lazypatch, verb)(f"m:{name}", payload))
    assert word in said if word else said == ""


def test_undo_under_mock_patch(project):
    project.write({"m.py": M})
    m = importlib.import_module("m")
    patch = lazypatch.replace("m:f", two)
    with mock.patch("m.f"), pytest.warns(RuntimeWarning, match="is going to put it back"):
        patch.undo()
    patch = lazypatch.replace("m:f", len)
    m.f = abs
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        patch.undo()
    assert m.f is abs
