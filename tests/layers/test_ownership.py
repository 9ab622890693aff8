"""A patch on a name that the module owns reaches copies; one on a borrowed name does not."""

import functools
import sys

import pytest

import lazypatch
from lazypatch import PatchConflict
from tests.support import M, plus, two

pytestmark = pytest.mark.forked

PACKAGE = {
    "p/__init__.py": "from p.m import f",
    "p/m.py": M,
    "u.py": "from p import f as g",
    "v.py": "from p.m import f",
}


@pytest.mark.parametrize("target", ["p:f", "p.m:f", "p.f", "p.m.f"])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_reexport_and_definition_are_one_target(project, target, is_loaded):
    project.write(PACKAGE)
    if is_loaded:
        import u
        import v
    lazypatch.around(target, plus(10))
    lazypatch.around("p:f", plus(100))
    import p
    import u
    import v

    assert p.f is p.m.f is u.g is v.f
    assert p.f() == 111
    assert lazypatch.verify().findings == ()
    lazypatch.uninstall()
    assert (p.f(), p.m.f(), u.g(), v.f()) == (1, 1, 1, 1)


def test_replacing_a_reexport_and_its_definition_conflicts(project):
    project.write(PACKAGE)
    lazypatch.replace("p.m:f", two)
    lazypatch.replace("p:f", lambda: 3)
    with pytest.raises(PatchConflict):
        import p  # noqa: F401


@pytest.mark.parametrize(("aliases", "elsewhere"), [(None, 1), (False, 1), (True, 11)])
def test_borrowed_name_is_patched_alone(project, aliases, elsewhere):
    project.write({"m.py": M, "borrower.py": "from m import f", "u.py": "from m import f"})
    import u

    lazypatch.around("borrower:f", plus(10), aliases=aliases)
    import borrower

    assert (borrower.f(), u.f(), sys.modules["m"].f()) == (11, elsewhere, elsewhere)


@pytest.mark.parametrize("borrowed_first", [False, True])
def test_borrowed_patch_lies_on_top_of_the_owners(project, borrowed_first):
    project.write({"m.py": M, "borrower.py": "from m import f"})
    import borrower

    steps = [("m:f", plus(10)), ("borrower:f", plus(100))]
    patches = {step[0]: lazypatch.around(*step) for step in steps[:: -1 if borrowed_first else 1]}
    assert borrower.f() == 111
    patches["m:f"].undo()
    assert borrower.f() == 101
    patches["borrower:f"].undo()
    assert borrower.f is sys.modules["m"].f


def test_all_confers_ownership_and_aliases_false_gives_it_up(project):
    project.write(
        {"m.py": M, "api.py": "from m import f\n__all__ = ['f']", "u.py": "from m import f"}
    )
    import api
    import u

    with lazypatch.replace("api:f", two):
        assert u.f is api.f is two
    with lazypatch.replace("m:f", two, aliases=False):
        assert u.f() == 1


def test_object_made_in_the_module_is_owned(project):
    project.write({"m.py": "TABLE = {'a': 1}", "u.py": "from m import TABLE"})
    import u

    with lazypatch.replace("m:TABLE", {"b": 2}):
        assert u.TABLE == {"b": 2}
    assert u.TABLE == {"a": 1}


def test_bound_method_made_in_the_module_is_owned(project):
    source = "class R:\n  def go(self): return 1\n_r = R()\ngo = _r.go"
    project.write({"m.py": source, "u.py": "from m import go"})
    import u

    lazypatch.around("m:go", plus(10))
    assert u.go() == 11


REBINDING = "\ndef swap(other):\n  global f\n  f = other"
PUBLIC = {
    "p/__init__.py": "from p.inner import f\nf.__module__ = 'p'",
    "p/inner/__init__.py": "from p.inner.m import f",
    "u.py": "from p import f as g",
}


@pytest.mark.parametrize("target", ["p.inner.m:f", "p.inner:f", "p:f"])
@pytest.mark.parametrize(
    "definition", [M, "class f(Exception): pass", "if True:\n  " + M, M + REBINDING]
)
def test_module_owns_what_it_defines_under_a_public_modules_name(project, definition, target):
    """pandas and trio set ``__module__`` to the module from which users import."""
    project.write({**PUBLIC, "p/inner/m.py": definition})
    import p
    import u

    original = p.f
    with lazypatch.replace(target, two):
        assert p.f is p.inner.f is p.inner.m.f is u.g is two
    assert p.f is p.inner.f is p.inner.m.f is u.g is original


@pytest.mark.parametrize(
    "source",
    [
        "import m\nf = getattr(m, 'f')",
        "try: from m import f\nexcept ImportError:\n  def f(): pass",
        "from m import f\nclass C:\n  def f(self): pass",
    ],
)
def test_name_that_only_looks_defined_is_borrowed(project, source):
    project.write({"m.py": M, "u.py": source})
    import m
    import u

    lazypatch.replace("u:f", two)
    assert (u.f(), m.f()) == (2, 1)


@pytest.mark.parametrize("decorator", [functools.cache, lambda f: functools.wraps(f)(lambda: f())])
def test_replacement_that_wraps_the_original_reaches_the_originals_module(project, decorator):
    project.write({**PUBLIC, "p/inner/m.py": "def f(n=0): return f(n - 1) if n else 1"})
    import p

    new = decorator(p.f)
    lazypatch.replace("p:f", new)
    assert p.inner.m.f is new and new() == 1
