"""A stack is the layers on one slot, with the values that have been built from them.

A *layer* is one patch on one slot. It makes a new value from the one under it, and changes none in
place. Whenever a layer comes or goes, the value is built up from the original again, so patches can
be undone in any order.

Stacks on modules form trees. A copy is a stack too: its ``parent`` is the stack from which it took
its value, and it may have layers of its own over that value, or none::

    p.core:f        the definition, with the layers that reach all copies
      p.api:f       `from p.core import f`, with a replacement for this name alone
        p:f         `from p.api import f`, with no layers
      user:run      `from p.core import f as run`

A stack has at most one parent, and keeps it. A change therefore flows only down the tree, and when
all layers are gone, each name holds the original of its tree's top. ``copies`` finds the parents,
and ``change`` is the only module to change a stack.
"""

import _weakref
import sys

from lazypatch._cpython import FunctionType, MethodType, namespace
from lazypatch._errors import NotYet
from lazypatch._hints import Any, Callable, CodeType, Container, Iterator, Literal, T, TypeAlias
from lazypatch._raw import (
    ABSENT,
    defining_module,
    function_inside,
    is_among,
    is_class,
    is_from,
    is_placeholder,
    members,
    mro,
    unwrapped,
)
from lazypatch._registry import Record, lock
from lazypatch._slots import ClassSlot, ModuleSlot, Slot
from lazypatch._slots.search import Moment
from lazypatch._target import Ref

# Whom a layer is for: the slot alone, also the copies that have its name, or all copies.
Reach: TypeAlias = 'Literal["own name", "same name", "all copies"]'

CONFLICT = "replaced", "pass override=True to the later patch if that one should win"
_SINGLETONS = (type(None), type(...), type(NotImplemented), type(ABSENT))
_PLAIN_DATA = (int, float, complex, str, bytes, tuple, frozenset, range, type(sys), *_SINGLETONS)
BODY = "__code__"  # the name of the slot in which a function is patched in place

# Every stack that is in use, by its slot's key. A slot has several if its module ran again, or
# other code overwrote it, between two patches. At most one of them is in force.
by_slot: "dict[tuple[int, str], tuple[Stack, ...]]" = {}
by_base: "dict[int, dict[Stack, None]]" = {}  # those on modules, by the id of their base
# Those on a name that the owner only inherits, under the key of that name in each base class.
inheriting: "dict[tuple[int, str], dict[Stack, None]]" = {}


class LayerFailure(Exception):
    """A layer raised while its stack was built. It need not be the layer that was being added."""

    def __init__(self, record: Record, cause: Exception) -> None:
        self.record = record
        self.cause = cause


class Footprint:
    """What the stacks know of a patch: how it makes its value, and where it lies."""

    record: Record
    hides_below = False  # whether it ignores the value under it. A stack has one such at most.
    shows_what_is_below = False  # whether user code gets the value under it, unbound
    stacks: "tuple[Stack, ...]" = ()  # the main one last; ``change`` writes this
    # The code that each function in its values had at first, by a weak reference to the function.
    first_code: "dict[Callable[[], Any], CodeType] | None" = None

    def build(self, payload: "Any", below: object, slot: Slot) -> object:
        """The raw value to store in ``slot``, given the raw value under the patch."""
        raise NotImplementedError

    def note_product(self, layer: "Layer", base: object, product: object) -> None:
        """One of its layers has made this value, with ``base`` at the bottom."""

    def has_holders(self, stack: "Stack") -> bool:
        """Whether more than the names in this stack's tree had the original before the patch."""
        return False

    def has_made(self, value: object) -> bool:
        """Whether this result of ``build`` is a new object, which nobody held before the patch."""
        return False


