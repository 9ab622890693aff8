"""The stand-in loader on a target's spec acts as the real one."""

import importlib
import importlib.machinery
import importlib.resources
import importlib.util
import inspect
import pickle
import pkgutil
import runpy
import sys

import pytest

import lazypatch
from tests.support import M, plus

pytestmark = pytest.mark.forked


def test_the_loader_does_not_show(project):
    project.write({"p/__init__.py": M, "p/data.txt": "data", "m.py": M})
    lazypatch.around("p:f", plus(10))
    lazypatch.around("m:f", plus(10))
    spec = importlib.util.find_spec("m")
    assert isinstance(spec.loader, importlib.machinery.SourceFileLoader)
    assert type(pickle.loads(pickle.dumps(spec)).loader) is importlib.machinery.SourceFileLoader
    assert type(runpy.run_module("m")["__loader__"]) is importlib.machinery.SourceFileLoader
    assert pkgutil.get_data("p", "data.txt") == b"data"
    import p

    assert p.f() == 11
    assert type(p.__loader__) is type(p.__spec__.loader) is importlib.machinery.SourceFileLoader
    assert importlib.resources.files("p").joinpath("data.txt").read_text() == "data"
    assert inspect.getsource(p.f).strip() == M


def test_private_copy_made_from_a_found_spec_is_patched(project):
    project.write({"m.py": M})
    lazypatch.around("m:f", plus(10))
    spec = importlib.util.find_spec("m")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert (module.f(), "m" in sys.modules) == (11, False)
