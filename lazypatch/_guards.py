"""``requires``, ``when`` and ``expect``."""

from lazypatch._messages import Refusal
from lazypatch._registry import Record, lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lazypatch._locate import Walk


def is_wanted(record: Record) -> bool:
    if record.requires is not None and not _is_met(record.requires):
        return False
    return record.when is None or bool(record.when())


def check_expectation(record: Record, walk: "Walk") -> None:
    if record.expect is None:
        return
    with lock:
        from lazypatch._fingerprint import fingerprint
    found = fingerprint(walk)
    if found not in record.expect:
        raise Refusal(
            f"upstream changed: its fingerprint is now {found!r}, and the patch expects "
            f"{' or '.join(map(repr, record.expect))}; review the change, then update expect="
        )


def _is_met(text: str) -> bool:
    from importlib import metadata

    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.version import InvalidVersion, Version

    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise Refusal(f"requires={text!r} is malformed: {str(error).splitlines()[0]}") from None
    if requirement.marker is not None and not requirement.marker.evaluate():
        return False
    try:
        installed = metadata.version(requirement.name)
    except metadata.PackageNotFoundError:
        return False
    if not requirement.specifier:
        return True
    try:
        return requirement.specifier.contains(Version(installed), prereleases=True)
    except InvalidVersion:
        raise Refusal(
            f"{requirement.name} has the version {installed!r}, which requires= cannot compare; "
            "use when="
        ) from None
