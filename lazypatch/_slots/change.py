"""Changing a stack, and passing the change on to its copies and to the stacks built on it.

Building a value runs the user's decorators, and user code must not run under the lock. So each
change here has three steps:

1. Under the lock, read the stack's layers and its ``revision``.
2. Without the lock, build the new value.
3. Under the lock, store it, but only if the revision is still the same.

If it is not, then another thread has changed the stack in between, or a decorator has. The value
would lack that change, so it is thrown away, and the work starts again at step 1. That is what
each ``while True`` below is for.

A change never relies on another thread to finish its work. It goes through all of a stack's copies
itself, and the stack stays listed until every change on it is over, even if it has no layers.
"""

from lazypatch._errors import Refusal, describe
from lazypatch._hints import Callable, Collection
from lazypatch._raw import ABSENT
from lazypatch._registry import Record, lock
from lazypatch._slots import Slot, copies, search, versions
from lazypatch._slots.stack import (
    CONFLICT,
    Footprint,
    Layer,
    LayerFailure,
    Layers,
    Reach,
    Stack,
    Version,
    by_slot,
    inheriting,
    new_stack,
    stack_at,
)


class Change:
    """Some changes to stacks, which share one search for copies.

    The known copies follow each change at once. Unknown ones are found by ``find_copies``, which
    looks through the modules, and ends the change. The caller chooses when, and empties the lists.
    """

    def __init__(self, unsearched: "dict[Stack, None]", warnings: "list[str]") -> None:
        self._unsearched = unsearched  # in use since the last search
        self.broken_layers: list[LayerFailure] = []  # they raised on a new value, and are off
        self.replaced_values: list[object] = []  # the path of another patch may run through one
        self.added: list[tuple[Stack, Record]] = []  # for taking the change back
        self.warnings = warnings  # about an undo that was not whole

    def stack_for(self, slot: Slot, served: object = ABSENT) -> Stack:
        """The stack that is in force on the slot. If there is none, it is made, with its parent.

        ``served`` is the value of a lazy name.
        """
        search.load_tools()
        while True:
            with lock:
                stack = stack_at(slot)
                if stack is not None and (stack.layers or served is ABSENT or stack.base is served):
                    return self.use(stack)
                stack = new_stack(slot, served)
            parent = copies.parent_of(slot, stack.copied_value)
            with lock:
                rival = stack_at(slot)
                is_overtaken = rival is not None and (rival.layers or rival.base is stack.base)
                if is_overtaken or slot.read() is not stack.original:
                    continue
                if parent is None or parent.is_listed:
                    stack.enlist()
                    if parent is not None:
                        copies.attach(stack, parent)
                    else:
                        _take_over_vacated(stack)
                    return self.use(stack)

    def use(self, stack: Stack) -> Stack:
        """Keep the stack listed until the next search, and have that look at it."""
        if stack not in self._unsearched:  # which belongs to this thread
            with lock:
                self._unsearched[stack] = None
                stack.users += 1
        return stack

    def add(
        self,
        patch: Footprint,
        payload: object,
        reach: "Reach",
        stack: Stack,
        is_for_earlier_execution: bool = False,
    ) -> bool:
        """Put a layer on a stack. False if other code has overwritten the attribute meanwhile.

        Nothing is added if the patch lies there already, or has been undone.
        """
        layer, record = Layer(patch, payload, reach, stack.base), patch.record
        while True:
            with lock:
                revision, before = stack.revision, stack.layers
            if before and any(other.record is record for other in before):
                return True
            if layer.hides_below and before:
                record.refuse_rivals(
                    (each.record for each in before if each.hides_below), *CONFLICT
                )
            layers = (*before, layer)
            value = stack.build(layers)
            if value is not stack.base and (why := stack.slot.why_unread(stack.base, value)):
                raise Refusal(why)
            version = versions.prepare(stack, value, layers)
            with lock:
                if record.state == "undone":
                    return True
                if not (stack.is_listed and (is_for_earlier_execution or stack.is_in_force)):
                    return False
                if stack.revision == revision:
                    _join(patch, stack)  # first, so that an undo finds it after Ctrl-C
                    self._commit(stack, layers, value, version)
                    is_for_copies = layer.reaches_copies or layer.reaches_by_name
                    stack.seeks_copies |= is_for_copies and not record.in_place
                    self.added.append((stack, record))
                    break
        stack.slot.flush()
        self.pass_on(stack)
        return True

    def remove(
        self, stack: Stack, records: "Collection[Record]", has_new_body: bool = False
    ) -> None:
        """Rebuild a stack without these patches, and on whatever lies under it now.

        Taking a patch off must not fail. So a wrapper that raises on the new value comes off too.
        ``has_new_body`` says that the patches in place on its function have changed. That is news
        for its copies, even if the attribute itself holds another value by now.
        """
        dropped = set(records)
        self._attempt(stack.slot.refresh, stack)
        while True:
            with lock:
                revision, before = stack.revision, stack.layers
            layers = tuple(layer for layer in before if layer.record not in dropped)
            try:
                value = stack.build(layers) if stack.is_alive else ABSENT
            except LayerFailure as failure:
                self.broken_layers.append(failure)
                dropped.add(failure.record)
                continue
            version = versions.prepare(stack, value, layers)
            with lock:
                if stack.revision != revision:
                    continue
                # The same value can be news too: a replacement that was also the base until now.
                is_news = version is not None and id(value) not in stack.versions
                is_news |= value is not stack.installed
                if layers != before or has_new_body or (is_news and stack.is_in_force):
                    self._commit(stack, layers, value, version)
                break
        self._attempt(stack.slot.flush, stack)
        with lock:  # only now, so that another undo finishes what Ctrl-C has cut short
            _leave([layer.footprint for layer in before], stack)
        self.pass_on(stack)

    def remove_all(self, footprints: "Collection[Footprint]") -> None:
        """Take these patches off wherever they lie, with one rebuild for each stack."""
        by_stack: dict[Stack, list[Footprint]] = {}
        for footprint in footprints:
            for stack in footprint.stacks:
                by_stack.setdefault(stack, []).append(footprint)
        # Copies first, so that none is rebuilt for a parent that is about to change again.
        for stack in sorted(by_stack, key=_depth)[::-1]:
            self.remove(stack, [footprint.record for footprint in by_stack[stack]])
            with lock:
                _leave(by_stack[stack], stack)  # Ctrl-C may have left one there without a layer

    def pass_on(self, stack: Stack) -> None:
        """Update a stack's known copies, and rebuild the patches on subclasses that inherit it."""
        known = list(stack.copies)
        for copy in known:
            if copy.parent_revision != stack.revision:
                self._update_copies(stack, known)
            if copy.layers:
                self.remove(copy, ())
            elif copy.copies:
                self.pass_on(copy)
        for subclass in list(inheriting.get(stack.slot.key, ())) if inheriting else ():
            if subclass.layers and subclass.is_alive and subclass.is_outdated:
                self.remove(subclass, ())
        for other in stack.built_on_it():
            self.remove(other, (), has_new_body=True)

    def find_copies(self, just_imported: "str | None" = None) -> None:
        """Find the copies of all that has changed, and bring them up to date.

        ``just_imported`` names a module that has just run for the first time, which narrows the
        search.
        """
        while self._unsearched:
            with lock:
                stacks = {stack: stack.revision for stack in self._unsearched}
                self._unsearched.clear()
            try:
                self._search(list(stacks), just_imported)
                with lock:
                    # For the others, a later change is yet to search.
                    for stack in (each for each in stacks if each.revision == stacks[each]):
                        stack.seeks_copies = False
                        versions.forget_unheld(stack)
            finally:
                with lock:
                    for stack in stacks:
                        stack.users -= 1
                    for stack in stacks:
                        _prune(stack)

    def retire(self, stacks: "list[Stack]", module_name: "str | None") -> None:
        """A module is about to run again, so these stacks are going to give way to new ones.

        Their copies are sought now, while they can still be told from copies of the new values.
        ``module_name`` is None if the module runs outside ``sys.modules``, and so replaces nothing.
        """
        revisions = {stack: stack.revision for stack in stacks}
        copies.attach_holders(stacks, is_thorough=True)
        with lock:
            for stack in stacks:  # so that the search at the end of a batch does not look again
                stack.seeks_copies &= stack.revision != revisions[stack]
            for stack in sorted(stacks, key=_depth, reverse=True):
                _outdate(stack, module_name)

    def finish_all(self) -> None:
        """Finish the changes that were cut short, as other threads' are in a forked child."""
        with lock:
            stacks = list(
                stack for listed in by_slot.values() for stack in listed if not stack.parent
            )
        for stack in stacks:
            self.remove(self.use(stack), ())
        with lock:
            for stack in [stack for listed in versions.by_value.values() for stack in listed]:
                self.use(stack)

    def _attempt(self, step: "Callable[[], None]", stack: Stack) -> None:
        """A table that has been locked since it was patched must not stop the rest of an undo."""
        try:
            step()
        except Exception as error:
            self.warnings.append(f"the item {stack.slot.name} is not restored: {describe(error)}")

    def _search(self, stacks: "list[Stack]", just_imported: "str | None") -> None:
        if not any(each.versions or each.seeks_copies or each.copies for each in stacks):
            return
        began = search.Moment(search.running_modules())
        has_found = copies.attach_holders(stacks, just_imported)
        while True:
            for stack in stacks:  # even if none was found: another thread may have attached one
                self.pass_on(stack)
            if not has_found:
                return
            has_found = copies.attach_latecomers(stacks, began)

    def _commit(
        self, stack: Stack, layers: Layers, value: object, version: "Version | None"
    ) -> None:
        if stack.layers or layers:
            self.replaced_values.append(stack.installed if stack.layers else stack.base)
            self.use(stack)
        stack.attach_repeats(layers)
        # Under a replacement in place the name has held its base, and others may have copied that.
        leaves_base = bool(stack.layers) and stack.installed is stack.base is not value
        stack.commit(layers, value)
        stack.seeks_copies |= leaves_base and (stack.reaches_copies or stack.reaches_by_name)
        versions.note(stack, version)

    def _update_copies(self, stack: Stack, known: "list[Stack]") -> None:
        """As a rule they all want the same layers, and so share one value."""
        while known := [
            copy
            for copy in known
            if copy.parent is stack and copy.parent_revision != stack.revision
        ]:
            for layer in stack.layers:
                for copy in known:
                    if copy.module_name in layer.spared_modules:
                        if copy.slot.name == stack.slot.name:
                            layer.look_at_own_modules()
            wanting: dict[Layers, list[Stack]] = {}
            with lock:
                revision = stack.revision
                for copy in known:
                    wanting.setdefault(copy.layers_wanted(), []).append(copy)
            try:
                for layers, alike in wanting.items():
                    self._hand_down(stack, revision, layers, alike)
                if stack.revision == revision:
                    return
            except LayerFailure as failure:
                self.broken_layers.append(failure)
                self.remove(stack, [failure.record])
                return

    def _hand_down(self, stack: Stack, revision: int, layers: Layers, alike: "list[Stack]") -> None:
        """Give these copies the value of these layers, unless the stack has changed meanwhile."""
        with lock:
            if stack.revision != revision:
                return
            value = stack.installed
            # As a rule they are to hold what the stack holds, which is a version already.
            is_known = bool(layers) and layers == stack.layers == stack.layers_in(value)
            if is_known and stack.is_in_force and not stack.is_outdated:
                self._rebase(stack, alike, value, layers)
                return
        value = stack.build(layers) if layers else stack.base
        version = versions.prepare(stack, value, layers)
        with lock:
            if stack.revision == revision and self._rebase(stack, alike, value, layers):
                versions.note(stack, version)

    def _rebase(self, stack: Stack, alike: "list[Stack]", given: object, layers: Layers) -> bool:
        """Call under the lock. Returns whether any of the copies has changed."""
        has_changed = False
        for copy in alike:
            if copy.parent is not stack:
                continue
            value = copy.base if given is ABSENT else given  # a patch had added the name
            if not layers and any(layer.reaches_by_name for layer in copy.taken):
                if copy.slot.name != stack.slot.name:
                    copy.wants_patch_back = True
                elif given is ABSENT:
                    value = None
            if value is not copy.base or layers != copy.taken:
                has_changed = True
                self.replaced_values.append(copy.base)
                copy.rebase(value, layers)
            if not copy.layers and copy.installed is not copy.original:
                copy.store(copy.original)
            copy.parent_revision = stack.revision
        return has_changed


