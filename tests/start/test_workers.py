"""Workers that the environment does not reach, and workers that cannot load a set."""

import sys

import pytest

from tests.job import (
    EVERYWHERE,
    FILES,
    SET,
    files,  # noqa: F401 (an autouse fixture)
)
from tests.support import ROOT


@pytest.mark.parametrize("flag", ["-E", "-I", "-S"])
def test_workers_that_inherit_an_isolating_flag(project, flag):
    job = f"""
        import sys
        sys.path += [{str(project.root / "app")!r}, {str(ROOT)!r}]
        import lazypatch, multiprocessing.spawn
        def work(_):
            import m
            return m.f()
        if __name__ == "__main__":
            lazypatch.install({SET!r}, children=True)
            second = "spawn" if sys.platform == "win32" else "forkserver"
            for method in ("spawn", second, "uninstall"):
                if method == "uninstall":
                    lazypatch.uninstall()
                with multiprocessing.get_context(method.replace("uninstall", "spawn")).Pool(1) as p:
                    print(*p.map(work, [0]), end=" ")
    """
    project.write({"isolated.py": job})
    assert project.python(flag, "isolated.py").stdout == "11 11 1 "


def test_launcher_with_such_a_flag(project):
    command = ("-E", "-m", "lazypatch", "--strict", "-p", SET, "app/job.py")
    assert project.python(*command).stdout == EVERYWHERE


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs concurrent.interpreters")
@pytest.mark.parametrize("way", [[], ["exec", sys.executable]])
def test_subinterpreter_is_patched_once(project, way):
    job = """
        from concurrent.futures import InterpreterPoolExecutor
        with InterpreterPoolExecutor(1) as pool:
            print(pool.submit(eval, "__import__('m').f()", {}).result())
    """
    project.write({"app/threads.py": job})
    assert project.lazypatch("--strict", "-p", SET, *way, "app/threads.py").stdout == "11\n"


@pytest.mark.parametrize("use", ["pool.map(abs, range(20))", "list(pool.imap(abs, range(20)))"])
@pytest.mark.parametrize(("options", "status"), [(["--no-strict"], 0), ([], 1)])
def test_pool_whose_workers_cannot_load_a_set_fails_its_tasks(project, use, options, status):
    job = f"""
        import multiprocessing, os, lazypatch
        if __name__ == "__main__":
            os.remove("set.py")
            with multiprocessing.get_context("spawn").Pool(2) as pool:
                try:
                    {use}
                except lazypatch.PatchError as error:
                    print(error)
    """
    project.write({"set.py": FILES[SET], "pooled.py": job})
    command, env = (*options, "-p", "set.py", "pooled.py"), {"TMPDIR": str(project.root)}
    result = project.lazypatch(*command, env=env, status=status, timeout=60)
    assert "could not load the patch sets" in result.stdout
    assert "set.py failed: FileNotFoundError" in result.stderr
