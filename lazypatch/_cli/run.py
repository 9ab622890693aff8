"""The launcher: running a program in this process, just as ``python`` would have run it."""

import builtins
import os
import sys

from lazypatch import _cpython, _start
from lazypatch._cli import config
from lazypatch._cli.options import Command
from lazypatch._hints import Any, Callable, CodeType, TracebackType
from lazypatch._jobs import Plan, endings, verdict

# The program gets a new __main__. Ours is kept alive here, because its code is still running.
_launcher_main = sys.modules["__main__"]


def prepare(command: Command) -> "Callable[[], object]":
    """Set up ``sys`` and ``__main__`` for the program, and load the patch sets.

    Returns the function that runs the program.
    """
    plan = config.plan_for(command)
    # sys.orig_argv is to read as if lazypatch and its options had not been on the command line.
    own_length = len(sys.argv)
    by_module = _cpython.namespace(_launcher_main).get("__spec__") is not None
    interpreter = sys.orig_argv[:-own_length]
    if by_module and len(interpreter) > 1 and interpreter[-1].endswith("m"):
        flags = interpreter.pop()[:-1]  # -m, or -Om
        interpreter += [flags] if flags != "-" else []
    sys.orig_argv = [*interpreter, *command.operands]
    main = sys.modules["__main__"] = _new_main()
    first, *rest = command.operands
    if first.startswith(("-m", "-c")):
        text = first[2:] or rest.pop(0)  # -mpdb, or -m pdb
        sys.argv = [first[:2], *rest]
        program = _module(text) if first.startswith("-m") else _code(text, main)
    else:
        sys.argv = rest if first == "--" else command.operands
        program = _stdin(main) if sys.argv[0] == "-" else _script(sys.argv[0], main, plan)
    own = config.begin_job(command, plan)
    try:
        _start.carry_out(plan)
    except BaseException:  # the program does not start, so there is no job to judge
        verdict.end_job(own, [])
        raise
    return program


def execute(program: "Callable[[], object]") -> None:
    try:
        program()
    except SystemExit as request:
        endings.note_status(request.code)
        raise
    except BaseException:
        # The interpreter prints the error and picks the exit status, as it would without us.
        _hide_our_frames_from_excepthook()
        raise


def _new_main() -> "Any":
    main = type(sys)("__main__")
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    vars(main).update(__loader__=sys.__loader__, __builtins__=builtins)
    return main


def _module(name: str) -> "Callable[[], object]":
    config.put_on_path(config.current_folder())
    return lambda: _through_runpy(name, alter_argv=True)


def _through_runpy(name: str, alter_argv: bool) -> None:
    import runpy

    _start.patch_program_in_runpy(name, None)
    vars(runpy)["_run_module_as_main"](name, alter_argv)


def _code(text: str, main: object) -> "Callable[[], object]":
    config.put_on_path("")

    def run() -> None:
        source = text + "\n"
        if sys.version_info >= (3, 14) and source.startswith((" ", "\t", "\n")):
            from textwrap import dedent

            source = dedent(source)
        code = _compile(source, "<string>", main)
        _cpython.show_source_in_tracebacks(code, source)
        exec(code, vars(main))

    return run


def _stdin(main: object) -> "Callable[[], object]":
    config.put_on_path(os.getcwd() if os.name == "nt" else "")  # as Python does

    def run() -> None:
        if sys.stdin is not None and sys.stdin.isatty():
            import code

            return code.interact(local=vars(main), exitmsg="")
        _name_file(main, "<stdin>")
        source = b"" if sys.stdin is None else sys.stdin.buffer.read()
        return exec(_compile(source, "<stdin>", main), vars(main))

    return run


def _script(path: str, main: "Any", plan: Plan) -> "Callable[[], object]":
    file = os.path.join(config.current_folder() or "", "" if path == "." else path).rstrip(os.sep)
    file = os.path.abspath(path) if os.name == "nt" else file  # only there does Python tidy it
    if os.path.isdir(file) or _is_archive(file):
        sys.path.insert(0, file)
        return lambda: _through_runpy("__main__", alter_argv=False)
    try:
        with open(file, "rb") as stream:
            data = stream.read()
    except OSError as error:
        from shutil import which

        problem = f"[Errno {error.errno}] {error.strerror}"
        sys.stderr.write(f"{sys.orig_argv[0]}: can't open file {file!r}: {problem}\n")
        if which(path):
            sys.stderr.write(f"lazypatch: for a command, write 'lazypatch exec [options] {path}'\n")
        sys.exit(2)
    plan.main, plan.takes_main = file, "yes"
    config.put_on_path(os.path.dirname(os.path.realpath(file)))
    _name_file(main, file)
    main.__loader__ = _cpython.script_loader(file, data)

    def run() -> None:
        if hasattr(main.__loader__, "source_to_code"):
            code = _compile(data, file, main)
        else:
            code = _with_main_patches(main.__loader__.get_code("__main__"), None, main)
        exec(code, vars(main))

    return run


def _is_archive(path: str) -> bool:
    if path.endswith(".py") and os.path.isfile(path):
        return False
    import zipimport

    try:
        zipimport.zipimporter(path)
    except ImportError:
        return False
    return True


def _name_file(main: object, file: str) -> None:
    vars(main)["__file__"] = file
    if sys.version_info < (3, 15):
        vars(main)["__cached__"] = None


def _compile(source: "str | bytes", file: str, main: object) -> "CodeType":
    return _with_main_patches(compile(source, file, "exec", dont_inherit=True), source, main)


def _with_main_patches(code: "CodeType", source: "str | bytes | None", main: object) -> "CodeType":
    if not _start.may_patch_program(code.co_filename):
        return code
    from lazypatch._jobs import program

    return program.prepare(code, source, main)


def _hide_our_frames_from_excepthook() -> None:
    """This must import nothing: the program may have left the process unable to."""
    hook = sys.excepthook

    def excepthook(
        kind: "type[BaseException]", error: BaseException, traceback: "TracebackType | None"
    ) -> None:
        sys.excepthook = hook
        while traceback is not None and traceback.tb_frame.f_code is not execute.__code__:
            traceback = traceback.tb_next
        while traceback and _cpython.is_private_file(traceback.tb_frame.f_code.co_filename):
            traceback = traceback.tb_next
        error.__traceback__ = sys.last_traceback = traceback
        hook(kind, error, traceback)

    sys.excepthook = excepthook
