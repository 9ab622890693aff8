"""Random registrations, undos and imports, with every name held against a model of the layers.

Each callable returns its history: the original or a replacement, then each wrapper from the inside
out. ``LONG_TESTS=1`` runs many more and longer sequences, and spends minutes on shrinking one
that fails.
"""

import importlib
import os
import sys
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import lazypatch
from lazypatch import PatchConflict, PatchError, ref

pytestmark = pytest.mark.forked

IS_LONG = bool(os.environ.get("LONG_TESTS"))
EXAMPLES, STEPS = (1000, 50) if IS_LONG else (30, 30)
ABSENT = object()

FILES = {
    "journal.py": "ran = None",
    "payloads.py": """
        def replace(label):
            return lambda *args: (label,)

        def wrap(label):
            return lambda function: lambda *args: (*function(*args), label)

        def around(label):
            return lambda wrapped, instance, args, kwargs: (*wrapped(*args, **kwargs), label)
    """,
    "lib/core.py": """
        import collections, journal, types

        def f(): return ("f",)
        def g(): return ("g",)

        class Base:
            def method(self): return ("method",)
            @staticmethod
            def static(): return ("static",)
            @classmethod
            def create(cls): return ("create",)
            @property
            def size(self): return ("size",)

        class Child(Base): pass

        shared = Child()
        HELD = {"f": f, "g": g, "Base.method": shared.method, "Base.static": Base.static}
        # The model reads an item as an attribute of the object whose dict the table is.
        plain, own = (types.SimpleNamespace(item=lambda: ("item",)) for _ in range(2))
        PLAIN, OWN = vars(plain), collections.UserDict()
        OWN.data = vars(own)
        journal.ran(__name__)
        import cyclic
    """,
}
# module: {its name: (the module it comes from, its name there)}
COPIES = {
    "lib": {"f": ("lib.core", "f"), "Base": ("lib.core", "Base")},
    "cyclic": {"f": ("lib.core", "f")},
    "user": {"renamed": ("lib.core", "f"), "g": ("lib.core", "g")},
    "fan": {"f": ("lib", "f")},
    "borrower": {"g": ("lib.core", "g")},
}
for module, copies in COPIES.items():
    lines = [f"from {source} import {old} as {new}" for new, (source, old) in copies.items()]
    file = "lib/__init__.py" if module == "lib" else f"{module}.py"
    FILES[file] = "\n".join([*lines, "import journal", "journal.ran(__name__)"])

MODULES = ["lib.core", *COPIES]
# What lib.core has, each with the attribute that it inherits from.
DEFINED = {
    "f": None,
    "g": None,
    "Base.method": None,
    "Base.static": None,
    "Base.create": None,
    "Base.size": None,
    "Child.method": "Base.method",
    "Child.static": "Base.static",
    "Child.create": "Base.create",
    "Child.size": "Base.size",
    "shared.method": "Child.method",
    "plain.item": None,
    "own.item": None,
}
ITEMS = {"PLAIN['item']": "plain.item", "OWN['item']": "own.item"}
# Patches meet more often when one sequence keeps to one family of targets.
FAMILIES = {
    "re-export": ["lib.core:f", "lib:f"],
    "borrowed": ["lib.core:g", "borrower:g"],
    "method": ["lib:Base.method", *(f"lib.core:{path}" for path in DEFINED if ".method" in path)],
    "staticmethod": ["lib.core:Base.static", "lib.core:Child.static"],
    "classmethod": ["lib.core:Base.create", "lib.core:Child.create"],
    "property": ["lib.core:Base.size", "lib.core:Child.size"],
    "item": [f"lib.core:{item}" for item in ITEMS],
}
FAMILIES["all"] = [target for family in FAMILIES.values() for target in family]


@dataclass(eq=False)
class Registered:
    target: str
    verb: str
    label: str
    order: int
    aliases: bool | None
    payload: object
    in_place: bool = False
    patch: lazypatch.Patch = None

    @property
    def module(self):
        return self.target.partition(":")[0]

    @property
    def path(self):
        path = self.target.partition(":")[2]
        return ITEMS.get(path, path)

    @property
    def attribute(self):
        """A re-export is its definition; a borrowed name is an attribute of its own."""
        return self.target if self.module == "borrower" else self.path


