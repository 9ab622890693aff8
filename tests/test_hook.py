"""What the hook must survive: every way in which a module can come to be executed."""

import importlib
import importlib.machinery
import importlib.resources
import importlib.util
import inspect
import os
import pickle
import pkgutil
import runpy
import sys
import threading
import traceback
import warnings
import zipfile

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


def test_registered_while_the_target_runs(project):
    project.write(
        {
            "m.py": "import registrar\nimport m\n" + M,
            "registrar.py": """
                import lazypatch
                from tests import support
                lazypatch.around("m:f", support.plus(10))
            """,
        }
    )
    from m import f

    assert f() == 11
    assert type(sys.modules["m"].__spec__) is importlib.machinery.ModuleSpec


def test_failure_of_a_patch_registered_while_the_target_runs(project):
    project.write({"m.py": "import lazypatch\nlazypatch.replace('m:nope', 1)"})
    with pytest.raises(lazypatch.PatchError, match="no attribute 'nope'"):
        import m  # noqa: F401
    assert "m" not in sys.modules


def test_registered_while_another_thread_runs_the_target(project):
    project.write(
        {
            "gate.py": "import threading\nstarted, go = threading.Event(), threading.Event()",
            "m.py": "import gate\ngate.started.set()\ngate.go.wait()\n" + M,
        }
    )
    import gate

    results = []
    threads = [threading.Thread(target=lambda: results.append(__import__("m").f())) for _ in "ab"]
    for thread in threads:
        thread.start()
    gate.started.wait()
    patch = lazypatch.around("m:f", plus(10))
    assert patch.state == "pending"
    gate.go.set()
    for thread in threads:
        thread.join()
    assert results == [11, 11]


def test_callback_may_import_in_another_thread(project):
    project.write({"m.py": M, "other.py": M})
    results = []

    @lazypatch.on_import("m")
    def callback(module):
        def work():
            lazypatch.around("other:f", plus(10))
            results.append(__import__("other").f())

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(20)

    __import__("m")
    assert results == [11]


def test_each_execution_is_patched_once(project):
    project.write({"m.py": M, "u.py": "from m import f"})
    seen = []
    lazypatch.on_import("m", lambda module: seen.append(module.f()))
    patch = lazypatch.around("m:f", plus(10))
    lazypatch.on_import("m", lambda module: seen.append(module.f()))
    import m
    import u

    assert importlib.reload(m).f() == 11
    del sys.modules["m"]
    again = importlib.import_module("m")
    assert (again.f(), u.f(), seen) == (11, 11, [1, 11] * 3)
    patch.undo()
    assert (m.f(), again.f(), u.f()) == (1, 1, 1)
    assert not hasattr(u.f, "__wrapped__")


def test_reloading_the_definition_of_a_reexport(project):
    project.write({"p/__init__.py": "from p.m import f", "p/m.py": M})
    lazypatch.around("p:f", plus(10))
    import p

    assert importlib.reload(p.m).f() == 11
    assert importlib.reload(p).f() == 11


def test_reexport_that_is_patched_after_its_definition_ran_again(project):
    project.write({"p/__init__.py": "from p.m import f", "p/m.py": M})
    lazypatch.replace("p:f", two)
    import p

    importlib.reload(p.m)
    lazypatch.around("p:f", plus(10))
    assert (p.f(), p.m.f(), importlib.reload(p).f(), lazypatch.verify().ok) == (12, 12, 12, True)


def test_failed_import_then_a_good_one(project):
    project.write({"m.py": M + "\nimport dependency"})
    patch = lazypatch.around("m:f", plus(10))
    with pytest.raises(ModuleNotFoundError):
        import m
    assert patch.state == "pending"
    project.write({"dependency.py": ""})
    import m

    assert m.f() == 11


def test_on_import_runs_at_once_for_a_loaded_module(project):
    seen = []
    assert lazypatch.on_import("os", seen.append).state == "applied"
    assert seen == [os]


@pytest.mark.parametrize(
    "shift",
    [
        "__name__ = 'other'",
        "import sys, types\nsys.modules[__name__] = types.SimpleNamespace(f=f)",
        "import sys, types\nnew = sys.modules[__name__] = types.ModuleType('x')\nnew.f = f",
        "import sys\nclass C:\n  def f(self): return 1\nsys.modules[__name__] = C()",
    ],
)
def test_shape_shifting_module(project, shift):
    project.write({"m.py": f"{M}\n{shift}"})
    lazypatch.around("m:f", plus(10))
    import m

    assert m.f() == 11
    assert lazypatch.verify().ok


def test_namespace_package(project):
    project.write({"space/m.py": M, "more/space/late.py": M})
    lazypatch.replace("space:added", two, missing="add")
    lazypatch.around("space.m:f", plus(10))
    late = lazypatch.around("space.late:f", plus(10))
    import space.m

    assert (space.added, space.m.f(), late.state) == (two, 11, "pending")
    assert type(space.__spec__) is importlib.machinery.ModuleSpec
    sys.path.append(str(project.root / "more"))
    assert importlib.import_module("space.late").f() == 11


@pytest.mark.parametrize("early", [False, True])
def test_zip(project, early):
    with zipfile.ZipFile(project.root / "a.zip", "w") as archive:
        archive.writestr("m.py", M + "\nRESULT = f()")
    sys.path.append(str(project.root / "a.zip"))
    lazypatch.around("m:f", plus(10), early=early)
    import m

    assert (m.f(), m.RESULT) == (11, 11 if early else 1)


