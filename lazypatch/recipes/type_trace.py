"""Record the argument types of calls, as TorchScript annotations or for MonkeyType.

Importing this module imports neither torch nor MonkeyType. See docs/type-trace.md.
"""

import inspect
import math
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from inspect import Parameter, Signature
from types import MethodType
from typing import Any

from lazypatch import Group, PatchError, around, group, original
from lazypatch.recipes._script_types import ANY, Type, annotation, join, type_of, typing_object

__all__ = ["trace_types"]

_Target = str | tuple[object, str]

# When a parameter has more types than this, they are merged into one. That bounds the memory:
# every length of tuple, for example, is a type of its own.
_MAX_TYPES = 32
# Evaluating an annotation fails if it names what was imported under TYPE_CHECKING. 4 is
# annotationlib's Format.STRING.
_UNEVALUATED: dict[str, Any] = {"annotation_format": 4} if sys.version_info >= (3, 14) else {}
_FALLBACK_SIGNATURE = Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
)


def trace_types(*targets: _Target) -> "Trace":
    """Return a context manager that records the argument types of calls to the targets.

        with trace_types("shapes:pad") as trace:
            shapes.pad([3, 4])
        trace.types("shapes:pad")  # {"sizes": "List[int]"}

    A target is a string such as ``"pkg.mod:name"``, which need not be imported yet, or a pair
    ``(object, "name")``. Calls from all threads are recorded.
    """
    if not targets:
        raise TypeError("trace_types() takes at least one target")
    return Trace(targets)


class Trace:
    """What ``trace_types()`` returns. Its types can be read inside the ``with`` block or after."""

    def __init__(self, targets: tuple[_Target, ...]) -> None:
        self._recorders = {_target_key(target): _Recorder(target) for target in targets}
        self._groups: list[Group] = []

    def __enter__(self) -> "Trace":
        with group("trace_types") as patches:
            for recorder in self._recorders.values():
                recorder.register()
        self._groups.append(patches.__enter__())
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._groups.pop().undo()

    def types(self, target: _Target) -> dict[str, str]:
        """Return ``{parameter: TorchScript annotation}`` for one of the traced targets.

        It is empty if the target was never called. Raises ``ValueError`` if it is not traced.
        """
        recorder = self._recorders.get(_target_key(target))
        if recorder is None:
            traced = ", ".join(repr(other.target) for other in self._recorders.values())
            raise ValueError(f"{target!r} is not traced; the targets are {traced}")
        target_module = getattr(recorder.function, "__module__", None)
        return {
            name: annotation(join(kinds), target_module) for name, kinds in recorder.seen().items()
        }

    def save(self, store: Any) -> None:
        """Add the recorded types to a MonkeyType ``CallTraceStore``.

        Needs the extra ``lazypatch[monkeytype]``. A class is saved as its ``__init__``. A target
        that is not a Python function is left out, with a warning.
        """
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
                traces += [CallTrace(function, row) for row in _synthetic_calls(recorder.seen())]
            elif recorder.function is not None:
                warnings.warn(
                    f"{recorder.target!r} is not saved: MonkeyType takes only Python functions",
                    stacklevel=2,
                )
        store.add(traces)


