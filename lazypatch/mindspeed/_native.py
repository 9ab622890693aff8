"""Bring lazypatch's own ("native") patches in line with what has been registered.

Each ``Target`` holds the layers that are on one dotted name. ``apply()`` compares them with the
wanted layers, keeps the inner ones that match, undoes the rest, and adds the new ones.
"""

import sys
from itertools import groupby

import lazypatch
from lazypatch.mindspeed import _paths
from lazypatch.mindspeed._layers import Layer, ModuleLayer, Wrapper


class Target:
    """One dotted name and the layers that are on it, innermost first."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path, self.attribute = _paths.split(name)
        self.layers: list[Layer] = []
        self.has_been_applied = False

    @property
    def is_loaded(self) -> bool:
        return _paths.loaded_owner(self.path) is not None

    def count_reusable(self, wanted: list[Layer]) -> int:
        """Count the layers, from the innermost, that already match ``wanted``."""
        count = 0
        for layer, other in zip(self.layers, wanted, strict=False):
            if not layer.satisfies(other):
                break
            count += 1
        return count

    def truncate(self, count: int) -> None:
        """Undo all but the innermost ``count`` layers."""
        while len(self.layers) > count:
            self.layers.pop().undo()

    def extend_to(self, wanted: list[Layer]) -> None:
        for layer in wanted[len(self.layers) :]:
            self.layers.append(layer)
            layer.add()

    def extend_unless_waiting(self, wanted: list[Layer]) -> None:
        """A patch on a loaded module still waits if that is executing, or if the name is lazy."""
        count = len(self.layers)
        self.extend_to(wanted)
        added = [patch for layer in self.layers[count:] for patch in layer.patches]
        if any(patch.state == "pending" for patch in added):
            self.truncate(count)

    def remove_wrappers(self) -> None:
        _truncate_all({self: sum(not isinstance(layer, Wrapper) for layer in self.layers)})


def apply(wanted: dict[Target, list[Layer]]) -> None:
    """Give each target its wanted layers. If that fails, every target keeps the layers it had."""
    keep_counts = _layers_to_keep(wanted)
    changed = {target: wanted[target] for target in keep_counts}
    _check_packages([layer for layers in changed.values() for layer in layers])
    before = {target: target.layers[:] for target in changed}
    _truncate_all(keep_counts)
    try:
        _extend_all(changed)
    except BaseException:
        _truncate_all(keep_counts)
        _extend_all(before)
        raise
    for target in changed:
        target.has_been_applied = True


def _layers_to_keep(wanted: dict[Target, list[Layer]]) -> dict[Target, int]:
    """For each target that has to change, how many of its layers can stay.

    Which class gets a method's patch depends on the order of the patches. So if a method changes,
    the later targets that may be its class are registered anew too, and their methods after them.
    """
    counts = {}
    owners: set[str] = set()  # the last part of the path of each target that changes
    names: set[str | None] = set()  # the attribute of each target that is only registered anew
    for target, layers in wanted.items():
        count, owner = target.count_reusable(layers), target.path.rpartition(".")[2]
        if target.attribute in owners or owner in names:
            count = sum(isinstance(layer, ModuleLayer) for layer in target.layers[:count])
            names.add(target.attribute)
        if not count == len(layers) == len(target.layers):
            counts[target] = count
            owners.add(owner)
    return counts


def remove(targets: list[Target]) -> None:
    _truncate_all(dict.fromkeys(targets, 0))


def _truncate_all(keep_counts: dict[Target, int]) -> None:
    with lazypatch.group("mindspeed"):  # one search for copies, instead of one for each patch
        for target, count in keep_counts.items():
            target.truncate(count)


def _extend_all(wanted: dict[Target, list[Layer]]) -> None:
    """Add the layers that each target still lacks, in the order of the targets.

    Patches that apply at once go in a group, because a group searches for copies only once. But if
    one patch of a group fails, all are undone. So a patch that has to wait for an import, and may
    fail then, is added outside any group.
    """
    for target, layers in wanted.items():  # dummies first, since any target may need them
        target.extend_to([layer for layer in layers if isinstance(layer, ModuleLayer)])
    for is_loaded, neighbours in groupby(wanted, key=lambda target: target.is_loaded):
        targets = list(neighbours)
        if is_loaded:
            with lazypatch.group("mindspeed"):
                for target in targets:
                    target.extend_unless_waiting(wanted[target])
        for target in targets:
            target.extend_to(wanted[target])


def _check_packages(layers: list[Layer]) -> None:
    """Raise if a target's top-level package is not installed, and no patch makes a dummy of it.

    lazypatch would not raise: it would leave the patch pending for ever.
    """
    present = {layer.target.partition(".")[0] for layer in layers if layer.create_dummy}
    for layer in layers:
        top = layer.target.partition(".")[0]
        if top not in present:
            if sys.modules.get(top) is None and (top in sys.modules or not _paths.find_spec(top)):
                raise ModuleNotFoundError(
                    f"No module named {top!r}, which the patch of {layer.target} "
                    f"(from {layer.origin}) needs; "
                    "create_dummy=True stands in for it",
                    name=top,
                )
            present.add(top)
