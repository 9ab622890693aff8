"""Diffs as patch sets, the launcher's own script, ``check``, and ``lazypatch edit``."""

import json
import shlex
import sys

import pytest

from tests.edits.support import BEFORE, FIX, Repo, diff_of, prepare

SHOW = ("-c", "import pkg.a; print(pkg.a.f())")
JOB = """
    import multiprocessing
    def work(): return 1
    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(work(), pool.apply(work))
"""


@pytest.mark.parametrize("name", ["fix.patch", "1234.diff", "./fix.patch"])
def test_diff_is_a_patch_set_in_children_too(project, name):
    prepare(project, name=name)
    program = f"import subprocess, sys; subprocess.run([sys.executable, *{SHOW}])"
    result = project.lazypatch("--strict", "-v", "-p", name, "-c", program)
    assert result.stdout == "2\n" and "applied apply_diff pkg.a: (from " in result.stderr


@pytest.mark.parametrize("folder", ["patches", "patches/"])
def test_folder_stands_for_its_diffs_in_name_order(project, folder):
    third = {"pkg/a.py": "def f():\n    return 3\n"}
    project.write({"patches/2.diff": diff_of(project, FIX, third)})
    project.write({"pyproject.toml": f'[tool.lazypatch]\npatches = ["{folder}"]'})
    project.write({"patches/._1.patch": b"\0"})
    prepare(project, name="patches/1.patch")
    assert project.lazypatch(*SHOW).stdout == "3\n"


def test_module_named_patch_is_still_a_set(project):
    project.write({"port/__init__.py": "", "port/patch.py": "print('loaded')"})
    assert project.lazypatch("--no-strict", "-p", "port.patch", "-c", "").stdout == "loaded\n"
    assert "does not exist" in project.lazypatch("-p", "fix.patch", "-c", "", status=1).stderr


def test_site_enable_takes_a_diff(project, env):
    prepare(project)
    project.run(env.python, "-m", "lazypatch", "site", "enable", "fix.patch")
    assert project.run(env.python, *SHOW).stdout == "2\n"


@pytest.mark.parametrize(
    ("file", "program"),
    [("job.py", ["job.py"]), ("job.py", ["-m", "job"]), ("pkg/job.py", ["-m", "pkg.job"])],
)
@pytest.mark.parametrize("how", ["fix.patch", "__main__:work", "__main__:", "{}:work"])
def test_launcher_edits_its_script(project, file, program, how):
    project.write({file: JOB, "pkg/__init__.py": ""})
    text = (project.root / file).read_text()
    prepare(project, {file: text.replace("return 1", "return 2")}, {file: text})
    target = how.format(file[:-3].replace("/", "."))
    project.write(
        {"set.py": f"import lazypatch\nlazypatch.edit({target!r}, 'return 1', 'return 2')"}
    )
    patch_set = how if how == "fix.patch" else "set.py"
    assert project.lazypatch("--strict", "-p", patch_set, *program).stdout == "2 2\n"


def test_script_under_exec_is_missed_and_a_misspelt_name_fails(project):
    project.write({"job.py": "def work(): pass"})
    project.write({"set.py": "import lazypatch\nlazypatch.edit('job:wrok', 'pass', '1')"})
    command = ("--strict", "-p", "set.py")
    assert "did you mean 'work'" in project.lazypatch(*command, "job.py", status=1).stderr
    result = project.lazypatch("exec", *command, sys.executable, "job.py", status=1)
    assert "with the launcher" in result.stderr


def test_new_module_runs_with_dash_m(project):
    prepare(project, {"pkg/tool.py": "print(__name__)\n"})
    assert project.lazypatch("--strict", "-p", "fix.patch", "-m", "pkg.tool").stdout == "__main__\n"


