"""The public functions. All that is not needed to register a patch loads on first use."""

import os

from lazypatch import _hook, _patch, _registry
from lazypatch._cpython import lock
from lazypatch._register import check_option, check_options, register
from lazypatch._target import Ref, is_within, parse_module, parse_path, parse_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from contextlib import AbstractContextManager
    from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, overload

    from typing_extensions import Unpack

    from lazypatch._errors import PatchError
    from lazypatch._patch import Group, Patch
    from lazypatch._report.findings import Report
    from lazypatch._target import Target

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

else:

    def overload(function):
        return function


class _Omitted:
    def __repr__(self) -> str:
        return "<omitted>"


_OMITTED: "Any" = _Omitted()


def install(
    *patch_sets: "str | os.PathLike[str]", missing: "Missing | None" = None, children: bool = False
) -> None:
    """Put the hook in, and load the patch sets named in ``LAZYPATCH`` and then those given.

    A set is loaded once per process. ``missing`` is the default for the patches in these sets.
    With ``children=True``, Python child processes load the same sets.
    """
    if missing is not None:
        check_option("missing", missing)
    if patch_sets or children or os.environ.get("LAZYPATCH"):
        with lock:
            from lazypatch import _start
        _start.install(patch_sets, missing, children)
    _hook.install()


def uninstall() -> None:
    """Undo every patch and take the hook out. ``install()`` works again afterwards."""
    try:
        _patch.undo(list(_registry.records))
    finally:
        if _registry.loaded_sets:
            with lock:
                from lazypatch import _start
            _start.uninstall()
        _hook.uninstall()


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
    check_options("replace", options)["override"] = check_option("override", override)
    return _register("replace", parse_target(target), new, options)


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
    check_options("wrap", options)["order"] = check_option("order", order)
    return _register("wrap", parse_target(target), decorator, options)


@overload
def around(
    target: "AnyTarget", *, order: float = 0, **options: "Unpack[Options]"
) -> "Callable[[W], W]": ...
@overload
def around(
    target: "AnyTarget", wrapper: "Wrapper | Ref", *, order: float = 0, **options: "Unpack[Options]"
) -> "Patch": ...
def around(
    target: "AnyTarget", wrapper: "Any" = _OMITTED, *, order: float = 0, **options: "Any"
) -> "Any":
    """Send each call of the target through ``wrapper(wrapped, instance, args, kwargs)``.

    Without ``wrapper``, a decorator.
    """
    check_options("around", options)["order"] = check_option("order", order)
    return _register("around", parse_target(target), wrapper, options)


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
    return _register(
        "on_import", parse_module(module), callback, check_options("on_import", options)
    )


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
    checked = check_options("dummy", dict(options))
    checked["version"] = check_option("version", version)
    if visible_to is not None:
        if not hasattr(visible_to, "__iter__"):
            raise TypeError(f"visible_to= takes a package name or several, not {visible_to!r}")
        names = [visible_to] if isinstance(visible_to, str) else visible_to
        checked["visible_to"] = tuple(parse_module(name).text for name in names)
        if not checked["visible_to"]:
            raise ValueError("visible_to= takes at least one package name")
    return register("dummy", parse_module(module), None, checked)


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
    if not isinstance(name, str):
        raise TypeError(f"a group is named by a string, not {type(name).__name__}")
    if on_failure is not None and not callable(on_failure):
        raise TypeError(f"on_failure= takes a callable, not {on_failure!r}")
    defaults = check_options("group", dict(options))
    return _patch.GroupBlock(_registry.GroupState(name, on_failure, defaults))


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
    parsed = parse_target(target)
    with lock:
        from lazypatch import _original
    return _original.original(parsed)


def fingerprint(target: "AnyTarget") -> str:
    """A short hash of the original's source, for ``expect=``. Imports the target if need be."""
    parsed = parse_target(target)
    with lock:
        from lazypatch import _original
    return _original.fingerprint(parsed)


def verify() -> "Report":
    """Report the patches that are not, or not fully, in force. Imports and changes nothing."""
    with lock:
        from lazypatch._report import checks
    return checks.verify()


def _register(verb: str, target: "Target", payload: object, options: "dict[str, Any]") -> object:
    if payload is _OMITTED:

        def decorate(function: "T") -> "T":
            _register(verb, target, function, options)
            return function

        return decorate
    if verb != "replace" and not (callable(payload) or isinstance(payload, Ref)):
        hint = f"; for a name write ref({payload!r})" if isinstance(payload, str) else ""
        raise TypeError(f"{verb}() takes a callable or a ref, not {type(payload).__name__}{hint}")
    return register(verb, target, payload, options)
