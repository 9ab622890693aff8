"""What tests in several folders share: mostly small patches for ``M``, whose ``f`` returns 1."""

import os
import sys
from pathlib import Path

import pytest

import lazypatch

ROOT = Path(__file__).parent.parent

FORK, FORKSERVER = (pytest.param(e, marks=pytest.mark.posix) for e in ("fork", "forkserver"))

M = "def f(): return 1"


def plus(amount):
    def wrapper(wrapped, instance, args, kwargs):
        return wrapped(*args, **kwargs) + amount

    return wrapper


def through(wrapped, instance, args, kwargs):
    return wrapped(*args, **kwargs)


def tag(label):
    """A decorator that records its place in the stack."""

    def decorator(function):
        return lambda *args, **kwargs: f"{label}({function(*args, **kwargs)})"

    return decorator


def two(*args):
    return 2


def spy(calls):
    def wrapper(wrapped, instance, args, kwargs):
        calls.append((instance, args, kwargs))
        return wrapped(*args, **kwargs)

    return wrapper


def environment(extra=None):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if "LAZYPATCH" not in name and name not in ("PYTHONPATH", "PYTEST_ADDOPTS", "FORCE_COLOR")
    }
    offline = {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "0",
        "DD_REMOTE_CONFIGURATION_ENABLED": "0",
        "DD_TRACE_ENABLED": "0",
    }
    return {**inherited, **offline, "PYTHONUTF8": "1", **(extra or {})}


def fingerprint(project, source, name="f"):
    project.write({"m.py": source})
    sys.modules.pop("m", None)
    return lazypatch.fingerprint(f"m:{name}")


def kinds():
    return [finding.kind for finding in lazypatch.verify().findings]


def run_by_hand(name, file):
    """Load a module past every finder and loader, where no patch can reach it."""
    module = sys.modules[name] = type(sys)(name)
    module.__file__ = str(file)
    exec(file.read_text(), vars(module))


def refusal(target, new, **options):
    """Why a replacement in ``m`` is refused, whether that is loaded or not."""
    try:
        with lazypatch.replace(target, new, **options):
            __import__("m")
    except lazypatch.PatchError as error:
        return str(error)
    return "it is not refused"
