"""Wording an error changes nothing."""

import pytest

import lazypatch
from lazypatch._apply import wording


@pytest.mark.forked
def test_patch_and_cause_stay_as_they_were(project):
    record = lazypatch.replace("absent:f", 1, reason="a test")._record
    with pytest.raises(ValueError) as caught:
        lazypatch.ref("")  # a traceback with lazypatch's own frames in it
    before = dict(vars(record)), caught.value.__traceback__
    error, problem = wording.failure(record, caught.value)
    assert problem.startswith("ValueError: malformed ref") and problem in str(error)
    assert (vars(record), caught.value.__traceback__) == before
