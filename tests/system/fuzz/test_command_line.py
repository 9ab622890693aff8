"""Generated command lines."""

import re

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from lazypatch import PatchError
from lazypatch._cli import config, options
from tests.system.fuzz.support import EXAMPLES, assert_is_clear, fuzz, joined, names_only_our_files

pytestmark = pytest.mark.forked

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
