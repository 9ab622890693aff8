"""Asking the garbage collector who refers to an object, and how a module reaches that holder.

The collector knows the references of every type, also those of a closure or of an object from C or
Rust, and tells them without running any code. ``gc.get_referrers`` would be the short way to ask.
But it takes a pass over the heap for each step back to a name, and each pass costs more with every
object that it seeks. It also finds garbage, and overlooks all that ``gc.freeze()`` has frozen. So
we ask forwards, starting at the modules, and note where each object was first seen.
"""

from gc import get_referents, is_tracked
from sys import getrefcount

from lazypatch._cpython import FunctionType
from lazypatch._hints import Any, Callable, Iterable, Iterator, TypeAlias

Trail: TypeAlias = "list[Any]"  # a root, an object to which that refers, and so on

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
        self._closed = list(closed)  # so that none of them has a single holder
        self._seen = {*map(id, self._closed), *wanted}
        # Types go by id, since hashing a class runs its metaclass.
        self._ordinary_types: set[int] = set()  # open, and not wanted
        self._other_types: dict[int, tuple[bool, bool]] = {}  # whether open, and whether wanted

    def search(self, roots: "list[Any]") -> "Iterator[Trail]":
        """A shortest trail to each wanted object, through each object that refers to it.

        The inner loop runs a million times once torch is loaded, so it makes few calls. Most
        objects have a single holder, and cannot be met twice. Those need no entry in ``seen``.
        """
        seen, wanted, ordinary_types = self._seen, self._wanted, self._ordinary_types
        seen.update(map(id, roots))
        # What the collector does not track, such as a string, holds nothing that it does track.
        skips_untracked = all(map(is_tracked, wanted.values()))
        single = _count_with_one_holder()
        queue, sources = list(roots), [-1] * len(roots)  # for each, the place of its holder
        self._closed.append(queue)

        def trail_to(place: int, end: object) -> "Trail":
            trail = [end]
            while place >= 0:
                trail.append(queue[place])
                place = sources[place]
            return trail[::-1]

        for place, holder in enumerate(queue):  # the list grows
            if type(holder) is FunctionType:
                held = _held_by_function(holder)
            elif len(held := get_referents(holder)) > _MOST_FOLLOWED:
                held[_MOST_FOLLOWED:] = map(wanted.get, wanted.keys() & map(id, held))
            for value in filter(is_tracked, held) if skips_untracked else held:
                if getrefcount(value) > single:
                    key = id(value)
                    if key in seen:
                        if key in wanted:
                            yield trail_to(place, value)
                        continue
                    seen.add(key)
                if id(type(value)) not in ordinary_types:
                    kind = type(value)
                    is_open, is_wanted = self._other_types.get(id(kind)) or self._learn(kind)
                    if is_wanted:
                        yield trail_to(place, value)
                    if not is_open:
                        continue
                queue.append(value)
                sources.append(place)

    def _learn(self, kind: type) -> "tuple[bool, bool]":
        traits = self._other_types[id(kind)] = self._is_open(kind), self._is_wanted_type(kind)
        if traits == (True, False):
            self._ordinary_types.add(id(kind))
        return traits


def _count_with_one_holder() -> int:
    """What the loop above sees for such an object. Versions of Python differ in that."""
    holder: list[list[None]] = [[]]
    held = get_referents(holder)
    for value in held:
        count = getrefcount(value)
    return min(count, 4)  # a debugger may hold it too


def _held_by_function(function: FunctionType) -> "list[Any]":
    """Functions and their parts are most of a heap. So we skip the parts, and the annotations."""
    held = get_referents(function.__defaults__, function.__kwdefaults__, function.__dict__)
    if function.__closure__:
        held += get_referents(*function.__closure__)
    if function.__code__.co_filename.startswith("<"):
        held.append(function.__globals__)
    return held
