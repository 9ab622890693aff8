"""Running the commands of an upgrade."""

import difflib
import json
import os
import shlex
import sys

BODY = ("a = x", "b = a", "c = b", "d = c + 1", "e = d", "g = e", "return g")
STEP = "def step(x):\n" + "".join(f"    {line}\n" for line in BODY)


def diff(old, new, path="m.py"):
    sides = old.splitlines(True), new.splitlines(True)
    return "".join(difflib.unified_diff(*sides, f"a/{path}", f"b/{path}")).encode()


def report(project, *options, status=None):
    return json.loads(project.lazypatch("check", "--json", *options, status=status).stdout)


def findings(project, *options, status=None):
    """The kind and the detail of each, by target."""
    found = report(project, *options, status=status)["findings"]
    return {each["patch"]["target"]: (each["kind"], each["detail"]) for each in found}


def kinds(project, *options, status=None):
    return {key: kind for key, (kind, _) in findings(project, *options, status=status).items()}


def edit(project, program, *arguments, status=0):
    """``program`` turns each file's ``text`` into another. Returns what the command says."""
    editor = (
        "import os, pathlib, re, subprocess, sys\n"
        "for file in map(pathlib.Path, sys.argv[1:]):\n"
        "    text = file.read_text(encoding='utf-8')\n"
        f"    exec({program!r})\n"
        "    file.write_text(text, encoding='utf-8')\n"
    )
    project.write({"editor.py": editor.encode(), "tmp/kept": ""})
    env = {"VISUAL": shlex.join([sys.executable, "editor.py"]), "TMPDIR": str(project.root / "tmp")}
    return project.lazypatch("edit", *arguments, env=env, status=status).stderr.replace(os.sep, "/")


def take(part):
    """A program for ``edit`` that settles each conflict: 1 is upstream's part, and 3 the diff's."""
    pattern = r"(?ms)^<{7}[^\n]*\n(.*?)^\|{7}[^\n]*\n(.*?)^={7}\n(.*?)^>{7}[^\n]*\n"
    return f"text = re.sub({pattern!r}, lambda found: found[{part}], text)"
