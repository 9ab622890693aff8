"""A pass-through ``around`` on all of a standard package leaves no trace after undo."""

import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import pytest
import wrapt

from tests.support import ROOT, environment

PACKAGES = ["enum", "ssl", "urllib", "xml", "warnings", "json", "logging", "asyncio"]
LIST_TARGETS = """
    import importlib, inspect, json, pkgutil, sys, types

    package = importlib.import_module(sys.argv[1])
    below = pkgutil.walk_packages(getattr(package, "__path__", []), package.__name__ + ".")
    modules, targets = [], []
    for name in [package.__name__, *(found.name for found in below)]:
        if "__main__" in name or ("unix" if sys.platform == "win32" else "windows") in name:
            continue
        modules.append(name)
        for key, value in vars(importlib.import_module(name)).items():
            if inspect.isfunction(value) or inspect.isbuiltin(value):
                targets.append(f"{name}:{key}")
            elif inspect.isclass(value):
                kinds = (types.FunctionType, staticmethod, classmethod)
                members = [member for member, raw in vars(value).items() if type(raw) in kinds]
                if value.__module__.removeprefix("_py_").startswith(package.__name__):
                    targets += [f"{name}:{key}.{member}" for member in members]
    print(repr((modules, targets)))
"""
# Runs with -S, since start-up files may import the package. It records each dict just before its
# first patch, so that a package which is imported under patches can be compared too.
SWEEP = """
    import sys
    sys.path += sys.argv[3:]
    import lazypatch

    modules, targets = eval(open("targets").read())
    is_loaded, is_batch = (word == "True" for word in sys.argv[1:3])
    before = {}

    def record(module):
        classes = [value for value in vars(module).values() if isinstance(value, type)]
        for owner in (module, *classes):
            held = {k: v for k, v in vars(owner).items() if type(v).__name__ != "lazy_import"}
            before.setdefault(id(owner), (owner, held))

    def through(wrapped, instance, args, kwargs):
        return wrapped(*args, **kwargs)

    def patch_all():
        return [lazypatch.around(target, through) for target in targets]

    def is_ours(value):
        value = value.__func__ if type(value) in (staticmethod, classmethod) else value
        code = value.__code__ if type(value) is type(through) else None
        return "_slots" in code.co_filename if code else "._slots." in str(type(value))

    def load():
        for name in modules:
            __import__(name)

    if is_loaded:
        import typing  # wrapt imports it, and on some versions that adds a name to ByteString
        load()
        for module in list(sys.modules.values()):
            if not module.__name__.startswith(("lazypatch", "__main__")):
                record(module)
    else:
        assert modules[0] not in sys.modules
        for name in modules:
            lazypatch.on_import(name, record)
    if is_batch:
        with lazypatch.group("all"):
            patches = patch_all()
    else:
        patches = patch_all()
    load()
    assert {patch.state for patch in patches} == {"applied"}
    for target in targets:
        name, _, path = target.partition(":")
        value = sys.modules[name]
        for part in path.split("."):
            value = vars(value)[part]
        assert is_ours(value), target
    assert lazypatch.verify().ok, lazypatch.verify()

    if is_batch:
        lazypatch.uninstall()
    for patch in patches[::2] + patches[1::2]:
        patch.undo()

    for owner, held in before.values():
        for key, value in held.items():
            # What was imported under a patch had a stand-in then. Data may have changed by itself.
            if not is_ours(value) and (callable(value) or isinstance(value, classmethod)):
                assert vars(owner).get(key) is value, (owner, key)
    for module in list(sys.modules.values()):
        if not module.__name__.startswith(("lazypatch", "__main__")):
            left = [key for key, value in vars(module).items() if is_ours(value)]
            assert not left, (module, left)
    for owner, held in before.values():
        assert not [key for key, value in vars(owner).items() if is_ours(value)], owner
        if isinstance(owner, type):
            # From 3.14 on, Python itself adds names to a class whose annotations are asked for.
            changed = vars(owner).keys() ^ held.keys()
            changed -= {"exec_module"} if owner.__name__ == "FileLoader" else set()  # the hook's
            assert all("__annotat" in key for key in changed), (owner, changed)
    print(len(targets))
"""


@cache
def targets_in(package):
    command = [sys.executable, "-c", textwrap.dedent(LIST_TARGETS), package]
    return subprocess.check_output(command, env=environment())


@pytest.mark.parametrize("is_batch", [False, True], ids=["one by one", "batch"])
@pytest.mark.parametrize("is_loaded", [False, True], ids=["before import", "after import"])
@pytest.mark.parametrize("package", PACKAGES)
def test_every_function_and_method(project, package, is_loaded, is_batch):
    project.write({"sweep.py": SWEEP, "targets": targets_in(package)})
    folders = [ROOT, Path(wrapt.__file__).parent.parent]
    assert int(project.python("-S", "sweep.py", is_loaded, is_batch, *folders).stdout) > 10
