"""A ref is imported when its patch applies, and waits when it has to."""

import importlib
import sys

import pytest

import lazypatch
from lazypatch import PatchError, ref
from tests.support import M

pytestmark = pytest.mark.forked


def test_every_verb_takes_a_ref(project):
    project.write(
        {
            "m.py": M,
            "r.py": """
                def new(): return 2
                def decorator(function): return lambda: function() * 10
                def wrapper(wrapped, instance, args, kwargs): return wrapped() + 1
                def callback(module): module.seen = module.f()
            """,
        }
    )
    lazypatch.replace("m:f", ref("r:new"))
    lazypatch.wrap("m:f", ref("r.decorator"))
    lazypatch.around("m:f", ref("r:wrapper"))
    lazypatch.on_import("m", ref("r:callback"))
    assert "r" not in sys.modules
    assert importlib.import_module("m").seen == 21


@pytest.mark.parametrize("first", ["r", "p.m"])
@pytest.mark.parametrize(
    "replacement", ["import p.m\nclass C(p.m.C): pass", "from p.m import C as B\nclass C(B): pass"]
)
def test_replacement_needs_the_target(project, first, replacement):
    project.write({"p/__init__.py": "", "p/m.py": "class C: pass", "r.py": replacement})
    lazypatch.replace("p.m:C", ref("r:C"))
    importlib.import_module(first)
    assert sys.modules["p.m"].C is sys.modules["r"].C
    assert sys.modules["r"].C.__base__ is lazypatch.original("p.m:C")
    assert lazypatch.verify().findings == ()


@pytest.mark.parametrize("first", ["r", "p", "p.m"])
@pytest.mark.parametrize("need", ["from p import X", "import p\np.X", "import p.m\np.TABLE['x']"])
def test_replacement_needs_the_package(project, first, need):
    project.write(
        {
            "p/__init__.py": "TABLE = {}\nfrom p.m import f\nX = TABLE['x'] = 1",
            "p/m.py": M,
            "r.py": need + "\ndef g(): return 2",
        }
    )
    patch = lazypatch.replace("p.m:f", ref("r:g"))
    importlib.import_module(first)
    p = sys.modules["p"]
    assert p.m.f is p.f is sys.modules["r"].g
    assert patch.state == "applied"


def test_package_of_a_ref_that_had_to_wait_keeps_its_submodules(project):
    project.write(
        {
            "p/__init__.py": "import p.m\nX = 1",
            "p/m.py": M,
            "r/__init__.py": "import r.first\nfrom p import X\ndef g(): return r.first.TWO",
            "r/first.py": "TWO = 2",
        }
    )
    lazypatch.replace("p.m:f", ref("r:g"))
    assert importlib.import_module("p.m").f() == 2


def test_ref_that_still_cannot_be_imported_fails_with_that_error(project):
    project.write({"p/__init__.py": "import p.m", "p/m.py": M, "r.py": "from p import X"})
    patch = lazypatch.replace("p.m:f", ref("r:g"))
    for name in ("p", "p", "p.m"):
        with pytest.raises(PatchError, match="cannot import name 'X'") as caught:
            importlib.import_module(name)
        assert isinstance(caught.value.__cause__, ImportError)
    patch.undo()
    assert importlib.import_module("p").m.f() == 1


def test_early_ref_does_not_wait(project):
    project.write({"m.py": M + "\nX = 1", "r.py": "from m import X\ng = len"})
    lazypatch.replace("m:f", ref("r:g"), early=True)
    with pytest.raises(PatchError, match="cannot import name 'X'"):
        importlib.import_module("m")


def test_failing_import_of_the_refs_own_module_fails_the_patch(project):
    project.write({"m.py": M, "r.py": "import m\nraise ValueError"})
    patch = lazypatch.replace("m:f", ref("r:g"))
    with pytest.raises(ValueError):
        importlib.import_module("r")
    assert patch.state == "failed"
    with pytest.raises(PatchError, match="needs r"):
        importlib.import_module("m")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("r:gg", "did you mean 'g'"),
        ("absent:g", "No module named 'absent'"),
        ("r:X", "cannot be called"),
    ],
)
def test_bad_ref(project, path, message):
    project.write({"m.py": M, "r.py": "X = 1\ndef g(): pass"})
    lazypatch.wrap("m:f", ref(path))
    with pytest.raises(PatchError, match=message):
        importlib.import_module("m")


def test_patches_of_a_module_that_runs_twice_are_on_once(project):
    registers = "import lazypatch\nlazypatch.around('p.m:h', lambda h, *_: h() + 10)\n"
    project.write(
        {
            "p/__init__.py": "import p.m\nX = 1",
            "p/m.py": M + "\ndef h(): return 1",
            "r.py": registers + "from p import X\ng = len",
        }
    )
    lazypatch.replace("p.m:f", ref("r:g"))
    assert importlib.import_module("p").m.h() == 11


def chain_of_refs(project, length):
    for index in range(length):
        following = f"import m{index + 1}" if index + 1 < length else ""
        project.write({f"m{index}.py": M, f"r{index}.py": f"{following}\ndef new(): return 2"})
        lazypatch.replace(f"m{index}:f", ref(f"r{index}:new"))


def test_long_chain_of_refs_is_refused_in_one_line(project):
    chain_of_refs(project, 200)
    with pytest.raises(PatchError, match="too long a chain of imports and refs") as caught:
        __import__("m0")
    assert "\n" not in str(caught.value) and str(caught.value).count("cannot patch") == 2


def test_long_chain_of_refs_works_with_a_higher_limit(project):
    chain_of_refs(project, 100)
    sys.setrecursionlimit(5000)
    assert (__import__("m0").f(), __import__("m99").f()) == (2, 2)
