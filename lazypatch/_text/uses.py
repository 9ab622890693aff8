"""What a module's body does with a name while it runs, once that name is bound for good.

::

    def f(): ...
    g = f                   # only a second name, and no use
    TABLE = {"f": f}        # kept, as it is by a default, a base class or an argument
    SIZE = f()              # called
    f.cache_clear()         # inspected: a replacement may lack the attribute

A function that the body calls counts as a part of it. A block that an import does not run, such as
that under ``if __name__ == "__main__":``, does not.
"""

import _ast

from lazypatch._hints import Any, Iterator
from lazypatch._text import syntax

_FUNCTIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef)
_CONSTRUCTORS = {"__init__", "__new__", "__post_init__"}


class Uses:
    """``path`` is a top-level name, or that and an attribute of it, as in ``["Net", "run"]``."""

    def __init__(self, tree: "Any", path: "list[str]") -> None:
        self.lines: list[int] = []  # where the body itself reads it
        self.is_read = self.is_inspected = False
        self._name, self._attribute = path[0], "".join(path[1:2])
        self._definitions: dict[str, list[Any]] = {}
        for node in syntax.simple_statements(tree):
            if isinstance(node, syntax.DEFINITIONS):
                self._definitions.setdefault(node.name, []).append(node)
        self._mentioned: set[str] = set()
        self._methods = set[str]()  # the names of the attributes that have been called
        self._entered: set[Any] = set()
        self._pending: list[Any] = []

        self._read_block(_after_binding(tree.body, self._name), is_top=True)
        while self._pending or self._enter_methods():
            function = self._pending.pop()
            if self._name not in _locals_of(function):
                self._read_block(function.body, is_top=False)
        nodes = list(syntax.descendants(tree))
        # A function that may bind the name anew could wrap a patched value a second time.
        self.is_inspected |= self._name in syntax.declared_global(nodes)
        self.is_inspected |= any(map(_gives_up_its_place, nodes))
        if self._attribute and self._name not in self._mentioned:
            self.is_read, self.lines = False, []

    def _read_block(self, statements: "list[Any]", is_top: bool) -> None:
        for statement in statements:
            for node, parent, is_in_class in _running(statement, None, False):
                if isinstance(node, (_ast.Name, _ast.Attribute)):
                    self._read(node, parent, is_top, is_in_class)

    def _read(self, node: "Any", parent: "Any", is_top: bool, is_in_class: bool) -> None:
        is_called = getattr(parent, "func", None) is node
        is_called = is_called or node in getattr(parent, "decorator_list", ())
        if isinstance(node, _ast.Attribute):
            self._methods.update([node.attr] * is_called)
            is_target = node.attr == self._attribute
        else:
            self._mentioned.add(node.id)
            if is_called:
                self._enter(node.id)
            is_target = node.id == self._name and not self._attribute
            is_target = is_target and isinstance(node.ctx, _ast.Load)
        if not is_target:
            return
        is_taken_apart = (
            isinstance(parent, (_ast.Attribute, _ast.Subscript)) and parent.value is node
        )
        self.is_inspected |= is_taken_apart or not isinstance(node.ctx, _ast.Load)
        targets = getattr(parent, "targets", None) or [getattr(parent, "target", None)]
        is_second_name = isinstance(parent, (_ast.Assign, _ast.AnnAssign)) and not self._attribute
        is_second_name = is_second_name and all(isinstance(each, _ast.Name) for each in targets)
        if is_in_class or not (is_top and is_second_name):
            self.is_read = True
            self.lines += [node.lineno] * (is_top and isinstance(node.ctx, _ast.Load))

    def _enter(self, name: str) -> None:
        """The body calls this name."""
        for node in self._definitions.get(name, ()):
            if node not in self._entered:
                self._entered.add(node)
                if isinstance(node, _FUNCTIONS):
                    self._pending.append(node)
                    continue
                self._mentioned.add(name)
                self._methods |= _CONSTRUCTORS
                self.is_read |= name == self._name and self._attribute in _CONSTRUCTORS
                for base in node.bases:
                    self._enter(syntax.dotted(base))

    def _enter_methods(self) -> bool:
        """Those whose class has been mentioned, and whose name has been called on anything."""
        for name in self._mentioned:
            for cls in (e for e in self._definitions.get(name, ()) if isinstance(e, _ast.ClassDef)):
                for node in cls.body:
                    if not isinstance(node, _FUNCTIONS):
                        continue
                    is_called = node.name in self._methods
                    is_called = is_called and (
                        cls in self._entered or node.name not in _CONSTRUCTORS
                    )
                    if is_called and node not in self._entered:
                        self._entered.add(node)
                        self._pending.append(node)
        return bool(self._pending)


def _after_binding(block: "list[Any]", name: str) -> "list[Any]":
    """The statements after the last that binds the name. A star import may bind any."""
    binding = [place for place, each in enumerate(block) if name in syntax.bound_names(each)]
    binding = binding or [
        place for place, each in enumerate(block) if "*" in syntax.bound_names(each)
    ]
    if not binding:
        return []
    last = block[binding[-1]]
    is_branch = isinstance(last, (_ast.If, _ast.With))
    inner = (last.body, getattr(last, "orelse", [])) if is_branch else ()
    return [node for each in inner for node in _after_binding(each, name)] + block[
        binding[-1] + 1 :
    ]


def _running(node: "Any", parent: "Any", is_in_class: bool) -> "Iterator[tuple[Any, Any, bool]]":
    """The nodes that an import evaluates with this one, less annotations, each with its parent."""
    pending = [(node, parent, is_in_class)]
    while pending:
        node, parent, is_in_class = pending.pop()
        yield node, parent, is_in_class
        passed_over = [getattr(node, "annotation", None), getattr(node, "returns", None)]
        if isinstance(node, _ast.Lambda):
            passed_over.append(node.body)
        elif isinstance(node, _FUNCTIONS) or (isinstance(node, _ast.If) and _is_false(node.test)):
            passed_over += node.body
        is_in_class = is_in_class or isinstance(node, _ast.ClassDef)
        skipped = set(passed_over)
        pending += (
            (each, node, is_in_class) for each in syntax.children(node) if each not in skipped
        )


def _gives_up_its_place(node: "Any") -> bool:
    """After ``sys.modules[__name__] = other``, the target is an attribute of that other object."""
    is_item = isinstance(node, _ast.Subscript) and isinstance(node.ctx, _ast.Store)
    return is_item and (syntax.dotted(node.value), syntax.dotted(node.slice)) == (
        "sys.modules",
        "__name__",
    )


def _is_false(test: "Any") -> bool:
    if isinstance(test, _ast.Compare) and isinstance(test.ops[0], _ast.Eq):
        return "__main__" in (
            getattr(each, "value", None) for each in (test.left, *test.comparators)
        )
    return syntax.dotted(test).endswith("TYPE_CHECKING")


def _locals_of(function: "Any") -> "set[str]":
    names = {node.arg for node in syntax.descendants(function.args) if isinstance(node, _ast.arg)}
    return names.union(*map(syntax.bound_names, function.body))
