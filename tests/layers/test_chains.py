"""Second names, chains of re-exports, and names that a patch has added."""

import importlib
import sys

import pytest

import lazypatch
from tests.support import M, plus, spy, tag, two

pytestmark = pytest.mark.forked
CHAIN = {"p/__init__.py": "from p.api import f", "p/api.py": "from p.core import f", "p/core.py": M}
ALIASES = pytest.mark.parametrize("aliases", [None, True])
EITHER_ORDER = pytest.mark.parametrize("step", [1, -1])


@ALIASES
@EITHER_ORDER
@pytest.mark.parametrize("copy", ["from m import f, g", "from m import *"])
def test_two_names_of_one_function(project, copy, step, aliases):
    project.write({"m.py": M + "\ng = f", "u.py": copy})
    import m
    import u

    original = m.f
    patches = [lazypatch.wrap(f"m:{name}", tag(name), aliases=aliases) for name in "fg"]
    assert (m.f(), m.g(), u.f(), u.g()) == ("f(1)", "g(1)", "f(1)", "g(1)")
    for patch in patches[::step]:
        patch.undo()
    assert m.f is m.g is u.f is u.g is original


@EITHER_ORDER
@pytest.mark.parametrize("has_own_patch", [False, True])
@pytest.mark.parametrize(
    "renaming",
    ["from u import f as first\nimport m\nsecond = m.g", "from m import *\nfirst = f\nsecond = g"],
)
def test_renamed_copy_follows_the_name_that_it_imports(project, renaming, step, has_own_patch):
    project.write({"m.py": M + "\ng = f", "u.py": "from m import f", "v.py": renaming})
    import v

    own = "own({})" if has_own_patch else "{}"
    for name in ("first", "second") * has_own_patch:
        lazypatch.wrap(f"v:{name}", tag("own"))
    expected = {"f": 1, "g": 1}
    for name in "fg"[::step]:
        lazypatch.wrap(f"m:{name}", tag(name))
        expected[name] = f"{name}(1)"
        assert [str(v.first()), str(v.second())] == list(map(own.format, expected.values()))


@pytest.mark.parametrize("is_imported_first", [False, True])
@pytest.mark.parametrize("has_own_patch", [False, True])
@pytest.mark.parametrize("name", "fg")
@pytest.mark.parametrize(
    "swap",
    [
        "from m import f as g, g as f",
        "import m\nf = m.g\ng = m.f",
        "from u import *",
        "from u import *\nfrom stat import *",
    ],
)
def test_copy_that_has_the_other_of_two_names(
    project, swap, name, has_own_patch, is_imported_first
):
    """As a shim's ``from lib import new as old`` does, where lib also has ``old = new``."""
    project.write({"m.py": M + "\ng = f", "u.py": "from m import f as g, g as f", "v.py": swap})
    if is_imported_first:
        importlib.import_module("v")
    for each in "fg" * has_own_patch:
        lazypatch.wrap(f"v:{each}", tag("own"), aliases=False)
    patch = lazypatch.wrap(f"m:{name}", tag("patch"))
    import v

    own = "own({})" if has_own_patch else "{}"
    copy, other = ("g", "f") if name == "f" else ("f", "g")
    seen = [str(getattr(v, each)()) for each in (copy, other)]
    assert seen == [own.format("patch(1)"), own.format(1)]
    patch.undo()
    assert str(v.f()) == str(v.g()) == own.format(1)


BRANCHES = {
    "try:": "f",
    "try:\n  import json\n  HAS_F = True": "f",
    "try:\n  import absent": "g",
    "try:\n  from m import absent": "g",
    "import m\ntry:\n  probe = m.f": "f",
    "import m\nif hasattr(m, 'f'):": "f",
    "import m\nif hasattr(m, 'absent'):": "g",
    "if True:": "f",
    "NEW = 1\nif NEW:": "f",
    "try:\n  import absent\nexcept ImportError:\n  absent = None\nif absent is not None:": "g",
    "OLD = True\nif not OLD or 0:": "g",
    "MODE = ''\nif (MODE or 'new') == 'new':": "f",
    "import typing\nif typing.TYPE_CHECKING:": "g",
    "import sys\nif sys.version_info >= (3, 8) and sys.platform != 'dos':": "f",
    "import sys\nif (2, 0) <= sys.version_info[:2] < (3, 0):": "g",
}


def shim(head, copy):
    other = "else:" if "if " in head else "except ImportError:"
    return f"{head}\n  from m import f as {copy}\n{other}\n  from m import g as {copy}"


@pytest.mark.parametrize("name", "fg")
def test_copy_follows_the_branch_that_has_run(project, name):
    texts = {shim(head, copy): (copy, BRANCHES[head]) for head in BRANCHES for copy in "fgx"}
    texts["from m import f\nfrom m import g as f"] = "f", "g"
    project.write({f"u{number}.py": text for number, text in enumerate(texts)})
    project.write({"m.py": M + "\ng = f", "v.py": "from u0 import f as x"})
    users = {text: importlib.import_module(f"u{number}") for number, text in enumerate(texts)}
    import v

    lazypatch.replace(f"m:{name}", two)
    patched = {text for text, (copy, _) in texts.items() if getattr(users[text], copy) is two}
    assert patched == {text for text, (_, imported) in texts.items() if imported == name}
    assert (v.x is two) == (name == "f")


