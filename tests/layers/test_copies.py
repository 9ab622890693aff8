"""How far a patch reaches: copies, ownership, and who keeps the original."""

import sys
import types

import pytest

import lazypatch
from lazypatch import PatchConflict, ref
from tests.support import M, plus, two

pytestmark = pytest.mark.forked

PACKAGE = {
    "p/__init__.py": "from p.m import f",
    "p/m.py": M,
    "u.py": "from p import f as g",
    "v.py": "from p.m import f",
}


def test_copies_are_rebound_and_restored(project):
    project.write({"m.py": M, "before.py": "from m import f as g", "after.py": "from m import f"})
    import before
    import m

    original = m.f
    patch = lazypatch.around("m:f", plus(10))
    import after

    assert before.g is after.f is m.f
    assert m.f() == 11
    patch.undo()
    assert before.g is after.f is m.f is original


def test_copy_of_a_replacement_is_restored_and_its_definition_is_not(project):
    project.write({"m.py": M, "r.py": "def g(): return 2", "u.py": "from m import f"})
    patch = lazypatch.replace("m:f", ref("r:g"))
    import u

    assert u.f() == 2
    patch.undo()
    assert (u.f(), sys.modules["r"].g()) == (1, 2)


def test_import_cycle(project):
    project.write({"m.py": M + "\nimport u", "u.py": "from m import f as g"})
    lazypatch.around("m:f", plus(10))
    import m

    assert m.u.g() == 11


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


def test_undone_override_gives_each_copy_what_it_had(project):
    project.write({"m.py": M, "before.py": "from m import f", "after.py": "from m import f"})
    import before

    lazypatch.replace("m:f", two, aliases=False)
    import after

    lazypatch.replace("m:f", lambda: 3, override=True).undo()
    assert (before.f(), after.f()) == (1, 2)


def test_object_made_in_the_module_is_owned(project):
    project.write({"m.py": "TABLE = {'a': 1}", "u.py": "from m import TABLE"})
    import u

    with lazypatch.replace("m:TABLE", {"b": 2}):
        assert u.TABLE == {"b": 2}
    assert u.TABLE == {"a": 1}


def test_bystanders_are_untouched(project):
    project.write(
        {
            "m.py": "import os\nLIMIT = 1\nhook = None\n" + M,
            "u.py": "import os\nLIMIT = 1\nhook = None",
            "angry.py": "def __getattr__(name): raise SystemError(name)",
        }
    )
    import m
    import u

    class Touchy(types.ModuleType):
        def __getattribute__(self, name):
            raise SystemError(name)

    __import__("angry")
    strangers = {"none": None, "number": 3, "touchy": Touchy("touchy")}
    sys.modules.update(strangers)
    for name in ("os", "LIMIT", "hook", "f"):
        lazypatch.replace(f"m:{name}", two, aliases=True)
    is_ok = lazypatch.verify().ok
    for name in (*strangers, "angry"):
        del sys.modules[name]
    assert (m.LIMIT, u.LIMIT, u.hook, u.os.__name__, is_ok) == (two, 1, None, "os", True)


def test_modules_of_the_patch_keep_the_original(project):
    project.write(
        {
            "m.py": M,
            "r.py": "from m import f as _original\ndef g(): return _original() + 1",
            "registrar.py": """
                import lazypatch
                from m import f as _original
                lazypatch.replace("m:f", lazypatch.ref("r:g"))
                lazypatch.around("m:f", lambda wrapped, *_: wrapped() + 10 * _original())
            """,
        }
    )
    __import__("registrar")
    assert sys.modules["m"].f() == 12


def test_path_through_an_alias_of_a_module(project):
    project.write({"p/__init__.py": "from p import state as mpu", "p/state.py": M})
    lazypatch.around("p.mpu.f", plus(10))
    import p.state

    assert p.state.f() == 11


def test_submodule_wins_over_an_attribute_in_the_dotted_spelling(project):
    project.write({"p/__init__.py": "class m:\n  def f(): return 5", "p/m.py": M})
    lazypatch.around("p.m.f", plus(10))
    import p

    assert p.m.f() == 5
    assert __import__("p.m").m.f() == 11


@pytest.mark.parametrize(
    ("holder", "after_undo"),
    [
        ("from m import f as g", 1),
        ("from m import *\ng = f", 1),
        ("import m\ng = m.f", 1),
        ("from middle import f as g", 1),
        ("try:\n  from m import f as g\nexcept ImportError:\n  g = None", 1),
        ("from r import g", 2),
        ("from r import f as g", 2),
        ("import r\ng = r.g", 2),
    ],
)
def test_undo_tells_a_copy_from_another_import_of_the_replacement(project, holder, after_undo):
    files = {"m.py": M, "r.py": "def g(): return 2\nf = g", "middle.py": "from m import f"}
    project.write({**files, "u.py": holder})
    with lazypatch.replace("m:f", ref("r:g")):
        __import__("m")
        import u
    assert (u.g(), sys.modules["r"].f()) == (after_undo, 2)


def test_one_replacement_on_two_targets(project):
    project.write({"m.py": M + "\ndef g(): return 5", "u.py": "from m import f as a, g as b"})
    with lazypatch.replace("m:f", two), lazypatch.replace("m:g", two):
        import u
    assert (u.a(), u.b()) == (1, 5)


def test_undo_spares_the_replacements_own_definition(project):
    project.write({"m.py": M})
    output = project.code("""
        import functools, lazypatch, m
        @lazypatch.replace("m:f")
        @functools.wraps(m.f)
        def fast(): return 2
        lazypatch.uninstall()
        print(m.f(), fast())
    """)
    assert output == "1 2\n"


@pytest.mark.parametrize("disguise", ["functools.lru_cache(g)", "functools.partial(g)"])
def test_module_of_a_decorated_replacement_keeps_the_original(project, disguise):
    source = f"import functools\nfrom m import f\ndef g(): return f() + 1\nnew = {disguise}"
    project.write({"m.py": M, "r.py": source})
    lazypatch.replace("m:f", __import__("r").new)
    assert sys.modules["m"].f() == 2


def test_bound_method_made_in_the_module_is_owned(project):
    source = "class R:\n  def go(self): return 1\n_r = R()\ngo = _r.go"
    project.write({"m.py": source, "u.py": "from m import go"})
    import u

    lazypatch.around("m:go", plus(10))
    assert u.go() == 11


def test_reading_the_source_repeats_none_of_its_warnings(project, recwarn):
    project.write({"m.py": 'TABLE = {"\\d": 1}', "u.py": "from m import TABLE"})
    import u

    recwarn.clear()
    lazypatch.replace("m:TABLE", {})
    assert (u.TABLE, list(recwarn)) == ({}, [])
