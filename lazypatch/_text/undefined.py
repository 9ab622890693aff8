"""The global names that some code reads, and its module lacks.

This goes by the compiled code. That knows which names are local, and has no annotation that Python
would not evaluate.
"""

import builtins
import dis
import re
from collections.abc import Iterable, Iterator
from types import CodeType

from lazypatch._text.names import Module, Names
from lazypatch._text.scopes import Scope

_SUPPLIED = ("__annotations__", "__conditional_annotations__", "WindowsError")
_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")


def words_in(lines: Iterable[bytes]) -> set[str]:
    return set(re.findall(r"\w+", b" ".join(lines).decode("utf-8", "replace")))


def globals_read(code: CodeType, suspects: set[str]) -> Iterator[tuple[str, int]]:
    """Each use of one of these names, with its line."""
    is_wary = "NameError" in code.co_names or code.co_name == "__annotate__"
    if not (is_wary or suspects.isdisjoint(code.co_names)):
        steps, lines = list(dis.get_instructions(code)), dict(dis.findlinestarts(code))
        own, line = {step.argval for step in steps if step.opname == "STORE_NAME"}, 0
        for step in steps:
            line = lines.get(step.offset) or line
            if step.opname in _READS and step.argval in suspects and step.argval not in own:
                yield step.argval, line
    for inner in (each for each in code.co_consts if isinstance(each, CodeType)):
        yield from globals_read(inner, suspects)


def lacking(
    names: Names, module: Module, code: CodeType, suspects: set[str]
) -> list[tuple[str, int]]:
    """Those uses of the suspects that would raise NameError."""
    bindings = Scope.of(module.tree).bindings
    unbound = {e for e in suspects if all(each.is_for_types for each in bindings.get(e, ()))}
    used = globals_read(code, unbound - {*vars(builtins), *_SUPPLIED})
    return [(name, line) for name, line in used if not names.global_name(module, name)]
