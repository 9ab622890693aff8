"""Parsing what users write to name a thing: targets, module names and refs."""

import _weakref

from lazypatch import _cpython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

MAX_LENGTH = 1000
MAX_DEPTH = 50


def hold_weakly(value: object) -> "Callable[[], object]":
    """A weak reference where the value allows one, else a strong one of the same shape."""
    try:
        return _weakref.ref(value)
    except TypeError:
        return lambda: value


class Target:
    """A dotted path, of which the first ``split`` parts name a module.

    ``split`` is None in the dotted spelling, where only importing can tell. A live target has an
    ``owner`` instead, and its path serves only to describe it.
    """

    __slots__ = ("owner", "split", "text")

    def __init__(
        self, text: str, split: "int | None", owner: "Callable[[], object] | None" = None
    ) -> None:
        self.text = text
        self.split = split
        self.owner = owner

    @property
    def path(self) -> str:
        """The spelling-independent form."""
        return self.text.replace(":", ".")

    @property
    def parts(self) -> "list[str]":
        return self.path.split(".")

    def modules(self) -> "list[str]":
        """The modules that the path does or may run through, outermost first."""
        if self.owner is not None:
            return []
        names = self.parts[: self.split or -1]
        for index in range(1, len(names)):
            names[index] = f"{names[index - 1]}.{names[index]}"
        return names


class Ref:
    """Stands for an object that is imported only when its patch applies."""

    __slots__ = ("_target",)

    def __init__(self, target: Target) -> None:
        self._target = target

    def __repr__(self) -> str:
        return f"ref({self._target.text!r})"


def is_within(name: str, package: str) -> bool:
    return name == package or name.startswith(package + ".")


def parse_target(target: object) -> Target:
    if isinstance(target, str):
        return parse_path(target, "target")
    if isinstance(target, tuple) and len(target) == 2 and isinstance(target[1], str):
        return _parse_live(*target)
    raise TypeError(
        "a target is a string such as 'pkg.mod:name' or a pair (object, 'name'), "
        f"not {type(target).__name__}"
    )


def parse_path(text: str, what: str) -> Target:
    _check_size(text, what)
    module, colon, attributes = text.partition(":")
    if not colon:
        module, _, attributes = text.rpartition(".")
    if not (_is_module_name(module) and all(map(str.isidentifier, attributes.split(".")))):
        raise ValueError(f"malformed {what} {text!r}: write 'pkg.mod:name' or 'pkg.mod:Class.name'")
    return Target(text, module.count(".") + 1 if colon else None)


def parse_module(name: object) -> Target:
    if not isinstance(name, str):
        raise TypeError(f"a module is named by a string, not {type(name).__name__}")
    _check_size(name, "module name")
    if not _is_module_name(name):
        raise ValueError(f"malformed module name {name!r}: write 'pkg.mod'")
    return Target(name, name.count(".") + 1)


def _check_size(text: str, what: str) -> None:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"{what} {text[:40]!r}... is longer than {MAX_LENGTH} characters")
    if text.count(".") + text.count(":") >= MAX_DEPTH:
        raise ValueError(f"{what} {text[:40]!r}... has more than {MAX_DEPTH} parts")


def _is_module_name(name: str) -> bool:
    # importlib also loads names that no import statement can spell, such as "0001-initial".
    name = name.replace("-", "_")
    return "" not in name.split(".") and ("_" + name.replace(".", "_")).isidentifier()


def _parse_live(owner: object, name: str) -> Target:
    if not name.isidentifier():
        raise ValueError(f"malformed attribute name {name!r}: (object, 'name') takes a single name")
    if isinstance(owner, str):
        raise TypeError(f"(object, 'name') takes a live object; for a name write '{owner}:{name}'")
    if _cpython.is_module(owner):
        text = f"{_cpython.namespace(owner).get('__name__')}:{name}"
    elif issubclass(type(owner), type):
        text = f"{owner.__module__}:{owner.__qualname__}.{name}"  # type: ignore[attr-defined]
    else:
        text = f"{type(owner).__module__}:{type(owner).__qualname__}.<instance>.{name}"
    return Target(text, None, hold_weakly(owner))
