"""Change code you do not own, the moment it is imported.

The verbs register patches: replace, wrap, around, edit, apply_diff, on_import, dummy and redirect.
A patch imports nothing. It waits for its module, or applies at once if that is loaded. A patch that
is not in force is named at exit, and by verify(). help() on each function has the details.

PYTEST_DONT_REWRITE (without this word, pytest warns when lazypatch has started before it).
"""

# Every process of a job imports this module, so all that registering does not need is imported
# inside the function that needs it.

import os
import sys

from lazypatch import _patch, _registry
from lazypatch._patch import Patch
from lazypatch._target import Ref, Target, parse_file, parse_module, parse_path, parse_pattern

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from contextlib import AbstractContextManager
    from typing import Any, overload

    from typing_extensions import Unpack

    from lazypatch._errors import PatchConflict, PatchError
    from lazypatch._group import Group
    from lazypatch._registry import Verb
    from lazypatch._report import Finding, Report
    from lazypatch._signatures import (
        AnyTarget,
        D,
        Decorator,
        DiffOptions,
        EditOptions,
        GroupOptions,
        Missing,
        ModuleOptions,
        Options,
        PatchOptions,
        T,
        W,
        Wrapper,
    )


__version__ = "0.2.0"
__all__ = [
    "Finding",
    "Group",
    "Patch",
    "PatchConflict",
    "PatchError",
    "Ref",
    "Report",
    "Wrapper",
    "apply_diff",
    "around",
    "dummy",
    "edit",
    "fingerprint",
    "group",
    "install",
    "on_import",
    "original",
    "patches",
    "redirect",
    "ref",
    "replace",
    "uninstall",
    "verify",
    "wrap",
]


class _Omitted:
    """The default of a verb's second argument. None would not do: it can be a replacement."""

    def __repr__(self) -> str:
        return "<omitted>"


_OMITTED: "Any" = _Omitted()


def install(
    *patch_sets: "str | os.PathLike[str] | dict[str, Any]",
    missing: "Missing | None" = None,
    children: bool = True,
) -> None:
    """Load the patch sets that the variable ``LAZYPATCH`` names, and then those given.

    A patch set is a .py file or a module that registers patches, or a diff, or a folder of diffs.
    It can also be a dict, like a table in ``[tool.lazypatch]``. Each is loaded once per process.
    ``missing`` is the default of that option for the patches in these sets. Python child processes
    load the same sets, unless ``children`` is false.

    Raises PatchError if a set cannot be loaded, and then none of them stays.
    """
    is_started = "lazypatch._start" in sys.modules  # it may have sets that are yet to be passed on
    if patch_sets or is_started or missing is not None or os.environ.get("LAZYPATCH"):
        from lazypatch import _start

        _start.install(patch_sets, missing, children)
    _patch.put_hook_in()


