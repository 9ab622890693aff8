"""An entry of a table is a target, with the layers, undo and findings of an attribute."""

import _imp
import importlib
import os
import sys
import threading

import pytest

import lazypatch
from lazypatch import PatchConflict, PatchError, ref
from tests.support import kinds, plus, tag, two

pytestmark = pytest.mark.forked

TABLES = """
    import collections, types
    def f(): return 1
    def g(): return 5

    class Registry(collections.UserDict):
        log = []
        def __setitem__(self, key, value):
            self.log.append(key)
            super().__setitem__(key, value)

    class Factory(dict):
        def __getitem__(self, key): return super().__getitem__(key)()

    class Deaf(dict):
        def __contains__(self, key): return key == "k"
        def __getitem__(self, key): return f

    class Boxes(dict):
        def __setitem__(self, key, value): super().__setitem__(key, [value])

    PLAIN = {"k": f, "z": g}
    ORDERED = collections.OrderedDict(PLAIN)
    DEFAULTS = collections.defaultdict(list, PLAIN)
    OWN = Registry(PLAIN)
    CHAIN = collections.ChainMap({}, dict(PLAIN))
    FACTORY = Factory(PLAIN)
    FRESH = collections.ChainMap(FACTORY)
    FRESH.maps[0] = Factory(k=list)
    DEAF = Deaf()
    BOXES = Boxes(k=f)
    FROZEN = types.MappingProxyType({"k": f})
    ODD = {7: f, -1: f, "a.b:c[*]": f, "deep": Registry(k=f), "list": [g, f]}
    class C: TABLE = {"k": f}
"""
KINDS = pytest.mark.parametrize("name", ["PLAIN", "ORDERED", "DEFAULTS", "OWN", "CHAIN"])


def table(name):
    return getattr(importlib.import_module("m"), name)


@KINDS
def test_layers_and_undo_in_any_order(load, name):
    load(TABLES)
    wrapper = lazypatch.wrap(f"m:{name}['k']", tag("w"))
    replacement = lazypatch.replace(f'm:{name}["k"]', two)
    outer = lazypatch.around(f"m.{name}['k']", plus("!"))
    held, f = table(name), table("f")
    assert (held["k"](), f(), lazypatch.verify().findings) == ("w(2)!", 1, ())
    assert lazypatch.original(f'm:{name}["k"]') is f
    replacement.undo()
    assert held["k"]() == "w(1)!"
    outer.undo(), wrapper.undo()
    assert list(held.items()) == [("k", f), ("z", table("g"))] and table(name) is held


@KINDS
def test_missing(load, name):
    load(TABLES)
    skipped = lazypatch.replace(f'm:{name}["other"]', two, missing="skip")
    with lazypatch.replace(f'm:{name}["new"]', two, missing="add"):
        assert table(name)["new"] is two
    with pytest.raises(PatchError, match="has no item 'K'; did you mean 'k'"):
        lazypatch.replace(f'm:{name}["K"]', two)
    assert (skipped.state, list(table(name))) == ("skipped", ["k", "z"])


@pytest.mark.parametrize(
    "path",
    ["ODD[7]", "ODD[-1]", "ODD['a.b:c[*]']", "ODD['deep']['k']", "ODD['list'][1]", "C.TABLE['k']"],
)
def test_spellings(load, path):
    load(TABLES)
    with lazypatch.around(f"m:{path}", plus(1)) as patch:
        assert eval(path, vars(importlib.import_module("m")))() == 2
        assert lazypatch.patches("m." + path.replace("'", '"')) == (patch,)
        assert lazypatch.patches("m:" + path.partition("[")[0]) == (patch,)
        assert lazypatch.verify().findings == ()
    assert eval(path, vars(sys.modules["m"])) is table("f")


def test_tables_own_methods_are_used_and_never_under_the_lock(project):
    project.write({"m.py": TABLES})
    held, locked = table("OWN"), []

    def note(wrapped, instance, args, kwargs):
        locked.append(_imp.lock_held())
        return wrapped(*args)

    for method in ("__getitem__", "__setitem__", "__contains__"):
        lazypatch.around(f"m:Registry.{method}", note)
    held.log.clear()
    with lazypatch.replace("m:OWN['k']", two):
        assert lazypatch.verify().ok and lazypatch.patches("m:OWN['k']")
    assert (held.log, set(locked)) == (["k", "k"], {False})


def test_undo_uncovers_the_entry_that_the_patch_has_hidden(load):
    load(TABLES)
    with lazypatch.replace("m:CHAIN['k']", two), lazypatch.around("m:CHAIN['k']", plus(1)):
        assert table("CHAIN")["k"]() == 3
    assert table("CHAIN").maps[0] == {}


def test_entry_of_a_dict_is_taken_raw(load):
    load(TABLES)
    lazypatch.around("m:FACTORY['k']", plus(1))
    lazypatch.replace("m:FACTORY['new']", two, missing="add")
    assert (table("FACTORY")["k"], table("FACTORY")["new"]) == (2, 2)


def test_environment_variable():
    os.environ["COLOUR"] = "red"
    with lazypatch.replace("os:environ['COLOUR']", "dark blue"):
        assert (os.popen("echo $COLOUR").read(), lazypatch.verify().ok) == ("dark blue\n", True)
    with pytest.raises(PatchError, match="str expected"):
        lazypatch.replace("os:environ['COLOUR']", 1)
    assert (os.environ["COLOUR"], lazypatch.patches()) == ("red", ())