def test_check_from_fitting_to_obsolete(project):
    def findings(status=0):
        result = project.lazypatch("check", "--json", "-pfix.patch", "-pset.py", status=status)
        return [(each["kind"], each["detail"]) for each in json.loads(result.stdout)["findings"]]

    prepare(project, {**FIX, "pkg/gone.py": None}, {**BEFORE, "pkg/gone.py": "x = 1\n"})
    project.write({"m.py": "x = 1", "set.py": "import lazypatch as l\nl.edit('m:x', '1', '1 + 2')"})
    assert findings() == []
    project.write({"pkg/a.py": "def f():\n    return 7\n"})
    assert [kind for kind, _ in findings(status=1)] == ["failed"]
    project.write({"pkg/a.py": FIX["pkg/a.py"], "m.py": "x = 1 + 2"})
    assert findings() == [
        ("obsolete", "upstream already has the changes to this file; take them out of the diff"),
        ("obsolete", "upstream already has this edit; delete it"),
    ]
    project.write(FIX)
    (project.root / "pkg/gone.py").unlink()
    assert (
        findings()[:3]
        == [("obsolete", "upstream already has all of this diff; delete fix.patch")] * 3
    )


def test_pytest_fixture(project):
    prepare(project, {"pkg/a.py": FIX["pkg/a.py"]})
    tests = """
        import pkg.a
        def test_diff(lazypatch):
            lazypatch.apply_diff("../fix.patch")
            lazypatch.edit("pkg.a:f", "2", "3")
            assert pkg.a.f() == 3
        def test_afterwards(): assert pkg.a.f() == 1
    """
    project.write({"t/test_it.py": tests})
    assert "2 passed" in project.python("-m", "pytest", "-q", "-p", "no:ddtrace", "-Werror").stdout


def edit(project, old, new, *modules, status=0, output="fix.patch"):
    """Runs ``lazypatch edit`` with an editor that replaces some text."""
    editor = """
        import pathlib, sys
        for file in map(pathlib.Path, sys.argv[3:]):
            file.write_bytes(file.read_bytes().replace(*(word.encode() for word in sys.argv[1:3])))
    """
    project.write({"my editor.py": editor, "tmp/kept": ""})
    visual = shlex.join([sys.executable, "my editor.py", old, new])
    env = {"VISUAL": visual, "EDITOR": "false", "TMPDIR": str(project.root / "tmp")}
    return project.lazypatch("edit", *modules, "-o", output, env=env, status=status).stderr


@pytest.mark.parametrize(
    "source",
    [
        b"def f():\n    return 1\n",
        b"\xef\xbb\xbfdef f():\r\n    return 1",
        b"#coding:latin-1\n#\xe9\ndef f():\n    return 1\n",
    ],
)
def test_edit_writes_a_diff_that_git_takes_too(project, source):
    before = {**BEFORE, "pkg/a.py": source, "pkg/__init__.py": "print('ran')\n"}
    project.write(before)
    assert edit(project, "return 1", "return 2", "pkg.a", "pkg") == "lazypatch: wrote fix.patch\n"
    edit(project, "= 5\n", "= 50\n", "pkg.sub.b")
    edit(project, "return 2", "return 3", "pkg.a")
    program = "import pkg.a, pkg.sub.b as b; print(pkg.a.f(), b.n5)"
    assert project.lazypatch("-p", "fix.patch", "-c", program).stdout == "ran\n3 50\n"
    repo = Repo(project.root / "clone", before)
    repo.git("apply", "--whitespace=nowarn", project.root / "fix.patch")
    assert project.python("-c", program, cwd="clone").stdout == "ran\n3 50\n"
    assert [path.name for path in project.root.glob("tmp/*")] == ["kept"]


