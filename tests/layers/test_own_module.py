"""The patch's own module keeps a copy only if it is renamed, or the patch's code can reach it."""

import pytest

from tests.support import M

START = "import functools, lazypatch, m\nfrom m import f, f as before\n"


@pytest.mark.parametrize(
    ("patch", "own"),
    [
        ("lazypatch.around('m:f', lambda f, *_: f() + 1)", 2),
        ("lazypatch.replace('m:f', lambda: before() + 1)", 2),
        ("lazypatch.replace('m:f', lambda: f() + 1)", 1),
        ("def inner(): return f()\nlazypatch.replace('m:f', lambda: inner() + 1)", 1),
        ("lazypatch.replace('m:f', lambda: inner() + 1)\ndef inner(): return f()", 1),
        ("T = {0: lambda: f()}\nlazypatch.replace('m:f', lambda: T[0]() + 1)", 1),
        ("class C:\n  def __call__(self): return f() + 1\nlazypatch.replace('m:f', C())", 1),
        ("lazypatch.replace('m:f', functools.partial(lambda n: f() + n, 1))", 1),
        ("lazypatch.replace('m:f', functools.cache(lambda: globals()['f']() + 1))", 1),
    ],
)
def test_script(project, patch, own):
    project.write({"m.py": M})
    assert project.code(f"{START}{patch}\nprint(m.f(), before(), f())") == f"2 1 {own}\n"
