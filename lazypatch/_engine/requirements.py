"""Whether what ``requires=`` names is installed. Loaded for the first patch that has that option.

pip's rules leave gaps on purpose: ``5.0.dev0`` is neither ``<5`` nor ``>=5``. Two guards like that
are meant to cover all versions, so here a build of 5 counts as 5.
"""

from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import Specifier
from packaging.version import InvalidVersion, Version

from lazypatch._errors import Refusal

_OPPOSITES = {"<": ">=", ">": "<="}


def unmet(text: str) -> str | None:
    """In what way the requirement is not met. None if it is."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise Refusal(f"requires={text!r} is malformed: {str(error).splitlines()[0]}") from None
    if requirement.marker is not None and not requirement.marker.evaluate():
        return "that marker does not hold here"
    installed = _installed_version(requirement.name)
    if installed is None:
        return f"{requirement.name} is not installed"
    try:
        is_met = all(_holds(clause, installed) for clause in requirement.specifier)
    except InvalidVersion:
        raise Refusal(
            f"{requirement.name} has the version {installed!r}, which requires= cannot compare; "
            "use when="
        ) from None
    return None if is_met else f"{installed} is installed"


def _installed_version(name: str) -> str | None:
    """An upgrade can leave an empty dist-info folder behind, which has no version."""
    for distribution in metadata.distributions(name=name):
        if any(map(distribution.read_text, ("METADATA", "PKG-INFO", ""))):
            if versions := distribution.metadata.get_all("Version"):
                return str(versions[0])
    return None


def _holds(clause: Specifier, installed: str) -> bool:
    if clause.operator == "===":
        return installed.lower() == clause.version.lower()
    if clause.operator in _OPPOSITES:
        return not _holds(Specifier(_OPPOSITES[clause.operator] + clause.version), installed)
    version, named = Version(installed), Version(clause.version.removesuffix(".*"))
    if not (named.is_prerelease or named.local):
        post = "" if version.post is None or version.pre else f".post{version.post}"
        version = Version(version.base_version + post)
    return clause.contains(version, prereleases=True)
