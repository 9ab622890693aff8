"""Patching and undoing leaks nothing, and a patch keeps no instance or module alive."""

import gc
import importlib
import os
import sys
import weakref

import pytest

import lazypatch
from lazypatch import PatchError, ref
from tests.support import M, plus, tag, two

ROUNDS = 10_000 if os.environ.get("LONG_TESTS") else 400
LIMIT = 200  # the smallest leak is a block a round; the interpreter's caches move by a few dozen
FILES = {
    "m.py": M + "\nclass A:\n    def f(self): return 1\nclass B(A): pass",
    "u.py": "from m import f",
    "r.py": "def new(): return 2",
    "lazy.py": """
        def __getattr__(name):
            if name == "f":
                return len
            raise AttributeError(name)
    """,
}
# A fresh process holds few modules, so a round is quick and the count of blocks is steady.
COUNT_BLOCKS = """
import gc, importlib, itertools, sys
import lazypatch, lazy, m, u
from lazypatch import PatchError, ref

serial = itertools.count()
shared = m.B()

def wrapper():
    return lambda wrapped, instance, args, kwargs: wrapped(*args, **kwargs)

def decorator(function):
    return lambda *args: function(*args)

def import_afresh(name):
    sys.modules.pop(name, None)
    return importlib.import_module(name)

def fails(function, *args):
    try:
        function(*args)
    except PatchError:
        return
    raise AssertionError("it did not fail")

def blocks_after(rounds):
    for _ in range(rounds):
        one_round()
    gc.collect()  # without the GIL, only this frees dropped modules, and the next round sees it
    one_round()
    importlib.invalidate_caches()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    gc.collect()
    gc.collect()
    return sys.getallocatedblocks()

{setup}

def one_round():
    {body}

# A leak shows in both stretches. One of the interpreter's caches fills in the first.
# 3.10 also gives each function a cache at its 1,024th call.
warm_up = 1100 if sys.version_info < (3, 11) else 200
counts = [blocks_after(warm_up), blocks_after({rounds})]
growth = counts[1] - counts[0]
print(growth if growth < {limit} else min(growth, blocks_after({rounds}) - counts[1]))
"""
# name: (code that runs once, code that runs in each round)
CYCLES = {
    "replace": ("", "lazypatch.replace('m:f', lambda: 2).undo()"),
    "wrap": ("", "lazypatch.wrap('m:f', decorator).undo()"),
    "around": ("", "lazypatch.around('m:f', wrapper()).undo()"),
    "ref": ("", "lazypatch.replace('m:f', ref('r:new')).undo()"),
    "under a lasting patch": (
        "lazypatch.wrap('m:f', decorator, order=1)",
        "lazypatch.around('m:f', wrapper()).undo()",
    ),
    "inherited": (
        "lazypatch.wrap('m:B.f', decorator)",
        "lazypatch.around('m:A.f', wrapper()).undo()",
    ),
    "instance": ("", "lazypatch.around((shared, 'f'), wrapper()).undo()"),
    "added": ("", "lazypatch.replace(f'm:new{next(serial)}', 1, missing='add').undo()"),
    "pending": ("", "lazypatch.replace(f'absent{next(serial)}.m:f', 1).undo()"),
    "lazy name": ("", "with lazypatch.around('lazy:f', wrapper()): lazy.f"),
    "callback": ("", "lazypatch.on_import('m', lambda module: None).undo()"),
    "group": ("", "with lazypatch.group('g') as g: lazypatch.wrap('m:f', decorator)\n    g.undo()"),
    "dummy": ("", "with lazypatch.dummy('absent'): import absent.part"),
    "scoped dummy": ("", "lazypatch.dummy('absent', visible_to='m').undo()"),
    "failure": ("", "fails(lazypatch.wrap, 'm:f', lambda function: 1 / 0)"),
    "uninstall": ("", "lazypatch.wrap('m:f', decorator); lazypatch.uninstall()"),
    "import": ("", "with lazypatch.wrap('r:new', decorator): import_afresh('r')"),
    "imports under a lasting patch": ("lazypatch.wrap('r:new', decorator)", "import_afresh('r')"),
    "reloads under a lasting patch": ("lazypatch.wrap('m:f', decorator)", "importlib.reload(m)"),
    "reloaded class": ("", "with lazypatch.wrap('m:A.f', decorator): importlib.reload(m)"),
    "copies of a lasting patch": ("lazypatch.wrap('m:f', decorator)", "import_afresh('u')"),
}


