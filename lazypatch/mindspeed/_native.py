"""Keeping lazypatch's own patches in step with what has been registered."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import lazypatch
from lazypatch.mindspeed import _copies, _paths
from lazypatch.mindspeed._layers import Layer, Modules, Replacement, Wrapper


class Target:
    """The layers that are in force on one dotted name, from the inside out."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path, self.last = _paths.split(name)
        self.layers: list[Layer] = []
        self.has_been_applied = False

    def count_lasting(self, wanted: list[Layer]) -> int:
        """How many layers, from the inside, can stay."""
        count = 0
        for layer, other in zip(self.layers, wanted, strict=False):
            if not layer.stands_for(other):
                break
            count += 1
        return count

    def has_frozen_copy(self, keepers: set[str]) -> bool:
        """Whether a copy of the patched value may exist that lazypatch gives no new layer."""
        if any(layer.is_local for layer in self.layers):
            return True
        names = _paths.namespace(_paths.loaded_owner(self.path))
        keepers = keepers.union(*(layer.keepers for layer in self.layers))
        return self.last in names and any(
            _paths.namespace(sys.modules.get(keeper)).get(self.last) is names[self.last]
            for keeper in keepers
        )

    def keep(self, count: int) -> None:
        while len(self.layers) > count:
            self.layers.pop().undo()

    def extend_to(self, wanted: list[Layer]) -> None:
        for layer in wanted[len(self.layers) :]:
            self.layers.append(layer)
            layer.add()

    def remove_wrappers(self) -> None:
        with _changing([self]):
            self.keep(sum(not isinstance(layer, Wrapper) for layer in self.layers))

    def rebinding(self) -> Iterator[_copies.Rebinding]:
        owner = _paths.loaded_owner(self.path)
        names = _paths.namespace(owner)
        if self.last is not None and self.last in names:
            original = _paths.original(owner, self.last)
            new = [layer.payload for layer in self.layers if isinstance(layer, Replacement)]
            yield _copies.Rebinding(self.last, original, names[self.last], *new)


_in_force: dict[str | None, dict[Target, None]] = {}  # by last name, in the order of change


def apply(wanted: dict[Target, list[Layer]]) -> None:
    """Give each target these layers. If that fails, all keep the layers they had."""
    changed = {
        target: layers
        for target, layers in wanted.items()
        if not target.count_lasting(layers) == len(layers) == len(target.layers)
    }
    _check_packages([layer for layers in changed.values() for layer in layers])
    with _changing(changed):
        lasting = {target: target.count_lasting(layers) for target, layers in changed.items()}
        # A frozen copy does follow an undo, and from the original it is rebound.
        anew = _with_frozen_copies(changed)
        for target in anew:
            modules = sum(isinstance(layer, Modules) for layer in target.layers)
            lasting[target] = min(modules, lasting.get(target, modules))
        plan = {target: target.layers[:] for target in anew if target not in changed} | changed
        before = {target: target.layers[:] for target in plan}
        _cut(lasting)
        try:
            _add(plan)
        except BaseException:
            _cut(lasting)
            _add(before)
            raise
    for target in changed:
        target.has_been_applied = True


def remove(targets: list[Target]) -> None:
    with _changing(targets):
        _cut(dict.fromkeys(targets, 0))


def _with_frozen_copies(changed: dict[Target, list[Layer]]) -> list[Target]:
    """Among the targets that may be other spellings of the changed ones, and those themselves."""
    keepers: dict[str | None, set[str]] = {}
    for target, layers in changed.items():
        keepers.setdefault(target.last, set()).update(*(layer.keepers for layer in layers))
    return [
        target
        for name in keepers
        for target in _in_force.get(name, ())
        if target.has_frozen_copy(keepers[name])
    ]


def _cut(lasting: dict[Target, int]) -> None:
    with lazypatch.group("mindspeed"):  # one search for copies, instead of one for each patch
        for target, count in lasting.items():
            target.keep(count)


def _add(changed: dict[Target, list[Layer]]) -> None:
    """Patches that apply at once form a group, which shares one search for copies.

    A group also falls together, so those that wait for an import, and may yet fail, stay out.
    """
    with lazypatch.group("mindspeed"):
        for target, layers in changed.items():
            count = len(target.layers)
            if _paths.loaded_owner(target.path) is not None:
                target.extend_to(layers)
                added = [patch for layer in target.layers[count:] for patch in layer.patches]
                if any(patch.state == "pending" for patch in added):  # still executing, or lazy
                    target.keep(count)
    # A patch without create_dummy may need the dummy that another one makes.
    for target in sorted(changed, key=lambda target: not _makes_dummies(changed[target])):
        target.extend_to(changed[target])


def _makes_dummies(layers: list[Layer]) -> bool:
    return any(layer.create_dummy for layer in layers)


def _check_packages(layers: list[Layer]) -> None:
    """Nothing would ever tell that a patch waits for a package that is not installed."""
    present = {layer.target.partition(".")[0] for layer in layers if layer.create_dummy}
    for layer in layers:
        top = layer.target.partition(".")[0]
        if top not in present:
            if sys.modules.get(top) is None and (top in sys.modules or not _paths.find_spec(top)):
                raise ModuleNotFoundError(
                    f"No module named {top!r}, which the patch of {layer.target} "
                    f"(from {layer.origin.place}) needs; "
                    "create_dummy=True stands in for it",
                    name=top,
                )
            present.add(top)


@contextmanager
def _changing(targets: Collection[Target]) -> Iterator[None]:
    """Around each change, so that the copies which lazypatch leaves alone follow it."""
    names = {target.last for target in targets}
    for name in filter(None, names):
        _copies.restore(name)
    try:
        yield
    finally:
        for target in targets:
            namesakes = _in_force.setdefault(target.last, {})
            namesakes.pop(target, None)
            if target.layers:
                namesakes[target] = None
        _copies.rebind(
            each for name in names for target in _in_force[name] for each in target.rebinding()
        )
