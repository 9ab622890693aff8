"""Reading a module's source is silent."""

import pytest

import lazypatch

pytestmark = pytest.mark.forked


def test_reading_the_source_repeats_none_of_its_warnings(project, recwarn):
    project.write({"m.py": 'TABLE = {"\\d": 1}', "u.py": "from m import TABLE"})
    import u

    recwarn.clear()
    lazypatch.replace("m:TABLE", {})
    assert (u.TABLE, list(recwarn)) == ({}, [])
