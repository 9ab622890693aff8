"""Dummies that only some packages see: ``visible_to``."""

import builtins
import importlib
import importlib.metadata
import importlib.util
import sys

import pytest

import lazypatch
from tests.support import two

pytestmark = pytest.mark.forked


def test_scoped_dummy_serves_only_imports_that_would_crash(project):
    project.write(
        {
            "lib/__init__.py": """
                import contextlib, importlib.util
                FOUND = importlib.util.find_spec("gone")
                HAVE = []
                try:
                    import gone
                    HAVE.append("in the file")
                except ImportError:
                    pass
                try:
                    import lib.kernels
                    HAVE.append("in an importer")
                except (KeyError, ModuleNotFoundError):
                    pass
                def load():
                    import gone
                    return gone
                with contextlib.suppress(Exception):
                    HAVE.append(load())
                try:
                    import gone.language as language
                except KeyError:
                    pass
                finally:
                    from gone.runtime import driver
            """,
            "lib/kernels.py": "import gone",
            "outsider.py": "import gone",
        }
    )
    real_import = builtins.__import__
    patch = lazypatch.dummy("gone", visible_to=["other", "lib"], version="3.5.0")
    try:  # a guard outside the package does not count
        import lib.kernels
    except ImportError as error:
        pytest.fail(str(error))
    assert (lib.HAVE, lib.FOUND, lib.language.__name__) == ([], None, "gone.language")
    assert lib.load() is lib.kernels.gone
    assert (lib.load().__version__, patch.state) == ("3.5.0", "applied")
    assert ("gone" in sys.modules, importlib.util.find_spec("gone")) == (False, None)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("outsider")
    with pytest.raises(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("gone")
    patch.undo()
    assert builtins.__import__ is real_import


@pytest.mark.parametrize(
    "statement",
    [
        "import real.gone\nx = real.gone.x",
        "from real import gone\nx = gone.x",
        "from real.gone import x",
    ],
)
def test_scoped_dummy_below_an_installed_package(project, statement):
    project.write({"real/__init__.py": "", "user.py": statement})
    lazypatch.dummy("real.gone", visible_to="user")
    lazypatch.replace("real.gone:x", two, missing="skip")
    assert importlib.import_module("user").x is two
    assert not hasattr(sys.modules["real"], "gone")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="new in Python 3.15")
def test_scoped_dummy_serves_lazy_imports(project):
    project.write(
        {"user.py": "lazy from gone import a\nlazy import gone.b\ndef f(): return a, gone.b"}
    )
    lazypatch.dummy("gone", visible_to="user")
    assert [each.__name__ for each in importlib.import_module("user").f()] == ["a", "gone.b"]


@pytest.mark.forked
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("undone_first", [0, 1])
def test_beside_a_patch_on_the_import_function(project, order, undone_first):
    project.write({"user.py": "import gone"})
    real, names = builtins.__import__, []

    def spy(wrapped, instance, args, kwargs):
        names.append(args[0])
        return wrapped(*args, **kwargs)

    steps = [
        lambda: lazypatch.around("builtins:__import__", spy),
        lambda: lazypatch.dummy("gone", visible_to="user"),
    ]
    patches = [steps[index]() for index in order]
    import user

    assert (user.gone.__name__, "gone" in names, lazypatch.verify().ok) == ("gone", True, True)
    patches.pop(undone_first).undo()
    assert lazypatch.verify().ok
    patches.pop().undo()
    assert builtins.__import__ is real


@pytest.mark.forked
def test_failure_that_a_group_has_handled_is_not_raised_again(project):
    project.write({"user.py": "import gone"})
    told = []
    with lazypatch.group("g", on_failure=told.append):
        lazypatch.dummy("gone", visible_to="user", when=lambda: 1 / 0)
    for _ in range(2):
        with pytest.raises(ModuleNotFoundError):
            __import__("user")
    assert len(told) == 1
