"""The module that the tests trace."""

import importlib

import pytest

from tests.recipes.type_trace.support import SOURCE


@pytest.fixture
def m(project):
    project.write({"m.py": SOURCE})
    return importlib.import_module("m")
