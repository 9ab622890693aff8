"""The ``recursion`` finding is made exactly where a call would never end."""

import pytest

import lazypatch

pytestmark = pytest.mark.forked
UPSTREAM = """
    class Base:
        def __init__(self): pass
    class C(Base):
        def __init__(self): super(C, self).__init__()
"""
MIXINS = """
import m
from m import Base, C as Old
class Passing(Base):
    def __init__(self): super().__init__()
class Stopping(Base):
    def __init__(self): m.Base.__init__(self)
"""


@pytest.mark.parametrize(
    ("bases", "body", "recurses"),
    [
        ("Old", "pass", True),
        ("Old", "def __init__(self): super().__init__()", True),
        ("Old", "def __init__(self): super(New, self).__init__()", True),
        ("Old", "def __init__(self): Old.__init__(self)", True),
        ("Old", "def __init__(self): (lambda: self)(), super().__init__()", True),
        ("Passing, Old", "def __init__(self): Passing.__init__(self)", True),
        ("Old", "def __init__(self): pass", False),
        ("Old", "def __init__(self): Base.__init__(self)", False),
        ("Old", "def __init__(self): super(Old, self).__init__()", False),
        ("Stopping, Old", "pass", False),
        ("Stopping, Old", "def __init__(self): super().__init__()", False),
        ("Stopping, Old", "def __init__(self): Old.__init__(self)", False),
    ],
)
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_finding_agrees_with_the_call(project, bases, body, recurses, is_wrapped):
    project.write({"m.py": UPSTREAM, "r.py": f"{MIXINS}class New({bases}):\n    {body}"})
    import m
    import r

    if is_wrapped:
        lazypatch.wrap((m.C, "__init__"), lambda function: lambda self: function(self))
    lazypatch.replace("m:C", r.New)
    assert ("recursion" in [finding.kind for finding in lazypatch.verify().findings]) is recurses
    if recurses:
        with pytest.raises(RecursionError):
            m.C()
    else:
        assert type(m.C()) is r.New


def test_none_once_the_method_is_replaced(project):
    project.write({"m.py": UPSTREAM})
    import m

    lazypatch.replace((m.C, "__init__"), lambda self: None)
    lazypatch.replace("m:C", type("New", (m.C,), {}))
    assert lazypatch.verify().ok and m.C()
