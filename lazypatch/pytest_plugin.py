"""The ``lazypatch`` fixture and the ``--lazypatch`` option. Does nothing until one is used."""

# Every pytest in the environment imports this file, and an old one lacks some of the types here.
from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import pytest

import lazypatch

__all__ = ["Patcher"]

_SETTINGS_FILES = (
    *("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)

_Verb = TypeVar("_Verb", bound=Callable[..., Any])


class Patcher:
    """The type of the ``lazypatch`` fixture.

    Its verbs, such as ``replace``, and ``group`` work like lazypatch's own, but their patches are
    undone when the test ends.
    """

    ref = staticmethod(lazypatch.ref)
    original = staticmethod(lazypatch.original)
    fingerprint = staticmethod(lazypatch.fingerprint)
    patches = staticmethod(lazypatch.patches)
    verify = staticmethod(lazypatch.verify)
    PatchError = lazypatch.PatchError
    PatchConflict = lazypatch.PatchConflict

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self.replace = self._with_cleanup(lazypatch.replace)
        self.wrap = self._with_cleanup(lazypatch.wrap)
        self.around = self._with_cleanup(lazypatch.around)
        self.edit = self._with_cleanup(lazypatch.edit)
        self.apply_diff = self._with_cleanup(lazypatch.apply_diff)
        self.on_import = self._with_cleanup(lazypatch.on_import)
        self.redirect = self._with_cleanup(lazypatch.redirect)
        self.dummy = self._with_cleanup(lazypatch.dummy)

    @contextmanager
    def group(self, name: str, **options: Any) -> Iterator[lazypatch.Group]:
        """Like ``lazypatch.group()``, but the group is undone when the test ends."""
        with lazypatch.group(name, **options) as group:
            yield self._cleanup.enter_context(group)

    def _with_cleanup(self, verb: _Verb) -> _Verb:
        """Return a version of a function such as ``replace`` whose patches end with the test."""

        def register(*args: Any, **options: Any) -> Any:
            result = verb(*args, **options)
            if isinstance(result, (lazypatch.Patch, lazypatch.Group)):
                return self._cleanup.enter_context(result)

            # The verb was used as a decorator. lazypatch's decorator returns the function, not the
            # patch that we have to undo, so call the verb again with the function as an argument.
            def decorate(function: object) -> object:
                named = dict(options)
                target = args or [named.pop("target" if "target" in named else "module")]
                register(*target, function, **named)
                return function

            return decorate

        return cast(_Verb, register)


@pytest.fixture(name="lazypatch")
def _fixture() -> Iterator[Patcher]:
    """Patch with ``replace``, ``wrap``, ``around`` and so on; all is undone after the test."""
    with ExitStack() as cleanup:
        yield Patcher(cleanup)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("lazypatch").addoption(
        "--lazypatch",
        action="append",
        default=[],
        metavar="SET",
        help="load a patch set before any conftest.py, and fail if a patch is not in force",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    patch_sets = early_config.known_args_namespace.lazypatch
    if patch_sets:
        folder = os.getcwd()
        sys.path.insert(0, folder)  # so that a set given by module name is found here
        try:
            lazypatch.install(*patch_sets, children=True)
        except lazypatch.PatchError as error:
            raise pytest.UsageError(f"--lazypatch: {error}") from error
        finally:
            sys.path.remove(folder)
        early_config.pluginmanager.register(_Verifier(), "lazypatch-verifier")
        _warn_of_lost_settings(early_config)


def _warn_of_lost_settings(config: pytest.Config) -> None:
    """pytest seeks its settings before it knows our option, and takes SET for a path to tests."""
    options, arguments = config.known_args_namespace, config.invocation_params.args
    if "--lazypatch" not in arguments or options.inifilename:
        return
    tests = [os.path.abspath(str(each).partition("::")[0]) for each in options.file_or_dir]
    start = Path(os.path.commonpath(tests or [os.getcwd()]))
    files = (folder / name for folder in (start, *start.parents) for name in _SETTINGS_FILES)
    wanted = next((file for file in files if file.is_file() and _has_settings(file)), None)
    if wanted is not None and (config.inipath is None or config.inipath.parent != wanted.parent):
        message = (
            f"pytest has taken the patch set for a path to tests, and so has not read {wanted}; "
            "write --lazypatch=SET, with the ="
        )
        config.issue_config_time_warning(pytest.PytestConfigWarning(message), stacklevel=2)


def _has_settings(file: Path) -> bool:
    heads = (b"[pytest]", b"[tool:pytest]", b"[tool.pytest")
    return file.name == "pytest.ini" or any(map(file.read_bytes().__contains__, heads))


class _Verifier:
    """Merges ``lazypatch.verify()`` from every process, and fails the run if any is not ok.

    Each process knows only the state of its own patches. An xdist worker sends its result in
    ``workeroutput`` when it finishes. A test under ``--forked`` attaches its result to its teardown
    report, which is sent back to the parent.
    """

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._is_ok = True
        self._findings: dict[tuple[str, str, str], str] = {}  # (kind, target, origin) -> detail
        # (target, origin) of each patch that got past "pending" in some process. It is not worth
        # reporting that another process never imported the target.
        self._not_pending: set[tuple[str, str]] = set()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if call.when == "teardown" and os.getpid() != self._pid:
            report.lazypatch = lazypatch.verify().to_dict()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._merge(vars(report).get("lazypatch"))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        self._merge(getattr(node, "workeroutput", {}).get("lazypatch"))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        report = lazypatch.verify().to_dict()
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["lazypatch"] = report
            return
        self._merge(report)
        if not self._is_ok and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("lazypatch", red=not self._is_ok)
        for (kind, target, origin), detail in self._findings.items():
            if kind != "pending" or (target, origin) not in self._not_pending:
                terminalreporter.line(f"{kind} {target} (from {origin}): {detail}")
        terminalreporter.line("ok" if self._is_ok else "not ok: not every patch is in force")

    def _merge(self, report: dict[str, Any] | None) -> None:
        if report is None:
            return
        self._is_ok &= report["ok"]
        for finding in report["findings"]:
            patch = finding["patch"]
            self._findings[finding["kind"], patch["target"], patch["origin"]] = finding["detail"]
        for patch in report["patches"]:
            if patch["state"] != "pending":
                self._not_pending.add((patch["target"], patch["origin"]))
