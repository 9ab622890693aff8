"""Which module each path of a diff means, and which paths are left out.

A path has some folders in front of its module's name, and only what is installed shows how many::

    b/libs/core/langchain_core/tools.py     langchain_core.tools, if langchain_core can be found

So the module is the longest tail of the path that lies in a package that can be found. Nothing is
imported for that. If there is no such tail, the package may yet be put on the path, and the name
is what the usual layouts give.
"""

import os
import sys

from lazypatch import _cpython
from lazypatch._errors import Refusal
from lazypatch._hints import Iterable, ModuleSpec, TypeAlias
from lazypatch._source import upstream_spec
from lazypatch._text.parsing import Entry

Parts: TypeAlias = "list[str]"  # of a path

_SOURCE_FOLDERS = ("src", "lib", "Lib", "python")
_TESTS = ("tests", "_tests")
_TESTS_OR_TOOLS = ("test", "testing")  # django.test and numpy.testing are no tests
_DOCS = ("docs", "doc")
_SCRIPTS = ("scripts", "tools")
_EXAMPLES = ("examples", "benchmarks")
_APART = (*_TESTS, *_TESTS_OR_TOOLS, *_DOCS, *_SCRIPTS, *_EXAMPLES)
_PROJECT_SCRIPTS = ("setup.py", "noxfile.py")  # at the top; a package may have a setup.py to run
_NOT_RUN = "no import runs it"


