"""Asking the garbage collector who refers to an object, and how a module reaches that holder.

The collector knows the references of every type, also those of a closure or of an object from C or
Rust, and tells them without running any code. ``gc.get_referrers`` would be the short way to ask.
But it takes a pass over the heap for each step back to a name, and each pass costs more with every
object that it seeks. It also finds garbage, and overlooks all that ``gc.freeze()`` has frozen. So
we ask forwards, starting at the modules, and note where each object was first seen.
"""

import gc
from itertools import compress, filterfalse, islice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    Trail = list[Any]  # a root, an object to which that refers, and so on

_BATCH = 64  # objects for each call of the collector, so that the loops over them run in C
_MOST_FOLLOWED = 10_000  # of one object's references; more than that is the program's data


class Heap:
    """One search for the ``wanted`` objects, by id. It visits each object once.

    It does not go through the objects in ``closed``, nor those whose type ``is_open`` refuses. It
    also finds the objects of each type that ``is_wanted_type`` accepts.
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
        # By the id of each object, the batch that has led to it. The batches keep the ids in use.
        self._seen_from: dict[int, list[Any]] = {id(value): [] for value in closed}
        self._referrers: dict[int, dict[int, object]] = {}  # by the id of a batch; see _referrer
        self._known_types: set[int] = set()  # by id, since hashing a class runs its metaclass
        self._closed_types: set[int] = set()
        self._wanted_types: set[int] = set()
        # What the collector does not track, such as a string, holds nothing that it does track.
        self._is_all_tracked = all(map(gc.is_tracked, wanted.values()))

    def search(self, roots: "list[Any]") -> "Iterator[Trail]":
        """A shortest trail to each wanted object, through each object that refers to it."""
        self._seen_from.update((id(root), []) for root in roots)
        level = roots
        while level:
            following: list[Any] = []
            for start in range(0, len(level), _BATCH):
                yield from self._open(level[start : start + _BATCH], following)
            kinds = self._learn_types(following)
            for found in compress(following, map(self._wanted_types.__contains__, kinds)):
                yield self._trail_to(found)
            is_closed = map(self._closed_types.__contains__, kinds)
            level = list(compress(following, map(False.__eq__, is_closed)))

    def _open(self, batch: "list[Any]", following: "list[Any]") -> "Iterator[Trail]":
        held = gc.get_referents(*batch)
        if self._is_all_tracked:
            held = list(filter(gc.is_tracked, held))
        if len(held) > _MOST_FOLLOWED and len(batch) > 1:
            for value in batch:
                yield from self._open([value], following)
            return
        by_id = dict(zip(map(id, held), held, strict=True))
        if not self._wanted.keys().isdisjoint(by_id.keys()):
            for holder in batch:
                for key in self._wanted.keys() & map(id, gc.get_referents(holder)):
                    yield [*self._trail_to(holder), self._wanted[key]]
        new = list(islice(filterfalse(self._seen_from.__contains__, by_id), _MOST_FOLLOWED))
        self._seen_from.update(dict.fromkeys(new, batch))
        following += map(by_id.__getitem__, new)

    def _learn_types(self, values: "list[Any]") -> "list[int]":
        """Returns the id of each value's type."""
        types = list(map(type, values))
        keys = list(map(id, types))
        by_id = dict(zip(keys, types, strict=True))
        for key in filterfalse(self._known_types.__contains__, by_id):
            self._known_types.add(key)
            if not self._is_open(by_id[key]):
                self._closed_types.add(key)
            if self._is_wanted_type(by_id[key]):
                self._wanted_types.add(key)
        return keys

    def _trail_to(self, value: object) -> "Trail":
        trail = [value]
        while batch := self._seen_from[id(trail[-1])]:
            trail.append(self._referrer(trail[-1], batch))
        return trail[::-1]

    def _referrer(self, value: object, batch: "list[Any]") -> object:
        """Which object of the batch holds the value. Another thread may have taken it out since."""
        if id(batch) not in self._referrers:
            table = self._referrers[id(batch)] = {}
            for holder in reversed(batch):
                table.update(dict.fromkeys(map(id, gc.get_referents(holder)), holder))
        return self._referrers[id(batch)].get(id(value), batch[0])