class Layer:
    """A patch as it lies in one stack. ``payload`` is the patch's own, with a ref resolved."""

    def __init__(self, footprint: Footprint, payload: "Any", reach: "Reach", base: object) -> None:
        self.footprint, self.hides_below = footprint, footprint.hides_below
        self.record = record = footprint.record
        self.payload = payload
        self.reaches_copies = reach == "all copies"
        self.reaches_by_name = reach == "same name"
        self.is_inherited = record.aliases in (None, True)  # see ClassStack.attach_repeats
        self.code_modules = _code_modules(record, payload, base)
        # A copy in these modules stays as it is if it is renamed, or the patch may call it.
        self.spared_modules = set() if record.in_place else {record.registrar, *self.code_modules}
        self.spared_modules.discard(None)
        self._names_in_reach: Container[str] | None = None
        is_read = self.reaches_by_name and self.hides_below
        self._reading_modules = (
            _modules_reading(record.target.parts[-1], payload) if is_read else ()
        )

    @property
    def identity(self) -> object:
        """Layers with the same verb and payload count once. A method is new on each access."""
        payload = self.payload
        parts = (payload.__func__, payload.__self__) if type(payload) is MethodType else (payload,)
        return type(self.footprint), *map(id, parts)

    def spares(self, module: object, name: str, has_same_name: bool) -> bool:
        """Whether a copy in this module is to keep the value that it has."""
        if self.reaches_by_name:
            return has_same_name and module in self._reading_modules
        if module not in self.spared_modules or not has_same_name:
            return module in self.spared_modules
        return self._names_in_reach is None or name in self._names_in_reach

    def look_at_own_modules(self) -> None:
        """Find out which of their copies the patch's code can reach. Until then all are spared."""
        if self._names_in_reach is None and self.reaches_copies:
            from lazypatch._slots.own_code import names_in_reach

            self._names_in_reach = names_in_reach(self.payload, self.spared_modules)

    def apply(self, below: object, slot: Slot) -> object:
        return self.footprint.build(self.payload, below, slot)

    def remember_code(self, value: object) -> None:
        """A reloader can give a live function other code, and so remove the patch in it."""
        first: dict[Any, Any] = {}
        for part in members(value).copy().values() if is_class(value) else (value,):
            function = function_inside(part.__func__ if type(part) is MethodType else part)
            if type(function) is FunctionType:
                first[_weakref.ref(function)] = function.__code__
        if first:
            if known := self.footprint.first_code:
                first.update(item for item in known.items() if item[0]() is not None)
            self.footprint.first_code = first


Layers = tuple[Layer, ...]


class Version:
    """A value that a stack's layers have given, and that someone may hold."""

    __slots__ = ("layers", "made_at", "unrelated", "value")

    def __init__(self, value: object, layers: Layers) -> None:
        self.value = value
        self.layers = layers
        self.made_at: Moment | None = None  # None for a replacement, which existed before the patch
        self.unrelated: Any = None  # who has that for other reasons; see ``versions``


