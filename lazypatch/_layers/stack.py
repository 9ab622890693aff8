"""A stack is the layers on one attribute, with the values that have been built from them.

A value is never changed in place. Whenever a layer comes or goes, the new value is built up from
the original again, so patches can be undone in any order.

Stacks on modules form trees. A copy is a stack too: its ``source`` is the stack from which it took
its value, and it may have layers of its own over that value, or none::

    p.core:f        the definition, with the layers that reach all copies
      p.api:f       `from p.core import f`, with a replacement for this name alone
        p:f         `from p.api import f`, with no layers
      user:run      `from p.core import f as run`

A stack has at most one source, and keeps it. A change therefore flows only down the tree, and when
all layers are gone, each name holds the original of its tree's top. ``copies`` finds the sources,
and ``change`` is the only module to change a stack.
"""

import _weakref

from lazypatch._cpython import FunctionType, namespace
from lazypatch._errors import NotYet, Refusal
from lazypatch._layers.descriptors import bind, function_inside
from lazypatch._layers.layer import Layer
from lazypatch._layers.search import Moment
from lazypatch._registry import Record, lock
from lazypatch._slot import ABSENT, Slot, hold_weakly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterator
    from typing import Any, TypeVar

    K = TypeVar("K", bound=Hashable)

Layers = tuple[Layer, ...]
BODY = "__code__"  # the name of the slot in which a function is patched in place

# Every stack that is in use, by its slot's key. A slot has several if its module ran again, or
# other code overwrote it, between two patches. At most one of them is in force.
by_slot: "dict[tuple[int, str], dict[Stack, None]]" = {}
by_base: "dict[int, dict[Stack, None]]" = {}  # those on modules, by the id of their base
# Those on a name that the owner only inherits, under the key of that name in each base class.
inheriting: "dict[tuple[int, str], dict[Stack, None]]" = {}


class LayerFailure(Exception):
    """A layer raised while its stack was built. It need not be the layer that was being added."""

    def __init__(self, record: Record, cause: Exception) -> None:
        self.record = record
        self.cause = cause


class Conflict(Refusal):
    """The target has a replacement already, which is the patch ``rival``."""

    def __init__(self, rival: Record, new: Record) -> None:
        reason = f" ({rival.reason})" if rival.reason else ""
        deed, cure = "replaced", "pass override=True to the later patch if that one should win"
        if not new.verb.replaces:
            deed, cure = "redirected", "remove one of the two, or guard them with when="
        # Each run of a notebook's cell is new code under another file name, as is a reloaded file.
        is_new_run = rival.registrar == new.registrar and rival.caller is not new.caller
        if rival.origin == new.origin or (
            is_new_run and rival.caller.co_name == new.caller.co_name
        ):
            cure += "; if this is the same line run again, undo the first and give it a key="
        super().__init__(f"it is also {deed} at {rival.origin}{reason}; {cure}")


class Version:
    """A value that a stack's layers have given, and that someone may hold."""

    __slots__ = ("layers", "made_at", "value")

    def __init__(self, value: object, layers: Layers, made_at: "Moment | None") -> None:
        self.value = value
        self.layers = layers
        self.made_at = made_at  # None for a replacement, which existed before the patch