@dataclass(eq=False)
class Name:
    """One entry of one ``__dict__``.

    A patch in ``required`` must show here, and one in ``barred`` must not. Any other may or may
    not: it is left open whether a patch reaches what an earlier execution left behind.
    """

    owner: object
    key: str
    attribute: str
    originals: list  # the raw values that undo may put back
    definition: "Name" = None
    below: "Name" = None  # the name that it inherits from
    required: set = field(default_factory=set)
    barred: set = field(default_factory=set)

    def call(self):
        owner = self.owner() if isinstance(self.owner, type) else self.owner
        value = getattr(owner, self.key)
        return value if self.key == "size" else value()


def history(bottom, patches):
    """The last replacement, then each wrapper once, by order. ``patches`` are oldest first."""
    replacements = [patch.label for patch in patches if patch.verb == "replace"]
    wrappers = sorted((p for p in patches if p.verb != "replace"), key=lambda p: p.order)
    return (*(replacements[-1:] or bottom), *dict.fromkeys(patch.label for patch in wrappers))


def allowed_history(bottom, patches, required, seen):
    """The history with the required patches, and with the others that ``seen`` has in their turn.

    A label alone does not tell which: one wrapper can be registered several times.
    """
    reached = []
    for patch in sorted(patches, key=lambda p: (p.verb != "replace", p.order)):
        with_it = history(bottom, [*reached, patch])
        if patch in required or seen[: len(with_it)] == with_it:
            reached.append(patch)
    return history(bottom, reached)


