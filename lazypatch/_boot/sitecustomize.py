"""Starts lazypatch in a child process, whose parent has put this folder first on PYTHONPATH.

Any Python may run this file, however old, and its own lazypatch may be of another version.
"""

import os
import sys


def _run_hidden_sitecustomize():  # type: () -> None
    """Python runs only the first sitecustomize on its path. Run the one that this hides."""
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
    is_enabled = os.environ.get("LAZYPATCH_DISABLE", "").strip().lower() in ("", "0", "false", "no")
    if is_enabled and os.environ.get("_LAZYPATCH_WARNED") != sys.executable:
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