def test_conflict_and_override(load):
    load(TABLES)
    lazypatch.replace("m:PLAIN['k']", two)
    with pytest.raises(PatchConflict):
        lazypatch.replace('m.PLAIN["k"]', int)
    with lazypatch.replace("m:PLAIN['k']", int, override=True):
        assert table("PLAIN")["k"] is int
    assert table("PLAIN")["k"] is two


@KINDS
def test_displaced_and_left_alone_by_undo(load, name):
    load(TABLES)
    with lazypatch.replace(f"m:{name}['k']", two):
        table(name)["k"] = len
        assert kinds() == ["displaced"]
    assert table(name)["k"] is len


@KINDS
def test_reload(load, name):
    load(TABLES)
    with lazypatch.around(f"m:{name}['k']", plus(1)):
        old = table(name)
        importlib.reload(sys.modules["m"])
        assert (old["k"](), table(name)["k"](), kinds()) == (2, 2, [])
    assert (old["k"](), table(name)["k"]()) == (1, 1)


def test_undo_reaches_the_entries_of_a_table_that_a_reload_has_dropped(project):
    project.write({"views.py": "import collections; TABLE = collections.ChainMap({'k': 1})"})
    views = importlib.import_module("views")
    entries = views.TABLE.maps[0]
    with lazypatch.replace("views:TABLE['k']", 2):
        importlib.reload(views)
    assert (entries, views.TABLE["k"]) == ({"k": 1}, 1)


def test_beside_an_edit_and_a_replaced_table(project):
    project.write({"m.py": TABLES + "    EARLY = {'k': f}\n    SEEN = EARLY['k']()\n"})
    lazypatch.around("m:PLAIN['k']", plus(1))
    lazypatch.around("m:EARLY['k']", plus(2), early=True)
    lazypatch.edit("m:f", "return 1", "return 10")
    old = table("PLAIN")
    assert (old["k"](), table("SEEN")) == (11, 12)
    with lazypatch.replace("m:PLAIN", {"k": two}):
        assert (table("PLAIN")["k"](), old["k"]()) == (3, 10)
    assert old["k"]() == 11


def test_ref_and_fingerprint(load):
    load(TABLES)
    expected = lazypatch.fingerprint("m:f")
    lazypatch.replace("m:PLAIN['k']", ref("m:PLAIN['z']"), expect=expected)
    assert (table("PLAIN")["k"](), lazypatch.fingerprint("m:PLAIN['k']")) == (5, expected)


def test_threads_lose_no_layer(project):
    project.write({"m.py": TABLES})
    held = table("OWN")
    sys.setswitchinterval(1e-6)

    def work():
        for _ in range(50):
            lazypatch.around("m:OWN['k']", plus(100)).undo()
        lazypatch.around("m:OWN['k']", plus(1))

    threads = [threading.Thread(target=work) for _ in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert (held["k"](), kinds()) == (5, [])


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("FROZEN['k']", "mappingproxy cannot be changed"),
        ("FRESH['k']", "new object at each look-up"),
        ("DEAF['k']", "does not give back what is stored"),
        ("BOXES['k']", "does not give back what is stored"),
        ("f['k']", "function, which has no items"),
        ("GONE['k']", "no attribute 'GONE'"),
        ("ODD['list'][2]", "no item 2"),
        ("ODD['list']['k']", "indices must be integers"),
    ],
)
def test_refusals_change_nothing(project, path, words):
    project.write({"m.py": TABLES})
    deaf = table("DEAF")
    with pytest.raises(PatchError, match=words):
        lazypatch.replace(f"m:{path}", two)
    assert (lazypatch.patches(), len(deaf), table("BOXES")) == ((), 0, {"k": table("f")})


def test_table_that_is_locked_afterwards_warns_at_undo(project):
    project.write({"m.py": TABLES})
    cls = table("Registry")
    lazypatch.replace("m:OWN['k']", two), lazypatch.replace("m:g", two)
    cls.__setitem__ = None
    with pytest.warns(RuntimeWarning, match=r"item \['k'\] is not restored: TypeError"):
        lazypatch.uninstall()
    assert table("g")() == 5


@pytest.mark.parametrize(
    "item",
    ["[k]", "[]", "['k'", "[1.5]", "[True]", "[1, 2]", "['k'].x", "[b'k']", "[0] #]", "[-'k']"],
)
def test_malformed_item(item):
    with pytest.raises(ValueError, match="with a string or an integer"):
        lazypatch.replace(f"m:TABLE{item}", two)


def test_item_cannot_be_edited():
    with pytest.raises(ValueError, match="edit 'm:TABLE'"):
        lazypatch.edit("m:TABLE['k']", "a", "b")


def test_item_is_wrapped_once_in_a_copy_of_its_table(project):
    project.write({"m.py": "TABLE = {'a': lambda: 1}"})
    m = __import__("m")
    item = lazypatch.wrap("m:TABLE['a']", lambda f: lambda: f() + 1)
    with lazypatch.wrap("m:TABLE", lambda table: table | {"b": int}):
        assert m.TABLE["a"]() == 2
    assert m.TABLE["a"]() == 2
    item.undo()
    assert m.TABLE["a"]() == 1


def test_two_indexes_of_one_item(project):
    project.write({"m.py": "STEPS = [1, 2]"})
    m = __import__("m")
    first = lazypatch.replace("m:STEPS[-1]", 8)
    with lazypatch.wrap("m:STEPS[1]", lambda step: step + 1):
        assert m.STEPS == [1, 9]
        first.undo()
    assert m.STEPS == [1, 2]
