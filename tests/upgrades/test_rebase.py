"""``lazypatch rebase``, and the merging under it."""

import os
import random

import pytest

from lazypatch._text.hunks import FileChange
from lazypatch._text.parsing import parse
from lazypatch._text.rebasing import MergedStep
from tests.edits.support import Repo
from tests.upgrades.support import STEP, diff

FIX = STEP.replace("+ 1", "+ 2")
MOVED_ON = STEP.replace("a = x", "a = 10 * x")
RUN = ("-c", "import m; print(m.step(1))")


def merged(old, new, upstream):
    [[entry]] = parse(diff(old, new))
    change = FileChange("x.patch", entry.path, "m", entry.hunks, entry.lines)
    return MergedStep(change, upstream.encode(), upstream.encode())


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_rebased_diff_keeps_the_rest_and_suits_git(project, end):
    before = {"m.py": STEP, "n.py": "x = 1\n", "README.md": "a\n"}
    repo = Repo(project.root / "clone", before)
    repo.commit({"m.py": FIX, "n.py": "x = 2\n", "README.md": "b\n"}, "Why we carry this")
    data = repo.git("format-patch", "-1", "--stdout")
    release = {"m.py": "open('ran', 'w')\n" + MOVED_ON, "n.py": "x = 2\n"}
    project.write({**release, "x.patch": data.replace(b"\n", end)})
    (project.root / "x.patch").chmod(0o640)
    said = project.lazypatch("rebase", "-px.patch").stdout
    assert said == "x.patch: rebased, 1 hunk merged, 1 hunk dropped that upstream has\n"
    assert not (project.root / "ran").exists()
    assert (project.root / "x.patch").stat().st_mode & 0o777 == 0o640
    assert project.lazypatch("-px.patch", *RUN).stdout == "12\n"
    repo.git("reset", "-q", "--hard", "HEAD~")
    repo.commit(release)
    repo.commit({"m.py": release["m.py"].replace("b = a", "b = a  # later")})
    repo.git("am", "-q", "--3way", project.root / "x.patch")
    assert b"Why we carry this" in repo.git("log", "-1")
    assert "+ 2" in (repo.folder / "m.py").read_text()
    assert (repo.folder / "README.md").read_text() == "b\n"


def test_diffs_are_taken_in_order_and_one_that_fits_is_left_alone(project):
    second = diff(FIX, FIX.replace("+ 2", "+ 3"))
    third = diff("x = 1\n", "x = 2\n", "n.py")
    project.write({"p/1.patch": diff(STEP, FIX), "p/2.patch": second, "p/3.patch": third})
    project.write({"pyproject.toml": "[tool.lazypatch]\npatches = ['p']", "m.py": MOVED_ON})
    project.write({"n.py": "# moved down\nx = 1\n"})
    assert project.lazypatch("rebase").stdout.splitlines()[-1] == f"p{os.sep}3.patch: fits"
    assert project.lazypatch(*RUN).stdout == "13\n"
    assert (project.root / "p/3.patch").read_bytes() == third
    assert project.lazypatch("rebase").stdout.count("fits") == 3


def test_a_conflict_changes_no_file_and_all_are_listed(project):
    files = {f"p/{name}.patch": diff(STEP, FIX, f"{name}.py") for name in "abc"}
    project.write({**files, "a.py": MOVED_ON, "b.py": STEP.replace("c + 1", "c * 5")})
    said = project.lazypatch("rebase", "-pp", status=1).stdout
    assert "hunk 1 of b/b.py" in said and "there is no module 'c'" in said
    assert f"lazypatch edit -p p -o p{os.sep}b.patch" in said and "a.patch" not in said
    assert {name: (project.root / name).read_bytes() for name in files} == files


@pytest.mark.parametrize("release", [FIX, FIX.replace("c = b", "c = +b")])
def test_obsolete_diff_stays_and_no_longer_stops_the_program(project, release):
    project.write({"x.patch": b"Why.\n\n" + diff(STEP, FIX), "m.py": release})
    assert "obsolete" in project.lazypatch("rebase", "-px.patch").stdout
    assert (project.root / "x.patch").read_text().startswith("Why.")
    assert "obsolete" in project.lazypatch("check", "-px.patch").stdout


def test_commit_that_upstream_has_goes_and_a_rename_stays(project):
    repo = Repo(project.root / "clone", {"m.py": STEP, "n.py": "x = 1\n"})
    repo.commit({"m.py": None, "moved.py": FIX}, "Move it")
    repo.commit({"n.py": "x = 2\n"}, "Taken")
    project.write({"x.patch": repo.git("format-patch", "-2", "-M", "--stdout")})
    project.write({"m.py": MOVED_ON, "n.py": "x = 2\n"})
    project.lazypatch("rebase", "-px.patch")
    text = (project.root / "x.patch").read_text()
    assert "rename to moved.py" in text and "Taken" not in text
    assert (
        project.lazypatch("-px.patch", "-c", "import moved; print(moved.step(1))").stdout == "12\n"
    )


def test_diff_that_fits_and_does_not_compile_is_a_conflict(project):
    old = "call(\n    a=1,\n    b=2,\n    c=3,\n    d=4,\n    e=5,\n)\n"
    project.write({"x.patch": diff(old, old.replace("    a", "    z=0,\n    a"))})
    project.write({"m.py": old.replace("e=5", "z=5")})
    assert "does not compile" in project.lazypatch("rebase", "-px.patch", status=1).stdout


