"""``lazypatch edit`` on conflicts, beside other diffs, and with ``--from``."""

import shlex

import pytest

from tests.upgrades.support import STEP, diff, edit, take

FIX = STEP.replace("+ 1", "+ 2")
CONFLICTING = STEP.replace("c + 1", "c * 5")
PROJECT = {"pyproject.toml": "[tool.lazypatch]\npatches = ['p']"}
RUN = ("-c", "import m; print(m.step(1))")


def changed_lines(project, name="x.patch"):
    lines = (project.root / name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line[:1] in "+-" and line[:3] not in ("+++", "---")]


def test_conflicts_are_opened_and_all_else_is_merged(project):
    data = b"Why.\n" + b"".join(diff(STEP, FIX, f"{name}.py") for name in ("m", "n", "gone"))
    project.write({"x.patch": data, "m.py": CONFLICTING, "n.py": STEP.replace("a = x", "a = 0")})
    assert "marker, at line 5" in edit(project, "", "-ox.patch", status=1)
    assert (project.root / "x.patch").read_bytes() == data
    edit(project, f"{take(3)}\ntext *= file.stem != 'gone'\nassert file.stem != 'n'", "-ox.patch")
    assert project.lazypatch("check", "-px.patch").stdout == "ok: 2 patches (2 applied)\n"
    assert changed_lines(project)[:2] == ["-    d = c * 5", "+    d = c + 2"]
    assert "has no conflict" in edit(project, "1 / 0", "-ox.patch")


def test_work_with_a_marker_left_can_be_opened_again(project):
    project.write({"x.patch": diff(STEP, FIX), "m.py": CONFLICTING})
    said = edit(project, "text = text.replace('g = e', 'g = -e')", "-ox.patch", status=1)
    edit(project, take(3), *shlex.split(said.splitlines()[-1])[2:])
    assert project.lazypatch("-px.patch", *RUN).stdout == "-3\n"


def test_underlined_heading_is_no_marker(project):
    top = '"""\nHeading\n=======\n"""\n'
    project.write({"x.patch": diff(top + STEP, top + FIX), "m.py": top + CONFLICTING})
    assert "wrote" in edit(project, take(3), "-ox.patch")


def test_new_diff_builds_on_the_earlier_ones_and_names_a_later_one_that_it_breaks(project):
    project.write({**PROJECT, "m.py": STEP, "p/1.patch": diff(STEP, FIX)})
    edit(project, "text = text.replace('+ 2', '+ 3')", "m", "-op/3.patch")
    assert project.lazypatch(*RUN).stdout == "4\n"
    said = edit(
        project,
        "assert '+ 2' in text; text = text.replace('= x', '= 9')",
        "m",
        "-op/2.patch",
        status=1,
    )
    assert "wrote" in said and "p/3.patch no longer fits" in said
    project.lazypatch("rebase")
    assert project.lazypatch(*RUN).stdout == "12\n"


def test_first_diff_of_an_empty_folder(project):
    project.write({**PROJECT, "m.py": STEP, "p/.keep": ""})
    said = edit(project, "text = text.replace('+ 1', '+ 2')", "m", "-op/1.patch")
    assert said == "lazypatch: wrote p/1.patch\n"


def test_conflict_of_an_earlier_diff_comes_first(project):
    project.write({**PROJECT, "m.py": CONFLICTING, "p/1.patch": diff(STEP, FIX)})
    assert "edit -o p/1.patch" in edit(project, "", "m", "-op/2.patch", status=1)


def test_options_of_the_project_hold(project):
    table = "[tool.lazypatch]\npatches = [{path = 'x.patch', package = 'pkg'}]"
    project.write({"pyproject.toml": table, "pkg/m.py": STEP, "pkg/n.py": "x = 1\n"})
    project.write({"x.patch": diff(STEP, FIX)})
    edit(project, "text = 'x = 2'", "pkg.n", "-ox.patch")
    assert project.lazypatch("-c", "from pkg import m, n; print(m.step(n.x))").stdout == "4\n"


@pytest.mark.parametrize("release", [STEP, FIX, STEP.replace("a = x", "a = 0")])
def test_diff_that_is_only_looked_at_stays(project, release):
    project.write({"x.patch": diff(STEP, FIX), "m.py": release})
    assert "stays as it is" in edit(project, "", "m", "-ox.patch")
    assert (project.root / "x.patch").read_bytes() == diff(STEP, FIX)


