"""Tests import real files, in a forked process (`forked`) or a fresh one (`project.run`)."""

import compileall
import gc
import importlib
import os
import re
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
MEMORY = "/dev/shm"
HARNESS = {}  # the modules of pytest, its plugins and the tests, by name
MARKED = {
    "system": ("system/",),
    "races": ("system/test_races", "system/test_threads", "system/test_interrupts"),
    "commands": (
        *("cli/", "start/", "upgrades/", "test_docs", "test_pytest_plugin", "edits/test_commands"),
        *("edits/test_formats", "report/test_job_verdict", "report/test_never_applies"),
    ),
}
# What nearly every fork would import for itself. The fresh processes test the loading.
PRELOADED = """
    _diff _effects.text.loaded _effects.value.findings _engine.findings _engine.lookup _engine.refs
    _group _report.stale _slots.around _slots.classes _slots.provenance _text.edit _text.uses
"""


def pytest_configure():
    """Making and deleting each test's files on a disk takes longer than most tests do."""
    if "TMPDIR" not in os.environ and os.access(MEMORY, os.W_OK):
        disk = os.statvfs(MEMORY)
        if disk.f_bavail * disk.f_frsize > 4 << 30 and not disk.f_flag & os.ST_NOEXEC:
            tempfile.tempdir = MEMORY


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, each test's process would compile the package again."""
    compileall.compile_dir(PACKAGE, quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for marker, paths in MARKED.items():
            if item.nodeid.removeprefix("tests/").startswith(paths):
                item.add_marker(marker)
    for item in items if os.name == "nt" else ():
        if item.get_closest_marker("forked") or item.get_closest_marker("posix"):
            item.add_marker(pytest.mark.skip(reason="needs a fork, or another part of POSIX"))


def pytest_collection_finish():
    """Spares each fork's garbage collector all that pytest has loaded, and nothing a test makes."""
    for name in PRELOADED.split():
        importlib.import_module(f"lazypatch.{name}")
    tops = r"_pytest|_?hypothesis|pluggy|xdist|execnet|pygments|sortedcontainers|tests"
    HARNESS.update(item for item in sys.modules.items() if re.match(tops, item[0]))
    del HARNESS["tests.support"]
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    """Hides from a fork the modules that only pytest and the other tests need.

    A search for copies or holders goes through all modules, and a fork pays for each page that it
    touches. They come back only to report a failure.
    """
    if item.get_closest_marker("forked"):
        item.session.items = [item]  # or `verify()` would reach the other tests through a fixture
        own = {item.module.__name__}
        if "st" in vars(item.module):
            own.update(name for name in HARNESS if "hypothesis" in name)
        for name in HARNESS.keys() - own:
            sys.modules.pop(name, None)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(call):
    if call.excinfo is not None:
        sys.modules.update(HARNESS)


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
