"""What a module's body does with a name while it runs, once that name is bound for good.

::

    def f(): ...
    g = f                   # only a second name, and no use
    TABLE = {"f": f}        # kept, as it is by a default, a base class or `ALL.append(f)`
    SIZE = f()              # called
    f.cache_clear()         # inspected: a replacement may lack the attribute
    check(f)                # handed over, to code that may inspect it

A function that the body calls counts as a part of it. A block that an import does not run, such as
that under ``if __name__ == "__main__":``, does not.
"""

import _ast

from lazypatch._hints import Any, Iterator
from lazypatch._text import syntax

_FUNCTIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef)
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_KEEPERS = (
    *("append", "add", "insert", "setdefault", "update", "dict", "map", "isinstance", "issubclass"),
    *(
        "staticmethod",
        "classmethod",
        "property",
        "partial",
        "defaultdict",
        "field",
        "Field",
        "Factory",
    ),
)


class Use:
    """One place that reads a name or an attribute."""

    def __init__(self, node: "Any", parent: "Any", when: int, is_direct: bool) -> None:
        self.line: int = node.lineno
        self.when = when  # the line of the body that leads to it, the last one if several do
        self.is_direct = is_direct  # whether it stands in the body itself, and in no function
        is_taken_apart = (
            isinstance(parent, (_ast.Attribute, _ast.Subscript)) and parent.value is node
        )
        is_argument = isinstance(parent, _ast.Call) and parent.func is not node
        self.callee = parent.func if is_argument else None  # of which it is an argument
        self.inspects = is_taken_apart or not isinstance(node.ctx, _ast.Load)


