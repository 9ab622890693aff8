"""Hearing that a module runs, and giving its patches their turn before anyone gets it.

As a rule the hook has seen the import begin, and our loader runs the body inside an ``Execution``.
So does ``watched_exec_module``, for a file that someone runs by its path.
But the import may have begun before the patch was registered, or have no loader that we can stand
in for. Then ``_cpython`` gets importlib to call back at its end, and an ``Execution`` with an empty
body takes place at that moment.
"""

import _weakref
import sys

from lazypatch import _cpython, _engine
from lazypatch._cpython import executing, is_module, namespace
from lazypatch._engine import lifecycle
from lazypatch._engine.turn import Event, fail_now, repeated_failure, retry_in_this_event
from lazypatch._errors import PatchError, Refusal, without_machinery
from lazypatch._hints import Any, Callable, CodeType, ModuleSpec
from lazypatch._registry import Record, lock, seen_modules, thread


class Execution:
    """The block in which a watched module's body runs. Its patches apply on the way out.

    On the way in, they can give the body other code. They set ``code``, and ``text`` with it.
    """

    code: "CodeType | None" = None
    text: "bytes | None" = None
    has_end = True  # whether the patches get a turn after the body

    def __init__(self, name: str, module: object, loader: "Any" = None) -> None:
        self.name, self.module, self.loader = name, module, loader
        self.file_names = [name]  # the modules whose file it runs; for a program they differ
        self.notes: dict[object, Any] = {}  # what a kind of patch keeps for the end of the body
        # Someone can also execute a spec by hand, and keep the module to themselves.
        self._listed = sys.modules.get(name)
        self.is_in_sys_modules = self._listed is module
        self._is_reload = self.is_in_sys_modules and _cpython.is_reloading(name)
        self.need_code: list[Record] = []  # the patches that hold only if ``code`` is what runs
        self._restore_loader: Callable[[], bool] = bool
        self._events: list[Event] = []
        self._outer = thread.executing

    def __enter__(self) -> None:
        try:
            self._begin()
            thread.executing = (*self._outer, self.name)
        except PatchError as failure:
            _drop_machinery(failure)
            raise

    def __exit__(self, error_type: object, error: "BaseException | None", _: object) -> None:
        try:
            thread.executing = self._outer
            if self._restore_loader() and error is None and not _cpython.is_asleep(self.module):
                self._fail_bypassed()
            if error is None:
                self.finish()
            else:
                self.abandon()
        except PatchError as failure:
            _drop_machinery(failure)
            raise
        finally:
            if self.is_in_sys_modules:
                executing.pop(self.name, None)

    def read(self) -> "tuple[str, bytes]":
        """The module's file, and upstream's text. Raises Refusal."""
        from lazypatch import _source

        spec = namespace(self.module).get("__spec__")
        return _source.read(_source.loader_for_text(spec, self.loader), self.name)

    def new_event(self, module: object = None) -> Event:
        event = Event(
            importing=self.name,
            just_imported=self.name if self.is_in_sys_modules and not self._is_reload else None,
            finished=dict.fromkeys(
                (self.name, *self.file_names), self.module if module is None else module
            ),
        )
        self._events.append(event)
        return event

    def prepare(self, records: "list[Record]") -> None:
        """Let each kind of patch get ready, once for all its patches."""
        kinds: dict[Callable[[Execution, list[Record]], None], list[Record]] = {}
        for record in sorted(records, key=lambda record: record.effect.stage):
            kinds.setdefault(record.effect.before_body, []).append(record)
        try:
            for before_body, own in kinds.items():
                before_body(self, own)
        except BaseException:
            self._roll_back()
            raise

    def finish(self) -> None:
        """The body has run. Start a new round for the module's patches, and apply them."""
        name = self.name
        # The body may have put another object in its place, and that is what importers get.
        # transformers does so even when it runs its own file a second time, by its path.
        module = sys.modules.get(name, self.module)
        module = self.module if module is self._listed else module
        if _cpython.is_asleep(module):  # that was LazyLoader, and the real execution is yet to come
            _attach_loader(namespace(module)["__spec__"])
            return
        _remember(module)
        with lock:
            records = list(
                each for each in _engine.watching(name) if each.effect.is_concerned(self)
            )
            self._start_rounds(records)
            # A thread that registers a patch from here on applies it itself. This comes last,
            # because other threads read it without the lock, and must find the new round begun.
            if self.is_in_sys_modules:
                executing[name] = False
        # importlib makes a submodule an attribute of its package only after this. But a ref's
        # module may say `import pkg.mod`, and then use `pkg.mod`, while the patch applies.
        package, _, child = name.rpartition(".")
        siblings = namespace(sys.modules.get(package))
        is_lent = self.is_in_sys_modules and module is not None and child not in siblings
        try:
            if is_lent:
                siblings[child] = module
            self.new_event(module).complete(records)
        except BaseException:
            self.abandon()
            raise
        finally:
            if is_lent and siblings.get(child) is module:
                del siblings[child]

    def abandon(self) -> None:
        """The import fails. Take back what was applied, and see to the refs that waited for it."""
        self._roll_back()
        for record in _engine.watching(self.name):
            if record.effect.waits_for == self.name and self.name not in record.target.modules:
                # Inside an event this import was a ref's attempt, and the next attempt may work.
                if not retry_in_this_event(record) and record.effect.is_due:
                    cause = Refusal(f"its ref needs {self.name}, whose import failed")
                    fail_now(record, cause, is_raised=False)

    def _begin(self) -> None:
        records = _engine.watching(self.name)
        for record in records:
            if record.state == "failed":
                if self.name == record.failed_in or record.effect.is_for(self.name):
                    raise repeated_failure(record)
        for child, module in _engine.orphans.pop(self.name, {}).items():
            if sys.modules.get(f"{self.name}.{child}") is module:
                namespace(self.module).setdefault(child, module)
        self.prepare(records)
        if self.code is not None:
            from lazypatch import _source

            self.loader = _source.loader_for_text(
                namespace(self.module).get("__spec__"), self.loader
            )
            self._restore_loader = _source.substitute_code(self.loader, self.name, self.code)
        if self.is_in_sys_modules:
            executing[self.name] = True

    def _fail_bypassed(self) -> None:
        event, loader = self.new_event(), type(self.loader).__name__
        for record in self.need_code:
            event.fail(record, Refusal(f"its loader, {loader}, has run code of its own making"))
        try:
            event.complete()
        except BaseException:
            self.abandon()
            raise

    def _start_rounds(self, records: "list[Record]") -> None:
        for record in records:
            if record.effect.is_renewed_by(self):
                lifecycle.start_round(record)

    def _roll_back(self) -> None:
        if not self._is_reload:  # after a failed reload the module stays in use
            for event in reversed(self._events):
                event.roll_back()


