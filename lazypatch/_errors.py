"""The exceptions.

Neither is an ImportError or an AttributeError: the guards that libraries put around optional
imports and attributes must let a failed patch through.
"""


class PatchError(Exception):
    """A patch cannot be put in force."""

    __module__ = "lazypatch"


class PatchConflict(PatchError):
    """Two patches replace the same target."""

    __module__ = "lazypatch"
