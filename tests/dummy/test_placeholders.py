"""A dummy's attributes let a module import, and raise when asked to do real work."""

import importlib
import importlib.metadata
import importlib.util
import inspect

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import two

pytestmark = pytest.mark.forked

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


@pytest.mark.forked
@pytest.mark.parametrize(
    "use", ["@gone.register(op)\ndef new(): pass", "new = gone.register(op)(lambda: 1)"]
)
def test_decorator_factory_that_is_given_a_function(project, use):
    project.write({"user.py": "import gone\ndef op(): pass\n" + use})
    lazypatch.dummy("gone")
    import user

    with pytest.raises(lazypatch.PatchError, match="gone is not installed"):
        user.new(len)
