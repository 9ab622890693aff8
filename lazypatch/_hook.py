"""The one finder on ``sys.meta_path``, and what keeps it first in line."""

import sys

from lazypatch._registry import dummy_makers, import_bans, lock, roots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType
    from typing import Any

_IMPORTLIB_SEARCH = vars(sys.modules["_frozen_importlib"])["_find_spec"].__code__


class Finder:
    """Is asked about every import in the process, and passes the few that matter to the engine."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name.partition(".")[0] not in roots and not import_bans:
            return None
        if name.startswith("lazypatch._"):  # or loading the engine would need the engine
            return None
        with lock:
            from lazypatch import _engine
        install()  # someone may have rebound sys.meta_path to a plain list
        return _engine.find_spec(name, path, target)

    def find_distributions(
        self, context: "DistributionFinder.Context | None" = None
    ) -> "list[Distribution]":
        """Lets ``importlib.metadata`` see the version of a process-wide dummy."""
        if context is None or not context.name or not dummy_makers:
            return []
        with lock:
            from lazypatch import _engine
        return _engine.find_distributions(context)

    def __repr__(self) -> str:
        return "<lazypatch finder>"


class MetaPath(list):  # type: ignore[type-arg]
    """``sys.meta_path`` while the hook is in: importlib asks our finder first, wherever it stands.

    Some tools put their finder in front and import on the next line, which leaves us no moment to
    move back to the front. So the list gives another order to importlib alone. Everyone else sees
    the order that they gave it, and finds their finder where they left it.
    """

    __slots__ = ("plain",)
    plain: "list[Any]"  # the list that this one replaced, which uninstall() puts back

    def __iter__(self) -> "Iterator[Any]":
        if (self and self[0] is finder) or sys._getframe(1).f_code is not _IMPORTLIB_SEARCH:
            return list.__iter__(self)
        return iter([finder, *(other for other in self[:] if other is not finder)])

    def __radd__(self, front: "list[Any]") -> "MetaPath":
        """``sys.meta_path = [theirs] + sys.meta_path`` must not make it a plain list again."""
        joined = MetaPath([*front, *self])
        joined.plain = self.plain
        return joined


finder = Finder()


def install() -> None:
    if type(sys.meta_path) is MetaPath:
        return
    with lock:
        if type(sys.meta_path) is not MetaPath:
            hooked = MetaPath(sys.meta_path)
            hooked.plain = sys.meta_path
            if finder not in hooked:
                hooked.insert(0, finder)
            sys.meta_path = hooked


def uninstall() -> None:
    with lock:
        others = [other for other in sys.meta_path if other is not finder]
        if type(sys.meta_path) is MetaPath:
            sys.meta_path = sys.meta_path.plain
        sys.meta_path[:] = others
        roots.clear()