class Stack:
    """The original, at most one replacement, then wrappers from the inside out.

    As it stands, this is for a slot that nothing can copy. The subclasses add what copies need.
    """

    module_name: object = None  # of which the slot is a global
    module_ran_again = False  # a reload or a new import has made another original
    is_target = False  # a patch that lies on a parent spells this name, so it is never spared
    # Say `from m import f as g` has run under an aliases="name" patch on f, and undo has restored
    # g. No search for the name f would find g again. So its stack is kept for the next such patch.
    wants_patch_back = False
    seeks_copies = False  # a layer for copies has come into force, and they have yet to be sought
    # Whom its layers are for; ``commit`` writes these. A patch in place reaches all holders anyway,
    # so its copies need no update. But a later patch on one of them belongs here.
    reaches_copies = reaches_by_name = has_in_place = False
    # The base, and what each series of layers has given on it, so that no decorator runs in vain.
    _built: "tuple[object, dict[Layers, Callable[[], object]]] | None" = None
    _base_keys: "tuple[tuple[int, str], ...]" = ()

    def __init__(self, slot: Slot, served: object = ABSENT) -> None:
        self.slot = slot
        self.original = slot.read()  # ABSENT if the name is inherited, lazy or added
        self.served = served  # what __getattr__ gives, for a lazy name
        self.installed: Any = self.original  # the value that we last stored
        self.layers: Layers = ()  # in the order in which they came; see effective()
        self.versions: dict[int, Version] = {}  # by the id of the value; `versions` writes this
        self.revision = 0  # goes up with each change; see the docstring of `change`
        self.is_listed = False  # whether it is in the tables above
        self.users = 0  # how many changes are under way on it. Until they end, it stays listed.
        self.copies: dict[Stack, None] = {}  # the stacks whose parent this is
        self.parent: Stack | None = None
        self.taken: Layers = ()  # those of the parent's layers that are in the value under it
        self.parent_revision = -1  # that of the parent when it was last passed on to this stack
        self.had_original = False  # whether it took its value before any of the parent's layers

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
        if by_slot.get(self.slot.key) == (self,):  # as a rule
            return self.installed is self.slot.read()
        return stack_at(self.slot) is self

    @property
    def is_outdated(self) -> bool:
        """Whether the value under the layers has changed since they were built."""
        return self._built is None or self._built[0] is not self.base

    def lineage(self) -> "Iterator[Stack]":
        """This stack, then its parent, and so on up to the top of the tree."""
        stack: Stack | None = self
        while stack is not None:
            yield stack
            stack = stack.parent

    @property
    def top(self) -> "Stack":
        return self if self.parent is None else self.parent.top

    @property
    def size(self) -> int:
        """How many names there are in the tree from here down."""
        return 1 + sum(copy.size for copy in list(self.copies))

    def patches_in(self, layers: Layers) -> "set[Record]":
        """The patches in the value that these layers give, with those that come from the parent."""
        below = self._patches_below()
        patches = {layer.record for layer in layers}
        for innermost in effective(layers, below)[:1]:
            if innermost.hides_below:
                # A replacement for copies has overridden the others there too. A local one has not.
                if innermost.reaches_copies or innermost.reaches_by_name:
                    return patches
                return {each.record for each in layers if not each.hides_below} | {innermost.record}
        return patches | below

    def layers_in(self, value: object) -> Layers:
        """Those from which this value was built. No layers, if it is none of the versions."""
        version = self.versions.get(id(value))
        return () if version is None else version.layers

    def _patches_below(self) -> "set[Record]":
        parent = self.parent
        return set() if parent is None else parent.patches_in(self.taken)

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
        if base is ABSENT and not active[0].hides_below:
            return ABSENT  # there is nothing to wrap
        inherits = self.original is ABSENT and base is not self.served
        value = self.slot.as_below(base, inherits)
        steps: Layers = ()
        for layer in active:
            steps += (layer,)
            held = products.get(steps)
            product = ABSENT if held is None else held()
            if product is ABSENT:
                try:
                    product = self.slot.build(steps, base, value, inherits)
                except NotYet:
                    raise
                except Exception as error:
                    raise LayerFailure(layer.record, error) from None
                products[steps] = self.slot.hold(product)
                layer.footprint.note_product(layer, base, product)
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
        body = body_of(base) if any(map(_is_in_place, layers)) else None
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
        """Take these layers, and store their value."""
        self.store(value)
        self.layers = layers
        self.revision += 1
        for_copies = by_name = in_place = False
        for layer in layers:
            by_name |= layer.reaches_by_name
            if layer.reaches_copies:
                in_place |= layer.record.in_place
                for_copies |= not layer.record.in_place
        self.reaches_copies, self.reaches_by_name, self.has_in_place = for_copies, by_name, in_place
        if self._built is not None:
            live, products = set(layers), self._built[1]
            for key in list(products):
                if not live.issuperset(key):
                    del products[key]

    def store(self, value: object) -> None:
        """Write the attribute, unless other code has overwritten our value."""
        if self.is_in_force:
            self.slot.write(value)
            self.installed = value

    def attach(self, parent: "Stack", taken: Layers) -> None:
        """Make this stack a copy of ``parent``."""
        if self.parent is not None:
            del self.parent.copies[self]
        self.parent, self.taken, self.parent_revision = parent, taken, -1
        parent.copies[self], self.had_original = None, not taken
        self.revision += 1

    def rebase(self, value: object, taken: Layers) -> None:
        """Put another value under the layers, because the parent has changed."""
        if self.original is ABSENT:
            self.served = value
        else:
            self.original = value
        self.taken = taken
        self.revision += 1

    def keep_cached(self, cached: object) -> None:
        """A lazy name's module has cached its value. Undo is to leave the name in place."""
        if self.original is ABSENT and cached is not ABSENT:
            self.original = self.served
            if self.installed is ABSENT:
                self.installed = cached

    def enlist(self) -> None:
        self.is_listed, key = True, self.slot.key
        by_slot[key] = (*by_slot[key], self) if key in by_slot else (self,)
        self._index()

    def _index(self) -> None:
        slot = self.slot
        if self.original is ABSENT:
            self._base_keys = tuple((id(base), slot.name) for base in slot.bases())
            for key in self._base_keys:
                inheriting.setdefault(key, {})[self] = None
        if type(slot.owner) is _weakref.ref:
            self._on_death = _weakref.ref(slot.owner(), lambda _: self.delist())

    def delist(self) -> None:
        with lock:
            self.is_listed = False
            if others := tuple(each for each in by_slot.get(self.slot.key, ()) if each.is_listed):
                by_slot[self.slot.key] = others
            else:
                by_slot.pop(self.slot.key, None)
            _discard(by_base, id(self.copied_value), self)
            for key in self._base_keys:
                _discard(inheriting, key, self)
            if self.parent is not None:
                del self.parent.copies[self]
                self.parent = None

    # The rest is what differs with the kind of slot.

    @property
    def copied_value(self) -> object:
        """What other names may have copied before the layers came, or this one from them."""
        return ABSENT

    @property
    def is_alive(self) -> bool:
        """Whether anyone can still come by its values."""
        return self.slot.owner() is not None

    @property
    def is_spent(self) -> bool:
        """Whether it is of an earlier execution, and undo has no name left to restore from it."""
        return False

    @property
    def is_vacant(self) -> bool:
        """Whether only patches give the name a real value, though it may have copies."""
        return False

    def reach_alone(self, aliases: object) -> "Reach":
        """Whom a layer is for if no module owns the value."""
        return "own name"

    def is_told_by(self, value: object) -> bool:
        """Whether holding this value of the stack is enough to make any name a likely copy."""
        return False

    def can_trace(self, value: object, outermost: Layer) -> bool:
        """Whether the copies of a value that the layers have given can be told from other names."""
        return False

    def layers_wanted(self) -> Layers:
        """For a copy, those of its parent's layers that it should have."""
        return (
            tuple(each for each in self.parent.layers if each in self.taken) if self.parent else ()
        )

    def attach_repeats(self, layers: Layers) -> None:
        """Attach the copies that need no search. Call under the lock, before these layers come."""

    def built_on_it(self) -> "list[Stack]":
        """The other stacks whose value has this one's inside it, apart from copies."""
        return []


