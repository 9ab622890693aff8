"""The ``lazypatch`` command. Each subcommand loads only what it needs.

``options`` reads the command line, and ``config`` makes a plan of it. The commands are ``run``,
which is the launcher, ``execute``, ``check``, ``rebase``, ``edit`` and ``site``.
``obstacles`` tells ``check`` why an import has failed, and ``diffs`` has what the next two share.
``copies`` is for ``edit --from``, and ``system`` starts other programs.
"""

import sys

import lazypatch
from lazypatch import _cpython, _registry, _start
from lazypatch._cli import options

_TEXTS = {"help": options.HELP, "version": f"lazypatch {lazypatch.__version__}"}


def main() -> None:
    if not _cpython.has_safe_path():
        del sys.path[0]  # our own folder or the current one; the program gets its own
    try:
        command = options.parse(sys.argv[1:])
        if command.name == "run":
            from lazypatch._cli import run

            program = run.prepare(command)
        elif command.name in _TEXTS:
            print(_TEXTS[command.name])
            sys.exit(0)
        else:
            module = "execute" if command.name == "exec" else command.name
            sys.exit(_registry.load(f"lazypatch._cli.{module}:main")(command))
    except options.UsageError as error:
        sys.stderr.write(f"lazypatch: {error}\nTry 'lazypatch --help'.\n")
        sys.exit(2)
    except lazypatch.PatchError as error:  # this way a launch that goes well does not load it
        sys.stderr.write(_start.explain(error))
        sys.exit(1)
    run.execute(program)  # out here, so that the program's own errors are not taken for ours
