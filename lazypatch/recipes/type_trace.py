"""Record the argument types of calls, as TorchScript annotations or for MonkeyType."""

import inspect
import math
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from inspect import Parameter, Signature
from types import MethodType
from typing import Any

from lazypatch import Group, around, group
from lazypatch.recipes._script_types import ANY, Type, annotation, join, type_of, typing_object

__all__ = ["trace_types"]

_Target = str | tuple[object, str]

_MAX_DISTINCT = 32  # per parameter; tuples of ever new lengths are ever new types
_ANY_CALL = Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
)


def trace_types(*targets: _Target) -> "Trace":
    """Inside the ``with`` block, record the argument types of calls to the targets.

    The targets need not be imported yet.
    """
    if not targets:
        raise TypeError("trace_types() takes at least one target")
    return Trace(targets)


class Trace:
    """The types seen so far. They can be read inside the block and after it."""

    def __init__(self, targets: tuple[_Target, ...]) -> None:
        self._recorders = {_key(target): _Recorder(target) for target in targets}
        self._groups: list[Group] = []

    def __enter__(self) -> "Trace":
        with group("trace_types") as patches:
            for recorder in self._recorders.values():
                # Under other wrappers, the arguments are those that the function itself gets.
                around(recorder.target, recorder.record, order=-math.inf)
        self._groups.append(patches)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._groups.pop().undo()

    def types(self, target: _Target) -> dict[str, str]:
        """Each parameter's TorchScript annotation; empty if the target was never called."""
        recorder = self._recorders.get(_key(target))
        if recorder is None:
            traced = ", ".join(repr(other.target) for other in self._recorders.values())
            raise ValueError(f"{target!r} is not traced; the targets are {traced}")
        home = getattr(recorder.function, "__module__", None)
        return {name: annotation(join(kinds), home) for name, kinds in recorder.seen().items()}

    def save(self, store: Any) -> None:
        """Add the types to a MonkeyType ``CallTraceStore``."""
        try:
            from monkeytype.tracing import CallTrace
        except ModuleNotFoundError as error:
            if str(error.name).partition(".")[0] != "monkeytype":
                raise
            raise ModuleNotFoundError(
                "save() needs MonkeyType: pip install 'lazypatch[monkeytype]'", name="monkeytype"
            ) from None
        if not callable(getattr(store, "add", None)):
            raise TypeError(
                f"save() takes a CallTraceStore, not {type(store).__name__}; "
                "monkeytype.config.get_default_config().trace_store() gives the usual one"
            )
        traces = []
        for recorder in self._recorders.values():
            function = _python_function(recorder.function)
            if function is not None:
                traces += [CallTrace(function, row) for row in _rows(recorder.seen())]
            elif recorder.function is not None:
                warnings.warn(
                    f"{recorder.target!r} is not saved: MonkeyType takes only Python functions",
                    stacklevel=2,
                )
        store.add(traces)


class _Recorder:
    """The distinct types that each parameter of one target has had."""

    def __init__(self, target: _Target) -> None:
        self.target = target
        self._last: tuple[Any, bool, Signature] = (None, False, _ANY_CALL)
        self._seen: dict[str, frozenset[Type]] = {}
        self._lock = threading.RLock()  # taken only for news

    @property
    def function(self) -> Any:
        """What was called last; None before the first call."""
        return self._last[0]

    def seen(self) -> dict[str, frozenset[Type]]:
        seen = self._seen.copy()
        return {name: seen[name] for name in self._last[2].parameters if name in seen}

    def record(self, wrapped: Callable[..., Any], instance: object, args: Any, kwargs: Any) -> Any:
        for name, value in _arguments(self._signature(wrapped), args, kwargs):
            self._add(name, type_of(value))
        return wrapped(*args, **kwargs)

    def _signature(self, wrapped: Callable[..., Any]) -> Signature:
        function = wrapped.__func__ if isinstance(wrapped, MethodType) else wrapped
        is_bound = function is not wrapped
        last_function, was_bound, signature = self._last
        if function is not last_function or is_bound != was_bound:
            try:
                signature = inspect.signature(wrapped)
            except (TypeError, ValueError):  # many functions written in C have none
                signature = _ANY_CALL
            self._last = function, is_bound, signature
            for name, parameter in signature.parameters.items():
                if parameter.default is not Parameter.empty:
                    self._add(name, type_of(parameter.default))
        return signature

    def _add(self, name: str, kind: Type) -> None:
        if kind not in self._seen.get(name, ()):
            with self._lock:
                kinds = self._seen.get(name, frozenset()) | {kind}
                self._seen[name] = frozenset([join(kinds)]) if len(kinds) > _MAX_DISTINCT else kinds


def _key(target: object) -> Hashable:
    if isinstance(target, str):
        return target.replace(":", ".")
    if isinstance(target, tuple) and len(target) == 2 and isinstance(target[1], str):
        return id(target[0]), target[1]
    raise TypeError(
        "a target is a string such as 'pkg.mod:name' or a pair (object, 'name'), "
        f"not {type(target).__name__}"
    )


def _arguments(signature: Signature, args: Any, kwargs: Any) -> Iterator[tuple[str, object]]:
    """Each value with its parameter's name; ``*args`` and ``**kwargs`` have several."""
    try:
        arguments = signature.bind(*args, **kwargs).arguments
    except TypeError:
        return  # the call itself is about to say what is wrong
    for name, value in arguments.items():
        kind = signature.parameters[name].kind
        if kind is Parameter.VAR_POSITIONAL:
            yield from ((name, item) for item in value)
        elif kind is Parameter.VAR_KEYWORD:
            yield from ((name, item) for item in value.values())
        else:
            yield name, value


def _python_function(called: Any) -> Any:
    function = inspect.unwrap(called.__init__ if inspect.isclass(called) else called)
    return function if inspect.isfunction(function) else None


def _rows(seen: dict[str, frozenset[Type]]) -> Iterator[dict[str, Any]]:
    """Made-up calls that cover every type. MonkeyType merges them parameter by parameter."""
    columns = {}
    for name, kinds in seen.items():
        joined = join(kinds)
        # Where TorchScript has only Any, a stub can have a union.
        columns[name] = sorted(map(typing_object, kinds if joined == ANY else [joined]), key=repr)
    for index in range(max(map(len, columns.values()), default=1)):
        yield {name: column[index % len(column)] for name, column in columns.items()}
