"""Compiling an edited text, which is also written to the user's cache folder.

Before Python 3.13 an uncaught traceback quotes its lines from the disk, and so do debuggers. So the
code names the cached text as its file. Its folder is named by the hash of the text, and also holds
the bytecode. Nothing that is read from there is trusted without a check, and all of it can be
deleted at any time.
"""

import _imp
import marshal
import os
import sys
from _frozen_importlib_external import MAGIC_NUMBER

from lazypatch._cpython import rename_file
from lazypatch._files import cache_folder, write_atomically
from lazypatch._hints import CodeType


def compile_cached(module: str, file: str, text: bytes) -> "CodeType":
    """``file`` is the module's own. Without a cache, the code names a file that does not exist."""
    parts = module.split(".") + ["__init__"] * (os.path.basename(file) == "__init__.py")
    folder = cache_folder()
    cached = os.path.join(folder, _hash(text).hex(), *parts) + ".py"
    compiled = f"{cached}.{sys.implementation.cache_tag}-{sys.flags.optimize}.bin"
    key = MAGIC_NUMBER + os.fsencode(cached)
    stored = _read(compiled) if folder else b""
    is_sound = stored[:16] == _hash(key + stored[16:])
    code: CodeType
    if is_sound:
        code = marshal.loads(stored[16:])
    else:
        code = compile(text, cached if folder else file, "exec", dont_inherit=True)
    if not folder or not (_read(cached) == text or _write(cached, text, folder)):
        rename_file(code, f"{file} (edited)")
    elif not is_sound:
        data = marshal.dumps(code)
        _write(compiled, _hash(key + data) + data, folder)
    return code


def _hash(data: bytes) -> bytes:
    """The hash of Python's own bytecode files, twice over. hashlib is slow to import."""
    return _imp.source_hash(1, data) + _imp.source_hash(2, data)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as stream:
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
