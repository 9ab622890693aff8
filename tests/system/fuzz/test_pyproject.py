"""Generated ``[tool.lazypatch]`` tables."""

import json
import os

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lazypatch import PatchError
from lazypatch._cli import config, options
from tests.system.fuzz.support import SETS, fuzz, near_sets

pytestmark = pytest.mark.forked

LINES = ["[tool.lazypatch]", "[[tool.lazypatch]]", "[tool]", "[tool.lazypatch.patches]", "# é"]
LINES += ["tool = 1", "lazypatch = []", "tool.lazypatch.patches = []", "patch = 1", "patches = ["]
toml_values = st.recursive(
    st.sampled_from(["1", "true", "nan", "1979-05-27", "{}", '"one.py"', r'"\u0000"', "9" * 5000])
    | near_sets.map(json.dumps),
    lambda inner: st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]"),
    max_leaves=4,
)
lines = st.sampled_from(LINES) | toml_values.map("patches = {}".format)
documents = st.tuples(st.sampled_from(["", "[tool.lazypatch]"]), st.lists(lines, max_size=3))
encoded = st.builds(
    lambda document, newline, encoding: newline.join([document[0], *document[1]]).encode(encoding),
    documents,
    st.sampled_from(["\n", "\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16", "latin-1"]),
)


def sets_in_pyproject(project, content):
    project.write({"pyproject.toml": content})
    return [found.name for found in config.plan_for(options.parse(["check"])).sets]


@fuzz
@given(content=encoded | st.tuples(encoded, st.binary(max_size=5)).map(b"".join))
@example(content=b"[tool.lazypatch]\npatches = " + b"[" * 100_000)
@example(content=b"[tool.lazypatch]\npatches = " + b"{a=" * 100_000)
def test_any_pyproject_gives_sets_or_an_error_that_names_it(project, sets, content):
    try:
        found = sets_in_pyproject(project, content)
    except PatchError as error:
        assert "pyproject.toml" in str(error)
    else:
        assert not found or b"patches" in content


@fuzz
@given(
    chosen=st.lists(st.sampled_from(list(SETS))),
    form=st.sampled_from(
        [
            "[tool.lazypatch]\npatches = %s",
            "[tool]\nlazypatch = {patches = %s}",
            "tool.lazypatch.patches = %s",
            "[project]\nname = 'é'\n[tool.'lazypatch']  # sets\n'patches' = %s\n[tool.other]",
        ]
    ),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_every_spelling_of_the_table_is_read(project, sets, chosen, form, newline, encoding):
    content = (form % json.dumps(chosen)).replace("\n", newline).encode(encoding)
    expected = [os.path.abspath(item) if item.endswith(".py") else item for item in chosen]
    assert sets_in_pyproject(project, content) == expected


def test_limit_of_pyproject_size(project, sets):
    content = b"[tool.lazypatch]\npatches = ['set_two']\n#".ljust(1 << 20, b"x")
    assert sets_in_pyproject(project, content) == ["set_two"]
    with pytest.raises(PatchError, match="larger than 1 MiB"):
        sets_in_pyproject(project, content + b"x")
