"""The verdict at exit: ``--strict`` and ``--report``."""

import json
import sys

import pytest

from tests.job import (
    SET,
    files,  # noqa: F401 (an autouse fixture)
)

DISPLACE = (
    "import m, sys, tempfile; m.f = len; kept = open('kept', 'w'); kept.write('data'); "
    "scratch = tempfile.NamedTemporaryFile(dir='.'); "
)


@pytest.mark.parametrize("way", [[], ["exec", sys.executable]])
@pytest.mark.parametrize(
    ("program", "status"),
    [("import m", 0), (DISPLACE, 1), (DISPLACE + "sys.exit(0)", 1), (DISPLACE + "sys.exit(3)", 3)],
)
def test_strict(project, way, program, status):
    options = ("--strict", "-p", f"../{SET}")
    result = project.lazypatch(*options, *way, "-c", program, cwd="app", status=status)
    assert ("displaced" in result.stderr) == bool(status)
    assert not status or (project.root / "app/kept").read_text() == "data"
    assert list(project.root.glob("app/tmp*")) == []


def test_one_report_file_is_the_whole_jobs(project):
    project.lazypatch("--report", "r.json", "-p", SET, "app/job.py")
    report = json.loads((project.root / "r.json").read_text())
    assert (report["format"], report["ok"], report["findings"]) == (1, True, [])


@pytest.mark.posix
def test_report_to_a_redirected_stream_spares_the_log(project):
    command = '"$0" -m lazypatch -p "$1" --report /dev/stderr app/job.py leaf'
    script = f"(echo before; {command}; echo after) >log 2>&1"
    project.run("sh", "-c", script, sys.executable, SET)
    first, second, *report, last = (project.root / "log").read_text().splitlines()
    assert (first, second, json.loads("".join(report))["ok"], last) == (
        "before",
        "11",
        True,
        "after",
    )


def test_report_does_not_go_through_the_patches(project):
    project.write({"fast.py": "import lazypatch\nlazypatch.replace('json:dumps', str)"})
    project.lazypatch("--report", "r.json", "-p", "fast", "-c", "import json")
    assert json.loads((project.root / "r.json").read_text())["ok"]
