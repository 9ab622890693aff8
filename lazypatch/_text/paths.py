"""Which module each path of a diff means, and which paths are left out. Nothing is probed."""

from lazypatch._errors import Refusal
from lazypatch._hints import Iterable
from lazypatch._text.parsing import Entry

_SOURCE_FOLDERS = ("src", "lib", "Lib", "python")
_OTHER_FOLDERS = ("tests", "test", "docs", "doc", "examples", "benchmarks")
_SCRIPT_FOLDERS = ("scripts", "tools")  # inside a package, as with package=, they hold modules
_PROJECT_SCRIPTS = ("setup.py", "noxfile.py")  # at the top; a package may have a setup.py to run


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

    def place(self, entries: "list[Entry]") -> "tuple[dict[str, str], dict[str, str]]":
        """The module of each path that counts, and for each other file why it is left out."""
        tops = {"a", "b"}.union(*map(_tree_names, entries))
        modules, skipped, others = {}, {}, {}
        for entry in entries:
            names_both_trees = entry.old and entry.new and not entry.made_from
            own_tops = _tree_names(entry) if names_both_trees else tops
            for path in filter(None, [entry.made_from, entry.path]):
                in_tree, parts = self._split(path, own_tops)
                name = "/".join(in_tree)
                if why := self._reason_to_skip(entry, in_tree, parts):
                    skipped[name] = why
                elif entry.is_text and (module := _module([*self._package, *parts])):
                    modules[path] = module
                else:
                    others[name] = [*self._package, *parts]
        packages = {module.partition(".")[0] for module in modules.values()}
        for name, parts in others.items():
            if len(parts) > 1 and parts[0] in packages:
                raise Refusal(
                    f"{name} is no Python module, and only those can be changed at import; if the "
                    f"fix works without it, pass exclude=[{name!r}] to lazypatch.apply_diff()"
                )
            skipped[name] = "it is no module, and lies outside the patched packages"
        return modules, skipped

    def module_at(self, path: str) -> "str | None":
        """What a diff of git's would mean by this path. None if it would be left out."""
        in_tree, parts = self._split(path, {"a", "b"})
        return None if self._is_never_imported(in_tree, parts) else _module(parts)

    def _split(self, path: str, tops: "set[str]") -> "tuple[list[str], list[str]]":
        """The parts of the path in its project, and those that name the module."""
        written = [part for place, part in enumerate(path.split("/")) if part or not place]
        counts = [top.count("/") + 1 for top in tops if path.startswith(top + "/")]
        count = max(counts, default=0) if self._strip is None else self._strip
        in_tree = [part for part in written[count:] if part != "."]
        if not in_tree:
            raise Refusal(f"strip={self._strip} leaves nothing of the path {path!r}")
        if "" in in_tree or ".." in in_tree:
            raise Refusal(f"the path {path!r} leads out of its project; shorten it with strip=")
        is_below = self._strip is None and len(in_tree) > 1 and in_tree[0] in _SOURCE_FOLDERS
        return in_tree, in_tree[is_below:]

    def _reason_to_skip(self, entry: Entry, in_tree: "list[str]", parts: "list[str]") -> str:
        if self._globs and (self._is_excluded(in_tree) or self._is_excluded(parts)):
            return "exclude= matches it"
        if self._is_never_imported(in_tree, parts):
            return "no import runs it"
        is_mode_only = entry.kind == "change" and entry.is_text and not entry.hunks
        return "only its mode changes" if is_mode_only else ""

    def _is_never_imported(self, in_tree: "list[str]", parts: "list[str]") -> bool:
        is_support = parts[-1] == "conftest.py" or parts[0] in _PROJECT_SCRIPTS
        folders = _OTHER_FOLDERS if self._package else _OTHER_FOLDERS + _SCRIPT_FOLDERS
        is_apart = len(parts) > 1 and not {parts[0], in_tree[0]}.isdisjoint(folders)
        is_text = parts[-1].endswith((".md", ".rst", ".pyi"))
        return is_support or is_apart or is_text or "__pycache__" in parts

    def _is_excluded(self, parts: "list[str]") -> bool:
        """A glob that matches a folder matches all in it."""
        from fnmatch import fnmatchcase

        starts = ["/".join(parts[: end + 1]) for end in range(len(parts))]
        globs = [str(glob).rstrip("/") for glob in self._globs]
        return any(fnmatchcase(start, glob) for start in starts for glob in globs)


def _tree_names(entry: Entry) -> "set[str]":
    """The names of the two trees that were compared, such as a and b, if the paths have them."""
    (old, slash, old_rest), (new, _, new_rest) = entry.old.partition("/"), entry.new.partition("/")
    is_quilt = entry.has("Index: ") and (old.endswith(".orig") or not entry.old)
    is_named = slash and old != new and (old_rest == new_rest or (old, new) == ("a", "b"))
    if (old, new) == ("a", "b") and not entry.made_from:  # `git diff --no-index` has both kinds
        (left, slash, one), (right, _, other) = old_rest.partition("/"), new_rest.partition("/")
        if slash and left != right and one == other and not _is_package(left, right):
            return {f"{side}/{tree}" for side in "ab" for tree in (left, right)}
    return {old, new} - {""} if is_quilt or (is_named and not _is_package(old, new)) else set()


def _is_package(old: str, new: str) -> bool:
    """Whether the second tree is the package itself, as in `diff -ruN pkg.orig pkg`."""
    return new.isidentifier() and old.startswith(new)


def _module(parts: "list[str]") -> "str | None":
    names = [*parts[:-1], parts[-1].removesuffix(".py")]
    is_module = all(name and f"_{name}".replace("-", "_").isidentifier() for name in names)
    is_module = is_module and parts[-1].endswith(".py")
    return ".".join(names).removesuffix(".__init__") if is_module else None
