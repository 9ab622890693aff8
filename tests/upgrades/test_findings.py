"""What ``check`` says of edits and diffs: misfits, ``undefined`` and ``shadowed``."""

import pytest

from tests.upgrades.support import STEP, diff, findings, kinds

NUMBERS = "".join(f"V{number} = {number}\n" for number in range(60))


def test_check_lists_every_misfit_and_a_run_only_the_first(project):
    def with_values(value):
        return "".join(f"V{n} = {value if n % 10 == 5 else n}\n" for n in range(60))

    project.write({"x.patch": diff(NUMBERS, with_values(0)), "m.py": with_values(-1)})
    detail = findings(project, "-px.patch", status=1)["m:"][1]
    assert all(f"\n  -V{n} = {n}\n  +V{n} = -1" in detail for n in range(5, 60, 10))
    said = project.lazypatch("-px.patch", "-c", "import m", status=1).stderr
    assert "5 more hunks do not fit" in said and "V15" not in said


def test_code_keeps_its_indentation_and_long_lines_show_where_they_differ(project):
    old = STEP.replace("b = a", f"b = [{'a, ' * 60}1][0]")
    project.write({"x.patch": diff(old, old.replace("+ 1", "+ 2"))})
    project.write(
        {"m.py": old.replace("a, 1]", "a, 77]").replace("    e = d", "    new()\n    e = d")}
    )
    lines = project.lazypatch("check", "-px.patch", status=1).stdout.splitlines()
    assert "  +    new()" in lines and max(map(len, lines)) <= 80
    assert any(line.startswith("  +    ...") and "77]" in line for line in lines)


@pytest.mark.parametrize(
    ("upstream", "is_said"),
    [("d = min(\n        c + 1, LIMIT\n    )", True), ("d = c * 5", False)],
)
def test_change_that_upstream_has_in_another_form(project, upstream, is_said):
    project.write({"x.patch": diff(STEP, STEP.replace("c + 1", "min(c + 1, LIMIT)"))})
    project.write({"m.py": STEP.replace("d = c + 1", upstream)})
    assert ("already" in findings(project, "-px.patch")["m:"][1]) == is_said


@pytest.mark.parametrize(
    ("before", "old", "new", "name"),
    [
        ("", "return x", "return math.floor(x)", "math"),
        ("", "return x", "return y", "y"),
        ("import math\ndef g(): return math.pi\n", "import math", "pass", "math"),
        ("TYPE_CHECKING = 0\nif TYPE_CHECKING: import math\n", "return x", "math.pi", "math"),
        ("", "return x", "from other import gone", "gone"),
        ("import math\n", "return x", "return math.floor(len([y for y in x]))", None),
        ("from other import *\n", "return x", "return there", None),
        ("from absent import *\n", "return x", "return anything", None),
        ("", "return x", "y: Unknown = x.attribute", None),
        ("def g():\n    global y\n    y = 1\n", "return x", "return y", None),
        ("def g(): return injected\n", "return x", "return injected", None),
        ("", "return x", "import torch_npu; from other import there", None),
    ],
)
def test_undefined(project, before, old, new, name):
    project.write({"m.py": before + "def f(x):\n    return x\n", "other.py": "there = 1"})
    project.write({"s.py": f"import lazypatch\nlazypatch.edit('m:', {old!r}, {new!r})"})
    found = findings(project, "-ps.py", status=0)
    assert found["m:"][0] == "undefined" and repr(name) in found["m:"][1] if name else not found


def test_name_that_another_patch_supplies_is_not_undefined(project):
    patches = """
        import lazypatch as z
        z.edit("m:f", "1", "math.pi + ADDED")
        z.edit("m:", "import os", "import math")
        z.replace("m:ADDED", 1, missing="add")
    """
    project.write({"m.py": "import os\ndef f(): return 1", "s.py": patches})
    assert kinds(project, "-ps.py", "--no-import") == {"m:ADDED": "added"}


SOURCE = """
    def mark(function): return function
    @mark
    def f(x=0): return x + 1
    def g(): return 5
    class Base:
        def run(self): return 7
    class Sub(Base): pass
"""
EDIT = "z.edit('m:f', '+ 1', '+ 2')"


@pytest.mark.parametrize(
    ("patches", "is_shadowed"),
    [
        (f"{EDIT}; z.replace('m:f', lambda x=0: 0)", True),
        (f"z.replace('m:f', lambda x=0: 0, in_place=True); {EDIT}", True),
        (f"{EDIT}; z.replace('m:f', z.ref('port:f'))", True),
        ("z.edit('m:Base', '7', '8'); z.replace('m:Base.run', lambda self: 0)", True),
        (f"{EDIT}; z.replace('m:f', lambda x=0: z.original('m:f')(x))", False),
        (f"{EDIT}; z.replace('m:f', z.ref('calling:f'))", False),
        (f"{EDIT}; z.replace('m:f', lambda x=0: 0, when=lambda: False)", False),
        (f"{EDIT}; z.wrap('m:f', lambda old: old)", False),
        (f"{EDIT}; z.replace('m:g', lambda: 0)", False),
        ("z.edit('m:f', '@mark', '#'); z.replace('m:f', lambda x=0: 0)", False),
        ("z.edit('m:Base', '7', '8'); z.replace('m:Sub.run', lambda self: 0)", False),
    ],
)
def test_shadowed_in_a_check_and_in_a_run(project, patches, is_shadowed):
    project.write({"m.py": SOURCE, "s.py": f"import lazypatch as z\n{patches}"})
    project.write({"port.py": "def f(x=0): return 0"})
    project.write({"calling.py": "from m import f as _f\ndef f(x=0): return _f(x)"})
    for flag in ([], ["--no-import"]):
        found = kinds(project, "-ps.py", *flag, status=int(is_shadowed))
        assert ("shadowed" in found.values()) == is_shadowed
    said = project.lazypatch("-ps.py", "-c", "import m", status=int(is_shadowed)).stderr
    assert "shadowed" in said if is_shadowed else not said


def test_only_the_diff_that_is_under_the_replacement_is_shadowed(project):
    text = STEP + "\n" * 8 + "def other():\n    return 1\n"
    project.write({"m.py": text, "1.patch": diff(text, text.replace("return 1", "return 2"))})
    project.write({"2.patch": diff(text, text.replace("+ 1", "+ 2"))})
    project.write({"s.py": "import lazypatch\nlazypatch.replace('m:step', abs)"})
    said = project.lazypatch("check", "-p1.patch", "-p2.patch", "-ps.py", status=1).stdout
    assert "from 2.patch" in said and "1.patch" not in said
