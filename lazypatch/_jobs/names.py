"""From what a user has written to a patch set. A child process gets its sets ready found."""

import os
import sys

from lazypatch import _cpython
from lazypatch._cpython import namespace
from lazypatch._hints import Any, ModuleSpec
from lazypatch._jobs import PatchSet, is_installed

_KINDS = {
    **dict.fromkeys(("path", "missing", "requires", "reason", "package"), (str, "a string")),
    "strip": (int, "a whole number"),
    "exclude": (list, 'a list of globs, as in ["*.cu"]'),
}


def find(
    given: "str | os.PathLike[str] | dict[str, Any]",
    missing: "str | None",
    named_in: str,
    search: "str | None",
) -> PatchSet:
    """``named_in`` is where the name stood, for errors.

    A relative path starts at ``search``, if that is given, and a module is sought there first.
    """
    if isinstance(given, dict):
        return _from_table(given, missing, named_in, search)
    text = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(text, str):
        raise TypeError(f"a patch set is a path or a module name, not {type(given).__name__}")
    where = f" (named in {named_in})" if named_in else ""
    place = os.path.join(search or "", text)
    if _is_diff(place, os.sep in text, f"patch set {text!r}{where}"):
        return PatchSet(absolute(place), None, missing, named_in)
    if text is not given or text.endswith(".py") or "/" in text or os.sep in text:
        path = text if "\0" in text else absolute(place)
        if not os.path.isfile(path):
            problem = "is a folder without diffs" if os.path.isdir(path) else "does not exist"
            raise patch_error(f"patch set {text!r}{where} {problem}: {path}")
        return PatchSet(path, os.path.dirname(os.path.realpath(path)), missing, named_in)
    top = text.partition(".")[0]
    if text.endswith((".patch", ".diff")) and not _is_package(top, search):
        raise patch_error(f"patch set {text!r}{where} does not exist: {absolute(place)}")
    if not all(part.replace("-", "_").isidentifier() for part in text.split(".")):
        raise patch_error(f"patch set {text!r}{where} is neither a .py file nor a module name")
    local = None if search is None else _cpython.spec_in_folder(top, search)
    if local is not None and local.loader is not None:
        return PatchSet(text, search, missing, named_in)
    # A mere folder of that name counts only if no real module has the name.
    spec = namespace(sys.modules.get(top)).get("__spec__") or _cpython.find_spec(top, None)
    if spec is None and top not in sys.modules:
        if local is not None:
            return PatchSet(text, search, missing, named_in)
        raise patch_error(
            f"patch set {text!r}{where} is not a module that can be imported, nor a folder of "
            "diffs; a file's name ends in .py, .patch or .diff"
        )
    return PatchSet(text, _unshared_folder(spec), missing, named_in)


def _from_table(
    table: "dict[str, Any]", missing: "str | None", named_in: str, search: "str | None"
) -> PatchSet:
    subject = f"the table of a patch set{f' in {named_in}' if named_in else ''}"
    table = (
        {**table, "path": os.fspath(table["path"])}
        if isinstance(table.get("path"), os.PathLike)
        else dict(table)
    )
    if isinstance(table.get("exclude"), str):
        table["exclude"] = [table["exclude"]]
    options = {}
    for key, value in table.items():
        if key not in _KINDS:
            raise patch_error(
                f"{subject} has the unknown key {key!r}; it takes {', '.join(_KINDS)}"
            )
        kind, wanted = _KINDS[key]
        items = value if type(value) is list else [str(value)]
        if type(value) is not kind or not all(
            type(each) is str and "\0" not in each for each in items
        ):
            raise patch_error(f"in {subject}, {key} must be {wanted}, not {value!r}")
        options[key] = items
    if "path" not in options:
        raise patch_error(f'{subject} needs a path, as in {{path = "fix.patch"}}')
    if table.get("missing", "skip") not in ("error", "skip", "dummy"):
        raise patch_error(f"in {subject}, missing must be 'error', 'skip' or 'dummy'")
    patch_set = find(options.pop("path")[0], options.pop("missing", [missing])[0], named_in, search)
    if options and not patch_set.is_diff:
        raise patch_error(
            f"{patch_set.label} is no diff, so its patches take {min(options)}= in its own code"
        )
    patch_set.options = options
    return patch_set


def _is_diff(text: str, is_path: bool, subject: str) -> bool:
    """Whether it is a diff, or a folder of them. ``fix.patch`` can also name a module."""
    if not os.path.isdir(text):
        return text.lower().endswith((".patch", ".diff")) and os.path.isfile(text)
    is_module = os.path.exists(f"{text}.py") or os.path.exists(os.path.join(text, "__init__.py"))
    if is_module and not is_path:
        return False
    from lazypatch._diff.folders import has_diffs
    from lazypatch._errors import PatchError

    try:
        return has_diffs(text)
    except PatchError as error:
        raise PatchError(f"{subject} cannot be used: {error}") from None


def _is_package(name: str, search: "str | None") -> bool:
    if not name.isidentifier():
        return False
    local = None if search is None else _cpython.spec_in_folder(name, search)
    spec = local or _cpython.find_spec(name, None)
    return spec is not None and spec.submodule_search_locations is not None


def absolute(path: str) -> str:
    try:
        return os.path.abspath(path)
    except OSError:
        raise patch_error(
            f"{path!r} is relative, and the current folder has been deleted"
        ) from None


def patch_error(message: str) -> Exception:
    """A start that goes well does not load the errors."""
    from lazypatch._errors import PatchError

    return PatchError(message)


def _unshared_folder(spec: "ModuleSpec | None") -> "str | None":
    """Where the module lies, unless it is installed: a child may not have that on its path."""
    if spec is None or not spec.has_location or not spec.origin or spec.name == "lazypatch":
        return None
    folder = os.path.dirname(os.path.abspath(spec.origin))
    if spec.submodule_search_locations is not None:
        folder = os.path.dirname(folder)
    return None if is_installed(folder) else folder