class ClassStack(Stack):
    """A class body can copy a wrapper, and a subclass can repeat a method, as enums do ``__new__``.

    Telling the copies of all else would take too long.
    """

    _is_bare = False  # a copy that has the function of its parent's staticmethod

    @property
    def copied_value(self) -> object:
        return self.original

    def reach_alone(self, aliases: object) -> "Reach":
        return "same name" if aliases == "name" else "own name"

    def can_trace(self, value: object, outermost: Layer) -> bool:
        return outermost.footprint.has_made(value) and not is_shared_by_chance(value)

    def attach_repeats(self, layers: Layers) -> None:
        """After ``f = Base.f`` in a subclass, code may count on the two being one object."""
        if not any(layer.is_inherited for layer in (*self.layers, *layers)):
            return
        raw, name = self.installed, self.slot.name
        bare = raw.__func__ if type(raw) is staticmethod else raw
        if type(function_inside(self.original)) is not FunctionType or not self.is_in_force:
            return
        classes, seen = [self.slot.owner()], set[int]()
        for cls in classes:  # the list grows
            held = members(cls).get(name, ABSENT)
            if (held is raw or held is bare) and stack_at(ClassSlot(cls, name)) is None:
                copy = ClassStack(ClassSlot(cls, name))
                copy._is_bare = held is not raw
                copy.enlist()
                copy.attach(self, self.layers)
            classes += (each for each in type.__subclasses__(cls) if id(each) not in seen)
            seen.update(map(id, type.__subclasses__(cls)))

    def layers_wanted(self) -> Layers:
        parent = self.parent
        if parent is None or parent.slot.name != self.slot.name:
            return super().layers_wanted()
        is_repeat = (
            is_among(parent.slot.owner(), mro(self.slot.owner())) if self.is_alive else False
        )
        return tuple(
            layer
            for layer in parent.layers
            if layer in self.taken or (is_repeat and layer.is_inherited)
        )

    def rebase(self, value: "Any", taken: Layers) -> None:
        is_static = self._is_bare and type(value) is staticmethod
        super().rebase(value.__func__ if is_static else value, taken)


