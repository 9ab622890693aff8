"""``check`` where a module cannot be imported, and with ``--no-import``."""

import pytest

from tests.upgrades.support import diff, findings, kinds, report

LIBRARY = {
    "lib/__init__.py": """
        from .core import *
        from .core import helper as renamed
        from . import state as mpu
        from .listed import *
    """,
    "lib/core.py": """
        import dataclasses, functools, sys
        from typing import TYPE_CHECKING
        from .base import Base
        if TYPE_CHECKING:
            from .base import Base as Typed
        EPS = 1e-5
        def step(x, axis=-1, eps=EPS, *, kind=int): pass
        def helper(): pass
        def _private(): pass
        if sys.platform == "none":
            def branch(): pass
        else:
            def branch(fast=True): pass
        try:
            from ._fast import dumps
        except ImportError:
            def dumps(value): pass
        second = helper
        cached = functools.cache(step)
        TABLE = {"k": helper, "n": 1}
        TABLE["late"] = step
        class Model(Base):
            def __hidden(self): pass
            @property
            def size(self): return 1
            @size.setter
            def size(self, value): pass
            class Inner:
                @staticmethod
                async def make(a, /, b=(1, "x")): pass
        Model.attached = helper
        @dataclasses.dataclass
        class Config:
            size: int
            depth: int = dataclasses.field(default=2, kw_only=True)
            names: list = dataclasses.field(default_factory=list)
        @dataclasses.dataclass
        class Larger(Config):
            width: float = EPS
        if __name__ == "__main__":
            def main(): pass
    """,
    "lib/base.py": "class Base:\n    def __init__(self, config): pass\n    def run(self): pass",
    "lib/state.py": "def rank(): pass",
    "lib/listed.py": "__all__ = ['shown']\ndef shown(): pass\ndef unlisted(): pass",
}
THERE = [
    *("lib:step", "lib:renamed", "lib.mpu.rank", "lib:shown", "lib.core.Model.run", "lib.core:EPS"),
    *("lib.core:dumps", "lib.core:second", "lib.core:cached", "lib:Model", "lib.core:Larger"),
    *("lib.core:TABLE['k']", "lib.core:TABLE['n']", "lib.core:TABLE['late']", "lib:Model.attached"),
    *("lib:Model._Model__hidden", "lib:Model.size", "lib:Model.Inner.make", "lib:Config.__init__"),
]
GONE = [
    *("lib:stepp", "lib:_private", "lib:unlisted", "lib.core:Typed", "lib.core:main", "lib.cor:f"),
    *("lib:Model.rn", "lib:Modl.run", "lib:Config.size", "lib.mpu.size", "absent:f"),
]


def wrapping(targets, more=""):
    return f"import lazypatch\nfor t in {targets!r}: lazypatch.wrap(t, lambda old: old{more})"


def test_source_agrees_with_an_import(project):
    project.write(
        {**LIBRARY, "s.py": wrapping([*THERE, "lib.core:branch", *GONE], ", early=False")}
    )
    live, read = (report(project, "-ps.py", *flag, status=1) for flag in ([], ["--no-import"]))
    failed = {each["target"] for each in read["patches"] if each["state"] == "failed"}
    assert failed == set(GONE) and "from_source" not in live
    assert live["patches"] == read["patches"]
    signatures = {each["target"]: each["signature"] for each in read["patches"]}
    assert signatures["lib:step"] == "(x, axis=-1, eps=1e-05, *, kind=...)"
    assert signatures["lib.core:Larger"] == "(size, names=..., width=1e-05, *, depth=2)"


@pytest.mark.parametrize(
    "obstacle",
    ["import accelerator", "raise OSError('no device')", "import os; os.environ['NPU_HOME']"],
)
def test_check_falls_back_by_itself(project, obstacle):
    project.write({**LIBRARY, "lib/base.py": f"{obstacle}\n{LIBRARY['lib/base.py']}"})
    project.write({"s.py": wrapping(THERE), "bad.py": wrapping(["lib.core:stepp"])})
    result = project.lazypatch("check", "-ps.py")
    assert result.stdout.endswith(f"applied); {len(THERE)} judged from source\n")
    assert result.stderr.count("reading the source") == 1
    assert "did you mean 'step'" in findings(project, "-pbad.py", status=1)["lib.core:stepp"][1]


@pytest.mark.parametrize(
    "patch",
    [
        "lazypatch.replace('lib.base:register', lambda: 0)",
        "lazypatch.edit('lib.user:', 'import json', 'import jsno')",
    ],
)
def test_import_that_a_patch_breaks_is_a_failure(project, patch):
    user = "import json\nfrom .base import register\nregister(1)\ndef f(): pass"
    project.write({"lib/base.py": "def register(x): pass", "lib/user.py": user})
    project.write({"s.py": f"{wrapping(['lib.user:f'])}\n{patch}"})
    kind, detail = findings(project, "-ps.py", status=1)["lib.user:f"]
    assert kind == "failed" and "with the patches, its module cannot be imported" in detail


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("def __getattr__(name): pass", "m:x"),
        ("globals().update(x=1)", "m:x"),
        ("import sys\nsetattr(sys.modules[__name__], 'x', 1)", "m:x"),
        ("def start():\n    global x\n    x = 1", "m:x"),
        ("from accelerator import *", "m:x"),
        ("try:\n    from accelerator import x\nexcept ImportError:\n    pass", "m:x"),
        ("import accelerator\nclass C(accelerator.Base): pass", "m:C.x"),
        ("def adds(cls): return cls\n@adds\nclass C: pass", "m:C.x"),
        ("class M(type): pass\nclass C(metaclass=M): pass", "m:C.x"),
        ("class C: pass\nfor name in 'x': setattr(C, name, 1)", "m:C.x"),
        ("T = {}", "m:T['x']"),
        ("thing = object()", "m:thing.x"),
    ],
)
def test_where_the_source_cannot_tell(project, text, target):
    project.write({"m.py": text, "s.py": wrapping([target])})
    assert kinds(project, "-ps.py", "--no-import", status=0) == {target: "unchecked"}


