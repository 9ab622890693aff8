"""What makes patches due: a module executes, a lazy name is used, a patch comes or goes.

Each such event gets a ``Run`` of its own. A patch that cannot go on in that run asks for a later
event, by watching a module or by setting a trap.

There are two ways to hear of a module's execution. As a rule the hook has seen the import begin,
and our loader runs the body inside an ``Execution``. But the import may have begun before the patch
was registered, or have no loader that we can stand in for. Then ``_cpython`` gets importlib to call
back at its end, and an ``Execution`` with an empty body takes place at that moment.
"""

import sys

from lazypatch import _cpython, _registry, _watching
from lazypatch._apply import lifecycle, loader, packages, patterns
from lazypatch._apply.run import Run, retry_in_this_run
from lazypatch._apply.wording import repeated_failure
from lazypatch._cpython import namespace
from lazypatch._errors import PatchError, Refusal, without_machinery
from lazypatch._layers import search
from lazypatch._layers.change import Change
from lazypatch._lookup import lazy, traps
from lazypatch._registry import Record, lock
from lazypatch._slot import ABSENT
from lazypatch._watching import executing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable
    from importlib.machinery import ModuleSpec
    from typing import Any

    from lazypatch._apply.early import EarlyPatches
    from lazypatch._apply.edits import Edited, Reader
    from lazypatch._layers.stack import Stack


def new_run(**event: "Any") -> Run:
    """``event`` holds the keyword arguments of ``Run``."""
    return Run(watch_module, _on_lazy_use, **event)


def undo(records: "Iterable[Record]") -> None:
    new_run(batch=current_batch()).complete(undone=records)


def undo_everything(records: "list[Record]") -> None:
    """Also finishes what other threads have begun, since in a forked child they never will."""
    run = new_run(batch=current_batch())
    try:
        run.undo(records, resumes=True)
        run.change.finish_all()
    finally:
        run.complete()


def current_batch() -> "dict[Stack, None] | None":
    thread = _registry.thread
    return thread.batch if thread.batch is not None and thread.is_in_batch() else None


def fail_now(record: Record, cause: Exception, is_raised: bool = True) -> None:
    """Fail a patch outside any run. Raises its error, unless its group handles that."""
    run = new_run()
    run.fail(record, cause, is_raised)
    run.complete()


def find_copies(batch: "dict[Stack, None]") -> None:
    """The search that a batch has put off until its end."""
    new_run(batch=batch, ends_batch=True).complete()


