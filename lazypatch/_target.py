"""Parsing what users write to name a thing: targets, module names and refs."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_LENGTH = 1000
MAX_DEPTH = 50

_last_modules: "tuple[str, ...]" = ()  # neighbouring patches on one module share its tuple


class Target:
    """What a patch is for. Nothing changes it once it is made.

    ============  ====================  ===========================  =========================
    ``text``      ``"a.b:C.f"``         ``"a.b.C.f"``                made up, for ``(C, "f")``
    ``modules``   ``("a", "a.b")``      ``("a", "a.b", "a.b.C")``    ``()``
    ``split``     2                     None                         None
    ``owner``     None                  None                         a weak reference to ``C``
    ============  ====================  ===========================  =========================

    ``split`` is how many parts name a module. In the dotted spelling only importing can tell, so
    there ``modules`` holds all that may be one. ``path`` is the text with dots alone.

    An item such as ``a.b:TABLE["k"]`` has ``keys``. Its ``parts`` end at the table, and its
    ``path`` spells each key in one way. The last of a pattern's ``modules`` is ``"a.*"``.
    """

    __slots__ = ("keys", "modules", "owner", "path", "split", "text")

    def __init__(
        self,
        text: str,
        modules: "tuple[str, ...]",
        split: "int | None",
        owner: "Callable[[], object] | None" = None,
    ) -> None:
        self.text = text
        self.path = text.replace(":", ".")
        self.modules = modules
        self.split = split
        self.owner = owner
        self.keys: tuple[str | int, ...] = ()

    @property
    def is_file(self) -> bool:
        """Whether it is the whole text of a module, as ``"a.b:"`` is."""
        return self.text.endswith(":")

    @property
    def names_module(self) -> bool:
        """Whether it ends at a module, or at its file, and not at something inside."""
        return self.modules[-1:] == (self.path,)

    @property
    def parts(self) -> "list[str]":
        return self.path.partition("[")[0].split(".")

    def moved(self, package: str, to: str) -> "Target":
        """The same target below another name. ``package`` is one of its modules."""
        below = self.modules[self.modules.index(package) + 1 :]
        modules = (*_modules_down_to(to), *(to + name.removeprefix(package) for name in below))
        text = to + self.text.removeprefix(package)
        target = Target(text, modules, self.split and len(modules))
        target.path, target.keys = to + self.path.removeprefix(package), self.keys
        return target


class Ref:
    """Stands for an object that is imported only when its patch applies."""

    __module__ = "lazypatch"
    __slots__ = ("_target",)

    def __init__(self, target: Target) -> None:
        self._target = target

    def __repr__(self) -> str:
        return f"ref({self._target.text!r})"


def is_within(name: str, package: str) -> bool:
    """Whether the dotted name is that package, or lies below it."""
    return name == package or name.startswith(package + ".")


def parse_path(text: str, what: str) -> Target:
    """``what`` is "target" or "ref", for the error."""
    global _last_modules
    if len(text) > MAX_DEPTH:  # a shorter text is within both limits
        _check_size(text, what)
    module, colon, attributes = text.partition(":")
    if not colon:
        module, _, attributes = text.rpartition(".")
    modules = _last_modules
    if not modules or modules[-1] != module:
        modules = _last_modules = _modules_down_to(module)
    if not modules or not (
        attributes.isidentifier() or all(map(str.isidentifier, attributes.split(".")))
    ):
        if "[" in text[1:] and "*" not in text.partition("[")[0]:
            return _parse_item(text, what)
        raise _malformed(what, text, "'pkg.mod:name' or 'pkg.mod:Class.name'")
    return Target(text, modules, len(modules) if colon else None)


def _parse_item(text: str, what: str) -> Target:
    import _ast

    table, _, rest = text.partition("[")
    keys: list[str | int] = []
    try:
        target = parse_path(table, what)
        tree: Any = compile("_[" + rest, "<target>", "eval", _ast.PyCF_ONLY_AST)
        node = tree.body
        while isinstance(node, _ast.Subscript):
            key: Any = node.slice
            is_negative = isinstance(getattr(key, "op", None), _ast.USub)
            keys.insert(0, -key.operand.value if is_negative else key.value)
            node = node.value
        is_whole = (
            isinstance(node, _ast.Name) and tree.body.end_col_offset == len(rest.encode()) + 2
        )
        is_sound = is_whole and all(type(key) in (str, int) for key in keys)
    except (AttributeError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        is_sound = False
    if not is_sound:
        form = """'pkg.mod:name', or 'pkg.mod:TABLE["key"]' with a string or an integer"""
        raise ValueError(f"malformed {what} {text!r}: write {form}")
    target.text, target.keys = text, tuple(keys)
    target.path += "".join(f"[{key!r}]" for key in keys)
    return target


def parse_module(name: object) -> Target:
    if not isinstance(name, str):
        raise TypeError(f"a module is named by a string, not {type(name).__name__}")
    _check_size(name, "module name")
    modules = _modules_down_to(name)
    if not modules:
        raise _malformed("module name", name, "'pkg.mod'")
    return Target(name, modules, len(modules))


def parse_pattern(text: str) -> Target:
    _check_size(text, "pattern")
    parts = text.split(".")
    package = _modules_down_to(text.partition(".*")[0])
    if not package or not all(part in ("*", "**") or _modules_down_to(part) for part in parts):
        raise ValueError(
            f"malformed pattern {text!r}: start with a package's name, and write * for one whole "
            "part or ** for several, as in 'pkg.*.models' or 'pkg.**'"
        )
    return Target(text, (*package, package[-1] + ".*"), None)


def parse_file(text: str) -> Target:
    _check_size(text, "target")
    if not _modules_down_to(text[:-1]):
        raise _malformed("target", text, "'pkg.mod:name', or 'pkg.mod:' for a whole file")
    target = parse_module(text[:-1])
    target.text = text
    return target


def _malformed(what: str, text: str, form: str) -> ValueError:
    hint = "; * works only in on_import(), whose callback can patch each module that matches"
    return ValueError(f"malformed {what} {text!r}: write {form}" + hint * ("*" in text))


def _check_size(text: str, what: str) -> None:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"{what} {text[:40]!r}... is longer than {MAX_LENGTH} characters")
    if text.count(".") + text.count(":") >= MAX_DEPTH:
        raise ValueError(f"{what} {text[:40]!r}... has more than {MAX_DEPTH} parts")


def _modules_down_to(name: str) -> "tuple[str, ...]":
    """``("a", "a.b")`` for ``"a.b"``. Empty if the name is malformed."""
    package, dot, last = name.rpartition(".")
    # importlib also loads names that no import statement can spell, such as "0001-initial".
    if not (last and ("_" + last.replace("-", "_")).isidentifier()):
        return ()
    above = _modules_down_to(package) if dot else ()
    return (*above, name) if above or not dot else ()
