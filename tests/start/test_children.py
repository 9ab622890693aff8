"""Every way of starting reaches every process, once."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import lazypatch
from tests.support import M, environment

SET = "my sets, 'é\" %s/set.py"
FILES = {
    "app/m.py": M,
    SET: "import lazypatch\nlazypatch.around('m:f', lambda f, *_: f() + 10)",
    "app/job.py": """
        import multiprocessing, os, subprocess, sys
        def work(_=None):
            import m
            return m.f()
        if __name__ == "__main__" and sys.argv[1:] == ["leaf"]:
            print(work())
        elif __name__ == "__main__":
            def run(role):
                command = [sys.executable, os.path.abspath(__file__), role]
                return int(subprocess.check_output(command, cwd="/"))
            if sys.argv[1:] == ["middle"]:
                sys.exit(print(run("leaf")))
            results = [run("middle")]
            for method in ("spawn", "forkserver", "fork"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    results += pool.map(work, [0])
            print(work(), *results)
    """,
}
EVERYWHERE = "11 11 11 11 11\n"


@pytest.fixture(autouse=True)
def files(project):
    project.write(FILES)


class Venv:
    """A real virtual environment, which sees this checkout while `link` exists."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin" / "python"
        paths = {"base": str(folder), "platbase": str(folder)}
        self.packages = Path(sysconfig.get_path("purelib", "posix_prefix", paths))
        self.link = self.packages / "lazypatch"
        self.link.symlink_to(Path(lazypatch.__file__).parent)


@pytest.fixture
def env(project):
    return Venv(project.root / "venv")


def test_launcher(project):
    assert project.lazypatch("-p", SET, "app/job.py").stdout == EVERYWHERE


@pytest.mark.parametrize("options", [[], ["--strict"]])
def test_exec(project, options):
    command = ["sh", "-c", '"$0" app/job.py', sys.executable]
    assert project.lazypatch("exec", *options, "-p", SET, *command).stdout == EVERYWHERE


@pytest.mark.parametrize("children", [False, True])
def test_install(project, children):
    program = f"""
        import lazypatch, subprocess, sys
        lazypatch.install({SET!r})
        lazypatch.install(children={children})
        subprocess.run([sys.executable, "app/job.py"])
        lazypatch.uninstall()
        subprocess.run([sys.executable, "app/job.py", "leaf"])
    """
    assert project.code(program) == (EVERYWHERE if children else "1 1 1 1 1\n") + "1\n"


def test_relative_names_keep_their_meaning_in_another_folder(project):
    project.write({"as_module.py": FILES[SET], "as_file.py": FILES[SET]})
    inner = "import lazypatch; lazypatch.install(); import m; print(m.f())"
    outer = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}], cwd='app')"
    result = project.lazypatch("-p", "as_module", "-c", outer, env={"LAZYPATCH": "as_file.py"})
    assert result.stdout == "21\n"


@pytest.mark.parametrize("launcher", [[], ["-m", "lazypatch", "-p", SET]])
def test_users_own_sitecustomize(project, env, launcher):
    text = f"import lazypatch\nlazypatch.install({str(project.root / SET)!r})"
    (env.packages / "sitecustomize.py").write_text(text, encoding="utf-8")
    assert project.run(env.python, *launcher, "app/job.py").stdout == EVERYWHERE


def test_hidden_sitecustomize_runs_once_and_our_folder_leaves_the_path(project):
    project.write({"own/sitecustomize.py": "print('own')"})
    program = "import sitecustomize, sys; print(sitecustomize.__file__, sys.path)"
    env = {"PYTHONPATH": str(project.root / "own")}
    plain = project.python("-c", program, env=env).stdout
    ours = project.lazypatch("exec", "-p", SET, sys.executable, "-c", program, env=env).stdout
    assert ours == "own\n" + plain


def test_interpreter_without_lazypatch_warns_once_and_runs(project, env):
    env.link.unlink()
    result = project.lazypatch("exec", "-p", SET, env.python, "app/job.py")
    assert (result.stdout, result.stderr.count("lazypatch: not installed")) == ("1 1 1 1 1\n", 1)


