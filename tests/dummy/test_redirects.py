"""``redirect`` serves another module, or another file, under a module's name."""

import importlib
import importlib.util
import inspect
import pickle
import sys
import threading
from importlib import import_module

import pytest

import lazypatch
from lazypatch import PatchConflict, PatchError
from tests.support import kinds, plus, two

pytestmark = pytest.mark.forked

FILES = {
    "runs.py": "ALL = []",
    "new/__init__.py": "import runs; runs.ALL.append(__name__)\ndef f(): return 1\nSEEN = f()",
    "new/sub/__init__.py": "import runs; runs.ALL.append(__name__)\nfrom . import leaf",
    "new/sub/leaf.py": "import runs; runs.ALL.append(__name__)\nX = 1\ndef g(): return 1",
    "pkg/__init__.py": "WHO = 'upstream'",
    "pkg/base.py": "N = 40",
    "pkg/m.py": "def f(): return 'upstream'",
    "fork.py": "from .base import N\ndef f(): return N + 1",
    "plain.py": "",
}


@pytest.fixture(autouse=True)
def files(project):
    project.write(FILES)


@pytest.mark.parametrize("first", ["old.sub.leaf", "new.sub.leaf", "old", "new"])
@pytest.mark.parametrize("is_there", [False, True])
def test_both_names_give_the_same_modules(project, first, is_there):
    project.write({"old/__init__.py": "1 / 0", "old/sub.py": "1 / 0"} if is_there else {})
    patch = lazypatch.redirect("old", "new")
    assert (patch.state, patch.verb, kinds(), "runs" in sys.modules) == (
        "pending",
        "redirect",
        ["pending"],
        False,
    )
    import_module(first)
    for rest in ("", ".sub", ".sub.leaf"):
        module = import_module("old" + rest)
        assert module is import_module("new" + rest)
        assert module.__name__ == module.__spec__.name == "new" + rest
    assert sorted(sys.modules["runs"].ALL) == ["new", "new.sub", "new.sub.leaf"]
    assert pickle.loads(b"cold.sub.leaf\ng\n.") is module.g
    assert (patch.state, kinds()) == ("applied", [])
    with pytest.raises(ModuleNotFoundError, match=r"old\.gone"):
        import_module("old.gone")


@pytest.mark.parametrize("line", ["from . import m", "from .m import f"])
def test_undo_leaves_a_package_what_it_has_imported(project, line):
    project.write({"pkg/__init__.py": line})
    with lazypatch.redirect("pkg.m", project.root / "fork.py"):
        package = import_module("pkg")
    assert package.m.f() == 41
    assert import_module("pkg.m").f() == package.m.f() == "upstream"


def test_package_data_stays_the_librarys(project):
    project.write({"pkg/data.txt": "theirs", "forks/__init__.py": "", "forks/data.txt": "ours"})
    for name in ("pkg", "absent"):
        lazypatch.redirect(name, project.root / "forks/__init__.py")
    files = import_module("importlib.resources").files
    texts = [(files(name) / "data.txt").read_text().strip() for name in ("pkg", "absent")]
    assert texts == ["theirs", "ours"]


def test_undo_and_reload():
    with lazypatch.redirect("old", "new"):
        leaf = import_module("old.sub.leaf")
        assert importlib.reload(sys.modules["old"]) is sys.modules["new"] and kinds() == []
    assert [name for name in sys.modules if name.startswith("old")] == []
    assert sys.modules["new"].sub.leaf is leaf
    assert importlib.util.find_spec("old") is None


@pytest.mark.parametrize("name", ["pkg.old", "pkg.gone.old", "gone.deeper.old", "pkg.m"])
def test_name_inside_a_package_that_may_not_exist(name):
    before = set(sys.modules)
    with lazypatch.redirect(name, "new.sub.leaf"):
        scope = {}
        exec(
            f"import {name}\nfrom {name.rpartition('.')[0]} import {name.rpartition('.')[2]} as it",
            scope,
        )
        assert scope["it"] is eval(name, scope) is sys.modules["new.sub.leaf"]
    assert [each for each in set(sys.modules) - before if "gone" in each or each == name] == []


@pytest.mark.parametrize("first", ["old", "user"])
def test_real_module_imports_its_old_name(project, first):
    project.write({"user.py": "import old\ndef f(): return 1"})
    lazypatch.redirect("old", "user")
    lazypatch.replace("old:f", two)
    module = import_module(first)
    assert (module.old is module, module.f(), kinds()) == (True, 2, [])


def test_chain_and_a_submodule_of_its_own(project):
    lazypatch.redirect("older", "old"), lazypatch.redirect("old", "new")
    lazypatch.redirect("old.extra", "pkg.base")
    lazypatch.replace("old.extra:N", 41)
    assert import_module("older.sub.leaf") is import_module("new.sub.leaf")
    assert import_module("old.extra").N == 41 and kinds() == []


