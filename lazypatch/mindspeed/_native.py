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
        if count < len(wanted) and any(layer.is_local for layer in self.layers):
            # Its copies get no new layer, unless they go back to the original first.
            return min(count, sum(isinstance(layer, Modules) for layer in self.layers))
        return count

    def keep(self, count: int) -> None:
        while len(self.layers) > count:
            self.layers.pop().undo()

    def extend_to(self, wanted: list[Layer]) -> None:
        for layer in wanted[len(self.layers) :]:
            self.layers.append(layer)
            layer.add()

    def remove(self) -> None:
        with _changing([self]):
            self.keep(0)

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


_in_force: dict[str | None, dict[Target, None]] = {}  # by last name


def apply(wanted: dict[Target, list[Layer]]) -> list[lazypatch.Group]:
    """Give each target these layers. Returns the group, if any, of those that applied at once."""
    changed = {
        target: layers
        for target, layers in wanted.items()
        if not target.count_lasting(layers) == len(layers) == len(target.layers)
    }
    if not changed:
        return []
    _check_packages([layer for layers in changed.values() for layer in layers])
    with _changing(changed):
        kept = {target: target.count_lasting(layers) for target, layers in changed.items()}
        for target, count in kept.items():
            target.keep(count)
        try:
            batch = _add(changed)
        except BaseException:
            for target, count in kept.items():
                target.keep(count)
            raise
    for target in changed:
        target.has_been_applied = True
    return [batch]


def remove_all(targets: list[Target], batches: list[lazypatch.Group]) -> None:
    with _changing(targets):
        for batch in reversed(batches):
            batch.undo()  # one search for copies, instead of one for each patch
        for target in targets:
            target.keep(0)


def _add(changed: dict[Target, list[Layer]]) -> lazypatch.Group:
    """Patches that apply at once form a group, which shares one search for copies.

    A group also falls together, so those that wait for an import, and may yet fail, stay out.
    """
    with lazypatch.group("mindspeed") as batch:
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
    return batch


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
                    f"(from {layer.origin.file}:{layer.origin.line}) needs; "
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
            if target.layers:
                namesakes[target] = None
            else:
                namesakes.pop(target, None)
        _copies.rebind(
            each for name in names for target in _in_force[name] for each in target.rebinding()
        )
