"""Starts lazypatch in a child process. Any Python may run this file, however old."""

import os
import sys


def _run_hidden_sitecustomize():  # type: () -> None
    this = sys.modules.pop(__name__)
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault(__name__, this)


def _start_lazypatch():  # type: () -> None
    if "_LAZYPATCH_PLAN" not in os.environ:
        return
    if sys.version_info >= (3, 10):
        try:
            from lazypatch import _start

            return _start.install_in_child()
        except ImportError:
            pass
    is_disabled = os.environ.get("LAZYPATCH_DISABLE", "0") not in ("", "0")
    if not is_disabled and os.environ.get("_LAZYPATCH_WARNED") != sys.executable:
        os.environ["_LAZYPATCH_WARNED"] = sys.executable
        sys.stderr.write(
            "lazypatch: not installed for " + sys.executable + ", which runs unpatched\n"
        )


def _leave_the_path():  # type: () -> None
    def is_ours(folder):  # type: (str) -> bool
        return os.path.normpath(folder).endswith(os.path.join("lazypatch", "_boot"))

    sys.path[:] = [folder for folder in sys.path if not is_ours(folder)]


if __name__ == "sitecustomize":
    _leave_the_path()
    try:
        _run_hidden_sitecustomize()  # first: it may be what makes the patch sets importable
    finally:
        _start_lazypatch()
