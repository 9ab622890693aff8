"""Usage errors, ``--help`` and ``--version``."""

import os

import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to run"),
        (["-p"], "-p needs a value"),
        (["-m"], "-m needs a value"),
        (["--strikt", "x.py"], "did you mean '--strict'"),
        (["-u", "x.py"], "Python's own options"),
        (["--missing", "add", "x.py"], "--missing takes"),
        (["--json", "x.py"], "belongs to"),
        (["exec"], "needs a command"),
        (["check"], "no patch set"),
        (["site"], "enable, disable or status"),
        (["site", "enable"], "needs a patch set"),
    ],
)
def test_usage_errors(project, arguments, message):
    assert message in project.lazypatch(*arguments, status=2).stderr


def test_forgotten_exec(project):
    assert (
        "lazypatch exec" in project.lazypatch("cmd" if os.name == "nt" else "sh", status=2).stderr
    )


def test_help_and_version(project):
    import lazypatch

    assert project.lazypatch("--version").stdout == f"lazypatch {lazypatch.__version__}\n"
    assert max(map(len, project.lazypatch("check", "--help").stdout.splitlines())) <= 80