def test_diff_that_has_changed_meanwhile_stays(project):
    project.write({"x.patch": diff(STEP, FIX), "m.py": STEP})
    program = "open('x.patch', 'a').write('Signed\\n'); text += 'mine = 1'"
    said = edit(project, program, "m", "-ox.patch", status=1)
    assert "changed meanwhile" in said
    assert (project.root / "x.patch").read_text().endswith("Signed\n")
    project.write({"x.patch": diff(STEP, FIX.replace("a = x", "a = 9"))})
    edit(project, "", *shlex.split(said.splitlines()[-1])[2:])
    assert {"+    a = 9", "+    d = c + 2", "+mine = 1"} < set(changed_lines(project))


@pytest.mark.posix
def test_ctrl_c_belongs_to_the_editor(project):
    project.write({"m.py": STEP})
    program = "import time; os.kill(os.getppid(), 2); time.sleep(0.5); text += 'x = 1'"
    assert edit(project, program, "m", "-ox.patch") == "lazypatch: wrote x.patch\n"


@pytest.mark.posix
def test_kill_leaves_the_diff_and_the_work(project):
    project.write({"x.patch": diff(STEP, FIX), "m.py": STEP})
    edit(project, "os.kill(os.getppid(), 9); text += 'mine = 1'", "m", "-ox.patch", status=-9)
    assert (project.root / "x.patch").read_bytes() == diff(STEP, FIX)
    assert "mine" in next(project.root.glob("tmp/*/m.py")).read_text()


MODEL = '''
    from helpers import scale
    class Model:
        @staticmethod
        def run(x):
            """Runs it.

            Twice."""
            text = """a
    b"""
            return scale(x)
    class Sub(Model): pass
    def walk(n): return n and walk(n - 1)
'''
PORT = '''
    import npu.ops as ops
    import lazypatch as z
    from fast_helpers import scale
    @z.replace("m:Model.run")
    def npu_run(x):
        """Runs it.

        Twice."""
        text = """a
    b"""
        return ops.cast(scale(x), FORMAT)
    FORMAT = 1
    def npu_walk(n): return n and npu_walk(n - 2)
'''
COPIES = {"m.py": MODEL, "port.py": PORT, "helpers.py": "def scale(x): pass"}


def test_copy_of_a_method(project):
    project.write({**COPIES, "fast_helpers.py": "def scale(x): return x"})
    said = edit(project, "", "m:Model.run", "--from", "port:npu_run", "-ox.patch")
    assert changed_lines(project) == [
        "-        return scale(x)",
        "+        return ops.cast(scale(x), FORMAT)",
    ]
    assert said.replace("lazypatch: ", "").splitlines() == [
        "m lacks FORMAT, which the copy uses: from port import FORMAT",
        "m lacks ops, which the copy uses: import npu.ops as ops",
        "scale is fast_helpers.scale for the copy, but helpers.scale in m",
        "wrote x.patch",
    ]


def test_copy_that_would_mean_something_else(project):
    logger = "import logging\nlog = logging.getLogger(__name__)\n"
    project.write({"m.py": logger + "class A:\n    def run(self, x): pass"})
    project.write({"port.py": logger + "class B:\n    def run(self): log.info(super().run(1))"})
    said = edit(project, "", "m:A.run", "--from", "port:B.run", "-ox.patch").splitlines()
    assert (
        len(said) == 3 and "super()" in said[0] and "(self), and the original (self, x)" in said[1]
    )


def test_copy_that_calls_itself_and_a_target_that_is_re_exported(project):
    project.write({**COPIES, "api.py": "from m import walk"})
    edit(project, "", "api.walk", "--from", "port.npu_walk", "-ox.patch")
    assert changed_lines(project)[1] == "+def walk(n): return n and walk(n - 2)"


@pytest.mark.parametrize(
    ("target", "copy", "words"),
    [
        ("m:Sub.run", "port:npu_run", "is inherited; name m:Model.run"),
        ("m:wlak", "port:npu_run", "did you mean 'walk'"),
        ("m:walk", "port:npu_wlak", "did you mean 'npu_walk'"),
        ("m:walk", "port:FORMAT", "no def or class"),
        ("m:Model", "port:npu_run", "only one of the two is a class"),
    ],
)
def test_copy_that_cannot_be_used(project, target, copy, words):
    project.write(COPIES)
    assert words in edit(project, "", target, "--from", copy, "-ox.patch", status=1)
    assert not (project.root / "x.patch").exists()
