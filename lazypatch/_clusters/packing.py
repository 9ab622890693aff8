"""Which files a job's sets need, and the parcel that has them: a zip, with a list of its contents.

Only what the code names goes. Whatever else lies beside a set stays, since it may be a secret.
"""

import ast
import io
import os
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from lazypatch import _registry
from lazypatch._clusters import marked
from lazypatch._clusters.parcel import MANIFEST, MOST_BYTES
from lazypatch._diff.folders import SERIES, diffs_in
from lazypatch._errors import PatchError
from lazypatch._jobs import PatchSet, encode, sets
from lazypatch._jobs.workers import own_patches
from lazypatch._target import Ref
from lazypatch._text import syntax

_NAMING_CALLS = ("ref", "redirect", "apply_diff", "install", "import_module", "__import__")


def pack(patch_sets: Sequence[PatchSet]) -> bytes:
    """The same sets give the same bytes. Raises PatchError."""
    try:
        needs = _Needs(patch_sets)
        sizes = {file: os.path.getsize(file) for file in sorted(needs.files)}
        if sum(sizes.values()) > MOST_BYTES:
            largest = max(sizes, key=sizes.__getitem__)
            raise ValueError(
                f"they need over 16 MiB, most of all {largest}; install that code on the nodes"
            )
        places = [*needs.folders, *(os.path.dirname(file) for file in sizes)]
        root = os.path.commonpath(places) if places else ""
        contents = {_inside(root, file): Path(file).read_bytes() for file in sizes}
    except (OSError, ValueError) as error:
        raise PatchError(f"cannot send the patch sets to the workers: {error}") from None
    rows = [["root", root], *(["file", name, str(len(data))] for name, data in contents.items())]
    rows += (["folder", _inside(root, each)] for each in needs.folders)
    rows += (["expected", *each] for each in own_patches(None))
    rows += (["patch", *each] for each in _patches(patch_sets))
    for each in patch_sets:
        name = _inside(root, each.key) if each.is_file else each.name
        folder = _inside(root, os.path.realpath(each.folder)) if each.folder else ""
        rows.append(["path" if each.is_file else "module", name, folder, each.missing or ""])
        rows += (["option", option, *values] for option, values in each.options.items())
    contents = {f"files/{name}": data for name, data in contents.items()}
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, data in {
            MANIFEST: encode(rows).encode("utf-8", "surrogateescape"),
            **contents,
        }.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def _patches(patch_sets: Sequence[PatchSet]) -> list[tuple[str, str]]:
    """Whatever has become of each since, so that the parcel stays the same."""
    loads = [sets.loaded[each.key] for each in patch_sets if each.key in sets.loaded]
    patches = marked(sets.records_of(loads))
    return sorted((mark, each.target.modules[-1]) for mark, each in patches.items())


def _inside(root: str, path: str) -> str:
    return os.path.relpath(path, root).replace(os.sep, "/")


class _Needs:
    def __init__(self, patch_sets: Sequence[PatchSet]) -> None:
        self.files: set[str] = set()
        self.folders = list(
            dict.fromkeys(os.path.realpath(e.folder) for e in patch_sets if e.folder)
        )
        loads = [sets.loaded[each.key] for each in patch_sets if each.key in sets.loaded]
        records = [e for e in list(_registry.records) if any(load.has(e) for load in loads)]
        modules = [each.name for each in patch_sets if not each.is_file]
        modules += (e.payload._target.path for e in records if isinstance(e.payload, Ref))
        # A library is the node's, even if the driver has its checkout beside the sets.
        self._libraries = {name for record in records for name in record.target.modules[:1]}
        self._libraries -= {name.partition(".")[0] for name in modules}
        self._unread: list[tuple[str, str]] = []  # each file of code, and its package
        for each in (each for each in patch_sets if each.is_file):
            self._add_path(each.key)
        for name in (*modules, *(name for load in loads for name in sorted(load.imported))):
            self._add_module(name)
        for name in (name for record in records for name in record.effect.needs()):
            (self._add_path if os.path.isabs(name) else self._add_module)(name)
        while self._unread:
            self._follow(*self._unread.pop())

    def _add_path(self, path: str, package: str = "") -> None:
        if os.path.isdir(path):
            for diff in diffs_in(path):
                above = (each / SERIES for each in Path(diff).parents if each.is_relative_to(path))
                self.files.update([os.path.normpath(diff), *(str(e) for e in above if e.is_file())])
        elif path not in self.files and os.path.isfile(path):
            self.files.add(path)
            self._unread += [(path, package)] * path.endswith(".py")

    def _add_module(self, name: str) -> None:
        """With its packages. The name may go on into the module."""
        parts = name.split(".")
        for folder in () if parts[0] in self._libraries else self.folders:
            for end in range(1, len(parts) + 1):
                path = os.path.join(folder, *parts[:end])
                self._add_path(f"{path}.py", ".".join(parts[: end - 1]))
                self._add_path(os.path.join(path, "__init__.py"), ".".join(parts[:end]))

    def _follow(self, file: str, package: str) -> None:
        try:
            tree = syntax.compile_quietly(Path(file).read_bytes(), ast.PyCF_ONLY_AST)
        except (SyntaxError, ValueError):  # a worker that imports it is going to say so
            return
        for node in ast.walk(tree):
            for name in _imported_by(node, package):
                self._add_module(name)
            # A callback registers its patches later, so their records cannot tell.
            if (
                isinstance(node, ast.Call)
                and syntax.dotted(node.func).rpartition(".")[2] in _NAMING_CALLS
            ):
                for text in (
                    e.value
                    for e in node.args
                    if isinstance(e, ast.Constant) and isinstance(e.value, str)
                ):
                    path = os.path.normpath(os.path.join(os.path.dirname(file), text))
                    if text.endswith((".py", ".patch", ".diff")) or syntax.dotted(
                        node.func
                    ).endswith("apply_diff"):
                        self._add_path(path)
                    elif all(part.isidentifier() for part in text.partition(":")[0].split(".")):
                        self._add_module(text.partition(":")[0])


def _imported_by(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif isinstance(node, ast.ImportFrom) and (package or not node.level):
        above = package.rsplit(".", node.level - 1)[0] if node.level else ""
        home = ".".join(filter(None, [above, node.module]))
        yield from (f"{home}.{each.name}" for each in node.names)
