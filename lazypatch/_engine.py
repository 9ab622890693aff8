"""The one door from registering to the engine, which is loaded the first time that it is opened.

The public functions and ``_patch`` call these functions, and import nothing that lies behind
them. A patch that only has to wait for an import does not load any of it.
"""

import sys

from lazypatch import _cpython, _registry, _watching
from lazypatch._apply import admission, events, loader
from lazypatch._apply.admission import serial_for
from lazypatch._apply.events import find_copies, undo, undo_everything
from lazypatch._cpython import namespace
from lazypatch._lookup import lazy
from lazypatch._lookup.live import parse_live
from lazypatch._registry import Record, lock
from lazypatch._target import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType

    from lazypatch._target import Target

__all__ = [
    "admit",
    "advance",
    "find_copies",
    "find_distributions",
    "find_spec",
    "fingerprint",
    "original",
    "parse_live",
    "patches_under",
    "serial_for",
    "undo",
    "undo_everything",
]


def admit(record: Record) -> None:
    """Take in a new patch that may have more to do than to wait for an import."""
    if record.visible_to is not None:
        from lazypatch._dummy import hook

        hook.add(record)
    if record.verb.matches_many:
        from lazypatch._apply import by_path

        by_path.add(record)
    if record.verb.redirects:
        from lazypatch._dummy import redirects

        admission.admit(record, redirects.add(record))
    else:
        admission.admit(record)


def advance(records: "list[Record]") -> None:
    """Give patches that have been admitted another turn."""
    events.new_run(batch=events.current_batch()).complete(records)


def original(target: "Target") -> object:
    from lazypatch._lookup.original import original_of

    return original_of(target)


def fingerprint(target: "Target") -> str:
    from lazypatch._lookup.original import fingerprint_of

    return fingerprint_of(target)


def patches_under(prefix: object, records: "list[Record]") -> "list[Record]":
    from lazypatch._lookup import spellings

    return spellings.patches_under(prefix, records)


def find_distributions(context: "DistributionFinder.Context") -> "list[Distribution]":
    from lazypatch._dummy import metadata

    return metadata.find_distributions(context)


def find_spec(
    name: str, path: "Sequence[str] | None", target: "ModuleType | None"
) -> "ModuleSpec | None":
    """The spec that the other finders have for a module, set up so that we hear of its execution.

    None leaves the import to them.
    """
    if name in _watching.thread.searching:  # importlib asks us too, when we ask the others
        return None
    is_watched = _watching.is_watched(name) or name in _watching.orphans
    may_be_dummy = _may_be_dummy(name)
    set_names = _registry.set_modules.get(name.rpartition(".")[2], ())
    is_served = may_be_dummy or _may_be_redirected(name)
    if not (is_watched or is_served or set_names or lazy.are_imports_banned()):
        return None
    spec = _search(name, path, target, may_be_dummy)
    if spec is None:
        return None
    for patch_set in (sys.modules.get(other) for other in set_names if other != name):
        file = namespace(patch_set).get("__file__")
        if patch_set and spec.origin and _cpython.is_same_file(file, spec.origin):
            spec.loader = loader.AlreadyLoaded(patch_set)  # type: ignore[assignment]
    # Some finders import the module themselves. Then this is the spec of a module that has run.
    if is_watched and spec is not namespace(sys.modules.get(name)).get("__spec__"):
        events.watch_spec(name, spec)
    return spec


def _search(
    name: str, path: "Sequence[str] | None", target: "ModuleType | None", may_be_dummy: bool
) -> "ModuleSpec | None":
    """Ask the other finders. Diffs and redirects can overrule them, and a dummy fills a gap."""
    searching = _watching.thread.searching
    _watching.thread.searching = (*searching, name)
    try:
        spec = _cpython.find_spec(name, path, target)
        if _registry.has_edits and name in _registry.watchers:
            spec = lock.outside(lambda: _spec_with_diffs(name, path, spec))
        if _may_be_redirected(name):
            spec = lock.outside(lambda: _spec_with_redirects(name, path, spec, may_be_dummy))
        if spec is not None and lazy.are_imports_banned() and not name.startswith("lazypatch."):
            raise lazy.ImportBanned(spec.origin)
        if spec is None and may_be_dummy:
            return lock.outside(lambda: _dummy_spec(name))
        return spec
    finally:
        _watching.thread.searching = searching


def _spec_with_redirects(
    name: str, path: "Sequence[str] | None", spec: "ModuleSpec | None", may_be_dummy: bool
) -> "ModuleSpec | None":
    from lazypatch._dummy import redirects

    spec = redirects.spec_for(name, path, spec)
    return spec or (_dummy_spec(name) if may_be_dummy else None) or redirects.package_for(name)


def _spec_with_diffs(
    name: str, path: "Sequence[str] | None", spec: "ModuleSpec | None"
) -> "ModuleSpec | None":
    from lazypatch._apply import new_modules

    return new_modules.spec_for(name, path, spec)


def _dummy_spec(name: str) -> "ModuleSpec | None":
    from lazypatch._dummy import shared

    return shared.spec_for(name)


def _may_be_redirected(name: str) -> bool:
    """Whether a redirect is for this module, or for one above or below it."""
    others = list(_watching.redirects)
    return any(is_within(name, other) or is_within(other, name) for other in others)


def _may_be_dummy(name: str) -> bool:
    """Whether some patch makes dummies under the same top-level name."""
    if not _registry.dummy_makers:
        return False
    top = _registry.watchers.get(name.partition(".")[0], {})
    with lock:
        return not _registry.dummy_makers.keys().isdisjoint(top.keys())
