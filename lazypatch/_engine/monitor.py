"""``sys.monitoring`` for ``--calls``: hearing that a function starts, or that a line runs.

Events are asked for one code object at a time, and each is turned off once nobody listens. From
then on that code runs at full speed.

An event names only the code, and all the functions that one decorator has made share theirs. A copy
for each would not do: trio and torch put marks on a code object, which the copy would lack. So a
frame is matched to its function by what the closure holds. Only a *twin*, which has the same code
and closure as another watched function, gets a copy.
"""

import sys

from lazypatch._cpython import IS_FUNCTION, FunctionType
from lazypatch._errors import PatchError
from lazypatch._hints import Any, Callable, CodeType, FrameType, Iterable, TypeAlias
from lazypatch._raw import closure

Listener: TypeAlias = "Callable[[FrameType], bool]"

_monitoring: "Any" = getattr(sys, "monitoring", None)
_SPARE_TOOLS = (4, 3)  # the others are for debuggers, coverage, profilers and optimizers

_tool: "list[int]" = []
# All by the id of the code, since equal code objects may belong to different functions.
_codes: "dict[int, CodeType]" = {}
_functions: "dict[int, dict[tuple[int, ...], list[FunctionType]]]" = {}  # and then by `_key`
_sole: "dict[int, FunctionType]" = {}  # for code that no other function has, or can get
_at_start: "dict[int, set[FunctionType]]" = {}
_at_line: "dict[int, Callable[[int], object]]" = {}
_one_liners: "set[int]" = set()  # whose start stands for their line, which may have no event

_listeners: "dict[FunctionType, list[Listener]]" = {}


def start() -> None:
    if _tool:
        return
    _tool.extend([each for each in _SPARE_TOOLS if _monitoring.get_tool(each) is None][:1])
    if not _tool:
        raise PatchError("--calls needs the id 3 or 4 of sys.monitoring, and both are taken")
    _monitoring.use_tool_id(*_tool, "lazypatch")
    _monitoring.register_callback(*_tool, _monitoring.events.PY_START, _started)
    _monitoring.register_callback(*_tool, _monitoring.events.LINE, _reached)


def on_start(function: FunctionType, listener: Listener) -> None:
    """The listener gets the new frame, and says whether it wants to hear of the next."""
    probe = [object()]
    if sys.getrefcount(function.__code__) == sys.getrefcount(probe[0]):
        _sole[id(function.__code__)] = function
    code, key = function.__code__, _key(closure(function).values())
    known = _functions.get(id(code), {}).get(key, ())
    if function not in known:
        if any(_has_closure(each, closure(function)) for each in known):
            function.__code__ = code.replace()
            if id(code) in _at_line:
                on_line(function.__code__, _at_line[id(code)])
            code = function.__code__
        _functions.setdefault(id(code), {}).setdefault(key, []).append(function)
    _at_start.setdefault(id(code), set()).add(function)
    listeners = _listeners.setdefault(function, [])
    listeners += [listener] * (listener not in listeners)
    _switch(code, _monitoring.events.PY_START, True)


def follow_new_code(functions: "Iterable[FunctionType] | None" = None) -> None:
    """An edit or a patch in place may have given these functions, or any, other code."""
    for function in list(_listeners if functions is None else functions):
        if function not in _at_start.get(id(function.__code__), ()):
            for listener in _listeners.get(function, [])[:1]:
                on_start(function, listener)


def on_line(code: "CodeType", listener: "Callable[[int], object]") -> None:
    """The listener hears of each line once."""
    _at_line[id(code)] = listener
    is_short = is_one_liner(code)
    _one_liners.update([id(code)] * is_short)
    _switch(code, _monitoring.events.PY_START if is_short else _monitoring.events.LINE, True)


def lines_of(code: "CodeType") -> "set[int]":
    return {line for _, _, line in code.co_lines() if line}


def is_one_liner(code: "CodeType") -> bool:
    return lines_of(code) == {code.co_firstlineno}


def function_of(frame: "FrameType") -> "FunctionType | None":
    """The one that the frame runs, if that has ever been watched."""
    code = frame.f_code
    if id(code) in _sole or id(code) not in _functions:
        return _sole.get(id(code))
    names = locals_of(frame) if code.co_freevars else {}
    held = {name: names[name] for name in code.co_freevars if name in names}
    for function in _functions[id(code)].get(_key(held.values()), ()):
        if _has_closure(function, held):
            return function
    return None


def locals_of(frame: "FrameType") -> "dict[str, object]":
    """Python 3.12 leaves a copy of them on the frame, which would keep a deleted tensor alive."""
    own, probe = frame.f_locals, [object()]
    found = dict(own)
    if type(own) is dict and frame.f_code.co_flags & IS_FUNCTION:
        if sys.getrefcount(own) == sys.getrefcount(probe[0]) + 1:  # the program has no locals()
            own.clear()
    return found


def has_twin(function: FunctionType) -> bool:
    """Whether any other function's frames look like its own. This takes a pass over the heap."""
    from gc import collect, get_referrers

    def is_found() -> bool:
        others = [each for each in get_referrers(function.__code__) if type(each) is FunctionType]
        return any(e is not function and _has_closure(e, closure(function)) for e in others)

    if not is_found():
        return False
    collect()  # on a free-threaded build, a function that nobody holds lives until then
    return is_found()


def count_unstarted(function: FunctionType) -> int:
    """Of its generators or coroutines. This takes a pass over the heap too."""
    from gc import get_referrers

    kinds = {"generator": "gi_", "coroutine": "cr_", "async_generator": "ag_"}
    found = [(each, kinds.get(type(each).__name__)) for each in get_referrers(function)]
    return sum(
        getattr(each, f"{kind}code") is function.__code__
        and not (getattr(each, f"{kind}suspended") or getattr(each, f"{kind}running"))
        for each, kind in found
        if kind
    )


def with_inner(code: "CodeType") -> "list[CodeType]":
    codes = [code]
    for each in codes:  # the list grows
        codes += (inner for inner in each.co_consts if type(inner) is type(code))
    return codes


def _key(held: "Iterable[object]") -> "tuple[int, ...]":
    """A counter in a closure changes. What the closure has to call stays, as a rule."""
    return tuple(map(id, filter(callable, held)))


def _has_closure(function: FunctionType, held: "dict[str, object]") -> bool:
    return list(map(id, closure(function).values())) == list(map(id, held.values()))


def _switch(code: "CodeType", event: int, is_on: bool) -> None:
    _codes[id(code)] = code
    others = _monitoring.get_local_events(*_tool, code) & ~event
    _monitoring.set_local_events(*_tool, code, others | event * is_on)


def _started(code: "CodeType", offset: int) -> None:
    if id(code) in _one_liners:
        _one_liners.discard(id(code))
        _at_line[id(code)](code.co_firstlineno)
    frame = sys._getframe(1)
    function: Any = _sole.get(id(code)) or function_of(frame)
    listeners = _listeners.get(function, [])
    for listener in listeners[:]:
        if not listener(frame):
            listeners[:] = [each for each in listeners if each is not listener]
    if not listeners:
        waiting = _at_start.setdefault(id(code), set())
        waiting.discard(function)
        if not waiting:
            _switch(code, _monitoring.events.PY_START, False)


def _reached(code: "CodeType", line: int) -> object:
    _at_line[id(code)](line)
    return _monitoring.DISABLE
