"""``on_import`` callbacks."""

import importlib
import importlib.machinery
import importlib.resources
import importlib.util
import os
import threading

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


def test_callback_may_import_in_another_thread(project):
    project.write({"m.py": M, "other.py": M})
    results = []

    @lazypatch.on_import("m")
    def callback(module):
        def work():
            lazypatch.around("other:f", plus(10))
            results.append(__import__("other").f())

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(20)

    __import__("m")
    assert results == [11]


def test_on_import_runs_at_once_for_a_loaded_module(project):
    seen = []
    assert lazypatch.on_import("os", seen.append).state == "applied"
    assert seen == [os]


def test_failing_callback(project):
    project.write({"m.py": M})
    lazypatch.on_import("m", lambda module: module.nope)
    with pytest.raises(PatchError, match="AttributeError"):
        importlib.import_module("m")


def test_callback_owns_its_patches_but_not_those_of_its_imports(project):
    project.write({"m.py": M, "n.py": "import lazypatch; lazypatch.replace('other:f', 1)"})

    def callback(module):
        lazypatch.around((module, "f"), plus(10))
        __import__("n")

    with lazypatch.on_import("m", callback):
        m = importlib.import_module("m")
        assert m.f() == 11
    assert (m.f(), [each.target for each in lazypatch.patches()]) == (1, ["other:f"])


def test_callbacks_patches_fall_with_it_and_with_its_group(project):
    project.write({"m.py": M, "n.py": ""})
    errors = []
    with lazypatch.group("g", on_failure=errors.append) as group:
        lazypatch.on_import("m", lambda module: lazypatch.around((module, "f"), plus(10)))
        lazypatch.replace("n:gone", 1)
    m = importlib.import_module("m")
    assert (m.f(), len(group.patches)) == (11, 3)
    importlib.import_module("n")
    assert (m.f(), len(errors)) == (1, 1)
    with pytest.raises(PatchError, match="ZeroDivisionError"):
        lazypatch.on_import("m", lambda module: (lazypatch.replace((module, "f"), two), 1 / 0))
    assert m.f() == 1


def test_keyed_callback_takes_its_patches_along(project):
    project.write({"m.py": M})
    m = importlib.import_module("m")

    def cell(value, fails=False):
        def callback(module):
            lazypatch.replace((module, "f"), lambda: value)
            for amount in (10, 100):
                lazypatch.around((module, "f"), plus(amount))
            assert not fails

        lazypatch.on_import("m", callback, key="cell")

    cell(2)
    cell(3)
    assert (m.f(), len(lazypatch.patches())) == (113, 4)
    with pytest.raises(PatchError):
        cell(4, fails=True)
    assert (m.f(), len(lazypatch.patches())) == (113, 4)


@pytest.mark.parametrize("loaded", ["mn", "m", ""])
def test_keyed_patch_comes_back_if_its_successors_group_falls(project, loaded):
    project.write({"m.py": M, "n.py": ""})
    for name in loaded:
        __import__(name)
    first = lazypatch.around("m:f", plus(10), key="cell")
    with lazypatch.group("again", on_failure=id):
        lazypatch.around("m:f", plus(20), key="cell")
        lazypatch.replace("n:gone", 1)
    __import__("n")
    assert (__import__("m").f(), first.state) == (11, "applied")
    first.undo()
    assert __import__("m").f() == 1
