"""Fields and validators of pydantic and attrs, which build their own code with each class."""

import pytest

import lazypatch
from tests.support import refusal, through

pytestmark = [pytest.mark.apps, pytest.mark.forked]

PYDANTIC = """
    import pydantic, typing
    def make(): return 1
    class C(pydantic.BaseModel):
        rate: int = 1
        made: int = pydantic.Field(default_factory=make)
        LIMIT: typing.ClassVar[int] = 1
        @pydantic.field_validator("rate")
        @classmethod
        def check(cls, value): return value
        def method(self): return 1
"""
ATTRS = """
    import attrs, typing
    def make(): return 1
    @attrs.{}
    class C:
        rate: int = 1
        made: int = attrs.Factory(make)
        LIMIT: typing.ClassVar[int] = 1
        def method(self): return 1
"""
SOURCES = pytest.mark.parametrize(
    "source",
    [PYDANTIC, *map(ATTRS.format, ["define", "frozen", "define(slots=False)"])],
    ids=["pydantic", "slots", "frozen", "no slots"],
)


def findings():
    return [f"{finding.kind}: {finding.detail}" for finding in lazypatch.verify().findings]


def test_default_of_a_model_is_refused_and_the_cure_works(project):
    outer = "    class Outer(pydantic.BaseModel):\n        inner: C\n"
    fixed = "import m\nclass C(m.C):\n    rate: int = 5"
    project.write({"m.py": PYDANTIC + outer, "n.py": PYDANTIC, "fixed.py": fixed})
    __import__("n")
    with pytest.raises(lazypatch.PatchError, match="a subclass that declares the field anew"):
        lazypatch.replace("n:C.rate", 5)
    lazypatch.replace("m:C", lazypatch.ref("fixed:C"), early=True)
    import m

    assert (m.C().rate, m.Outer.model_validate({"inner": {}}).inner.rate, findings()) == (5, 5, [])


def test_computed_field_is_no_finding(load):
    load(PYDANTIC + "        @pydantic.computed_field\n        def size(self) -> int: return 1")
    lazypatch.replace("m:C.size", lambda self: 5)
    assert (__import__("m").C().model_dump()["size"], findings()) == (5, [])


@pytest.mark.parametrize("decorator", ["define", "frozen", "define(slots=False)"])
def test_default_of_attrs_is_refused_and_the_cure_works(project, decorator):
    source = ATTRS.format(decorator)
    project.write({"m.py": source})
    import m

    assert "patch C.__init__ with around()" in refusal("m:C.rate", 5)
    lazypatch.around("m:C.__init__", lambda f, _, args, kwargs: f(**{"rate": 5, **kwargs}))
    assert (m.C().rate, m.C(rate=2).rate, findings()) == (5, 2, [])


@SOURCES
def test_factory_is_a_holder_and_early_cures_it(project, source):
    project.write({"m.py": source, "n.py": source})
    lazypatch.replace("m:make", lambda: 5, early=False)
    lazypatch.replace("n:make", lambda: 5)
    assert (__import__("m").C().made, __import__("n").C().made) == (1, 5)
    [said] = findings()
    assert said.startswith("stale: the original is still held by m.C (") and "early=True" in said


@SOURCES
def test_what_works_is_no_finding(load, source):
    load(source)
    lazypatch.replace("m:C.LIMIT", 5)
    lazypatch.around("m:C.method", through)
    assert (__import__("m").C().LIMIT, findings()) == (5, [])


def test_validator_is_reported_and_the_cure_works(load):
    load(PYDANTIC)
    with lazypatch.replace("m:C.check", lambda cls, value: value * 2):
        import m

        [said] = findings()
        assert m.C(rate=2).rate == 2 and "m.C (what pydantic has built from that class)" in said

    class Doubling(m.C):
        @m.pydantic.field_validator("rate")
        @classmethod
        def check(cls, value):
            return value * 2

    lazypatch.replace("m:C", Doubling)
    assert (m.C(rate=2).rate, findings()) == (4, [])
