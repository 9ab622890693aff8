"""In random graphs of imports, each patch is in force on its name, and undo is exact.

``LONG_TESTS=1`` tries 20,000 graphs.
"""

import os
from pathlib import Path

import pytest

PARTS = 4
COUNT = (20_000 if os.environ.get("LONG_TESTS") else 400) // PARTS
PROGRAM = Path(__file__).with_name("graphs.py")


@pytest.mark.parametrize("part", range(PARTS))
def test_random_graphs(project, part):
    printed = project.python(PROGRAM, part * COUNT, COUNT, timeout=None).stdout
    assert printed == f"{COUNT} graphs\n"
