"""Letting ``inspect``, tracebacks and debuggers see a module's edited text.

A function's source is sought in the file that its code names, which is the one in the cache. That
of a class or a module is sought under the module's ``__file__``. All of them ask ``linecache``, so
we answer there. Neither that module nor ``inspect`` is imported for this.
"""

import os
import sys

from lazypatch import _adapting, _cpython, _registry
from lazypatch._hints import Any
from lazypatch._source import edited_texts

_modules_by_file: "dict[str, str]" = {}
_installed_files: "dict[str, str]" = {}  # by the file in the cache


def show(module: str, file: str, cached: str, text: bytes) -> None:
    """``cached`` is the file that the module's code names."""
    hide(file)
    edited_texts[file] = edited_texts[cached] = text
    _modules_by_file[os.path.normcase(os.path.abspath(cached))] = module
    _registry.when_imported("linecache", _adapt_linecache)
    whole = os.path.abspath(cached)
    _installed_files.update(dict.fromkeys((cached, whole, os.path.normcase(whole)), file))
    edited_texts[os.path.normcase(file)] = text  # as pdb spells it
    _registry.when_imported("bdb", _adapt_debugger)
    # For inspect.getmodule(frame).
    _registry.when_imported("inspect", lambda module: module.modulesbyfile.update(_modules_by_file))


def hide(file: str) -> None:
    """From now on the file shows what is on the disk."""
    for name in {file, os.path.normcase(file)}:
        edited_texts.pop(name, None)
        _cpython.namespace(sys.modules.get("linecache")).get("cache", {}).pop(name, None)


def _adapt_linecache(linecache: "Any") -> None:
    """An entry in its cache would not do, because anyone may clear that."""
    read_from_disk = linecache.updatecache

    def updatecache(filename: str, module_globals: object = None) -> object:
        if filename not in edited_texts:
            return read_from_disk(filename, module_globals)
        text = _cpython.decode_source(edited_texts[filename])
        lines = [line + "\n" for line in text.split("\n")[:-1]]
        linecache.cache[filename] = len(text), None, lines, filename  # no time: never outdated
        return lines

    _adapting.swap(linecache, "updatecache", updatecache)


def _adapt_debugger(bdb: "Any") -> None:
    """To pdb both files are the installed one, so a breakpoint that names either is hit."""
    canonic = bdb.Bdb.canonic
    _adapting.swap(
        bdb.Bdb,
        "canonic",
        lambda self, filename: canonic(self, _installed_files.get(filename, filename)),
    )
