"""Stand-ins for absent modules."""

import builtins
import importlib
import importlib.metadata
import importlib.util
import inspect
import sys

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


def test_patch_makes_the_modules_on_its_path(project):
    patch = lazypatch.replace("apex.norm.fused:layer_norm", two, missing="dummy")
    assert "apex" not in sys.modules
    from apex.norm import fused

    assert (fused.layer_norm, patch.state, lazypatch.verify().ok) == (two, "applied", True)
    with pytest.raises(ModuleNotFoundError):
        import apex.other  # noqa: F401
    patch.undo()
    assert importlib.util.find_spec("apex") is None


def test_absent_submodule_of_a_real_package(project):
    project.write({"p/__init__.py": ""})
    lazypatch.replace("p.gone.f", two, missing="dummy")
    from p.gone import f

    assert f is two


def test_typo_does_not_hide_behind_a_dummy(project):
    project.write({"m.py": M})
    lazypatch.replace("m:ff", two, missing="dummy")
    with pytest.raises(PatchError, match="did you mean 'f'"):
        import m  # noqa: F401


def test_process_wide_dummy(project):
    patch = lazypatch.dummy("gone", version="3.5.0")
    lazypatch.replace("gone.deep.er:f", two)
    lazypatch.around("gone.deep.er:f", plus(10))
    assert (importlib.metadata.version("gone"), "gone" in sys.modules) == ("3.5.0", False)
    import gone.deep.er

    assert (gone.__version__, gone.deep.er.f(), patch.state) == ("3.5.0", 12, "applied")
    assert gone.__spec__.origin == "lazypatch dummy"
    patch.undo()
    assert not [name for name in sys.modules if name.startswith("gone")]
    with pytest.raises(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("gone")


@pytest.mark.parametrize("visible_to", [None, "user"])
@pytest.mark.parametrize(
    ("installed", "statement", "error"),
    [
        (M, "import real\nassert real.f() == 1", None),
        (M, "import real.sub", "real.sub"),
        ("import lacking", "import real", "lacking"),
        ("import real.part", "import real", "real.part"),
    ],
)
def test_installed_module_is_used_even_if_broken(project, visible_to, installed, statement, error):
    project.write({"real/__init__.py": installed, "user.py": statement})
    patch = lazypatch.dummy("real", visible_to=visible_to)
    if error is None:
        importlib.import_module("user")
        assert patch.state == "skipped"
    else:
        with pytest.raises(ModuleNotFoundError, match=error):
            importlib.import_module("user")


@pytest.mark.parametrize("visible_to", [None, "user"])
def test_guard_turns_a_dummy_off(project, visible_to):
    project.write({"user.py": "import gone"})
    patch = lazypatch.dummy("gone", visible_to=visible_to, when=lambda: False)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("user")
    assert patch.state == "skipped"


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


BODY = """
    import abc, dataclasses, typing
    import gone
    from gone import *
    from gone import Base, Mixin, jit
    from gone.deep import is_available

    class A(Base, abc.ABC, option=1): pass
    class B(dict, Mixin[int], Base): pass
    Union = (Base | None, int | Base, None | Base, typing.Optional[Base], list[Base])
    AVAILABLE = bool(is_available() or gone.probe().result or isinstance(1, (Base, Mixin)))
    ITEMS = list(gone.items)

    @jit
    def bare(x: gone.constexpr = gone.DEFAULT): "doc"
    @gone.autotune(configs=[gone.Config({}, n=1)])
    @jit(debug=True)
    def stacked(): pass

    @dataclasses.dataclass
    class Config:
        kind: Base = gone.Kind.FAST
"""


@pytest.mark.parametrize("visible_to", [None, "user"])
def test_placeholders_get_through_a_body_and_fake_no_work(project, visible_to):
    project.write({"user.py": BODY})
    patch = lazypatch.dummy("gone", visible_to=visible_to)
    import user

    assert (user.AVAILABLE, user.ITEMS, user.bare.__name__) == (False, [], "bare")
    assert inspect.unwrap(user.bare) is user.bare
    assert not hasattr(user.Base, "__wrapped__")
    assert not hasattr(user.gone, "__file__")
    assert user.B(a=1) == {"a": 1}
    for work in (user.is_available, user.bare, user.stacked[1], user.A, user.gone.a.b):
        with pytest.raises(PatchError, match="gone is not installed") as caught:
            work()
        assert patch.origin in str(caught.value)


def test_decorated_function_fakes_no_work_during_an_import_either(project):
    project.write({"user.py": "import gone\n@gone.jit\ndef f(): pass\nf()"})
    lazypatch.dummy("gone")
    with pytest.raises(PatchError, match="gone is not installed"):
        importlib.import_module("user")


def test_placeholders_in_unions_and_arithmetic(project):
    project.write({"user.py": "import gone\nSIZE = 2 * gone.N + 1\ngone.REGISTRY['a'] = SIZE"})
    lazypatch.dummy("gone")
    from gone import sub
    from user import gone

    assert sub.A is importlib.import_module("gone.sub").A
    assert isinstance(1, gone.T | int) and isinstance(None, str | gone.T | gone.U | None)
    assert issubclass(bool, int | gone.T) and not isinstance("", gone.T | int)
    for work in (lambda: gone.N * 2, lambda: int(gone.N)):
        with pytest.raises(PatchError, match="gone is not installed"):
            work()


@pytest.mark.parametrize("target", ["gone:C.method", "gone.C.method"])
def test_patched_method_of_a_dummys_class_reaches_subclasses(project, target):
    project.write({"user.py": "from gone import C\nclass D(C):\n  def __init__(self): pass"})
    lazypatch.dummy("gone")
    lazypatch.replace(target, two)
    assert importlib.import_module("user").D().method() == 2


def test_placeholder_decorates_outside_an_import_too(project):
    lazypatch.dummy("gone")
    import gone

    @gone.autotune(size=1)
    @gone.jit
    def kernel(): ...

    for work in (kernel, lambda: gone.jit(two)):
        with pytest.raises(PatchError, match="gone is not installed"):
            work()


@pytest.mark.skipif(sys.version_info < (3, 15), reason="new in Python 3.15")
def test_scoped_dummy_serves_lazy_imports(project):
    project.write(
        {"user.py": "lazy from gone import a\nlazy import gone.b\ndef f(): return a, gone.b"}
    )
    lazypatch.dummy("gone", visible_to="user")
    assert [each.__name__ for each in importlib.import_module("user").f()] == ["a", "gone.b"]
