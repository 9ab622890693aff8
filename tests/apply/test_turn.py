"""Every verb takes the same turn, so the guards behave alike for all."""

import importlib

import pytest

import lazypatch
from tests.support import M, plus, two

pytestmark = pytest.mark.forked

DIFF = "--- a/p/m.py\n+++ b/p/m.py\n@@ -1 +1 @@\n-def f(): return 1\n+def f(): return 2\n"
VERBS = {
    "replace": lambda root, **options: lazypatch.replace("p.m:f", two, **options),
    "early": lambda root, **options: lazypatch.replace("p.m:f", two, early=True, **options),
    "wrap": lambda root, **options: lazypatch.wrap("p.m:f", lambda f: two, **options),
    "around": lambda root, **options: lazypatch.around("p.m:f", plus(1), **options),
    "edit": lambda root, **options: lazypatch.edit("p.m:f", "1", "2", **options),
    "diff": lambda root, **options: lazypatch.apply_diff(root / "fix.patch", **options).patches[0],
    "on_import": lambda root, **options: lazypatch.on_import("p.m", give_two, **options),
    "pattern": lambda root, **options: lazypatch.on_import("p.*", give_two, **options),
    "redirect": lambda root, **options: lazypatch.redirect("p.m", root / "fork.py", **options),
    "dummy": lambda root, **options: lazypatch.dummy("gone", **options),
}


def give_two(module):
    module.f = two


@pytest.fixture(params=VERBS)
def verb(request, project):
    source = M
    if request.param == "dummy":
        source = (
            "try: import gone\nexcept ImportError: gone = None\ndef f(): return 2 if gone else 1"
        )
    project.write({"p/__init__.py": "", "p/m.py": source, "fix.patch": DIFF})
    project.write({"fork.py": "def f(): return 2"})
    return lambda **options: VERBS[request.param](project.root, **options)


def value():
    return importlib.import_module("p.m").f()


@pytest.mark.parametrize(("answer", "result"), [(True, (2, "applied")), (False, (1, "skipped"))])
def test_when_is_asked_once_and_only_at_the_import(verb, answer, result):
    answers = [answer]
    patch = verb(when=answers.pop)
    assert (answers, patch.state) == ([answer], "pending")
    assert (value(), patch.state) == result
    assert lazypatch.verify().ok


def test_when_is_not_asked_if_requires_objects(verb):
    patch = verb(requires="not-installed", when=lambda: 1 / 0)
    assert (value(), patch.state) == (1, "skipped")


def test_guard_that_raises_fails_each_import(verb):
    patch = verb(when=lambda: 1 / 0)
    for _ in range(2):
        with pytest.raises(lazypatch.PatchError) as failure:
            value()
        assert (type(failure.value.__cause__), patch.state) == (ZeroDivisionError, "failed")


def test_guard_that_raises_brings_its_group_down(verb):
    errors = []
    with lazypatch.group("g", on_failure=errors.append, when=lambda: 1 / 0):
        patch = verb()
    assert (value(), patch.state, len(errors)) == (1, "failed", 1)
