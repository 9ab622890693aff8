"""Getting a module's text from its loader, and making that loader run other code.

Edits and early patches both go through here. The loader stays what it is, and so do ``__file__``
and package data. Its bytecode cache is neither read nor written.
"""

import _frozen_importlib_external as _external
import sys

from lazypatch import _cpython, _watching
from lazypatch._cpython import namespace
from lazypatch._errors import Refusal
from lazypatch._slot import class_attribute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import CodeType
    from typing import Any


class AddedLoader(_external.SourceFileLoader):
    """For a module that a diff adds. Its file is not there, and counts as empty."""

    def get_data(self, path: str) -> bytes:
        return b"" if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> "Any":
        raise OSError  # so that importlib keeps no bytecode for it


def read(loader: "Any", name: str) -> "tuple[str, bytes]":
    """The module's file, and its text with plain line ends."""
    file, data = read_raw(loader, name)
    return file, plain(data)


def read_raw(loader: "Any", name: str) -> "tuple[str, bytes]":
    loader = _innermost(loader)
    file = loader.get_filename(name)
    if not file.endswith(".py"):
        raise Refusal("the module has no source")
    return file, loader.get_data(file)


def plain(data: bytes) -> bytes:
    """To the compiler, neither the kind of line end nor a byte order mark makes a difference."""
    text = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text + b"\n" if text and not text.endswith(b"\n") else text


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
    searching = _watching.thread.searching
    _watching.thread.searching = (*searching, name)  # so that our own hook keeps out of it
    try:
        return _cpython.find_spec(name, path)
    finally:
        _watching.thread.searching = searching


def read_upstream(name: str) -> "tuple[str, bytes | None]":
    """As ``read``, for a module that may not be there, or not be due for import yet."""
    spec = upstream_spec(name)
    return ("", None) if spec is None or spec.loader is None else read(spec.loader, spec.name)


def substitute_code(loader: "Any", name: str, code: "CodeType") -> "Callable[[], None]":
    """Make the loader run this code the next time. Returns a function that calls this off."""
    loader = _innermost(loader)
    shadowed, usual = namespace(loader).get("get_code"), loader.get_code

    def restore() -> None:
        if namespace(loader).get("get_code") is get_code:
            del loader.get_code
            if shadowed is not None:
                loader.get_code = shadowed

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
            raise Refusal(f"its loader, {_kind(loader)}, does not simply run a source file")
        loader = inner
    return loader


def _runs_own_source(loader: object) -> bool:
    """False for a loader that rewrites the code, as pytest's does: ours would lose its changes."""
    kind, standard = type(loader), _external.SourceFileLoader
    if kind is namespace(sys.modules.get("zipimport")).get("zipimporter"):
        return True
    return issubclass(kind, standard) and all(
        class_attribute(kind, method) is class_attribute(standard, method)
        for method in ("get_code", "source_to_code")
    )


def _kind(loader: object) -> str:
    return (loader if isinstance(loader, type) else type(loader)).__name__
