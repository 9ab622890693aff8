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
from tests.support import M, plus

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