def _depth(stack: Stack) -> int:
    return sum(1 for _ in stack.lineage())


def _join(footprint: Footprint, stack: Stack) -> None:
    """The patch's main stack stays last. One below it, on the name that it spells, goes first."""
    if not footprint.stacks:
        footprint.stacks = (stack,)
        return
    for dead in [other for other in footprint.stacks if not other.is_alive]:
        _let_go(dead)
    others = footprint.stacks
    is_below = any(above in others for above in stack.lineage())
    footprint.stacks = (stack, *others) if is_below else (*others, stack)


def _leave(footprints: "list[Footprint]", stack: Stack) -> None:
    """For those of them that have no layer on it."""
    for footprint in set(footprints).difference([layer.footprint for layer in stack.layers]):
        footprint.stacks = tuple(other for other in footprint.stacks if other is not stack)


def _let_go(stack: Stack) -> None:
    """Drop a stack whose values nobody can reach any more. Call under the lock."""
    footprints = [layer.footprint for layer in stack.layers]
    stack.commit((), stack.original)
    _leave(footprints, stack)
    versions.forget_unheld(stack)
    _prune(stack)


# Letting go of the stacks that no patch needs any more. Call all of this under the lock.
#
# A copy's stack is needed while a patch is on it or above it, or while it ``wants_patch_back``.
# Also, a name that a patch has added has no original to give back to its copies. So after undo its
# tree is kept, and a later patch that adds the name again takes the copies over.

