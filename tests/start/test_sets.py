"""Where patch sets come from, and what happens when one is wrong."""

import sys

import pytest

from tests.support import M

PATCHES = "import lazypatch\nlazypatch.around('m:f', lambda f, *_: f() + {})\n"
SHOW = ("-c", "import m; print(m.f())")


@pytest.fixture(autouse=True)
def files(project):
    project.write({"m.py": M, "ten.py": PATCHES.format(10), "hundred.py": PATCHES.format(100)})


@pytest.mark.parametrize(
    ("options", "env", "result"),
    [
        ([], {}, 101),
        (["-p", "ten.py"], {}, 11),
        (["-pten", "--patches=./ten.py", "-p", "ten.py"], {"LAZYPATCH": "ten"}, 11),
        (["-p", "ten.py", "-p", "ten"], {}, 11),
        ([], {"LAZYPATCH": " ten.py ,, "}, 111),
        ([], {"LAZYPATCH": " , "}, 101),
        (["-p", "hundred"], {"LAZYPATCH": "ten.py"}, 111),
        (["-p", "absent.py"], {"LAZYPATCH": "ten.py", "LAZYPATCH_DISABLE": "1"}, 1),
        ([], {"LAZYPATCH_DISABLE": "0"}, 101),
    ],
)
def test_sources(project, options, env, result):
    project.write({"pyproject.toml": '[tool.lazypatch]\npatches = ["hundred.py"]'})
    assert project.lazypatch(*options, *SHOW, env=env).stdout == f"{result}\n"


def test_install_reads_the_environment_and_no_file_it_was_not_given(project):
    project.write({"pyproject.toml": '[tool.lazypatch]\npatches = ["hundred.py"]'})
    program = """
        import os, lazypatch, m
        lazypatch.install()
        os.chdir("/")
        lazypatch.install()
        print(m.f())
    """
    assert project.code(program, env={"LAZYPATCH": "ten.py"}) == "11\n"


@pytest.mark.parametrize("name", ["'ten.py'", "'ten'", "pathlib.Path('ten.py')"])
def test_a_set_loads_once_and_again_after_uninstall(project, name):
    output = project.code(f"""
        import pathlib, lazypatch, m
        lazypatch.install({name}, {name})
        import ten
        lazypatch.install("ten.py")
        print(m.f(), end=" ")
        lazypatch.uninstall()
        print(m.f(), end=" ")
        lazypatch.install({name})
        print(m.f())
    """)
    assert output == "11 1 11\n"


@pytest.mark.parametrize("name", ["ten", "ten.py"])
def test_a_set_that_the_program_imported_itself(project, name):
    output = project.code(f"""
        import lazypatch, m, ten
        for _ in range(2):
            lazypatch.install({name!r})
            print(m.f(), end=" ")
            lazypatch.uninstall()
    """)
    assert output == "11 11 "
    program = f"import lazypatch as l, m, ten; l.uninstall(); l.install({name!r}); print(m.f())"
    assert project.code(program) == "11\n"


def test_functions_of_a_set_pickle_and_its_refs_lie_beside_it(project):
    source = """
        import lazypatch
        lazypatch.replace("m:added", lazypatch.ref("neighbour:g"), missing="add")
        @lazypatch.replace("m:f")
        def f(): return 2
    """
    project.write(
        {
            "a b,é;%2C/my-set.py": source,
            "a b,é;%2C/neighbour.py": "def g(): return 3",
            "main.py": """
                import concurrent.futures as c, multiprocessing, os, m
                if __name__ == "__main__":
                    os.chdir("/")
                    with c.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                        print(pool.submit(m.f).result(), pool.submit(m.added).result())
            """,
        }
    )
    assert project.lazypatch("-p", "a b,é;%2C/my-set.py", "main.py").stdout == "2 3\n"


def test_two_files_of_one_name(project):
    project.write({"a/set.py": PATCHES.format(10), "b/set.py": PATCHES.format(100)})
    assert project.lazypatch("-p", "a/set.py", "-p", "b/set.py", *SHOW).stdout == "111\n"


@pytest.mark.parametrize("head", [b"\xef\xbb\xbf", b"# coding: latin-1\r\n# \xe9\r\n"])
def test_files_as_people_save_them(project, head):
    project.write(
        {
            "saved.py": head + PATCHES.format(10).replace("\n", "\r\n").encode(),
            "pyproject.toml": b'\xef\xbb\xbf[tool.lazypatch]\r\npatches = ["saved.py"]\r\n',
        }
    )
    assert project.lazypatch(*SHOW).stdout == "11\n"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            {"pyproject.toml": '[tool.lazypatch]\npatches = ["gone.py"]'},
            ["gone.py", "pyproject.toml"],
        ),
        ({"pyproject.toml": '[tool.lazypatch]\npatches = ["gone"]'}, ["'gone'", "pyproject.toml"]),
        (
            {"pyproject.toml": "[tool.lazypatch]\npatchs = []"},
            ["unknown key 'patchs'", "pyproject"],
        ),
        ({"pyproject.toml": '[tool.lazypatch]\npatches = "one.py"'}, ['patches = ["one.py"]']),
        ({"pyproject.toml": "[tool.lazypatch\n"}, ["not valid TOML", "line 1"]),
        ({"pyproject.toml": "[tool.lazypatch]".encode("utf-16")}, ["UTF-8"]),
        ({"set.py": "x = 1\nraise KeyError('k')"}, ["set.py:2", "KeyError: 'k'"]),
        ({"set.py": "import sys\nsys.exit(0)"}, ["set.py:2", "SystemExit"]),
        ({"set.py": "def f(:"}, ["set.py", "line 1", "SyntaxError"]),
        ({"set.py": "import lazypatch\nlazypatch.replace('m', 1)"}, ["set.py:2", "malformed"]),
        ({"set.py": "import lazypatch\nlazypatch.replace('os:sepp', 1)"}, ["set.py:2", "'sep'"]),
        ({"set.py": "from lazypatch import *\nreplace('m:f', 1)\nreplace('m.f', 2)"}, [":2", ":3"]),
    ],
)
def test_mistakes_get_a_short_message(project, files, words):
    project.write({"pyproject.toml": '[tool.lazypatch]\npatches = ["set.py"]', **files})
    result = project.lazypatch(*SHOW, status=1)
    assert all(word in result.stderr for word in words), result.stderr
    assert (result.stdout, "lazypatch/_" in result.stderr) == ("", False)
    assert len(result.stderr.splitlines()) <= 4


