"""A copy of a patched object computes with its own state."""

import copy
import inspect
import pickle

import pytest

import lazypatch
from tests.support import plus

pytestmark = pytest.mark.forked

SOURCE = """
    import functools
    class Part:
        def __init__(self, net): self.net = net
        def __call__(self): return self.net.w
    class Net:
        def __init__(self, own):
            self.w = 1
            if own: self.forward = eval(own)
        def forward(self): return self.w
        def other(self): return "wrong method"
    def other(self): return self.w + 10
"""
OWN = ["", "functools.partial(Net.forward, self)", "Part(self)", "Part(self).__call__"]
PATCHES = {
    "around": lambda target, m: lazypatch.around(target, plus(10)),
    "wrap": lambda target, m: lazypatch.wrap(target, lambda f: lambda *args: f(*args) + 10),
    "replace": lambda target, m: lazypatch.replace(target, m.other),
}


@pytest.mark.parametrize("own", OWN)
@pytest.mark.parametrize("verb", PATCHES)
def test_deep_copy_keeps_the_patches_and_a_pickle_loads_without(project, own, verb):
    project.write({"m.py": SOURCE})
    import m

    net = m.Net(own)
    PATCHES[verb]((net, "forward"), m)
    lazypatch.around((net, "forward"), plus(100))
    twin, loaded = copy.deepcopy(net), pickle.loads(pickle.dumps(net))
    twin.w, loaded.w = 2, 3
    assert (net.forward(), twin.forward(), loaded.forward()) == (111, 112, 3)
    assert copy.copy(net).forward() == 111
    assert lazypatch.verify().findings == ()


def test_replacement_under_another_name_keeps_its_face(project):
    project.write({"m.py": SOURCE})
    import m

    def fast(self, a: int = 1, *, b=2):
        """Doc."""
        return a + b

    net = m.Net("")
    lazypatch.replace((net, "forward"), fast)
    assert (net.forward(), net.forward.__doc__, fast.__name__) == (3, "Doc.", "fast")
    assert str(inspect.signature(net.forward)) == "(a: int = 1, *, b=2)"


@pytest.mark.parametrize("verb", ["around", "replace"])
def test_shallow_copy_uses_its_own_state(project, verb):
    project.write({"n.py": "class Net:\n  size = 1\n  def run(self): return self.size"})
    first = __import__("n").Net()
    payloads = {"around": lambda run, *_: 2 * run(), "replace": lambda self: 2 * self.size}
    getattr(lazypatch, verb)((first, "run"), payloads[verb])
    second = __import__("copy").copy(first)
    second.size = 10
    assert (first.run(), second.run()) == (2, 20)


@pytest.mark.parametrize("patch", ["replace(target, lambda *_: 2)", "around(target, plus_one)"])
@pytest.mark.parametrize("owner", ["C()", "type('Other', (), {'f': C.f})", "module()"])
def test_patched_object_that_is_freed_is_no_finding(project, owner, patch):
    program = f"""
        import gc, types, weakref, lazypatch
        class C:
            def f(self): return 1
        def module():
            made = types.ModuleType("made")
            made.f = lambda: 1
            return made
        def plus_one(f, *_): return f() + 1
        target = {owner}, "f"
        lazypatch.{patch}
        print(target[0]().f() if callable(target[0]) else target[0].f())
        alive = weakref.ref(target[0])
        del target
        gc.collect()
        print(alive(), lazypatch.verify().findings)
    """
    project.write({"main.py": program})
    result = project.python("-m", "lazypatch", "main.py")
    assert (result.returncode, result.stdout, result.stderr) == (0, "2\nNone ()\n", "")
