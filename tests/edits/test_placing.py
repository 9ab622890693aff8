"""Where a hunk goes, and the reader of diffs under random damage."""

import difflib
import random

import pytest

from lazypatch._errors import Needless, Refusal
from lazypatch._text import OBSOLETE, SourceTree, apply_series
from lazypatch._text.hunks import FileChange
from lazypatch._text.parsing import parse
from tests.edits.support import BEFORE, FIX, Repo

BODY = "    a = 1\n    b = 2\n    c = 3\n    d = 4\n    e = 5\n    g = 6\n    return d\n"
TOP = "".join(f"p{n} = {n}\n" for n in range(20))
TWINS = f"{TOP}def one():\n    pass\n{BODY}def two():\n    pass\n{BODY}"


def diff_lines(old, new, context=3, has_headings=True):
    """As git writes them, with the last line above the hunk that starts with a letter."""
    for line in difflib.unified_diff(old, new, "a/m.py", "b/m.py", n=context):
        if line.startswith("@@") and has_headings:
            above = old[: max(int(line.split()[1][1:].split(",")[0]) - 1, 0)]
            heads = [each for each in above if each[0].isalpha()]
            line = f"{line.rstrip()} {[chr(10), *heads][-1]}"
        yield line


def change_of(old, new, **options):
    data = "".join(diff_lines(old.splitlines(True), new.splitlines(True), **options))
    [[entry]] = parse(data.encode())
    return FileChange("fix.patch", entry.path, "m", entry.hunks, entry.lines)


def carried(old, new, onto, **options):
    return change_of(old, new, **options).apply(onto.encode(), None).decode()


def in_second(text):
    return "d = 40".join(text.rsplit("d = 4", 1))


@pytest.mark.parametrize("shift", [1, 9, 54])
@pytest.mark.parametrize("witness", ["neighbour", "heading"])
def test_twin_is_told_apart(shift, witness):
    new = in_second(TWINS).replace("p5 = 5", "p5 = 50" if witness == "neighbour" else "p5 = 5")
    note = "# note\n" * shift
    assert carried(TWINS, new, note + TWINS, has_headings=witness == "heading") == note + new


@pytest.mark.parametrize("shift", [1, 9])
def test_twins_that_both_change_move_together(shift):
    new, note = TWINS.replace("d = 4", "d = 40"), "# note\n" * shift
    assert carried(TWINS, new, note + TWINS, has_headings=False, context=2) == note + new


def test_twin_with_no_witness_is_refused():
    with pytest.raises(Refusal, match="nothing shows whether it belongs at line 24 or 33"):
        carried(TWINS, in_second(TWINS), "\n" + TWINS, has_headings=False)


@pytest.mark.parametrize(
    ("has_headings", "words"), [(True, "not in two, as its @@"), (False, "seems to mean line 32")]
)
def test_hunk_never_moves_to_a_sibling(has_headings, words):
    onto = "e = 55".join(TWINS.rsplit("e = 5", 1))
    with pytest.raises(Refusal, match=words):
        carried(TWINS, in_second(TWINS), onto, has_headings=has_headings)


def test_doubled_line_is_not_taken_for_gone():
    old = "def f():\n    n = 0\n\n    n += 1\n\n    n += 1\n\n    return n\n\n\nx = 0\n"
    new, notes = old.replace("    n += 1\n\n", "", 1), "# note\n" * 10
    assert carried(notes + old, notes + new, notes[:35] + old) == notes[:35] + new


def test_insertion_without_context_needs_the_very_file():
    with pytest.raises(Refusal, match="no `index` line shows"):
        carried(TOP, TOP.replace("p5", "x = 0\np5"), "import os\n" + TOP, context=0)


