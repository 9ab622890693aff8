"""The ``lazypatch`` fixture and ``--lazypatch``, in real pytest runs."""

import pytest

from tests.support import M

PYTEST = ("-m", "pytest", "-q", "-p", "no:ddtrace", "-p", "no:cacheprovider")
MODES = [[], ["-n", "1"]]
MODES += [pytest.param([*mode, "--forked"], marks=pytest.mark.posix) for mode in MODES]
FILES = {
    "m.py": M,
    "patches.py": "import lazypatch\nlazypatch.around('m:f', lambda f, *_: f() + 10, early=True)",
}


def test_fixture_undoes_its_patches(project):
    tests = """
        import lazypatch as library, m

        def test_patching(lazypatch):
            patch = lazypatch.replace("m:f", lambda: 2)
            assert patch.origin.startswith(__file__)
            @lazypatch.around(target="m:f")
            def wrapper(wrapped, *_): return wrapped() + 10
            with lazypatch.group("g"):
                library.replace("never_imported:f", 1)
            lazypatch.dummy("gone")
            library.replace("not_the_fixtures:f", 1)
            assert (m.f(), lazypatch.original("m:f")()) == (12, 1)

        def test_afterwards():
            assert [patch.target for patch in library.patches()] == ["not_the_fixtures:f"]
            assert m.f() == 1
    """
    project.write({**FILES, "test_it.py": tests})
    assert "2 passed" in project.python(*PYTEST).stdout


def test_inert_until_used(project):
    test = "import sys\ndef test(): assert type(sys.meta_path) is list"
    project.write({**FILES, "test_it.py": test})
    assert "lazypatch" not in project.python(*PYTEST).stdout


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("deed", "status"), [("pass", 0), ("m.f = len", 1)])
def test_option(project, mode, deed, status):
    conftest, test = "import m\nassert m.f() == 11", f"import m\ndef test(): {deed}"
    project.write({**FILES, "conftest.py": conftest, "test_it.py": test})
    text = project.python(*PYTEST, "--lazypatch", "patches", *mode, status=status).stdout
    assert ("1 passed" in text, "displaced m:f" in text) == (True, bool(status))
    assert ("= lazypatch =" in text, "pending" in text) == (True, False)


def test_set_that_is_not_there(project):
    assert "does not exist" in project.python(*PYTEST, "--lazypatch=gone.py", status=4).stderr


def test_under_the_launcher(project):
    project.write({**FILES, "test_it.py": "import m\ndef test(): assert m.f() == 11"})
    assert "1 passed" in project.lazypatch("-p", "patches.py", *PYTEST, "-W", "error").stdout


@pytest.mark.parametrize(
    ("words", "is_warned"),
    [
        (["--lazypatch", "../sets/set.py"], True),
        (["--lazypatch=../sets/set.py"], False),
        (["--lazypatch", "near/set.py"], False),
    ],
)
def test_warning_where_the_option_has_cost_the_settings(project, words, is_warned):
    settings = "[pytest]\npython_files = check_*.py"
    project.write({"proj/pytest.ini": settings, "proj/check_it.py": "def test(): pass"})
    project.write({"sets/set.py": "", "proj/near/set.py": ""})
    text = project.python(*PYTEST, *words, cwd="proj", status=None).stdout
    assert ("--lazypatch=SET" in text, "1 passed" in text) == (is_warned, not is_warned)


@pytest.mark.parametrize("fixtures", ["monkeypatch, lazypatch", "lazypatch, monkeypatch"])
@pytest.mark.parametrize("order", [1, -1])
def test_nothing_leaks_past_monkeypatch(project, fixtures, order):
    steps = ["lazypatch.replace('m:f', lambda: 2)", "monkeypatch.setattr(m, 'f', lambda: 3)"]
    tests = f"""
        import m
        def test_patching({fixtures}): {"; ".join(steps[::order])}
        def test_afterwards(): assert m.f() == 1
    """
    project.write({**FILES, "test_it.py": tests})
    assert "2 passed" in project.python(*PYTEST, "-W", "error::RuntimeWarning").stdout
