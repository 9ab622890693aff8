"""Which modules a pattern matches, and which of those have yet to have their turn.

Other patches have one target, and rounds tell whether they are due. A pattern has many, which can
execute inside one another and in several threads. So it keeps a list of the modules that it has
seen, and each execution of a module takes that module off the list.
"""

import sys

from lazypatch import _cpython, _watching
from lazypatch._registry import Record, lock
from lazypatch._slot import hold_weakly


def matches(record: Record, name: str) -> bool:
    return _matches(record.target.parts, name.split("."))


def may_match_below(record: Record, package: str) -> bool:
    pattern, parts = record.target.parts, package.split(".")
    ends = [end for end in range(1, len(pattern) + 1) if _matches(pattern[:end], parts)]
    return any(end < len(pattern) or pattern[-1] == "**" for end in ends)


def _matches(pattern: "list[str]", parts: "list[str]") -> bool:
    if not (pattern and parts):
        return not (pattern or parts)
    if pattern[0] == "**" and _matches(pattern, parts[1:]):
        return True
    return pattern[0] in ("*", "**", parts[0]) and _matches(pattern[1:], parts[1:])


def in_sys_modules(record: Record) -> "dict[str, object]":
    """The matches that are loaded, or on their way."""
    start = record.target.modules[-1].removesuffix("*")
    loaded = [item for item in sys.modules.copy().items() if str(item[0]).startswith(start)]
    return {name: module for name, module in loaded if module is not None and matches(record, name)}


def unseen(record: Record) -> "dict[str, object]":
    """The matches that have run to their end, and have not had their turn."""
    return {
        name: module
        for name, module in in_sys_modules(record).items()
        if not (_is_seen(record, module) or _cpython.is_asleep(module))
        if not _watching.is_running(name, module)
    }


def claim(record: Record, module: object) -> bool:
    """True for the one caller who is to give this execution of the module its turn."""
    with lock:
        if not record.is_due or _is_seen(record, module):
            return False
        record.matched = record.matched or {}
        record.matched[id(module)] = hold_weakly(module)
    return True


def forget(record: Record, module: object) -> None:
    """The module is about to execute, perhaps not for the first time."""
    (record.matched or {}).pop(id(module), None)


def _is_seen(record: Record, module: object) -> bool:
    known = (record.matched or {}).get(id(module))
    return known is not None and known() is module
