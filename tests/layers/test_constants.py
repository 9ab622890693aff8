"""A number or a string follows its imports, and no name that only has the same value."""

import importlib

import pytest

import lazypatch

pytestmark = pytest.mark.forked

FILES = {
    "p/__init__.py": "from .client import LIMIT\nfrom os import sep",
    "p/client.py": "LIMIT = VALUE\nSECOND = LIMIT\ndef fetch(): return LIMIT".replace(
        "VALUE", "{0}"
    ),
    "direct.py": "from p.client import LIMIT",
    "public.py": "from p import (\n    sep,\n    LIMIT as MOST,\n)",
    "star.py": "from direct import *",
    "own.py": "LIMIT = {0}",
    "other.py": "from own import LIMIT",
}
USERS = ("direct", "public", "star", "own", "other")


def values():
    direct, public, star, own, other = map(importlib.import_module, USERS)
    p = importlib.import_module("p")
    followers = p.LIMIT, p.client.fetch(), direct.LIMIT, public.MOST, star.LIMIT
    return set(followers), {own.LIMIT, other.LIMIT, p.client.SECOND}


@pytest.mark.parametrize("old", [5, "text", None, (1, 2), 0.5])
@pytest.mark.parametrize("target", ["p:LIMIT", "p.client:LIMIT"])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_both_ways_and_back(project, old, target, is_loaded):
    project.write({name: text.format(repr(old)) for name, text in FILES.items()})
    if is_loaded:
        values()
    with lazypatch.replace(target, 60):
        assert values() == ({60}, {old})
    assert values() == ({old}, {old})


def test_borrowed_constant_stays_with_its_owner(project):
    project.write({name: text.format(5) for name, text in FILES.items()})
    with lazypatch.replace("p:sep", "|"):
        public = importlib.import_module("public")
        assert (public.sep, importlib.import_module("os").sep) == ("|", "/")
    assert public.sep == "/"


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_patch_on_a_copy_over_one_on_the_definition(project, order):
    project.write({name: text.format(5) for name, text in FILES.items()})
    patches = [lazypatch.replace("p.client:LIMIT", 6)]
    values()
    patches.append(lazypatch.wrap("direct:LIMIT", lambda limit: limit * 10))
    assert importlib.import_module("direct").LIMIT == 60
    for index in order:
        patches[index].undo()
    assert values() == ({5}, {5})
