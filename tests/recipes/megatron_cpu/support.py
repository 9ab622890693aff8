"""Running a program under the recipe, alone or as several ranks."""

import socket
import sys
from pathlib import Path

import pytest

RECIPE = "lazypatch.recipes.megatron_cpu"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def on_both_versions(test):
    return pytest.mark.heavy(pytest.mark.megatron(test))


def torchrun(project, ranks, *script, patches=RECIPE, calls=False):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    result = project.lazypatch(
        *("exec", "--strict", *["--calls", "--report=calls.json"] * calls, "-p", patches),
        Path(sys.executable).with_name("torchrun"),
        *("--master-addr", "127.0.0.1", "--master-port", port, "--nproc-per-node", ranks, *script),
        env=LOOPBACK,
    )
    assert calls or "lazypatch:" not in result.stderr
    return result


def under_recipe(project, program):
    project.write({"program.py": program})
    result = project.lazypatch("--strict", "-p", RECIPE, "program.py")
    assert "lazypatch:" not in result.stderr
    return result.stdout
