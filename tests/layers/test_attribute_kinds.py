"""Methods, properties and inherited or instance attributes keep their kind when patched."""

import pytest

import lazypatch
from lazypatch import PatchError
from tests.layers.support import CLASSES
from tests.support import plus, tag, two

pytestmark = pytest.mark.forked


@pytest.mark.parametrize("name", ["method", "static", "klass", "prop", "cached"])
@pytest.mark.parametrize("verb", ["replace", "wrap", "around"])
@pytest.mark.parametrize("owner", ["Base", "Child"])
def test_descriptors_keep_their_kind(load, name, verb, owner):
    load(CLASSES + "\n    RAW = dict(vars(Base))")
    payload, expected = {"replace": (two, 2), "wrap": (tag("t"), "t(1)"), "around": (plus(10), 11)}[
        verb
    ]
    patch = getattr(lazypatch, verb)(f"m:{owner}.{name}", payload)
    import m

    def use(cls):
        value = getattr(cls(), name)
        return value() if callable(value) else value

    assert use(m.Child) == expected
    assert use(m.Base) == (expected if owner == "Base" else 1)
    stored = vars(getattr(m, owner))[name]
    if (owner, name) == ("Child", "static") and verb != "replace":
        assert isinstance(stored, staticmethod)  # only a subclass can see mixins
    else:
        assert type(stored) is type(m.RAW[name])
    patch.undo()
    assert dict(vars(m.Base)) == m.RAW
    assert name not in vars(m.Child)


def test_property_keeps_its_setter(load):
    load(CLASSES)
    lazypatch.replace("m:Base.prop", two)
    import m

    thing = m.Base()
    thing.prop = 5
    assert (thing.prop, thing.stored) == (2, 5)


@pytest.mark.parametrize("name", ["method", "static", "klass"])
def test_inherited_method_follows_later_patches_to_the_base(load, name):
    load(CLASSES)
    lazypatch.around(f"m:Child.{name}", plus(10))
    base = lazypatch.replace(f"m:Base.{name}", two)
    import m

    assert getattr(m.Child(), name)() == 12
    base.undo()
    assert getattr(m.Child(), name)() == 11


def test_method_patch_follows_its_class_being_replaced(load):
    load(CLASSES)

    class Other:
        def method(self):
            return 2

    lazypatch.around("m:Base.method", plus(10))
    replacement = lazypatch.replace("m:Base", Other)
    import m

    assert m.Base().method() == 12
    replacement.undo()
    assert (m.Base().method(), Other().method()) == (11, 2)


def test_instance_is_patched_alone(project):
    project.write({"m.py": CLASSES})
    import m

    one, other = m.Base(), m.Base()
    with lazypatch.replace((one, "method"), lambda self: self):
        assert (one.method(), other.method()) == (one, 1)
        assert lazypatch.original((one, "method"))() == 1
    with lazypatch.around((one, "method"), plus(10)), lazypatch.replace((m.Base, "method"), two):
        assert (one.method(), other.method()) == (12, 2)
    assert vars(one) == {}


def test_immutable_owner_says_what_to_patch_instead(project):
    import sqlite3  # noqa: F401

    with pytest.raises(PatchError, match=r"immutable type.*subclass"):
        lazypatch.around("sqlite3:Cursor.execute", plus(1))
    assert lazypatch.patches() == ()


def test_special_methods(project):
    cls = type("C", (), {})
    lazypatch.replace((cls, "__class_getitem__"), lambda cls, item: item, missing="add")
    assert cls[1] == 1
    for name, message in (("__call__", "no attribute"), ("__new__", "could not be undone")):
        with pytest.raises(PatchError, match=message):
            lazypatch.around((cls, name), plus(10))
