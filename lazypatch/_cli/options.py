"""Reading the command line. argparse would double the cost of a start."""

import sys

from lazypatch._jobs import NO_MONITORING

HELP = """\
usage: lazypatch [options] (script | -m module | -c code | -) [args]
       lazypatch exec [options] command [args]
       lazypatch check [options] [--no-import] [--json] [--against FILE]
       lazypatch rebase [-p SET]
       lazypatch edit [MODULE... | TARGET --from COPY] [-p SET] -o FILE
       lazypatch site (enable [SET...] | disable | status)

Run Python code with patches in force, in child processes too. If a patch is
not in force in some process, lazypatch says so at the end, and exits 1.

commands:
  (none)   run a Python program, as python would
  exec     run any program that starts Python: torchrun, pytest, gunicorn
  check    try every patch and report; exit 1 on a problem
  rebase   rewrite the diffs for the release that is installed
  edit     open modules, or FILE's conflicts, in $EDITOR, and write the diff
  site     load patch sets at every start of this environment's Python

options:
  -p, --patches SET  a patch set: a .py file, a module or a diff; repeatable
  --missing MODE     if a target is not there: error (default), skip or dummy
  --no-strict        keep the program's status even if a patch is not in force
  --strict           also fail if there is no patch, or exec starts no Python
  --report FILE      write the job's report as JSON; with {pid}, each process's
  --calls            tell which patches ran; fail if an original ran past one
  --no-import        check: read the targets' source, and import none of them
  --json             check: print the report as JSON
  --against FILE     check: tell what upstream has changed since that JSON
  --from COPY        edit: start from this copy of TARGET, as in npu.fast:f,
                     or from the folder in which an earlier try has kept work
  -v                 print each patch as it applies; check: cut nothing short
  --version          print the version
  -h, --help         print this text

Without -p, the sets come from [tool.lazypatch] in the nearest pyproject.toml.
Those in LAZYPATCH are loaded too. LAZYPATCH_DISABLE=1 loads none."""

_WITH_VALUE = {
    "-p": "patches",
    "--patches": "patches",
    "--missing": "missing",
    "--report": "report",
    "--against": "against",
    "--from": "copy",
    "-o": "output",
    "--output": "output",
}
_FLAGS = {
    "--strict": "strict",
    "--no-strict": "no_strict",
    "-v": "verbose",
    "--json": "json",
    "--no-import": "no_import",
    "--calls": "calls",
}
_OWNERS = {"--json": "check", "--against": "check", "--no-import": "check", "--from": "edit"}
_REQUESTS = {"-h": "help", "--help": "help", "--version": "version"}
_SUBCOMMANDS = ("exec", "check", "rebase", "edit", "site")


class UsageError(Exception):
    pass


class Command:
    name = "run"
    missing: "str | None" = None
    report = output = against = copy = ""
    strict = no_strict = verbose = json = no_import = calls = False

    def __init__(self) -> None:
        self.patches: list[str] = []
        self.operands: list[str] = []  # for "run", what would follow `python`

    @property
    def rule(self) -> str:
        """What the job's verdict is to do."""
        return "strict" if self.strict else "no-strict" if self.no_strict else "default"


def parse(arguments: "list[str]") -> Command:
    command, rest = Command(), list(arguments)
    while rest:
        word = rest.pop(0)
        if word in _REQUESTS:
            command.name = _REQUESTS[word]
            return command
        if word in _SUBCOMMANDS and command.name == "run":
            command.name = word
        elif word == "--" or (command.name == "run" and word.startswith(("-m", "-c"))):
            command.operands += [word, *rest] if command.name == "run" else rest
            break
        elif word.startswith("-") and word != "-":
            _take_option(command, word, rest)
        elif command.name in ("edit", "site"):
            command.operands.append(word)
        else:
            command.operands = [word, *rest]
            break
    _check(command)
    return command


def _take_option(command: Command, word: str, rest: "list[str]") -> None:
    if word in _FLAGS:
        setattr(command, _FLAGS[word], True)
        return
    if word.startswith("--"):
        option, has_value, value = word.partition("=")
    else:
        option, has_value, value = word[:2], word[2:], word[2:]
    if option in _FLAGS and word.startswith("--"):
        raise UsageError(f"{option} takes no value")
    if option not in _WITH_VALUE:
        from lazypatch._errors import suggest

        if word.startswith("--"):
            raise UsageError(f"unknown option {option}{suggest(option, [*_WITH_VALUE, *_FLAGS])}")
        if command.name == "exec":
            raise UsageError(f"unknown option {word}; exec runs a command, such as 'python {word}'")
        raise UsageError(f"unknown option {word}; Python's own options go before '-m lazypatch'")
    if not has_value:
        value = rest.pop(0) if rest and not rest[0].startswith("-") else ""
    if not value:
        raise UsageError(f"{option} needs a value")
    if _WITH_VALUE[option] == "patches":
        command.patches.append(value)
    else:
        setattr(command, _WITH_VALUE[option], value)


def _check(command: Command) -> None:
    name, operands = command.name, command.operands
    if command.missing not in (None, "error", "skip", "dummy"):
        raise UsageError(f"--missing takes error, skip or dummy, not {command.missing!r}")
    for option, owner in _OWNERS.items():
        if getattr(command, {**_WITH_VALUE, **_FLAGS}[option]) and name != owner:
            raise UsageError(f"{option} belongs to 'lazypatch {owner}'")
    if command.no_strict and (command.strict or name not in ("run", "exec")):
        raise UsageError("--no-strict is for the launcher and exec, and cannot go with --strict")
    if command.calls and name not in ("run", "exec"):
        raise UsageError("--calls is for the launcher and exec")
    if command.calls and sys.version_info < (3, 12):
        raise UsageError(NO_MONITORING.format("--calls"))
    if name == "run" and operands in ([], ["--"]):
        raise UsageError(
            "nothing to run: give a script, -m module, -c code, or - for standard input"
        )
    if name == "run" and operands in (["-m"], ["-c"]):
        raise UsageError(f"{operands[0]} needs a value")
    if name == "exec" and not operands:
        raise UsageError("exec needs a command to run")
    if name in ("check", "rebase") and operands:
        raise UsageError(f"{name} takes no arguments; for a patch set write -p {operands[0]}")
    if bool(command.output) != (name == "edit"):
        raise UsageError("edit and -o FILE go together, as in 'lazypatch edit pkg.mod -o FILE'")
    is_running = command.strict or command.report or command.verbose or command.missing
    if name in ("edit", "rebase") and is_running:
        raise UsageError(f"--strict, --report, --missing and -v do not apply to {name}")
    if name == "site":
        _check_site(command)


def _check_site(command: Command) -> None:
    action, *sets = command.operands or [""]
    if action not in ("enable", "disable", "status"):
        raise UsageError("site takes enable, disable or status")
    if command.strict or command.report or command.verbose:
        raise UsageError("--strict, --report and -v do not apply to site")
    if action != "enable" and (sets or command.patches or command.missing):
        raise UsageError(f"site {action} takes no arguments")
