"""Who still has the value of a patch that has just been undone.

Undo restores the names in modules. But a module that first ran under the patch may have put the
value anywhere, such as into a class or a table, and there it goes on working. Only such modules are
searched. ``mock.patch`` leaks in another way: it puts back what it found, even after the undo.
"""

import gc
import sys

from lazypatch._cpython import is_module, namespace
from lazypatch._hints import Any, Iterator
from lazypatch._raw import declared_module, function_inside, is_among, is_class, mro, qualified_name
from lazypatch._report import holders, stale
from lazypatch._report.heap import Heap
from lazypatch._slots import ModuleSlot, origins, search
from lazypatch._slots.stack import Stack, is_shared_by_chance

_MOST_NAMED = 5


def find(left: "list[tuple[Any, Stack, object, search.Moment]]") -> "Iterator[str]":
    """Each has the effect, its stack, its value, and the moment when it applied."""
    since = min((moment for *_, moment in left), key=lambda moment: moment.number).modules_since()
    modules = [each for each in search.all_modules() if is_module(each)]
    roots = {id(each): each for each in (modules if since is None else since) if is_module(each)}
    roots = {key: each for key, each in roots.items() if not _name(each).startswith("lazypatch")}
    wanted = {id(value): value for value in (function_inside(each[2]) for each in left)}
    wanted = {key: value for key, value in wanted.items() if not is_shared_by_chance(value)}
    found = _search(wanted, list(roots.values()), modules)
    for effect, stack, value, _ in left:
        record, value = effect.record, function_inside(value)
        if value is function_inside(stack.installed()) and stack.layers:  # another patch has it too
            continue
        if is_shared_by_chance(value):
            names = [] if value is stack.base else _readers(effect, stack, roots)
        else:
            held = (*found.get(id(value), ()), *_subclasses(value, roots))
            names = [name for module, name in held if _has_it_from(module, stack, value)]
        start = f"{record.target.text} (from {record.origin}) is undone, but"
        if names := list(dict.fromkeys(names)):
            more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
            yield (
                f"{start} its value stays in {', '.join(names[:_MOST_NAMED])}{more}; import that "
                "module before you patch, or use around(), which lets calls through after undo"
            )
        if stack.slot.read() is not stack.installed() and _will_be_put_back(
            stack, stack.installed()
        ):
            yield f"{start} mock.patch or the like is going to put it back; end that first"


def _search(
    wanted: "dict[int, object]", roots: "list[Any]", modules: "list[Any]"
) -> "dict[int, list[tuple[object, str]]]":
    """The holders of each value, and the objects of each that is a class, with their modules."""
    closed = [sys.modules, *modules, *map(namespace, modules)]
    heap = Heap(wanted, closed, holders.can_hold, lambda kind: id(kind) in wanted)
    by_names = {id(namespace(module)): module for module in roots}
    found: dict[int, list[tuple[object, str]]] = {}
    for trail in heap.search([namespace(module) for module in roots]) if wanted else ():
        module, is_object = by_names[id(trail[0])], id(trail[-1]) not in wanted
        holder = holders.name(trail, holders.Holder(_name(module)), module)
        if holder is not None and (len(trail) > 2 or is_object):
            key = id(type(trail[-1]) if is_object else trail[-1])
            found.setdefault(key, []).append((module, str(holder)))
    return found


def _subclasses(value: "Any", roots: "dict[int, Any]") -> "Iterator[tuple[object, str]]":
    for subclass in type.__subclasses__(value) if is_class(value) else ():
        module = sys.modules.get(declared_module(subclass) or "")
        if id(module) in roots:
            yield module, f"{_name(module)}.{qualified_name(subclass)}"


def _readers(effect: "Any", stack: Stack, roots: "dict[int, Any]") -> "list[str]":
    """Where a body has read a number or a string while it was patched."""
    name, owner = stack.slot.name, stack.slot.owner()
    modules = [each for each in roots.values() if namespace(each).get(name, roots) is stack.base]
    modules = [each for each in modules if each is not owner or effect.early_obstacle is None]
    return [
        line
        for module in modules
        if module is owner
        or any(map(stack.slot.is_same, origins.chain_of_imports(ModuleSlot(module, name))))
        for line in stale.lines_that_read(module, [name])
    ]


def _has_it_from(module: object, stack: Stack, value: object) -> bool:
    """A replacement can also be had from its own module, which is no concern of undo."""
    held = list(namespace(module).values())
    if is_among(value, held):
        return False
    home = str((stack.slot.address() or [""])[0])
    ways = [stack.base, stack.slot.owner(), sys.modules.get(home.partition(".")[0], stack)]
    is_subclass_of_it = is_class(value) and is_among(stack.base, mro(value))
    return _name(module) == home or is_subclass_of_it or any(is_among(each, held) for each in ways)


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