class Execution:
    """The block in which a watched module's body runs. Its patches apply on the way out."""

    def __init__(self, name: str, module: object, real_loader: object = None) -> None:
        self.name = name
        self.module = module
        self._loader = real_loader
        # Someone can also execute a spec by hand, and keep the module to themselves.
        self._is_in_sys_modules = sys.modules.get(name) is module
        self._is_reload = self._is_in_sys_modules and _cpython.is_reloading(name)
        self._early: EarlyPatches | None = None
        self._edited: Edited | None = None
        self._restore_loader: Callable[[], None] = lambda: None
        self._runs: list[Run] = []

    def __enter__(self) -> None:
        try:
            self._prepare()
        except PatchError as failure:
            _drop_machinery(failure)
            raise

    def _prepare(self) -> None:
        records = _watching.watching(self.name)
        for record in records:
            if record.state == "failed":
                if self.name == record.failed_in or self._is_target_of(record):
                    raise repeated_failure(record)
            elif record.verb.matches_many:
                patterns.forget(record, self.module)
        stacks = [stack for record in records if self._renews(record) for stack in record.stacks]
        Change().retire(stacks, self.name if self._is_in_sys_modules else None)
        packages.adopt_orphans(self.name, self.module)
        if any(record.is_early or record.verb.edits_text for record in records):
            self._change_code(records)
        if self._is_in_sys_modules:
            executing[self.name] = True

    def __exit__(self, error_type: object, error: "BaseException | None", _: object) -> None:
        try:
            self._restore_loader()
            if error is None:
                self.finish()
            else:
                self.abandon()
        except PatchError as failure:
            _drop_machinery(failure)
            raise
        finally:
            if self._is_in_sys_modules:
                executing.pop(self.name, None)

    def finish(self) -> None:
        """The body has run. Start a new round for the module's patches, and apply them."""
        name = self.name
        # The body may have put another object in its place, and that is what importers get.
        module = sys.modules.get(name, self.module) if self._is_in_sys_modules else self.module
        if _cpython.is_asleep(module):  # that was LazyLoader, and the real execution is yet to come
            loader.attach(namespace(module)["__spec__"], Execution)
            return
        search.remember_module(module)
        with lock:
            records = [record for record in _watching.watching(name) if self._concerns(record)]
            for record in records:
                if self._renews(record) and not (self._early and self._early.is_done(record)):
                    lifecycle.start_round(record)
            # A thread that registers a patch from here on applies it itself. This comes last,
            # because other threads read it without the lock, and must find the new round begun.
            if self._is_in_sys_modules:
                executing[name] = False
        run = self._new_run(module, [record for record in records if self._redefines(record)])
        with packages.BoundInPackage(name, module if self._is_in_sys_modules else None):
            try:
                run.complete(records)
            except BaseException:
                self.abandon()
                raise

    def abandon(self) -> None:
        """The import fails. Take back what was applied, and see to the refs that waited for it."""
        if not self._is_reload:  # after a failed reload the module stays in use
            for run in reversed(self._runs):
                run.roll_back()
            for record in self._edited.records if self._edited else ():
                if record.state in ("applied", "skipped"):
                    lifecycle.reopen(record)
        for record in _watching.watching(self.name):
            if record.ref_waits_for == self.name and self.name not in record.target.modules:
                # Inside a run this import was a ref's attempt, and the next attempt may work.
                if not retry_in_this_run(record) and record.is_due:
                    cause = Refusal(f"its ref needs {self.name}, whose import failed")
                    fail_now(record, cause, is_raised=False)

    def edit(self, name: str, read: "Reader", more: "list[Record]") -> "Edited | None":
        """Apply the edits of the module ``name``, which for a program is not its own name."""
        from lazypatch._apply import edits

        def fail(record: Record, cause: Exception) -> None:
            run = self._new_run(self.module)
            run.fail(record, cause)
            run.complete()

        self._edited = edits.before_execution(name, self.module, read, fail, more)
        return self._edited

    def _change_code(self, records: "list[Record]") -> None:
        """Have the loader run the edited text, with the calls for early patches in it."""
        from lazypatch._source import loading

        code = text = None
        if any(record.verb.edits_text for record in records):
            from lazypatch._apply.edits import reader

            if edited := self.edit(self.name, reader(self.name, self._loader), []):
                code, text = edited.code, edited.text
        early = [record for record in records if record.is_early]
        if early and (patches := self.expect_early(early)).by_name:
            try:
                if code is None or text is None:
                    file, text = loading.read(self._loader, self.name)
                code = patches.compile(text, file if code is None else code.co_filename)
            except Refusal as refusal:
                patches.refuse(str(refusal))
        if code is not None:
            self._restore_loader = loading.substitute_code(self._loader, self.name, code)

    def expect_early(self, records: "list[Record]") -> "EarlyPatches":
        from lazypatch._apply.early import EarlyPatches

        self._early = EarlyPatches(
            self.name, self.module, records, lambda due: self._new_run(self.module).complete(due)
        )
        return self._early

    def _is_target_of(self, record: Record) -> bool:
        if record.verb.matches_many:
            return patterns.matches(record, self.name)
        if record.verb.edits_text:
            return self.name == _watching.followed(record.target).modules[-1]
        return self.name == record.found_in

    def _renews(self, record: Record) -> bool:
        """Whether this execution gives the patch a new target, and so starts a new round for it.

        The round of an edit has begun before the body.
        """
        if record.verb.edits_text or record.verb.redirects:
            return False
        return record.found_in == self.name or self._redefines(record)

    def _redefines(self, record: Record) -> bool:
        """Whether the patch is on a re-export, and this is the module that defines it."""
        if record.definition is None or record.state != "applied":
            return False
        return record.definition.modules[-1] == self.name

    def _concerns(self, record: Record) -> bool:
        """A lazy name's patch watches a whole package, for the one module that holds the name."""
        if record in _registry.watchers.get(self.name, ()):
            return True
        if record.verb.matches_many:
            return patterns.matches(record, self.name)
        return record.lazy_name is not None and lazy.holds(self.module, record.lazy_name)

    def _new_run(self, module: object, redefined: "Collection[Record]" = ()) -> Run:
        is_first = self._is_in_sys_modules and not self._is_reload
        run = new_run(
            importing=self.name,
            just_imported=self.name if is_first else None,
            finished={self.name: module},
            redefined=redefined,
        )
        self._runs.append(run)
        return run


