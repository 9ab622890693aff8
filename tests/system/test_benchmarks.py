"""The benchmarks run. What they measure is not asserted here."""

import importlib
from xml.etree import ElementTree

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.posix
BENCHMARKS = ROOT / "benchmarks"


def test_quick_run_prints_and_draws_every_light_row(project):
    printed = project.python(BENCHMARKS / "run.py", "--quick", "--chart", "chart.svg").stdout
    rows = [line for line in printed.splitlines() if "not judged" in line]
    assert len(rows) == 27
    assert all(peer in rows[0] for peer in ("wrapt", "importhook", "eager"))
    labels = [element.text for element in ElementTree.parse(project.root / "chart.svg").iter()]
    assert labels.count("lazypatch") == len(rows)


@pytest.mark.parametrize(
    ("row", "complaint"), [("strat", "there is no row 'strat'"), ("verify", "needs --heavy")]
)
def test_row_that_cannot_run_is_a_usage_error(project, row, complaint):
    assert complaint in project.python(BENCHMARKS / "run.py", row, status=2).stderr


@pytest.mark.forked
@pytest.mark.parametrize(("limit", "verdict"), [(19, "met"), (13, "at the limit"), (7, "MISSED")])
def test_verdict_comes_from_paired_ratios(monkeypatch, limit, verdict):
    monkeypatch.syspath_prepend(BENCHMARKS)
    base = [1, 10, 100, 2, 1] * 5
    samples = {"base": base, "lazypatch": [cost * n for n, cost in enumerate(base, 1)]}
    figure = importlib.import_module("figure").Figure("work", "base", limit, samples)
    assert (figure.ratio("lazypatch"), figure.verdict) == (13, verdict)
