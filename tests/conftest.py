"""Tests import real files, in a forked process (`forked`) or a fresh one (`project.run`)."""

import compileall
import gc
import importlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
import venv
from pathlib import Path

import pytest

import lazypatch
from tests.support import environment

PACKAGE = Path(lazypatch.__file__).parent


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, each test's process would compile the package again."""
    compileall.compile_dir(PACKAGE, quiet=2)


def pytest_collection_modifyitems(items):
    for item in items if os.name == "nt" else ():
        if item.get_closest_marker("forked") or item.get_closest_marker("posix"):
            item.add_marker(pytest.mark.skip(reason="needs a fork, or another part of POSIX"))


def pytest_collection_finish():
    """Spares each fork's garbage collector all that pytest has loaded, and nothing a test makes."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Empties the other test files during a fork, since `verify()` walks all that modules reach.

    So what two test files share belongs in a `support.py`.
    """
    if not item.get_closest_marker("forked"):
        return (yield)
    files = [file for name, file in sys.modules.items() if name.startswith("tests.")]
    others = [vars(file) for file in files if ".test_" in file.__name__ and file is not item.module]
    contents = [names.copy() for names in others]
    for names in others:
        names.clear()
    try:
        return (yield)
    finally:
        for names, content in zip(others, contents, strict=True):
            names.update(content)


def pytest_runtest_setup(item):
    """Runs in the fork, whose `verify()` would also reach the other tests through the session."""
    if item.get_closest_marker("forked"):
        item.session.items = [item]


class Project:
    """A folder of files that is first on this process's path, and the place where commands run."""

    def __init__(self, root):
        self.root = root

    def write(self, files):
        """``files`` maps a relative path to text, which is dedented, or to bytes."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                content = textwrap.dedent(content).lstrip("\n").encode()
            path.write_bytes(content)
        importlib.invalidate_caches()

    def run(self, *command, env=None, cwd=".", status=0, stdin="", timeout=300):
        """Run a command. ``status=None`` accepts any exit status."""
        result = subprocess.run(
            [str(word) for word in command],
            cwd=self.root / cwd,
            env=environment(env),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
        assert status in (None, result.returncode), result.stdout + result.stderr
        return result

    def python(self, *arguments, **options):
        return self.run(sys.executable, *arguments, **options)

    def lazypatch(self, *arguments, **options):
        return self.python("-m", "lazypatch", *arguments, **options)

    def code(self, text, **options):
        """Run a program in a fresh interpreter, and return what it prints."""
        self.write({"program.py": text})
        return self.python("program.py", **options).stdout


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.delenv("LAZYPATCH_CACHE", raising=False)
    yield Project(tmp_path)
    lazypatch.uninstall()


@pytest.fixture
def short_tmp():
    """A folder for TMPDIR. A forkserver puts a socket there, whose path must be short."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture(params=["before the import", "after the import"])
def load(request, project):
    """Writes ``m``. The test runs twice: with its patches pending, and with ``m`` loaded."""

    def load(source):
        project.write({"m.py": source})
        if request.param == "after the import":
            __import__("m")

    return load


class Venv:
    """A real virtual environment, which sees this checkout."""

    def __init__(self, folder):
        venv.create(folder, symlinks=os.name == "posix")
        self.python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        scheme = "nt" if os.name == "nt" else "posix_prefix"
        paths = {"base": str(folder), "platbase": str(folder)}
        self.packages = Path(sysconfig.get_path("purelib", scheme, paths))
        self.link = self.packages / "lazypatch"
        if os.name == "nt":  # a link needs a privilege there
            shutil.copytree(PACKAGE, self.link)
        else:
            self.link.symlink_to(PACKAGE)
        if sys.version_info < (3, 11):
            (self.packages / "tomli").symlink_to(importlib.import_module("tomli").__path__[0])

    def uninstall(self):
        shutil.rmtree(self.link) if os.name == "nt" else self.link.unlink()


@pytest.fixture
def env(project):
    return Venv(project.root / "venv")
