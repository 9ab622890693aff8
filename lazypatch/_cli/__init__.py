"""The ``lazypatch`` command. Each subcommand loads only what it needs.

``options`` reads the command line, and ``config`` makes a plan of it. The commands are ``run``,
which is the launcher, ``execute``, ``check``, ``edit`` and ``site``.
"""

import sys

import lazypatch
from lazypatch import _cpython, _registry, _start
from lazypatch._cli import options


def main() -> None:
    if not _cpython.has_safe_path():
        del sys.path[0]  # our own folder or the current one; the program gets its own
    try:
        command = options.parse(sys.argv[1:])
        if command.name == "run":
            from lazypatch._cli import run

            program = run.prepare(command)
        else:
            sys.exit(_subcommand(command))
    except options.UsageError as error:
        sys.stderr.write(f"lazypatch: {error}\nTry 'lazypatch --help'.\n")
        sys.exit(2)
    except lazypatch.PatchError as error:  # this way a launch that goes well does not load it
        sys.stderr.write(_start.explain(error))
        sys.exit(1)
    run.execute(program)  # out here, so that the program's own errors are not taken for ours


def _subcommand(command: options.Command) -> int:
    if command.name in ("help", "version"):
        print(options.HELP if command.name == "help" else f"lazypatch {lazypatch.__version__}")
        return 0
    module = "execute" if command.name == "exec" else command.name
    return int(_registry.load(f"lazypatch._cli.{module}:main")(command))