class Layout:
    """The options of ``apply_diff()`` that say how its paths are to be read."""

    def __init__(
        self,
        strip: "int | None" = None,
        package: "Iterable[str]" = (),
        exclude: "str | Iterable[str]" = (),
    ) -> None:
        if strip is not None and type(strip) is not int:
            raise TypeError(f"strip= takes a whole number, not {strip!r}")
        if strip is not None and strip < 0:
            raise ValueError(f"strip= is at least 0, not {strip}")
        is_several = hasattr(exclude, "__iter__") and not isinstance(exclude, str)
        self._globs = list(exclude) if is_several else [exclude]
        if not all(isinstance(glob, str) for glob in self._globs):
            raise TypeError(f"exclude= takes a glob such as '*.cu', or several, not {exclude!r}")
        self._strip = strip
        self._package = list(package)  # the parts of its name
        self._specs: dict[str, ModuleSpec | None] = {}

    def place(self, entries: "list[Entry]") -> "tuple[dict[str, str], dict[str, str]]":
        """The module of each path that counts, and for each other file why it is left out."""
        tops = {"a", "b"}.union(*map(_tree_names, entries))
        paths = []
        for entry in entries:
            own_tops = _tree_names(entry) if entry.kind == "change" and entry.old else tops
            for path in filter(None, [entry.made_from, entry.path]):
                in_tree = self._in_tree(path, own_tops)
                if entry.kind == "change" and entry.old and entry.new:
                    in_tree = self._original(in_tree, self._in_tree(entry.old, own_tops))
                paths.append((entry, path, in_tree, self._installed_tail(in_tree)))
        roots = {tuple(in_tree[: -len(tail)]) for _, _, in_tree, tail in paths if tail}
        modules, skipped, others = {}, {}, []
        for entry, path, in_tree, tail in paths:
            name, parts = "/".join(in_tree), tail or self._usual_tail(in_tree, roots)
            why = self._reason_to_skip(entry, in_tree, parts)
            if not why and not tail and _is_beside_source(in_tree, roots) and _module(parts):
                why = "it lies beside src/, and is not installed"
            if why:
                skipped[name] = why
            elif "" in parts or ".." in parts:
                raise Refusal(f"the path {path!r} leads out of its project; shorten it with strip=")
            elif entry.is_text and (module := _module([*self._package, *parts])):
                modules[path] = module
            else:
                others.append((entry, name, [*self._package, *parts]))
        packages = {module.partition(".")[0] for module in modules.values()}
        for entry, name, parts in others:
            skipped[name] = self._excuse(entry, name, parts, packages)
        return modules, skipped

    def module_at(self, path: str) -> "str | None":
        """What a diff of git's would mean by this path. None if it would be left out."""
        in_tree = self._in_tree(path, {"a", "b"})
        parts = self._installed_tail(in_tree) or self._usual_tail(in_tree, set())
        return None if self._is_never_imported(parts) else _module([*self._package, *parts])

    def path_of(self, module: str) -> str:
        """The end of the module's path in a diff, without ``.py``."""
        return "/".join(module.split(".")[len(self._package) :])

    def _in_tree(self, path: str, tops: "set[str]") -> Parts:
        """The path in its project. An absolute one starts with an empty part."""
        written = [part for place, part in enumerate(path.split("/")) if part or not place]
        counts = [top.count("/") + 1 for top in tops if path.startswith(top + "/")]
        count = max(counts, default=0) if self._strip is None else self._strip
        in_tree = [part for part in written[count:] if part != "."]
        if not any(in_tree):
            cause = "there is" if self._strip is None else f"strip={self._strip} leaves"
            raise Refusal(f"{cause} nothing of the path {path[:200]!r}")
        return in_tree

    def _original(self, new: Parts, old: Parts) -> Parts:
        """Which of the two sides is no mere copy, as in ``diff -u pkg/m.py my_m.py``."""
        if new == old:
            return new

        def rank(parts: Parts) -> "tuple[bool, bool, int]":
            tail = self._installed_tail(parts) or []
            top = self._find(tail[0]) if len(tail) > 1 else None
            is_placed = bool(top and top.loader) or any(e.endswith("-packages") for e in parts)
            return bool(tail and self._file_of(tail)), is_placed, -len(parts[-1])

        # Both may have an ending such as .orig or .new.
        sides = [
            [*e[:-1], "".join(e[-1].partition(".py")[:2])] for e in (new, old) if ".py" in e[-1]
        ]
        best = max(sides, key=rank) if sides and (old[-1] != new[-1] or _module(new[-1:])) else new
        return best if rank(best)[0] else new

    def _installed_tail(self, in_tree: Parts) -> "Parts | None":
        if self._strip is not None or self._package:
            return None
        through_folder = None  # a tail whose top is a mere folder, which Python also imports
        first = max((n + 1 for n, e in enumerate(in_tree) if e.endswith("-packages")), default=0)
        in_tree = in_tree[max(first - 1, 0) :]
        for start, top in enumerate(in_tree[:64]):
            tail, spec = in_tree[start:], self._find(top.removesuffix(".py"))
            # Any folder may have a utils.py or a json/, so those count only at a project's top.
            if start and (len(tail) == 1 or top in sys.stdlib_module_names):
                spec = spec if _holds_modules(in_tree[start - 1]) else None
            # Below tools/, say, only a project of its own has modules. Else it is just a folder.
            if apart := [place for place in range(start) if in_tree[place] in _APART]:
                is_project = start > apart[-1] + 1 and in_tree[apart[-1]] in (*_SCRIPTS, *_EXAMPLES)
                spec = spec if is_project and self._file_of(tail) else None
            if top in _APART and not (spec and self._file_of(tail)):
                continue
            if spec is None or (len(tail) > 1) == (spec.submodule_search_locations is None):
                continue
            if spec.loader is not None:
                return self._choose(through_folder, tail)
            if self._file_of(tail) or self._lies_in_package(tail):
                through_folder = self._choose(through_folder, tail)
        return through_folder

    def _choose(self, longer: "Parts | None", shorter: Parts) -> Parts:
        """``longer`` starts at a namespace package, or at a folder of a checkout, as src/ is."""
        if longer is None or longer[-len(shorter) - 1] in _SOURCE_FOLDERS:
            return shorter
        one, other = self._file_of(longer), self._file_of(shorter)
        if one and other and not _cpython.is_same_file(one, other):
            raise Refusal(f"{'/'.join(longer)} may mean {one} or {other}; say which with strip=")
        top = self._find(shorter[0].removesuffix(".py"))
        same_top = self._find(".".join(longer[: 1 - len(shorter) or None]).removesuffix(".py"))
        is_one = top and same_top and top.origin and top.origin == same_top.origin
        return shorter if other or is_one else longer

    def _usual_tail(self, in_tree: Parts, roots: "set[tuple[str, ...]]") -> Parts:
        """``roots`` are the folders in front of the diff's installed modules."""
        if self._strip is not None:
            return in_tree
        folders, start = in_tree[:-1], 0
        for place, folder in enumerate(folders):
            is_tree = "." in folder.strip(".") and folder[0] != "." and not place  # name-1.0
            if is_tree or folder.endswith("-packages"):
                start = place + 1
        for root in roots:
            project = root[:-1] if root and root[-1] in _SOURCE_FOLDERS else root
            if tuple(folders[: len(project)]) == project:
                start = max(start, len(project))
        return in_tree[start + (start < len(folders) and folders[start] in _SOURCE_FOLDERS) :]

    def _reason_to_skip(self, entry: Entry, in_tree: Parts, parts: Parts) -> str:
        if self._globs and (self._is_excluded(in_tree) or self._is_excluded(parts)):
            return "exclude= matches it"
        if self._is_never_imported(parts):
            return _NOT_RUN
        is_mode_only = entry.kind == "change" and entry.is_text and not entry.hunks
        return "only its mode changes" if is_mode_only else ""

    def _is_never_imported(self, parts: Parts) -> bool:
        *folders, name = parts
        has_test_name = name.startswith("test_") or name.endswith("_test.py")
        tests = (*_TESTS, *_TESTS_OR_TOOLS * has_test_name, "__pycache__")
        if name == "conftest.py" or name.endswith((".md", ".rst", ".pyi")):
            return True
        if not folders:
            return name in _PROJECT_SCRIPTS
        if not set(folders).isdisjoint(tests) or folders[0] in (*_DOCS, "test"):
            return True
        if self._package and folders[0] in (*_SCRIPTS, "testing"):
            return False
        return folders[0] in _APART and not self._file_of([*self._package, *parts])

    def _is_excluded(self, parts: Parts) -> bool:
        """A glob that matches a folder matches all in it."""
        from fnmatch import fnmatchcase

        starts = ["/".join(parts[: end + 1]) for end in range(len(parts))]
        globs = [str(glob).rstrip("/") for glob in self._globs]
        return any(fnmatchcase(start, glob) for start in starts for glob in globs)

    def _excuse(self, entry: Entry, name: str, parts: Parts, packages: "set[str]") -> str:
        """Why a file that is no module can be left out. Raises Refusal if it may be needed."""
        spec = self._find(parts[0]) if len(parts) > 1 else None
        folders = spec.submodule_search_locations or () if spec and spec.loader else ()
        is_installed = any(os.path.exists(os.path.join(each, *parts[1:])) for each in folders)
        is_needed = is_installed or (len(parts) > 1 and parts[0] in packages)
        if entry.kind == "mention":
            if name.endswith(".py") or (is_needed and "." not in parts[-1]):
                problem = f"line {entry.lines.start} names {name} and leaves out its text"
                raise Refusal(f"{problem}; use diff -ruN")
            return "the diff names it and leaves out its text"
        if is_needed:
            raise Refusal(
                f"{name} (line {entry.lines.start}) is no Python module, and only those can be "
                f"changed at import; if the fix works without it, give exclude=[{name!r}] to "
                "lazypatch.apply_diff(), or in pyproject.toml"
            )
        return "it is no module, and lies outside the patched packages"

    def _lies_in_package(self, tail: Parts) -> bool:
        specs = (self._find(".".join(tail[:end])) for end in range(2, len(tail)))
        return any(spec and spec.loader for spec in specs)

    def _file_of(self, parts: Parts) -> "str | None":
        spec = self._find(_module(parts) or "")
        return spec.origin if spec else None

    def _find(self, name: str) -> "ModuleSpec | None":
        if name not in self._specs:
            is_name = all(map(str.isidentifier, name.split(".")))
            self._specs[name] = upstream_spec(name) if is_name else None
        return self._specs[name]


