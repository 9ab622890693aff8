"""The layers on one attribute, and the values built from them."""

import _weakref

from lazypatch._layer import Layer, bind, forward_to_base
from lazypatch._live import hold_weakly
from lazypatch._messages import Conflict, LayerFailure
from lazypatch._registry import lock
from lazypatch._slot import ABSENT, Slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable
    from typing import Any, TypeVar

    K = TypeVar("K", bound=Hashable)

Layers = tuple[Layer, ...]

# A slot has several stacks when its module ran again, or other code overwrote it, between patches.
by_slot: "dict[tuple[int, str], dict[Stack, None]]" = {}
by_value: "dict[int, dict[Stack, None]]" = {}  # modules' stacks, by the id of each of their values
inheriting: "dict[str, dict[Stack, None]]" = {}  # stacks on names that the owner only inherits


class Version:
    """A value that a module's attribute has had, of which other modules may hold copies."""

    __slots__ = ("is_given", "layers", "unsurveyed_below", "value")

    def __init__(self, value: object, layers: Layers) -> None:
        self.value = value
        self.layers = layers
        top = effective(layers)[-1:]
        # A replacement existed before the patch, so not everyone who holds it got it from here.
        self.is_given = bool(top) and not top[0].made(value)
        self.unsurveyed_below: int | None = None  # a position in sys.modules


class Copy:
    """Another module's name for the same value."""

    __slots__ = ("is_target", "layers", "slot", "version")

    def __init__(self, slot: Slot, version: Version, is_target: bool = False) -> None:
        self.slot = slot
        self.version = version
        self.layers = (
            version.layers
        )  # different layers can give one value, if a replacement is on top
        self.is_target = is_target  # a patch names it, so it follows whoever holds it


