"""Bring lazypatch's own ("native") patches in line with what has been registered.

Each ``Target`` holds the layers that are on one dotted name. ``apply()`` compares them with the
wanted layers, keeps the inner ones that match, undoes the rest, and adds the new ones.

Copies (``from m import f``) complicate this. lazypatch does not give new layers to some copies, so
``_copies`` rebinds those by hand, but it only recognizes a copy that holds the original. A copy
that was imported while the target was patched holds a patched value, so neither would update it. We
call that a frozen copy. lazypatch does restore a frozen copy on undo. So ``apply()`` undoes the
target's replacement and all its wrappers, which puts the original in the copy, and then adds them
again. Now ``_copies`` recognizes the copy and rebinds it.
"""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import lazypatch
from lazypatch.mindspeed import _copies, _paths
from lazypatch.mindspeed._layers import Layer, ModuleLayer, Replacement, Wrapper


class Target:
    """One dotted name and the layers that are on it, innermost first."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path, self.attribute = _paths.split(name)
        self.layers: list[Layer] = []
        self.has_been_applied = False

    def count_reusable(self, wanted: list[Layer]) -> int:
        """Count the layers, from the innermost, that already match ``wanted``."""
        count = 0
        for layer, other in zip(self.layers, wanted, strict=False):
            if not layer.satisfies(other):
                break
            count += 1
        return count

    def has_frozen_copy(self, spared_modules: set[str]) -> bool:
        """Whether a frozen copy of this target may exist (see the module's docstring).

        ``spared_modules`` are those of the layers that are about to be added.
        """
        if any(layer.skips_copies for layer in self.layers):
            return True
        names = _paths.namespace(_paths.loaded_owner(self.path))
        spared_modules = spared_modules.union(*(layer.spared_modules for layer in self.layers))
        return self.attribute in names and any(
            _paths.namespace(sys.modules.get(spared)).get(self.attribute) is names[self.attribute]
            for spared in spared_modules
        )

    def truncate(self, count: int) -> None:
        """Undo all but the innermost ``count`` layers."""
        while len(self.layers) > count:
            self.layers.pop().undo()

    def extend_to(self, wanted: list[Layer]) -> None:
        for layer in wanted[len(self.layers) :]:
            self.layers.append(layer)
            layer.add()

    def remove_wrappers(self) -> None:
        with _updating_copies([self]):
            self.truncate(sum(not isinstance(layer, Wrapper) for layer in self.layers))

    def iter_rebinding(self) -> Iterator[_copies.Rebinding]:
        """Yield the rebinding for this target's copies, if it is a global of a loaded module."""
        owner = _paths.loaded_owner(self.path)
        names = _paths.namespace(owner)
        if self.attribute is not None and self.attribute in names:
            original = _paths.original(owner, self.attribute)
            new = [layer.payload for layer in self.layers if isinstance(layer, Replacement)]
            yield _copies.Rebinding(self.attribute, original, names[self.attribute], *new)


# The targets that have layers, by the last part of their dotted name. Each inner dict is an
# ordered set, with the most recently changed target last.
_active_targets: dict[str | None, dict[Target, None]] = {}


def apply(wanted: dict[Target, list[Layer]]) -> None:
    """Give each target its wanted layers. If that fails, every target keeps the layers it had."""
    changed = {
        target: layers
        for target, layers in wanted.items()
        if not target.count_reusable(layers) == len(layers) == len(target.layers)
    }
    _check_packages([layer for layers in changed.values() for layer in layers])
    with _updating_copies(changed):
        keep_counts = {target: target.count_reusable(layers) for target, layers in changed.items()}
        # Rebuild these from the original, so that their frozen copies get updated (see the module's
        # docstring). Their module layer can stay, so that dummy modules survive.
        to_rebuild = _targets_with_frozen_copies(changed)
        for target in to_rebuild:
            modules = sum(isinstance(layer, ModuleLayer) for layer in target.layers)
            keep_counts[target] = min(modules, keep_counts.get(target, modules))
        plan = {
            target: target.layers[:] for target in to_rebuild if target not in changed
        } | changed
        before = {target: target.layers[:] for target in plan}
        _truncate_all(keep_counts)
        try:
            _extend_all(plan)
        except BaseException:
            _truncate_all(keep_counts)
            _extend_all(before)
            raise
    for target in changed:
        target.has_been_applied = True


def remove(targets: list[Target]) -> None:
    with _updating_copies(targets):
        _truncate_all(dict.fromkeys(targets, 0))


def _targets_with_frozen_copies(changed: dict[Target, list[Layer]]) -> list[Target]:
    """Return the targets whose frozen copies would miss this change.

    Two dotted names can lead to the same attribute, so this checks every active target whose last
    part matches that of a changed one.
    """
    spared_modules: dict[str | None, set[str]] = {}
    for target, layers in changed.items():
        spared_modules.setdefault(target.attribute, set()).update(
            *(layer.spared_modules for layer in layers)
        )
    return [
        target
        for name in spared_modules
        for target in _active_targets.get(name, ())
        if target.has_frozen_copy(spared_modules[name])
    ]


def _truncate_all(keep_counts: dict[Target, int]) -> None:
    with lazypatch.group("mindspeed"):  # one search for copies, instead of one for each patch
        for target, count in keep_counts.items():
            target.truncate(count)


def _extend_all(changed: dict[Target, list[Layer]]) -> None:
    """Add the layers that each target still lacks.

    Patches that apply at once go in a group, because a group searches for copies only once. But if
    one patch of a group fails, all are undone. So a patch that has to wait for an import, and may
    fail then, is added outside the group.
    """
    with lazypatch.group("mindspeed"):
        for target, layers in changed.items():
            count = len(target.layers)
            if _paths.loaded_owner(target.path) is not None:
                target.extend_to(layers)
                added = [patch for layer in target.layers[count:] for patch in layer.patches]
                if any(patch.state == "pending" for patch in added):
                    # The module is still executing, or the name is lazy. Add it again below.
                    target.truncate(count)
    # Targets with create_dummy go first, because the others may need the dummies they make.
    for target in sorted(changed, key=lambda target: not _makes_dummies(changed[target])):
        target.extend_to(changed[target])


def _makes_dummies(layers: list[Layer]) -> bool:
    return any(layer.create_dummy for layer in layers)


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
                    f"(from {layer.origin.file_and_line}) needs; "
                    "create_dummy=True stands in for it",
                    name=top,
                )
            present.add(top)


@contextmanager
def _updating_copies(targets: Collection[Target]) -> Iterator[None]:
    """Restore the hand-rebound copies before a change of layers, and rebind them after it.

    Every change of layers must happen inside this block, which also keeps ``_active_targets`` up to
    date.
    """
    names = {target.attribute for target in targets}
    for name in filter(None, names):
        _copies.restore(name)
    try:
        yield
    finally:
        for target in targets:
            same_attribute = _active_targets.setdefault(target.attribute, {})
            same_attribute.pop(target, None)
            if target.layers:
                same_attribute[target] = None
        _copies.rebind(
            each
            for name in names
            for target in _active_targets[name]
            for each in target.iter_rebinding()
        )
