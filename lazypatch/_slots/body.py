"""What a function runs, as a slot. That is where ``in_place=True`` stores a stack's value.

The function's own code moves to a *clone*, which is the value under the layers. The function gets a
*trampoline* in its place: code that passes each call on to the stack's value. That value is kept
among the code's constants, because the function's globals and closure are not ours to change.
torch.compile fails on a constant that is a function. So the constant is a *box*: a code object that
never runs, and whose one constant is the value.

Python allows only code with as many free variables as the function has, and warns of code of
another kind. So a trampoline is compiled to match.
"""

import sys

from lazypatch._cpython import FunctionType, trampoline_target
from lazypatch._errors import Refusal
from lazypatch._hints import Any, CodeType, Sequence
from lazypatch._raw import ABSENT, SHORTCUT, function_behind, function_inside, members
from lazypatch._registry import lock
from lazypatch._slots import Opened, Slot, lookalike
from lazypatch._slots.stack import BODY, Layers, Stack, effective, stack_classes, under_own_patches
from lazypatch._text import syntax

_MARK = 0.5  # the constant that is swapped for the box
_BOX = (lambda: None).__code__
_TEMPLATE = """
def outer({free}):
    {prefix}def trampoline(*args, **kwargs):
        if False: [{free}]
        box = {mark}
        {passing}
"""
# Passing ** copies the dict even if it is empty, which adds about a tenth to a wrapped call.
_CALL = "(box.co_consts[0](*args, **kwargs) if kwargs else box.co_consts[0](*args))"
# Before Python 3.11, code with the flags of a generator or coroutine has to be one.
_PASSING = {
    lookalike.GENERATOR: f"return (yield from {_CALL})",
    lookalike.COROUTINE: f"return await {_CALL}",
    lookalike.ASYNC_GENERATOR: f"""call = {_CALL}
        args = call.asend(None)
        while True:
            try: args = await args
            except StopAsyncIteration: return
            try: args = call.asend((yield args))
            except BaseException: args = call.athrow(__import__("sys").exc_info()[1])""",
}
_templates: "dict[tuple[int, int], CodeType]" = {}  # by kind and number of free variables


class Body(Slot):
    """It holds nothing while the function runs its own code. The clone is then what it serves."""

    __slots__ = ("_code", "_enclosed", "_lent", "_own", "_signature", "clone", "takes_self")

    def __init__(self, function: FunctionType, takes_self: bool) -> None:
        super().__init__(function, BODY)
        self.takes_self = takes_self
        self.clone = lookalike.clone_of(function)
        self._code = _trampoline_like(function.__code__)
        self._signature = lookalike.signature_attributes(self.clone)
        self._own = dict(vars(function))  # its attributes without the patches
        self._lent: dict[str, object] = {}  # and those that it has from them
        self._enclosed: dict[type, object] = {}

    def open_up(self, raw: object) -> "Opened":
        return (*super().open_up(raw)[:2], self.takes_self)

    def read(self) -> "Any":
        function: Any = self.owner()
        return (function and trampoline_target(function.__code__)) or ABSENT

    def build(self, steps: "Sequence[Any]", base: object, below: object, inherits: bool) -> object:
        """A trampoline's target is a function of the patched one's kind."""
        value = steps[-1].apply(below, self)
        inner = self.clone if function_inside(value) is self.owner() else function_inside(value)
        if not callable(inner):
            raise Refusal(f"in_place=True needs something to call, not a {type(inner).__name__}")
        if type(inner) is FunctionType and lookalike.kind_of(inner) == lookalike.kind_of(
            self.clone
        ):
            return inner
        return lookalike.function_like(self.clone, lambda *a, **k: inner(*a, **k), None)

    def write(self, value: object) -> None:
        function: Any = self.owner()
        if function is None or self.read() is value:
            return
        if value is ABSENT:
            function.__code__ = self.clone.__code__  # which an edit may have changed meanwhile
            self._lend(vars(function), {})
        else:
            self._lend(vars(function), self._signature | self._marks_of(value))
            box = _BOX.replace(co_consts=(value,))
            constants = tuple(box if each == _MARK else each for each in self._code.co_consts)
            with lock:  # an edit may have come since the clone was made
                if self.read() is ABSENT:
                    self.clone.__code__ = function.__code__
                function.__code__ = self._code.replace(co_consts=constants)

    def _marks_of(self, value: object) -> "dict[str, object]":
        """What a decorator has set for a framework to read, such as Django's ``csrf_exempt``."""
        return {
            name: each
            for name, each in vars(value).items()
            if not str(name).startswith(("__", *SHORTCUT))
            if self._own.get(name, ABSENT) is not each
        }

    def _lend(self, attributes: "dict[str, object]", new: "dict[str, object]") -> None:
        for name in self._lent.keys() - new.keys():
            if attributes.get(name, ABSENT) is self._lent[name]:
                del attributes[name]
                attributes.update({name: self._own[name]} if name in self._own else {})
        attributes.update(new)
        self._lent = new

    def without_patches(self, raw: object, slot: Slot) -> object:
        """The clone, enclosed as the function is in ``raw``. It is the same object each time."""
        if type(raw) not in self._enclosed:
            self._enclosed[type(raw)] = slot.open_up(raw)[1](self.clone)
        return self._enclosed[type(raw)]


