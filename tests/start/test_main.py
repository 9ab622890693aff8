"""``__main__:`` patches reach the launched program's own definitions."""

import pytest

from tests.support import M

pytestmark = pytest.mark.forked

MAIN = """
    import multiprocessing, subprocess, sys
    def f(): return 1
    RESULT = f()
    def work(_): return RESULT
    if __name__ == "__main__":
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            print(RESULT, *pool.map(work, [0]), flush=True)
        subprocess.run([sys.executable, "other.py"], check=True)
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
@pytest.mark.parametrize("program", [["main.py"], ["-m", "main"]])
def test_the_launched_program(project, program, method):
    project.write(
        {
            "main.py": MAIN,
            "other.py": M + "\nimport lazypatch\nprint(f(), lazypatch.patches()[0].state)",
            "patches.py": "import lazypatch\nlazypatch.around('__main__:f', lambda f, *_: 11)",
        }
    )
    result = project.lazypatch("--strict", "-p", "patches.py", *program, method)
    assert result.stdout == "11 11\n1 skipped\n"


def test_misspelt_name_stops_the_program_before_it_starts(project):
    project.write({"patches.py": "import lazypatch\nlazypatch.replace('__main__:tain', 1)"})
    result = project.lazypatch("-p", "patches.py", "-c", "print(1)\ndef train(): pass", status=1)
    assert (result.stdout, "did you mean 'train'" in result.stderr) == ("", True)
