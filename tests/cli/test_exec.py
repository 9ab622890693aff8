"""The exit status of ``lazypatch exec``, and the signals that it passes on."""

import os
import signal
import subprocess
import sys

import pytest

from tests.job import (
    SET,
    files,  # noqa: F401 (an autouse fixture)
)
from tests.support import environment


@pytest.mark.parametrize("start", [["-I"], ["-E"]])
def test_exec_strict_fails_if_nothing_loaded_the_sets(project, start):
    command = ("exec", "--strict", "-p", SET, sys.executable, *start, "-c", "")
    assert "no process loaded" in project.lazypatch(*command, status=1).stderr


@pytest.mark.parametrize("options", [[], ["--strict"]])
@pytest.mark.posix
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


@pytest.mark.parametrize(
    ("head", "flag"),
    [
        ("#!{} -E", "-E"),
        ("#!{} -sI", "-I"),
        ("#!/usr/bin/env -S {} -u -S", "-S"),
        ("#!/bin/sh\n'''exec' '{}' -E \"$0\" \"$@\"\n' '''", "-E"),
        ("#!/usr/bin/env -S {} -u", ""),
        ("#!{} -Wignore::ImportWarning", ""),
        ("#!/bin/sh -e\n# python -E", ""),
    ],
)
@pytest.mark.posix
def test_exec_warns_of_a_command_that_isolates_its_python(project, head, flag):
    project.write({"bin/tool": head.format(sys.executable) + "\n", "bin/m.py": ""})
    (project.root / "bin/tool").chmod(0o755)
    env = {"PATH": f"{project.root}/bin{os.pathsep}{os.environ['PATH']}"}
    said = project.lazypatch("exec", "-p", SET, "tool", env=env).stderr
    assert f"bin/tool starts Python with {flag}," in said if flag else said == ""