def uninstall() -> None:
    """Undo every patch, and stop watching imports. ``install()`` works again afterwards."""
    records = list(_registry.records)
    _registry.uninstalled.update(record.registrar for record in records)
    try:
        if records or "lazypatch._engine" in sys.modules:
            from lazypatch._engine import entry

            entry.undo_everything(records)
    finally:
        if "lazypatch._start" in sys.modules:
            from lazypatch import _start

            _start.uninstall()
        if "lazypatch._adapting" in sys.modules:
            from lazypatch import _adapting

            _adapting.restore_all()
        _patch.take_hook_out()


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
    """Put ``new`` in the target's place, under any wrappers.

        lazypatch.replace("platform:machine", lambda: "npu")
        import platform; assert platform.machine() == "npu"

    The target is "pkg.mod:name", "pkg.mod:Class.name", 'pkg.mod:TABLE["key"]' or (object, "name").
    ``new`` is any object, or a ref() to one.

    Options:
        override=False   Win over an earlier replacement of the same target.
        missing="error"  If the target is not there: "error", "skip", "add" it, or make a "dummy"
                         of each absent module on its path.
        aliases=None     Also patch other modules' copies? None: if the module owns the object.
                         "name": only those that have the target's name.
        follow=True      If the target's class is replaced by a later patch, move to the new class.
        early=None       Patch the name as soon as its module binds it? None: if the module's own
                         body goes on to read it. False: after the body, without a word on holders.
        in_place=False   Keep the function, and change what it runs. That reaches all who hold it.
        requires=None    Skip the patch unless this is installed, as in "torch>=2.4".
        when=None        Skip the patch unless this callable returns true.
        expect=None      Fail unless the original has this fingerprint(), or one of these.
        reason=None      Text for reports and errors.
        key=None         A name. The same key on the same target takes the earlier patch's place.
        origin           The "file:line" to report in place of the caller's.

    Returns the Patch. Without ``new``, returns a decorator that registers its function.

    Raises TypeError or ValueError for a malformed target or option, and PatchConflict for a second
    replacement. If the patch cannot apply, raises PatchError: now if the module is loaded, and
    else from its import.
    """
    if override is not False:
        options["override"] = override
    return _register(_registry.REPLACE, target, new, options, takes_anything=True)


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
    """Put ``decorator(original)`` in the target's place.

        lazypatch.wrap("textwrap:dedent", lambda dedent: lambda text: dedent(text).upper())
        import textwrap; assert textwrap.dedent("  a") == "A"

    The target is written as for replace(). ``decorator`` is a callable, or a ref() to one. It is
    called again whenever the value under it changes.

    Options:
        order=0          A wrapper with a higher order lies further out.
        missing="error"  If the target is not there: "error", "skip", or make a "dummy" module.
        aliases=None     Also patch other modules' copies? None: if the module owns the object.
                         "name": only those that have the target's name.
        follow=True      If the target's class is replaced by a later patch, move to the new class.
        early=None       Patch the name as soon as its module binds it? None: if the module's own
                         body goes on to read it. False: after the body, without a word on holders.
        in_place=False   Keep the function, and change what it runs. That reaches all who hold it.
        requires=None    Skip the patch unless this is installed, as in "torch>=2.4".
        when=None        Skip the patch unless this callable returns true.
        expect=None      Fail unless the original has this fingerprint(), or one of these.
        reason=None      Text for reports and errors.
        key=None         A name. The same key on the same target takes the earlier patch's place.
        origin           The "file:line" to report in place of the caller's.

    Returns the Patch. Without ``decorator``, returns a decorator that registers its function.

    Raises TypeError or ValueError for a malformed argument. If the patch cannot apply, as when
    ``decorator`` raises or returns None, raises PatchError: now if the module is loaded, and else
    from its import.
    """
    if order != 0:
        options["order"] = order
    return _register(_registry.WRAP, target, decorator, options)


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

        lazypatch.around("statistics:mean", lambda wrapped, _, args, kwargs: wrapped(*args) + 1)
        import statistics; assert statistics.mean([1, 3]) == 3

    The target is written as for replace(). ``wrapper`` is a callable, or a ref() to one. For a
    method, ``wrapped`` is bound and ``instance`` is its object; for a function, that is None.

    Options:
        order=0          A wrapper with a higher order lies further out.
        missing="error"  If the target is not there: "error", "skip", or make a "dummy" module.
        aliases=None     Also patch other modules' copies? None: if the module owns the object.
                         "name": only those that have the target's name.
        follow=True      If the target's class is replaced by a later patch, move to the new class.
        early=None       Patch the name as soon as its module binds it? None: if the module's own
                         body goes on to read it. False: after the body, without a word on holders.
        in_place=False   Keep the function, and change what it runs. That reaches all who hold it.
        requires=None    Skip the patch unless this is installed, as in "torch>=2.4".
        when=None        Skip the patch unless this callable returns true.
        expect=None      Fail unless the original has this fingerprint(), or one of these.
        reason=None      Text for reports and errors.
        key=None         A name. The same key on the same target takes the earlier patch's place.
        origin           The "file:line" to report in place of the caller's.

    Returns the Patch. Without ``wrapper``, returns a decorator that registers its function.

    Raises TypeError or ValueError for a malformed argument. If the patch cannot apply, as when the
    target is a class or is not callable, raises PatchError: now if the module is loaded, and else
    from its import.
    """
    if order != 0:
        options["order"] = order
    return _register(_registry.AROUND, target, wrapper, options)


def edit(
    target: str, old: str, new: str, *, count: int = 1, **options: "Unpack[EditOptions]"
) -> "Patch":
    """Change a few lines of the target's source, before its module is compiled.

        lazypatch.edit("colorsys:rgb_to_yiq", "0.30*r + 0.59*g + 0.11*b", "(r + g + b) / 3")
        import colorsys; assert colorsys.rgb_to_yiq(1, 2, 6)[0] == 3

    The target is "pkg.mod:name" or "pkg.mod:Class.name", or "pkg.mod:" for the whole file. ``old``
    and ``new`` are dedented. One line of ``old`` matches whole tokens or a part of a string, and
    several match whole lines at any indentation. ``old`` must stand ``count`` times, comments
    aside. No installed file is written.

    Options:
        missing="error"  If the target is not there: "error" or "skip".
        requires=None    Skip the patch unless this is installed, as in "torch>=2.4".
        when=None        Skip the patch unless this callable returns true.
        expect=None      Fail unless the original has this fingerprint(), or one of these.
        reason=None      Text for reports and errors.
        key=None         A name. The same key on the same target takes the earlier patch's place.
        origin           The "file:line" to report in place of the caller's.

    Returns the Patch.

    Raises TypeError or ValueError for a malformed argument. If the edit does not fit, raises
    PatchError from the module's import. In a loaded module only the bodies of functions can
    change, and any failure is raised now.
    """
    from lazypatch._options import check_edit

    if not isinstance(target, str):
        raise TypeError(
            f"edit() takes a string such as 'pkg.mod:name', not {type(target).__name__}"
        )
    parsed = _parse_text_target(target)
    check_edit(old, new, count)
    if parsed.keys:
        raise ValueError(f"an item has no text of its own; edit {target.partition('[')[0]!r}")
    checked = _checked(_registry.EDIT, dict(options))
    return _patch.register(_registry.EDIT, parsed, (old, new, count), checked, sys._getframe(1))


def apply_diff(
    path: "str | os.PathLike[str]",
    *,
    strip: "int | None" = None,
    package: "str | None" = None,
    exclude: "str | Iterable[str]" = (),
    **options: "Unpack[DiffOptions]",
) -> "Group":
    """Apply a diff to each module that it changes, before that module is compiled.

        lazypatch.apply_diff("fix.patch", reason="until the next release")
        import colorsys

    ``path`` is what git, quilt or ``diff -ruN`` has written, or a folder of such files. A relative
    path starts at the calling file. A file's module is the longest tail of its path that lies in an
    installed package. ``strip`` removes that many folders instead, and ``package`` goes in front.
    Files that match a glob in ``exclude`` are left out, as are tests and docs.

    Options:
        missing="error"  If a module is not there: "error", or "skip" that file.
        requires=None    Skip the diff unless this is installed, as in "torch>=2.4".
        when=None        Skip the diff unless this callable returns true.
        reason=None      Text for reports and errors.
        origin           The "file:line" to report in place of the diff's own.

    Returns a Group, with a Patch for each module.

    Raises TypeError or ValueError for a malformed argument, and PatchError for a malformed diff. If
    a hunk does not fit, raises PatchError before any of the diff's modules in that package runs.
    """
    from lazypatch import _diff

    file = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(file, str):
        raise TypeError(f"apply_diff() takes a path, not {type(path).__name__}")
    layout = {"strip": strip, "package": package, "exclude": exclude}
    return _diff.register(file, {**layout, **options}, sys._getframe(1))


if TYPE_CHECKING:

    @overload
    def on_import(module: str, **options: "Unpack[ModuleOptions]") -> "Callable[[D], D]": ...
    @overload
    def on_import(
        module: str, callback: "Decorator | Ref", **options: "Unpack[ModuleOptions]"
    ) -> "Patch": ...


def on_import(module: str, callback: "Any" = _OMITTED, **options: "Any") -> "Any":
    """Call ``callback(module)`` after each execution of the module, and now if it is loaded.

        lazypatch.on_import("logging", lambda module: module.root.setLevel("DEBUG"))
        import logging; assert logging.root.level == logging.DEBUG

    ``callback`` is a callable, or a ref() to one. It sees the patches registered before it.
    ``module`` may be a pattern, in which * stands for one part of a name and ** for one or more.
    The patches that the callback registers are its own: they share its undo, key and group.

    Options:
        missing="error"  If the module is not there: "error", "skip", or make a "dummy" of it.
        requires=None    Skip the patch unless this is installed, as in "torch>=2.4".
        when=None        Skip the patch unless this callable returns true.
        reason=None      Text for reports and errors.
        key=None         A name. The same key on the same target takes the earlier patch's place.
        origin           The "file:line" to report in place of the caller's.

    Returns the Patch. Without ``callback``, returns a decorator that registers its function.

    Raises TypeError or ValueError for a malformed argument. If the callback raises, raises
    PatchError: now if the module is loaded, and else from its import.
    """
    if isinstance(module, str) and "*" in module:
        return _register(_registry.ON_PATTERN, parse_pattern(module), callback, options)
    return _register(_registry.ON_IMPORT, parse_module(module), callback, options)


def dummy(
    module: str,
    *,
    visible_to: "str | Iterable[str] | None" = None,
    version: "str | None" = None,
    **options: "Unpack[PatchOptions]",
) -> "Patch":
    """Stand in for a module, and everything below it, if it is absent.

        lazypatch.dummy("warp_speed", version="3.5.0")
        from warp_speed.language import jit

    Each name in a dummy is a placeholder. A module that imports one can subclass it, call it or
    decorate with it while that module loads. A later call raises PatchError.

    Options:
        visible_to=None  A package or several. Only their import statements see the dummy, and
                         only those that no `except ImportError` guards. None: everyone does.
        version=None     The dummy's __version__.
        requires=None    Make no dummy unless this is installed, as in "torch>=2.4".
        when=None        Make no dummy unless this callable returns true.
        reason=None      Text for reports and errors.
        key=None         A name. The same key on the same target takes the earlier patch's place.
        origin           The "file:line" to report in place of the caller's.

    Returns the Patch.

    Raises TypeError or ValueError for a malformed argument. If ``when`` raises, the import of the
    module raises PatchError.
    """
    checked = _checked(_registry.DUMMY, {**options, "visible_to": visible_to, "version": version})
    checked["missing"] = "dummy"  # it is a patch that does nothing else
    return _patch.register(_registry.DUMMY, parse_module(module), None, checked, sys._getframe(1))


def redirect(
    module: str, to: "str | os.PathLike[str]", **options: "Unpack[PatchOptions]"
) -> "Patch":
    """Make an import of ``module`` give another module, or run another file.

        lazypatch.redirect("ConfigParser", "configparser")
        import ConfigParser, configparser; assert ConfigParser is configparser

    If ``to`` is a module's name, both names give the same module, and so do their submodules.
    ``module`` need not exist. If ``to`` is a .py file, that runs as ``module``, in its package. A
    relative path starts at the calling file.

    Options:
        requires=None    Skip the patch unless this is installed, as in "torch>=2.4".
        when=None        Skip the patch unless this callable returns true.
        reason=None      Text for reports and errors.
        key=None         A name. The same key on the same target takes the earlier patch's place.
        origin           The "file:line" to report in place of the caller's.

    Returns the Patch.

    Raises TypeError or ValueError for a malformed argument. Raises PatchError if ``module`` is
    already loaded, the file does not exist, or redirects form a circle. If there is no module
    ``to``, the import of ``module`` raises PatchError.
    """
    parsed, checked = parse_module(module), _checked(_registry.REDIRECT, dict(options))
    text, caller = os.fspath(to) if isinstance(to, os.PathLike) else to, sys._getframe(1)
    if not isinstance(text, str):
        raise TypeError(f"redirect() takes a module's name or a path, not {type(to).__name__}")
    if text.endswith(".py"):
        text = _patch.beside_caller(text, caller)
    elif text is not to or "/" in text or os.sep in text:
        raise ValueError(f"redirect() takes a module's name or a .py file, not {text!r}")
    else:
        parse_module(text)
    return _patch.register(_registry.REDIRECT, parsed, text, checked, caller)


def ref(path: str) -> Ref:
    """Stand for the object at ``"pkg.mod:name"``, which is imported when the patch applies."""
    if not isinstance(path, str):
        raise TypeError(f"ref() takes a string such as 'pkg.mod:name', not {type(path).__name__}")
    return Ref(parse_path(path, "ref"))


def group(
    name: str,
    *,
    on_failure: "Callable[[PatchError], object] | None" = None,
    **options: "Unpack[GroupOptions]",
) -> "AbstractContextManager[Group, None]":
    """Collect the patches registered in a ``with`` block, so that they stand or fall together.

        with lazypatch.group("colours", on_failure=print) as colours:
            lazypatch.replace("colorsys:ONE_THIRD", 0.3)

    If one patch fails, all are undone. Then ``on_failure(error)`` is called, or without it the
    PatchError is raised. The options of replace(), apart from override and key, are defaults for
    the patches. The block gives a Group, and its patches stay on after it.
    """
    from lazypatch._group import GroupBlock

    return GroupBlock(name, on_failure, dict(options))


def patches(prefix: "AnyTarget" = "") -> "tuple[Patch, ...]":
    """The patches that are not undone, oldest first. ``prefix`` matches whole dotted parts.

    If it is a whole target, the patches that have it under another spelling count too.
    """
    if not isinstance(prefix, (str, tuple)):
        raise TypeError(f"a prefix is a string, not {type(prefix).__name__}")
    records = [record for record in list(_registry.records) if record.state != "undone"]
    if prefix != "":
        from lazypatch._engine import lookup

        records = lookup.patches_under(prefix, records)
    return tuple(record.patch for record in records)


def original(target: "AnyTarget") -> "Any":
    """The target's value under all patches. Imports the target if need be."""
    from lazypatch._engine import lookup

    return lookup.original_of(_parse(target))


