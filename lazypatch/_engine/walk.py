"""Walking a target's path through whatever is loaded."""

import sys

from lazypatch import _cpython, _engine, _registry
from lazypatch._cpython import is_module, namespace
from lazypatch._errors import suggest
from lazypatch._hints import Any
from lazypatch._raw import ABSENT, ASLEEP, has_method, hold_weakly, is_class, is_dummy, members, mro
from lazypatch._slots import Slot, describe_owner, slot_of
from lazypatch._target import Target


class Walk:
    """Follows a path as far as it leads, importing nothing. ``status`` says how that ended:

    found
        ``owner`` has the attribute or item ``name``.
        If the target is a module, ``owner`` is that module.
    no attribute, no owner, no module
        ``owner`` lacks ``name``, which is the last part of the path, a class or object on the way,
        or a submodule.
    waiting
        The module ``module_name`` is not loaded, or is still executing.
    lazy
        ``owner`` would serve ``name`` on first use, and asking for it might import something.
    """

    status: str
    module_name = ""  # of the last module that the walk has reached, or tried to
    module: "Any" = None
    owner: "Any" = None
    name = ""
    served: object = ABSENT  # the value, where only a __getattr__ has it
    path_ids: "tuple[int, ...]" = ()  # of the classes and objects between module and attribute
    _slot: "Slot | None" = None  # once it has come to the last part
    _item: "Any" = None  # the Item, once the walk has gone into a table

    def __init__(
        self,
        target: Target,
        *,
        finished: "dict[str, object] | None" = None,
        lazy_use: "tuple[object, str, object] | None" = None,
        as_of: "int | None" = None,
    ) -> None:
        """``finished`` holds modules, by name, to take for finished whatever importlib says.

        ``lazy_use`` is a module, one of its lazy names, and the value that it has just served. With
        ``as_of``, the path runs through classes as the patches with a lower serial have left them.
        """
        self._as_of = as_of
        self._finished = finished or {}
        self._lazy_use = lazy_use
        target = _engine.followed(target)
        parts = target.parts
        if target.owner is not None:
            self.owner = target.owner()
            self.module_name = target.text.partition(":")[0]
            self.status = self._last_step(parts[-1], wake=True)
        else:
            self.status = self._follow(target, parts)
        for key in target.keys:
            if self.status == "found":
                self.status = self._item_step(key)
            elif self.status == "no attribute":
                self.status = "no owner"

    @property
    def slot(self) -> Slot:
        return self._slot or slot_of(self.owner, self.name)

    def problem(self) -> str:
        """What is missing, and the nearest name that is there."""
        if self._item is not None:
            return str(self._item.problem())
        names = [*members(self.owner)]
        if is_module(self.owner):
            names += namespace(self.owner).get("__all__") or ()
            names += _submodules(self.owner)
        else:
            for cls in mro(self.owner if is_class(self.owner) else type(self.owner)):
                names += members(cls)
        what = "submodule" if self.status == "no module" else "attribute"
        hint = suggest(self.name, names)
        if is_class(self.owner):
            from lazypatch._slots.classes import field_advice

            advice = field_advice(self.owner, self.name)
            hint = hint if advice is None else f": {advice}"
        return f"{describe_owner(self.owner)} has no {what} {self.name!r}{hint}"

    def _follow(self, target: Target, parts: "list[str]") -> str:
        modules, ends_at_module = target.modules, target.names_module
        # Start at the deepest module that is loaded. Its packages may be executing still, and there
        # is no need to wait for them.
        depth = len(modules)
        while depth > 1 and self._loaded(modules[depth - 1]) is None:
            depth -= 1
        if not self._enter(modules[depth - 1]):
            return "waiting"
        for index in range(depth, len(parts) - (not ends_at_module)):
            status = self._step(parts[index], target.split, index)
            if status != "found":
                return status
        return "found" if ends_at_module else self._last_step(parts[-1], wake=False)

    def _step(self, name: str, split: "int | None", index: int) -> str:
        """Go on by one part that is not the last: into a submodule, or else into an attribute."""
        self.name = name
        must_be_module = split is not None and index < split
        in_package = self.owner is self.module and "__path__" in namespace(self.module)
        in_package = in_package and name != "__init__"  # finders take that file for a submodule
        child = f"{self.module_name}.{name}"
        # A submodule wins over an attribute of the same name, except after the colon.
        if self.owner is self.module and (
            split is None
            or must_be_module
            or not (name in namespace(self.module) or is_dummy(self.module))
        ):
            if self._loaded(child) is not None or (in_package and self._can_import(child)):
                return "found" if self._enter(child) else "waiting"
        value = self._value(name, wake=False)
        if value is ASLEEP:
            return "lazy"
        if is_module(value):  # another name for a module, as `mpu` is in megatron.core
            real_name = str(namespace(value).get("__name__"))
            if self._loaded(real_name) is value:
                return "found" if self._enter(real_name) else "waiting"
        elif value is ABSENT or must_be_module:
            if in_package and _is_namespace_package(self.module):
                self.module_name = child  # no finder knows it, but it may yet come
                return "waiting"
            could_be_module = must_be_module or (in_package and split is None)
            return "no module" if could_be_module else "no owner"
        if self._as_of is not None:
            earlier = self._earlier(self._as_of)
            value = earlier if is_class(earlier) else value
        self.path_ids += (id(value),)
        self.owner = _unproxied(value)
        return "found"

    def _last_step(self, name: str, wake: bool) -> str:
        self.name, self._slot = name, slot_of(self.owner, name)
        value = self._last_value = self._value(name, wake)
        if value is ASLEEP:
            return "lazy"
        return "no attribute" if value is ABSENT else "found"

    def _item_step(self, key: "str | int") -> str:
        """Go on into the table that the last step has found."""
        from lazypatch._slots.items import is_table, item_of

        table = self._last_value
        if self._as_of is not None:
            earlier = self._earlier(self._as_of)
            table = earlier if is_table(earlier) else table
        item = self._item = self._slot = item_of(table, key)
        self.path_ids += (id(table),)
        self.owner, self.name, self.served = table, item.name, ABSENT
        if not is_table(table):
            return "no owner"
        self._refresh(item)
        self._last_value = item.read()
        if not item.is_known:
            return "lazy"
        return "no attribute" if self._last_value is ABSENT else "found"

    def _earlier(self, serial: int) -> object:
        from lazypatch._slots.ownership import before_patch

        return before_patch(self.slot, self.served, serial)

    def _refresh(self, slot: Slot) -> None:
        slot.refresh()

    def _value(self, name: str, wake: bool) -> object:
        """The owner's attribute, ABSENT, or ASLEEP for a lazy name that is not to be woken."""
        owner = self.owner
        self.served = ABSENT
        if self._lazy_use is not None and self._lazy_use[0] is owner and self._lazy_use[1] == name:
            self.served = self._lazy_use[2]
        elif _is_lazy(owner, name) or _cpython.is_asleep(owner):
            self.served = self._serve(name, wake)
        slot = self.slot
        value = slot.read()
        if value is ABSENT or _cpython.is_lazy_import(value):
            value = slot.inherited() if self.served is ABSENT else self.served
        if value is ABSENT and not is_module(owner):
            value = self.served = self._ask(name)
        return value

    def _serve(self, name: str, wake: bool) -> object:
        from lazypatch._engine import lazy

        if not wake:
            return lazy.peek(self.owner, self.module_name, name)
        return getattr(self.owner, name, ABSENT)

    def _ask(self, name: str) -> object:
        """What an object's ``__getattr__``, or a class's metaclass, has."""
        if is_class(self.owner) and (name.startswith("__") or name in vars(type)):
            return ABSENT  # type.__call__ is no method of the class's objects
        return getattr(self.owner, name, ABSENT)

    def _loaded(self, name: str) -> object:
        return self._finished[name] if name in self._finished else sys.modules.get(name)

    def _enter(self, name: str) -> bool:
        """Move into a module. False if the walk has to wait for it."""
        self.module_name = name
        self.owner = self.module = module = self._loaded(name)
        if name in self._finished:
            return True
        return not (
            module is None or _cpython.is_running(name, module) or _cpython.is_asleep(module)
        )

    def _can_import(self, name: str) -> bool:
        if sys.modules.get(self.module_name) is not self.module:
            # Finders cannot be asked, since they expect the package to be in sys.modules.
            return name in _registry.watchers
        if self.name not in namespace(self.module) and _is_promised(name):
            return True  # asking the finders would ask that patch's guards, and too soon
        try:
            return _cpython.find_spec(name, namespace(self.module)["__path__"]) is not None
        except ModuleNotFoundError:  # a diff has deleted it
            return False