_vacated: "dict[tuple[object, str], Stack]" = {}  # the tops of those trees, by module and name


def _outdate(stack: Stack, module_name: "str | None") -> None:
    if module_name is not None and stack.module_name == module_name:
        stack.module_ran_again = True
    _prune(stack)
    if stack.is_spent:
        _let_go(stack)


def _prune(stack: Stack) -> None:
    """Delist the stacks below and above this one that nothing needs."""
    top = stack.top
    if stack.copies:
        _prune_copies(stack, _keeps_copies(stack))
    above: Stack | None = stack
    while above is not None and _is_idle(above):
        parent = above.parent
        if parent and _keeps_copies(parent) and above.is_in_force:
            break
        above.delist()
        above = parent
    if top.is_listed and not top.layers and top.is_vacant:
        _vacated[_address(top)] = top
    elif _vacated and _vacated.get(_address(top)) is top:
        del _vacated[_address(top)]


def _prune_copies(stack: Stack, is_kept: bool) -> None:
    for copy in list(stack.copies):
        if copy.copies:
            _prune_copies(copy, is_kept or bool(copy.layers or copy.users))
        if not (is_kept and copy.is_in_force) and _is_idle(copy):
            copy.delist()


def _keeps_copies(stack: Stack) -> bool:
    """Whether a patch is on the stack or above it, or one may be again if the name comes back."""
    if stack.layers or stack.users:
        return True
    return stack.is_vacant if stack.parent is None else _keeps_copies(stack.parent)


def _is_idle(stack: Stack) -> bool:
    is_waiting = stack.wants_patch_back and stack.is_in_force
    return not (stack.layers or stack.users or stack.copies or stack.versions or is_waiting)


def _take_over_vacated(stack: Stack) -> None:
    """The name's module may be a new object by now, as a dummy is after it was taken away."""
    earlier = _vacated.pop(_address(stack), None) if _vacated and stack.is_vacant else None
    if earlier is not None:
        for copy in list(earlier.copies):
            copy.attach(stack, ())
        if _is_idle(earlier):
            earlier.delist()


def _address(stack: Stack) -> "tuple[object, str]":
    return stack.module_name, stack.slot.name