def body_slot(slot: Slot, raw: object) -> Body:
    """The body of the function that the slot holds as ``raw``. Raises Refusal."""
    if under_own_patches(slot) is ABSENT and (base := slot.provider()) is not None:
        raise Refusal(
            f"it is inherited, and in_place=True would change it for all who inherit it; if that "
            f"is meant, write '{base.__module__}:{base.__qualname__}.{slot.name}'"
        )
    function = function_behind(raw, slot.name)
    if function is None:
        inside = [name for name, each in members(raw).items() if type(each) is FunctionType]
        example = "__wrapped__" if "__wrapped__" in inside else next(iter(inside), "")
        hint = f"name a function in it, such as {example}, or " if example else ""
        raise Refusal(
            f"in_place=True needs a function that is written in Python, and this is a "
            f"{type(function_inside(raw)).__name__}; {hint}leave in_place out"
        )
    return Body(function, takes_self=slot.open_up(raw)[2])


class _BodyStack(Stack):
    def built_on_it(self) -> "list[Stack]":
        """Each of its patches also lies on the name that it spells; see ``Stack._recipe``."""
        stacks = (stack for layer in self.layers for stack in layer.footprint.stacks)
        return [stack for stack in dict.fromkeys(stacks) if type(stack) is not _BodyStack]

    def _recipe(self, layers: Layers) -> "tuple[object, Layers]":
        return self.base, effective(layers)


stack_classes[Body] = _BodyStack


def _trampoline_like(model: "CodeType") -> "CodeType":
    """Tracebacks and profilers show it under the model's name, at its first line."""
    kind = model.co_flags & lookalike.KIND
    code = _template(kind if sys.version_info < (3, 11) else 0, len(model.co_freevars))
    padding = "_" * max(map(len, model.co_freevars), default=0)  # no free variable has such a name
    names = [name + padding * (name in model.co_freevars) for name in code.co_varnames]
    code = code.replace(
        co_name=model.co_name,
        co_filename=model.co_filename,
        co_firstlineno=model.co_firstlineno,
        co_flags=code.co_flags | kind,
        co_varnames=tuple(names),
        co_freevars=model.co_freevars,
    )
    return code.replace(co_qualname=model.co_qualname) if sys.version_info >= (3, 11) else code


def _template(kind: int, free_count: int) -> "CodeType":
    kind &= ~lookalike.ITERABLE_COROUTINE
    if (kind, free_count) not in _templates:
        text = _TEMPLATE.format(
            free=", ".join(f"free{number}" for number in range(free_count)),
            prefix="async " * (kind in (lookalike.COROUTINE, lookalike.ASYNC_GENERATOR)),
            mark=_MARK,
            passing=_PASSING.get(kind, f"return {_CALL}"),
        )
        tree = syntax.parse(text, "<trampoline>")
        for node in syntax.descendants(tree):
            if "lineno" in node._attributes:
                node.lineno, node.end_lineno, node.col_offset, node.end_col_offset = 1, 1, 0, 0
        code = compile(tree, "<trampoline>", "exec", dont_inherit=True)
        while code.co_name != "trampoline":
            code = next(each for each in code.co_consts if type(each) is type(code))
        _templates[kind, free_count] = code
    return _templates[kind, free_count]
