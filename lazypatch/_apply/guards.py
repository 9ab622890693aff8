"""The checks before a patch: ``requires`` and ``when`` skip it, ``expect`` fails it."""

from lazypatch._errors import Refusal
from lazypatch._registry import Record
from lazypatch._watching import UsingLibraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def objection(record: Record) -> "str | None":
    """Why the patch is to be skipped, if it is."""
    if record.requires is not None:
        with UsingLibraries():
            from lazypatch._apply import requirements

            unmet = requirements.unmet(record.requires)
        if unmet is not None:
            return f"it requires {record.requires}, and {unmet}"
    return None if record.when is None or record.when() else "when= is false"


def check_expectation(record: Record, statements: "list[Any]") -> None:
    """``statements`` are those of upstream that define the target."""
    assert record.expect is not None
    from lazypatch._lookup.fingerprint import fingerprints

    with UsingLibraries():
        found, of_version_1 = fingerprints(statements)
    if found not in record.expect and of_version_1 not in record.expect:
        raise Refusal(
            f"upstream changed: its fingerprint is now {found!r}, and the patch expects "
            f"{' or '.join(map(repr, record.expect))}; review the change, then update expect="
        )
