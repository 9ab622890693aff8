"""A wrapper on an inherited member goes on through the MRO of the object that it is used on."""

import functools
import inspect
import socketserver

import pytest

import lazypatch
from tests.support import spy, tag, through

pytestmark = pytest.mark.forked

MEMBERS = """
        def method(self): return {0!r}
        @classmethod
        def klass(cls): return {0!r}
        @staticmethod
        def static(): return {0!r}
        @property
        def prop(self): return {0!r}
        @prop.setter
        def prop(self, value): self.set_by = {0!r}
        @prop.deleter
        def prop(self): self.deleted_by = {0!r}
        @functools.cached_property
        def cached(self): return {0!r}
        @functools.cache
        def memo(self): return {0!r}
        part = functools.partialmethod(lambda self, text: text, {0!r})
"""
SOURCE = f"""
    import functools
    class Base:{MEMBERS.format("base")}
    class A(Base): pass
    class Below(A): pass
"""
MIXIN = f"""
    import functools, m
    class Mixin(m.Base):{MEMBERS.format("mixin")}
    class C(m.Below, Mixin): pass
"""
NAMES = ["method", "klass", "static", "prop", "cached", "memo", "part"]


def use(cls, name):
    value = getattr(cls(), name)
    return value() if callable(value) else value


@pytest.mark.parametrize("name", NAMES)
def test_mixin_that_is_defined_later_is_not_skipped(load, project, name):
    load(SOURCE)
    project.write({"later.py": MIXIN})

    def marked(wrapped, instance, args, kwargs):
        return wrapped(*args, **kwargs) + "!"

    inner = lazypatch.around(f"m:A.{name}", marked)
    lazypatch.around(f"m:A.{name}", lambda *call: marked(*call))
    lazypatch.around(f"m:Below.{name}", marked)
    import later
    import m

    assert [use(cls, name) for cls in (m.Base, m.A, later.C)] == ["base", "base!!", "mixin!!!"]
    inner.undo()
    lazypatch.around(f"later:Mixin.{name}", marked)
    assert [use(cls, name) for cls in (m.A, later.C)] == ["base!", "mixin!!!"]
    assert lazypatch.verify().findings == ()


def test_wrap_and_the_setter_and_deleter(load, project):
    load(SOURCE)
    project.write({"later.py": MIXIN})
    lazypatch.wrap("m:A.prop", tag("t"))
    lazypatch.wrap("m:A.static", tag("t"))
    import later

    thing = later.C()
    thing.prop = 1
    del thing.prop
    assert vars(thing) == {"set_by": "mixin", "deleted_by": "mixin"}
    assert (thing.prop, later.C.static()) == ("t(mixin)", "t(mixin)")


@pytest.mark.parametrize("name", ["__init__", "__repr__", "__init_subclass__", "__eq__"])
def test_members_of_object(load, name):
    load("""
        class A: pass
        class Mixin:
            def __init__(self, size=0): self.size = size
            def __repr__(self): return "mixin"
            def __eq__(self, other): return True
            def __init_subclass__(cls, flag=None): cls.flag = flag
    """)
    calls = []
    lazypatch.around(f"m:A.{name}", spy(calls))
    import m

    class C(m.A, m.Mixin, flag=1):
        pass

    assert (C(2).size, repr(C()), C() == 0, C.flag) == (2, "mixin", True, 1)
    assert calls
    with pytest.raises(TypeError):
        m.A(1)


@pytest.mark.parametrize("name", ["__init__", "__new__"])
def test_classes_whose_arguments_are_for_new(load, name):
    load("""
        import collections
        class Point(collections.namedtuple("Point", "x y")): pass
        class Count(int): pass
    """)
    calls = []
    lazypatch.around(f"m:Point.{name}", spy(calls))
    lazypatch.around(f"m:Count.{name}", spy(calls))
    import m

    assert (m.Point(1, y=2), m.Count("3"), len(calls)) == ((1, 2), 3, 2)


def test_decorator_of_a_method_in_c_gets_one_that_goes_on_in_the_mro(load):
    load("class A(dict): pass\nclass Mixin(dict):\n  def get(self, key): return 'mixin'")

    def decorator(method):
        assert inspect.ismethoddescriptor(method) and method.__objclass__ is dict
        return functools.wraps(method)(tag("t")(method))

    lazypatch.wrap("m:A.get", decorator)
    import m

    class C(m.A, m.Mixin):
        pass

    assert (m.A(a=1).get("a"), C().get("a")) == ("t(1)", "t(mixin)")
    assert (m.A.get.__name__, m.A.get.__doc__) == ("get", dict.get.__doc__)


def test_threading_tcp_server(project):
    lazypatch.around("socketserver:ThreadingMixIn.__init__", through)
    handler = socketserver.BaseRequestHandler
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        assert server.RequestHandlerClass is handler