@pytest.mark.parametrize("name", ["old", "new"])
def test_patches_and_edits_under_either_name(name):
    lazypatch.redirect("old", "new")
    seen = []
    lazypatch.on_import(f"{name}.sub", seen.append)
    lazypatch.around(f"{name}:f", plus(1), early=True)
    lazypatch.edit(f"{name}.sub.leaf:", "X = 1", "X = 2")
    patch = lazypatch.replace(f"{name}.sub.leaf.g", two)
    old = import_module("old")
    leaf = import_module("old.sub.leaf")
    assert (old.SEEN, leaf.X, leaf.g(), seen, kinds()) == (2, 2, 2, [old.sub], [])
    assert lazypatch.patches("old.sub.leaf:g") == lazypatch.patches("new.sub.leaf:g") == (patch,)
    assert (importlib.reload(leaf).g(), leaf.X, lazypatch.original("old:f")()) == (2, 2, 1)


def test_file_runs_as_the_module_in_its_package(project):
    patch = lazypatch.redirect("pkg.m", project.root / "fork.py")
    lazypatch.around("pkg.m:f", plus(1))
    lazypatch.edit("pkg.m:f", "N + 1", "N + 100")
    assert importlib.util.find_spec("pkg.m").origin.endswith("fork.py") and patch.state == "pending"
    module = import_module("pkg.m")
    assert (module.f(), module.__name__, module.__package__) == (141, "pkg.m", "pkg")
    assert "N + 100" in inspect.getsource(module.f) and "fork" not in sys.modules
    assert (importlib.reload(module).f(), kinds()) == (141, [])
    lazypatch.uninstall()
    assert import_module("pkg.m").f() == "upstream"


def test_file_for_a_package_keeps_its_submodules(project):
    project.write({"init.py": "from .base import N as WHO"})
    lazypatch.redirect("pkg", project.root / "init.py")
    assert (import_module("pkg").WHO, import_module("pkg.m").f()) == (40, "upstream")


def test_guards_choose_between_two(project):
    skipped = lazypatch.redirect("pkg.m", "new", when=lambda: False)
    lazypatch.redirect("pkg.m", "pkg.base", when=lambda: True)
    assert (import_module("pkg.m").N, skipped.state, kinds()) == (40, "skipped", [])
    assert lazypatch.redirect("pkg.base", "new", requires="gone").state == "skipped"


def test_threads_get_the_one_module():
    lazypatch.redirect("old", "new")
    sys.setswitchinterval(1e-6)
    found = []
    threads = [
        threading.Thread(target=lambda name=name: found.append(import_module(name).g))
        for name in ["old.sub.leaf"] * 4
    ]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert found == [sys.modules["new.sub.leaf"].g] * 4 and len(sys.modules["runs"].ALL) == 3


def test_absent_destination_fails_each_import():
    patch = lazypatch.redirect("pkg.m", "gone.m")
    for _ in range(2):
        with pytest.raises(PatchError, match="no module 'gone' to redirect it to"):
            import_module("pkg.m")
    assert kinds() == ["failed"]
    patch.undo()
    errors = []
    with lazypatch.group("optional", on_failure=errors.append):
        lazypatch.redirect("pkg.m", "gone")
    assert (import_module("pkg.m").f(), len(errors)) == ("upstream", 1)


def test_destinations_own_error_passes_through(project):
    project.write({"broken.py": "import gone"})
    patch = lazypatch.redirect("old", "broken")
    with pytest.raises(ModuleNotFoundError, match="gone"):
        import_module("old")
    assert (patch.state, "old" in sys.modules) == ("pending", False)


@pytest.mark.parametrize(
    ("module", "to", "error", "words"),
    [
        ("sys", "new", PatchError, "already loaded"),
        ("x", "x", PatchError, "circle: x -> x"),
        ("x", "x.y", PatchError, "circle: x -> x.y"),
        ("c", "a.sub", PatchError, "circle: c -> a.sub -> b.sub -> c.sub"),
        ("a", "new", PatchConflict, "also redirected at"),
        ("x", "gone.py", PatchError, "gone.py is no file"),
        ("plain.x", "new", PatchError, "plain is no package"),
        ("x", "some/folder", ValueError, "name or a .py file"),
        ("x", "new:f", ValueError, "malformed module name"),
        ("x.*", "new", ValueError, "only in on_import"),
        ("x", None, TypeError, "not NoneType"),
    ],
)
def test_refusals_change_nothing(module, to, error, words):
    import_module("plain")
    before = lazypatch.redirect("a", "b"), lazypatch.redirect("b", "c")
    with pytest.raises(error, match=words):
        lazypatch.redirect(module, to)
    assert lazypatch.patches() == before and "sys" in sys.modules


def test_circle_of_guarded_redirects_is_found_at_the_import():
    lazypatch.redirect("a", "b", when=lambda: True), lazypatch.redirect("b", "a", when=lambda: True)
    with pytest.raises(PatchError, match="circle"):
        import_module("a")