def test_set_that_starts_python_does_not_recurse(project):
    starts_python = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'print(0)'])"
    project.write({"starter.py": starts_python})
    command = ("-p", "starter.py", sys.executable, "-c", "print(1)")
    assert project.lazypatch("exec", *command, timeout=60).stdout == "0\n1\n"


@pytest.mark.parametrize("mistake", ["raise KeyError('cause')", "raise SystemExit('cause')"])
@pytest.mark.parametrize("way", ["exec", "sitecustomize", "site"])
def test_broken_set_stops_the_start(project, env, way, mistake):
    command = [env.python, "-c", "print('ran')"]
    if way == "exec":
        command = [env.python, "-m", "lazypatch", "exec", "-p", SET, *command]
    elif way == "site":
        project.run(env.python, "-m", "lazypatch", "site", "enable", SET)
    else:
        text = f"import lazypatch\nlazypatch.install({SET!r})"
        (env.packages / "sitecustomize.py").write_text(text, encoding="utf-8")
    project.write({SET: mistake})
    result = project.run(*command, status=1)
    assert (result.stdout, "Fatal" in result.stderr) == ("", False)
    assert "cause" in result.stderr
    assert "LAZYPATCH_DISABLE=1" in result.stderr
    assert project.run(*command, env={"LAZYPATCH_DISABLE": "1"}).stdout == "ran\n"


def test_site(project, env):
    def site(*arguments, **options):
        options.setdefault("env", {"PYTHONDONTWRITEBYTECODE": ""})
        return project.run(env.python, "-m", "lazypatch", "site", *arguments, **options).stdout

    before = sorted(env.packages.iterdir())
    project.write({"bad.py": "1 / 0", "other.py": "print('other')"})
    site("enable", "bad.py", status=1)
    assert (sorted(env.packages.iterdir()), site("status")[:8]) == (before, "disabled")
    site("enable", "other")
    assert project.run(env.python, "-I", "-c", "", cwd="app").stdout == "other\n"
    site("enable", SET)
    site("enable", SET)
    assert str(project.root / SET) in site("status")
    assert project.run(env.python, "app/job.py").stdout == EVERYWHERE
    assert project.run(env.python, "-m", "lazypatch", "-p", SET, "app/job.py").stdout == EVERYWHERE
    site("disable")
    site("disable")
    assert sorted(env.packages.iterdir()) == before


def test_site_files_are_harmless_once_the_package_is_gone(project, env):
    project.run(env.python, "-m", "lazypatch", "site", "enable", SET)
    env.link.unlink()
    result = project.run(env.python, "app/job.py", "leaf")
    assert (result.stdout, result.stderr) == ("1\n", "")


def test_site_in_a_read_only_folder(project, env):
    # Root may write anywhere, so the command gives that up once it has been imported.
    program = f"""if True:
        import os, sys, lazypatch._cli.site, lazypatch._cli as cli, sysconfig, json
        sysconfig.get_path("purelib")
        os.chmod({str(env.packages)!r}, 0o555)
        if os.geteuid() == 0:
            os.seteuid(65534)
        sys.argv[1:] = ["site", "enable", "json"]
        cli.main()
    """
    try:
        assert "read-only" in project.run(env.python, "-c", program, status=1).stderr
    finally:
        env.packages.chmod(0o755)


DISPLACE = (
    "import m, sys, tempfile; m.f = len; kept = open('kept', 'w'); kept.write('data'); "
    "scratch = tempfile.NamedTemporaryFile(dir='.'); "
)


@pytest.mark.parametrize("way", [[], ["exec", sys.executable]])
@pytest.mark.parametrize(
    ("program", "status"),
    [("import m", 0), (DISPLACE, 1), (DISPLACE + "sys.exit(0)", 1), (DISPLACE + "sys.exit(3)", 3)],
)
def test_strict(project, way, program, status):
    options = ("--strict", "-p", f"../{SET}")
    result = project.lazypatch(*options, *way, "-c", program, cwd="app", status=status)
    assert ("displaced" in result.stderr) == bool(status)
    assert not status or (project.root / "app/kept").read_text() == "data"
    assert list(project.root.glob("app/tmp*")) == []