def test_diff_for_another_release_is_left_alone(project):
    table = "[tool.lazypatch]\npatches = [{path = 'x.patch', requires = 'packaging<1'}]"
    project.write({"x.patch": diff(STEP, FIX), "m.py": MOVED_ON, "pyproject.toml": table})
    assert "left alone, since it requires" in project.lazypatch("rebase").stdout
    assert (project.root / "x.patch").read_bytes() == diff(STEP, FIX)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["-pgood.patch", "-pcut.patch"], 1, "cut off"),
        (["-ps.py"], 2, "no diff to rebase"),
        (["good.patch"], 2, "write -p good.patch"),
        (["--json"], 2, "belongs to 'lazypatch check'"),
    ],
)
def test_mistakes(project, arguments, status, words):
    project.write({"good.patch": diff(STEP, FIX), "cut.patch": diff(STEP, FIX)[:80], "s.py": ""})
    project.write({"m.py": MOVED_ON})
    assert words in project.lazypatch("rebase", *arguments, status=status).stderr
    assert (project.root / "good.patch").read_bytes() == diff(STEP, FIX)


TOP = "import os\nimport re\nimport sys\n\nLIMIT = 1\nOTHER = 2\n\n\n"
GUARD = "    if c is None: raise ValueError('no c')\n"


@pytest.mark.parametrize(
    ("new", "upstream", "words"),
    [
        (
            STEP.replace("    d =", GUARD + "    d ="),
            STEP.replace("    c =", '    if c is None:\n        raise ValueError("no c")\n    c ='),
            "another form",
        ),
        (
            STEP.replace("    d =", "\n    c = c / 1000\n\n    d ="),
            STEP.replace("    d =", "\n    c *= 1e-3\n\n    d ="),
            "the same lines",
        ),
        (
            STEP + "\n\ndef helper():\n    return 1\n",
            "def helper():\n    return 2\n\n\n" + STEP,
            "already has helper",
        ),
        (
            STEP.replace("    d = c + 1\n", "    call(\n        size=1,\n    )\n"),
            STEP.replace("c + 1", "c + 5"),
            "the same lines",
        ),
    ],
)
def test_what_upstream_has_is_not_added_again(new, upstream, words):
    [conflict] = merged(TOP + STEP, TOP + new, TOP + upstream).conflicts
    assert words in conflict


def test_lines_that_both_sides_put_between_blank_lines_conflict():
    old = STEP.replace("    d =", "\n    d =")
    ours, theirs = (
        old.replace("    d =", f"    {e}\n\n    d =") for e in ("c /= 1000", "c *= 1e-3")
    )
    assert merged(old, ours, theirs).conflicts


def test_merge_that_would_not_compile_is_a_conflict():
    old = "call(\n    a=1,\n    b=2,\n    c=3,\n    d=4,\n    e=5,\n    f=6,\n    g=7,\n)\n"
    step = merged(old, old.replace("    b", "    z=0,\n    b"), old.replace("g=7", "z=7"))
    assert "would not compile" in step.conflicts[0]


def test_twin_function_does_not_get_the_change():
    twin = STEP.replace("def step", "def twin")
    step = merged(STEP + twin, FIX + twin, STEP.replace("c + 1", "c * 5") + twin)
    assert step.conflicts and b"+ 2" not in step.result


def test_removal_of_a_repeated_line_is_not_credited_to_upstream():
    text = "begin()\nread()\nwrite()\n{}flush()\nseek()\ntell()\nclose()\n".format
    assert merged(text("log()\nflush()\n"), text(""), text("flush()\n")).conflicts


@pytest.mark.parametrize("seed", range(40 if os.environ.get("LONG_TESTS") else 4))
def test_merged_lines_land_between_their_own_neighbours(seed):
    """Each line has an identity, so the right result is known. Their texts repeat."""
    chance, outcomes = random.Random(seed), set()

    def changed(lines, tag):
        lines = list(lines)
        for number in range(chance.randint(1, 5)):
            start = chance.randrange(len(lines))
            new = [
                (f"{tag}{number}.{n}", f"{tag}{number}_{n}()\n") for n in range(chance.randrange(3))
            ]
            lines[start : start + chance.randrange(3)] = new
        return lines

    def text(lines):
        return "".join(line for _, line in lines)

    for _ in range(150):
        base = [(n, f"value_{chance.randrange(45)} = call()\n") for n in range(60)]
        ours, theirs = changed(base, "ours"), changed(base, "theirs")
        if text(ours) == text(base):
            continue
        step = merged(text(base), text(ours), text(theirs))
        outcomes.add(bool(step.conflicts))
        if not step.conflicts:
            result = step.result.decode().splitlines(True)
            for side, tag in ((ours, "ours"), (theirs, "theirs")):
                own = [line for _, line in side if line.startswith(tag)]
                assert [line for line in result if line.startswith(tag)] == own
            kept = text(each for each in base if each in ours and each in theirs)
            # If the two sides remove equal lines, no diff shows whether those are the same ones.
            only_ours, only_theirs = (
                {each[1] for each in base if each not in one and each in other}
                for one, other in ((ours, theirs), (theirs, ours))
            )
            if only_ours.isdisjoint(only_theirs):
                assert "".join(line for line in result if line.startswith("value")) == kept
    assert outcomes == {True, False}
