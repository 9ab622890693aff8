"""A group stands or falls together."""

import gc
import importlib
import threading
import weakref

import pytest

import lazypatch
from lazypatch import PatchError
from tests.support import M, plus, two

pytestmark = pytest.mark.forked


@pytest.fixture
def loaded(project):
    project.write({"loaded.py": M, "u.py": "from loaded import f", "m.py": M, "later.py": M})
    return importlib.import_module("u")


def test_patches_stay_on_and_take_the_defaults(loaded):
    with lazypatch.group("g", missing="skip", reason="why") as group:
        lazypatch.around("loaded:f", plus(10))
        lazypatch.replace("loaded:gone", two, reason="own")
        lazypatch.dummy("absent")
    states = [(patch.state, patch.reason) for patch in group.patches]
    assert states == [("applied", "why"), ("skipped", "own"), ("pending", "why")]
    with group:
        assert (group.name, loaded.f()) == ("g", 11)
    assert (loaded.f(), lazypatch.patches()) == (1, ())


@pytest.mark.parametrize("has_callback", [False, True])
def test_failure_at_a_later_import(loaded, has_callback):
    errors = []
    with lazypatch.group("g", on_failure=errors.append if has_callback else None) as group:
        lazypatch.around("loaded:f", plus(10))
        lazypatch.around("m:f", plus(10))
        lazypatch.around("m:gone", plus(10))
        lazypatch.around("m:gone_too", plus(10))
        lazypatch.around("later:f", plus(10))
    if has_callback:
        assert importlib.reload(importlib.import_module("m")).f() == 1
        assert [type(error) for error in errors] == [PatchError]
    else:
        with pytest.raises(PatchError, match="gone"):
            importlib.import_module("m")
    assert (loaded.f(), importlib.import_module("later").f()) == (1, 1)
    assert [patch.state for patch in group.patches].count("undone") == 4
    assert [finding.kind for finding in lazypatch.verify().findings] == ["failed"] * (
        not has_callback
    )


def test_failure_inside_the_block_drops_what_follows(loaded):
    errors = []
    with lazypatch.group("g", on_failure=errors.append) as group:
        lazypatch.around("loaded:f", plus(10))
        lazypatch.around("loaded:gone", plus(10))
        lazypatch.around("loaded:f", plus(100))
        lazypatch.around("later:f", plus(10))
    assert [patch.state for patch in group.patches] == ["undone", "failed", "undone", "undone"]
    assert (len(errors), loaded.f(), importlib.import_module("later").f()) == (1, 1, 1)


def test_block_that_raises_leaves_nothing(loaded):
    with pytest.raises(KeyError), lazypatch.group("g"):
        lazypatch.around("loaded:f", plus(10))
        lazypatch.around("later:f", plus(10))
        raise KeyError
    assert (loaded.f(), lazypatch.patches()) == (1, ())


def test_other_threads_and_imported_modules_do_not_join(project):
    project.write({"registrar.py": "import lazypatch\nlazypatch.replace('a:f', 1)"})
    with lazypatch.group("g") as group:
        importlib.import_module("registrar")
        thread = threading.Thread(target=lazypatch.replace, args=("b:f", 1))
        thread.start()
        thread.join()
    assert (group.patches, len(lazypatch.patches())) == ((), 2)


@pytest.mark.parametrize(("inner_handles", "result"), [(True, 11), (False, 1)])
def test_nested_group_falls_up_to_the_first_callback(loaded, inner_handles, result):
    errors = []
    with lazypatch.group("outer", on_failure=errors.append):
        lazypatch.around("loaded:f", plus(10))
        with lazypatch.group("inner", on_failure=errors.append if inner_handles else None):
            lazypatch.around("loaded:f", plus(100))
            lazypatch.around("m:gone", plus(10))
    importlib.import_module("m")
    assert (loaded.f(), len(errors)) == (result, 1)


def test_fallback_registered_by_the_callback_stays(loaded):
    with lazypatch.group("g", on_failure=lambda _: lazypatch.replace("loaded:f", two)):
        lazypatch.replace("loaded:gone", 1)
    assert loaded.f is two


@pytest.mark.forked
def test_blocks_of_two_tasks_keep_apart(project):
    import asyncio

    project.write({"m.py": "def f(): return 1\ndef g(): return 1", "u.py": "from m import f, g"})
    import u

    async def in_group(name):
        with lazypatch.group(name, reason=name) as group:
            await asyncio.sleep(0)
            await asyncio.create_task(register(f"absent:{name}"))
            await asyncio.sleep(0.01)
        return [(patch.target, patch.reason) for patch in group.patches]

    async def register(target):
        patch = lazypatch.replace(target, lambda: 2)
        return patch.reason, u.f()

    async def main():
        return await asyncio.gather(in_group("a"), in_group("b"), register("m:f"))

    assert asyncio.run(main()) == [[("absent:a", "a")], [("absent:b", "b")], (None, 2)]
    assert (lazypatch.replace("m:g", lambda: 3).reason, u.g()) == (None, 3)


@pytest.mark.forked
def test_blocks_of_generators_can_end_in_any_order(project):
    def block(name):
        with lazypatch.group(name, reason=name):
            yield

    first, second = block("a"), block("b")
    next(first), next(second)
    list(first)
    assert lazypatch.replace("absent:f", 1).reason == "b"
    list(second)
    assert lazypatch.replace("absent:g", 1).reason is None


@pytest.mark.forked
def test_callback_that_raises_does_not_silence_the_next(project):
    project.write({"m.py": ""})
    told = []
    for name, callback in [("a", lambda error: 1 / 0), ("b", told.append)]:
        with lazypatch.group(name, on_failure=callback):
            lazypatch.replace(f"m:{name}", 1)
    with pytest.raises(ZeroDivisionError):
        __import__("m")
    assert ["m:b" in str(error) for error in told] == [True]


def test_last_group_keeps_no_undone_replacement_alive(project):
    project.write({"m.py": M})
    importlib.import_module("m")
    new = [lambda: 2]
    alive = weakref.ref(new[0])
    with lazypatch.group("last"):
        lazypatch.replace("m:f", new.pop())
    lazypatch.patches()[0].undo()
    gc.collect()
    assert alive() is None
