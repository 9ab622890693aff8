"""Dressing a function as another one, so that code which inspects it finds the same answers.

Nothing here evaluates an annotation. From Python 3.14 on that runs user code, which may import.
"""

import sys

from lazypatch._cpython import FunctionType
from lazypatch._hints import Any, Iterator
from lazypatch._raw import ABSENT, SHORTCUT, is_literal

# The flags of a code object that tell its kind, with the name of the type that a call gives.
GENERATOR, COROUTINE, ITERABLE_COROUTINE, ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200
KIND = GENERATOR | COROUTINE | ITERABLE_COROUTINE | ASYNC_GENERATOR
_RESULTS = {GENERATOR: "generator", COROUTINE: "coroutine", ASYNC_GENERATOR: "async_generator"}
_TAKES_ARGS, _TAKES_KWARGS = 0x04, 0x08


def function_like(model: "Any", call: "Any", address: "tuple[str, str] | None") -> "Any":
    """Dress ``call`` as ``model``: same names, signature and kind.

    ``address`` is the module and qualified name at which pickle will find the result.
    """
    kind = kind_of(model)
    function: Any = _of_kind(kind, call) if kind else call
    for name in ("__module__", "__name__", "__qualname__", "__doc__", "__type_params__"):
        value = getattr(model, name, ABSENT)
        if value is not ABSENT:
            setattr(function, name, value)
    if address is not None:
        function.__module__, function.__qualname__ = address
    # torch.compile and profilers tell functions apart by their code objects.
    code = function.__code__.replace(co_name=function.__name__)
    if sys.version_info >= (3, 11):
        code = code.replace(co_qualname=function.__qualname__)
    function.__code__ = code
    attributes = getattr(model, "__dict__", {}).items()
    vars(function).update(item for item in attributes if not str(item[0]).startswith(SHORTCUT))
    function.__wrapped__ = model
    _give_annotations(function, model)
    if not (hasattr(function, "__signature__") or hasattr(function, "__text_signature__")):
        _give_signature(function, model)
    return function


def kind_of(function: "Any") -> int:
    return int(function.__code__.co_flags & KIND) if hasattr(function, "__code__") else 0


def clone_of(model: "Any") -> FunctionType:
    """Another function with the same code, closure and attributes."""
    function = FunctionType(model.__code__, model.__globals__, None, None, model.__closure__)
    is_deferred = getattr(model, "__annotate__", None) is not None
    fields = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")
    for field in (*fields, "__type_params__", "__annotate__" if is_deferred else "__annotations__"):
        if hasattr(model, field):
            setattr(function, field, getattr(model, field))
    vars(function).update(vars(model))
    return function


def signature_attributes(model: FunctionType) -> "dict[str, object]":
    """The attributes that the model lacks, and that would give any function its signature."""
    blank: Any = lambda: None  # noqa: E731
    blank.__wrapped__ = model
    if not (hasattr(model, "__signature__") or hasattr(model, "__text_signature__")):
        _give_signature(blank, model)
    return {name: value for name, value in vars(blank).items() if name not in vars(model)}


def _give_annotations(function: "Any", model: "Any") -> None:
    if type(model) is not FunctionType:
        function.__annotations__ = {}
    elif getattr(model, "__annotate__", None) is None:
        function.__annotations__ = model.__annotations__
    else:
        # The model's own __annotate__ would not show what a decorator has changed since.
        def annotate(format: int) -> object:
            if format == 1:  # plain values. Whoever asks for more has loaded annotationlib.
                return model.__annotations__
            return sys.modules["annotationlib"].get_annotations(model, format=format)

        function.__annotate__ = annotate


