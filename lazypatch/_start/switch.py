"""The switch that turns every way of starting off.

``_boot/sitecustomize.py`` imports this file alone where lazypatch cannot be imported. So it has to
work on any Python, however old, and must import nothing of lazypatch.
"""

import os


def is_disabled():  # type: () -> bool
    return os.environ.get("LAZYPATCH_DISABLE", "").strip().lower() not in ("", "0", "false", "no")
