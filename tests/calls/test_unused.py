"""Which patches and hunks ran."""

import difflib

import pytest

from tests.calls.support import Run, needs_monitoring

pytestmark = needs_monitoring
LIBRARY = """
    import functools, math
    def logged(function):
        @functools.wraps(function)
        def wrapper(*args): return function(*args)
        return wrapper
    def f(): return 1
    @logged
    def decorated(): return 1
    @logged
    def sibling(): return 1
    @functools.lru_cache
    def cached(): return 1
    async def later(): return 1
    def steps(): yield 1
    class C:
        def method(self): return 1
        @classmethod
        def made(cls): return 1
        @staticmethod
        def static(): return 1
        @property
        def size(self): return 1
        @size.setter
        def size(self, value): pass
        @functools.cached_property
        def once(self): return 1
    one = C()
    TABLE = {"key": lambda: 1}
    floor = math.floor
    LIMIT = 1
"""
USES = {
    "m:f": "m.f()",
    "m:decorated": "m.decorated()",
    "m:cached": "m.cached()",
    "m:later": "import asyncio; asyncio.run(m.later())",
    "m:steps": "list(m.steps())",
    "m:C.method": "m.C().method()",
    "m:C.made": "m.C.made()",
    "m:C.static": "m.C.static()",
    "m:C.size": "m.C().size",
    "m:C.once": "m.C().once",
    "m:one.method": "m.one.method()",
    "m:TABLE['key']": "m.TABLE['key']()",
    "m:floor": "m.floor(1.5)",
}


@pytest.mark.parametrize("target", USES)
def test_one_wrapper_on_all_targets_is_used_only_where_it_is_called(project, target):
    targets = [e for e in USES if (e, target) != ("m:C.method", "m:one.method")]
    patches = f"for target in {targets}: z.around(target, through)"
    run = Run(project, LIBRARY, patches, "m.sibling(); m.C().size = 2\n" + USES[target])
    assert (set(run.unused), run.bypassed) == (set(targets) - {target}, {})
    assert run.last_line == f"lazypatch: 1 of {len(targets)} patches ran"


@pytest.mark.parametrize(
    "patch",
    [
        "z.replace(target, lambda *args: 2)",
        "z.wrap(target, lambda old: lambda *args: old(*args))",
        "z.wrap(target, functools.cache)",
        "z.replace(target, functools.partial(lambda value, *args: value, 2))",
        "z.replace(target, (lambda name: lambda: name)(target))",
        "z.replace(target, Mock())",
        "z.replace(target, Mock().reset_mock)",
        "z.around(target, through, in_place=True)",
        "z.replace(target, lambda *args: 2, in_place=True)",
    ],
)
def test_each_way_to_patch(project, patch):
    patches = "from unittest.mock import Mock\n"
    patches += f"for target in ('m:f', 'm:decorated', 'm:sibling'): {patch}"
    run = Run(project, LIBRARY, patches, "m.decorated()")
    assert (set(run.unused), run.bypassed) == ({"m:f", "m:sibling"}, {})


def test_layer_that_a_wrapper_never_calls_is_unused(project):
    patches = "z.replace('m:f', lambda: 2)\nz.around('m:f', lambda *_: 3)"
    run = Run(project, LIBRARY, patches, "m.f()")
    assert [e["patch"]["verb"] for e in run.report["findings"]] == ["replace"]


@pytest.mark.parametrize(("program", "is_used"), [("m.C().method()", True), ("m.C", False)])
def test_class_is_used_if_one_of_its_methods_ran(project, program, is_used):
    patches = "z.wrap('m:C', lambda C: type('C', (C,), {'method': lambda self: 2}))"
    assert bool(Run(project, LIBRARY, patches, program).unused) is not is_used


@pytest.mark.parametrize(("program", "is_used"), [("m.C().method()", True), ("", False)])
def test_class_whose_methods_come_from_a_mixin(project, program, is_used):
    patches = """
        class Mixin:
            def method(self): return 2
        z.wrap("m:C", lambda C: type("C", (Mixin, C), {"extra": lambda self: 3}))
        import m
        Mixin().method()
    """
    assert bool(Run(project, LIBRARY, patches, program).unused) is not is_used


