"""Lazy modules and names stay lazy, and are patched on first use."""

import importlib
import importlib.util
import sys
import threading

import pytest

import lazypatch
from lazypatch import PatchError, ref
from tests.support import M, plus

pytestmark = pytest.mark.forked
needs_lazy_imports = pytest.mark.skipif(sys.version_info < (3, 15), reason="new in Python 3.15")

GETTERS = {
    "plain": """
        def __getattr__(name):
            if name == "f":
                from p.impl import f
                return f
            raise AttributeError(name)
    """,
    "caching": """
        import importlib
        _HOMES = {"f": "p.impl"}
        def __getattr__(name):
            if name not in _HOMES:
                raise AttributeError(name)
            globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
            return globals()[name]
    """,
    "table": """
        _CACHE = {}
        def __getattr__(name):
            if name != "f":
                raise AttributeError(name)
            if name not in _CACHE:
                _CACHE[name] = __import__("p.impl").impl.f
            return _CACHE[name]
    """,
    "class": """
        import importlib, sys, types
        class Lazy(types.ModuleType):
            def __getattr__(self, name):
                if name not in self.__all__:
                    raise AttributeError(name)
                setattr(self, name, getattr(importlib.import_module("p.impl"), name))
                return getattr(self, name)
        lazy = sys.modules[__name__] = Lazy(__name__)
        lazy.__path__, lazy.__spec__, lazy.__all__ = __path__, __spec__, ["f"]
    """,
}


@pytest.fixture(params=GETTERS)
def lazy_package(request, project):
    project.write({"p/__init__.py": GETTERS[request.param], "p/impl.py": M})


@pytest.mark.parametrize("first", ["p", "p.impl"])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_lazy_name_is_patched_however_it_is_reached(lazy_package, first, is_loaded):
    if is_loaded:
        import p
    patch = lazypatch.around("p:f", plus(10))
    import p

    assert ("p.impl" in sys.modules, patch.state) == (False, "pending")
    assert [finding.kind for finding in lazypatch.verify().findings] == ["pending"]
    assert importlib.import_module(first).f() == 11
    assert (p.f(), p.f(), p.impl.f(), patch.state) == (11, 11, 11, "applied")
    assert lazypatch.verify().ok
    patch.undo()
    assert (p.f(), p.impl.f()) == (1, 1)


@pytest.mark.parametrize("first", ["p", "p.impl", "r"])
def test_ref_that_needs_the_lazy_name(project, lazy_package, first):
    project.write({"r.py": "from p import f as _f\ndef f(): return _f() + 1"})
    lazypatch.replace("p:f", ref("r:f"))
    assert importlib.import_module(first).f() == 2
    assert (sys.modules["p"].f(), sys.modules["p.impl"].f()) == (2, 2)


def test_misspelt_name_in_a_lazy_package_fails_at_once(lazy_package):
    lazypatch.around("p:ff", plus(10))
    with pytest.raises(PatchError, match="no attribute 'ff'"):
        importlib.import_module("p")


def test_failed_lazy_patch_fails_each_use(lazy_package):
    patch = lazypatch.wrap("p:f", lambda function: None)
    import p

    for _ in range(2):
        with pytest.raises(PatchError, match="returned None"):
            p.f()
    patch.undo()
    assert p.f() == 1


def test_undoing_a_pending_lazy_patch_leaves_no_trace(lazy_package):
    import p

    before = dict(vars(p))
    lazypatch.around("p:f", plus(10)).undo()
    assert vars(p) == before


def sleeping(name):
    spec = importlib.util.find_spec(name)
    spec.loader = importlib.util.LazyLoader(spec.loader)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("registers_first", [False, True])
def test_lazy_loader(project, registers_first):
    project.write({"m.py": "import witness\n" + M, "witness.py": "", "other.py": M})
    if registers_first:
        lazypatch.around("m:f", plus(10))
    m = sleeping("m")
    if not registers_first:
        lazypatch.around("m:f", plus(10))
    __import__("other")
    lazypatch.around("other:f", plus(10))
    assert lazypatch.verify().ok
    assert "witness" not in sys.modules
    assert m.f() == 11


