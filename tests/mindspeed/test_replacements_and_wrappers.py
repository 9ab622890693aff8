"""What counts as a replacement or a wrapper, and how they stack."""

import functools
import sys

import pytest

from tests.mindspeed.support import CLASS, a_wrapper, apply, b_decorator, register, three
from tests.support import M, two

pytestmark = pytest.mark.forked


def test_wrappers_stack_in_order_over_the_replacement_each_once(write):
    write({"m.py": M})
    for new in (a_wrapper, two, b_decorator, a_wrapper):
        register("m.f", new)
    apply()
    import m

    assert m.f() == "b(a(2))"


@pytest.mark.parametrize("new", [two, dict, 0, False, "text", functools.partial(two), sys])
def test_anything_else_replaces(write, new):
    write({"m.py": M})
    register("m.f", new)
    with pytest.raises(RuntimeError, match=r"^the patch of f exist !$"):
        register("m.f", three)
    apply()
    import m

    assert m.f is new


def test_force_patch(write):
    write({"m.py": M, "u.py": "from m import f"})
    register("m.f", two)
    register("m.f", a_wrapper)
    apply()
    register("m.f", three, force_patch=True)
    apply()
    import u

    assert u.f() == "a(3)"


def test_none_installs_a_function_that_raises(write):
    write({"m.py": M + "\ndef g(): return 1"})
    register("m.f")
    register("m.g", a_wrapper)
    register("m.g", None)
    apply()
    import m

    for name in "fg":
        with pytest.raises(RuntimeError, match=rf"^function m\.{name} no exist$"):
            getattr(m, name)(1, key=2)


def test_methods_keep_their_kind(write):
    write({"m.py": CLASS})
    for name in ("method", "static", "of_class", "Inner.method"):
        register(f"m.C.{name}", a_wrapper)
    apply()
    from m import C

    assert {C().method(), C().static(), C.of_class(), C.Inner().method()} == {"a(1)"}


def test_method_of_a_replaced_class(write):
    write({"m.py": CLASS})

    class New:
        def extra(self):
            return 2

    register("m.C", New)
    register("m.C.extra", a_wrapper)
    apply()
    import m

    assert m.C().extra() == "a(2)"


def test_later_of_two_spellings_wins(write):
    write({"p/__init__.py": "from p import state as mpu", "p/state.py": M})
    register("p.state.f", two)
    register("p.mpu.f", three)
    apply()
    import p

    assert p.state.f is three


def test_method_that_is_patched_again_stays_on_the_original_class(write):
    mine = "from m import C as Base\nclass D(Base):\n  def method(self): return [super().method()]"
    write({"m.py": CLASS, "mine.py": mine})
    import mine

    register("m.C.method", two)
    register("m.C", mine.D)
    register("m.C.static", a_wrapper)
    apply()
    register("m.C.method", three, force_patch=True)
    apply()
    assert sys.modules["m"].C().method() == [3]
    assert (mine.D.static(), mine.Base.static()) == ("a(1)", 1)
