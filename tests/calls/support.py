"""One run under ``--calls``, boiled down to its findings."""

import json
import sys
import textwrap

import pytest

needs_monitoring = pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")
HEAD = """
import asyncio, functools, threading, lazypatch as z
def through(wrapped, instance, args, kwargs): return wrapped(*args, **kwargs)
"""


class Run:
    def __init__(self, project, library, patches, program, *options, status=None):
        project.write({"m.py": library, "s.py": HEAD + textwrap.dedent(patches)})
        project.write({"job.py": "import m\n" + textwrap.dedent(program)})
        words = ("--calls", "--report=r.json", "-p", "s.py", *options, "job.py")
        self.result = project.lazypatch(*words, status=status)
        assert "Traceback" not in self.result.stderr, self.result.stderr
        self.report = json.loads((project.root / "r.json").read_text())
        self.unused, self.bypassed = (findings(self.report, e) for e in ("unused", "bypassed"))
        assert self.result.returncode == bool(self.bypassed) != self.report["ok"], self.result
        self.last_line = self.result.stderr.splitlines()[-1]


def findings(report, kind):
    return {e["patch"]["target"]: e["detail"] for e in report["findings"] if e["kind"] == kind}
