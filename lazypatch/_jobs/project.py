"""The project's patch sets: those of the nearest ``pyproject.toml`` with ``[tool.lazypatch]``."""

import os
import sys

from lazypatch._hints import Any
from lazypatch._jobs.names import patch_error

MAX_PYPROJECT_BYTES = 1 << 20


def nearest(folder: "str | None") -> "tuple[str, list[Any]]":
    """The file, and the names or tables of its sets. Both are empty if there is none.

    A set runs code. So a file in a folder above counts only if it is this user's or root's: anyone
    can put one into /tmp.
    """
    start = folder
    while folder is not None:
        path = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(path) and folder != start and _is_foreign(path):
            _mention_foreign(path)
        elif os.path.isfile(path) and (names := read_pyproject(path)) is not None:
            return path, names
        folder = None if os.path.dirname(folder) == folder else os.path.dirname(folder)
    return "", []


def _is_foreign(path: str) -> bool:
    """A link counts as its maker's, and also as the owner's of the file that it leads to."""
    owners = {os.lstat(path).st_uid, os.stat(path).st_uid}
    return hasattr(os, "geteuid") and not owners <= {0, os.geteuid()}


def _mention_foreign(path: str) -> None:
    """The user may have counted on it, as in a container that runs as another user."""
    if os.access(path, os.R_OK):
        with open(path, "rb") as stream:
            if b"[tool.lazypatch]" in stream.read(MAX_PYPROJECT_BYTES):
                sys.stderr.write(
                    f"lazypatch: {path} belongs to another user, so its patch sets are not loaded; "
                    "run in its folder, or name them with -p\n"
                )


def read_pyproject(path: str) -> "list[Any] | None":
    """The names or tables of the sets. None if the file has no ``[tool.lazypatch]``."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_PYPROJECT_BYTES + 1)
    except OSError as error:
        raise patch_error(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_PYPROJECT_BYTES:
        raise patch_error(f"{path} is larger than 1 MiB; name the patch sets with -p")
    # Only a file with the word "lazypatch" is parsed. NULs are dropped for this test, so that a
    # file in UTF-16 gets an error instead of being passed over.
    if b"lazypatch" not in data.replace(b"\0", b""):
        return None
    tools = _parse(data, path).get("tool")
    table = tools.get("lazypatch") if isinstance(tools, dict) else None
    if table is None:
        return None
    if not isinstance(table, dict):
        raise patch_error(f"{path}: tool.lazypatch must be a table, written [tool.lazypatch]")
    for key in table:
        if key != "patches":
            raise patch_error(
                f"{path}: unknown key {key!r} under [tool.lazypatch]; the only key is 'patches'"
            )
    names = table.get("patches", [])
    if not isinstance(names, list) or not all(isinstance(name, (str, dict)) for name in names):
        example = names if isinstance(names, str) else "patches.py"
        raise patch_error(
            f"{path}: patches under [tool.lazypatch] must be a list of strings or tables, "
            f'as in patches = ["{example}"]'
        )
    paths = [os.path.normpath(str(e.get("path") if isinstance(e, dict) else e)) for e in names]
    for name, each in zip(names, paths, strict=True):
        is_in_folder = any(each.startswith(other + os.sep) for other in paths)
        is_diff = not each.endswith(".py")
        if isinstance(name, dict) and (paths.count(each) > 1 or (is_in_folder and is_diff)):
            advice = "; to give it options of its own, move it out of that folder" * is_in_folder
            raise patch_error(f"{path} names {each} twice, and a diff applies only once{advice}")
    return names


def _parse(data: bytes, path: str) -> "dict[str, object]":
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        if b"\0" in data:
            raise patch_error(f"{path} holds NUL bytes, as UTF-16 does; save it as UTF-8")
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise patch_error(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise patch_error(f"{path} is not valid TOML: {error}") from None
