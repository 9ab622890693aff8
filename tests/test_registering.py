"""Registering a patch, and listing the ones that exist."""

import sys

import pytest

import lazypatch
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


def test_registering_imports_nothing(project):
    project.write({"p/__init__.py": "", "p/m.py": M})
    patch = lazypatch.around("p.m:f", plus(10))
    assert ("p" in sys.modules, patch.state) == (False, "pending")
    from p.m import f

    assert (f(), patch.state) == (11, "applied")


def test_fork_while_another_thread_registers(project):
    project.write({"m.py": M, "loaded.py": M})
    output = project.code("""
        import os, threading, warnings, lazypatch, loaded
        warnings.simplefilter("ignore")
        stop = threading.Event()
        def churn():
            while not stop.is_set():
                lazypatch.replace("loaded:f", len).undo()
        thread = threading.Thread(target=churn)
        thread.start()
        statuses = set()
        for _ in range(20):
            if not os.fork():
                lazypatch.replace("m:f", lambda: 7)
                os._exit(__import__("m").f())
            statuses.add(os.waitstatus_to_exitcode(os.wait()[1]))
        stop.set()
        print(statuses)
    """)
    assert output == "{7}\n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("replace('m', 1)", ValueError, "malformed target"),
        ("replace('m:', 1)", ValueError, "malformed target"),
        ("replace('m:a:b', 1)", ValueError, "malformed target"),
        ("replace('m..a', 1)", ValueError, "malformed target"),
        ("replace(len, 1)", TypeError, "a target is a string"),
        ("replace((sys, 'a.b'), 1)", ValueError, "single name"),
        ("replace('m:f', 1, order=1)", TypeError, "no option 'order'"),
        ("replace('m:f', 1, missing='ignore')", ValueError, "missing= takes"),
        ("replace('m:f', 1, aliases='yes')", TypeError, "aliases= takes"),
        ("replace('m:f', 1, when=True)", TypeError, "when= takes"),
        ("replace('m:f', 1, expect=[])", ValueError, "at least one"),
        ("wrap('m:f', 'r:g')", TypeError, r"write ref\('r:g'\)"),
        ("around('m:f', len, order='1')", TypeError, "order= takes"),
        ("on_import('m:f', len)", ValueError, "malformed module"),
        ("on_import('m', len, early=True)", TypeError, "no option 'early'"),
        ("dummy('m', visible_to=[])", ValueError, "at least one"),
        ("dummy('m', version=3)", TypeError, "version= takes"),
        ("ref('m')", ValueError, "malformed ref"),
        ("group('g', on_failure=1)", TypeError, "on_failure= takes"),
        ("install(missing='no')", ValueError, "missing= takes"),
        ("install(3)", TypeError, "a patch set is"),
    ],
)
def test_malformed_call_registers_nothing(project, call, error, message):
    with pytest.raises(error, match=message):
        eval("lazypatch." + call)
    assert lazypatch.patches() == ()


def test_patches_are_listed_by_whole_parts(project):
    first, _, third = (lazypatch.replace(target, 1) for target in ("a.b:f", "a.bc:f", "a.b.c.f"))
    assert lazypatch.patches("a.b") == (first, third)
    assert len(lazypatch.patches("a")) == 3
    assert first.target == "a.b:f"
    assert first.origin.startswith(f"{__file__}:")


def test_verbs_as_decorators_return_the_function(load):
    load(M)
    wrapper = plus(10)
    assert lazypatch.replace("m:f")(two) is two
    assert lazypatch.around("m:f", order=1)(wrapper) is wrapper
    import m

    assert m.f() == 12


def test_types_for_annotations(project):
    program = """
        import lazypatch, typing
        from lazypatch import Finding, Ref, Wrapper
        def uses(wrapper: Wrapper | Ref) -> list[Finding]: ...
        patch = lazypatch.around("gone:f", lazypatch.ref("ours:f"))
        print(type(lazypatch.ref("a:b")) is Ref, type(lazypatch.verify().findings[0]) is Finding)
        print(patch.verb, list(typing.get_type_hints(uses)))
    """
    assert project.code(program) == "True True\naround ['wrapper', 'return']\n"


@pytest.mark.forked
def test_patches_are_found_under_any_spelling(project):
    project.write(
        {
            "p/__init__.py": "from p.core import C",
            "p/core.py": "class C:\n  f = lambda: 1\n  def g(): 1",
        }
    )
    layer, edit = lazypatch.wrap("p:C.f", staticmethod), lazypatch.edit("p.core:C.g", "1", "2")
    cls = __import__("p").C
    for name, patch in (("f", layer), ("g", edit)):
        for target in (f"p:C.{name}", f"p.core.C.{name}", (cls, name)):
            assert lazypatch.patches(target) == (patch,)
