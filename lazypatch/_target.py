"""Parsing what users write to name a thing: targets, module names and refs."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MAX_LENGTH = 1000
MAX_DEPTH = 50
_MAX_REMEMBERED = 32

# The results of _modules_down_to(). Neighbouring patches on one module share its tuple.
_known: "dict[str, tuple[str, ...]]" = {}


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
    """

    __slots__ = ("modules", "owner", "path", "split", "text")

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

    @property
    def is_file(self) -> bool:
        """Whether it is the whole text of a module, as ``"a.b:"`` is."""
        return self.text.endswith(":")

    @property
    def parts(self) -> "list[str]":
        return self.path.split(".")


class Ref:
    """Stands for an object that is imported only when its patch applies."""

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
    if len(text) > MAX_DEPTH:  # a shorter text is within both limits
        _check_size(text, what)
    module, colon, attributes = text.partition(":")
    if not colon:
        module, _, attributes = text.rpartition(".")
    modules = _known.get(module) or _modules_down_to(module)
    if not modules or not (
        attributes.isidentifier() or all(map(str.isidentifier, attributes.split(".")))
    ):
        raise ValueError(f"malformed {what} {text!r}: write 'pkg.mod:name' or 'pkg.mod:Class.name'")
    return Target(text, modules, len(modules) if colon else None)


def parse_module(name: object) -> Target:
    if not isinstance(name, str):
        raise TypeError(f"a module is named by a string, not {type(name).__name__}")
    _check_size(name, "module name")
    modules = _modules_down_to(name)
    if not modules:
        raise ValueError(f"malformed module name {name!r}: write 'pkg.mod'")
    return Target(name, modules, len(modules))


def parse_file(text: str) -> Target:
    _check_size(text, "target")
    if not _modules_down_to(text[:-1]):
        raise ValueError(f"malformed target {text!r}: write 'pkg.mod:name', or 'pkg.mod:' for all")
    target = parse_module(text[:-1])
    target.text = text
    return target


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
    above = (_known.get(package) or _modules_down_to(package)) if dot else ()
    if dot and not above:
        return ()
    if len(_known) >= _MAX_REMEMBERED:
        _known.clear()
    modules = _known[name] = (*above, name)
    return modules
