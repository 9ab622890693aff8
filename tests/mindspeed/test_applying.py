"""When registered patches take effect."""

import importlib
import sys

import pytest

import lazypatch
from lazypatch import PatchError
from tests.mindspeed.support import a_wrapper, apply, b_decorator, register
from tests.support import M, two

pytestmark = pytest.mark.forked


def test_nothing_happens_before_apply(project):
    project.write({"m.py": M})
    register("m.f", two)
    register("gone.g", two, create_dummy=True)
    import m

    assert m.f() == 1
    assert importlib.util.find_spec("gone") is None
    apply()
    assert m.f is two


def test_apply_imports_no_target(project):
    project.write({"p/__init__.py": "", "p/m.py": M})
    register("p.m.f", two)
    register("p.m.g", a_wrapper, create_dummy=True)
    register("p")
    register("gone.g", two, create_dummy=True)
    apply()
    assert not {"p", "p.m"} & set(sys.modules)
    from p.m import f

    assert f is two


def test_registration_after_apply_waits_for_the_next(project):
    project.write({"m.py": M})
    register("m.f", a_wrapper)
    apply()
    register("m.f", b_decorator)
    import m

    assert m.f() == "a(1)"
    apply()
    assert m.f() == "b(a(1))"


def test_second_apply_does_only_what_changed(write):
    write({"m.py": M + "\ndef g(): return 1"})
    seen = []

    def counting_wrapper(function):
        seen.append(function.__name__)
        return a_wrapper(function)

    register("m.f", counting_wrapper)
    register("m.g", counting_wrapper)
    apply()
    import m

    f, natives = m.f, lazypatch.patches()
    apply()
    assert lazypatch.patches() == natives
    register("m.g", b_decorator)
    apply()
    assert (m.f, m.f(), m.g(), seen) == (f, "a(1)", "b(a(1))", ["f", "g"])


def test_apply_from_inside_the_target(project):
    project.write({"m.py": "import adaptor\n" + M, "adaptor.py": ADAPTOR})
    import m

    assert (m.f(), m.added) == (2, 5)


ADAPTOR = """
    from lazypatch.mindspeed import MindSpeedPatchesManager as manager
    manager.register_patch("m.f", lambda: 2)
    manager.register_patch("m.added", 5)
    manager.apply_patches()
"""


def test_reload_is_patched_once(write):
    write({"lib.py": M, "m.py": M + "\nfrom lib import f as impl"})
    for name in ("m.f", "m.impl", "m.added"):
        register(name, a_wrapper)
    apply()
    import m

    importlib.reload(m)
    assert (m.f(), m.impl()) == ("a(1)", "a(1)")
    with pytest.raises(TypeError, match="'NoneType' object is not callable"):
        m.added()


def test_apply_works_again_after_uninstall(write):
    write({"m.py": M})
    register("m.f", a_wrapper)
    apply()
    lazypatch.uninstall()
    import m

    assert m.f() == 1
    apply()
    assert m.f() == "a(1)"


LAZY = {
    "p/__init__.py": """
        import importlib
        __all__ = ["f", "C"]
        def __getattr__(name):
            if name not in __all__:
                raise AttributeError(name)
            return getattr(importlib.import_module("p.impl"), name)
    """,
    "p/impl.py": M + "\nclass C:\n    def method(self): return 1",
}


@pytest.mark.parametrize("first", ["p", "p.impl"])
def test_lazy_package(project, first):
    project.write(LAZY)
    import p

    register("p.f", a_wrapper)
    register("p.C.method", a_wrapper)
    register("p.C.added", two, create_dummy=True)
    register("p.added", two)
    apply()
    assert "p.impl" not in sys.modules
    module = importlib.import_module(first)
    assert (module.f(), module.C().method(), module.C().added()) == ("a(1)", "a(1)", 2)
    assert p.added is two


def test_name_that_a_lazy_class_lacks_is_an_error(project):
    project.write(LAZY)
    register("p.C.typo", two)
    apply()
    with pytest.raises(PatchError, match="no exist typo"):
        importlib.import_module("p").C()


def test_script_can_be_a_target(project):
    program = """
        from lazypatch.mindspeed import apply_patch
        def f(): return 1
        apply_patch("__main__.f", lambda: 2)
        print(f())
    """
    assert project.code(program) == "2\n"