class _UnwatchedExecution(Execution):
    """An execution that began before its patches were registered. They are due already."""

    def _begin(self) -> None:
        """The body has run by now, so there is nothing to prepare."""

    def _start_rounds(self, records: "list[Record]") -> None:
        pass


class _Loader:
    """Runs the real loader's ``exec_module`` inside an ``Execution``.

    Libraries look at a spec's loader, and compare, copy and pickle it. So this one passes for the
    real one in all of that, and takes itself off the spec before the module's body starts.
    """

    __slots__ = ("_real", "_spec")

    def __init__(self, spec: "ModuleSpec") -> None:
        object.__setattr__(self, "_real", spec.loader)
        object.__setattr__(self, "_spec", spec)

    @_cpython.as_importlib
    def exec_module(self, module: object) -> None:
        self._step_aside()
        if namespace(module).get("__loader__") is self:
            namespace(module)["__loader__"] = self._real
        try:
            with (execution := Execution(self._spec.name, module, self._real)):
                execution.loader.exec_module(module)
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    def _step_aside(self) -> None:
        if self._spec.loader is self:
            self._spec.loader = self._real

    def __getattr__(self, name: str) -> "Any":
        if name == "get_code" and sys._getframe(1).f_globals.get("__name__") == "runpy":
            self._step_aside()  # runpy executes the code itself, and not as this module
            _engine.run_by_runpy.add(self._spec.name)
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._real, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> "Any":
        return self._real.__class__

    def __reduce_ex__(self, protocol: object) -> "Any":
        return next, (iter([self._real]),)  # unpickles as the real loader, without lazypatch

    def __eq__(self, other: object) -> bool:
        return bool(self._real == (other._real if type(other) is _Loader else other))

    def __hash__(self) -> int:
        return hash(self._real)

    def __repr__(self) -> str:
        return repr(self._real)


