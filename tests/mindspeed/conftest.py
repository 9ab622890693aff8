"""Runs a test on modules that are loaded, and on modules that are not."""

import importlib

import pytest


@pytest.fixture(params=["loaded", "not loaded"])
def write(request, project):
    """Writes modules. In one of the two runs of a test, also imports them before any patch."""

    def write(files):
        project.write(files)
        for path in files if request.param == "loaded" else ():
            importlib.import_module(path[:-3].removesuffix("/__init__").replace("/", "."))

    return write
