"""Items, patches in place, redirects, patterns and keys in a child process, and under ``check``."""

import json

import pytest

from tests.support import FORK, FORKSERVER

FILES = {
    "lib/__init__.py": "",
    "lib/core.py": "def f(): return 1\ndef g(): return 1\nTABLE = {'f': f, 'g': g}",
    "lib/m.py": "WHO = 'upstream'",
    "lib/models/__init__.py": "",
    "lib/models/a.py": "def forward(): return 1",
    "lib/models/needs_gpu.py": "import cuda",
    "lib/models/__main__.py": "raise SystemExit(open('ran', 'w'))",
    "sets/fork.py": "WHO = 'fork'",
    "sets/patches.py": """
        import lazypatch
        def plus_one(wrapped, instance, args, kwargs): return wrapped() + 1
        lazypatch.around('lib.core:TABLE["f"]', plus_one)
        for _ in range(2):
            lazypatch.around("lib.core:g", lambda *call: plus_one(*call), in_place=True, key="g")
        lazypatch.redirect("old", "lib")
        lazypatch.redirect("lib.m", "fork.py")
        lazypatch.on_import("lib.models.*", lambda m: lazypatch.around((m, "forward"), plus_one))
    """,
    "job.py": """
        import multiprocessing, sys
        def work():
            from old import core, m
            from old.models.a import forward
            print(core.TABLE["f"](), core.TABLE["g"](), m.WHO, forward(), flush=True)
        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                pool.apply(work)
            work()
    """,
}


@pytest.mark.parametrize("method", [FORK, "spawn", FORKSERVER])
def test_children(project, method):
    project.write(FILES)
    result = project.lazypatch("--strict", "-p", "sets/patches.py", "job.py", method)
    assert (result.stdout, result.stderr) == ("2 2 fork 2\n" * 2, "")


def check(project, status):
    return json.loads(
        project.lazypatch("check", "-psets/patches.py", "--json", status=status).stdout
    )


def test_check_tries_them_all(project):
    project.write(FILES)
    report = check(project, status=0)
    assert [each["state"] for each in report["patches"]] == ["applied"] * 6
    assert report["findings"] == [] and not (project.root / "ran").exists()


def test_check_after_an_upgrade(project):
    changed = {"lib/core.py": "g = len\nTABLE = {}", "lib/models/a.py": ""}
    project.write({**FILES, **changed})
    project.write({"sets/patches.py": FILES["sets/patches.py"].replace('"lib")', '"gone")')})
    failed = [each["patch"]["target"] for each in check(project, status=1)["findings"]]
    assert failed == ['lib.core:TABLE["f"]', "lib.core:g", "old", "lib.models.a:forward"]


def test_running_an_old_name_says_what_to_run(project):
    project.write(FILES)
    result = project.lazypatch("-psets/patches.py", "-m", "old.core", status=1)
    assert "old.core is redirected to lib.core; run that" in result.stderr
