"""Asking the garbage collector who refers to an object, and how a module reaches that holder.

The collector knows the references of every type, also those of a closure or of an object from C or
Rust, and tells them without running any code. ``gc.get_referrers`` would be the short way to ask.
But it takes a pass over the heap for each step back to a name, and each pass costs more with every
object that it seeks. It also finds garbage, and overlooks all that ``gc.freeze()`` has frozen. So
we ask forwards, starting at the modules, and note where each object was first seen.
"""

from gc import get_referents, is_tracked

from lazypatch._cpython import FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    Trail = list[Any]  # a root, an object to which that refers, and so on

_MOST_FOLLOWED = 10_000  # of one object's references; more than that is the program's data


class Heap:
    """One search for the ``wanted`` objects, by id. It visits each object once.

    It does not go through the wanted objects, those in ``closed``, or those whose type ``is_open``
    refuses. It also finds the objects of each type that ``is_wanted_type`` accepts.
    """

    def __init__(
        self,
        wanted: "dict[int, object]",
        closed: "Iterable[object]",
        is_open: "Callable[[type], bool]",
        is_wanted_type: "Callable[[type], bool]",
    ) -> None:
        self._wanted = wanted
        self._is_open, self._is_wanted_type = is_open, is_wanted_type
        # By the id of each object that has been seen, the object that has led to it.
        self._holders: dict[int, object] = dict.fromkeys([*map(id, closed), *wanted])
        # Types go by id, since hashing a class runs its metaclass.
        self._ordinary_types: set[int] = set()  # open, and not wanted
        self._other_types: dict[int, tuple[bool, bool]] = {}  # whether open, and whether wanted

    def search(self, roots: "list[Any]") -> "Iterator[Trail]":
        """A shortest trail to each wanted object, through each object that refers to it.

        The inner loop runs a million times once torch is loaded, so it makes few calls.
        """
        holders, wanted, ordinary_types = self._holders, self._wanted, self._ordinary_types
        holders.update(dict.fromkeys(map(id, roots)))
        # What the collector does not track, such as a string, holds nothing that it does track.
        skips_untracked = all(map(is_tracked, wanted.values()))
        queue = list(roots)
        for holder in queue:  # the list grows
            if type(holder) is FunctionType:
                # A third of all objects. Their annotations use nothing, and are left out.
                held: list[Any] = [holder.__closure__, holder.__defaults__, holder.__kwdefaults__]
                held += holder.__dict__, holder.__globals__
            elif len(held := get_referents(holder)) > _MOST_FOLLOWED:
                held[_MOST_FOLLOWED:] = map(wanted.get, wanted.keys() & map(id, held))
            for value in filter(is_tracked, held) if skips_untracked else held:
                key = id(value)
                if key in holders:
                    if key in wanted:
                        yield [*self._trail_to(holder), value]
                    continue
                holders[key] = holder
                if id(type(value)) in ordinary_types:
                    queue.append(value)
                    continue
                is_open, is_wanted = self._other_types.get(id(type(value))) or self._learn(value)
                if is_open:
                    queue.append(value)
                if is_wanted:
                    yield self._trail_to(value)

    def _learn(self, value: object) -> "tuple[bool, bool]":
        kind = type(value)
        traits = self._other_types[id(kind)] = self._is_open(kind), self._is_wanted_type(kind)
        if traits == (True, False):
            self._ordinary_types.add(id(kind))
        return traits

    def _trail_to(self, value: object) -> "Trail":
        trail = [value]
        while (holder := self._holders[id(trail[-1])]) is not None:
            trail.append(holder)
        return trail[::-1]
