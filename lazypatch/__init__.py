"""Change code you do not own, the moment it is imported.

Every process of a job imports this module, so all that registering does not need loads on first
use. PYTEST_DONT_REWRITE: pytest would warn when lazypatch has started before it.
"""

import os
import sys

from lazypatch import _hook, _patch, _registry
from lazypatch._patch import Patch
from lazypatch._registry import lock
from lazypatch._target import Ref, Target, is_within, parse_module, parse_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from contextlib import AbstractContextManager
    from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, overload

    from typing_extensions import Unpack

    from lazypatch._errors import PatchConflict, PatchError
    from lazypatch._group import Group
    from lazypatch._report.findings import Report

    T = TypeVar("T")
    AnyTarget: TypeAlias = str | tuple[object, str]
    Missing: TypeAlias = Literal["error", "skip", "add", "dummy"]
    Decorator: TypeAlias = Callable[[Any], object]
    Wrapper: TypeAlias = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], object]
    D = TypeVar("D", bound=Decorator)
    W = TypeVar("W", bound=Wrapper)

    class Guards(TypedDict, total=False):
        requires: str | None
        when: Callable[[], object] | None
        reason: str | None
        origin: str

    class ModuleOptions(Guards, total=False):
        missing: Missing

    class Options(ModuleOptions, total=False):
        aliases: bool | None
        early: bool
        expect: str | tuple[str, ...] | list[str] | set[str] | frozenset[str] | None


__version__ = "0.1.0"
__all__ = [
    "Group",
    "Patch",
    "PatchConflict",
    "PatchError",
    "Report",
    "around",
    "dummy",
    "fingerprint",
    "group",
    "install",
    "on_import",
    "original",
    "patches",
    "ref",
    "replace",
    "uninstall",
    "verify",
    "wrap",
]

_OMITTED: "Any" = object()


def install(
    *patch_sets: "str | os.PathLike[str]", missing: "Missing | None" = None, children: bool = False
) -> None:
    """Put the hook in, and load the patch sets named in ``LAZYPATCH`` and then those given.

    A set is loaded once per process. ``missing`` is the default for the patches in these sets.
    With ``children=True``, Python child processes load the same sets.
    """
    if patch_sets or children or missing is not None or os.environ.get("LAZYPATCH"):
        with lock:
            from lazypatch import _start
        _start.install(patch_sets, missing, children)
    _hook.install()


def uninstall() -> None:
    """Undo every patch and take the hook out. ``install()`` works again afterwards."""
    records = list(_registry.records)
    _registry.uninstalled.update(record.registrar for record in records)
    try:
        _patch.undo(records)
    finally:
        if "lazypatch._start" in sys.modules:
            with lock:
                from lazypatch import _start
            _start.uninstall()
        _hook.uninstall()


if TYPE_CHECKING:

    @overload
    def replace(
        target: "AnyTarget", *, override: bool = False, **options: "Unpack[Options]"
    ) -> "Callable[[T], T]": ...
    @overload
    def replace(
        target: "AnyTarget", new: object, *, override: bool = False, **options: "Unpack[Options]"
    ) -> "Patch": ...


def replace(
    target: "AnyTarget", new: object = _OMITTED, *, override: bool = False, **options: "Any"
) -> "Any":
    """Put ``new`` in the target's place, under any wrappers. Without ``new``, a decorator."""
    if override is not False:
        options["override"] = override
    return _verb("replace", _parse(target), new, options)


if TYPE_CHECKING:

    @overload
    def wrap(
        target: "AnyTarget", *, order: float = 0, **options: "Unpack[Options]"
    ) -> "Callable[[D], D]": ...
    @overload
    def wrap(
        target: "AnyTarget",
        decorator: "Decorator | Ref",
        *,
        order: float = 0,
        **options: "Unpack[Options]",
    ) -> "Patch": ...


def wrap(
    target: "AnyTarget", decorator: "Any" = _OMITTED, *, order: float = 0, **options: "Any"
) -> "Any":
    """Put ``decorator(original)`` in the target's place. Without ``decorator``, a decorator."""
    if order != 0:
        options["order"] = order
    return _verb("wrap", _parse(target), decorator, options)


if TYPE_CHECKING:

    @overload
    def around(
        target: "AnyTarget", *, order: float = 0, **options: "Unpack[Options]"
    ) -> "Callable[[W], W]": ...
    @overload
    def around(
        target: "AnyTarget",
        wrapper: "Wrapper | Ref",
        *,
        order: float = 0,
        **options: "Unpack[Options]",
    ) -> "Patch": ...


