"""A verb stores nothing unless it has a class of layer."""

import pytest

import lazypatch
from lazypatch._registry import SHARED_OPTIONS, Verb
from tests.support import M, two


@pytest.mark.forked
def test_unknown_verb_does_not_pass_for_a_replacement(project):
    project.write({"m.py": M})
    import m

    with pytest.raises(lazypatch.PatchError, match="the verb 'novel' has no class of layer"):
        lazypatch._register(Verb("novel", SHARED_OPTIONS), "m:f", two, {})
    assert (m.f(), lazypatch.patches()) == (1, ())