class Stack:
    """The original, at most one replacement, then wrappers from the inside out."""

    def __init__(self, slot: Slot, served: object = ABSENT) -> None:
        self.slot = slot
        self.original = slot.read()
        self.served = served  # what __getattr__ gives for a name that nobody holds
        self.layers: Layers = ()
        self.revision = 0
        self.versions: dict[int, Version] = {}
        self.copies: dict[tuple[int, str], Copy] = {}
        # Names that hold a replacement for reasons of their own, by their key and its id.
        self.bystanders: dict[tuple[tuple[int, str], int], Slot] = {}
        self.is_superseded = False  # its module has run again
        self._products: dict[Layers, Callable[[], object]] = {}
        self._built_on: object = ABSENT
        self.installed = self._hold(self.original)

    @property
    def base(self) -> "Any":
        """The raw value under the layers."""
        if self.original is not ABSENT:
            return self.original
        inherited = self.slot.inherited()
        return self.served if inherited is ABSENT else inherited

    @property
    def is_in_force(self) -> bool:
        return stack_at(self.slot) is self

    @property
    def is_outdated(self) -> bool:
        return self._built_on is not self.base

    def build(self, layers: Layers) -> object:
        """The raw value for these layers. Runs decorators, so the lock must not be held."""
        base = self.base
        if base is not self._built_on:
            self._products, self._built_on = {}, base
        products = self._products
        active = effective(layers)
        if not active or (base is ABSENT and active[0].record.verb != "replace"):
            return self.original
        value = ABSENT
        for depth, layer in enumerate(active, 1):
            held = products.get(active[:depth])
            product = None if held is None else held()
            if product is None:
                try:
                    product = layer.apply(self._bottom(base) if depth == 1 else value, self.slot)
                except Exception as error:
                    raise LayerFailure(layer.record, error) from None
                products[active[:depth]] = self._hold(product)
            value = product
        return value

    def commit(self, layers: Layers, value: object) -> None:
        """Take these layers, and store their value unless other code has overwritten ours."""
        if (layers and not self.layers) or self.is_in_force:
            self.slot.write(value)
            self.installed = self._hold(value)
        if layers and not self.layers:
            self._enlist()
        self.layers = layers
        self.revision += 1
        live = set(layers)
        self._products = {
            key: held for key, held in self._products.copy().items() if live >= {*key}
        }
        if not layers:
            self._delist()

    def version(self, value: object, layers: Layers) -> Version:
        known = self.versions.get(id(value))
        if known is None:
            known = self.versions[id(value)] = Version(value, layers)
            by_value.setdefault(id(value), {})[self] = None
        return known

    def rebase(self, value: object) -> None:
        """What lies under the layers was a copy, and has changed at its source."""
        if self.original is ABSENT:
            self.served = value
        else:
            self.original = value
        self.revision += 1

    def pin(self, named: Slot) -> None:
        """Make the name that a patch spelt follow this stack, that of its definition."""
        with lock:
            version = self.versions.get(id(under_own_patches(named)))
            if version is not None:
                self.copies[named.key] = Copy(named, version, is_target=True)

    def forget_versions(self) -> None:
        """Drop the values that no known name holds; call after all copies have been found."""
        current = self.versions.get(id(self.installed()))
        if current is not None and current.layers and self.is_in_force:
            current.layers = self.layers  # what a copy that is taken from now on comes with
        held = {id(copy.version.value) for copy in self.copies.values()}
        held |= {id(self.base), id(self.installed())}
        for key in list(self.versions):
            if key not in held or not self.layers:
                del self.versions[key]
                _discard(by_value, key, self)

    def drop_if_unreachable(self) -> None:
        """Let go of a module's earlier execution once undo has no name left to restore in it."""
        with lock:
            self.drop_lost_copies()
            if self.slot.kind == "module" and not self.copies and not self.is_in_force:
                for layer in self.layers:
                    record = layer.record
                    record.stacks = tuple(other for other in record.stacks if other is not self)
                self.commit((), self.original)
                self.forget_versions()

    def drop_lost_copies(self) -> None:
        for key, copy in self.copies.copy().items():
            if under_own_patches(copy.slot) is not copy.version.value:
                del self.copies[key]

    def _bottom(self, base: object) -> object:
        if self.original is not ABSENT or base is self.served:
            return base
        if self.slot.kind == "class":
            return forward_to_base(base, self.slot.owner(), self.slot.name)
        return bind(base, self.slot.owner())

    def _hold(self, value: object) -> "Callable[[], object]":
        # An instance's value is bound to it, and would keep it alive.
        return hold_weakly(value) if self.slot.kind == "instance" else lambda: value

    def _enlist(self) -> None:
        by_slot.setdefault(self.slot.key, {})[self] = None
        if self.original is ABSENT and self.slot.kind != "module":
            inheriting.setdefault(self.slot.name, {})[self] = None
        if self.slot.kind != "module" and type(self.slot.owner) is _weakref.ref:
            self._on_death = _weakref.ref(self.slot.owner(), lambda _: self._delist())

    def _delist(self) -> None:
        with lock:
            _discard(by_slot, self.slot.key, self)
            _discard(inheriting, self.slot.name, self)


def stack_at(slot: Slot) -> "Stack | None":
    """The stack whose value the attribute holds now."""
    stacks = by_slot.get(slot.key)
    if stacks:
        owner, raw = slot.owner(), slot.read()
        for stack in reversed(list(stacks)):
            if stack.slot.owner() is owner and stack.installed() is raw:
                return stack
    return None


def under_own_patches(slot: Slot) -> object:
    above = stack_at(slot)
    return slot.read() if above is None else above.original


def effective(layers: Layers) -> Layers:
    """The layers that take part, from the inside out."""
    if len(layers) < 2:
        return layers
    ordered = sorted(layers, key=lambda layer: (layer.record.order, layer.record.serial))
    active = [layer for layer in ordered if layer.record.verb == "replace"][-1:]
    for layer in ordered:
        if layer.record.verb != "replace" and not any(map(layer.repeats, active)):
            active.append(layer)
    return tuple(active)


def check_conflict(layers: Layers, new: Layer) -> None:
    if new.record.verb == "replace":
        for layer in layers:
            rival = layer.record
            later = rival if rival.serial > new.record.serial else new.record
            if rival.verb == "replace" and not later.override:
                raise Conflict(rival)


def _discard(table: "dict[K, dict[Stack, None]]", key: "K", stack: Stack) -> None:
    stacks = table.get(key)
    if stacks is not None:
        stacks.pop(stack, None)
        if not stacks:
            table.pop(key, None)
