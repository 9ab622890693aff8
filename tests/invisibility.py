"""Run CPython's own import tests with and without the hook and some patterns, and compare.

    python tests/invisibility.py [SUITE...]

The interpreter needs its ``test`` package. The exit status is 1 if any test ends differently,
unless EXPLAINED says why.
"""

import fnmatch
import importlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SUITES = ("test_importlib", "test_import", "test_runpy", "test_pkgutil", "test_zipimport")
# A pattern of test ids: why the result differs with the hook.
EXPLAINED = {}


def watch_every_module():
    """Returns the list to which the name of each module is added that runs under the hook."""
    import lazypatch
    from lazypatch import _engine, _registry, _source  # noqa: F401 (some suites empty meta_path)
    from lazypatch._engine import executions

    class Everything(type(_registry.roots)):
        def __contains__(self, name):
            return True

    executed = []
    finish = executions.Execution.finish

    def note_and_finish(execution):
        executed.append(execution.name)
        finish(execution)

    roots, everything = _registry.roots, Everything()
    for name, module in sys.modules.items():
        if name.startswith("lazypatch.") and vars(module).get("roots") is roots:
            module.roots = everything
    _engine.is_watched = lambda name: True
    executions.Execution.finish = note_and_finish
    # Its wrappers in importlib.util are in, and it matches what the suites run from files.
    for package in ("test", "pkg", "package"):
        lazypatch.on_import(f"{package}.**", id)
    return executed


def each_test(suite):
    for item in suite:
        yield from each_test(item) if isinstance(item, unittest.TestSuite) else [item]


def run_here(suite_name, mode, output):
    executed = watch_every_module() if mode == "hooked" else []
    suite = unittest.defaultTestLoader.loadTestsFromModule(
        importlib.import_module(f"test.{suite_name}")
    )
    outcomes = {test.id(): ["passed", ""] for test in each_test(suite)}
    result = unittest.TestResult()
    suite.run(result)
    for kind in ("skipped", "expectedFailures", "failures", "errors"):
        for test, detail in getattr(result, kind):
            outcomes[getattr(test, "test_case", test).id()] = [kind, detail]
    for test in result.unexpectedSuccesses:
        outcomes[test.id()] = ["unexpectedSuccesses", ""]
    if mode == "hooked":  # a test that took the hook out would make the rest prove nothing
        sys.modules.pop("colorsys", None)
        executed.append(None)
        importlib.import_module("colorsys")
        assert executed[-1] == "colorsys", "the hook is no longer watching"
    Path(output).write_text(json.dumps({"outcomes": outcomes, "executed": len(executed) - 2}))


def run_in_child(suite, mode):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "outcomes.json")
        # With PYTHONDONTWRITEBYTECODE, the tests of cached bytecode would skip.
        names = [name for name in os.environ if not name.startswith(("PYTHON", "LAZYPATCH"))]
        child = subprocess.run(
            [sys.executable, os.path.abspath(__file__), "--child", suite, mode, output],
            cwd=folder,
            env={name: os.environ[name] for name in names},
            capture_output=True,
            text=True,
            timeout=900,
        )
        if child.returncode:
            sys.exit(f"{suite} ({mode}) did not finish:\n{child.stdout}{child.stderr}")
        return json.loads(output.read_text())


def compare(suite):
    """Print the differences, and return the number that are not explained."""
    plain, hooked = run_in_child(suite, "plain"), run_in_child(suite, "hooked")
    tests = sorted({*plain["outcomes"], *hooked["outcomes"]})
    unexplained = 0
    for test in tests:
        before, after = (run["outcomes"].get(test, ["absent", ""]) for run in (plain, hooked))
        if before[0] != after[0]:
            why = [text for ids, text in EXPLAINED.items() if fnmatch.fnmatchcase(test, ids)]
            unexplained += not why
            print(f"{test}: {before[0]} without the hook, {after[0]} with it")
            print(f"  explained: {why[0]}" if why else after[1] or before[1])
    passed = sum(kind == "passed" for kind, _ in plain["outcomes"].values())
    print(
        f"{suite}: {len(tests)} tests, {passed} pass without the hook, "
        f"{hooked['executed']} modules ran under it, {unexplained} unexplained differences",
        flush=True,
    )
    return unexplained


def main(arguments):
    if arguments[:1] == ["--child"]:
        return run_here(*arguments[1:])
    suites = arguments or SUITES
    for suite in suites:
        if not (importlib.util.find_spec("test") and importlib.util.find_spec(f"test.{suite}")):
            sys.exit(f"{sys.executable} has no test.{suite}; use a Python with its test package")
    return 1 if sum(map(compare, suites)) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
