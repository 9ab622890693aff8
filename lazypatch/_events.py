"""What makes patches due: a module executes, a lazy name is reached, a patch comes or goes."""

import sys

from lazypatch import _aliases, _cpython, _lazy, _loader, _registry, _traps, _watching
from lazypatch._apply import Run
from lazypatch._cpython import namespace
from lazypatch._errors import PatchError
from lazypatch._messages import Refusal, without_machinery
from lazypatch._outcome import evict, repeat_failure
from lazypatch._registry import Record, executing, lock
from lazypatch._slot import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from lazypatch._early import EarlyPatches
    from lazypatch._stack import Stack


def new_run(importing: "str | None" = None, batch: "dict[Stack, None] | None" = None) -> Run:
    return Run(watch_module, _reach, importing, batch)


def complete(run: Run, records: "Iterable[Record]" = ()) -> None:
    try:
        run.advance(records)
    finally:
        run.conclude()
    run.report()


def undo(records: "Iterable[Record]") -> None:
    run = new_run(batch=_registry.thread.batch)
    try:
        run.undo(records)
    finally:
        run.conclude()
    run.report()


def spread(stacks: "dict[Stack, None]") -> None:
    run = new_run()
    run.change.unspread.update(stacks)
    complete(run)


class Execution:
    """The block in which a watched module's body runs. Its patches apply on the way out."""

    def __init__(self, name: str, module: object, loader: object = None) -> None:
        self.name = name
        self.module = module
        self._loader = loader
        self._is_public = sys.modules.get(name) is module
        self._is_reload = self._is_public and _cpython.is_reloading(name)
        self._early: EarlyPatches | None = None
        self._runs: list[Run] = []

    def __enter__(self) -> None:
        records = _watching.watching(self.name)
        for record in records:
            if record.state == "failed" and self.name in (record.anchor, record.failed_in):
                raise repeat_failure(record)
        # Copies of the old values can be told from the new ones only now.
        stacks = [stack for record in records if self._renews(record) for stack in record.stacks]
        _aliases.survey(stacks)
        for stack in stacks:
            if self._is_public and namespace(stack.slot.owner()).get("__name__") == self.name:
                stack.is_superseded = True
            stack.drop_if_unreachable()
        for child, module in _registry.orphans.pop(self.name, {}).items():
            if sys.modules.get(f"{self.name}.{child}") is module:
                namespace(self.module).setdefault(child, module)
        early = [record for record in records if record.early]
        if early:
            self.expect_early(early).prepare(self._loader)
        if self._is_public:
            executing[self.name] = True

    def __exit__(self, error_type: object, error: "BaseException | None", _: object) -> None:
        try:
            if self._early is not None:
                self._early.restore_loader()
            if error is None:
                self.finish()
            else:
                self.abandon()
        except PatchError as failure:
            failure.__traceback__ = without_machinery(failure.__traceback__)
            _cpython.drop_own_frame(failure)
            raise
        finally:
            if self._is_public:
                executing.pop(self.name, None)

    def finish(self) -> None:
        name = self.name
        module = sys.modules.get(name, self.module) if self._is_public else self.module
        if _cpython.is_asleep(module):
            _loader.attach(namespace(module)["__spec__"], Execution)
            return
        _aliases.remember(module)
        run = self._new_run(module)
        with lock:  # a thread that registers from here on applies its patch itself
            records = [record for record in _watching.watching(name) if self._concerns(record)]
            for record in records:
                if self._renews(record) and not (self._early and self._early.is_done(record)):
                    record.round += 1
            if self._is_public:
                executing[name] = False  # last: other threads read it without the lock
        run.redefined = [record for record in records if self._redefines(record)]
        with _BoundInPackage(name, module if self._is_public else None):
            try:
                complete(run, records)
            except BaseException:
                self.abandon()
                raise

    def abandon(self) -> None:
        """The import fails."""
        if not self._is_reload:
            for run in reversed(self._runs):
                run.roll_back()
        for record in _watching.watching(self.name):
            if record.awaited == self.name and self.name not in record.target.modules:
                if _registry.thread.stranded is not None:
                    _registry.thread.stranded.append(record)
                elif record.is_due:
                    run = new_run()
                    run.fail(record, Refusal(f"its ref needs {self.name}, whose import failed"))
                    run.errors.clear()  # the import's own error is on its way
                    complete(run)

    def expect_early(self, records: "list[Record]") -> "EarlyPatches":
        with lock:
            from lazypatch._early import EarlyPatches
        self._early = EarlyPatches(
            self.name, self.module, records, lambda due: complete(self._new_run(self.module), due)
        )
        return self._early

    def _renews(self, record: Record) -> bool:
        return record.anchor == self.name or self._redefines(record)

    def _redefines(self, record: Record) -> bool:
        definition = record.definition
        is_on = definition is not None and record.state == "applied"
        return is_on and definition.modules[-1] == self.name  # type: ignore[union-attr]

    def _concerns(self, record: Record) -> bool:
        """A lazy name's patch watches a whole package, for the one module that holds the name."""
        if record in _registry.watchers.get(self.name, ()):
            return True
        return record.lazy_name is not None and _lazy.holds(self.module, record.lazy_name)

    def _new_run(self, module: object) -> Run:
        run = new_run(self.name)
        run.ready = {self.name: module}
        if self._is_public and not self._is_reload:
            run.fresh = self.name
        self._runs.append(run)
        return run


