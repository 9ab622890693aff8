"""``lazypatch site`` turns patch sets on and off for a whole environment."""

import pytest

from tests.job import (
    EVERYWHERE,
    SET,
    files,  # noqa: F401 (an autouse fixture)
)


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
    env.uninstall()
    result = project.run(env.python, "app/job.py", "leaf")
    assert (result.stdout, result.stderr) == ("1\n", "")


@pytest.mark.posix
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


def test_enable_names_the_sets_that_it_drops(project, env):
    project.write({"a.py": "", "b.py": "", "c.py": ""})
    command = (env.python, "-m", "lazypatch", "site", "enable")
    assert "no longer" not in project.run(*command, "a.py", "b.py").stdout
    lines = project.run(*command, "b.py", "c.py").stdout.splitlines()
    assert [line for line in lines if "no longer" in line] == [
        f"no longer enabled: {project.root / 'a.py'}"
    ]


def test_status_sees_that_python_skips_the_files(project, env):
    command = (env.python, "-m", "lazypatch", "site")
    project.run(*command, "enable", SET)
    for file in [*env.packages.glob("*.pth"), *env.packages.glob("*.start")]:
        file.write_text("")  # has the effect of the hidden flag, which only macOS has
    result = project.run(*command, "status", status=1)
    assert result.stdout.startswith("enabled") and "does not load the sets" in result.stderr
