"""``help()`` on a verb is enough to use it."""

import inspect
import pydoc
import re
import textwrap

import pytest

import lazypatch

pytestmark = pytest.mark.parametrize(
    "name", ["replace", "wrap", "around", "edit", "apply_diff", "on_import", "dummy", "redirect"]
)
ARGUMENTS = {"edit": ["old", "new"], "redirect": ["to"]}
DIFF = "--- a/colorsys.py\n+++ b/colorsys.py\n@@ -1 +1 @@\n-ONE_THIRD = 1.0/3.0\n+ONE_THIRD = 0.3\n"


def paragraphs(name):
    return inspect.getdoc(getattr(lazypatch, name)).split("\n\n")


def test_lists_exactly_the_options_that_the_verb_takes(name):
    with pytest.raises(TypeError, match="has no option 'colour'") as refusal:
        getattr(lazypatch, name)("a.b", *ARGUMENTS.get(name, ()), colour="red")
    taken = str(refusal.value).split("it takes ")[1].split(", ")
    (options,) = [text for text in paragraphs(name) if text.startswith("Options:")]
    assert sorted(re.findall(r"^    (\w+)", options, re.MULTILINE)) == sorted(taken)


def test_says_what_is_returned_and_raised(name):
    assert [text.split()[0] for text in paragraphs(name)[-2:]] == ["Returns", "Raises"]


def test_example_has_two_lines_and_applies_its_patch(project, name):
    project.write({"fix.patch": DIFF})
    example = textwrap.dedent(paragraphs(name)[1])
    assert len(example.splitlines()) == 2
    program = f"import lazypatch\n{example}\nprint(*(each.state for each in lazypatch.patches()))"
    assert project.code(program) == "applied\n"


def test_shows_no_memory_address(name):
    assert " at 0x" not in pydoc.render_doc(getattr(lazypatch, name))
