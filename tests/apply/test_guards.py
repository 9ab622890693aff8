"""``requires``, ``when`` and ``expect`` decide whether a patch applies."""

import importlib
import sys

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, fingerprint, plus, two

pytestmark = pytest.mark.forked


@pytest.mark.parametrize(
    ("requirement", "state"),
    [
        ("some-lib", "applied"),
        ("some_lib>=1.6,<2", "applied"),
        ("some-lib>=2", "skipped"),
        ("some-lib; python_version < '3'", "skipped"),
        ("not-installed", "skipped"),
    ],
)
def test_requires(project, requirement, state):
    metadata = "Name: some-lib\nVersion: 1.8rc1"
    project.write({"m.py": M, "some_lib-1.8rc1.dist-info/METADATA": metadata})
    patch = lazypatch.replace("m:f", two, requires=requirement)
    assert patch.state == "pending"
    assert (importlib.import_module("m").f is two, patch.state) == (state == "applied", state)


def test_malformed_requirement_fails_when_due(project):
    project.write({"m.py": M})
    lazypatch.replace("m:f", two, requires="lib >>= 1")
    with pytest.raises(PatchError, match="is malformed"):
        importlib.import_module("m")


def test_when_is_asked_once_per_execution_and_excuses_a_missing_target(project):
    project.write({"m.py": M})
    answers = [True, False]
    patch = lazypatch.around("m:f", plus(10), when=answers.pop)
    gone = lazypatch.around("m:gone", plus(10), when=lambda: False)
    import m

    assert (m.f(), patch.state, gone.state, answers) == (1, "skipped", "skipped", [True])
    assert (importlib.reload(m).f(), patch.state) == (11, "applied")


def test_expect(project):
    old, new = fingerprint(project, M), fingerprint(project, "def f(): return 5")
    with lazypatch.replace("m:f", two, expect=[old, new]) as patch:
        assert patch.state == "applied"
    with pytest.raises(PatchError, match=f"upstream changed: its fingerprint is now '{new}'"):
        lazypatch.replace("m:f", two, expect=old)


def test_original_and_expect_look_under_a_replaced_class(project):
    expected = fingerprint(project, "class C:\n  " + M, "C.f")
    lazypatch.replace("m:C", type("New", (), {"f": two}))
    lazypatch.around("m:C.f", plus(10), expect=expected)
    assert (sys.modules["m"].C.f(), lazypatch.original("m:C.f")()) == (12, 1)
