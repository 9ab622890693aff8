"""These tests patch the test process itself, so each ends by undoing everything."""

import pytest

import lazypatch


@pytest.fixture(autouse=True)
def clean():
    yield
    lazypatch.uninstall()
