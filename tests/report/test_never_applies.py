"""A patch that can never apply fails the job, and one that only has not applied does not."""

import sys

import pytest

from tests.support import M

WAYS = pytest.mark.parametrize("way", [[], ["exec", sys.executable]], ids=["launcher", "exec"])
FILES = {
    "tools.py": M,
    "space/core/__init__.py": "",
    "space/core/utils.py": M,
    "aliasing/__init__.py": "import tools as short",
}


@pytest.fixture
def run(project):
    def run(patch, *command, status):
        project.write({**FILES, "s.py": f"from lazypatch import *\n{patch}"})
        return project.lazypatch("-ps.py", *command, status=status).stderr

    return run


@WAYS
@pytest.mark.parametrize(
    ("patch", "word"),
    [
        ("replace('nowhere:f', 1)", "there is no module 'nowhere'"),
        ("replace('space.cor.utils:f', 1)", "did you mean 'core'"),
        ("replace('space.core.util.f', 1)", "did you mean 'utils'"),
        ("replace('nowhere:f', 1, requires='wrapt', when=lambda: True)", "no module 'nowhere'"),
        ("edit('nowhere:f', '1', '2')", "no module 'nowhere'"),
        ("on_import('space.models.**', id)", "no module 'space.models'"),
        ("def forgotten(): replace('tools:f', 1)", "s.py has registered no patch"),
    ],
)
def test_fails(run, way, patch, word):
    assert word in run(patch, *way, "-c", "", status=1).replace(" (named in -p)", "")


@WAYS
@pytest.mark.parametrize(
    "patch",
    [
        "replace('space.core.utils:f', 1)",
        "replace('aliasing.short:f', 1)",
        "replace('os.path:join', __import__('os').path.join)",
        "replace('nowhere:f', 1, missing='skip')",
        "replace('nowhere:f', 1, missing='dummy'); replace('nowhere:g', 1)",
        "replace('nowhere:f', 1, requires='nowhere')",
        "replace('nowhere:f', 1, when=lambda: __import__('sys').modules['nowhere'].flag)",
        "dummy('nowhere', visible_to='tools'); replace('nowhere.below:f', 1)",
        "redirect('nowhere', 'tools'); replace('nowhere:f', 1)",
        "on_import('made_at_run_time.**', id)",
        "with group('g', on_failure=print): replace('nowhere:f', 1)",
        "replace('__main__:EPOCHS', 1, missing='skip')",
    ],
)
def test_is_excused(run, way, patch):
    assert run(patch, *way, "-c", "", status=0) == ""


@pytest.mark.parametrize("end", ["", "os.kill(os.getpid(), 9)"])
def test_one_process_that_finds_the_module_is_enough(project, run, end):
    project.write({"rank/own.py": M, "rank/main.py": f"import os, own; {end}"})
    program = "import subprocess, sys; subprocess.run([sys.executable, 'rank/main.py'])"
    assert run("replace('own:f', 1)", "-c", program, status=0) == ""


@pytest.mark.parametrize(
    ("patch", "status"),
    [
        ("replace('late:Modle.f', 1)", 1),
        ("on_import('aliasing.modles.*', id)", 1),
        ("replace('late:Model.f', 1)", 0),
        ("replace('late:Unlisted.f', 1)", 0),
        ("replace('late:Modle.f', 1, missing='skip')", 0),
    ],
)
def test_name_that_a_loaded_module_is_never_going_to_have(project, run, patch, status):
    late = """
        __all__ = ["Model"]
        def __getattr__(name):
            import colorsys
            if name.upper() in ("MODEL", "UNLISTED"): return int
            raise AttributeError(name)
    """
    project.write({"late/__init__.py": late})
    assert ("odle" in run(patch, "-c", "import late, aliasing", status=status)) == bool(status)


def test_patch_on_main_that_no_process_takes(project, run):
    project.write({"train.py": "EPOCHS = 9\nassert EPOCHS < 10"})
    patch = "replace('__main__:EPOCHS', 1)"
    assert "__main__:EPOCHS" in run(patch, "exec", sys.executable, "train.py", status=1)
    assert run(patch, "exec", sys.executable, "-m", "lazypatch", "train.py", status=0) == ""


def test_librarys_own_patch_on_an_absent_package_is_normal(project, run):
    project.write({"tracing.py": "import lazypatch; lazypatch.around('nowhere:f', print)"})
    assert run("replace('tools:f', 1)", "-c", "import tracing", status=0) == ""
    assert "nowhere" in run("replace('tools:f', 1)", "tracing.py", status=1)


@pytest.mark.parametrize(
    ("target", "meant"),
    [
        ("tols:f", "tools"),
        ("toosl:f", "tools"),
        ("space.cor.utils:f", "space.core"),
        ("tols:other", None),
        ("utools:f", None),
        ("toolsx:f", None),
        ("tools2:f", None),
    ],
)
def test_outside_the_commands_only_a_slip_is_mentioned(project, target, meant):
    project.write(FILES)
    program = f"import lazypatch; lazypatch.replace({target!r}, 1); import tools, space.core.utils"
    said = project.python("-c", program).stderr
    assert f"did you mean {meant!r}" in said if meant else said == ""


@pytest.mark.parametrize(
    ("pattern", "status"),
    [
        ("'space.cor.*'", 1),
        ("'nowhere.**'", 1),
        ("'nowhere.**', missing='skip'", 0),
        ("'tools_modules.**'", 0),
        ("'space.core.*'", 0),
    ],
)
def test_check_tries_patterns(run, pattern, status):
    assert run(f"on_import({pattern})(id)", "check", status=status) == ""
