"""Giving a loaded module's functions the code of another text.

The function objects stay, so every holder follows. That is all that can be done for a module that
has run: its other statements have had their effect.
"""

import _ast
import gc
import sys

from lazypatch._cpython import FunctionType, namespace, trampoline_target
from lazypatch._hints import Any, CodeType, Iterator, TypeAlias
from lazypatch._raw import is_class, members
from lazypatch._text import syntax

# From the module inwards: a name, which of those with that name it is, and how many they are.
Address: TypeAlias = "tuple[tuple[str, int, int], ...]"

_KIND_AND_STARS = 0x20 | 0x80 | 0x200 | 0x04 | 0x08  # generator, coroutines, *args and **kwargs
_ITERABLE_COROUTINE = 0x100  # types.coroutine sets this flag on a function's code
_FUNCTION = 0x01  # CO_OPTIMIZED, which the body of a class does not have
_DIFFERENT = "the change gives {} other parameters, outer variables (as super() does), or kind"
_COMPILERS = (
    ("numba.core.dispatcher", "Dispatcher", "numba"),
    ("triton.runtime.jit", "JITFunction", "Triton"),
)


class Swap:
    """The plan to give ``module`` the ``code`` of a text, whichever of ``earlier`` it runs now.

    ``earlier`` has the code of each text that the module has had, the present one last.
    ``obstacle`` says why the swap would not be whole, if it would not.
    """

    def __init__(self, module: object, earlier: "list[CodeType]", code: "CodeType") -> None:
        self.code = code
        self._module = module
        self._addresses = {each: at for old in earlier for at, each in _nested(old)}
        self._old, self._new = dict(_nested(earlier[-1])), dict(_nested(code))
        self._files = {old.co_filename for old in earlier}
        self._functions: list[tuple[FunctionType, CodeType]] = []
        self._survey()
        if self.obstacle is not None:  # a closure that is in the way may be mere garbage
            self._functions.clear()
            gc.collect()
            self._survey()

    def carry_out(self) -> None:
        """With the lock held. Since the plan, a patch in place may have moved code to a clone."""
        self._survey()
        for function, code in self._functions:
            if function.__doc__ == _docstring(function.__code__):
                function.__doc__ = _docstring(code)
            flags = code.co_flags | function.__code__.co_flags & _ITERABLE_COROUTINE
            function.__code__ = code if flags == code.co_flags else code.replace(co_flags=flags)
        # From Python 3.13 on, that is how inspect finds the source of a class.
        lines = {
            (old.co_name, old.co_firstlineno): self._new[address].co_firstlineno
            for address, old in self._old.items()
            if address in self._new
        }
        for cls in _classes_of(self._module):
            key = vars(type)["__name__"].__get__(cls), members(cls)["__firstlineno__"]
            type.__setattr__(cls, "__firstlineno__", lines.get(key, key[1]))

    def _survey(self) -> None:
        """A list of all objects would hold the tuples that other threads are still building."""
        self.obstacle: str | None = None
        self._functions, self.runs_other_code = [], False
        names = namespace(self._module)
        holders = gc.get_referrers(names)
        if not any(each is self._module for each in holders):
            self.obstacle = "gc.freeze() has hidden its functions"
        for each in holders:
            if type(each) is FunctionType and each.__globals__ is names:
                self._consider(each)

    def _consider(self, function: FunctionType) -> None:
        old = function.__code__
        if old.co_filename not in self._files:  # dataclasses has written it, say
            return
        if trampoline_target(old):  # it is patched in place, and its clone has the code
            return
        address = self._addresses.get(old.replace(co_flags=old.co_flags & ~_ITERABLE_COROUTINE))
        new = None if address is None else self._new.get(address)
        if address and new is not None and _shape(new) == _shape(old):
            self._functions.append((function, new))
            if _meaning(new) != _meaning(old):
                self.obstacle = self._why_not_enough(function, address) or self.obstacle
        elif address is None:
            known = (_meaning(each) for each in self._old.values() if each.co_name == old.co_name)
            self.runs_other_code |= _meaning(old) not in known
            if self._changes(old.co_name):
                self.obstacle = f"{old.co_name} does not run the code that its file has now"
        elif old.co_name != "__annotate__":
            self.obstacle = _DIFFERENT.format(old.co_name)

    def _why_not_enough(self, function: FunctionType, address: Address) -> "str | None":
        """Why the function would not be as the new text makes it, even with the new code."""
        name = function.__code__.co_name
        # Its defaults and its closure are what the old text of the functions around it has made.
        for outer in (address[:end] for end in range(1, len(address)) if _has_values(function)):
            one, other = self._old.get(outer), self._new[outer]
            if one and one.co_flags & _FUNCTION and _own_meaning(one) != _own_meaning(other):
                return f"{name}, as the old {one.co_name} has made it, is still in use"
        if compiler := _compiler_of(function):
            return f"{compiler} has compiled {name} already"
        return None

    def _changes(self, name: str) -> bool:
        def meanings(codes: "dict[Address, CodeType]") -> "list[object]":
            return [_meaning(code) for code in codes.values() if code.co_name == name]

        return meanings(self._old) != meanings(self._new)