def watched_exec_module(name: str, loader: "Any", usual: "Callable[[object], None]") -> object:
    """What a file loader's ``exec_module`` is to be. Its caller may not have asked the hook."""
    if name in thread.executing or not _engine.is_watched(name):
        return usual

    @_cpython.as_importlib
    def exec_module(module: object) -> None:
        try:
            if name in thread.executing or not _is_meant(name, module, loader.path):
                return usual(module)
            with Execution(name, module, loader):
                return usual(module)
        except BaseException as error:
            _cpython.drop_own_frame(error)
            raise

    return exec_module


def _is_meant(name: str, module: object, file: str) -> bool:
    """A library may run any file under a name such as "utils", and keep the module to itself."""
    if sys.modules.get(name) is module:
        return True
    from lazypatch._source import may_stand_for

    return may_stand_for(name, file)


def watch_spec(name: str, spec: "ModuleSpec") -> None:
    """Arrange to hear of the execution of a module that is about to be imported."""
    if hasattr(spec.loader, "exec_module"):
        _attach_loader(spec)
    elif spec.loader is None:  # a namespace package
        _cpython.after_execution(spec, lambda: _catch_up(name, Execution))
    else:  # an old loader, which has only load_module()
        _cpython.after_import(name, lambda: _catch_up(name, Execution))


def watch_import(name: str) -> bool:
    """Arrange to hear of the end of an import that may have begun. True if it is put off."""
    if name not in executing and _cpython.is_being_imported(name):
        # Another thread may be finishing the import right now. The module's lock is released last,
        # so hook that first: if we come too late for it, the module is done, and we see that below.
        _cpython.after_import(name, lambda: _after_lock_release(name))
        spec = namespace(sys.modules.get(name)).get("__spec__")
        if spec is not None and namespace(spec).get("_initializing"):
            _cpython.after_execution(spec, lambda: _catch_up(name, _UnwatchedExecution))
    module = sys.modules.get(name)
    if is_asleep := _cpython.is_asleep(module):
        _attach_loader(namespace(module)["__spec__"])
    return is_asleep


def watch_module(name: str) -> bool:
    """The same, and False if the import is over."""
    if watch_import(name):
        return True
    module = sys.modules.get(name)
    return module is None or _cpython.is_running(name, module)


def _after_lock_release(name: str) -> None:
    spec = namespace(sys.modules.get(name)).get("__spec__")
    if namespace(spec).get("_initializing"):  # not the end: an import cycle took the lock again
        watch_import(name)
    elif any(record.effect.is_due for record in _engine.watching(name)):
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
            _engine.evict(name)  # importlib is past the point where it would do that
        raise


def _drop_machinery(failure: PatchError) -> None:
    """To be followed by a bare ``raise``."""
    failure.__traceback__ = without_machinery(failure.__traceback__)
    _cpython.drop_own_frame(failure)


def _attach_loader(spec: "ModuleSpec") -> None:
    if not issubclass(type(spec.loader), _Loader):
        spec.loader = _Loader(spec)  # type: ignore[assignment]


def _remember(module: object) -> None:
    key, forget = id(module), seen_modules.pop
    if is_module(module) and key not in seen_modules:
        seen_modules[key] = _weakref.ref(module, lambda _: forget(key, None))