class _Recorder:
    """Collects the distinct types that are passed for each parameter of one target."""

    def __init__(self, target: _Target) -> None:
        self.target = target
        # (function, whether it was called as a bound method, signature)
        self._last_callee: tuple[Any, bool, Signature] = (None, False, _FALLBACK_SIGNATURE)
        self._seen: dict[str, frozenset[Type]] = {}
        self._lock = threading.RLock()  # taken only to add a type that is new

    @property
    def function(self) -> Any:
        """The callable that the latest call went to, or None before the first call."""
        return self._last_callee[0]

    def register(self) -> None:
        """A class is traced through its ``__init__``. Only its module can tell if it is one."""
        target, order = self.target, -math.inf  # innermost, to see what reaches the function itself

        def is_class() -> bool:
            try:
                return inspect.isclass(original(target))
            except PatchError:  # it is missing, which its patch is about to say
                return False

        around(target, self.record, order=order, when=lambda: not is_class())
        if isinstance(target, str) and not target.endswith("]"):
            around(f"{target}.__init__", self.record, order=order, when=is_class)
        elif is_class():
            around((original(target), "__init__"), self.record, order=order)

    def seen(self) -> dict[str, frozenset[Type]]:
        """Return a snapshot of each parameter's types, in the order of the signature."""
        seen = self._seen.copy()
        return {name: seen[name] for name in self._last_callee[2].parameters if name in seen}

    def record(self, wrapped: Callable[..., Any], instance: object, args: Any, kwargs: Any) -> Any:
        for name, value in _arguments(self._signature(wrapped), args, kwargs):
            self._add(name, type_of(value))
        return wrapped(*args, **kwargs)

    def _signature(self, wrapped: Callable[..., Any]) -> Signature:
        """Return the signature, cached until the callee changes. Also records its defaults."""
        function = wrapped.__func__ if isinstance(wrapped, MethodType) else wrapped
        is_bound = function is not wrapped
        last_function, was_bound, signature = self._last_callee
        if function is not last_function or is_bound != was_bound:
            try:
                signature = inspect.signature(wrapped, **_UNEVALUATED)
            except (TypeError, ValueError):  # many functions written in C have none
                signature = _FALLBACK_SIGNATURE
            self._last_callee = function, is_bound, signature
            for name, parameter in signature.parameters.items():
                if parameter.default is not Parameter.empty:
                    self._add(name, type_of(parameter.default))
        return signature

    def _add(self, name: str, kind: Type) -> None:
        if kind not in self._seen.get(name, ()):
            with self._lock:
                kinds = self._seen.get(name, frozenset()) | {kind}
                self._seen[name] = frozenset([join(kinds)]) if len(kinds) > _MAX_TYPES else kinds


def _target_key(target: object) -> Hashable:
    """Return a dict key for the target. ``"m:f"`` and ``"m.f"`` get the same one."""
    if isinstance(target, str):
        return target.replace(":", ".")
    if isinstance(target, tuple) and len(target) == 2 and isinstance(target[1], str):
        return id(target[0]), target[1]
    raise TypeError(
        "a target is a string such as 'pkg.mod:name' or a pair (object, 'name'), "
        f"not {type(target).__name__}"
    )


def _arguments(signature: Signature, args: Any, kwargs: Any) -> Iterator[tuple[str, object]]:
    """Yield ``(parameter name, value)``, once for each item of ``*args`` and ``**kwargs`` too."""
    try:
        arguments = signature.bind(*args, **kwargs).arguments
    except TypeError:
        return  # bad arguments: let the real call raise its own error
    for name, value in arguments.items():
        kind = signature.parameters[name].kind
        if kind is Parameter.VAR_POSITIONAL:
            yield from ((name, item) for item in value)
        elif kind is Parameter.VAR_KEYWORD:
            yield from ((name, item) for item in value.values())
        else:
            yield name, value


def _python_function(called: Any) -> Any:
    function = inspect.unwrap(called)
    return function if inspect.isfunction(function) else None


def _synthetic_calls(seen: dict[str, frozenset[Type]]) -> Iterator[dict[str, Any]]:
    """Yield made-up calls, as ``{parameter: type}``, that together show every type seen.

    MonkeyType stores calls, but we keep only each parameter's types. It does not matter which types
    share a call, because MonkeyType merges them for each parameter separately.
    """
    columns = {}
    for name, kinds in seen.items():
        joined = join(kinds)
        # If the types only merge to Any, pass them all on, so that the stub shows their union.
        columns[name] = sorted(map(typing_object, kinds if joined == ANY else [joined]), key=repr)
    for index in range(max(map(len, columns.values()), default=1)):
        yield {name: column[index % len(column)] for name, column in columns.items()}
