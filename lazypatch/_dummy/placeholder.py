"""A dummy module and its attributes. They get through a module's body, and never fake work.

While some module is being imported, a placeholder puts up with nearly anything::

    from triton import jit, Config      # two placeholders
    CONFIG = Config(warps=4)            # another one
    @jit
    def kernel(x): ...                  # a placeholder that refuses to be called

Once no import is under way, using any of them raises PatchError.
"""

import sys

from lazypatch import _registry, _source
from lazypatch._cpython import ModuleType, innermost_import
from lazypatch._errors import PatchError
from lazypatch._hints import Any, FrameType, Iterator


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class Absence:
    """What the modules and placeholders of one dummy share."""

    def __init__(self, explanation: str) -> None:
        self.explanation = explanation
        self._known: dict[str, Placeholder] = {}

    def placeholder(self, path: str) -> "Placeholder":
        """The same one for a path, through whichever import it is reached."""
        return self._known.setdefault(path, Placeholder(path, self))

    def __reduce__(self) -> "tuple[object, ...]":
        return Absence, (self.explanation,)


class DummyModule(ModuleType):
    """A package that has every name."""

    __slots__ = ("_lazypatch_absence",)

    def __init__(self, name: str, absence: Absence) -> None:
        super().__init__(name)
        self._lazypatch_absence = absence
        self.__path__ = []
        self.__package__ = name

    def __getattr__(self, name: str) -> object:
        if is_dunder(name):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        path = f"{self.__name__}.{name}"
        if path in _registry.watchers and sys.modules.get(self.__name__) is self:
            try:
                __import__(path)  # it has patches, so it must be a module and no placeholder
                return sys.modules[path]
            except ModuleNotFoundError:
                pass
        return self._lazypatch_absence.placeholder(path)

    def __mro_entries__(self, bases: "tuple[object, ...]") -> "tuple[type, ...]":
        """Lets a class inherit from a dummy module.

        A patch on ``"gone.Class.method"`` cannot tell that ``Class`` is no module, and makes one.
        """
        placeholder = self._lazypatch_absence.placeholder(self.__name__)
        vars(placeholder).update(item for item in vars(self).items() if not is_dunder(item[0]))
        return placeholder.__mro_entries__(bases)


class Placeholder:
    """Any name may be asked of a placeholder, so its own are mangled, to be out of the way.

    A *product* is what a placeholder returns as a decorator. It stands where real code would be, so
    unlike other placeholders it refuses to be called even during an import, except to decorate.
    """

    __slots__ = (
        "__absence",
        "__base",
        "__dict__",
        "__is_product",
        "__path",
        "__union",
        "__weakref__",
    )

    def __init__(self, path: str, absence: Absence, is_product: bool = False) -> None:
        self.__path = path
        self.__absence = absence
        self.__is_product = is_product
        self.__base: type | None = None  # the class that stands for it among a class's bases
        self.__union: tuple[Any, ...] = ()  # what it was joined with by `|`
        module, _, name = path.rpartition(".")
        vars(self).update(__name__=name, __qualname__=name, __module__=module, __doc__=None)

    def __getattr__(self, name: str) -> "Placeholder":
        if is_dunder(name):
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        if self.__is_product:
            return self.__derive("." + name)
        return self.__absence.placeholder(f"{self.__path}.{name}")

    def __call__(self, /, *args: "Any", **kwargs: object) -> "Placeholder":
        caller = sys._getframe(1)
        # In `@register(op)`, op is taken for the decorated function, and then comes the real one.
        decorates = len(args) == 1 and _is_definition(args[0])
        is_loading = innermost_import(caller) or _is_in_decorator(caller)
        if not is_loading or (self.__is_product and not decorates):
            self.__refuse_work("call")
        if not decorates:
            return self.__derive("()")
        product = Placeholder(f"{self.__path}({args[0].__name__})", self.__absence, is_product=True)
        for name in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(product, name, getattr(args[0], name))
        return product

    def __mro_entries__(self, bases: "tuple[object, ...]") -> "tuple[type, ...]":
        if self.__base is None:

            def initialise(_: object, /, *args: object, **kwargs: object) -> None:
                self.__refuse_work("make an object of")

            members = {
                **{name: value for name, value in vars(self).items() if not is_dunder(name)},
                "__module__": self.__module__,
                "__slots__": (),
                "__init__": initialise,
                "__init_subclass__": lambda _, /, **kwargs: None,
                "__class_getitem__": lambda cls, _: cls,
            }
            self.__base = type(vars(self)["__name__"], (), members)
        return (self.__base,)

    def __getitem__(self, key: object) -> "Placeholder":
        return self.__derive("[...]")

    def __or__(self, other: object) -> "Placeholder":
        joined = self.__derive("|...")
        joined.__union = (*self.__union, type(None) if other is None else other)
        return joined

    __ror__ = __or__

    def __instancecheck__(self, other: object) -> bool:
        return isinstance(other, self.__union)

    def __subclasscheck__(self, other: type) -> bool:
        return issubclass(other, self.__union)

    def __add__(self, other: object = None) -> "Placeholder":
        self.__refuse_work("compute with")
        return self.__derive("+...")

    __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __and__ = __add__
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rand__ = __neg__ = __add__

    def __setitem__(self, key: object, value: object) -> None:
        self.__refuse_work("store into")

    def __index__(self) -> int:
        raise PatchError(f"cannot make a number of {self.__path}: {self.__absence.explanation}")

    def __bool__(self) -> bool:
        return False

    def __lt__(self, other: object) -> bool:
        self.__refuse_work("compare")
        return False

    __le__ = __gt__ = __ge__ = __lt__

    def __iter__(self) -> "Iterator[object]":
        self.__refuse_work("iterate over")  # without this, __getitem__ would make an endless loop
        return iter(())

    def __enter__(self) -> "Placeholder":
        self.__refuse_work("enter")
        return self

    def __exit__(self, *exc_info: object) -> None:
        return None

    def __reduce__(self) -> "tuple[object, ...]":
        return Placeholder, (self.__path, self.__absence, self.__is_product)

    def __repr__(self) -> str:
        return f"<placeholder {self.__path}>"

    def __derive(self, suffix: str) -> "Placeholder":
        return Placeholder(self.__path + suffix, self.__absence, self.__is_product)

    def __refuse_work(self, action: str) -> None:
        """Raise, unless this is a module's body on its way through an import."""
        if self.__is_product or innermost_import(sys._getframe()) is None:
            raise PatchError(f"cannot {action} {self.__path}: {self.__absence.explanation}")


def _is_definition(value: object) -> bool:
    """Whether a call with this argument is the use of a decorator."""
    if type(value) is Placeholder:
        return bool(value._Placeholder__is_product)
    return callable(value) and all(
        hasattr(value, name) for name in ("__name__", "__qualname__", "__module__")
    )


def _is_in_decorator(frame: "FrameType") -> bool:
    from lazypatch._text import syntax

    tree = _source.tree_of(frame.f_globals)
    return any(
        node.decorator_list[0].lineno <= frame.f_lineno <= node.lineno
        and frame.f_code.co_name != node.name
        for node in (() if tree is None else syntax.descendants(tree))
        if getattr(node, "decorator_list", None)
    )
