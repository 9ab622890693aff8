"""``on_import`` with a pattern calls back for each module that matches."""

import importlib
import importlib.machinery
import importlib.util
import sys
import threading
from importlib import import_module
from importlib.util import spec_from_file_location

import pytest

import lazypatch
from lazypatch import PatchError, ref
from tests.support import M, kinds, plus

pytestmark = pytest.mark.forked

NAMES = ["p.a", "p.a.x", "p.a.y", "p.a.deep", "p.a.deep.x", "p.b", "p.b.x"]


@pytest.fixture(autouse=True)
def files(project):
    packages = {f"{path}/__init__.py": "" for path in ("p", "p/a", "p/a/deep", "p/b")}
    project.write(
        packages | {f"{path}.py": M for path in ("p/a/x", "p/a/y", "p/a/deep/x", "p/b/x")}
    )
    project.write({"pp.py": M, "file.py": M})


def names_seen(pattern, **options):
    seen = []
    lazypatch.on_import(pattern, lambda module: seen.append(module.__name__), **options)
    return seen


@pytest.mark.parametrize("loaded", [0, 3, len(NAMES)])
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("p.*", ["p.a", "p.b"]),
        ("p.**", NAMES),
        ("p.*.x", ["p.a.x", "p.b.x"]),
        ("p.**.x", ["p.a.x", "p.a.deep.x", "p.b.x"]),
        ("p.a.*.**", ["p.a.deep.x"]),
    ],
)
def test_each_match_once(pattern, expected, loaded):
    list(map(import_module, NAMES[:loaded]))
    seen = names_seen(pattern)
    assert seen == [name for name in expected if name in NAMES[:loaded]]
    assert ("p" in sys.modules, kinds()) == (loaded > 0, [] if seen else ["pending"])
    list(map(import_module, ["pp", *NAMES]))
    assert (seen, kinds(), lazypatch.patches("p")[0].target) == (expected, [], pattern)


def test_reload_and_undo():
    seen = names_seen("p.*.x")
    importlib.reload(import_module("p.a.x"))
    lazypatch.patches()[0].undo()
    import_module("p.b.x")
    assert seen == ["p.a.x"] * 2
    assert importlib.util.spec_from_file_location is spec_from_file_location


def test_callback_sees_edits_and_earlier_patches_and_can_patch():
    lazypatch.edit("p.a.x:f", "1", "10")
    lazypatch.around("p.a.x:f", plus(1))
    values = []

    @lazypatch.on_import("p.*.x")
    def patch(module):
        values.append(module.f())
        import_module("p.b.x")
        lazypatch.around((module, "f"), plus(100))

    assert (import_module("p.a.x").f(), import_module("p.b.x").f(), values) == (111, 101, [11, 1])


def test_pattern_that_a_match_registers_while_it_runs(project):
    project.write({"p/a/__init__.py": "from . import x\nDONE = True"})
    project.write(
        {"p/a/x.py": "import lazypatch\nSEEN = []\nlazypatch.on_import('p.**', SEEN.append)"}
    )
    package = import_module("p.a")
    assert (package.x.SEEN, kinds()) == ([package.x, package], [])


def test_ref_that_has_to_wait_loses_no_match(project):
    project.write({"p/__init__.py": "import p.a.x, p.b.x\nREADY = True"})
    project.write(
        {"mine.py": "from p import READY\nSEEN = []\ndef note(m): SEEN.append(m.__name__)"}
    )
    lazypatch.on_import("p.*.x", ref("mine:note"))
    import_module("p")
    assert (sys.modules["mine"].SEEN, kinds()) == (["p.a.x", "p.b.x"], [])


def test_guard_is_asked_for_each_match():
    seen = names_seen("p.*.x", when=lambda: "p.b" in sys.modules)
    import_module("p.a.x")
    assert (seen, lazypatch.patches()[0].state, kinds()) == ([], "skipped", [])
    import_module("p.b.x")
    assert (seen, lazypatch.patches()[0].state) == (["p.b.x"], "applied")


