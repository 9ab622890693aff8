"""Runs the examples in the README and in docs/, in one folder for each section.

A block whose first line is ``# name.py``, ``.toml`` or ``.patch`` is that file. Any other Python
block is a program. In a console block, ``$`` starts a command, and ``...`` matches any output.
A command must exit 0, unless the next one is ``echo $?`` and shows the reader its real status.
``<!-- file: path -->`` marks an excerpt of a file, and ``<!-- heavy -->`` a heavy section.
A section with ``<!-- Python 3.12 -->`` is skipped on an older one.
"""

import os
import re
import sys
import textwrap
from pathlib import Path

import pytest

from tests.calls.support import needs_monitoring

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n+)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def sections():
    for page in PAGES:
        for section in re.split(r"^(?=## )", page.read_text(encoding="utf-8"), flags=re.MULTILINE):
            blocks = [block for block in BLOCK.findall(section) if block[1] not in ("sh", "text")]
            if blocks:
                marks = [pytest.mark.heavy] if "<!-- heavy -->" in section else []
                marks += [needs_monitoring] * ("<!-- Python 3.12 -->" in section)
                marks += [pytest.mark.posix] * any(block[1] == "console" for block in blocks)
                title = section.partition("\n")[0].lstrip("# ")
                yield pytest.param(blocks, marks=marks, id=f"{page.stem}: {title}")


@pytest.mark.parametrize("blocks", list(sections()))
def test_examples(project, blocks):
    if os.name == "posix":
        (project.root / "docs").symlink_to(ROOT / "docs")
    for file, language, text in blocks:
        name = re.match(r"# (\S+\.(?:py|toml|patch))\n", text)
        if file:
            assert_is_excerpt(text, (ROOT / file).read_text(encoding="utf-8"))
        elif name:
            project.write({name[1]: text})
        elif language == "console":
            run_session(project, text)
        else:
            assert language == "python"
            project.code(text)


@pytest.mark.posix
def test_first_command_of_the_readme(project):
    (project.root / "docs").symlink_to(ROOT / "docs")
    arguments = re.search(r"\.venv/bin/lazypatch (.*)", PAGES[0].read_text(encoding="utf-8"))[1]
    output = project.lazypatch("--strict", *arguments.split()).stdout
    assert output == "mean of [1, 2, 6]\n3\nmean of []\n0\n"


def test_each_line_of_the_table_of_verbs_applies(project):
    library = """
        WIDTH, LOADERS = 4, {"json": len}
        def load(): return dict(timeout=5)
        class Model:
            def forward(self): pass
    """
    project.write(dict.fromkeys(("pkg/__init__.py", "fast.py"), library))
    project.write(dict.fromkeys(("pkg/utils.py", "pkg/models/a.py", "forks/utils.py"), "X = 1\n"))
    diff = "--- a/pkg/utils.py\n+++ b/pkg/utils.py\n@@ -1 +1 @@\n-X = 1\n+X = 2\n"
    project.write({"1234.patch": diff})
    start = (
        "import argparse, functools, lazypatch; model = argparse.Namespace(forward=len)\n"
        "mine = wrapper = callback = lambda *args: None\n"
    )
    page = (ROOT / "docs/verbs.md").read_text(encoding="utf-8")
    lines = re.findall(r"\| `(.*)` \|$", page, re.MULTILINE)
    assert len(lines) == page.count("\n| ") - 1
    for number, line in enumerate(lines):
        project.write({f"set{number}.py": f"{start}lazypatch.{line}"})
        output = project.lazypatch("check", f"-pset{number}.py").stdout
        state = "pending" if line.startswith("dummy") else "applied"  # nothing imports the dummy
        assert f"ok: 1 patch (1 {state})" in output, line


def assert_is_excerpt(excerpt, whole):
    def flat(text):
        return "\n".join(line.strip() for line in textwrap.dedent(text).strip().splitlines())

    assert flat(excerpt) in flat(whole)


def run_session(project, text):
    env = {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}
    steps = [step.partition("\n") for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    while steps:
        command, _, expected = steps.pop(0)
        assert "$?" not in command, f"$ {command}\n$? works only as `echo $?`, after a command"
        shown = steps.pop(0)[2].strip() if steps and steps[0][0] == "echo $?" else "0"
        result = project.run("sh", "-c", f"exec 2>&1; {command}", env=env, status=None)
        transcript = f"$ {command}\n{result.stdout}"
        pattern = ".*".join(map(re.escape, expected.strip().split("...")))
        assert re.fullmatch(pattern, result.stdout.strip(), re.DOTALL), transcript
        assert str(result.returncode) == shown, (
            f"{transcript}exits {result.returncode}, not {shown}"
        )


@pytest.mark.parametrize(
    ("session", "complaint"),
    [
        ("$ exit 3\n", "exits 3, not 0"),
        ("$ exit 3\n$ true\n$ echo $?\n0\n", "exits 3, not 0"),
        ("$ exit 3\n$ echo $?\n1\n", "exits 3, not 1"),
        ("$ exit 3\n$ echo $?\n...\n", "exits 3, not ..."),
        ("$ true\n$ echo $?\n1\n", "exits 0, not 1"),
        ("$ exit 3\n$ echo $?\n3\n$ exit 3\n", "exits 3, not 0"),
        ("$ echo $?\n0\n", "after a command"),
    ],
)
@pytest.mark.posix
def test_session_with_a_wrong_status_fails(project, session, complaint):
    with pytest.raises(AssertionError, match=re.escape(complaint)):
        run_session(project, session)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
