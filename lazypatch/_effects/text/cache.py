"""Compiling an edited text, which is also written to the user's cache folder.

Before Python 3.13 an uncaught traceback quotes its lines from the disk, and so do debuggers. So the
code names the cached text as its file. Its folder is named by the hash of the text, and also holds
the bytecode. Nothing that is read from there is trusted without a check, and all of it can be
deleted at any time.

The name is chosen for the tools that read it::

    /site-packages/pandas/core/../../../home/me/.cache/lazypatch/HASH/pandas/core/frame.edited.py

pandas and others tell their own frames from their caller's by how the name starts. coverage.py
would lay the lines over the installed file if the name ended as that file's does. And naming the
installed file itself would make numba use machine code that it has cached for the other text.
"""

import _imp
import _io
import marshal
import os
import sys
from _frozen_importlib_external import MAGIC_NUMBER

from lazypatch._cpython import rename_file
from lazypatch._files import cache_folders, write_atomically
from lazypatch._hints import CodeType

_LONGEST_ON_WINDOWS = 260


def compile_cached(module: str, file: str, text: bytes) -> "CodeType":
    """``file`` is the module's own. With no copy kept, the code names one that is not there."""
    parts = module.split(".") + ["__init__"] * (os.path.basename(file) == "__init__.py")
    inside = os.path.join(_hash(text).hex(), *parts) + ".edited.py"
    for folder in cache_folders():
        cached = os.path.join(folder, inside)
        if _read(cached) == text or _write(cached, text, folder):
            code = _compiled(cached, text, folder)
            rename_file(code, _by_way_of(os.path.dirname(file), cached))
            return code
    code = _compile(text)
    rename_file(code, f"{file} (edited)")
    return code


def _compiled(cached: str, text: bytes, folder: str) -> "CodeType":
    file = f"{cached}.{sys.implementation.cache_tag}-{sys.flags.optimize}.bin"
    key, stored = MAGIC_NUMBER + os.fsencode(cached), _read(file)
    if stored[:16] == _hash(key + stored[16:]):
        return marshal.loads(stored[16:])  # type: ignore[no-any-return]
    code = _compile(text)
    data = marshal.dumps(code)
    _write(file, _hash(key + data) + data, folder)
    return code


def _compile(text: bytes) -> "CodeType":
    """The installed module does not warn of its syntax either, since it has its bytecode."""
    from lazypatch._text.syntax import compile_quietly

    return compile_quietly(text)  # type: ignore[no-any-return]


def _by_way_of(folder: str, cached: str) -> str:
    """A path to the copy that starts with the module's own folder.

    It goes up to the root, and further if need be, so that it is right whether or not its reader
    follows the links in it.
    """
    drive, rest = os.path.splitdrive(cached)
    if not (os.path.isabs(folder) and os.path.isdir(folder) and folder.startswith(drive)):
        return cached
    depth = max(folder.count(os.sep), os.path.realpath(folder).count(os.sep))
    path = os.path.join(folder, *[os.pardir] * depth) + rest
    return cached if drive and len(path) >= _LONGEST_ON_WINDOWS else path


def _hash(data: bytes) -> bytes:
    """The hash of Python's own bytecode files, twice over. hashlib is slow to import."""
    return _imp.source_hash(1, data) + _imp.source_hash(2, data)


def _read(path: str) -> bytes:
    try:
        with _io.FileIO(path) as stream:  # a test may have mocked open()
            return stream.read()
    except OSError:
        return b"\0"  # no text is that, not even an empty one


def _write(path: str, data: bytes, cache: str) -> bool:
    try:
        os.makedirs(cache, 0o700, exist_ok=True)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write_atomically(path, data)
    except OSError:
        return False
    return True
