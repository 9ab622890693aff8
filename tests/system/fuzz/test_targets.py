"""Whatever lazypatch is given to parse, the answer is a right result or a clear error.

No generated command is ever run. ``LONG_TESTS=1`` tries many more inputs.
"""

import importlib.util
import json
import os
import re
import sys

import pytest
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

import lazypatch
from lazypatch import PatchError
from lazypatch._cli import config, options
from tests.support import M, two

pytestmark = pytest.mark.forked

EXAMPLES = 10_000 if os.environ.get("LONG_TESTS") else 150
fuzz = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


def joined(*pieces):
    """Text that is near the grammar: its pieces in any order, with any character between."""
    piece = st.one_of(*[st.sampled_from(pieces)] * 4, st.characters())
    return st.lists(piece, max_size=8).map("".join)


def patch_set(name):
    return f"import lazypatch\nlazypatch.replace('target_{name}:f', 1)"


def loaded_sets():
    return [patch.target[len("target_") : -len(":f")] for patch in lazypatch.patches()]


def assert_is_clear(error):
    assert type(error) in (ValueError, TypeError, PatchError, options.UsageError)
    assert 10 < len(str(error)) < 3000


# Targets

names = st.from_regex(r"[a-zA-Z_é名][a-zA-Z0-9_é名]{0,6}", fullmatch=True)
paths = st.lists(names, min_size=1, max_size=5).map(".".join)
near_targets = joined("m", "f", "C", "p", "_", "1", "é", ".", ".", ":", ":", "-", " ", "\n", "\0")
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.binary() | near_targets,
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner) | st.tuples(inner, inner),
    max_leaves=4,
)


def is_module_name(text):
    return all(part and f"_{part.replace('-', '_')}".isidentifier() for part in text.split("."))


def is_target(text):
    match = re.fullmatch(r"([^:]*):([^:]*)|([^:]*)\.([^:.]*)", text)
    module, attributes = (match[1] or match[3], match[2] or match[4]) if match else ("", "")
    parts = (attributes or "").split(".")
    return is_module_name(module or "") and all(part.isidentifier() for part in parts)


@fuzz
@given(text=near_targets | st.text() | st.tuples(paths, st.sampled_from(":."), paths).map("".join))
def test_text_is_a_target_or_is_refused(project, text):
    text = "absent_" + text if text[:1].isalpha() else text
    assume(re.split("[.:]", text)[0] not in sys.modules)
    if is_target(text):
        lazypatch.ref(text)
        with lazypatch.replace(text, two) as patch:
            assert (patch.target, patch.state) == (text, "pending")
            assert lazypatch.patches(text) == (patch,)
    else:
        for call in (lazypatch.ref, lazypatch.replace, lazypatch.original, lazypatch.fingerprint):
            with pytest.raises(ValueError, match=r"malformed .* write 'pkg\.mod:name'"):
                call(text)
    assert lazypatch.patches() == ()


@fuzz
@given(text=near_targets | paths, is_dummy=st.booleans())
def test_text_is_a_module_name_or_is_refused(project, text, is_dummy):
    assume(text.partition(".")[0] not in sys.modules)
    register = lazypatch.dummy if is_dummy else lambda name: lazypatch.on_import(name, print)
    if is_module_name(text):
        with register(text) as patch:
            assert (patch.target, patch.state) == (text, "pending")
    else:
        with pytest.raises(ValueError, match="malformed module name"):
            register(text)
    assert lazypatch.patches() == ()


PARTS = ["m", "C", "f", "x", "table", "size", "nothing", "__dict__", "__class__", "__name__"]
PARTS += ["__path__", "__all__", "__getattr__", "__doc__", "__init__", "__slots__", "__mro__"]


