"""``lazypatch check`` compares a replacement with its original, and a wrapper with its contract."""

import json

import pytest


def check(project, original, patches, status=0):
    project.write({"m.py": original, "patches.py": "import functools, lazypatch\n" + patches})
    report = json.loads(project.lazypatch("check", "--json", "-ppatches", status=status).stdout)
    return {each["patch"]["target"]: (each["kind"], each["detail"]) for each in report["findings"]}


REFUSED = [
    ("a, b", "a"),
    ("a, b=1", "a, b"),
    ("a, b", "a, c"),
    ("a, *, mask=None", "a"),
    ("a, b", "a, *, b"),
    ("a, b", "a, b, /"),
    ("a, *rest", "a, b=1"),
    ("a, **options", "a"),
    ("a", "a, *, needed"),
]
ACCEPTED = [
    ("a, b", "a, b, c=1"),
    ("a, /", "other"),
    ("a, *, b", "a, b=2"),
    ("a, b=1", "*args, **kwargs"),
    ("*args, **kwargs", "a"),
    ("a: 'Unknown' = 1", "a: int = 2"),
]


def test_parameters(project):
    pairs = REFUSED + ACCEPTED
    original = "".join(f"def f{n}({old}): pass\n" for n, (old, _) in enumerate(pairs))
    patches = "".join(
        f"@lazypatch.replace('m:f{n}')\ndef f({new}): pass\n" for n, (_, new) in enumerate(pairs)
    )
    found = check(project, original, patches)
    assert list(found) == [f"m:f{n}" for n in range(len(REFUSED))]
    assert {kind for kind, _ in found.values()} == {"signature"}
    assert "takes (a, b), and the replacement (a)" in found["m:f0"][1]


def test_methods_classes_and_coroutines(project):
    original = """
        async def fetch(a): pass
        def plain(a): pass
        class K:
            def __init__(self, size): pass
        class C:
            def method(self, a): pass
            def short(self, a): pass
            @classmethod
            def make(cls, a): pass
            @staticmethod
            def tool(a): pass
    """
    patches = """if True:
        async def later(a): pass
        lazypatch.replace("m:fetch", lambda a: 1)
        lazypatch.replace("m:plain", later)
        lazypatch.replace("m:K", type("K", (), {"__init__": lambda self: None}))
        lazypatch.replace("m:C.method", lambda this, a: 1)
        lazypatch.replace("m:C.short", lambda a: 1)
        lazypatch.replace("m:C.make", lambda cls, a: 1)
        lazypatch.replace("m:C.tool", staticmethod(lambda a: 1))
    """
    found = check(project, original, patches)
    assert list(found) == ["m:fetch", "m:plain", "m:K", "m:C.short"]
    assert "only the original is a coroutine" in found["m:fetch"][1]


@pytest.mark.parametrize(
    ("wrapper", "fits"),
    [
        ("lambda wrapped: wrapped", False),
        ("lambda wrapped, instance, args, kwargs, more: 1", False),
        ("lambda wrapped, *rest: 1", True),
        ("functools.partial(lambda more, wrapped, instance, args, kwargs: 1, 0)", True),
        ("functools.wraps(lambda one: 1)(lambda *args: 1)", True),
    ],
)
def test_wrapper_takes_four_arguments(project, wrapper, fits):
    found = check(project, "def f(): pass", f"lazypatch.around('m:f', {wrapper})", int(not fits))
    assert [kind for kind, _ in found.values()] == ([] if fits else ["failed"])
