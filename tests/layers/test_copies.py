"""Which copies of a name a patch rebinds, and which ones undo restores."""

import sys
import threading
import types

import pytest

import lazypatch
from lazypatch import ref
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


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


def test_undone_override_gives_each_copy_what_it_had(project):
    project.write({"m.py": M, "before.py": "from m import f", "after.py": "from m import f"})
    import before

    lazypatch.replace("m:f", two, aliases=False)
    import after

    lazypatch.replace("m:f", lambda: 3, override=True).undo()
    assert (before.f(), after.f()) == (1, 2)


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


@pytest.mark.parametrize(
    ("holder", "after_undo"),
    [
        ("from m import f as g", 1),
        ("from m import *\ng = f", 1),
        ("import m\ng = m.f", 1),
        ("from middle import f as g", 1),
        ("try:\n  from m import f as g\nexcept ImportError:\n  g = None", 1),
        ("try:\n  from r import g\nexcept ImportError:\n  from m import f as g", 2),
        ("try:\n  from gone import g\nexcept ImportError:\n  from m import f as g", 1),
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


@pytest.mark.parametrize("verb", ["wrap", "around"])
@pytest.mark.parametrize("is_in_thread", [False, True])
def test_one_unknown_name_is_enough_for_undo_to_search(project, verb, is_in_thread):
    """Undo skips its search if the wrapper's reference count shows that nobody holds it."""
    project.write({"m.py": M, "old.py": ""})
    import m
    import old

    original = m.f
    payload = plus(10) if verb == "around" else lambda function: lambda: function()
    for _ in range(50):  # until the interpreter has specialised the code that counts
        patch = getattr(lazypatch, verb)("m:f", payload)
        copying = threading.Thread(target=lambda: setattr(old, "copy", m.f))
        (copying.start(), copying.join()) if is_in_thread else copying.run()
        patch.undo()
        assert vars(old).pop("copy") is original