@fuzz
@given(
    parts=st.lists(st.sampled_from(PARTS), min_size=1, max_size=4),
    colon=st.integers(0, 4),
    verb=st.sampled_from([lazypatch.replace, lazypatch.wrap, lazypatch.around]),
    missing=st.sampled_from(["error", "skip", "add"]),
)
def test_path_into_a_loaded_package_applies_or_says_why_not(project, parts, colon, verb, missing):
    source = M + "\nclass C:\n    size = property(f)\n    f = f\nx, table = C(), {}"
    project.write({"p/__init__.py": source, "p/m.py": source})
    import p.m

    owners = (p, p.m, p.C, p.m.C, p.x, p.m.x, p.f, p.m.f)
    before = [dict(vars(owner)) for owner in owners]
    target = "p" + "".join(".:"[index == colon] + part for index, part in enumerate(parts))
    try:
        with verb(target, lambda *args: two, missing=missing) as patch:
            assert patch.state in ("applied", "skipped")
    except PatchError as error:
        assert target in str(error)
    assert lazypatch.patches() == ()
    assert [dict(vars(owner)) for owner in owners] == before


@fuzz
@given(target=anything.filter(lambda value: not isinstance(value, str)))
def test_other_objects_are_no_targets(project, target):
    with pytest.raises((TypeError, ValueError, PatchError)) as caught:
        lazypatch.replace(target, two)
    assert_is_clear(caught.value)
    assert lazypatch.patches() == ()


OPTIONS = ["missing", "aliases", "early", "requires", "when", "expect", "reason", "order", "origin"]


@fuzz
@given(option=st.sampled_from(OPTIONS), value=anything | joined("pytest", ">=", "1", ",", ";", "["))
def test_option_is_taken_or_is_named_in_the_error(project, option, value):
    project.write({"m.py": M})
    import m

    try:
        lazypatch.wrap("m:f", lambda function: two, **{option: value}).undo()
    except (TypeError, ValueError, PatchError) as error:
        assert_is_clear(error)
        assert option in str(error)
    assert (m.f(), lazypatch.patches()) == (1, ())


@pytest.mark.parametrize("parse", [lazypatch.ref, lazypatch.replace, lazypatch.dummy])
def test_limits_of_length_and_depth(project, parse):
    parse("a." + "b" * 998)
    parse(".".join("a" * 50))
    with pytest.raises(ValueError, match="longer than 1000 characters"):
        parse("a." + "b" * 999)
    with pytest.raises(ValueError, match="more than 50 parts"):
        parse(".".join("a" * 51))
    with pytest.raises(ValueError, match="longer than 1000 characters") as caught:
        parse("a." * 10_000_000)
    assert_is_clear(caught.value)


# LAZYPATCH

SETS = {"one.py": "one", "./one.py": "one", "set_two": "two", "a b/é.py": "three"}
SET_FILES = {"one.py": "one", "set_two.py": "two", "a b/é.py": "three"}
blanks = st.sampled_from(["", " ", "\t", " \n"])
near_sets = joined(*SETS, ",", ".", "/", ".py", " ", "~", "-", ":", "\\", "x" * 300, "\udcff")


@pytest.fixture
def sets(project, monkeypatch):
    project.write({file: patch_set(name) for file, name in SET_FILES.items()})
    monkeypatch.chdir(project.root)
    monkeypatch.delenv("LAZYPATCH", raising=False)
    monkeypatch.delenv("LAZYPATCH_DISABLE", raising=False)


def names_only_our_files(item):
    """Loading a set runs it, so a generated name must not hit anything else by chance."""
    top = item.partition(".")[0]
    if os.path.isfile(item):
        return os.path.relpath(item) in SET_FILES
    is_taken = top in sys.modules or (top.isidentifier() and importlib.util.find_spec(top))
    return top in ("one", "set_two") or not is_taken


@fuzz
@given(items=st.lists(st.tuples(blanks, st.sampled_from([*SETS, ""]), blanks), max_size=6))
def test_variable_loads_each_set_once_and_in_order(sets, monkeypatch, items):
    monkeypatch.setenv("LAZYPATCH", ",".join(map("".join, items)))
    try:
        lazypatch.install()
        assert loaded_sets() == list(dict.fromkeys(SETS[item] for _, item, _ in items if item))
    finally:
        lazypatch.uninstall()