def fingerprint(target: "AnyTarget") -> str:
    """A short hash of the original's source, for ``expect=``. Imports the target if need be."""
    from lazypatch._engine import lookup

    return lookup.fingerprint_of(_parse_text_target(target))


def verify() -> "Report":
    """Report the patches that are not, or not fully, in force. Imports and changes nothing."""
    from lazypatch import _report

    return _report.verify()


def _load_class(name: str) -> object:
    """The module's ``__getattr__``, for the public types that starting does not need."""
    homes = {"Group": "_group", "Finding": "_report", "Report": "_report", "Wrapper": "_signatures"}
    homes |= {"PatchConflict": "_errors", "PatchError": "_errors"}
    if name == "dask":
        return __import__("lazypatch.dask", fromlist=["Plugin"])
    if name not in homes:
        raise AttributeError(f"module 'lazypatch' has no attribute {name!r}")
    return _registry.load(f"lazypatch.{homes[name]}:{name}")


if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these
    __getattr__ = _load_class


def __dir__() -> "list[str]":
    return [*__all__, "__version__"]


def _parse(target: object) -> Target:
    if isinstance(target, str):
        return parse_path(target, "target")
    from lazypatch._engine import walk

    return walk.parse_live(target)


def _parse_text_target(target: object) -> Target:
    is_file = isinstance(target, str) and target.endswith(":")
    return parse_file(str(target)) if is_file else _parse(target)


def _checked(verb: "Verb", options: "dict[str, Any]") -> "dict[str, Any]":
    from lazypatch._options import check_verb_options

    return check_verb_options(verb, options)


def _register(
    verb: "Verb",
    target: object,
    payload: object,
    options: "dict[str, Any]",
    takes_anything: bool = False,
) -> object:
    """Return the Patch, or without a payload the decorator. The user's frame is two above."""
    if type(target) is str:  # by far the commonest, so it is spared a call
        parsed = parse_path(target, "target")
    else:  # the decorator is to keep the parsed target, which does not keep an object alive
        target = parsed = target if type(target) is Target else _parse(target)
    if options:
        options = _checked(verb, options)
    if payload is _OMITTED:

        def decorate(function: "T") -> "T":
            _register(verb, target, function, options, takes_anything)
            return function

        return decorate
    if not (takes_anything or callable(payload) or isinstance(payload, Ref)):
        hint = f"; for a name write ref({payload!r})" if isinstance(payload, str) else ""
        given = type(payload).__name__
        raise TypeError(f"{verb.name}() takes a callable or a ref, not {given}{hint}")
    return _patch.register(verb, parsed, payload, options, sys._getframe(2))
