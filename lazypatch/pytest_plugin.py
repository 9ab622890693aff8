"""The ``lazypatch`` fixture, and a run with the project's patch sets or those of an option."""

# Every pytest in the environment imports this file, and an old one lacks some of the types here.
from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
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
_Patches = TypeVar("_Patches", bound=lazypatch.Patch | lazypatch.Group)
_waiting: list[Patcher] = []  # for the other fixtures of their test to end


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

    def __init__(self) -> None:
        self._kept: list[lazypatch.Patch | lazypatch.Group] = []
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
            yield self._keep(group)

    def _keep(self, patches: _Patches) -> _Patches:
        self._kept.append(patches)
        patches.__enter__()  # which says that they are temporary
        return patches

    def _undo(self, can_wait: bool) -> None:
        """Another fixture, such as ``monkeypatch``, may have put its own value over a patch.

        If that fixture ends after ours, it brings the patched value back. So then undo waits.
        """
        parts = (getattr(each, "patches", [each]) for each in self._kept)
        if can_wait and any(patch._record.effect.is_covered for part in parts for patch in part):
            _waiting.append(self)
            return
        with ExitStack() as cleanup:
            for each in self._kept:
                cleanup.push(each)

    def _with_cleanup(self, verb: _Verb) -> _Verb:
        """Return a version of a function such as ``replace`` whose patches end with the test."""

        def register(*args: Any, **options: Any) -> Any:
            result = verb(*args, **options)
            if isinstance(result, (lazypatch.Patch, lazypatch.Group)):
                return self._keep(result)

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
    patcher = Patcher()
    yield patcher
    patcher._undo(can_wait=True)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_teardown() -> Iterator[None]:
    yield
    while _waiting:
        _waiting.pop()._undo(can_wait=False)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("lazypatch").addoption(
        "--lazypatch",
        action="append",
        default=[],
        metavar="SET",
        help="a patch set to load before any conftest.py, in place of those in pyproject.toml",
    )
    parser.getgroup("lazypatch").addoption(
        "--lazypatch-calls",
        action="store_true",
        help="tell which patches the tests ran, and fail if an original ran past one",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    from lazypatch import _start
    from lazypatch._jobs import NO_MONITORING, Plan, inherited, is_disabled

    names, folder = early_config.known_args_namespace.lazypatch, os.getcwd()
    watches_calls = early_config.known_args_namespace.lazypatch_calls
    if watches_calls and sys.version_info < (3, 12):
        raise pytest.UsageError(NO_MONITORING.format("--lazypatch-calls"))
    try:
        if is_disabled():
            return
        plan = Plan()
        if names or not inherited().replaces_project:
            plan = _start.plan_for(names, "--lazypatch", None, folder)
            if not (names or plan.sets) and str(early_config.rootpath) != folder:
                plan = _start.plan_for(names, "--lazypatch", None, str(early_config.rootpath))
        plan.calls = "1" * watches_calls
        if plan.is_empty:
            return
        sys.path.insert(0, folder)  # as `python -m pytest` would have it
        try:
            _start.carry_out(plan)
            _start.pass_on(plan)
        finally:
            sys.path.remove(folder)
    except lazypatch.PatchError as error:
        raise pytest.UsageError(f"lazypatch: {error}") from error
    early_config.pluginmanager.register(_Verifier(bool(names), watches_calls), "lazypatch-verifier")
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
    """Makes the run a job, and fails it if a patch is not in force in any of its processes."""

    def __init__(self, is_asked: bool, watches_calls: bool) -> None:
        """Unless the option has asked for the whole report, a right run gets no word."""
        from lazypatch._jobs import verdict

        self._is_asked, self._words = is_asked, list[str]()
        self._verdict, self._watches_calls, self._on_calls = verdict, watches_calls, list[str]()
        self._ledger: Any = None
        self._report: dict[str, Any] | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if not hasattr(session.config, "workerinput"):  # xdist's workers are part of this job
            self._ledger = self._verdict.begin_job(report=os.devnull)
            if self._watches_calls:
                self._ledger.enter([["calls"]])

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from lazypatch._jobs.summary import Summary

        entries = self._verdict.enter(seeks_holders=self._is_asked)[0]
        self._verdict.leave_unsaid()
        if self._ledger is not None:
            summary = Summary(self._verdict.end_job(self._ledger, entries))
            self._report, self._words = summary.to_dict(), summary.words
            self._on_calls = summary.lines_on_calls()
            if not self._report["ok"] and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._report is None:
            return
        lines = [*self._report.get("errors", ()), *(() if self._is_asked else self._words)]
        for finding in self._report["findings"]:
            kind, patch, detail = finding["kind"], finding["patch"], finding["detail"]
            if (self._is_asked and kind != "unused") or "processes" in finding:
                lines.append(f"{kind} {patch['target']} (from {patch['origin']}): {detail}")
        if lines or self._is_asked or self._on_calls:
            terminalreporter.section("lazypatch", red=not self._report["ok"])
            lines.append("ok" if self._report["ok"] else "not ok: not every patch is in force")
            terminalreporter.line("\n".join(lines + self._on_calls))
