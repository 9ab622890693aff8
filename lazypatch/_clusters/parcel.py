"""A parcel on a worker: it is unpacked into the cache, once for all workers of the machine.

A Ray worker gets here as it starts. So a parcel that is there already is opened without an import.
"""

import os

from lazypatch._errors import PatchError
from lazypatch._files import cache_folders
from lazypatch._jobs import PatchSet, decode

MANIFEST = "manifest"
MOST_BYTES = 16 << 20


class Parcel:
    """``root`` stands for ``home``, which is the folder that has the files on the driver."""

    def __init__(self, folder: str) -> None:
        """Raises OSError or ValueError unless all of it is there."""
        rows = decode(_read(os.path.join(folder, MANIFEST)).decode("utf-8", "surrogateescape"))
        if not rows:
            raise ValueError("its list of contents is damaged")
        self._rows, self.home, self.root = rows, rows[0][1], os.path.join(folder, "files")
        self.files = [name for name, _ in self._all("file")]
        if any(os.path.getsize(self._path(name)) != int(size) for name, size in self._all("file")):
            raise ValueError("one of its files is damaged")
        # On a shared disk, or in the same image, the files stay among their neighbours.
        if self.files and all(self._is_at_home(name) for name in self.files):
            self.root = self.home

    @property
    def is_unpacked(self) -> bool:
        return self.root != self.home

    @property
    def folders(self) -> "list[str]":
        return [self._path(name) for (name,) in self._all("folder")]

    @property
    def expected(self) -> "list[tuple[str, str, str, str]]":
        return [(row[0], row[1], row[2], row[3]) for row in self._all("expected")]

    @property
    def patches(self) -> "list[list[str]]":
        """The mark and the module of each that the sets have registered on the driver."""
        return self._all("patch")

    @property
    def sets(self) -> "list[PatchSet]":
        found: list[PatchSet] = []
        for kind, *values in self._rows:
            if kind in ("path", "module"):
                name = self._path(values[0]) if kind == "path" else values[0]
                found.append(
                    PatchSet(name, self._path(values[1]) if values[1] else None, values[2] or None)
                )
            elif kind == "option":
                found[-1].options[values[0]] = values[1:]
        return found

    def _all(self, kind: str) -> "list[list[str]]":
        return [row[1:] for row in self._rows if row[0] == kind]

    def _path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def _is_at_home(self, name: str) -> bool:
        try:
            return _read(os.path.join(self.home, name)) == _read(self._path(name))
        except OSError:
            return False


def name_of(data: bytes) -> str:
    from hashlib import sha256

    return sha256(data).hexdigest()[:32]


def cached(name: str) -> "Parcel | None":
    for cache in cache_folders():
        try:
            return Parcel(os.path.realpath(os.path.join(cache, "parcels", name)))
        except (OSError, ValueError):
            pass
    return None


def unpack(data: bytes, name: str) -> Parcel:
    """Another worker sees all of the folder, or nothing. Raises PatchError."""
    import shutil

    if name_of(data) != name:
        raise PatchError("the patch sets have been damaged on their way")
    problem = "there is no folder to write to"
    for cache in cache_folders():
        folder = os.path.join(cache, "parcels", name)
        draft = f"{folder}.{os.urandom(8).hex()}.tmp"
        try:
            if not cached(name):
                os.makedirs(cache, 0o700, exist_ok=True)
                _write_all(data, draft)
                if os.path.isdir(folder) and not cached(name):  # someone has deleted a part of it
                    shutil.rmtree(folder, ignore_errors=True)
                os.rename(draft, folder)
        except OSError as error:  # which is no fault if another worker has been quicker
            problem = f"{cache}: {error.strerror}; set LAZYPATCH_CACHE"
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        if parcel := cached(name):
            return parcel
    raise PatchError(f"cannot unpack the patch sets: {problem}")


def _write_all(data: bytes, folder: str) -> None:
    import io
    import zipfile

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(each.file_size for each in archive.infolist()) > 2 * MOST_BYTES:
            raise PatchError("the patch sets have over 16 MiB")
        archive.extractall(folder)  # which drops from each name what would lead out of the folder


def _read(path: str) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(2 * MOST_BYTES)
