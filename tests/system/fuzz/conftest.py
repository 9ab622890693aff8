"""A working folder that holds the patch sets which generated input may name."""

import pytest

from tests.system.fuzz.support import SET_FILES, patch_set


@pytest.fixture
def sets(project, monkeypatch):
    project.write({file: patch_set(name) for file, name in SET_FILES.items()})
    monkeypatch.chdir(project.root)
    monkeypatch.delenv("LAZYPATCH", raising=False)
    monkeypatch.delenv("LAZYPATCH_DISABLE", raising=False)