def _give_signature(function: "Any", model: "Any") -> None:
    """For ``getfullargspec``, which does not follow ``__wrapped__`` as ``signature`` does.

    A ``__signature__`` tells it all. But that takes ``inspect``, and ``signature`` would use it
    too, so it must not freeze an annotation that is yet to be evaluated. Failing that, a text gives
    the parameters without their annotations.
    """
    is_deferred = getattr(model, "__annotate__", None) is not None
    if not (is_deferred or hasattr(model, "__wrapped__")):
        try:
            signature = sys.modules["inspect"].signature(model)
        except Exception:  # inspect is not in use, or a builtin has no signature
            pass
        else:
            annotations = [parameter.annotation for parameter in signature.parameters.values()]
            if not any(type(each) is str for each in (*annotations, signature.return_annotation)):
                function.__signature__ = signature
                return
    if type(model) is FunctionType:
        defaults = (*(model.__defaults__ or ()), *(model.__kwdefaults__ or {}).values())
        if is_literal(defaults):  # inspect can read no others from a text
            text = f"({', '.join(_parameters(model))})"
            if text.isascii():
                function.__text_signature__ = text


def _parameters(function: FunctionType) -> "Iterator[str]":
    code, defaults = function.__code__, function.__defaults__ or ()
    names = iter(code.co_varnames)  # positional ones, keyword-only ones, *args, **kwargs
    for place in range(code.co_argcount):
        back = code.co_argcount - place
        yield next(names) + (f"={defaults[-back]!a}" if back <= len(defaults) else "")
        if place + 1 == code.co_posonlyargcount:
            yield "/"
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    if code.co_flags & _TAKES_ARGS:
        yield "*" + next(names)
    elif keywords:
        yield "*"
    given = function.__kwdefaults__ or {}
    yield from (name + (f"={given[name]!a}" if name in given else "") for name in keywords)
    if code.co_flags & _TAKES_KWARGS:
        yield "**" + next(names)


def _of_kind(kind: int, call: "Any") -> "Any":
    """``call`` inside a function that ``inspect`` takes for a coroutine or generator function.

    Frameworks ask what kind a function is, and call it accordingly. But a real one of these would
    run nothing at the call, and so accept any arguments. From 3.11 on, the flags of a code object
    no longer decide how it runs. So there a plain function can carry them.
    """
    if sys.version_info < (3, 11):
        return _with_flags(_deferring(kind, call), kind)
    expected = _RESULTS.get(kind)
    convert = _with_flags(_deferring(kind, lambda result: result), kind)

    def around(*args: object, **kwargs: object) -> object:
        result = call(*args, **kwargs)
        # A wrapper may return a value in place of a coroutine, or a list in place of a generator.
        return result if type(result).__name__ == expected else convert(result)

    function = _with_flags(around, kind)
    if kind & GENERATOR:  # torch.compile trusts the flag, and would get a generator of nothing
        function.__dict__ = _WithOwnShortcut({"_torchdynamo_inline": around})
    return function


class _WithOwnShortcut(dict):  # type: ignore[type-arg]
    """A function's attributes, of which ``functools.wraps`` is to copy all but the shortcut."""

    def __iter__(self) -> "Iterator[str]":
        return (name for name in dict.__iter__(self) if not name.startswith(SHORTCUT))

    def keys(self) -> "Any":
        return list(self)


def _with_flags(function: "Any", flags: int) -> "Any":
    code = function.__code__.replace(co_flags=function.__code__.co_flags | flags)
    return FunctionType(code, function.__globals__, closure=function.__closure__)


def _deferring(kind: int, call: "Any") -> "Any":
    """A real coroutine or generator function, which makes the call once it is run."""

    async def coroutine(*args: object, **kwargs: object) -> object:
        result = call(*args, **kwargs)
        return await result if _is_awaitable(result) else result

    def generator(*args: object, **kwargs: object) -> "Any":
        return (yield from call(*args, **kwargs))

    async def async_generator(*args: object, **kwargs: object) -> "Any":
        inner = call(*args, **kwargs)
        inner = aiter(await inner if _is_awaitable(inner) else inner)
        step = anext(inner)
        while True:
            try:
                item = await step
            except StopAsyncIteration:
                return
            try:
                sent = yield item
            except GeneratorExit:
                if hasattr(inner, "aclose"):
                    await inner.aclose()
                raise
            except BaseException as error:
                if not hasattr(inner, "athrow"):
                    raise
                step = inner.athrow(error)
            else:
                step = anext(inner) if sent is None else inner.asend(sent)

    if kind & COROUTINE:
        return coroutine
    return async_generator if kind & ASYNC_GENERATOR else generator


def _is_awaitable(value: object) -> bool:
    return hasattr(type(value), "__await__")