def around(
    target: "AnyTarget", wrapper: "Any" = _OMITTED, *, order: float = 0, **options: "Any"
) -> "Any":
    """Send each call of the target through ``wrapper(wrapped, instance, args, kwargs)``.

    Without ``wrapper``, a decorator.
    """
    if order != 0:
        options["order"] = order
    return _verb("around", _parse(target), wrapper, options)


if TYPE_CHECKING:

    @overload
    def on_import(module: str, **options: "Unpack[ModuleOptions]") -> "Callable[[D], D]": ...
    @overload
    def on_import(
        module: str, callback: "Decorator | Ref", **options: "Unpack[ModuleOptions]"
    ) -> "Patch": ...


def on_import(module: str, callback: "Any" = _OMITTED, **options: "Any") -> "Any":
    """Call ``callback(module)`` after each execution of the module, and now if it is loaded.

    Without ``callback``, a decorator.
    """
    return _verb("on_import", parse_module(module), callback, options)


def dummy(
    module: str,
    *,
    visible_to: "str | Iterable[str] | None" = None,
    version: "str | None" = None,
    **options: "Unpack[Guards]",
) -> "Patch":
    """Stand in for a module, and everything below it, if it is absent.

    With ``visible_to``, only for the unguarded import statements in those packages.
    """
    checked = _checked("dummy", {**options, "visible_to": visible_to, "version": version})
    return _patch.register("dummy", parse_module(module), None, checked, sys._getframe(1))


def ref(path: str) -> Ref:
    """Stand for the object at ``"pkg.mod:name"``, which is imported when the patch applies."""
    if not isinstance(path, str):
        raise TypeError(f"ref() takes a string such as 'pkg.mod:name', not {type(path).__name__}")
    return Ref(parse_path(path, "ref"))


def group(
    name: str,
    *,
    on_failure: "Callable[[PatchError], object] | None" = None,
    **options: "Unpack[Options]",
) -> "AbstractContextManager[Group, None]":
    """Collect the patches registered in a ``with`` block, so that they stand or fall together.

    The options are their defaults. If one fails, all are undone, and ``on_failure(error)`` is
    called instead of raising.
    """
    with lock:
        from lazypatch._group import GroupBlock, GroupState
    return GroupBlock(GroupState(name, on_failure, dict(options)))


def patches(prefix: str = "") -> "tuple[Patch, ...]":
    """The patches that are not undone, oldest first. ``prefix`` matches whole dotted parts."""
    if not isinstance(prefix, str):
        raise TypeError(f"a prefix is a string, not {type(prefix).__name__}")
    prefix = prefix.replace(":", ".").removesuffix(".")
    return tuple(
        record.patch
        for record in list(_registry.records)
        if record.state != "undone" and (not prefix or is_within(record.target.path, prefix))
    )


def original(target: "AnyTarget") -> "Any":
    """The target's value under all patches. Imports the target if need be."""
    parsed = _parse(target)
    with lock:
        from lazypatch import _original
    return _original.original(parsed)


def fingerprint(target: "AnyTarget") -> str:
    """A short hash of the original's source, for ``expect=``. Imports the target if need be."""
    parsed = _parse(target)
    with lock:
        from lazypatch import _original
    return _original.fingerprint(parsed)


def verify() -> "Report":
    """Report the patches that are not, or not fully, in force. Imports and changes nothing."""
    with lock:
        from lazypatch._report import checks
    return checks.verify()


def _load_class(name: str) -> object:
    with lock:
        if name == "Group":
            from lazypatch._group import Group

            return Group
        if name == "Report":
            from lazypatch._report.findings import Report

            return Report
        if name in ("PatchConflict", "PatchError"):
            from lazypatch import _errors

            return getattr(_errors, name)
    raise AttributeError(f"module 'lazypatch' has no attribute {name!r}")


if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these
    __getattr__ = _load_class


def __dir__() -> "list[str]":
    return [*__all__, "__version__"]


def _parse(target: object) -> Target:
    if isinstance(target, str):
        return parse_path(target, "target")
    with lock:
        from lazypatch._live import parse_live
    return parse_live(target)


def _checked(verb: str, options: "dict[str, Any]") -> "dict[str, Any]":
    with lock:
        from lazypatch._options import check_options
    return check_options(verb, options)


def _verb(verb: str, target: Target, payload: object, options: "dict[str, Any]") -> object:
    if options:
        _checked(verb, options)
    if payload is _OMITTED:

        def decorate(function: "T") -> "T":
            _verb(verb, target, function, options)
            return function

        return decorate
    if verb != "replace" and not (callable(payload) or isinstance(payload, Ref)):
        hint = f"; for a name write ref({payload!r})" if isinstance(payload, str) else ""
        raise TypeError(f"{verb}() takes a callable or a ref, not {type(payload).__name__}{hint}")
    return _patch.register(verb, target, payload, options, sys._getframe(2))