@pytest.mark.parametrize("start", [["-I"], ["-E"]])
def test_exec_strict_fails_if_nothing_loaded_the_sets(project, start):
    command = ("exec", "--strict", "-p", SET, sys.executable, *start, "-c", "")
    assert "no process loaded" in project.lazypatch(*command, status=1).stderr


def test_options_reach_children(project):
    project.write({"lenient.py": "import lazypatch\nlazypatch.replace('m:gone', 1)"})
    options = ("-v", "--missing", "skip", "--report", "r-{pid}.json", "-p", SET, "-p", "lenient")
    result = project.lazypatch(*options, "app/job.py", "middle")
    assert result.stderr.count("lazypatch: applied around m:f") == 1
    reports = [json.loads(path.read_text()) for path in project.root.glob("r-*.json")]
    states = sorted([patch["state"] for patch in report["patches"]] for report in reports)
    assert states == [["applied", "skipped"], ["pending", "pending"]]


def test_one_report_file_is_the_first_processs(project):
    project.lazypatch("--report", "r.json", "-p", SET, "app/job.py")
    report = json.loads((project.root / "r.json").read_text())
    assert (report["format"], report["ok"], report["findings"]) == (1, True, [])


@pytest.mark.parametrize("options", [[], ["--strict"]])
def test_exec_passes_signals_and_status(project, options):
    start = ["exec", *options, "-p", SET]
    project.lazypatch(*start, "sh", "-c", "exit 7", status=7)
    project.lazypatch(*start, "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    assert "cannot run" in project.lazypatch(*start, "no-such-command", status=127).stderr
    script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    command = [sys.executable, "-m", "lazypatch", *start, "sh", "-c", script]
    with subprocess.Popen(
        command, cwd=project.root, env=environment(), stdout=subprocess.PIPE
    ) as job:
        job.stdout.readline()
        os.kill(job.pid, signal.SIGTERM)
        assert job.wait(60) == 9


def test_report_to_a_redirected_stream_spares_the_log(project):
    script = (
        '(echo before; "$0" -m lazypatch --report /dev/stderr -c "print(1)"; echo after) >log 2>&1'
    )
    project.run("sh", "-c", script, sys.executable)
    first, second, *report, last = (project.root / "log").read_text().splitlines()
    assert (first, second, json.loads("".join(report))["ok"], last) == (
        "before",
        "1",
        True,
        "after",
    )


def test_report_does_not_go_through_the_patches(project):
    project.write({"fast.py": "import lazypatch\nlazypatch.replace('json:dumps', str)"})
    project.lazypatch("--report", "r.json", "-p", "fast", "-c", "import json")
    assert json.loads((project.root / "r.json").read_text())["ok"]


def test_bad_argument_in_sitecustomize_stops_the_start(project, env):
    (env.packages / "sitecustomize.py").write_text(
        "import lazypatch; lazypatch.install(missing='x')"
    )
    assert "missing= takes" in project.run(env.python, "-c", "", status=1).stderr


def test_site_takes_a_successor_and_satisfies_exec_strict(project, env):
    text = "import lazypatch\nlazypatch.replace('os:getlogin', lambda: __name__)"
    project.write({"v1.py": text, "v2.py": text})
    command = (env.python, "-m", "lazypatch")
    for name in ("v1.py", "v2.py"):
        project.run(*command, "site", "enable", name)
    program = (env.python, "-I", "-c", "import os; print(os.getlogin())")
    result = project.run(*command, "exec", "--strict", "-p", "v2.py", *program)
    assert result.stdout == "lazypatch_set_v2\n"
    (project.root / "v2.py").unlink()
    assert "lazypatch site" in project.run(*program, status=1).stderr


def test_children_find_a_set_that_only_the_parent_has_on_its_path(project):
    project.write({"src/pkg/__init__.py": "", "src/pkg/patches.py": FILES[SET]})
    program = """
        import lazypatch, subprocess, sys
        sys.path.append("src")
        lazypatch.install("pkg.patches", children=True)
        subprocess.run([sys.executable, "job.py", "leaf"], cwd="app")
    """
    assert project.code(program) == "11\n"