class Stack:
    """The original, at most one replacement, then wrappers from the inside out."""

    layers: Layers = ()  # in the order in which they came; see effective()
    revision = 0  # goes up with each change; see the docstring of `change`
    is_listed = False  # whether it is in the tables above
    users = 0  # how many changes are under way on it. Until they are over, it stays listed.
    module_ran_again = False  # a reload or a new import has made another original
    source: "Stack | None" = None
    taken: Layers = ()  # those of the source's layers that are in the value under this stack
    source_revision = -1  # that of the source when it was last passed on to this stack
    is_target = False  # a patch that lies on a source spells this name, so it is never spared
    # It took a value with an aliases="name" patch in it under another name, and undo has restored
    # it. It is kept, and gets the next such patch: by its name it would never be found again.
    wants_patch_back = False
    seeks_copies = False  # a layer for copies has come into force, and they have yet to be sought
    # The base, and what each series of layers has given on it, so that no decorator runs in vain.
    _built: "tuple[object, dict[Layers, Callable[[], object]]] | None" = None
    _heir_keys: "tuple[tuple[int, str], ...]" = ()

    def __init__(self, slot: Slot, served: object = ABSENT) -> None:
        self.slot = slot
        self.module_name = (
            namespace(slot.owner()).get("__name__") if slot.kind == "module" else None
        )
        self.original = slot.read()  # ABSENT if the name is inherited, lazy or added
        self.served = served  # what __getattr__ gives, for a lazy name
        self.installed = self._hold(self.original)  # gives the value that we last stored
        self.copies: dict[Stack, None] = {}  # the stacks whose source this is
        self.versions: dict[int, Version] = {}  # by the id of the value; `versions` writes this

    @property
    def base(self) -> "Any":
        """The raw value under the layers."""
        if self.original is not ABSENT:
            return self.original
        inherited = ABSENT if self.slot.kind == "module" else self.slot.inherited()
        return self.served if inherited is ABSENT else inherited

    @property
    def is_in_force(self) -> bool:
        """Whether the attribute still holds this stack's value."""
        return stack_at(self.slot) is self

    @property
    def is_outdated(self) -> bool:
        """Whether the value under the layers has changed since they were built."""
        return self._built is None or self._built[0] is not self.base

    @property
    def reaches_copies(self) -> bool:
        """A patch in place reaches all holders anyway, and makes no copies of them."""
        return any(layer.reaches_copies and not layer.record.in_place for layer in self.layers)

    @property
    def has_in_place(self) -> bool:
        """Its copies need no update for that, but a later patch on one of them belongs here."""
        return any(layer.reaches_copies and layer.record.in_place for layer in self.layers)

    @property
    def reaches_namesakes(self) -> bool:
        return any(layer.reaches_namesakes for layer in self.layers)

    def lineage(self) -> "Iterator[Stack]":
        """This stack, then its source, and so on up to the top of the tree."""
        stack: Stack | None = self
        while stack is not None:
            yield stack
            stack = stack.source

    @property
    def top(self) -> "Stack":
        return self if self.source is None else self.source.top

    def patches_in(self, layers: Layers) -> "set[Record]":
        """The patches in the value that these layers give, with those that come from the source."""
        below = self._patches_below()
        patches = {layer.record for layer in layers}
        for innermost in effective(layers, below)[:1]:
            if innermost.record.verb.replaces:
                # A replacement for copies has overridden the others there too. A local one has not.
                if innermost.reaches_copies or innermost.reaches_namesakes:
                    return patches
                return {each for each in patches if not each.verb.replaces} | {innermost.record}
        return patches | below

    def layers_in(self, value: object) -> Layers:
        """Those from which this value was built. No layers, if it is none of the versions."""
        version = self.versions.get(id(value))
        return () if version is None else version.layers

    def _patches_below(self) -> "set[Record]":
        source = self.source
        return set() if source is None else source.patches_in(self.taken)

    def build(self, layers: Layers) -> object:
        """The raw value for these layers. Runs decorators, so the lock must not be held."""
        if not layers:
            return self.original
        (base, active), built = self._recipe(layers), self._built
        if built is None or built[0] is not base:
            built = self._built = base, {}
        products = built[1]
        if not active:
            return base
        if base is ABSENT and not active[0].record.verb.replaces:
            return ABSENT  # there is nothing to wrap
        value = ABSENT
        for depth, layer in enumerate(active, 1):
            held = products.get(active[:depth])
            product = ABSENT if held is None else held()
            if product is ABSENT:
                try:
                    product = self._apply(active[:depth], base, value)
                except NotYet:
                    raise
                except Exception as error:
                    raise LayerFailure(layer.record, error) from None
                products[active[:depth]] = self._hold(product)
                layer.remember_code(product)
            value = product
        return value

    def _recipe(self, layers: Layers) -> "tuple[object, Layers]":
        """The value to start from, and the layers to apply to it.

        A patch in place lies on its function's body, and also on the name that it spells. As a rule
        the function brings it along, and the second layer has nothing to do. But it may belong
        outside a layer that is not in place. Then the name gets all layers, over the bare code.
        """
        base, below = self.base, self._patches_below()
        has_in_place = self.slot.kind != "body" and any(each.record.in_place for each in layers)
        body = body_of(base) if has_in_place else None
        if body is None:
            return base, effective(layers, below)
        inside = [layer.record for layer in effective(body.layers)]
        own = {layer.record for layer in layers}
        others = [layer for layer in body.layers if layer.record not in own]
        active = effective((*others, *layers), below.difference(inside))
        if [layer.record for layer in active[: len(inside)]] == inside:
            return base, active[len(inside) :]
        slot: Any = body.slot
        return slot.without_patches(base, self.slot), active

    def commit(self, layers: Layers, value: object) -> None:
        """Take these layers, and store their value unless other code has overwritten ours."""
        if self.is_in_force:
            self.slot.write(value)
            self.installed = self._hold(value)
        self.layers = layers
        self.revision += 1
        if self._built is not None:
            live, products = set(layers), self._built[1]
            for key in list(products):
                if not live.issuperset(key):
                    del products[key]

    def attach(self, source: "Stack", taken: Layers) -> None:
        """Make this stack a copy of ``source``."""
        if self.source is not None:
            del self.source.copies[self]
        self.source, self.taken, self.source_revision = source, taken, -1
        source.copies[self] = None
        self.revision += 1

    def rebase(self, value: object, taken: Layers) -> None:
        """Put another value under the layers, because the source has changed."""
        _discard(by_base, id(self.base), self)
        if self.original is ABSENT:
            self.served = value
        else:
            self.original = value
        if self.slot.kind == "module":
            by_base.setdefault(id(value), {})[self] = None
        self.taken = taken
        self.revision += 1

    def keep_cached(self, cached: object) -> None:
        """A lazy name's module has cached its value. Undo is to leave the name in place."""
        if self.original is ABSENT and cached is not ABSENT:
            self.original = self.served
            if self.installed() is ABSENT:
                self.installed = self._hold(cached)

    def enlist(self) -> None:
        slot = self.slot
        self.is_listed = True
        by_slot.setdefault(slot.key, {})[self] = None
        if slot.kind == "module":
            by_base.setdefault(id(self.base), {})[self] = None
            return
        owner = slot.owner()
        if self.original is ABSENT:
            self._heir_keys = tuple((id(base), slot.name) for base in slot.bases())
            for key in self._heir_keys:
                inheriting.setdefault(key, {})[self] = None
        if type(slot.owner) is _weakref.ref:
            self._on_death = _weakref.ref(owner, lambda _: self.delist())

    def delist(self) -> None:
        with lock:
            self.is_listed = False
            _discard(by_slot, self.slot.key, self)
            if self.slot.kind == "module":
                _discard(by_base, id(self.base), self)
            for key in self._heir_keys:
                _discard(inheriting, key, self)
            if self.source is not None:
                del self.source.copies[self]
                self.source = None

    def _apply(self, layers: Layers, base: object, below: object) -> object:
        """What the last of these layers makes of ``below``, which the others have made."""
        slot, is_first = self.slot, len(layers) == 1
        is_inherited = self.original is ABSENT and base is not self.served
        if slot.kind != "class":
            if is_first:
                below = bind(base, slot.owner()) if is_inherited else base
            return slot.accept(layers[-1].apply(below, slot))
        if is_inherited:
            from lazypatch._layers.inherited import apply_over_base

            value = apply_over_base(layers, base, below, slot)
        else:
            value = layers[-1].apply(base if is_first else below, slot)
        if type(base) is not FunctionType:
            from lazypatch._layers.classes import check_member

            check_member(slot, base, value)
        return value

    def _hold(self, value: object) -> "Callable[[], object]":
        """A function that gives the value, or ABSENT once the value is gone."""
        if self.slot.kind != "instance" or value is None:
            return lambda: value
        # A method on an instance is bound to it, so holding the method would keep it alive.
        held = hold_weakly(value)
        return lambda: ABSENT if (alive := held()) is None else alive


