"""A patch that would break a class is refused, and the class notices those that are not."""

import argparse
import copy
import enum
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
    class Shape(abc.ABC):
        @abc.abstractmethod
        def area(self): ...
    class Square(Shape): pass
    class Tile(Square): pass
    class Plain:
        def __init__(self, x): super().__init__(); self.same = isinstance(self, Plain)
        @functools.lru_cache
        def get(self): return 1
    @dataclasses.dataclass(slots=True)
    class Config:
        lr: int = 1
    class Tight(Config): __slots__ = ()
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
        ("Error", "on Error.__init__"),
        ("Mode", "on the code that uses it"),
        ("Plain", "on Plain.__init__"),
        ("Row", "on Row.__new__"),
    ],
)
def test_around_on_a_class_is_refused(m, name, message):
    before = vars(m)[name]
    with pytest.raises(PatchError, match=message):
        lazypatch.around(f"m:{name}", through)
    assert (vars(m)[name], lazypatch.patches()) == (before, ())


def test_argument_parser(project):
    with pytest.raises(PatchError, match=r"on ArgumentParser\.__init__"):
        lazypatch.around("argparse:ArgumentParser", through)
    lazypatch.around("argparse:ArgumentParser.__init__", through)
    assert argparse.ArgumentParser(prog="p").prog == "p"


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
    lazypatch.replace("m:Row.x", property(lambda self: self[0] + 1))
    assert (m.Mode.A.label(), m.Row().x) == (2, 2)


def test_bound_proxy_copies_and_pickles(m):
    lazypatch.around("m:Plain.get", plus(1))
    for bound in (m.Plain(0).get, m.Plain.get):
        for again in (copy.copy(bound), copy.deepcopy(bound), pickle.loads(pickle.dumps(bound))):
            assert (again(m.Plain(0)) if bound._self_instance is None else again()) == 2


def test_abstract_method_has_a_body_until_undo(m):
    with lazypatch.replace("m:Square.area", lambda self: 4):
        assert (m.Square().area(), m.Tile().area()) == (4, 4)
        assert m.Shape.__abstractmethods__ == {"area"}
    with lazypatch.around("m:Shape.area", through), pytest.raises(TypeError, match="abstract"):
        m.Tile()


def test_subclass_that_repeats_a_method_stays_the_same_as_its_base(m):
    class Again(m.Plain):
        __init__ = m.Plain.__init__

    before = dict(vars(Again)), dict(vars(enum.Flag))
    with (
        lazypatch.around("m:Plain.__init__", through),
        lazypatch.around("enum:Enum.__new__", through),
    ):
        assert Again.__init__ is m.Plain.__init__ is not before[0]["__init__"]
        with lazypatch.around("enum:Flag.__new__", lambda *call: through(*call)):
            assert enum.Flag("Colour", "RED")(1).name == "RED"
        empty = enum.Flag("Empty", [])
        assert enum.Flag("Colour", "RED").RED.value == 1
    assert (dict(vars(Again)), dict(vars(enum.Flag))) == before
    assert empty("Later", "A").A.value == 1
    with lazypatch.around("m:Plain.__init__", through, aliases=False):
        assert Again.__init__ is before[0]["__init__"]