def test_a_set_that_raises_changes_nothing(project):
    project.write({"bad.py": PATCHES.format(100) + "raise KeyError"})
    output = project.code("""
        import lazypatch, m
        try:
            lazypatch.install("ten", "bad.py")
        except lazypatch.PatchError as error:
            print(repr(error.__cause__), m.f(), lazypatch.patches(), end=" ")
        lazypatch.install("ten")
        print(m.f())
    """)
    assert output == "KeyError() 1 () 11\n"


def test_missing_is_the_default_for_the_sets_alone(project):
    project.write({"set.py": "import lazypatch\nlazypatch.replace('m:gone', 1)"})
    output = project.code("""
        import lazypatch, m
        lazypatch.install("set.py", missing="skip")
        try:
            lazypatch.replace("m:gone_too", 1)
        except lazypatch.PatchError:
            print([patch.state for patch in lazypatch.patches()])
    """)
    assert output == "['skipped']\n"


@pytest.mark.parametrize("given", ["proj/fixes.py", "proj.fixes", "fixes"])
@pytest.mark.parametrize("imported", ["proj.fixes", "fixes", "proj.fixes, fixes"])
@pytest.mark.parametrize("is_imported_first", [False, True])
def test_a_set_runs_once_under_all_its_names(project, given, imported, is_imported_first):
    project.write({"proj/__init__.py": "", "proj/fixes.py": PATCHES.format(10), "x/fixes.py": ""})
    first = imported.split(",")[-1] if is_imported_first else "sys"
    output = project.code(f"""
        import sys, lazypatch, m
        sys.path.append("proj")
        import {first}
        for _ in range(2):
            lazypatch.install({given!r})
            import {imported}, x.fixes
            print(m.f(), hasattr(x.fixes, "lazypatch"), end=" ")
            lazypatch.uninstall()
    """)
    assert output == "11 False 11 False "


def test_a_package_that_is_given_as_its_file(project):
    project.write({"proj/__init__.py": PATCHES.format(10), "proj/sub.py": "n = 5"})
    program = "import proj.sub, m; print(m.f(), proj.sub.n)"
    assert project.lazypatch("-p", "proj/__init__.py", "-c", program).stdout == "11 5\n"


@pytest.mark.parametrize(("ending", "result"), [("", "11"), ("raise KeyError", "PatchError")])
def test_a_second_thread_waits_for_the_set(project, ending, result):
    slow = "import __main__, time\n__main__.inside.set()\ntime.sleep(0.3)\n"
    project.write({"slow.py": slow + PATCHES.format(10) + ending})
    output = project.code("""
        import threading, lazypatch, m
        inside = threading.Event()
        threading.Thread(target=lazypatch.install, args=["slow.py"]).start()
        inside.wait()
        try:
            lazypatch.install("slow.py")
            print(m.f())
        except lazypatch.PatchError:
            print("PatchError")
    """)
    assert output == result + "\n"


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy import")
def test_lazy_import_of_a_neighbour(project):
    source = "import lazypatch\nlazy from near import two\nlazypatch.replace('m:f', lambda: two())"
    project.write({"sets/set.py": source, "sets/near.py": "from nearer import two"})
    project.write({"sets/nearer.py": "def two(): return 2"})
    program = "import m, sys; print(m.f(), any(entry.endswith('sets') for entry in sys.path))"
    assert project.lazypatch("-p", "sets/set.py", "-c", program).stdout == "2 False\n"


@pytest.mark.parametrize("option", ["-pten.py", "--report=r.json"])
@pytest.mark.posix
def test_relative_name_in_a_deleted_folder(project, option):
    script = 'mkdir gone; cd gone; rmdir ../gone; "$0" -m lazypatch "$1" -c ""'
    result = project.run("sh", "-c", script, sys.executable, option, status=1)
    assert result.stderr.endswith("the current folder has been deleted\n")


@pytest.mark.posix
def test_a_set_that_is_a_link_with_another_name(project):
    (project.root / "link.py").symlink_to("ten.py")
    assert project.lazypatch("-plink.py", "-c", "import link, ten; " + SHOW[1]).stdout == "11\n"