def test_reading_globals_or_a_circle_of_stars_hides_nothing(project):
    project.write(
        {"a.py": "from b import *\nfrom c import *\nprint(globals()['x'])", "c.py": "x = 1"}
    )
    project.write({"b.py": "from a import *", "s.py": wrapping(["a:x", "b:x", "a:y"])})
    assert kinds(project, "-ps.py", "--no-import") == {"a:y": "failed"}


def test_no_import_runs_nothing(project):
    trace = "open('ran', 'w').close()\n"
    patches = """
        import lazypatch as z
        z.replace("p.m:f", z.ref("port:f"), requires="packaging")
        z.replace("os:getenv", z.ref("port:getenv"))
        z.on_import("p.m", z.ref("port:f"))
        z.on_import("p.*", print)
        z.redirect("p.old", "p.m")
        z.redirect("p.forked", "fork.py")
        z.wrap("p.old:f", print)
        z.wrap("p.forked:g", print)
        z.dummy("apex")
        z.replace("apex.fused:f", print)
    """
    project.write({"p/__init__.py": trace, "p/m.py": trace + "def f(): pass", "p/forked.py": ""})
    project.write({"port.py": trace + "def f(*a, **k): pass\ngetenv = f", "s.py": patches})
    project.write({"fork.py": trace + "def g(): pass"})
    expected = {"p.m": "unchecked", "p.*": "unchecked", "apex": "pending"}
    assert kinds(project, "-ps.py", "--no-import", status=0) == expected
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize("flag", [[], ["--no-import"]])
@pytest.mark.parametrize(
    ("ref", "port", "words"),
    [
        ("port:f", "import npu\ndef f(x): pass", None),
        ("port:g", "import npu\ndef f(x): pass", "has no attribute 'g'"),
        ("prot:f", "", "no module 'prot'"),
        ("port:f", "import npu\nfrom m import gone\ndef f(x): pass", "line 2 of port"),
        ("port:f", "import npu\ndef f(x:", "SyntaxError"),
        ("port:f", "import npu\ndef f(): pass", "refuses some of those calls"),
    ],
)
def test_refs(project, flag, ref, port, words):
    project.write({"m.py": "def f(x): pass", "port.py": port})
    project.write({"s.py": f"import lazypatch as z\nz.replace('m:f', z.ref({ref!r}))"})
    found = findings(project, "-ps.py", *flag)
    assert words in found["m:f"][1] if words else not found


def test_options_work_as_after_an_import(project):
    source = "def f(): pass\ndef g(): pass\nclass C: pass\n"
    project.write({"m.py": source})
    right = project.code("import lazypatch; print(lazypatch.fingerprint('m:f'), end='')")
    patches = f"""
        import lazypatch as z, sys
        z.wrap("m:f", print, expect="{right}")
        z.wrap("m:g", print, expect="{right}")
        z.wrap("m:skipped", print, missing="skip")
        z.wrap("m:guarded", print, when=lambda: False)
        z.wrap("m:asks", print, when=lambda: sys.modules["m"].NEW)
        z.replace("m:new", print, missing="add")
        z.wrap("m.new", print)
        z.wrap("m:from_diff", print)
        z.around("m:C", lambda *args: 0)
        z.wrap("torch:cuda", print)
        z.wrap("trch:cuda", print)
    """
    source = "import torch\n" + source
    project.write({"m.py": source, "s.py": patches})
    project.write({"x.patch": diff(source, source + "def from_diff(): pass\n")})
    assert kinds(project, "-px.patch", "-ps.py", status=1) == {
        **dict.fromkeys(["m:g", "m:C", "trch:cuda"], "failed"),
        **dict.fromkeys(["m:asks", "torch:cuda"], "unchecked"),
        "m:new": "added",
    }


def test_diff_that_when_skips_is_still_compared(project):
    patches = "import lazypatch as z\nz.apply_diff('x.patch', when=lambda: False)"
    project.write({"m.py": "x = 1\n", "x.patch": diff("x = 1\n", "x = 2\n"), "s.py": patches})
    assert kinds(project, "-ps.py", status=0) == {}
    project.write({"m.py": "x = 5\n"})
    kind, detail = findings(project, "-ps.py", status=0)["m:"]
    assert kind == "unchecked" and "+x = 5" in detail


def test_each_file_is_parsed_once(project):
    patches = """
        import lazypatch, sys
        def note(event, arguments):
            if event == "compile" and "def f0" in str(arguments[0]):
                print("parsed", file=sys.stderr)
        sys.addaudithook(note)
        for number in range(50):
            for module in "ab":
                lazypatch.replace(f"{module}:f{number}", len)
    """
    text = "".join(f"def f{number}(x): pass\n" for number in range(50))
    project.write({"a.py": text, "b.py": text + "#", "s.py": patches})
    assert project.lazypatch("check", "--json", "--no-import", "-ps.py").stderr == "parsed\n" * 2


def test_stale_holders_take_one_line_each_on_a_passing_check(project):
    project.write({"m.py": "def f(): pass\nA, B = [f], [f]"})
    project.write({"s.py": "import lazypatch\nlazypatch.replace('m:f', lambda: 0, early=False)"})
    lines = project.lazypatch("check", "-ps.py").stdout.splitlines()
    assert lines[1] == "stale      m:f, held by m.A[0], and more" and len(lines) == 5
    assert "m.B[0]" in project.lazypatch("check", "-v", "-ps.py").stdout