def growth(project, setup, body):
    project.write(FILES)
    return int(
        project.code(COUNT_BLOCKS.format(setup=setup, body=body, rounds=ROUNDS, limit=LIMIT))
    )


@pytest.mark.parametrize("cycle", CYCLES)
def test_rounds_leak_nothing(project, cycle):
    assert growth(project, *CYCLES[cycle]) < LIMIT


def test_the_count_sees_a_leak_of_one_object_a_round(project):
    assert growth(project, "kept = []", "kept.append(object())") >= ROUNDS * 0.9


def is_collected(reference):
    gc.collect()
    gc.collect()  # the first can run callbacks that let go of more
    return reference() is None


VERBS = pytest.mark.parametrize(
    ("verb", "payload"),
    [(lazypatch.replace, two), (lazypatch.wrap, tag("w")), (lazypatch.around, plus(10))],
    ids=["replace", "wrap", "around"],
)


@pytest.mark.forked
@VERBS
def test_patched_instance_is_collected(project, verb, payload):
    project.write(FILES)
    instance = importlib.import_module("m").A()
    patch = verb((instance, "f"), payload)
    assert instance.f() != 1
    reference = weakref.ref(instance)
    del instance
    assert is_collected(reference)
    patch.undo()
    assert lazypatch.patches() == ()


@pytest.mark.forked
def test_unused_decorator_does_not_keep_its_instance(project):
    project.write(FILES)
    instance = importlib.import_module("m").A()
    decorator = lazypatch.around((instance, "f"))
    reference = weakref.ref(instance)
    del instance
    assert is_collected(reference) and callable(decorator)


def drop_modules():
    """Weak references to ``m`` and to a class in it."""
    importlib.import_module("u")
    del sys.modules["u"]
    module = sys.modules.pop("m")
    return weakref.ref(module), weakref.ref(module.A)


@pytest.mark.forked
@VERBS
@pytest.mark.parametrize("then", ["import", "undo"])
def test_dropped_module_is_collected(project, verb, payload, then):
    """Its contents go too, once the patch is undone or applies to a new import of the module."""
    project.write(FILES)
    patch = verb("m:f", payload)
    module, content = drop_modules()
    assert is_collected(module)
    patch.undo() if then == "undo" else importlib.import_module("m")
    assert is_collected(content)


@pytest.mark.forked
@VERBS
@pytest.mark.parametrize("target", ["m:A.f", "m:B.f"])
def test_class_with_a_patched_method_is_kept_until_undo(project, verb, payload, target):
    """A limit: undo has to reach the old class's instances, and the patch holds its methods."""
    project.write(FILES)
    patch = verb(target, payload)
    module, content = drop_modules()
    importlib.import_module("m")
    assert is_collected(module)
    assert not is_collected(content)
    patch.undo()
    assert is_collected(content)


@pytest.mark.forked
@VERBS
def test_patched_live_class_is_collected_after_undo(project, verb, payload):
    project.write(FILES)
    cls = type("C", (importlib.import_module("m").A,), {})
    patch = verb((cls, "f"), payload)
    reference = weakref.ref(cls)
    del cls
    patch.undo()
    assert is_collected(reference)


@pytest.mark.forked
@pytest.mark.parametrize("verb", [lazypatch.replace, lazypatch.wrap, lazypatch.around])
def test_undone_patch_lets_go_of_what_it_was_given(project, verb):
    project.write(FILES)
    importlib.import_module("u")
    lazypatch.around("m:f", plus(10), order=1)
    payload = tag("w")
    reference = weakref.ref(payload)
    verb("m:f", payload).undo()
    del payload
    assert is_collected(reference)


@pytest.mark.forked
def test_patch_does_not_keep_its_callers_locals(project):
    def register():
        local = set()
        with lazypatch.group("g"):
            lazypatch.replace("m:f", ref("r:new"))
        with pytest.raises(PatchError):
            lazypatch.replace("m:f", two)
        return weakref.ref(local)

    project.write(FILES)
    assert is_collected(register())
