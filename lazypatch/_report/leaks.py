"""Who still has the value of a patch that has just been undone.

Undo restores the names in modules. But a module that first ran under the patch may have put the
value anywhere, such as into a class or a table, and there it goes on working. Only such modules are
searched. ``mock.patch`` leaks in another way: it puts back what it found, even after the undo.
"""

import gc
import sys

from lazypatch._cpython import is_module, namespace
from lazypatch._hints import Any, Iterator, TypeAlias
from lazypatch._raw import declared_module, function_inside, is_among, is_class, qualified_name
from lazypatch._registry import Record
from lazypatch._report import holders, stale
from lazypatch._report.heap import Heap
from lazypatch._slots import Slot, origins, search
from lazypatch._slots.stack import Stack, is_shared_by_chance
from lazypatch._source import file_of

# For each patch: its effect, its stack, its value, and the moment when it applied.
Left: TypeAlias = "list[tuple[Any, Stack, object, search.Moment]]"

_MOST_NAMED = 5


def in_new_modules(left: "Left") -> "Iterator[str]":
    since = min((moment for *_, moment in left), key=lambda moment: moment.number).modules_since()
    modules = [each for each in search.all_modules() if is_module(each)]
    roots = {id(each): each for each in (modules if since is None else since) if is_module(each)}
    roots = {key: each for key, each in roots.items() if not _name(each).startswith("lazypatch")}
    wanted = {id(value): value for value in (function_inside(each[2]) for each in left)}
    wanted = {key: value for key, value in wanted.items() if not is_shared_by_chance(value)}
    ways = {id(way): way for each in left for way in _ways_to(each[1])}
    knowing = search.holders(ways, list(roots.values()))
    texts: dict[int, bytes | None] = {}
    suspects: dict[int, object] = {}  # they have a way to a target, and its name in their text
    for _, stack, *_ in (each for each in left if id(function_inside(each[2])) in wanted):
        slots = [slot for way in _ways_to(stack) for slot in knowing.get(id(way), ())]
        for module in (*(slot.owner() for slot in slots), sys.modules.get(_home_of(stack))):
            if id(module) in roots and id(module) not in suspects:
                text = texts.get(id(module)) or texts.setdefault(
                    id(module), file_of(namespace(module))
                )
                if text is None or stack.slot.name.encode() in text:
                    suspects[id(module)] = module
    found = _search(wanted, list(suspects.values()), modules)
    by_name: dict[str, list[Slot]] = {}
    for slot in search.names_among({each[1].slot.name for each in left}, list(roots.values())):
        by_name.setdefault(slot.name, []).append(slot)
    for effect, stack, value, _ in left:
        record, value = effect.record, function_inside(value)
        if value is function_inside(stack.installed) and stack.layers:  # another patch has it too
            continue
        if is_shared_by_chance(value):
            slots = [] if value is stack.base else by_name.get(stack.slot.name, [])
            names = list(_readers(effect, stack, slots))
        else:
            held = (*found.get(id(value), ()), *_subclasses(value, roots))
            # A replacement can also be had from its own module, which is no concern of undo.
            names = [
                name
                for module, name in held
                if id(module) in suspects and not is_among(value, namespace(module).values())
            ]
        start = _undone(record)
        if names := list(dict.fromkeys(names)):
            more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
            cure = "import that module before you patch"
            if callable(value) and not is_class(value):
                cure += ", or use around(), which lets calls through after undo"
            yield f"{start} its value stays in {', '.join(names[:_MOST_NAMED])}{more}; {cure}"


def under_mocks(left: "Left") -> "Iterator[str]":
    for effect, stack, *_ in left:
        if _will_be_put_back(stack, stack.installed):
            problem = "mock.patch or the like is going to put it back; end that first"
            yield f"{_undone(effect.record)} {problem}"


def _undone(record: Record) -> str:
    return f"{record.target.text} (from {record.origin}) is undone, but"


def _search(
    wanted: "dict[int, object]", roots: "list[Any]", modules: "list[Any]"
) -> "dict[int, list[tuple[object, str]]]":
    """The holders of each value, and the objects of each that is a class, with their modules."""
    closed = [sys.modules, *modules, *map(namespace, modules)]
    heap = Heap(wanted, closed, holders.can_hold, lambda kind: id(kind) in wanted)
    by_names, keys = {id(namespace(module)): module for module in roots}, holders.Keys()
    found: dict[int, list[tuple[object, str]]] = {}
    for trail in heap.search([namespace(module) for module in roots]) if wanted else ():
        module, is_object = by_names[id(trail[0])], id(trail[-1]) not in wanted
        holder = holders.name(trail, holders.Holder(_name(module)), module, keys)
        if holder is not None and (len(trail) > 2 or is_object):
            key = id(type(trail[-1]) if is_object else trail[-1])
            found.setdefault(key, []).append((module, str(holder)))
    return found


def _subclasses(value: "Any", roots: "dict[int, Any]") -> "Iterator[tuple[object, str]]":
    for subclass in type.__subclasses__(value) if is_class(value) else ():
        module = sys.modules.get(declared_module(subclass) or "")
        if id(module) in roots:
            yield module, f"{_name(module)}.{qualified_name(subclass)}"


def _readers(effect: "Any", stack: Stack, slots: "list[Slot]") -> "Iterator[str]":
    """Where a body has read a number or a string while it was patched."""
    for slot in (slot for slot in slots if slot.read() is stack.base):
        if slot.is_same(stack.slot):
            had_it = effect.early_obstacle is None
        else:
            had_it = any(map(stack.slot.is_same, origins.chain_of_imports(slot)))
        yield from stale.lines_that_read(slot.owner(), [slot.name]) if had_it else ()


def _ways_to(stack: Stack) -> "list[object]":
    """What a module must hold to get at the target: a copy, its owner, or one of its modules."""
    packages = map(sys.modules.get, (_home_of(stack), _home_of(stack).partition(".")[0]))
    ways = (stack.base, stack.slot.owner(), *packages)
    return [each for each in ways if is_module(each) or not is_shared_by_chance(each)]


def _home_of(stack: Stack) -> str:
    return str((stack.slot.address() or [""])[0])


def _will_be_put_back(stack: Stack, patched: object) -> bool:
    """Whether some object holds the owner, the name and the patched value together."""
    for holder in gc.get_referrers(stack.slot.owner()):
        held = gc.get_referents(holder) if type(holder).__name__ != "frame" else []
        has_name = any(type(each) is str and each == stack.slot.name for each in held)
        if has_name and is_among(patched, held):
            return True
    return False


def _name(module: object) -> str:
    return str(namespace(module).get("__name__"))
