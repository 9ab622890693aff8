"""``early=True`` reaches what the target's own body captures."""

import importlib
import py_compile

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


def test_captures_in_the_body(project):
    project.write(
        {
            "m.py": '''
                """The docstring."""
                from __future__ import annotations
                def f(): return 0
                def f(): return 1
                def g(callback=f): return callback()
                REGISTRY = {"f": f}
                SIZE = 4
                AREA = SIZE * SIZE
                class Base:
                    def method(self): return 1
                BOUND = Base().method
                class Old: pass
                class Sub(Old): pass
            '''
        }
    )
    new = type("New", (), {})
    with lazypatch.group("early", early=True):
        lazypatch.around("m:f", plus(10))
        lazypatch.replace("m.SIZE", 5)
        lazypatch.around("m.Base.method", plus(10))
        lazypatch.replace("m:Old", new)
    import m

    assert (m.f(), m.g(), m.REGISTRY["f"](), m.AREA, m.BOUND()) == (11, 11, 11, 25, 11)
    assert (m.Sub.__base__, m.__doc__) == (new, "The docstring.")
    assert not [name for name in vars(m) if "lazypatch" in name]
    assert lazypatch.verify().findings == ()
    assert importlib.reload(m).g() == 11


def test_loaded_sourceless_and_misspelt(project):
    project.write({"loaded.py": M, "source.py": M, "m.py": M})
    py_compile.compile(project.root / "source.py", project.root / "compiled.pyc")
    importlib.invalidate_caches()
    importlib.import_module("loaded")
    with pytest.raises(PatchError, match="already loaded"):
        lazypatch.replace("loaded:f", two, early=True)
    for target, message in (("compiled:f", "source"), ("m:ff", "did you mean 'f'")):
        lazypatch.replace(target, two, early=True)
        with pytest.raises(PatchError, match=message):
            importlib.import_module(target.partition(":")[0])