class Machine(RuleBasedStateMachine):
    def __init__(self, targets):
        super().__init__()
        self.payloads = importlib.import_module("payloads")
        importlib.import_module("journal").ran = self.ran
        self.targets = st.sampled_from(targets)
        self.live = []
        self.count = 0
        self.failing = None
        self.loaded = {}  # module: {path: Name}
        self.left_behind = []  # names in classes and modules that an execution has superseded
        self.originals = {}  # attribute: its raw value in each execution
        self.snapshots = {}

    def ran(self, module_name):
        """A module's body has bound its names, and no patch of its own is on them yet."""
        if module_name == self.failing:
            raise ZeroDivisionError
        module = sys.modules[module_name]
        reexport = self.loaded.get("lib", {}).get("f")
        follows_definition = self.is_current(reexport)
        before = self.loaded.get(module_name, {})
        self.retire(module_name, overwritten=module)
        if module_name == "lib.core":
            self.loaded[module_name] = names = self.define(module)
            if follows_definition:
                names["f"].required |= reexport.required
            for owner in (module.Base, module.Child, module.shared, module.plain, module.own):
                self.snapshots[id(owner)] = owner, dict(vars(owner))
        else:
            self.loaded[module_name] = names = self.copy(module, before)
        self.snapshots[id(module)] = module, dict(vars(module))
        for patch in self.live:
            if patch.module == module_name:
                self.reach(patch)

    def define(self, module):
        names = {}
        for path, inherits in DEFINED.items():
            holder, _, key = path.rpartition(".")
            owner = getattr(module, holder) if holder else module
            raw = vars(owner).get(key, ABSENT)
            name = Name(owner, key, path, [raw], below=names.get(inherits))
            names[path] = name.definition = name
            self.originals.setdefault(path, []).append(raw)
        return names

    def copy(self, module, before):
        names = {}
        for key, (source, path) in COPIES[module.__name__].items():
            if path == "Base":
                names["Base.method"] = self.loaded[source]["Base.method"]
                continue
            old = self.loaded[source][path]
            name = names[key] = Name(module, key, path, old.originals, old.definition)
            # With aliases=False, a patch that a replacement hides leaves no trace in a copy.
            seen = old.call()
            name.required = {p for p in old.required if p.aliases is None or p.label in seen}
            earlier = before.get(key)
            is_rebound = earlier and earlier.owner is module and not self.is_current(earlier)
            is_replaced = any(p.verb == "replace" and p.attribute == path for p in self.live)
            if is_replaced and (is_rebound or not self.is_current(old)):
                # A replacement is one object in every execution, so its copies look alike.
                name.definition, name.originals = None, self.originals[path]
                name.required &= earlier.required if is_rebound else name.required
        return names

    def retire(self, module_name, overwritten=None):
        for name in self.loaded.pop(module_name, {}).values():
            if module_name == "lib.core" and name.owner is not overwritten:
                self.left_behind.append(name)

    def is_current(self, name):
        return name is not None and name.definition in self.loaded.get("lib.core", {}).values()

    def names(self):
        current = [name for names in self.loaded.values() for name in names.values()]
        return [*current, *self.left_behind]

    def reach(self, patch):
        named = self.loaded[patch.module][patch.path]
        named.required.add(patch)
        if patch.module != "borrower" and self.is_current(named):
            for name in self.names():
                if name.definition is named.definition and name is not named:
                    (name.barred if patch.aliases is False else name.required).add(patch)

    def describe(self, data, verb, order=0):
        target = data.draw(self.targets)
        aliases = data.draw(st.sampled_from([None, False])) if target == "lib.core:g" else None
        self.count += 1
        label = f"{verb}{self.count}"
        patch = Registered(target, verb, label, order, aliases, getattr(self.payloads, verb)(label))
        is_own = aliases is None and patch.module != "borrower" and DEFINED[patch.path] is None
        patch.in_place = is_own and data.draw(st.booleans())
        return patch

    def register(self, data, patch, **options):
        spelling = patch.target.replace(":", data.draw(st.sampled_from(":.")))
        payload = patch.payload
        if data.draw(st.booleans()):
            setattr(self.payloads, patch.label, payload)
            payload = ref(f"payloads:{patch.label}")
        verb = getattr(lazypatch, patch.verb)
        patch.patch = verb(
            spelling,
            payload,
            aliases=patch.aliases,
            in_place=patch.in_place,
            early=False,
            **options,
        )
        self.live.append(patch)
        if patch.module in self.loaded:
            self.reach(patch)

    @initialize(is_loaded=st.booleans())
    def start(self, is_loaded):
        if is_loaded:
            self.load_everything()

    @rule(data=st.data(), verb=st.sampled_from(["wrap", "around"]), order=st.integers(-1, 1))
    def add_wrapper(self, data, verb, order):
        self.register(data, self.describe(data, verb, order), order=order)

    def repeatable(self):
        """Not those with ``aliases=False``: a repeat changes no value, so no copy can be dated."""
        return [patch for patch in self.live if patch.verb != "replace" and patch.aliases is None]

    @precondition(repeatable)
    @rule(data=st.data())
    def repeat_wrapper(self, data):
        old = data.draw(st.sampled_from(self.repeatable()))
        new = Registered(old.target, old.verb, old.label, old.order, old.aliases, old.payload)
        self.register(data, new, order=new.order)

    @rule(data=st.data(), override=st.booleans())
    def add_replacement(self, data, override):
        new = self.describe(data, "replace")
        rivals = [p for p in self.live if p.verb == "replace" and p.attribute == new.attribute]
        named = self.loaded.get(new.module, {}).get(new.path)
        is_plain = named is not None and self.is_current(named) and named.required & set(rivals)
        if rivals and not override and (is_plain or any(p.target == new.target for p in rivals)):
            with pytest.raises(PatchConflict):
                self.register(data, new)
        else:
            self.register(data, new, override=override or bool(rivals))

    @rule(data=st.data(), order=st.integers(-1, 1))
    def add_broken_decorator(self, data, order):
        target = data.draw(self.targets)
        if target.partition(":")[0] in self.loaded:
            with pytest.raises(PatchError, match="ZeroDivisionError"):
                lazypatch.wrap(target, lambda function: 1 / 0, order=order)

    @precondition(lambda self: self.live)
    @rule(data=st.data())
    def undo(self, data):
        patch = self.live.pop(data.draw(st.integers(0, len(self.live) - 1)))
        patch.patch.undo()
        assert patch.patch.state == "undone"

    @rule(module=st.sampled_from(MODULES))
    def load(self, module):
        importlib.import_module(module)

    @rule()
    def load_everything(self):
        for module in MODULES:
            importlib.import_module(module)

    @rule(module=st.sampled_from(["lib", "lib.core"]))
    def fail_to_load(self, module):
        if module not in sys.modules:
            self.failing = module
            with pytest.raises(ZeroDivisionError):
                importlib.import_module(module)
            self.failing = None

    @precondition(lambda self: self.loaded)
    @rule(data=st.data())
    def reload(self, data):
        module = data.draw(st.sampled_from(sorted(self.loaded)))
        if module != "lib.core" or "lib" in sys.modules:  # importlib asks for the package
            importlib.reload(sys.modules[module])

    @precondition(lambda self: self.loaded)
    @rule(data=st.data())
    def delete(self, data):
        name = data.draw(st.sampled_from(sorted(self.loaded)))
        module = sys.modules.pop(name)
        self.retire(name)
        if name != "lib.core":  # copies are sought in sys.modules
            del self.snapshots[id(module)]

    @invariant()
    def check(self):
        self.every_name_has_its_layers()
        self.unpatched_names_hold_their_raw_originals()
        self.patches_are_listed_with_their_states()
        self.holders_have_the_patches_in_place()

    def holders_have_the_patches_in_place(self):
        for path, held in sys.modules["lib.core"].HELD.items() if "lib.core" in self.loaded else ():
            patches = [p for p in self.live if p.attribute == path and p.in_place]
            required, seen = self.loaded["lib.core"][path].required, held()
            bottom = (path.rpartition(".")[2],)
            assert seen == allowed_history(bottom, patches, required, seen), path

    def every_name_has_its_layers(self):
        for name in self.names():
            seen = name.call()
            assert seen == self.expected(name, seen), f"{name.owner!r}.{name.key}"

    def expected(self, name, seen):
        bottom = (name.attribute.rpartition(".")[2],) if name.below is None else name.below.call()
        is_borrowed = getattr(name.owner, "__name__", None) == "borrower"
        for attribute in (name.attribute, *["borrower:g"] * is_borrowed):
            patches = [p for p in self.live if p.attribute == attribute and p not in name.barred]
            bottom = allowed_history(bottom, patches, name.required, seen)
        return bottom

    def unpatched_names_hold_their_raw_originals(self):
        patched = {patch.path for patch in self.live}
        for name in self.names():
            raw = vars(name.owner).get(name.key, ABSENT)
            if name.attribute not in patched:
                assert any(raw is original for original in name.originals), (
                    f"{name.owner!r}.{name.key}"
                )
            elif isinstance(name.originals[0], (staticmethod, classmethod, property)):
                assert type(raw) is type(name.originals[0])

    def patches_are_listed_with_their_states(self):
        assert lazypatch.patches() == tuple(patch.patch for patch in self.live)
        for patch in self.live:
            states = ["applied"] if patch.module in self.loaded else ["applied", "pending"]
            assert patch.patch.state in states

    def teardown(self):
        try:
            lazypatch.uninstall()
            self.live.clear()
            self.check()
            for owner, before in self.snapshots.values():
                # Imports bind the first two, and the copies have just been checked.
                others = {"core", "cyclic", *COPIES.get(getattr(owner, "__name__", ""), ())}
                changed = {
                    key
                    for key in {*before, *vars(owner)} - others
                    if vars(owner).get(key, ABSENT) is not before.get(key, ABSENT)
                }
                assert not changed, owner
        finally:
            for module in [*MODULES, "payloads"]:
                sys.modules.pop(module, None)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_name_follows_the_model(project, family):
    project.write(FILES)
    profile = settings(
        max_examples=EXAMPLES,
        stateful_step_count=STEPS,
        derandomize=True,
        phases=[Phase.generate, Phase.shrink] if IS_LONG else [Phase.generate],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(FAMILIES[family]), settings=profile)
