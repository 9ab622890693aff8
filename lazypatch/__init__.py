"""Change code you do not own, the moment it is imported.

PYTEST_DONT_REWRITE: pytest would warn when lazypatch has started before it.
"""

from lazypatch._api import (
    around,
    dummy,
    fingerprint,
    group,
    install,
    on_import,
    original,
    patches,
    ref,
    replace,
    uninstall,
    verify,
    wrap,
)
from lazypatch._errors import PatchConflict, PatchError
from lazypatch._patch import Group, Patch

__version__ = "0.1.0"

__all__ = [
    "Group",
    "Patch",
    "PatchConflict",
    "PatchError",
    "around",
    "dummy",
    "fingerprint",
    "group",
    "install",
    "on_import",
    "original",
    "patches",
    "ref",
    "replace",
    "uninstall",
    "verify",
    "wrap",
]