def stack_at(slot: Slot) -> "Stack | None":
    """The stack whose value the attribute holds now. It may be a mere copy, with no layers."""
    stacks = by_slot.get(slot.key)
    if stacks:
        owner, raw = slot.owner(), slot.read()
        for stack in reversed(list(stacks)):
            if stack.slot.owner() is owner and stack.installed() is raw:
                return stack
    return None


def body_of(raw: object) -> "Stack | None":
    """The stack of the patches that are in place on the function in this raw value, if any are."""
    function = function_inside(raw)
    for stack in list(by_slot.get((id(function), BODY), ())):
        if stack.layers and stack.slot.owner() is function and stack.is_in_force:
            return stack
    return None


def under_own_patches(slot: Slot) -> object:
    """The raw value without this attribute's layers. It may be a copy of a patched value."""
    above = stack_at(slot)
    return slot.read() if above is None else above.original


def effective(layers: Layers, below: "set[Record] | tuple[()]" = ()) -> Layers:
    """The layers that take part, from the inside out: the last replacement, each wrapper once.

    ``below`` are the patches that the base has already. A patch on a re-export lies both on the
    definition and on the name that it spells. The second layer takes part only if the first does
    not get through, as when a name between the two has a replacement of its own.
    """
    if len(layers) < 2 and not below:
        return layers
    gone = outranked(layers)
    ordered = [layer for layer in layers if layer.record not in gone]
    ordered.sort(key=lambda layer: (layer.record.order, layer.record.serial))
    active = [layer for layer in ordered if layer.record.verb.replaces][-1:]
    hides_base = bool(active) and active[0].record not in below
    for layer in ordered:
        if not layer.record.verb.replaces and not any(map(layer.repeats, active)):
            active.append(layer)
    return tuple(layer for layer in active if hides_base or layer.record not in below)


def outranked(layers: Layers) -> "list[Record]":
    """The patches whose place a later one with the same ``key`` takes."""
    named = [layer.record for layer in layers if layer.record.key is not None]
    last = {record.key: record for record in sorted(named, key=lambda record: record.serial)}
    return [record for record in named if last[record.key] is not record]


def check_conflict(layers: Layers, new: Layer) -> None:
    if new.record.verb.replaces:
        for layer in layers:
            rival = layer.record
            later = rival if rival.serial > new.record.serial else new.record
            if rival.verb.replaces and not (later.override or new.record.has_key_of(rival)):
                raise Conflict(rival, new.record)


def _discard(table: "dict[K, dict[Stack, None]]", key: "K", stack: Stack) -> None:
    stacks = table.get(key)
    if stacks is not None:
        stacks.pop(stack, None)
        if not stacks:
            table.pop(key, None)