def differ_outside_bodies(one: bytes, other: bytes) -> bool:
    """Without recursion, since a long chain of ``elif`` is a deep tree."""
    pairs = [(syntax.parse_shared(one), syntax.parse_shared(other))]
    for left, right in pairs:  # the list grows
        if type(left) is not type(right) or (type(left) is list and len(left) != len(right)):
            return True
        if type(left) is list:
            pairs += zip(left, right, strict=True)
        elif isinstance(left, _ast.AST):
            is_function = isinstance(left, (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.Lambda))
            fields = [name for name in left._fields if not (is_function and name == "body")]
            pairs += ((getattr(left, name, None), getattr(right, name, None)) for name in fields)
        elif left != right:
            return True
    return False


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


def _own_meaning(code: "CodeType") -> object:
    """Without that of the functions inside it."""
    return code.co_code, code.co_names, [e for e in code.co_consts if type(e) is not type(code)]


def _has_values(function: FunctionType) -> bool:
    return bool(function.__defaults__ or function.__kwdefaults__ or function.__closure__)


def _compiler_of(function: FunctionType) -> str:
    """The compiler that has made code of its own out of the function, if any."""
    if "torch.jit" in sys.modules:
        from lazypatch._effects.compilers import has_been_scripted

        if any(has_been_scripted(function, each) for each in (None, *_holders(function))):
            return "TorchScript"
    for module, kind, compiler in _COMPILERS:
        if (holder := namespace(sys.modules.get(module)).get(kind)) is not None:
            if any(issubclass(type(each), holder) for each in _holders(function)):
                return compiler
    return ""


def _holders(function: FunctionType) -> "list[object]":
    """The objects and classes that have it as an attribute."""
    direct = gc.get_referrers(function)
    tables = [each for each in direct if type(each) is dict]
    return direct + (gc.get_referrers(*tables) if tables else [])


def _classes_of(module: object) -> "list[Any]":
    """Those that it defines, and whose first line Python keeps."""
    name = namespace(module).get("__name__")
    owners: dict[int, Any] = {id(module): module}
    for owner in (queue := [module]):  # the list grows
        for each in filter(is_class, list(members(owner).values())):
            if members(each).get("__module__") == name and id(each) not in owners:
                queue.append(owners.setdefault(id(each), each))
    return [each for each in queue[1:] if "__firstlineno__" in members(each)]


def _docstring(code: "CodeType") -> "str | None":
    cells = tuple(map(_new_cell, code.co_freevars))
    return FunctionType(code, {}, closure=cells).__doc__


def _new_cell(value: object) -> "Any":
    return ((lambda: value).__closure__ or ())[0]
