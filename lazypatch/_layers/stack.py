"""A stack is the layers on one attribute, with the values that have been built from them.

A value is never changed in place. Whenever a layer comes or goes, the new value is built up from
the original again, so patches can be undone in any order. ``change`` does that, and is the only
module to call ``commit``.
"""

import _weakref

from lazypatch._errors import Refusal
from lazypatch._layers.descriptors import bind, forward_to_base
from lazypatch._layers.layer import Layer
from lazypatch._registry import Record, lock
from lazypatch._slot import ABSENT, Slot, hold_weakly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable
    from typing import Any, TypeVar

    K = TypeVar("K", bound=Hashable)

Layers = tuple[Layer, ...]

# The stacks that have layers, by their slot's key. A slot has several if, between two patches, its
# module ran again or other code overwrote it. At most one of them is in force.
by_slot: "dict[tuple[int, str], dict[Stack, None]]" = {}
by_value: "dict[int, dict[Stack, None]]" = {}  # stacks on modules, by the id of each version
inheriting: "dict[str, dict[Stack, None]]" = {}  # stacks on names that the owner only inherits


class LayerFailure(Exception):
    """A layer raised while its stack was built. It need not be the layer that was being added."""

    def __init__(self, record: Record, cause: Exception) -> None:
        self.record = record
        self.cause = cause


class Conflict(Refusal):
    """The target has a replacement already, which is the patch ``rival``."""

    def __init__(self, rival: Record) -> None:
        reason = f" ({rival.reason})" if rival.reason else ""
        super().__init__(
            f"it is also replaced at {rival.origin}{reason}; "
            "pass override=True to the later patch if that one should win"
        )


class Version:
    """A value that a module's attribute has had, of which other modules may hold copies."""

    __slots__ = ("layers", "modules_before", "predates_patch", "value")

    def __init__(self, value: object, layers: Layers) -> None:
        self.value = value
        self.layers = layers  # from which it was built; none for the original
        top = effective(layers)[-1:]
        # True for a replacement. It existed before the patch, so not all who hold it are copies.
        self.predates_patch = bool(top) and not top[0].made(value)
        # For such a value, until the next search: how many modules were loaded when it was stored.
        self.modules_before: int | None = None


class Copy:
    """Another module's name for one of a stack's values."""

    __slots__ = ("is_target", "layers", "slot", "version")

    def __init__(self, slot: Slot, version: Version, is_target: bool = False) -> None:
        self.slot = slot
        self.version = version
        # Not always those of the version: the same replacement can be on top of different layers.
        self.layers = version.layers
        self.is_target = is_target  # a patch spells this name, so it is never spared


class Stack:
    """The original, at most one replacement, then wrappers from the inside out."""

    def __init__(self, slot: Slot, served: object = ABSENT) -> None:
        self.slot = slot
        self.original = slot.read()  # ABSENT if the name is inherited, lazy or added
        self.served = served  # what __getattr__ gives, for a lazy name
        self.layers: Layers = ()  # in the order in which they came; see effective()
        self.revision = 0  # goes up with each change; see the docstring of `change`
        self.installed = self._hold(self.original)  # gives the value that we last stored
        self.module_ran_again = False  # a reload or a new import has made another original
        # These three are for a module's attribute only; `copies` explains them.
        self.versions: dict[int, Version] = {}  # by the id of the value
        self.copies: dict[tuple[int, str], Copy] = {}  # by the key of their slot
        self.unrelated_holders: dict[tuple[tuple[int, str], int], Slot] = {}  # by key and value id
        # What each series of layers has given on the present base, so no decorator runs in vain.
        self._products: dict[Layers, Callable[[], object]] = {}
        self._built_on: object = ABSENT

    @property
    def base(self) -> "Any":
        """The raw value under the layers."""
        if self.original is not ABSENT:
            return self.original
        inherited = self.slot.inherited()
        return self.served if inherited is ABSENT else inherited

    @property
    def is_in_force(self) -> bool:
        """Whether the attribute still holds this stack's value."""
        return stack_at(self.slot) is self

    @property
    def is_outdated(self) -> bool:
        """Whether the value under the layers has changed since they were built."""
        return self._built_on is not self.base

    def build(self, layers: Layers) -> object:
        """The raw value for these layers. Runs decorators, so the lock must not be held."""
        base = self.base
        if base is not self._built_on:
            self._products, self._built_on = {}, base
        products = self._products
        active = effective(layers)
        if not active or (base is ABSENT and not active[0].record.verb.replaces):
            return self.original  # there is no layer, or nothing to wrap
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
        """The version for this value, which is made if it is new."""
        known = self.versions.get(id(value))
        if known is None:
            known = self.versions[id(value)] = Version(value, layers)
            by_value.setdefault(id(value), {})[self] = None
        return known

    def rebase(self, value: object) -> None:
        """Put another value under the layers: the old one was a copy, and its source changed."""
        if self.original is ABSENT:
            self.served = value
        else:
            self.original = value
        self.revision += 1

    def keep_as_original(self, cached: object) -> None:
        """A lazy name's module has cached its value. Undo is to put that back, not to delete it."""
        if self.original is ABSENT:
            self.original = cached

    def add_target_copy(self, named: Slot) -> None:
        """A patch spelt a re-export and lies here, on the definition. Make that name follow."""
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

    def drop_lost_copies(self) -> None:
        """Forget the copies whose module is gone, or that other code has overwritten."""
        for key, copy in self.copies.copy().items():
            if under_own_patches(copy.slot) is not copy.version.value:
                del self.copies[key]

    def _bottom(self, base: object) -> object:
        """What the innermost layer is given. An inherited value has to be made to fit first."""
        if self.original is not ABSENT or base is self.served:
            return base
        if self.slot.kind == "class":
            return forward_to_base(base, self.slot.owner(), self.slot.name)
        return bind(base, self.slot.owner())

    def _hold(self, value: object) -> "Callable[[], object]":
        # A method on an instance is bound to it, so holding the method would keep it alive.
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
    """The raw value without this attribute's layers. It may be a copy of a patched value."""
    above = stack_at(slot)
    return slot.read() if above is None else above.original


def effective(layers: Layers) -> Layers:
    """The layers that take part, from the inside out: the last replacement, each wrapper once."""
    if len(layers) < 2:
        return layers
    ordered = sorted(layers, key=lambda layer: (layer.record.order, layer.record.serial))
    active = [layer for layer in ordered if layer.record.verb.replaces][-1:]
    for layer in ordered:
        if not layer.record.verb.replaces and not any(map(layer.repeats, active)):
            active.append(layer)
    return tuple(active)


def check_conflict(layers: Layers, new: Layer) -> None:
    if new.record.verb.replaces:
        for layer in layers:
            rival = layer.record
            later = rival if rival.serial > new.record.serial else new.record
            if rival.verb.replaces and not later.override:
                raise Conflict(rival)


def _discard(table: "dict[K, dict[Stack, None]]", key: "K", stack: Stack) -> None:
    stacks = table.get(key)
    if stacks is not None:
        stacks.pop(stack, None)
        if not stacks:
            table.pop(key, None)