class PassiveWalk(Walk):
    """The walk for ``verify()``. It runs no code but ours: no finder, and no ``__getattr__``."""

    def _serve(self, name: str, wake: bool) -> object:
        return ASLEEP

    def _ask(self, name: str) -> object:
        return ASLEEP if has_method(self.owner, "__getattr__") else ABSENT

    def _can_import(self, name: str) -> bool:
        return self.name not in namespace(self.module)

    def _refresh(self, slot: Slot) -> None:
        pass


def parse_live(target: object) -> Target:
    """A target that is given as ``(object, "name")``. It does not keep that object alive."""
    if not (isinstance(target, tuple) and len(target) == 2 and isinstance(target[1], str)):
        raise TypeError(
            "a target is a string such as 'pkg.mod:name' or a pair (object, 'name'), "
            f"not {type(target).__name__}"
        )
    owner, name = target
    if not name.isidentifier():
        raise ValueError(f"malformed attribute name {name!r}: (object, 'name') takes a single name")
    if isinstance(owner, str):
        raise TypeError(f"(object, 'name') takes a live object; for a name write '{owner}:{name}'")
    if is_module(owner):
        text = f"{namespace(owner).get('__name__')}:{name}"
    elif issubclass(type(owner), type):
        text = f"{owner.__module__}:{owner.__qualname__}.{name}"
    else:
        text = f"{type(owner).__module__}:{type(owner).__qualname__}.<instance>.{name}"
    return Target(text, (), None, hold_weakly(owner))


def _unproxied(value: "Any") -> object:
    """The object inside a stand-in that ``around`` made for it."""
    proxy = namespace(sys.modules.get("lazypatch._slots.proxy")).get("Proxy")
    while proxy is not None and issubclass(type(value), proxy):
        value = value.__wrapped__
    return value


def _is_namespace_package(module: object) -> bool:
    return type(namespace(module).get("__path__")).__name__.endswith("NamespacePath")


def _is_promised(name: str) -> bool:
    """Whether a patch may supply the module."""
    return any(each.effect.may_supply() for each in list(_registry.watchers.get(name, ())))


def _is_lazy(owner: object, name: str) -> bool:
    """Whether only a ``lazy import`` or a module's ``__getattr__`` can give the name."""
    names = namespace(owner)
    if name in names:
        return _cpython.is_lazy_import(names[name])
    return is_module(owner) and ("__getattr__" in names or has_method(owner, "__getattr__"))


def _submodules(package: object) -> "list[str]":
    try:
        from pkgutil import iter_modules
    except (AttributeError, ImportError):  # one of the modules that pkgutil needs is half run
        return []
    return [found.name for found in iter_modules(namespace(package).get("__path__") or [])]
