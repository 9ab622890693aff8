"""From a command line, the environment and ``[tool.lazypatch]`` to a plan."""

import os
import sys

import lazypatch
from lazypatch import _cpython, _start
from lazypatch._cli.options import Command
from lazypatch._jobs import Plan, is_disabled
from lazypatch._jobs.names import absolute, find

MAX_PYPROJECT_BYTES = 1 << 20


def plan_for(command: Command, errors: "list[str] | None" = None) -> Plan:
    """With ``errors``, a set that is not there is noted in that list instead of raised."""
    plan = Plan()
    if not is_disabled():
        folder = current_folder()
        plan = _start.plan_from_environment(command.missing, folder)
        names, named_in = command.patches, "-p"
        if not names and not plan.resolved and folder is not None:
            named_in = os.path.join(folder, "pyproject.toml")
            names = read_pyproject(named_in)
        for name in names:
            try:
                plan.sets.append(find(name, command.missing, named_in, folder))
            except lazypatch.PatchError as error:
                if errors is None:
                    raise
                errors.append(str(error))
    plan.strict = "1" * command.strict
    if command.strict and not is_disabled():
        from lazypatch._jobs import ledger

        plan.ledgers.append(ledger.new_name())
    plan.verbose = "1" * command.verbose
    if command.report:
        plan.report = absolute(command.report)
        if not os.path.isdir(os.path.dirname(plan.report)) or os.path.isdir(plan.report):
            raise lazypatch.PatchError(
                f"--report needs a file in a folder that exists, not {plan.report}"
            )
    return plan


def current_folder() -> "str | None":
    """None if it has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return None


def put_on_path(folder: "str | None") -> None:
    """Put the program's folder first on ``sys.path``, if Python would have."""
    if folder is not None and not _cpython.has_safe_path():
        sys.path.insert(0, folder)


def read_pyproject(path: str) -> "list[str]":
    if not os.path.isfile(path):
        return []
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_PYPROJECT_BYTES + 1)
    except OSError as error:
        raise lazypatch.PatchError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_PYPROJECT_BYTES:
        raise lazypatch.PatchError(f"{path} is larger than 1 MiB; name the patch sets with -p")
    # Only a file with the word "lazypatch" is parsed. NULs are dropped for this test, so that a
    # file in UTF-16 gets an error instead of being passed over.
    if b"lazypatch" not in data.replace(b"\0", b""):
        return []
    tools = _parse(data, path).get("tool")
    table = tools.get("lazypatch", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise lazypatch.PatchError(
            f"{path}: tool.lazypatch must be a table, written [tool.lazypatch]"
        )
    for key in table:
        if key != "patches":
            raise lazypatch.PatchError(
                f"{path}: unknown key {key!r} under [tool.lazypatch]; the only key is 'patches'"
            )
    names = table.get("patches", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        example = names if isinstance(names, str) else "patches.py"
        raise lazypatch.PatchError(
            f"{path}: patches under [tool.lazypatch] must be a list of strings, "
            f'as in patches = ["{example}"]'
        )
    return names


def _parse(data: bytes, path: str) -> "dict[str, object]":
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        if b"\0" in data:
            raise lazypatch.PatchError(f"{path} holds NUL bytes, as UTF-16 does; save it as UTF-8")
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise lazypatch.PatchError(
            f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8"
        ) from None
    except (ValueError, RecursionError) as error:
        raise lazypatch.PatchError(f"{path} is not valid TOML: {error}") from None
