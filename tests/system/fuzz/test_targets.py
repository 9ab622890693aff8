"""Generated targets, module names and options."""

import re
import sys

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import lazypatch
from lazypatch import PatchError
from tests.support import M, two
from tests.system.fuzz.support import assert_is_clear, fuzz, joined

pytestmark = pytest.mark.forked

names = st.from_regex(r"[a-zA-Z_é名][a-zA-Z0-9_é名]{0,6}", fullmatch=True)
paths = st.lists(names, min_size=1, max_size=5).map(".".join)
near_targets = joined("m", "f", "C", "p", "_", "1", "é", ".", ".", ":", ":", "-", " ", "\n", "\0")
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.binary() | near_targets,
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner) | st.tuples(inner, inner),
    max_leaves=4,
)


def is_module_name(text):
    return all(part and f"_{part.replace('-', '_')}".isidentifier() for part in text.split("."))


def is_target(text):
    match = re.fullmatch(r"([^:]*):([^:]*)|([^:]*)\.([^:.]*)", text)
    module, attributes = (match[1] or match[3], match[2] or match[4]) if match else ("", "")
    parts = (attributes or "").split(".")
    return is_module_name(module or "") and all(part.isidentifier() for part in parts)


@fuzz
@given(text=near_targets | st.text() | st.tuples(paths, st.sampled_from(":."), paths).map("".join))
def test_text_is_a_target_or_is_refused(project, text):
    text = "absent_" + text if text[:1].isalpha() else text
    assume(re.split("[.:]", text)[0] not in sys.modules)
    if is_target(text):
        lazypatch.ref(text)
        with lazypatch.replace(text, two) as patch:
            assert (patch.target, patch.state) == (text, "pending")
            assert lazypatch.patches(text) == (patch,)
    else:
        for call in (lazypatch.ref, lazypatch.replace, lazypatch.original, lazypatch.fingerprint):
            if call is lazypatch.fingerprint and text.endswith(":") and is_target(text + "f"):
                continue  # a module's whole text
            with pytest.raises(ValueError, match=r"malformed .* write 'pkg\.mod:name'"):
                call(text)
    assert lazypatch.patches() == ()


@fuzz
@given(text=near_targets | paths, is_dummy=st.booleans())
def test_text_is_a_module_name_or_is_refused(project, text, is_dummy):
    assume(text.partition(".")[0] not in sys.modules)
    register = lazypatch.dummy if is_dummy else lambda name: lazypatch.on_import(name, print)
    if is_module_name(text):
        with register(text) as patch:
            assert (patch.target, patch.state) == (text, "pending")
    else:
        assume(is_dummy or "*" not in text)  # it may be a pattern
        with pytest.raises(ValueError, match="malformed module name"):
            register(text)
    assert lazypatch.patches() == ()


PARTS = ["m", "C", "f", "x", "table", "size", "nothing", "__dict__", "__class__", "__name__"]
PARTS += ["__path__", "__all__", "__getattr__", "__doc__", "__init__", "__slots__", "__mro__"]


@fuzz
@given(
    parts=st.lists(st.sampled_from(PARTS), min_size=1, max_size=4),
    colon=st.integers(0, 4),
    verb=st.sampled_from([lazypatch.replace, lazypatch.wrap, lazypatch.around]),
    missing=st.sampled_from(["error", "skip", "add"]),
)
def test_path_into_a_loaded_package_applies_or_says_why_not(project, parts, colon, verb, missing):
    source = M + "\nclass C:\n    size = property(f)\n    f = f\nx, table = C(), {}"
    project.write({"p/__init__.py": source, "p/m.py": source})
    import p.m

    owners = (p, p.m, p.C, p.m.C, p.x, p.m.x, p.f, p.m.f)
    before = [dict(vars(owner)) for owner in owners]
    target = "p" + "".join(".:"[index == colon] + part for index, part in enumerate(parts))
    try:
        with verb(target, lambda *args: two, missing=missing) as patch:
            assert patch.state in ("applied", "skipped")
    except PatchError as error:
        assert target in str(error)
    assert lazypatch.patches() == ()
    assert [dict(vars(owner)) for owner in owners] == before


@fuzz
@given(target=anything.filter(lambda value: not isinstance(value, str)))
def test_other_objects_are_no_targets(project, target):
    with pytest.raises((TypeError, ValueError, PatchError)) as caught:
        lazypatch.replace(target, two)
    assert_is_clear(caught.value)
    assert lazypatch.patches() == ()


OPTIONS = ["missing", "aliases", "early", "requires", "when", "expect", "reason", "order", "origin"]


@fuzz
@given(option=st.sampled_from(OPTIONS), value=anything | joined("pytest", ">=", "1", ",", ";", "["))
def test_option_is_taken_or_is_named_in_the_error(project, option, value):
    project.write({"m.py": M})
    import m

    try:
        lazypatch.wrap("m:f", lambda function: two, **{option: value}).undo()
    except (TypeError, ValueError, PatchError) as error:
        assert_is_clear(error)
        assert option in str(error)
    assert (m.f(), lazypatch.patches()) == (1, ())


@pytest.mark.parametrize("parse", [lazypatch.ref, lazypatch.replace, lazypatch.dummy])
def test_limits_of_length_and_depth(project, parse):
    parse("a." + "b" * 998)
    parse(".".join("a" * 50))
    with pytest.raises(ValueError, match="longer than 1000 characters"):
        parse("a." + "b" * 999)
    with pytest.raises(ValueError, match="more than 50 parts"):
        parse(".".join("a" * 51))
    with pytest.raises(ValueError, match="longer than 1000 characters") as caught:
        parse("a." * 10_000_000)
    assert_is_clear(caught.value)
