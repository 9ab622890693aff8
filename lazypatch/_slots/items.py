"""An entry of a table as a slot.

The table is changed through its own methods, since they may keep other things in step. Those are
user code, and must not run under the lock. So the slot has a note of the entry's value, which is
what the engine reads and writes. ``refresh`` and ``flush`` keep that note and the table in step.

A dict's entry is read past the methods of a subclass. That is its raw value: the ``__getitem__`` of
transformers' ``ACT2FN``, for one, makes a new object from it each time.
"""

import _weakref

from lazypatch._cpython import MethodType, namespace, take_module_lock
from lazypatch._errors import Refusal, suggest
from lazypatch._hints import Any
from lazypatch._raw import ABSENT, has_method
from lazypatch._registry import lock
from lazypatch._slots import Slot

# A table may make these anew at each look-up, as os.environ does.
_TOLD_BY_VALUE = (str, bytes, int, float, MethodType)
_open: "dict[tuple[int, str], _weakref.ref[Item]]" = {}  # all who use an entry share one note


class Item(Slot):
    __slots__ = ("__dict__", "__weakref__")

    is_known = False  # whether the entry has been looked at
    _is_raw = False  # whether it lies in the table's own dict, or would once it is added
    _hidden: object = ABSENT  # the old value, if writing has only hidden it, as in a ChainMap
    _value: object = ABSENT
    _writes = _stored = 0  # how many writes there have been, and how many have reached the table

    def __init__(self, table: object, key: "str | int") -> None:
        # The table is kept alive: its entries may live on elsewhere, and undo needs its methods.
        self.owner, self.name = (lambda: table), f"[{key!r}]"
        self.key, self._key = (id(table), self.name), key
        self.is_known = self._is_raw = type(table) is dict

    def read(self) -> "Any":
        table: Any = self.owner()
        if self._is_raw and self._stored == self._writes:
            return dict.get(table, self._key, ABSENT)
        return self._value

    def write(self, value: object) -> None:
        if value is not self.read():
            self._value = value
            self._writes += 1

    def refresh(self) -> None:
        table: Any = self.owner()
        with _Exclusive(self):
            if not self.is_known and issubclass(type(table), dict):
                self._is_raw = dict.__contains__(table, self._key) or self._key not in table
            value = self._look_up(table)
            with lock:
                if self._stored == self._writes and not _is_same(value, self._value):
                    self._value = value
                self.is_known = True

    def flush(self) -> None:
        with _Exclusive(self):
            while (writes := self._writes) != self._stored:
                self._store(self.owner(), self._value)
                self._stored = writes

    def check_writable(self) -> None:
        table = self.owner()
        kind = type(table).__name__
        if not has_method(table, "__setitem__"):
            raise Refusal(f"a {kind} cannot be changed; wrap() the name that holds it instead")
        with _Exclusive(self):
            is_steady = _is_same(self._look_up(table), self._look_up(table))
        if not is_steady:
            raise Refusal(
                f"this {kind} makes a new object at each look-up; patch the table that it reads"
            )

    def problem(self) -> str:
        table: Any = self.owner()
        if not is_table(table):
            return f"that is a {type(table).__name__}, which has no items"
        keys = table.keys() if _is_mapping(table) and type(self._key) is str else ()
        return (
            f"this {type(table).__name__} has no item {self._key!r}{suggest(str(self._key), keys)}"
        )

    def _look_up(self, table: "Any") -> object:
        if self._is_raw:
            return dict.get(table, self._key, ABSENT)
        try:  # a table with defaults would add the key if it were simply asked
            is_absent = not is_table(table) or (_is_mapping(table) and self._key not in table)
            return ABSENT if is_absent else table[self._key]
        except LookupError:
            return ABSENT

    def _store(self, table: "Any", value: object) -> None:
        # Deleting brings back what was hidden. Between two patches, nobody may see that.
        is_undo = value is ABSENT or (self._hidden is not ABSENT and value is self._hidden)
        if is_undo and (self._hidden is not ABSENT or self._look_up(table) is not ABSENT):
            del table[self._key]
            self._hidden = ABSENT
        before = self._look_up(table)
        if _is_same(before, value):
            return
        count = _count_entries(table, self._key)
        table[self._key] = value
        if _count_entries(table, self._key) > count:
            self._hidden = before
        self._is_raw = self._is_raw and dict.__contains__(table, self._key)
        is_unlisted = _is_mapping(table) and self._key not in table
        if is_unlisted or not _is_same(self._look_up(table), value):
            if self._is_raw and before is not ABSENT:
                dict.__setitem__(table, self._key, before)
            raise Refusal(
                f"this {type(table).__name__} does not give back what is stored in it; if it has a "
                "method such as register(), call that from an on_import() callback"
            )


class _Exclusive:
    """One thread at a time uses an entry. importlib's locks do that without risk of deadlock."""

    def __init__(self, item: Item) -> None:
        self._name = f"lazypatch._item {id(item)}"

    def __enter__(self) -> None:
        self._release = take_module_lock(self._name)

    def __exit__(self, *exc_info: object) -> None:
        self._release()


def item_of(table: object, key: "str | int") -> Item:
    """Runs none of the table's code."""
    if issubclass(type(table), list) and type(key) is int:  # [-1] and [2] can be one item
        key += list.__len__(table) if -list.__len__(table) <= key < 0 else 0  # type: ignore[arg-type]
    new = Item(table, key)
    place, forget = new.key, _open.pop
    with lock:
        known = _open[place]() if place in _open else None
        if known is not None and known.owner() is table:
            return known
        _open[place] = _weakref.ref(new, lambda _: forget(place, None))
    return new


def is_table(value: object) -> bool:
    return has_method(value, "__getitem__")


def _is_mapping(table: object) -> bool:
    """The ``in`` of a list is about its values."""
    return has_method(table, "keys") and has_method(table, "__contains__")


def _is_same(one: object, other: object) -> bool:
    return one is other or (type(one) is type(other) in _TOLD_BY_VALUE and one == other)


def _count_entries(table: object, key: object) -> int:
    """How many of the dicts that make up the table have this key."""
    parts: list[Any] = [table, *namespace(table).values()]
    parts += [each for part in parts if type(part) is list and part is not table for each in part]
    return sum(issubclass(type(part), dict) and dict.__contains__(part, key) for part in parts)
