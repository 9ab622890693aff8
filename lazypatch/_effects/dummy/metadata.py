"""The installed metadata that a process-wide dummy with a version claims to have."""

import os
import re
import sys
from importlib.metadata import Distribution, DistributionFinder, MetadataPathFinder
from pathlib import Path

from lazypatch import _cpython, _registry
from lazypatch._effects.dummy import ORIGIN


class DummyDistribution(Distribution):
    def __init__(self, name: str, version: str) -> None:
        self._text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(path)


def find_distributions(context: DistributionFinder.Context) -> list[Distribution]:
    for record in [record for record in list(_registry.records) if record.is_alive]:
        name = record.target.text
        if record.version is None or record.visible_to or _key(name) != _key(context.name or ""):
            continue
        if name in _registry.thread.searching:  # the dummy's own requires= is asking
            continue
        is_installed = bool(list(MetadataPathFinder().find_distributions(context)))
        if not is_installed and _is_served(name):
            return [DummyDistribution(name, record.version)]
    return []


def _key(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _is_served(name: str) -> bool:
    """Whether importing the name would give a dummy. Imports nothing."""
    path = None
    parts = name.split(".")
    for depth in range(1, len(parts) + 1):
        prefix = ".".join(parts[:depth])
        loaded = _cpython.namespace(sys.modules.get(prefix))
        spec = loaded.get("__spec__") if prefix in sys.modules else _cpython.find_spec(prefix, path)
        if spec is None or spec.origin == ORIGIN:
            return spec is not None
        path = spec.submodule_search_locations or []
    return False
