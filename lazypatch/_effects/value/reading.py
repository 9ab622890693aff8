"""Two quick looks at whether a module has a use for the original, before and after it runs.

Hardly any target is read by its own module's body, and only those need to be patched early. Its
compiled code shows that for next to nothing, so all other modules run from their cached bytecode,
unparsed. Likewise, an original's reference count shows that nothing holds it, with no search. Both
may suspect too much. ``_text/uses.py`` and ``_report/stale.py`` have the last word.
"""

import sys

from lazypatch import _source
from lazypatch._cpython import IS_FUNCTION, FunctionType
from lazypatch._engine.executions import Execution
from lazypatch._engine.walk import Walk
from lazypatch._hints import CodeType
from lazypatch._raw import function_inside, is_class, members, mro, unwrapped
from lazypatch._slots.search import load_tools
from lazypatch._slots.stack import is_shared_by_chance, stack_at

_getrefcount = sys.getrefcount


def _sample() -> None:
    """The numbers of instructions change with each Python, and ``dis`` is slow to import."""

    class Sample:
        _sample()


def _inner(code: "CodeType") -> "list[CodeType]":
    return [each for each in code.co_consts if type(each) is type(code)]


def _learn() -> "tuple[int, int | None]":
    """The instruction that reads a global in a body, and the one beside it that marks a call."""
    code = _inner(_sample.__code__)[0]
    steps, arguments = code.co_code[::2], code.co_code[1::2]
    read = steps[arguments.index(1) - 1]  # a class begins with `__module__ = __name__`
    beside = steps.rindex(read) + (1 if sys.version_info >= (3, 13) else -1)
    return read, steps[beside] if sys.version_info >= (3, 11) else None


_READ, _CALL = _learn()


class Reads:
    def __init__(self, code: "CodeType") -> None:
        self._read: set[str] = set()
        self._called: set[str] = set()  # and all that the code behind those names mentions
        self._attributes: set[str] = set()
        self._makes_objects = False  # of a class of its own, which may inherit the target
        bodies = [code]
        for body in bodies:  # the list grows
            self._scan(body)
            bodies += (each for each in _inner(body) if not each.co_flags & IS_FUNCTION)
            # A comprehension runs at once, and so does what a generic class is wrapped in.
            for each in _inner(body):
                if each.co_name.startswith("<") and each.co_name != "<lambda>":
                    self._called |= names_in(each)
        functions = {each.co_name for each in _inner(code) if each.co_flags & IS_FUNCTION}
        self._called |= functions & self._read  # a decorator is called without the mark
        unseen = _inner(code)
        while reached := [each for each in unseen if self._is_entered(each)]:
            unseen = [each for each in unseen if not self._is_entered(each)]
            self._called.update(*map(names_in, reached))

    def may_use(self, path: "list[str]") -> bool:
        """``path`` is a top-level name, or that and an attribute of it."""
        if path[0] in self._called:
            return True
        is_reached = not path[1:] or path[1] in self._attributes or self._makes_objects
        return path[0] in self._read and is_reached

    def may_use_in_class(self, path: "list[str]") -> bool:
        return len(path) == 2 and path[1] in self._read

    def _is_entered(self, code: "CodeType") -> bool:
        if code.co_name in self._called:
            self._makes_objects |= not code.co_flags & IS_FUNCTION
            return True
        # As in `Config.load()`.
        methods = (each.co_name for each in _inner(code))
        return code.co_name in self._read and not self._attributes.isdisjoint(methods)

    def _scan(self, body: "CodeType") -> None:
        steps, arguments = body.co_code[::2], body.co_code[1::2]
        place = steps.find(_READ)
        while place >= 0:
            names = body.co_names[arguments[place] :: 256]  # the rest of a long number comes before
            self._read.update(names)
            if _CALL is None or _CALL in steps[max(place - 2, 0) : place + 2]:
                self._called.update(names)
            place = steps.find(_READ, place + 1)
        if not self._attributes:  # those of the module; a class's body also names all its methods
            self._attributes.update(body.co_names)
        else:
            self._attributes.update(set(body.co_names) - {each.co_name for each in _inner(body)})


def names_in(code: "CodeType") -> "set[str]":
    """The globals and attributes that this code, or any inside it, mentions."""
    return set(code.co_names).union(*map(names_in, _inner(code)))


def reads_of(execution: Execution) -> "Reads | None":
    """The code is kept for the execution, so that the loader need not get it a second time."""
    execution.code = execution.code or _source.usual_code(execution.loader, execution.name)
    return execution.code and Reads(execution.code)


def _held_once() -> None:
    """By this module alone, as a measure for ``count_references``."""


def _added_to_functions() -> int:
    """A free-threaded build adds a huge number to the count of each function that is not nested."""
    known, probe = [_held_once], [object()]
    extra = _getrefcount(known[0]) - _getrefcount(probe[0]) - 1
    return extra * (extra > sys.maxsize >> 8)


_ADDED = _added_to_functions()


def count_references(*walks: Walk) -> int:
    """How many there are to the value at the end of the path, apart from our own and its own.

    Under a decorator it is the function inside that a route or a registry may hold. Then each
    reference beyond the decorator's two, in its closure and in ``__wrapped__``, counts for many.
    """
    slot = walks[0].slot
    if stack_at(slot) is not None or slot.address() is None:
        return 0
    held = unwrapped(function_inside(slot.read()))
    if is_shared_by_chance(held[0]):
        return 0
    for place in range(1, len(held)):
        if _count(held, place) > 2:
            return sys.maxsize
    count = _count(held, 0)
    for walk in set(walks):
        count -= walk._last_value is held[0]
    if is_class(held[0]):
        parts = [mro(held[0]), *members(held[0]).values()]
        functions = [each for each in map(function_inside, parts) if type(each) is FunctionType]
        parts += {id(cell): cell for each in functions for cell in each.__closure__ or ()}.values()
        count -= sum(each is held[0] for each in load_tools().get_referents(*parts))
    return count


def _count(values: "list[object]", place: int) -> int:
    """The references to an item, besides the list's."""
    probe = [object()]
    count = _getrefcount(values[place]) - _getrefcount(probe[0])
    return count - _ADDED if count >= _ADDED and type(values[place]) is FunctionType else count