@pytest.mark.parametrize(
    "target",
    [
        "_csv:reader",  # an extension
        "_symtable:symtable",  # built in
        "__hello__:initialized",  # frozen
        "_ast:AST.missing",
        "difflib:get_close_matches",  # the rest are used by lazypatch itself
        "pkgutil:iter_modules",
        "hashlib:new",
        "wrapt:decorator",
        "functools:reduce",
    ],
)
def test_kinds_of_module(project, target):
    module, name = target.split(":")
    output = project.code(f"""
        import lazypatch
        patch = lazypatch.replace({target!r}, 42, missing="skip", aliases=False)
        import {module}
        print(patch.state, getattr({module}, {name!r}, None))
    """)
    assert output.splitlines()[-1] == ("skipped None" if "." in name else "applied 42")


def test_the_loader_does_not_show(project):
    project.write({"p/__init__.py": M, "p/data.txt": "data", "m.py": M})
    lazypatch.around("p:f", plus(10))
    lazypatch.around("m:f", plus(10))
    spec = importlib.util.find_spec("m")
    assert isinstance(spec.loader, importlib.machinery.SourceFileLoader)
    assert type(pickle.loads(pickle.dumps(spec)).loader) is importlib.machinery.SourceFileLoader
    assert type(runpy.run_module("m")["__loader__"]) is importlib.machinery.SourceFileLoader
    assert pkgutil.get_data("p", "data.txt") == b"data"
    import p

    assert p.f() == 11
    assert type(p.__loader__) is type(p.__spec__.loader) is importlib.machinery.SourceFileLoader
    assert importlib.resources.files("p").joinpath("data.txt").read_text() == "data"
    assert inspect.getsource(p.f).strip() == M


def test_private_copy_made_from_a_found_spec_is_patched(project):
    project.write({"m.py": M})
    lazypatch.around("m:f", plus(10))
    spec = importlib.util.find_spec("m")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert (module.f(), "m" in sys.modules) == (11, False)


@pytest.mark.parametrize("with_dummy", [False, True])
def test_frames_do_not_show(project, with_dummy):
    project.write(
        {
            "m.py": "import warnings\nwarnings.warn('old', stacklevel=2)\n" + M,
            "bad.py": "import worse",
            "worse.py": "raise ValueError",
        }
    )
    if with_dummy:
        lazypatch.dummy("gone", visible_to="bad")
    for name in ("m", "bad", "worse"):
        lazypatch.around(f"{name}:f", plus(10))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        import m  # noqa: F401
    assert [warning.filename for warning in warned] == [__file__]
    with pytest.raises(ValueError) as caught:
        import bad  # noqa: F401
    files = [os.path.basename(frame.filename) for frame in traceback.extract_tb(caught.tb)]
    assert files == ["test_hook.py", "bad.py", "worse.py"]


@pytest.mark.parametrize("ours_first", [False, True])
def test_wrapts_hook_takes_effect_too(project, ours_first):
    import wrapt

    project.write({"m.py": M})
    seen = []
    steps = [
        lambda: lazypatch.around("m:f", plus(10)),
        lambda: wrapt.register_post_import_hook(seen.append, "m"),
    ]
    for step in steps[:: 1 if ours_first else -1]:
        step()
    import m

    assert (m.f(), seen) == (11, [m])


def test_pytests_rewriter_takes_effect_too(project):
    project.write({"m.py": M + "\ndef check(x): assert x == 2"})
    pytest.register_assert_rewrite("m")
    lazypatch.around("m:f", plus(10))
    import m

    assert m.f() == 11
    with pytest.raises(AssertionError, match="1 == 2"):
        m.check(1)


@pytest.mark.parametrize("how", ["insert", "rebind"])
def test_finder_that_is_put_first_and_used_at_once(project, how):
    project.write({"m.py": M})

    class Greedy:
        def find_spec(self, name, path, target=None):
            spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "m" else None
            if spec:
                spec.loader_state = "greedy"
            return spec

    lazypatch.around("m:f", plus(10))
    finder = Greedy()
    if how == "insert":
        sys.meta_path.insert(0, finder)
    else:
        sys.meta_path = [finder] + sys.meta_path  # noqa: RUF005
    import m

    assert (m.f(), m.__spec__.loader_state, sys.meta_path[0]) == (11, "greedy", finder)


def test_uninstall_takes_the_hook_out(project):
    project.write({"m.py": M})
    finders, contents = sys.meta_path, list(sys.meta_path)
    patch = lazypatch.around("m:f", plus(10))
    lazypatch.install()
    lazypatch.uninstall()
    assert sys.meta_path is finders
    assert (sys.meta_path, patch.state) == (contents, "undone")
    lazypatch.around("m:f", plus(100))
    assert __import__("m").f() == 101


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


def test_reloading_the_definition_of_a_reexported_class(project):
    project.write({"p/__init__.py": "from p.m import C", "p/m.py": "class C:\n  " + M})
    lazypatch.around("p:C.f", plus(10))
    import p

    assert (importlib.reload(p.m).C.f(), p.C.f(), lazypatch.verify().ok) == (11, 11, True)
