"""Letting ``inspect``, tracebacks and debuggers see a module's edited text.

A function's source is sought in the file that its code names, which is the copy in the cache. That
of a class or a module is sought under the module's ``__file__``. All of them ask ``linecache``, so
we answer there. Neither that module nor ``inspect`` is imported for this: each is told when someone
else imports it.
"""

import sys

from lazypatch import _cpython, _registry
from lazypatch._source.reading import edited_texts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_modules_by_copy: "dict[str, str]" = {}


def show(module: str, file: str, copy: str, text: bytes) -> None:
    """``copy`` is the file that the module's code names."""
    edited_texts[file] = edited_texts[copy] = text
    _modules_by_copy[copy] = module
    _forget_lines(file)
    for name in ("linecache", "inspect"):
        _registry.import_listeners[name] = _tell_when_imported
        if name in sys.modules:
            _tell_when_imported(name)


def hide(file: str) -> None:
    """From now on the file shows what is on the disk."""
    edited_texts.pop(file, None)
    _forget_lines(file)


def _forget_lines(file: str) -> None:
    _cpython.namespace(sys.modules.get("linecache")).get("cache", {}).pop(file, None)


def _tell_when_imported(name: str) -> None:
    def tell() -> None:
        names = _cpython.namespace(sys.modules.get(name))
        names.get("modulesbyfile", {}).update(_modules_by_copy)  # for inspect.getmodule(frame)
        if "updatecache" in names and not names.get("_lazypatch_adapted"):
            _adapt_linecache(names)

    if _cpython.is_executing(name, sys.modules.get(name)) or name not in sys.modules:
        _cpython.after_whole_import(name, tell)
    else:
        tell()


def _adapt_linecache(linecache: "dict[str, Any]") -> None:
    """An entry in its cache would not do, because anyone may clear that."""
    read_from_disk = linecache["updatecache"]

    def updatecache(filename: str, module_globals: object = None) -> object:
        if filename not in edited_texts:
            return read_from_disk(filename, module_globals)
        text = _cpython.decode_source(edited_texts[filename])
        lines = [line + "\n" for line in text.split("\n")[:-1]]
        linecache["cache"][filename] = len(text), None, lines, filename  # no time: never outdated
        return lines

    linecache.update(updatecache=updatecache, _lazypatch_adapted=True)
