"""A fingerprint follows what the original definition means, not its layout."""

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, fingerprint, plus, two

pytestmark = pytest.mark.forked


def test_fingerprint_ignores_layout_and_sees_meaning(project):
    plain = fingerprint(project, "def f(a, b=1): return (a + b, 'x')")
    laid_out = '''
        # A comment.
        def f(
            a,
            b = 1,
        ):
            """A docstring."""
            return a + b, "x"  # another
    '''
    assert fingerprint(project, laid_out) == plain
    changed = [
        "b=2): return (a + b, 'x')",
        "b=1.0): return (a + b, 'x')",
        "b=True): return (a + b, 'x')",
        "b=1): return (a - b, 'x')",
        "b=1): return (a + b, 'y')",
    ]
    assert len({plain, *(fingerprint(project, "def f(a, " + rest) for rest in changed)}) == 6


STORED = r"""
    import functools
    LIMIT = 2**10
    class C(dict, metaclass=type):
        x: int = 0
        @staticmethod
        @functools.cache
        def f(a, /, b=-1, *c, d: "int" = 0x10, **e) -> None:
            import os.path as p
            from . import q
            text = f"{a!r:>{b}} {{x}} " "plain" f"{c=}{d:.2f}" f"" u"\N{EM DASH}"
            match a:
                case {"k": [1 | None, *rest]} if rest: pass
                case _: del text
            try: yield from (i for i in a) if b else [j for j in c if (k := j)]
            except (A, B) as error: raise C from error
            finally: lambda: a[b"\0":2, ...]
"""


def test_stored_fingerprints_hold_on_every_python(project):
    """Users keep these in their patch sets: they may never change."""
    found = [fingerprint(project, STORED, name) for name in ("C.f", "C", "LIMIT")]
    assert found == ["1a72386eebf3", "71a8d307954a", "7846690ed743"]


@pytest.mark.parametrize(
    ("one", "other", "released"),
    [
        ("def f(x, *, mask=None): return x", "def f(x, *, mask): return x", "4dd299ba8c33"),
        ("def f(a): return {None: a}", "def f(a): return {**a}", "fd2ac25b4ce3"),
    ],
)
def test_none_is_no_gap_and_the_fingerprint_of_version_1_passes(project, one, other, released):
    first = fingerprint(project, one)
    lazypatch.replace("m:f", two, expect=released).undo()
    assert fingerprint(project, other) != first
    lazypatch.replace("m:f", two, expect=released).undo()
    with pytest.raises(PatchError, match="upstream changed"):
        lazypatch.replace("m:f", two, expect=first)


def test_fingerprint_is_the_originals_through_any_spelling(project):
    project.write({"u.py": "from m import f as g, C\nclass D(C): pass"})
    expected = fingerprint(project, M + "\nclass C:\n  def f(): return 1")
    lazypatch.replace("m:f", two)
    lazypatch.around("u:D.f", plus(1))
    assert {lazypatch.fingerprint(name) for name in ("m.f", "u:g", "u:D.f")} == {expected}


def test_no_source_no_fingerprint(project):
    with pytest.raises(PatchError, match="source cannot be found"):
        lazypatch.fingerprint("math:sqrt")


def test_fingerprint_is_not_that_of_an_unused_fallback(project):
    project.write({"n.py": M})
    fallback = "try:\n  from n import f\nexcept ImportError:\n  def f(): return 2"
    assert fingerprint(project, fallback) == lazypatch.fingerprint("n:f")