def test_upstream_gets_no_credit_for_another_diff():
    changes = [change_of("x = 1\n", "x = 2\n") for _ in range(2)]
    outcomes = apply_series(SourceTree({"m": b"x = 1\n"}.get), changes).outcomes
    assert isinstance(outcomes[changes[1]], Needless) and str(outcomes[changes[1]]) != OBSOLETE
    outcomes = apply_series(SourceTree({"m": b"x = 2\n"}.get), changes).outcomes
    assert [str(each) for each in outcomes.values()] == [OBSOLETE] * 2


def test_long_line_is_not_quoted_whole():
    with pytest.raises(Refusal) as refusal:
        carried("x = 1\n", "x = 2\n", f"x = '{'long' * 9999}'\n")
    assert len(str(refusal.value)) < 300


def repetitive_file(rng):
    """Each line with its identity. Functions share their bodies, as siblings do."""
    bodies = [[f"    v{rng.randrange(9)} += 1\n" for _ in range(9)] for _ in range(3)]
    lines = [each for n in range(8) for each in (f"def f{n}():\n", *rng.choice(bodies), "\n")]
    return list(enumerate(lines))


def rewritten(lines, texts):
    return "".join(texts.get(identity, text) for identity, text in lines)


@pytest.mark.parametrize("seed", range(4))
def test_each_change_lands_on_its_own_line_or_nowhere(seed):
    rng, applied = random.Random(seed), 0
    for _ in range(250):
        base = repetitive_file(rng)
        inner = [identity for identity, text in base if text.startswith(" ")]
        ours = {identity: f"    ours = {identity}\n" for identity in rng.sample(inner, 2)}
        upstream = list(base)
        for number in range(rng.randrange(4)):
            place = rng.choice([n for n, (_, text) in enumerate(upstream) if text[0] == " "])
            new = [(None, f"    theirs = {number}\n")] * rng.choice([0, 1, 1, 11])
            upstream[place : place + (not new or rng.random() < 0.3)] = new
        upstream[:0] = [(None, "# note\n")] * rng.choice([0, 1, 11, 22])
        try:
            result = carried(rewritten(base, {}), rewritten(base, ours), rewritten(upstream, {}))
        except Refusal:
            continue
        assert result == rewritten(upstream, ours)
        applied += 1
    assert applied > 150


@pytest.mark.parametrize("seed", range(4))
def test_damaged_diff_is_read_or_refused(tmp_path, seed):
    repo, rng = Repo(tmp_path / "repo", BEFORE), random.Random(seed)
    moved = {"pkg/sub/b.py": None, "pkg/b ü.py": FIX["pkg/sub/b.py"], "logo.png": b"\0\1"}
    repo.commit({**FIX, **moved, "pkg/new.py": "x = 1", "pkg/__init__.py": None})
    whole = repo.git("format-patch", "-1", "--stdout", "-M").splitlines(keepends=True)
    words = [
        b"@@",
        b" ",
        b'"',
        b"\\",
        b"-",
        b"+",
        b",",
        b"9" * 30,
        b"\xff",
        b"\t",
        b"/dev/null",
        b"",
    ]
    outcomes = set()
    for _ in range(1500):
        lines = list(whole)
        for _ in range(rng.randrange(1, 4)):
            place = rng.randrange(len(lines))
            line, cut = lines[place], rng.randrange(len(lines[place]) + 1)
            spliced = line[:cut] + rng.choice(words) + line[cut + rng.randrange(3) :]
            lines[place] = rng.choice(
                [b"", line * 2, rng.choice(whole), spliced, line[:cut] + b"\n"]
            )
        try:
            for entry in (entry for commit in parse(b"".join(lines)) for entry in commit):
                change = FileChange("fix.patch", entry.path, "m", entry.hunks, entry.lines)
                result = change.apply(BEFORE["pkg/sub/b.py"].encode(), None)
                outcomes.add(type(result))
        except (Needless, Refusal) as error:
            assert len(str(error)) < 1000 and str(error).count("\n") < 24
            outcomes.add(type(error))
    assert outcomes >= {bytes, Refusal}
