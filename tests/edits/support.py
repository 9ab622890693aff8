"""Diffs that git writes, for a small package."""

import importlib
import inspect
import os
import shutil
import subprocess
import textwrap

import pytest

import lazypatch

NUMBERS = "".join(f"n{n} = {n}\n" for n in range(30))
BEFORE = {
    "pkg/__init__.py": "",
    "pkg/a.py": "def f():\n    return 1\n",
    "pkg/sub/__init__.py": "",
    "pkg/sub/b.py": NUMBERS,
}
FIX = {
    "pkg/a.py": "def f():\n    return 2\n",
    "pkg/sub/b.py": NUMBERS.replace("= 5\n", "= 50\n").replace("= 25\n", "= 250\n"),
}


class Repo:
    def __init__(self, folder, files):
        if os.name == "nt" and shutil.which("git") is None:
            pytest.skip("needs git")
        self.folder = folder
        folder.mkdir()
        self.git("init", "-q")
        self.commit(files)

    def git(self, *arguments, **options):
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@invalid", *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=env, **options)

    def commit(self, files, message="A change"):
        """None deletes a file. Returns the commit's diff."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("show", "--format=", "-M", "-C", "--binary")


def prepare(project, changes=FIX, before=BEFORE, name="fix.patch"):
    """Installs the files of ``before``, and writes the diff. Returns its path."""
    project.write({name: as_bytes(text) for name, text in before.items()})
    project.write({name: diff_of(project, before, changes)})
    return project.root / name


def diff_of(project, before, changes):
    folder = project.root / ".repo"
    shutil.rmtree(folder, ignore_errors=True)
    return Repo(folder, before).commit(changes)


def as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def text_of(module):
    return inspect.getsource(importlib.import_module(module))


def values():
    a, b = importlib.import_module("pkg.a"), importlib.import_module("pkg.sub.b")
    return a.f(), b.n5, b.n25


def states(group=None):
    return [patch.state for patch in (group.patches if group else lazypatch.patches())]


def block(text):
    return textwrap.dedent(text).lstrip("\n")
