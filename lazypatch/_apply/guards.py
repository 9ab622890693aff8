"""The checks before a patch: ``requires`` and ``when`` skip it, ``expect`` fails it."""

from lazypatch._errors import Refusal
from lazypatch._registry import Record
from lazypatch._watching import UsingLibraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lazypatch._lookup.walk import Walk


def objection(record: Record) -> "str | None":
    """Why the patch is to be skipped, if it is."""
    if record.requires is not None:
        with UsingLibraries():
            unmet = _unmet(record.requires)
        if unmet is not None:
            return f"it requires {record.requires}, and {unmet}"
    return None if record.when is None or record.when() else "when= is false"


def check_expectation(record: Record, walk: "Walk") -> None:
    assert record.expect is not None
    from lazypatch._lookup.fingerprint import fingerprint

    with UsingLibraries():
        found = fingerprint(walk)
    if found not in record.expect:
        raise Refusal(
            f"upstream changed: its fingerprint is now {found!r}, and the patch expects "
            f"{' or '.join(map(repr, record.expect))}; review the change, then update expect="
        )


def _unmet(text: str) -> "str | None":
    """In what way the requirement is not met. None if it is."""
    from importlib import metadata

    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.version import InvalidVersion, Version

    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise Refusal(f"requires={text!r} is malformed: {str(error).splitlines()[0]}") from None
    if requirement.marker is not None and not requirement.marker.evaluate():
        return "that marker does not hold here"
    try:
        installed = metadata.version(requirement.name)
    except metadata.PackageNotFoundError:
        return f"{requirement.name} is not installed"
    try:
        specifier = requirement.specifier
        is_met = not specifier or specifier.contains(Version(installed), prereleases=True)
    except InvalidVersion:
        raise Refusal(
            f"{requirement.name} has the version {installed!r}, which requires= cannot compare; "
            "use when="
        ) from None
    return None if is_met else f"{installed} is installed"
