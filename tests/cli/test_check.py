"""``lazypatch check`` lists every broken patch in one run."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import M, environment

PARSES_ARGUMENTS = "import argparse\nargparse.ArgumentParser().parse_args()"
FILES = {
    "lib/__init__.py": "import atexit, os\nos.write(1, b'noise')\natexit.register(print, 'noise')",
    "lib/training.py": M + "\ndef train(): pass\ndef changed(): pass\n" + PARSES_ARGUMENTS,
    "space/present.py": "",
    "crashing.py": "raise OSError('no device')",
    "good.py": """
        import lazypatch
        lazypatch.replace("lib.training:f", len)
        lazypatch.replace("absent:a", 1, missing="skip")
        lazypatch.replace("absent:b", 1, requires="absent")
        lazypatch.replace("crashing:c", 1, when=lambda: False)
        lazypatch.replace("stood_in:d", 1, missing="dummy")
        lazypatch.dummy("unneeded", visible_to="lib")
        lazypatch.replace("unneeded:e", 1)
    """,
    "bad.py": """
        import lazypatch
        with lazypatch.group("g"):
            lazypatch.replace("lib.training:tain", 1, reason="why")
            lazypatch.replace("lib.training:changed", 1, expect="0123")
        lazypatch.replace("lib.trainign:f", 1)
        lazypatch.replace("space.presnt:f", 1)
        lazypatch.on_import("absent", print)
        lazypatch.replace("crashing:f", 1)
        lazypatch.replace("lib.training:f", 1)
        lazypatch.replace("os:sepp", 1)
    """,
}


@pytest.fixture(autouse=True)
def files(project):
    project.write(FILES)


def test_excused_patches_pass(project):
    text = project.lazypatch("check", "-p", "good.py").stdout
    assert (
        text.splitlines()[-1]
        == "ok: 7 patches (2 applied, 3 skipped, 2 pending); 1 judged from source"
    )
    causes = ("there is no module 'absent'", "absent is not installed", "when= is false")
    assert [cause for cause in causes if cause not in text] == []


def test_every_broken_patch_is_listed(project):
    result = project.lazypatch("check", "--json", "-p", "good.py", "-p", "bad.py", status=1)
    report = json.loads(result.stdout)
    fingerprint = project.code(
        "import lazypatch as l; print(l.fingerprint('lib.training:changed'))"
    )
    expected = {
        3: "did you mean 'train'",
        4: fingerprint.split()[0].removeprefix("noise"),
        5: "did you mean 'training'",
        6: "did you mean 'present'",
        7: "no module 'absent'",
        8: "OSError: no device",
        9: "also replaced at",
        10: "did you mean 'sep'",
    }
    failed = [finding for finding in report["findings"] if finding["kind"] == "failed"]
    details = {int(each["patch"]["origin"].rpartition(":")[2]): each["detail"] for each in failed}
    assert details.keys() == expected.keys()
    assert all(expected[line] in details[line] for line in expected), details
    assert (report["format"], report["ok"]) == (1, False)


def test_set_that_cannot_load_is_a_problem_among_the_others(project):
    project.write({"raising.py": "1 / 0"})
    result = project.lazypatch("check", "--json", "-praising", "-pgone.py", "-pgood", status=1)
    report = json.loads(result.stdout)
    absent, raising = report["errors"]
    assert ("gone.py" in absent, "ZeroDivision" in raising, len(report["patches"])) == (
        True,
        True,
        7,
    )


def test_table_fits_80_columns(project):
    text = project.lazypatch("check", "-p", "bad.py", status=1).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert ("from bad.py:3" in text, "reason: why" in text, "\x1b" in text) == (True, True, False)


@pytest.mark.posix
@pytest.mark.parametrize("no_colour", ["", "1"])
def test_colour_and_progress_on_a_terminal(project, no_colour):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "lazypatch", "check", "-p", "good.py"]
    env = environment({"NO_COLOR": no_colour})
    subprocess.run(command, cwd=project.root, env=env, stdout=theirs, stderr=theirs, check=True)
    os.write(theirs, b"END")
    text = ""
    while not text.endswith("END"):
        text += os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert "[1/7] lib.training:f" in text
    assert ("\x1b[32mok" in text) == (not no_colour)


def test_added_names_are_listed_and_do_not_fail(project):
    patches = """
        import lazypatch
        for target in ("m:f", "m:removed", "m:C.removed", "m:C.__repr__"):
            lazypatch.replace(target, lambda *args: 1, missing="add")
        lazypatch.replace("gone:f", len, missing="dummy")
    """
    project.write({"m.py": "def f(): pass\nclass C: pass", "patches.py": patches})
    report = json.loads(project.lazypatch("check", "--json", "-p", "patches.py").stdout)
    findings = [(each["kind"], each["patch"]["target"]) for each in report["findings"]]
    assert findings == [("added", "m:removed"), ("added", "m:C.removed")]
    assert "added" in project.lazypatch("check", "-p", "patches.py").stdout


def test_set_that_fails_is_named_with_the_line_that_raised(project):
    project.write({"patches.py": "import adaptor", "adaptor.py": "import os\nimport not_there"})
    result = project.lazypatch("check", "--json", "-p", "patches.py", status=1)
    (error,) = json.loads(result.stdout)["errors"]
    assert f"{os.sep}patches.py:1, in {project.root / 'adaptor.py'}:2: ModuleNot" in error
