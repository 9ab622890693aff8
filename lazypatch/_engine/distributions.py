"""Which version of a package the program gets: that of the distribution which owns its file.

The metadata under a name is not enough. ``yaml`` comes from PyYAML, and a checkout on PYTHONPATH
hides a wheel whose metadata is still there. Nothing is imported here to find out.
"""

import json
import os
import sys
from importlib import metadata
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from lazypatch._cpython import namespace
from lazypatch._source import upstream_spec

# Some distributions ship these by mistake, and any project has its own.
_STRAYS = ("benchmarks", "docs", "examples", "scripts", "test", "tests", "tools")


class Installation(NamedTuple):
    version: str | None  # None if no distribution owns the file
    file: str = ""


def installation(name: str, target: tuple[str, ...]) -> Installation | None:
    """``name`` is a distribution's or a package's. None if there is neither."""
    spellings = [name.replace("-", "_"), name.replace("-", ".")]
    spellings = list(dict.fromkeys([*spellings, *map(str.lower, spellings)]))
    named = [each for each in metadata.distributions(name=name) if _version(each)]
    packages = (_packages(named[0]) if named else []) or spellings
    named_ones = [each for each in packages if each in target or each in spellings]
    packages = named_ones or [each for each in packages if each not in _STRAYS]
    files = {package: file for package in packages if (file := _file_of(package))}
    if not files and named:  # it has no code of its own, or that is a dummy
        return Installation(_version(named[0]))
    if not files:  # a namespace stands for the package in it that the patch is for
        below = (each for each in target if each.startswith(tuple(f"{one}." for one in spellings)))
        files = dict([(each, file) for each in below if (file := _file_of(each))][:1])
    if not files:
        paths = (namespace(sys.modules.get(each)).get("__path__") for each in spellings)
        folders = [folder for path in paths for folder in path or ()]
        is_standard = name.partition(".")[0] in sys.stdlib_module_names
        return Installation(None, folders[0]) if folders and not is_standard else None
    for package, file in files.items():
        for distribution in named:
            if _holds(distribution, package, file):
                return Installation(_version(distribution))
    package, file = next(iter(files.items()))
    for distribution in metadata.distributions():
        if _holds(distribution, package, file) and _version(distribution):
            if package in _packages(distribution) or (
                not named and _leads_to(distribution, package, file)
            ):
                return Installation(_version(distribution))
    return Installation(None, file)


def _version(distribution: metadata.Distribution) -> str | None:
    """An upgrade can leave an empty dist-info folder behind, which has no version."""
    if not any(map(distribution.read_text, ("METADATA", "PKG-INFO", ""))):
        return None
    return next(iter(distribution.metadata.get_all("Version") or ()), None)


def _packages(distribution: metadata.Distribution) -> list[str]:
    """Its outermost packages and modules, such as ``megatron.core``. Empty if it does not say."""
    listed = distribution.read_text("RECORD") or ""
    paths = [line.partition(",")[0].split("/") for line in listed.splitlines()]
    names = {".".join(path[:-1]) for path in paths if path[-1] == "__init__.py"}
    suffixes = (".py", ".so", ".pyd")
    names |= {
        each[0].partition(".")[0] for each in paths if len(each) == 1 and each[0].endswith(suffixes)
    }
    outermost = [each for each in sorted(names) if each.rpartition(".")[0] not in names]
    if _editable_folder(distribution):  # what it lists are the files that lead to its code
        outermost = []
    return outermost or (distribution.read_text("top_level.txt") or "").split()


def _file_of(package: str) -> str | None:
    """None for a namespace, and for the standard library, where a backport's name may lead."""
    if package.partition(".")[0] in sys.stdlib_module_names or not all(package.split(".")):
        return None
    if sys.modules.get(package) is not None:
        file = namespace(sys.modules[package]).get("__file__")
    else:
        spec = upstream_spec(package)
        file = spec.origin if spec is not None and spec.has_location else None
    return file if isinstance(file, str) else None


def _holds(distribution: metadata.Distribution, package: str, file: str) -> bool:
    """Whether the file lies where the distribution would have put this package."""
    real = os.path.realpath(file)
    depth = package.count(".") + 1 + os.path.basename(file).startswith("__init__.")
    place = distribution.locate_file(os.path.join(*file.split(os.sep)[-depth:]))
    if os.path.realpath(str(place)) == real:
        return True
    folder = _editable_folder(distribution)
    is_in_environment = any(
        part.endswith("-packages") for part in real.removeprefix(folder).split(os.sep)
    )
    return bool(folder) and real.startswith(folder) and not is_in_environment


def _leads_to(distribution: metadata.Distribution, package: str, file: str) -> bool:
    """An editable install may list no package, but only a .pth file that names their folder."""
    root = file.rpartition(os.sep + package.replace(".", os.sep))[0]
    paths = [each for each in distribution.files or () if each.suffix == ".pth"]
    return any(root in each.read_text().splitlines() for each in paths)


def _editable_folder(distribution: metadata.Distribution) -> str:
    try:
        source = json.loads(distribution.read_text("direct_url.json") or "{}")
    except ValueError:
        return ""
    if not source.get("dir_info", {}).get("editable"):
        return ""
    path = unquote(urlsplit(source["url"]).path)
    return os.path.join(os.path.realpath(path[1:] if os.name == "nt" else path), "")