class _BoundInPackage:
    """Python binds a submodule only after its import, but a ref's module may need it sooner."""

    def __init__(self, name: str, module: object) -> None:
        package, _, self._child = name.rpartition(".")
        self._module = module
        self._siblings = namespace(sys.modules.get(package))
        self._is_needed = module is not None and self._child not in self._siblings

    def __enter__(self) -> None:
        if self._is_needed:
            self._siblings[self._child] = self._module

    def __exit__(self, *exc_info: object) -> None:
        if self._is_needed and self._siblings.get(self._child) is self._module:
            del self._siblings[self._child]


def watch_module(name: str) -> bool:
    """Hear of the end of an execution that began unwatched. False if it is over."""
    if name not in executing and _cpython.is_being_imported(name):
        # The lock's hook goes first: by the time it is too late for that one, the module is done.
        _cpython.after_import(name, lambda: after_unwatched_import(name))
        spec = namespace(sys.modules.get(name)).get("__spec__")
        if spec is not None and namespace(spec).get("_initializing"):
            _cpython.after_execution(spec, lambda: after_unwatched_execution(name))
    module = sys.modules.get(name)
    if _cpython.is_asleep(module):
        _loader.attach(namespace(module)["__spec__"], Execution)
        return True
    return module is None or _watching.is_running(name, module)


def after_unwatched_import(name: str) -> None:
    module = sys.modules.get(name)
    spec = namespace(module).get("__spec__")
    if namespace(spec).get("_initializing"):  # an import cycle took the lock a second time
        watch_module(name)
    elif any(record.is_due for record in _watching.watching(name)):
        after_unwatched_execution(name)


def after_unwatched_execution(name: str, renews: bool = False) -> None:
    """With ``renews``, patches that have been applied to an earlier module are due again."""
    module = sys.modules.get(name)
    execution = (Execution if renews else _LateExecution)(name, module)
    if module is None:
        execution.abandon()
        return
    try:
        if renews:
            execution.__enter__()
        execution.__exit__(None, None, None)
    except BaseException:
        if not _cpython.is_reloading(name):
            evict(name)
        raise


class _LateExecution(Execution):
    """Only patches that came while it ran wait for it, and they are due already."""

    def _renews(self, record: Record) -> bool:
        return False

    def _redefines(self, record: Record) -> bool:
        return False


def _reach(module: object, name: str, value: object) -> object:
    """Patch a lazy name on its first use, and return what the user gets."""
    _traps.set_aside(module, name, value)
    records = _traps.waiting_for(module, name)
    for record in records:
        if record.state == "failed":
            raise repeat_failure(record)
    run = new_run()
    run.reached = (module, name, value)
    run.ready = {record.anchor: module for record in records if record.anchor}
    try:
        complete(run, records)
    except BaseException:
        run.roll_back()
        _traps.set_aside(module, name, value)
        raise
    if not records and value is not ABSENT and name not in namespace(module):
        return _traps.fetch(module, name)  # another thread has been quicker
    held = namespace(module).get(name, ABSENT)
    if held is not ABSENT and not _cpython.is_lazy_import(held):
        return held
    for record in records:
        for stack in record.stacks[-1:]:
            if stack.base is value:
                return stack.installed()
    return value