@needs_lazy_imports
@pytest.mark.parametrize("use", ["p.f()", "p.call()"])
def test_lazy_import_statement(project, use):
    project.write(
        {"p/__init__.py": "lazy from p.impl import f\ndef call(): return f()", "p/impl.py": M}
    )
    lazypatch.around("p:f", plus(10))
    import p

    assert "p.impl" not in sys.modules
    assert (eval(use), p.f(), p.call(), p.impl.f()) == (11, 11, 11, 11)


@needs_lazy_imports
def test_all_imports_lazy(project):
    project.write(
        {
            "m.py": "print('running m')\n" + M,
            "patches.py": """
                import lazypatch
                lazypatch.around("m:f", lambda wrapped, *_: wrapped() + 10)
                lazypatch.dummy("gone", visible_to="user")
            """,
            "user.py": "import gone\ndef name(): return gone.__name__",
            "main.py": "from m import f\nimport user\nprint('start')\nprint(f(), user.name())",
        }
    )
    result = project.python(
        "-X", "lazy_imports=all", "-m", "lazypatch", "--strict", "-p", "patches", "main.py"
    )
    assert result.stdout == "start\nrunning m\n11 gone\n"


@pytest.mark.parametrize("first", ["f", "g"])
def test_getter_that_fills_in_all_names_once(project, first):
    source = """
        _loaded = False
        def __getattr__(name):
            global _loaded
            if not _loaded:
                _loaded = True
                import p.impl
                globals().update(vars(p.impl), __name__="p")
            if name not in globals():
                raise AttributeError(name)
            return globals()[name]
    """
    project.write({"p/__init__.py": source, "p/impl.py": M + "\ng = None"})
    patch = lazypatch.around("p:f", plus(10))
    import p

    getattr(p, first)
    assert p.f() == 11
    patch.undo()
    assert p.f() == 1


def test_getter_that_lists_no_names_is_not_asked(project):
    project.write(
        {"m.py": "asked = []\ndef __getattr__(name):\n  asked.append(name)\n  return lambda: 0"}
    )
    lazypatch.around("m:f", plus(10))
    m = importlib.import_module("m")
    assert "f" not in m.asked
    assert m.f() == 10


def test_namesake_in_another_submodule_wakes_nothing(project):
    project.write({"p/__init__.py": GETTERS["plain"], "p/impl.py": M, "p/util.py": M})
    lazypatch.around("p:f", plus(10))
    import p.util

    assert ("p.impl" in sys.modules, p.util.f(), p.f()) == (False, 1, 11)


def test_other_threads_do_not_get_the_name_unpatched(lazy_package):
    seen = []

    def decorator(function):
        if not seen:
            seen.append(None)
            thread = threading.Thread(target=lambda: seen.append(sys.modules["p"].f()))
            thread.start()
            thread.join(20)
        return lambda: function() + 10

    lazypatch.wrap("p:f", decorator)
    assert (importlib.import_module("p").f(), seen) == (11, [None, 11])


def test_borrowed_lazy_name_follows_its_owners_patches(project):
    getter = "def __getattr__(name):\n  if name != 'f': raise AttributeError\n  return n.f"
    project.write({"n.py": M, "m.py": "import n\n" + getter})
    owners = lazypatch.replace("n:f", lambda: 2)
    lazypatch.around("m:f", plus(10))
    import m

    assert m.f() == 12
    owners.undo()
    assert m.f() == 11


@needs_lazy_imports
def test_lazy_import_under_another_name_reached_at_its_source(project):
    project.write({"p/__init__.py": "lazy from p.impl import f as g", "p/impl.py": M})
    lazypatch.around("p:g", plus(10))
    assert importlib.import_module("p.impl").f() == 11