def _is_beside_source(in_tree: Parts, roots: "set[tuple[str, ...]]") -> bool:
    """A project that keeps its packages in src/ installs nothing else, such as a test server."""
    projects = [list(root[:-1]) for root in roots if root[-1:] == ("src",)]
    is_inside = any(in_tree[: len(each)] == each for each in projects)
    return is_inside and set(in_tree).isdisjoint(_SOURCE_FOLDERS)


def _holds_modules(folder: str) -> bool:
    """As src, site-packages, python3.12 and six-1.16 do."""
    return folder in _SOURCE_FOLDERS or not (folder.isidentifier() or folder[:1] in ".")


def _tree_names(entry: Entry) -> "set[str]":
    """The names of the two trees that were compared, such as a and b, if the paths have them."""
    (old, slash, old_rest), (new, _, new_rest) = entry.old.partition("/"), entry.new.partition("/")
    is_quilt = entry.has_index_line and slash and old.endswith(".orig")
    is_prefix = len(old) == len(new) == 1  # git's a and b, or its mnemonic ones
    is_named = slash and old != new and (old_rest == new_rest or is_prefix)
    if (old, new) == ("a", "b") and not entry.made_from:  # `git diff --no-index` has both kinds
        (left, slash, one), (right, _, other) = old_rest.partition("/"), new_rest.partition("/")
        if slash and left != right and one == other and not _is_package(left, right):
            return {f"{side}/{tree}" for side in "ab" for tree in (left, right)}
    return {old, new} - {""} if is_quilt or (is_named and not _is_package(old, new)) else set()


def _is_package(old: str, new: str) -> bool:
    """Whether the second tree may be the package itself, as in `diff -ruN pkg.orig pkg`."""
    return new.isidentifier() and old.startswith(new)


def _module(parts: Parts) -> "str | None":
    names = [*parts[:-1], parts[-1].removesuffix(".py")]
    is_module = all(name and f"_{name}".replace("-", "_").isidentifier() for name in names)
    is_module = is_module and parts[-1].endswith(".py")
    return ".".join(names).removesuffix(".__init__") if is_module else None