class ModuleStack(Stack):
    """Any other module can import the name, and may outlive this one."""

    __slots__ = ("base",)  # a module inherits nothing, so only ``rebase`` changes this
    base: "Any"
    is_alive = True

    def __init__(self, slot: Slot, served: object = ABSENT) -> None:
        Stack.__init__(self, slot, served)
        self.module_name = namespace(slot.owner()).get("__name__")
        self.base = served if self.original is ABSENT else self.original

    @property
    def copied_value(self) -> object:
        return self.base

    @property
    def is_spent(self) -> bool:
        return not self.copies and not self.is_in_force

    @property
    def is_vacant(self) -> bool:
        return self.original is ABSENT and (self.served is ABSENT or is_placeholder(self.served))

    def reach_alone(self, aliases: object) -> "Reach":
        return "same name" if aliases == "name" else "own name"

    def is_told_by(self, value: object) -> bool:
        return not is_shared_by_chance(value)

    def can_trace(self, value: object, outermost: Layer) -> bool:
        return True

    def layers_wanted(self) -> Layers:
        """Those that it came with, and those for copies.

        A spared module gets no new layer. Its patch may well call the copy, to reach the original.
        """
        if self.parent is None:
            return ()
        layers, module = self.parent.layers, self.module_name
        for layer in layers:
            if not layer.reaches_copies or module in layer.spared_modules:
                break
        else:
            return layers
        has_same_name = self.slot.name == self.parent.slot.name
        goes_by_name = has_same_name or self.wants_patch_back
        wanted = []
        for layer in layers:
            if layer.spares(module, self.slot.name, has_same_name) and not self.is_target:
                break
            is_for_it = layer.reaches_copies or (layer.reaches_by_name and goes_by_name)
            if is_for_it or layer in self.taken:
                wanted.append(layer)
        else:
            return layers if len(wanted) == len(layers) else tuple(wanted)
        innermost = effective(layers)[0]
        is_new_replacement = innermost.hides_below and innermost not in self.taken
        if is_new_replacement and module in innermost.code_modules:
            # The wrappers lie over the replacement. If that calls this copy, and the copy has them
            # too, they run twice. So the copy gets the bare original.
            return ()
        return super().layers_wanted()

    def rebase(self, value: object, taken: Layers) -> None:
        _discard(by_base, id(self.base), self)
        Stack.rebase(self, value, taken)
        self.base = value
        self._index()

    def _index(self) -> None:
        by_base.setdefault(id(self.base), {})[self] = None


stack_classes: "dict[type[Slot], type[Stack]]" = {ModuleSlot: ModuleStack, ClassSlot: ClassStack}


def new_stack(slot: Slot, served: object = ABSENT) -> Stack:
    return stack_classes.get(type(slot), Stack)(slot, served)


def stack_at(slot: Slot) -> "Stack | None":
    """The stack whose value the attribute holds now. It may be a mere copy, with no layers."""
    if stacks := by_slot.get(slot.key):
        owner, raw = slot.owner(), slot.read()
        for stack in stacks[::-1]:
            if stack.slot.owner() is owner and stack.installed is raw:
                return stack
    return None


def body_of(raw: object) -> "Stack | None":
    """The stack of the patches that are in place on the function in this raw value, if any are."""
    function = function_inside(raw)
    for stack in by_slot.get((id(function), BODY), ()):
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
    active = [layer for layer in ordered if layer.hides_below][-1:]
    hides_base = bool(active) and active[0].record not in below
    wrappers: dict[object, Layer] = {}
    for layer in (layer for layer in ordered if not layer.hides_below):
        wrappers.setdefault(layer.identity, layer)
    active += wrappers.values()
    return tuple(layer for layer in active if hides_base or layer.record not in below)


def outranked(layers: Layers) -> "list[Record]":
    """The patches whose place a later one with the same ``key`` takes."""
    named = [layer.record for layer in layers if layer.record.key is not None]
    last = {record.key: record for record in sorted(named, key=lambda record: record.serial)}
    return [record for record in named if last[record.key] is not record]


def is_shared_by_chance(value: object) -> bool:
    """Whether unrelated names may hold this very object, so that its holders tell nothing."""
    kind = type(value)
    if kind is FunctionType:
        return False
    return issubclass(kind, _PLAIN_DATA) or "_member_map_" in members(kind)


def _is_in_place(layer: Layer) -> bool:
    return layer.record.in_place


def _code_modules(record: Record, payload: "Any", base: object) -> "set[str | None]":
    """The modules that have the payload's own code. Under a decorator, there are several.

    In ``replace("m:f", logged(m.f))``, the original at the bottom is none of that code.
    """
    parts = unwrapped(payload)
    for part in parts:  # the list grows
        if type(part) is not FunctionType and is_from("_functools", "partial", part):
            parts += unwrapped(part.func)
    if len(parts) > 1:
        upstream = unwrapped(base)
        parts = [part for part in parts if not is_among(part, upstream)]
    modules = set(map(defining_module, parts))
    if isinstance(record.payload, Ref):
        modules |= set(record.payload._target.modules[-1:]) - set(record.target.modules)
    return modules - {None}


def _modules_reading(name: str, replacement: object) -> "set[object]":
    """The modules whose global of this name the replacement, or a method of it, reads."""
    parts = list(members(replacement).values()) if is_class(replacement) else [replacement]
    functions = [part for part in parts if type(part) is FunctionType]
    return {
        each.__globals__.get("__name__") for each in functions if name in each.__code__.co_names
    }


def _discard(table: "dict[T, dict[Stack, None]]", key: "T", stack: Stack) -> None:
    stacks = table.get(key)
    if stacks is not None:
        stacks.pop(stack, None)
        if not stacks:
            table.pop(key, None)
