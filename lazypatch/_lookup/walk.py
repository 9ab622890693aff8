"""Walking a target's path through whatever is loaded."""

import sys

from lazypatch import _cpython, _registry, _watching
from lazypatch._cpython import is_module, namespace
from lazypatch._errors import suggest
from lazypatch._layers.ownership import before_patch
from lazypatch._lookup import lazy
from lazypatch._slot import ABSENT, Slot, class_attribute, describe_owner, is_class, members, mro
from lazypatch._target import Target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    from lazypatch._layers.items import Item

    Status = Literal["found", "no attribute", "no owner", "no module", "waiting", "lazy"]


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

    status: "Status"
    module_name = ""  # of the last module that the walk has reached, or tried to
    module: "Any" = None
    owner: "Any" = None
    name = ""
    served: object = ABSENT  # the value, where only a __getattr__ has it
    path_ids: "tuple[int, ...]" = ()  # of the classes and objects between module and attribute
    _item: "Item | None" = None  # the slot, once the walk has gone into a table

    def __init__(
        self,
        target: Target,
        *,
        ends_at_module: bool = False,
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
        target = _watching.followed(target)
        parts = target.parts
        if target.owner is not None:
            self.owner = target.owner()
            self.module_name = target.text.partition(":")[0]
            self.status = self._last_step(parts[-1], wake=True)
        else:
            self.status = self._follow(target, parts, ends_at_module)
        for key in target.keys:
            if self.status == "found":
                self.status = self._item_step(key)
            elif self.status == "no attribute":
                self.status = "no owner"

    @property
    def slot(self) -> Slot:
        return self._item or Slot(self.owner, self.name)

    def problem(self) -> str:
        """What is missing, and the nearest name that is there."""
        if self._item is not None:
            return self._item.problem()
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
            from lazypatch._lookup import fields

            advice = fields.advice(self.owner, self.name)
            hint = hint if advice is None else f": {advice}"
        return f"{describe_owner(self.owner)} has no {what} {self.name!r}{hint}"

    def _follow(self, target: Target, parts: "list[str]", ends_at_module: bool) -> "Status":
        modules = target.modules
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

    def _step(self, name: str, split: "int | None", index: int) -> "Status":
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
            or not (name in namespace(self.module) or lazy.is_dummy(self.module))
        ):
            if self._loaded(child) is not None or (in_package and self._can_import(child)):
                return "found" if self._enter(child) else "waiting"
        value = self._value(name, wake=False)
        if value is lazy.ASLEEP:
            return "lazy"
        if is_module(value):  # another name for a module, as `mpu` is in megatron.core
            real_name = str(namespace(value).get("__name__"))
            if self._loaded(real_name) is value:
                return "found" if self._enter(real_name) else "waiting"
        elif value is ABSENT or must_be_module:
            if in_package and (_is_namespace_package(self.module) or _has_scoped_dummy(child)):
                self.module_name = child  # no finder knows it, but it may yet come
                return "waiting"
            could_be_module = must_be_module or (in_package and split is None)
            return "no module" if could_be_module else "no owner"
        if self._as_of is not None:
            earlier = before_patch(self.slot, self.served, self._as_of)
            value = earlier if is_class(earlier) else value
        self.path_ids += (id(value),)
        self.owner = _unproxied(value)
        return "found"

    def _last_step(self, name: str, wake: bool) -> "Status":
        self.name = name
        value = self._last_value = self._value(name, wake)
        if value is lazy.ASLEEP:
            return "lazy"
        return "no attribute" if value is ABSENT else "found"

    def _item_step(self, key: "str | int") -> "Status":
        """Go on into the table that the last step has found."""
        from lazypatch._layers.items import is_table, item_of

        table = self._last_value
        if self._as_of is not None:
            earlier = before_patch(self.slot, self.served, self._as_of)
            table = earlier if is_table(earlier) else table
        item = self._item = item_of(table, key)
        self.path_ids += (id(table),)
        self.owner, self.name, self.served = table, item.name, ABSENT
        if not is_table(table):
            return "no owner"
        self._refresh(item)
        self._last_value = item.read()
        if not item.is_known:
            return "lazy"
        return "no attribute" if self._last_value is ABSENT else "found"

    def _refresh(self, slot: Slot) -> None:
        slot.refresh()

    def _value(self, name: str, wake: bool) -> object:
        """The owner's attribute, ABSENT, or ASLEEP for a lazy name that is not to be woken."""
        owner = self.owner
        self.served = ABSENT
        if self._lazy_use is not None and self._lazy_use[0] is owner and self._lazy_use[1] == name:
            self.served = self._lazy_use[2]
        elif lazy.is_lazy(owner, name) or _cpython.is_asleep(owner):
            self.served = self._serve(name, wake)
        slot = Slot(owner, name)
        value = slot.read()
        if value is ABSENT or _cpython.is_lazy_import(value):
            value = slot.inherited() if self.served is ABSENT else self.served
        if value is ABSENT and not is_module(owner):
            value = self.served = self._ask(name)
        return value

    def _serve(self, name: str, wake: bool) -> object:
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
            module is None or _watching.is_running(name, module) or _cpython.is_asleep(module)
        )

    def _can_import(self, name: str) -> bool:
        if sys.modules.get(self.module_name) is not self.module:
            # Finders cannot be asked, since they expect the package to be in sys.modules.
            return name in _registry.watchers
        try:
            return _cpython.find_spec(name, namespace(self.module)["__path__"]) is not None
        except ModuleNotFoundError:  # a diff has deleted it
            return False


class PassiveWalk(Walk):
    """The walk for ``verify()``. It runs no code but ours: no finder, and no ``__getattr__``."""

    def _serve(self, name: str, wake: bool) -> object:
        return lazy.ASLEEP

    def _ask(self, name: str) -> object:
        dynamic = class_attribute(type(self.owner), "__getattr__") is not ABSENT
        return lazy.ASLEEP if dynamic else ABSENT

    def _can_import(self, name: str) -> bool:
        return self.name not in namespace(self.module)

    def _refresh(self, slot: Slot) -> None:
        pass


class ImportingWalk(Walk):
    """Imports and wakes what lies on the path, and takes a half-run module as it is."""

    def _serve(self, name: str, wake: bool) -> object:
        return super()._serve(name, wake=True)

    def _enter(self, name: str) -> bool:
        if name not in self._finished:
            module = sys.modules.get(name)
            if module is None or _watching.is_running(name, module):
                __import__(name)  # waits for another thread that is executing it
            if _cpython.is_asleep(sys.modules.get(name)):
                vars(sys.modules[name])  # any access makes LazyLoader execute it
        super()._enter(name)
        return True


def _unproxied(value: "Any") -> object:
    """The class or object inside a stand-in that ``around`` made for it."""
    proxy = namespace(sys.modules.get("lazypatch._layers.proxy")).get("Proxy")
    while proxy is not None and issubclass(type(value), proxy):
        value = value.__wrapped__
    return value


def _is_namespace_package(module: object) -> bool:
    return type(namespace(module).get("__path__")).__name__.endswith("NamespacePath")


def _has_scoped_dummy(name: str) -> bool:
    return any(record.visible_to for record in list(_registry.watchers.get(name, ())))


def _submodules(package: object) -> "list[str]":
    try:
        from pkgutil import iter_modules
    except (AttributeError, ImportError):  # one of the modules that pkgutil needs is half run
        return []
    return [found.name for found in iter_modules(namespace(package).get("__path__") or [])]
