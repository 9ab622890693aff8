"""``sys.monitoring`` for ``--calls``: hearing that a function starts, or that a line runs.

Events are asked for one code object at a time, and each is turned off once nobody listens. From
then on that code runs at full speed.
"""

import sys

from lazypatch._cpython import FunctionType
from lazypatch._errors import PatchError
from lazypatch._hints import Any, Callable, CodeType, FrameType

_monitoring: "Any" = getattr(sys, "monitoring", None)
_SPARE_TOOLS = (4, 3)  # the others are for debuggers, coverage, profilers and optimizers

_tool: "list[int]" = []
# By the id of the code, since equal code objects may belong to different functions.
_codes: "dict[int, CodeType]" = {}
_at_start: "dict[int, list[Callable[[FrameType], bool]]]" = {}
_at_line: "dict[int, Callable[[int], object]]" = {}


def start() -> None:
    if _tool:
        return
    if (tool := next((e for e in _SPARE_TOOLS if _monitoring.get_tool(e) is None), None)) is None:
        raise PatchError(
            "--calls needs one of the ids 3 and 4 of sys.monitoring, and both are taken"
        )
    _tool.append(tool)
    _monitoring.use_tool_id(tool, "lazypatch")
    _monitoring.register_callback(tool, _monitoring.events.PY_START, _started)
    _monitoring.register_callback(tool, _monitoring.events.LINE, _reached)


def _own_code(function: FunctionType) -> "CodeType":
    """The functions that one decorator or loop has made share their code, until each gets a copy.

    A function also gets a copy if the event of its code has been turned off, which is for good.
    """
    code = function.__code__
    if not _at_start.get(id(code)):
        function.__code__ = code.replace()
        if id(code) in _at_line:
            on_line(function.__code__, _at_line[id(code)])
    return function.__code__


def on_start(function: FunctionType, listener: "Callable[[FrameType], bool]") -> "CodeType":
    """The listener gets the new frame, and says whether it wants to hear of the next."""
    code = _own_code(function)
    _at_start.setdefault(id(code), []).append(listener)
    _ask_for(code, _monitoring.events.PY_START)
    return code


def on_line(code: "CodeType", listener: "Callable[[int], object]") -> None:
    """The listener hears of each line once."""
    _at_line[id(code)] = listener
    _ask_for(code, _monitoring.events.LINE)


def with_inner(code: "CodeType") -> "list[CodeType]":
    codes = [code]
    for each in codes:  # the list grows
        codes += (inner for inner in each.co_consts if type(inner) is type(code))
    return codes


def _ask_for(code: "CodeType", event: int) -> None:
    _codes[id(code)] = code
    _monitoring.set_local_events(*_tool, code, _monitoring.get_local_events(*_tool, code) | event)


def _started(code: "CodeType", offset: int) -> object:
    listeners = _at_start[id(code)]
    for listener in listeners[:]:
        if not listener(sys._getframe(1)):
            listeners[:] = [each for each in listeners if each is not listener]
    return None if listeners else _monitoring.DISABLE


def _reached(code: "CodeType", line: int) -> object:
    _at_line[id(code)](line)
    return _monitoring.DISABLE
