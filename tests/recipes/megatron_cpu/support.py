"""Running a program under the recipe, alone or as several ranks."""

import socket
import sys
from pathlib import Path

import pytest

RECIPE = "lazypatch.recipes.megatron_cpu"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def on_both_versions(test):
    return pytest.mark.heavy(pytest.mark.megatron(test))


def torchrun(project, ranks, *script, patches=RECIPE):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return project.lazypatch(
        *("exec", "--strict", "-p", patches, Path(sys.executable).with_name("torchrun")),
        *("--master-addr", "127.0.0.1", "--master-port", port, "--nproc-per-node", ranks, *script),
        env=LOOPBACK,
    )


def under_recipe(project, program):
    project.write({"program.py": program})
    return project.lazypatch("--strict", "-p", RECIPE, "program.py").stdout
