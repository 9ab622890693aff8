"""No lost patch, no double wrap and no hang among threads and forks.

``LONG_TESTS=1`` runs 10,000 races and 1,000 forks.
"""

import os
from pathlib import Path

import pytest

RACES, FORKS = (10_000, 1_000) if os.environ.get("LONG_TESTS") else (300, 30)
PROGRAM = Path(__file__).with_name("races.py")


@pytest.mark.posix
def test_imports_race_registration_undo_and_forks(project):
    printed = project.python(PROGRAM, RACES, FORKS, timeout=None).stdout
    assert printed == f"{RACES} races, {FORKS} forks, 0 patches left\n"


@pytest.mark.parametrize("attempt", range(FORKS // 10))
@pytest.mark.posix
def test_first_race_of_a_process_in_which_the_engine_loads(project, attempt):
    assert project.python(PROGRAM, 1, 1).stdout == "1 races, 1 forks, 0 patches left\n"