def test_failure_fails_every_later_match():
    patch = lazypatch.on_import("p.*.x", lambda module: 1 / 0)
    for name in ("p.a.x", "p.a.x", "p.b.x"):
        with pytest.raises(PatchError, match=r"fails for p\.a\.x: ZeroDivisionError"):
            import_module(name)
    assert import_module("p.a.y") and kinds() == ["failed"]
    patch.undo()
    assert import_module("p.a.x").f() == 1


@pytest.mark.parametrize("module", ["p.a", "p.*"])
def test_callback_that_would_never_run_fails(module):
    async def callback(module): ...

    lazypatch.on_import(module, callback)
    with pytest.raises(PatchError, match="would never run"):
        import_module("p.a")


def test_each_thread_gets_its_module_called_back(project):
    project.write({f"p/m{n}.py": "" for n in range(40)})
    import_module("p")
    lazypatch.on_import(
        "p.*", lambda module: setattr(module, "calls", getattr(module, "calls", 0) + 1)
    )
    sys.setswitchinterval(1e-6)
    found = []

    def work(first):
        found.extend(import_module(f"p.m{n}").calls for n in range(first, 40, 4))

    threads = [threading.Thread(target=work, args=[first]) for first in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert found == [1] * 40


def run_by_spec(name, file):
    spec = importlib.util.spec_from_file_location(name, file)
    module = sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


def run_by_loader(name, file):
    loader = importlib.machinery.SourceFileLoader(name, file)
    spec = importlib.util.spec_from_loader(name, loader)
    loader.exec_module(sys.modules.setdefault(name, importlib.util.module_from_spec(spec)))
    return sys.modules[name]


@pytest.mark.parametrize("run", [run_by_spec, run_by_loader])
def test_module_that_is_run_from_a_file(project, run):
    lazypatch.on_import("remote.**", lambda module: lazypatch.around((module, "f"), plus(1)))
    file = str(project.root / "file.py")
    for name, value in [("remote.my-model.code", 2)] * 2 + [("local.code", 1)]:
        module = run(name, file)
        assert module.f() == value and is_plain(module.__loader__)


def is_plain(loader):
    return type(loader) is importlib.machinery.SourceFileLoader and len(vars(loader)) == 2


@pytest.mark.parametrize("first", ["import importlib.util", "from importlib.util import *", ""])
def test_whenever_importlib_util_is_imported(project, first):
    project.write(
        {"loading.py": "from importlib.util import module_from_spec, spec_from_file_location"}
    )
    program = f"""
import sys; sys.path += {sys.path!r}
{first and first + "; import loading"}
import lazypatch
lazypatch.on_import("remote.*", lambda module: print(module.f()))
import loading
spec = loading.spec_from_file_location("remote.code", "file.py")
spec.loader.exec_module(loading.module_from_spec(spec))
"""
    assert project.python("-S", "-c", program).stdout == "1\n"


def test_module_without_a_spec_is_missed(project):
    lazypatch.on_import("remote.*", print)
    sys.modules["remote.made_up"] = type(sys)("remote.made_up")
    assert kinds() == ["pending"]
    sys.modules["remote.made_up"].__file__ = str(project.root / "file.py")
    assert kinds() == ["missed"]


def test_import_outside_the_package_makes_the_same_calls(project):
    def calls_of_import():
        calls = []
        sys.modules.pop("pp", None)
        sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_name))
        import_module("pp")
        sys.setprofile(None)
        return calls

    lazypatch.install()
    before = [calls_of_import(), calls_of_import()][1]
    lazypatch.on_import("p.**", print)
    assert calls_of_import() == before


@pytest.mark.parametrize("pattern", ["*", "**.x", "p*", "p.x*", "p.***", "p..*", "p.*.", "p.*:f"])
def test_malformed_pattern(pattern):
    with pytest.raises(ValueError, match="malformed pattern"):
        lazypatch.on_import(pattern, print)
    assert lazypatch.patches() == ()


@pytest.mark.parametrize("target", ["p.*:f", "p.a:*.forward", "p.**.f", "p.*:T['k']", "p.*:"])
def test_star_in_a_target_says_where_patterns_work(target):
    for call in (lazypatch.replace, lazypatch.dummy, lambda text: lazypatch.edit(text, "a", "b")):
        with pytest.raises(ValueError, match=r"\* works only in on_import"):
            call(target)
