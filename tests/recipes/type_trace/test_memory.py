"""A trace keeps no argument alive, and does not grow with the number of calls."""

import gc
import tracemalloc
import weakref

import pytest

from lazypatch.recipes.type_trace import trace_types

pytestmark = pytest.mark.forked


def test_arguments_are_neither_run_nor_kept(m):
    class Loud(list):
        def __iter__(self):
            raise AssertionError

    numbers, box = iter([1]), m.Box()
    with trace_types("m:kinds") as trace:
        m.kinds(numbers, Loud([1]), c=box)
    held = weakref.ref(box)
    del box
    assert (list(numbers), held(), trace.types("m:kinds")["b"]) == ([1], None, "List[int]")


@pytest.mark.parametrize(
    "make",
    [
        lambda n: [n] * (n % 9),
        lambda n: tuple(n >> bit & 1 or None for bit in range(10)),
    ],
    ids=["one type", "ever new tuples"],
)
def test_memory_stays_flat(m, make):
    def growth(numbers):
        tracemalloc.start()
        for number in numbers:
            m.one(make(number))
        gc.collect()
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    with trace_types("m:one"):
        growth(range(100))
        assert growth(range(1000)) < 100_000


def test_class_made_for_each_call_is_kept_once(m):
    classes = weakref.WeakSet()
    with trace_types("m:one") as trace:
        for _ in range(100):
            classes.add(type(m.one(type("New", (), {})())))
    gc.collect()
    assert len(classes) == 1
    assert trace.types("m:one") == {"x": f"{__name__}.New"}
