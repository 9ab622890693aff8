"""Whether what ``requires=`` names is installed. Loaded for the first patch that has that option.

pip's rules leave gaps on purpose: ``5.0.dev0`` is neither ``<5`` nor ``>=5``. Two guards like that
are meant to cover all versions, so here a build of 5 counts as 5.
"""

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import Specifier
from packaging.version import InvalidVersion, Version

from lazypatch._engine.distributions import installation
from lazypatch._errors import Refusal, is_slip

_OPPOSITES = {"<": ">=", ">": "<="}


def unmet(text: str, target: tuple[str, ...]) -> str | None:
    """In what way the requirement is not met. None if it is. ``target`` is the patch's modules."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise Refusal(f"requires={text!r} is malformed: {str(error).splitlines()[0]}") from None
    if requirement.marker is not None and not requirement.marker.evaluate():
        return "that marker does not hold here"
    name, installed = requirement.name, installation(requirement.name, target)
    if installed is None:
        spellings = (module.replace(".", "-").replace("_", "-") for module in target)
        if meant := next((each for each in spellings if is_slip(name.lower(), each.lower())), None):
            raise Refusal(f"requires={text!r} names nothing installed; did you mean {meant!r}?")
        return f"{name} is not installed"
    if not requirement.specifier:
        return None
    if installed.version is None:
        raise Refusal(
            f"requires={text!r} cannot be judged: {name} is imported from {installed.file}, which "
            "no distribution owns; install that folder with `pip install -e`, or use when="
        )
    try:
        is_met = all(_holds(clause, installed.version) for clause in requirement.specifier)
    except InvalidVersion:
        raise Refusal(
            f"{requirement.name} has the version {installed.version!r}, which requires= cannot "
            "compare; use when="
        ) from None
    return None if is_met else f"{installed.version} is installed"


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
