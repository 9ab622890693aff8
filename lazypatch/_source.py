"""Getting a module's text, and making its loader run other code.

Edits and early patches both go through here. The loader stays what it is, and so do ``__file__``
and package data. Its bytecode cache is neither read nor written.
"""

import _frozen_importlib_external as _external
import _io
import sys

from lazypatch import _cpython
from lazypatch._cpython import namespace
from lazypatch._errors import Refusal
from lazypatch._hints import Any, Callable, CodeType, ModuleSpec
from lazypatch._raw import class_attribute, is_from
from lazypatch._registry import thread

edited_texts: "dict[str, bytes]" = {}  # what a file stands for while it is edited


class AddedLoader(_external.SourceFileLoader):
    """For a module that a diff adds. Its file is not there, and counts as empty."""

    def get_data(self, path: str) -> bytes:
        return b"" if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> "Any":
        raise OSError  # so that importlib keeps no bytecode for it


def loader_for_text(spec: object, loader: "Any") -> "Any":
    """The loader that is to run a changed text of the module.

    pytest takes over each module of a library that ships a plugin, only to make more of its asserts
    when they fail. It has no way to run other code, so an ordinary loader stands in for it.
    Another import hook, such as ddtrace's, may have wrapped it, and then keeps its place.
    """
    if is_from("_pytest.assertion.rewrite", "AssertionRewritingHook", loader):
        return _external.SourceFileLoader(namespace(spec)["name"], namespace(spec)["origin"])
    if (inner := namespace(loader).get("loader")) is not None and inner is not loader:
        namespace(loader)["loader"] = loader_for_text(spec, inner)
    return loader


def read(loader: "Any", name: str) -> "tuple[str, bytes]":
    """The module's file, and its text with plain line ends."""
    from lazypatch._text import plain

    file, data = read_raw(loader, name)
    return file, plain(data)


def read_raw(loader: "Any", name: str) -> "tuple[str, bytes]":
    loader = _innermost(loader)
    file = loader.get_filename(name)
    if not file.endswith(".py"):
        raise Refusal("the module has no source")
    return file, loader.get_data(file)


def upstream_spec(name: str) -> "ModuleSpec | None":
    """What an import would find without any diff. No package is imported for it."""
    package, _, last = name.rpartition(".")
    path = None
    if package:
        path = namespace(sys.modules.get(package)).get("__path__")
        path = path or getattr(upstream_spec(package), "submodule_search_locations", None)
        if not path:
            return None
        # Under its full name, a namespace package would look for its parent in sys.modules.
        if spec := _external.PathFinder.find_spec(last, list(path)):
            return spec
    searching = thread.searching
    thread.searching = (*searching, name)  # so that our own hook keeps out of it
    try:
        return _cpython.find_spec(name, path)
    finally:
        thread.searching = searching


def may_stand_for(name: str, file: str, is_named_so: bool = True) -> bool:
    """Whether a file can be the module of this name: an import would not give another."""
    spec = upstream_spec(name)
    return _cpython.is_same_file(spec.origin, file) if spec and spec.origin else is_named_so


def read_upstream(name: str) -> "tuple[str, bytes | None]":
    """As ``read``, for a module that may not be there, or not be due for import yet."""
    spec = upstream_spec(name)
    if spec is None or spec.loader is None:
        return "", None
    return read(loader_for_text(spec, spec.loader), spec.name)


def usual_code(loader: "Any", name: str) -> "CodeType | None":
    """What the loader is going to run, as a rule from its cache. None if there is no telling."""
    try:
        return _innermost(loader).get_code(name)  # type: ignore[no-any-return]
    except (
        ImportError,
        OSError,
        Refusal,
        SyntaxError,
        ValueError,
    ):  # the import is going to say so
        return None


def substitute_code(loader: "Any", name: str, code: "CodeType") -> "Callable[[], bool]":
    """Make the loader run this code the next time.

    Returns a function that calls this off, and tells whether the loader has yet to take the code.
    """
    loader = _innermost(loader)
    shadowed, usual = namespace(loader).get("get_code"), loader.get_code

    def restore() -> bool:
        if is_waiting := namespace(loader).get("get_code") is get_code:
            del loader.get_code
            if shadowed is not None:
                loader.get_code = shadowed
        return is_waiting

    def get_code(fullname: str) -> object:
        if fullname != name:
            return usual(fullname)
        restore()
        return code

    loader.get_code = get_code
    return restore


def _innermost(loader: "Any") -> "Any":
    while not _runs_own_source(loader):
        inner = getattr(loader, "loader", None)  # how import hooks hold the loader they wrap
        if inner is None or inner is loader:
            kind = loader if isinstance(loader, type) else type(loader)
            raise Refusal(f"its loader, {kind.__name__}, does not simply run a source file")
        loader = inner
    return loader


def _runs_own_source(loader: object) -> bool:
    """False for a loader that rewrites the code, as typeguard's: ours would lose its changes."""
    kind, standard = type(loader), _external.SourceFileLoader
    if is_from("zipimport", "zipimporter", loader):
        return True
    return issubclass(kind, standard) and all(
        class_attribute(kind, method) is class_attribute(standard, method)
        for method in ("get_code", "source_to_code")
    )


def tree_of(names: "dict[str, Any]", asks_loader: bool = True, is_upstream: bool = False) -> "Any":
    """The syntax tree of the module with these globals, or None if its source cannot be had.

    The tree is shared, and must not be changed. A loader can supply source that is not in a plain
    file, but may be user code; ``asks_loader=False`` does without.
    """
    from lazypatch._text.syntax import parse_shared

    try:
        source: str | bytes | None = file_of(names, is_upstream)
        if source is None and asks_loader:
            source = names["__loader__"].get_source(namespace(names.get("__spec__")).get("name"))
        return None if source is None else parse_shared(source)
    except (AttributeError, ImportError, KeyError, OSError, SyntaxError, ValueError):
        return None


def file_of(names: "dict[str, Any]", is_upstream: bool = False) -> "bytes | None":
    """The source of the module with these globals, if that is in a plain file, or is edited."""
    file = names.get("__file__")
    if not isinstance(file, str) or file.endswith((".pyc", ".so", ".pyd")):
        return None
    if file in edited_texts and not is_upstream:
        return edited_texts[file]
    try:
        with _io.open_code(file) as stream:
            return stream.read()
    except (OSError, ValueError):  # inside a zip, say
        return None