def test_edit_keeps_the_rest_of_a_pull_requests_patch(project):
    before = {f"src/{name}": text for name, text in BEFORE.items()} | {"README.md": "a\n"}
    repo = Repo(project.root / "clone", before)
    changes = {"src/pkg/a.py": FIX["pkg/a.py"], "README.md": "b\n", "src/pkg/new.py": "x = 2\n"}
    repo.commit(changes, "The message")
    project.write({**BEFORE, "fix.patch": repo.git("format-patch", "-1", "--stdout")})
    edit(project, " 2\n", " 3\n", "pkg.a", "pkg.new", "pkg.sub.b")
    program = "from pkg import a, new, sub; import pkg.sub.b; print(a.f(), new.x, sub.b.n2)"
    assert project.lazypatch("-p", "fix.patch", "-c", program).stdout == "3 3 3\n"
    repo.git("reset", "-q", "--hard", "HEAD~")
    repo.git("am", "-q", project.root / "fix.patch")
    assert project.python("-c", program, cwd="clone/src").stdout == "3 3 3\n"
    assert (
        b"The message" in repo.git("log", "-1") and (repo.folder / "README.md").read_text() == "b\n"
    )


def test_work_that_does_not_compile_is_kept(project):
    data = prepare(project).read_bytes()
    said = edit(project, "return 2", "return (", "pkg.a", status=1)
    [copy] = project.root.glob("tmp/lazypatch-edit-*/pkg/a.py")
    assert "does not compile" in said and str(copy.parent.parent) in said
    assert ("return (" in copy.read_text(), (project.root / "fix.patch").read_bytes()) == (
        True,
        data,
    )


def test_file_with_a_test_left_is_not_removed(project):
    path = prepare(project, {"pkg/a.py": FIX["pkg/a.py"], "tests/test_a.py": "x = 1\n"})
    edit(project, "2", "1", "pkg.a")
    assert path.read_text().startswith("diff --git a/tests/test_a.py")


def test_hunk_that_does_not_fit_shows_no_frame_of_ours(project):
    prepare(project)
    project.write({"pkg/a.py": "", "job.py": "import pkg.a"})
    errors = project.lazypatch("-p", "fix.patch", "job.py", status=1).stderr
    assert "lazypatch/_" not in errors and "does not fit" in errors


def test_no_change_and_no_change_left(project):
    prepare(project, {"pkg/a.py": FIX["pkg/a.py"]})
    assert "nothing has changed" in edit(project, "x", "x", "pkg.a", output="other.patch")
    assert "is removed" in edit(project, "2", "1", "pkg.a")
    assert list(project.root.glob("*.patch")) == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["pkg.gone", "-o", "x.patch"], "no such module"),
        (["sys", "-o", "x.patch"], "does not simply run a source file"),
        (["pkg/a.py", "-o", "x.patch"], "malformed module name"),
        (["lib.tests.m", "-o", "x.patch"], "b/lib/tests/m.py would not mean that module"),
        (["pkg.a"], "-o FILE"),
        (["pkg.a", "-o", "gone/x.patch"], "folder that exists"),
        (["pkg.a", "-o", "pkg/a.py"], "holds no unified diff"),
        (["pkg.a", "-o", "x.patch"], "has ended with the status 1"),
    ],
)
def test_mistakes(project, arguments, words):
    project.write({**BEFORE, "lib/__init__.py": "", "lib/tests/m.py": ""})
    env = {"VISUAL": "", "EDITOR": f'"{sys.executable}" -c exit(1)', "TMPDIR": str(project.root)}
    result = project.lazypatch("edit", *arguments, env=env, status=None)
    assert result.returncode and words in result.stderr and "Traceback" not in result.stderr


def test_editor_with_an_open_quote_is_a_usage_error(project):
    result = project.lazypatch("edit", "m", "-o", "x.patch", env={"VISUAL": "vi '"}, status=2)
    assert "No closing quotation" in result.stderr


def test_script_named_edit_runs_by_its_path(project):
    project.write({"edit": "import sys; print(sys.argv)"})
    assert project.lazypatch("./edit", "x", "-o").stdout == "['./edit', 'x', '-o']\n"
    assert "-o needs a value" in project.lazypatch("edit", "x", "-o", status=2).stderr