class _UnwatchedExecution(Execution):
    """An execution that began before its patches were registered. They are due already."""

    def __enter__(self) -> None:
        """The body has run by now, so there is nothing to prepare."""

    def _renews(self, record: Record) -> bool:
        return False

    def _redefines(self, record: Record) -> bool:
        return False


def _drop_machinery(failure: PatchError) -> None:
    """To be followed by a bare ``raise``."""
    failure.__traceback__ = without_machinery(failure.__traceback__)
    _cpython.drop_own_frame(failure)


def watch_spec(name: str, spec: "ModuleSpec") -> None:
    """Arrange to hear of the execution of a module that is about to be imported."""
    if hasattr(spec.loader, "exec_module"):
        loader.attach(spec, Execution)
    elif spec.loader is None:  # a namespace package
        _cpython.after_execution(spec, lambda: _catch_up(name, Execution))
    else:  # an old loader, which has only load_module()
        _cpython.after_import(name, lambda: _catch_up(name, Execution))


def watch_module(name: str) -> bool:
    """Arrange to hear of the end of an import that may have begun. False if it is over."""
    if name not in executing and _cpython.is_being_imported(name):
        # Another thread may be finishing the import right now. The module's lock is released last,
        # so hook that first: if we come too late for it, the module is done, and we see that below.
        _cpython.after_import(name, lambda: _after_lock_release(name))
        spec = namespace(sys.modules.get(name)).get("__spec__")
        if spec is not None and namespace(spec).get("_initializing"):
            _cpython.after_execution(spec, lambda: _catch_up(name, _UnwatchedExecution))
    module = sys.modules.get(name)
    if _cpython.is_asleep(module):
        loader.attach(namespace(module)["__spec__"], Execution)
        return True
    return module is None or _watching.is_running(name, module)


def _after_lock_release(name: str) -> None:
    spec = namespace(sys.modules.get(name)).get("__spec__")
    if namespace(spec).get("_initializing"):  # not the end: an import cycle took the lock again
        watch_module(name)
    elif any(record.is_due for record in _watching.watching(name)):
        _catch_up(name, _UnwatchedExecution)


def _catch_up(name: str, kind: "type[Execution]") -> None:
    """Apply the patches of a module whose body has run without our loader."""
    module = sys.modules.get(name)
    execution = kind(name, module)
    if module is None:  # the body has raised
        execution.abandon()
        return
    try:
        with execution:
            pass
    except BaseException:
        if not _cpython.is_reloading(name):
            packages.evict(name)  # importlib is past the point where it would do that
        raise


def _on_lazy_use(module: object, name: str, value: object) -> object:
    """Patch a lazy name on its first use, and return what the user gets.

    ``value`` is what the module has served, or ABSENT.
    """
    traps.hold_back(module, name, value)
    records = traps.waiting_for(module, name)
    for record in records:
        if record.state == "failed":
            raise repeated_failure(record)
    finished = {record.found_in: module for record in records if record.found_in}
    run = new_run(finished=finished, lazy_use=(module, name, value))
    try:
        run.complete(records)
    except BaseException:
        run.roll_back()
        traps.hold_back(module, name, value)
        raise
    if not records and value is not ABSENT and name not in namespace(module):
        return traps.fetch(module, name)  # another thread has patched it since it was served to us
    held = namespace(module).get(name, ABSENT)
    if held is not ABSENT and not _cpython.is_lazy_import(held):
        return held
    # The module caches nothing, and the patch lies on the definition from which it fetches.
    for record in records:
        for stack in record.stacks[-1:]:
            if stack.base is value:
                return stack.installed()
    return value
