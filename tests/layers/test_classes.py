"""A patch that would break a class is refused, and a proxy that is not refused acts as expected."""

import argparse
import copy
import inspect
import pickle

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import plus, through

pytestmark = pytest.mark.forked

SOURCE = """
    import abc, collections, dataclasses, enum, functools, typing
    class Error(ValueError): pass
    class Mode(enum.Enum):
        A = 1
        def label(self): return 1
    class Shape(abc.ABC): pass
    class Square(Shape): pass
    class Old:
        @property
        def size(self): return super(Old, self).size
    class Plain:
        def __init__(self, x): super().__init__(); self.same = isinstance(self, Plain)
        @functools.lru_cache
        def get(self): return 1
    @dataclasses.dataclass(slots=True)
    class Config:
        lr: int = 1
    class Tight(Config): __slots__ = ()
    class Loose(Config): pass
    class Row(typing.NamedTuple):
        x: int = 1
    class Point(collections.namedtuple("Point", "x")): pass
"""


@pytest.fixture
def m(project):
    project.write({"m.py": SOURCE})
    return __import__("m")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Error", "`except` clause.*patch Error.__init__"),
        ("Mode", "enum.*patch the code that uses it"),
        ("Square", "issubclass.*patch Square.__init__"),
        ("Old", r"super\(Old, self\) in size.*patch Old.__init__"),
    ],
)
def test_class_that_no_proxy_can_stand_in_for(m, name, message):
    before = vars(m)[name]
    with pytest.raises(PatchError, match=message):
        lazypatch.around(f"m:{name}", through)
    assert (vars(m)[name], lazypatch.patches()) == (before, ())


def test_argument_parser(project):
    with pytest.raises(PatchError, match=r"patch ArgumentParser\.__init__"):
        lazypatch.around("argparse:ArgumentParser", through)
    lazypatch.around("argparse:ArgumentParser.__init__", through)
    assert argparse.ArgumentParser(prog="p").prog == "p"


def test_importers_own_name_for_such_a_class_can_be_a_proxy(m, project):
    project.write({"u.py": "from m import Old"})
    lazypatch.around("u:Old", through)
    assert isinstance(__import__("u").Old(), m.Old)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("Mode.A", "member of an enum"),
        ("Config.lr", r"a slot.*Config\.__init__"),
        ("Tight.lr", "a slot"),
        ("Row.x", r"named tuple.*Row\.__new__"),
        ("Point.x", "named tuple"),
    ],
)
def test_member_that_its_class_depends_on(m, path, message):
    with pytest.raises(PatchError, match=message):
        lazypatch.replace(f"m:{path}", 5)
    assert (m.Mode.A.value, m.Tight().lr, m.Row().x, m.Point(1).x) == (1, 1, 1, 1)


def test_neighbours_that_break_nothing(m):
    lazypatch.around("m:Mode.label", plus(1))
    lazypatch.replace("m:Loose.lr", 5)
    lazypatch.replace("m:Row.x", property(lambda self: self[0] + 1))
    assert (m.Mode.A.label(), m.Loose(3).lr, m.Row().x) == (2, 3, 2)


def test_signature_of_a_proxy(m):
    lazypatch.around("m:Plain", through)
    assert (str(inspect.signature(m.Plain)), m.Plain(1).same) == ("(x)", True)


@pytest.mark.parametrize("without_c", ["", "1"])
def test_method_of_a_proxied_class(project, without_c):
    project.write({"m.py": SOURCE})
    program = """
        import copy, pickle, lazypatch, m
        lazypatch.around("m:Plain", lambda cls, _, args, kwargs: cls(*args))
        lazypatch.around("m:Plain.get", lambda get, *_: get() + 1)
        print(copy.deepcopy(m.Plain(0).get)())
    """
    assert project.code(program, env={"WRAPT_DISABLE_EXTENSIONS": without_c}) == "2\n"


def test_bound_proxy_copies_and_pickles(m):
    lazypatch.around("m:Plain.get", plus(1))
    for bound in (m.Plain(0).get, m.Plain.get):
        for again in (copy.copy(bound), copy.deepcopy(bound), pickle.loads(pickle.dumps(bound))):
            assert (again(m.Plain(0)) if bound._self_instance is None else again()) == 2


def test_special_methods_that_are_called_through_a_proxied_class(load):
    load("""
        class Base:
            def __init__(self, size): self.size = size
            def __call__(self): return self.size
            def __repr__(self): return "base"
        class Heir(Base):
            def __new__(cls): return Base.__new__(cls)
            def __init__(self): Base.__init__(self, 1)
            def __call__(self): return Base.__call__(self) + 10
            def __repr__(self): return Base.__repr__(self) + "!"
            def __setattr__(self, name, value): Base.__setattr__(self, name, value + 1)
    """)
    lazypatch.around("m:Base", through)
    import m

    assert (m.Heir()(), repr(m.Heir()), m.Base(5)(), "Base" in repr(m.Base)) == (
        12,
        "base!",
        5,
        True,
    )