def test_check_reads_the_modules_of_edits_and_diffs_and_runs_none(project):
    trace = "open('ran', 'w')\n"
    before = {name: trace + text for name, text in BEFORE.items()} | {"tool.py": trace}
    prepare(project, {"clean.py": trace, "tool.py": trace * 2, "pkg/sub/b.py": None}, before)
    project.write({"set.py": "import lazypatch\nlazypatch.edit('pkg.a.f', '1', '2')"})
    report = json.loads(project.lazypatch("check", "--json", "-pfix.patch", "-pset.py").stdout)
    assert [patch["state"] for patch in report["patches"]] == ["applied"] * 4
    assert not (project.root / "ran").exists()
    fingerprint = project.code("import lazypatch; print(lazypatch.fingerprint('pkg.a:f'), end='')")
    assert report["patches"][-1].items() >= {"fingerprint": fingerprint, "signature": "()"}.items()


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("m:wrok", "defines 'wrok'; did you mean 'work'"),
        ("m:sep", "it only imports sep from os"),
        ("pkg.sup.b:", "no module 'pkg.sup'; did you mean 'sub'"),
        ("pkg.sup.f", "no module 'pkg.sup'; did you mean 'sub'"),
        ("m:C.f", "if it is inherited"),
        ("m:work", "old text is not there"),
    ],
)
def test_check_tells_from_the_text_why_an_edit_fails(project, target, words):
    project.write({**BEFORE, "m.py": "from os import sep\ndef work(): pass\nclass C(B): pass"})
    project.write({"set.py": f"import lazypatch\nlazypatch.edit({target!r}, '1', '2')"})
    result = project.lazypatch("check", "--json", "-pset.py", status=1)
    assert words in json.loads(result.stdout)["findings"][0]["detail"]


def test_check_does_not_excuse_a_name_that_is_only_imported(project):
    edits = "import lazypatch\nlazypatch.edit('m:{}', '1', '2', missing='skip')"
    project.write({"m.py": "from os import sep", "a.py": edits.format("sep")})
    project.write({"b.py": edits.format("gone")})
    assert "1 failed" in project.lazypatch("check", "-pa.py", status=1).stdout
    assert "1 skipped" in project.lazypatch("check", "-pb.py").stdout


def test_check_does_not_take_a_wrong_path_for_a_deleted_module(project):
    project.write({"fix.patch": diff_of(project, {"libs/pk/m.py": "x\n"}, {"libs/pk/m.py": None})})
    said = project.lazypatch("check", "-pfix.patch", status=1).stdout
    assert "there is no module 'libs'" in said and "strip=" in said


def test_check_leaves_a_module_that_only_its_running_package_finds(project):
    project.write({"p/__init__.py": "__path__.append('far')", "far/extra.py": "x = 1"})
    project.write({"set.py": "import lazypatch\nlazypatch.edit('p.extra:x', '1', '2')"})
    assert "only running p finds its file" in project.lazypatch("check", "-pset.py").stdout
    assert project.lazypatch("-pset.py", "-c", "from p.extra import x; print(x)").stdout == "2\n"


def test_edit_drifts_with_its_parameters_and_only_if_its_source_has_changed(project):
    source = "import functools\n@functools.cache\ndef f({}): return 1\n"
    project.write({"m.py": source.format("a")})
    project.write({"set.py": "import lazypatch\nlazypatch.edit('m:f', '1', '2')"})
    lock = project.lazypatch("check", "--json", "-pset.py").stdout
    project.write({"lock.json": lock, "live.json": lock.replace('"(a)"', '"(*args)"')})
    assert "ok" in project.lazypatch("check", "-pset.py", "--against=live.json").stdout
    project.write({"m.py": source.format("a, b")})
    result = project.lazypatch("check", "-pset.py", "--against=lock.json", status=1)
    assert "gained the parameter b" in result.stdout
