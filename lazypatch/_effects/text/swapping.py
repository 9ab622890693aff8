"""Giving a loaded module's functions the code of another text.

The function objects stay, so every holder follows. That is all that can be done for a module that
has run: its other statements have had their effect.
"""

import _ast
import gc

from lazypatch._cpython import FunctionType, namespace, trampoline_target
from lazypatch._hints import Any, CodeType, Iterator, TypeAlias
from lazypatch._raw import is_class, members
from lazypatch._text import syntax

# From the module inwards: a name, which of those with that name it is, and how many they are.
Address: TypeAlias = "tuple[tuple[str, int, int], ...]"

_KIND_AND_STARS = 0x20 | 0x80 | 0x200 | 0x04 | 0x08  # generator, coroutines, *args and **kwargs
_ITERABLE_COROUTINE = 0x100  # types.coroutine sets this flag on a function's code
_DIFFERENT = "the change gives {} other parameters, variables of an outer scope, or kind"


class Swap:
    """The plan to give ``module`` the ``code`` of a text, whichever of ``earlier`` it runs now.

    ``earlier`` has the code of each text that the module has had, the present one last.
    ``obstacle`` says why the swap would not be whole, if it would not.
    """

    def __init__(self, module: object, earlier: "list[CodeType]", code: "CodeType") -> None:
        self.code = code
        self._name = namespace(module).get("__name__")
        self._addresses = {each: at for old in earlier for at, each in _nested(old)}
        self._old, self._new = dict(_nested(earlier[-1])), dict(_nested(code))
        self._files = {old.co_filename for old in earlier}
        self._functions: list[tuple[FunctionType, CodeType]] = []
        self._survey(module)
        if self.obstacle is not None:  # a closure that is in the way may be mere garbage
            self._functions.clear()
            gc.collect()
            self._survey(module)

    def carry_out(self) -> None:
        for function, code in self._functions:
            if function.__doc__ == _docstring(function.__code__):
                function.__doc__ = _docstring(code)
            flags = code.co_flags | function.__code__.co_flags & _ITERABLE_COROUTINE
            function.__code__ = code.replace(co_flags=flags)
        # From Python 3.13 on, that is how inspect finds the source of a class.
        lines = {
            (old.co_name, old.co_firstlineno): self._new[address].co_firstlineno
            for address, old in self._old.items()
            if address in self._new
        }
        for cls in self._classes:
            key = vars(type)["__name__"].__get__(cls), members(cls)["__firstlineno__"]
            type.__setattr__(cls, "__firstlineno__", lines.get(key, key[1]))

    def _survey(self, module: object) -> None:
        self.obstacle: str | None = None
        self._classes: list[Any] = []
        objects = gc.get_objects()
        if not any(each is module for each in objects):
            self.obstacle = "gc.freeze() has hidden its functions"
        for each in objects:
            if type(each) is FunctionType:
                if each.__globals__.get("__name__") == self._name:
                    self._consider(each)
            elif is_class(each) and "__firstlineno__" in members(each):
                self._classes += [each] if members(each).get("__module__") == self._name else []

    def _consider(self, function: FunctionType) -> None:
        old = function.__code__
        if old.co_filename not in self._files:  # dataclasses has written it, say
            return
        if trampoline_target(old):  # it is patched in place, and its clone has the code
            return
        address = self._addresses.get(old.replace(co_flags=old.co_flags & ~_ITERABLE_COROUTINE))
        new = None if address is None else self._new.get(address)
        if new is not None and _shape(new) == _shape(old):
            self._functions.append((function, new))
        elif address is None:
            if self._changes(old.co_name):
                self.obstacle = f"{old.co_name} does not run the code that its file has now"
        elif old.co_name != "__annotate__":
            self.obstacle = _DIFFERENT.format(old.co_name)

    def _changes(self, name: str) -> bool:
        def meanings(codes: "dict[Address, CodeType]") -> "list[object]":
            return [_meaning(code) for code in codes.values() if code.co_name == name]

        return meanings(self._old) != meanings(self._new)


def differ_outside_bodies(one: bytes, other: bytes) -> bool:
    return not _is_alike(syntax.parse_shared(one), syntax.parse_shared(other))


def _is_alike(one: "Any", other: "Any") -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_is_alike, one, other))
    if not isinstance(one, _ast.AST):
        return bool(one == other)
    is_function = isinstance(one, (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.Lambda))
    fields = [name for name in one._fields if not (is_function and name == "body")]
    return all(_is_alike(getattr(one, name, None), getattr(other, name, None)) for name in fields)


def _nested(code: "CodeType", address: "Address" = ()) -> "Iterator[tuple[Address, CodeType]]":
    """If a function gains or loses a lambda, say, none of its lambdas can be told from another."""
    by_name: dict[str, list[CodeType]] = {}
    for inner in code.co_consts:
        if type(inner) is type(code):
            by_name.setdefault(inner.co_name, []).append(inner)
    for name, alike in by_name.items():
        for place, inner in enumerate(alike):
            yield (*address, (name, place, len(alike))), inner
            yield from _nested(inner, (*address, (name, place, len(alike))))


def _shape(code: "CodeType") -> object:
    """What has to agree with the defaults and the closure that a function already has."""
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return parameters, code.co_argcount, code.co_freevars, code.co_flags & _KIND_AND_STARS


def _meaning(code: "CodeType") -> object:
    constants = [_meaning(each) if type(each) is type(code) else each for each in code.co_consts]
    return code.co_code, code.co_names, constants


def _docstring(code: "CodeType") -> "str | None":
    cells = tuple(map(_new_cell, code.co_freevars))
    return FunctionType(code, {}, closure=cells).__doc__


def _new_cell(value: object) -> "Any":
    return ((lambda: value).__closure__ or ())[0]