@pytest.mark.parametrize("name", "fg")
@pytest.mark.parametrize(
    "user", [shim("if bool(1):", "f"), shim("first = True\nif first:", "f") + "\nfirst = False"]
)
def test_copy_that_may_be_of_either_name_goes_by_its_own(project, user, name):
    project.write({"m.py": M + "\ng = f", "u.py": user})
    import u

    lazypatch.replace(f"m:{name}", two)
    assert u.f() == (2 if name == "f" else 1)


@pytest.mark.parametrize("name", "fg")
@pytest.mark.parametrize(
    "user",
    [
        "if {ran}:\n  from m import f as third\nelse:\n  from m import g as third",
        "if bool({ran}):\n  from m import f as third\nelse:\n  from m import g as third",
        "try:\n  assert {ran}\n  from m import f as third\nexcept:\n  from m import g as third",
    ],
)
def test_copy_whose_text_leaves_a_choice_is_not_missed(project, user, name):
    project.write({"m.py": M + "\ng = f", "u.py": user.format(ran=name == "f")})
    import u

    lazypatch.replace(f"m:{name}", two)
    assert u.third is two


@pytest.mark.parametrize("definition", ["f = {}", "class K: pass\nf = K()"])
@pytest.mark.parametrize("target", ["p.core:f", "p.core:g", "p:f", "p:g"])
def test_second_name_of_an_instance_has_its_copies(project, definition, target):
    package, user = "from p.core import *\n__all__ = ['f', 'g']", "from p import f, g"
    project.write({"p/__init__.py": package, "p/core.py": definition + "\ng = f", "u.py": user})
    import p.core
    import u

    lazypatch.replace(target, two)
    patched = [name for each in (p.core, p, u) for name in "fg" if getattr(each, name) is two]
    assert patched == [target[-1]] * 3


def test_re_exported_instance_is_replaced_where_its_class_reads_it(project):
    core = "class K:\n  def other(self): return default\ndefault = K()"
    package = "from p.core import *\n__all__ = ['default']"
    project.write({"p/__init__.py": package, "p/core.py": core})
    import p.core

    old, new = p.default, p.core.K()
    with lazypatch.replace("p:default", new):
        assert p.default is new.other() is new
    assert p.default is p.core.default is old


@pytest.mark.parametrize(
    "user",
    [
        "is_first = True\nif is_first:\n  from m import g as f\n  is_first = False",
        "try:\n  from m import g as f\n  import absent\nexcept ImportError:\n  pass",
    ],
)
def test_copy_from_a_branch_that_would_not_run_through_now(project, user):
    project.write({"m.py": M + "\ng = f", "u.py": user})
    import u

    lazypatch.replace("m:g", two)
    assert u.f is two


def test_patch_on_a_copy_with_the_other_name_reaches_the_copies_of_that(project):
    files = {"u.py": "from m import f as g", "v.py": "from u import g", "w.py": "from m import g"}
    project.write({"m.py": M + "\ng = f", **files})
    import v
    import w

    lazypatch.replace("u:g", two, aliases=True)
    assert (v.g(), w.g()) == (2, 1)


def test_patch_by_name_does_not_tie_the_second_name_to_the_first(project):
    project.write({"m.py": M + "\ng = f", "u.py": "from m import f as g"})
    import m
    import u

    lazypatch.wrap("m:f", tag("early"))
    lazypatch.wrap("u:g", tag("name"), aliases="name")
    lazypatch.wrap("m:f", tag("late"))
    assert (m.f(), u.g()) == ("late(early(1))", "name(late(early(1)))")
    assert "late" not in str(m.g())


@pytest.mark.parametrize("definition", [M, "class f(int): pass"])
@pytest.mark.parametrize("name", ["f", "third"])
def test_patch_on_a_re_export_of_the_second_name(project, definition, name):
    core, package = definition + "\ng = f", f"from p.core import g as {name}"
    project.write({"p/core.py": core, "p/__init__.py": package, "u.py": "from p.core import *"})
    import p
    import u

    original = u.f
    lazypatch.replace(f"p:{name}", two)
    assert getattr(p, name) is p.core.g is u.g is two
    assert p.core.f is u.f is original


def test_reload_in_a_group_keeps_two_names_apart(project):
    project.write({"m.py": M + "\ng = f", "u.py": "from m import f, g"})
    import m
    import u

    with lazypatch.group("with a reload"):
        lazypatch.replace("m:g", two)
        importlib.reload(m)
    assert (m.f(), m.g(), u.f(), u.g()) == (1, 2, 1, 2)


