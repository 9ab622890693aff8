"""Other programs and the terminal, where Windows differs."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

_IS_WINDOWS = os.name == "nt"


def words_of(command: str) -> list[str]:
    """Raises ValueError. On Windows a backslash is a part of a path, and a path has spaces."""
    if not _IS_WINDOWS:
        return shlex.split(command)
    if os.path.isfile(command):
        return [command]
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    return list(words)


def spelled(words: Sequence[str]) -> str:
    """As the user would type them."""
    return subprocess.list2cmdline(words) if _IS_WINDOWS else shlex.join(words)


def start(words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Find the program as a shell would. Raises OSError or ValueError.

    Windows itself would first look beside the running Python, which in a venv is the base one, and
    would find no ``code.cmd``. It gives a batch file's arguments to cmd.exe, which reads them anew.
    """
    if not _IS_WINDOWS:
        return subprocess.Popen(words, **options)
    if (program := shutil.which(words[0])) is None:
        raise FileNotFoundError(2, "there is no such program")
    if not program.lower().endswith((".bat", ".cmd")):
        return subprocess.Popen([program, *words[1:]], **options)
    for word in (program, *words[1:]):
        if re.search(r'["\r\n]|%.+%', word):
            raise ValueError(f"a batch file cannot be given {word!r} as it is")
    quoted = (e if re.fullmatch(r"[\w\\/:.+@-]+", e) else f'"{e}"' for e in (program, *words[1:]))
    shell = os.environ.get("COMSPEC", "cmd.exe")
    return subprocess.Popen(f'"{shell}" /d /v:off /s /c "{" ".join(quoted)}"', **options)


def exit_code(status: int) -> int:
    """``sys.exit`` takes a signed number, and Windows gives a crash one of 32 bits."""
    return status - (1 << 32) if status >= 1 << 31 else status


def takes_colours(descriptor: int) -> bool:
    """A console of Windows prints the codes as text, until it is told not to."""
    if sys.platform == "win32" and os.isatty(descriptor):
        import ctypes
        import msvcrt

        handle, mode = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor)), ctypes.c_ulong()
        kernel, takes_codes = ctypes.windll.kernel32, 4
        is_console = kernel.GetConsoleMode(handle, ctypes.byref(mode))
        return bool(is_console and kernel.SetConsoleMode(handle, mode.value | takes_codes))
    return os.isatty(descriptor)