def test_data_c_functions_and_skipped_patches_are_not_judged(project):
    patches = """
        z.replace("m:LIMIT", 2)
        z.replace("m:f", abs)
        z.around("m:steps", through, when=lambda: False)
    """
    assert Run(project, LIBRARY, patches, "").last_line == "lazypatch: 0 of 0 patches ran"


def test_patch_on_a_module_that_nobody_imports(project):
    project.write({"other.py": "def f(): pass\nN = 1"})
    run = Run(project, LIBRARY, "z.around('other:f', through); z.replace('other:N', 2)", "")
    assert run.unused == {"other:f": "no process ran it; none imported its module"}


def test_hunks_are_numbered_and_counted(project):
    old = "".join(f"def f{number}():\n    return {number}\n" for number in range(40))
    new = old.replace("return 0\n", "x = 1\n    return x\n").replace("return 10\n", "return -1\n")
    new = new.replace("def f20", "def new():\n    return 1\ndef f20").replace(
        "def f30", "N = 1\ndef f30"
    )
    diff = difflib.unified_diff(old.splitlines(True), new.splitlines(True), "a/m.py", "b/m.py")
    project.write({"fix.patch": "".join(diff)})
    run = Run(project, old, "z.around('m:f5', through)", "m.f10(); m.f5()", "-p", "fix.patch")
    assert list(run.unused.values()) == ["no new line ran of hunk 1, hunk 3"]
    assert run.last_line == "lazypatch: 1 of 1 patches and 2 of 4 hunks ran"
    counts = {"patches": 1, "patches_ran": 1, "hunks": 4, "hunks_ran": 2, "caveats": []}
    assert run.report["calls"] == counts


@pytest.mark.parametrize("head", ["", "import m", "z.around('m:f', through, early=True)"])
def test_edit_counts_only_if_its_own_line_runs(project, head):
    library = "def f(x):\n    if x:\n        return 1\n    return 2\n"
    patches = (
        f"{head}\nz.edit('m:f', 'return 1', 'return 3')\nz.edit('m:f', 'return 2', 'return 4')"
    )
    run = Run(project, library, patches, "assert m.f(0) == 4")
    [finding] = run.report["findings"]
    assert finding["kind"] == "unused" and finding["patch"]["origin"].endswith("s.py:4")


def test_edit_is_still_watched_after_another_is_undone(project):
    program = "import lazypatch\nwith lazypatch.edit('m:f', 'x', 'y'): m.f()\nm.g()"
    library = "def f():\n    x = 1\ndef g():\n    return 1\n"
    assert not Run(project, library, "z.edit('m:g', '1', '2')", program).unused


def test_module_that_a_diff_adds(project):
    diff = "--- /dev/null\n+++ b/pkg/new.py\n@@ -0,0 +1,2 @@\n+def f():\n+    return 1\n"
    project.write({"pkg/__init__.py": "", "new.patch": diff})
    for program, count in (("", 0), ("import pkg.new", 0), ("import pkg.new; pkg.new.f()", 1)):
        run = Run(project, "", "z.apply_diff('new.patch')", program)
        assert run.last_line == f"lazypatch: {count} of 1 hunks ran"


def test_callbacks_dummies_and_redirects_count_when_they_act(project):
    project.write({"other.py": "", "fork.py": "", "old.py": ""})
    patches = """
        z.on_import("m", id); z.on_import("other", id)
        z.dummy("absent"); z.dummy("lacking", visible_to="m")
        z.redirect("old", "fork.py")
    """
    assert set(Run(project, "", patches, "import absent").unused) == {"other", "lacking", "old"}


@pytest.mark.parametrize(("program", "count"), [("", 0), ("m.f()", 1)])
def test_edit_of_a_function_that_has_one_line(project, program, count):
    run = Run(project, LIBRARY, "z.edit('m:f', 'return 1', 'return 2')", program)
    assert run.last_line == f"lazypatch: {count} of 1 hunks ran"
