"""A job that starts Python children in every way, and a patch set that makes each print 11."""

import os

import pytest

from tests.support import M

SET = "my sets, 'é\" %s/set.py".replace('"', "&" if os.name == "nt" else '"')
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
            for method in ["spawn"] * 3 if os.name == "nt" else ("spawn", "forkserver", "fork"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    results += pool.map(work, [0])
            print(work(), *results)
    """,
}
EVERYWHERE = "11 11 11 11 11\n"


@pytest.fixture(autouse=True)
def files(project):
    """Writes the job for each test of a module that imports this fixture."""
    project.write(FILES)