@fuzz
@given(text=near_sets.filter(lambda text: not re.search("[\0\ud800-\udc7f\udd00-\udfff]", text)))
def test_variable_loads_all_or_names_the_bad_item(sets, monkeypatch, text):
    items = [item.strip() for item in text.split(",") if item.strip()]
    assume(all(map(names_only_our_files, items)))
    monkeypatch.setenv("LAZYPATCH", text)
    try:
        lazypatch.install()
    except PatchError as error:
        assert "named in LAZYPATCH" in str(error)
        assert any(item in str(error) or repr(item) in str(error) for item in items)
        assert loaded_sets() == []
    else:
        assert bool(loaded_sets()) == bool(items)
    finally:
        lazypatch.uninstall()


# The command line

WORDS = ["-p", "--patches", "--missing", "--report", "--strict", "--json", "-v", "-m", "-c", "-"]
WORDS += ["--", "-h", "--version", "exec", "check", "site", "enable", "status", "skip", "one.py"]
words = st.one_of(*[st.sampled_from(WORDS)] * 3, joined(*WORDS, "=", " ", "{pid}", "/", "x" * 300))
words = words.filter(lambda word: not re.search("[\0\ud800-\udc7f\udd00-\udfff]", word))
values = st.text(min_size=1).filter(lambda value: not value.startswith("-"))


@fuzz
@given(arguments=st.lists(words, max_size=6))
def test_any_command_line_gives_a_plan_or_a_clear_error(sets, arguments):
    try:
        command = options.parse(arguments)
        config.plan_for(command)
    except (options.UsageError, PatchError) as error:
        assert_is_clear(error)
    else:
        assert command.name in ("run", "exec", "check", "site", "help", "version")
        if command.name in ("run", "exec"):
            assert command.operands == arguments[-len(command.operands) :]


@fuzz
@given(
    data=st.data(),
    patches=st.lists(values, max_size=3),
    report=st.none() | values,
    flags=st.sets(st.sampled_from(["--strict", "-v"])),
    program=st.sampled_from([["a.py"], ["-m", "a"], ["-ma"], ["-c", "-v"], ["-"], ["exec", "a"]]),
    rest=st.lists(words, max_size=4),
)
def test_options_are_read_and_end_at_the_program(data, patches, report, flags, program, rest):
    def spell(value, *spellings):
        spelling = data.draw(st.sampled_from(spellings))
        return [spelling + value] if spelling.endswith("=") else [spelling, value]

    arguments = [
        word for value in patches for word in spell(value, "-p", "--patches", "--patches=")
    ]
    arguments += sorted(flags) + ([] if report is None else spell(report, "--report", "--report="))
    subcommand, program = (program[:1], program[1:]) if "exec" in program else ([], program)
    command = options.parse([*subcommand, *arguments, *program, *rest])
    assert (command.patches, command.report) == (patches, report or "")
    assert (command.strict, command.verbose) == ("--strict" in flags, "-v" in flags)
    assert (command.name, command.operands) == ([*subcommand, "run"][0], [*program, *rest])


@settings(fuzz, max_examples=EXAMPLES // 10)
@given(option=st.sampled_from(["-p", "--missing", "--report", "--", "-"]), value=words)
@example(option="-p", value="\udcff.py")
@example(option="--report", value="x" * 300)
def test_real_command_never_shows_a_traceback(project, sets, option, value):
    assume(names_only_our_files(value) and "/" not in value)
    result = project.lazypatch("check", option + "=" * (len(option) > 2) + value, status=None)
    assert result.returncode in (0, 1, 2)
    assert "Traceback" not in result.stderr
    assert result.returncode == 0 or "lazypatch: " in result.stderr or "not ok" in result.stdout


# [tool.lazypatch]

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
