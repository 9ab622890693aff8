"""Which names a patch's code can reach in its own modules.

After ``from m import f``, a script that patches ``m:f`` means its own ``f`` too. But a replacement
may call that ``f`` to get at the original, and would then call itself for ever::

    from m import f
    def helper(): return f()
    replace("m:f", lambda: helper() + 1)    # this module's f has to stay the original

So the code is followed from the payload, through all the functions and objects of the patch's own
modules that it names or holds. When in doubt, a name counts as reached.
"""

import sys

from lazypatch._cpython import FunctionType, is_module, namespace
from lazypatch._hints import Any, CodeType, Container, Iterator
from lazypatch._raw import closure, defining_module, is_class, is_immutable
from lazypatch._slots.search import all_modules, holders, load_tools

_MOST_OBJECTS = 5000


class _Everything:
    def __contains__(self, name: object) -> bool:
        return True


def names_in_reach(payload: object, modules: "set[str | None]") -> "Container[str]":
    return _reach(payload, modules)[0]


def objects_in_reach(payload: object, modules: "set[str | None]") -> "dict[int, object]":
    """By their ids. The code of the functions among them is there too."""
    return _reach(payload, {*modules, defining_module(payload)})[1]


def may_reach(payload: object, modules: "set[str | None]", originals: "list[object]") -> bool:
    """Whether its code holds one of these, or may ask ``lazypatch.original()`` for it."""
    package = sys.modules["lazypatch"]
    ours = {id(each): each for each in (package, vars(package)["original"])}
    slots = (slot for found in holders(ours, all_modules()).values() for slot in found)
    askers = {namespace(slot.owner()).get("__name__") for slot in slots}
    askers = {name for name in askers if str(name).partition(".")[0] != "lazypatch"}
    names, seen = _reach(payload, {*modules, *askers, defining_module(payload)})
    is_held = any(id(each) in seen for each in (*originals, vars(package)["original"]))
    return is_held or "original" in names or "__wrapped__" in names


def _reach(
    payload: object, modules: "set[str | None]"
) -> "tuple[Container[str], dict[int, object]]":
    """The names, and the objects by their ids."""
    tables = [namespace(sys.modules.get(name or "")) for name in modules]
    # A module that is still running may define a function later, or define it again.
    later = [code for table in tables for code in _definitions_to_come(table)]
    names: set[str] = set()
    queue: list[Any] = [payload]
    seen: dict[int, object] = {}
    for value in queue:  # the list grows
        if len(queue) > _MOST_OBJECTS:
            return _Everything(), seen
        if id(value) in seen or is_module(value):
            continue
        seen[id(value)] = value
        if type(value) is type(_definitions_to_come.__code__):
            new = {
                *value.co_names,
                *(each for each in value.co_consts if type(each) is str),
            } - names
            names |= new
            queue += (each for each in value.co_consts if type(each) is type(value))
            queue += (table[name] for table in tables for name in new if name in table)
            queue += (code for code in later if code.co_name in new)
        elif type(value) is FunctionType:
            queue += [value.__code__] * (defining_module(value) in modules)
            queue += (*closure(value).values(), value.__defaults__, value.__kwdefaults__)
        elif not is_class(value) or (defining_module(value) in modules and not is_immutable(value)):
            queue += load_tools().get_referents(value)
    return _Everything() if names & {"eval", "exec"} else names, seen


def _definitions_to_come(table: "dict[str, Any]") -> "Iterator[CodeType]":
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_globals is table and frame.f_code.co_name == "<module>":
            yield from (each for each in frame.f_code.co_consts if type(each) is type(frame.f_code))
        frame = frame.f_back