class Body:
    """All uses in one module, found in one pass."""

    def __init__(self, tree: "Any") -> None:
        self._names: dict[str, list[Use]] = {}
        self._attributes: dict[str, list[Use]] = {}
        self._bound_at = _bindings(tree.body)
        self._definitions: dict[str, list[Any]] = {}
        self._methods: dict[str, list[tuple[str, Any]]] = {}  # by name, each with its class's
        for node in syntax.simple_statements(tree):
            if isinstance(node, syntax.DEFINITIONS):
                self._definitions.setdefault(node.name, []).append(node)
            for method in node.body if isinstance(node, _ast.ClassDef) else ():
                self._methods.setdefault(getattr(method, "name", ""), []).append(
                    (node.name, method)
                )
        self._entered: set[Any] = set()
        self._made: set[str] = set()  # the classes of which it makes objects
        nodes = list(syntax.descendants(tree))
        # A function that binds a name anew could wrap a patched value a second time. And in
        # `super(Name, self)`, a subclass in that name's place would lead back to the same method.
        self._touchy = syntax.declared_global(nodes)
        supers = (each for each in nodes if syntax.dotted(getattr(each, "func", None)) == "super")
        self._touchy.update(syntax.dotted(first) for each in supers for first in each.args[:1])
        self._gives_up_its_place = any(map(_gives_up_its_place, nodes))

        calls = self._read(tree.body, None, set())
        for when, call in sorted(calls, key=lambda each: -each[0]):
            pending = [call]
            while pending:
                for function in self._called_by(pending.pop()):
                    pending += (
                        each for _, each in self._read(function.body, when, _locals_of(function))
                    )

    def uses(self, path: "list[str]") -> "list[Use]":
        """``path`` is a top-level name, or that and an attribute, as in ``["Net", "run"]``."""
        bound_at = self._bound_at.get(path[0], self._bound_at.get("*"))
        found = self._names.get(path[0], [])
        if path[1:]:
            found = self._attributes.get(path[1], []) if found else []
        return [each for each in found if bound_at is not None and each.when > bound_at]

    def uses_in_class(self, path: "list[str]") -> "list[Use]":
        """Where a class's own body reads its attribute. That is too soon for any patch."""
        classes = self._definitions.get(path[0], ()) if len(path) == 2 else ()
        return [
            use
            for cls in classes
            for use in self._names.get(path[1], ())
            if use.is_direct
            and _bindings(cls.body).get(path[1], use.line) < use.line <= cls.end_lineno
        ]

    def hands_over(self, path: "list[str]") -> bool:
        """Whether it is an argument of a call that may look into it, as a decorator's often is."""
        callees = [use.callee for use in self.uses(path) if use.callee is not None]
        return not all(map(self._only_keeps, callees))

    def _only_keeps(self, callee: "Any") -> bool:
        """Whether it is known to store its argument and no more, as a list's ``append`` is."""
        name = syntax.dotted(callee)
        if name.rpartition(".")[2] in _KEEPERS:
            return True
        own = self._definitions.get(name, ())
        nodes = [node for each in own for node in syntax.descendants(each)]
        calls = [node.func for node in nodes if isinstance(node, _ast.Call)]
        looks = [node for node in nodes if isinstance(node, _ast.Attribute) and node not in calls]
        is_plain = all(syntax.dotted(each).rpartition(".")[2] in _KEEPERS for each in calls)
        return bool(own) and is_plain and not looks

    def gains_by_early_patch(self, path: "list[str]") -> bool:
        uses = self.uses(path)
        if (
            self._gives_up_its_place
            or ".".join(path) in self._touchy
            or any(e.inspects for e in uses)
        ):
            return False
        return bool(uses) or (path[0] in self._made and "".join(path[1:2]) in _CONSTRUCTORS)

    def _read(
        self, block: "list[Any]", when: "int | None", own: "set[str]"
    ) -> "list[tuple[int, Any]]":
        """Note the uses in a block, whose ``own`` names are no globals. Returns what it calls."""
        calls = []
        for node, parent, is_in_class in (each for one in block for each in _running(one)):
            is_name = isinstance(node, _ast.Name) and isinstance(node.ctx, _ast.Load)
            if (is_name and node.id not in own) or isinstance(node, _ast.Attribute):
                use = Use(node, parent, when or node.lineno, when is None)
                if not is_name:
                    self._attributes.setdefault(node.attr, []).append(use)
                elif when or is_in_class or not _is_second_name(parent):
                    self._names.setdefault(node.id, []).append(use)
                if getattr(parent, "func", None) is node or node in getattr(
                    parent, "decorator_list", ()
                ):
                    calls.append((use.when, node))
        return calls

    def _called_by(self, call: "Any") -> "list[Any]":
        """The functions that a call may enter, and that no later one has."""
        if isinstance(call, _ast.Attribute):  # a method of any class that has been mentioned
            found = [node for cls, node in self._methods.get(call.attr, ()) if cls in self._names]
        else:
            found = list(self._definitions.get(call.id, ()))
        for node in found:  # the list grows
            if isinstance(node, _ast.ClassDef) and node.name not in self._made:
                self._made.add(node.name)
                found += (each for each in node.body if getattr(each, "name", "") in _CONSTRUCTORS)
                for base in node.bases:
                    found += self._definitions.get(syntax.dotted(base), ())
        new = [node for node in found if isinstance(node, _FUNCTIONS) and node not in self._entered]
        self._entered.update(new)
        return new


def _bindings(block: "list[Any]") -> "dict[str, int]":
    """The line after which each name is bound for good. Of several branches, the first counts."""
    lines: dict[str, int] = {}
    for statement in block:
        own = dict.fromkeys(syntax.bound_names(statement), statement.end_lineno)
        if isinstance(statement, (_ast.If, _ast.With)):
            own |= _bindings(getattr(statement, "orelse", [])) | _bindings(statement.body)
        lines |= own
    return lines


def _is_second_name(parent: "Any") -> bool:
    if not isinstance(parent, (_ast.Assign, _ast.AnnAssign)):
        return False
    targets = parent.targets if isinstance(parent, _ast.Assign) else [parent.target]
    return all(isinstance(each, _ast.Name) for each in targets)


def _running(statement: "Any") -> "Iterator[tuple[Any, Any, bool]]":
    """The nodes that run with it, less annotations: each, its parent, and if it is in a class."""
    pending: list[tuple[Any, Any, bool]] = [(statement, None, False)]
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
        holder = (
            parent if isinstance(node, _ast.keyword) else node
        )  # in `g(key=f)`, f's is the call
        pending += (
            (each, holder, is_in_class) for each in syntax.children(node) if each not in skipped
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