@EITHER_ORDER
def test_one_fake_on_both_names_in_ssl(step):
    import ssl

    original = ssl.create_default_context
    names = ["create_default_context", "_create_default_https_context"]
    for patch in [lazypatch.replace(f"ssl:{name}", two) for name in names][::step]:
        patch.undo()
    assert ssl.create_default_context is ssl._create_default_https_context is original


def test_second_name_that_was_bound_after_an_early_patch(project):
    project.write({"m.py": M + "\ng = f"})
    first = lazypatch.wrap("m:f", tag("f"), early=True)
    lazypatch.wrap("m:g", tag("g"))
    import m

    assert (m.f(), m.g()) == ("f(1)", "g(f(1))")
    first.undo()
    assert (m.f(), m.g()) == (1, "g(1)")


@EITHER_ORDER
@pytest.mark.parametrize("is_loaded", [False, True])
def test_wrapper_below_a_replaced_middle_name(project, is_loaded, step):
    project.write(CHAIN)
    middle = lazypatch.replace("p.api:f", two)
    if is_loaded:
        import p
    outer = lazypatch.around("p:f", plus(10))
    import p

    assert (p.core.f(), p.api.f(), p.f(), lazypatch.verify().ok) == (11, 2, 12, True)
    first, second = (middle, outer)[::step]
    first.undo()
    assert p.f() == (11 if first is middle else 2)
    second.undo()
    assert p.f is p.api.f is p.core.f and p.f() == 1


def test_decorator_runs_once_for_a_reexport_and_not_on_undo(project):
    project.write(CHAIN)
    calls = []
    with lazypatch.wrap("p:f", lambda function: calls.append(function) or two):
        import p
    assert calls == [p.f]


def test_copy_of_a_module_that_has_gone(project):
    project.write({"m.py": M, "borrower.py": "from m import f", "u.py": "from borrower import f"})
    owners, borrowers = lazypatch.around("m:f", plus(10)), lazypatch.around("borrower:f", plus(100))
    import u

    del sys.modules["borrower"]
    importlib.import_module("borrower")
    owners.undo()
    assert u.f() == 101
    borrowers.undo()
    assert u.f is sys.modules["m"].f


@pytest.mark.parametrize(("target", "missing"), [("m", "add"), ("gone", "dummy")])
def test_copies_of_an_added_name_follow_when_it_is_added_again(project, target, missing):
    project.write({"m.py": M, "u.py": f"from {target} import new as mine"})
    with lazypatch.replace(f"{target}:new", two, missing=missing):
        import u
    lazypatch.replace(f"{target}:new", lambda: 3, missing=missing)
    lazypatch.around(f"{target}:new", plus(10))
    importlib.import_module(target)
    assert u.mine() == 13


def test_by_name_reaches_the_registrar_and_undo_clears_an_added_name(project):
    program = """
        import lazypatch
        from m import f, f as old
        lazypatch.replace("m:f", lambda: 2, aliases="name")
        with lazypatch.replace("m:new", len, missing="add", aliases="name"):
            from m import new
        print(f(), old(), new)
    """
    project.write({"m.py": M})
    assert project.code(program) == "2 1 None\n"


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("is_class_first", [False, True])
@pytest.mark.parametrize("module", ["m", "u"])
def test_method_patch_that_does_not_follow(project, module, is_class_first, is_loaded):
    project.write({"m.py": "class C:\n  " + M, "u.py": "from m import C"})
    new = type("New", (), {"f": staticmethod(two)})
    if is_loaded:
        import u
    steps = [
        lambda: lazypatch.replace("m:C", new),
        lambda: lazypatch.around(f"{module}:C.f", plus(10), follow=False),
    ]
    with lazypatch.group("both"):
        for step in steps[:: 1 if is_class_first else -1]:
            step()
    import u

    expected = (1, 12) if is_class_first else (11, 2)
    assert (lazypatch.original("m:C").f(), u.C.f()) == expected
    assert lazypatch.verify().ok


@pytest.mark.parametrize("verb", ["wrap", "around"])
def test_undo_restores_what_a_class_body_has_copied(project, verb):
    user = """
        from m import Base, f
        method = Base.f
        class Child(Base):
            old = Base.f
            class Inner:
                g = f
    """
    project.write({"m.py": M + "\nclass Base:\n  def f(self): return 1", "u.py": user})
    payload = tag("w") if verb == "wrap" else plus(10)
    patches = [getattr(lazypatch, verb)(target, payload) for target in ("m:f", "m:Base.f")]
    import m
    import u

    own = lazypatch.around("u:method", spy([]))
    assert 1 not in (u.Child().old(), u.Child.Inner.g(), u.method(None))
    for patch in (*patches, own):
        patch.undo()
    assert u.Child.old is u.method is m.Base.f and u.Child.Inner.g is m.f and m.Base().f() == 1


def test_copy_between_a_running_package_and_its_reexport(project):
    files = {"p/__init__.py": M + "\nimport p.early, p.late", "p/early.py": "from p import f"}
    project.write({**files, "p/late.py": "from p import f"})
    lazypatch.around("p.late:f", plus(10), aliases=True)
    import p

    assert (p.f(), p.early.f(), p.late.f()) == (11, 11, 11)
