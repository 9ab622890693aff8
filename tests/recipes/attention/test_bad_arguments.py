"""A bad argument gives a clear error, and registers nothing."""

import pytest

import lazypatch
from lazypatch.recipes.attention import allow_generate_kwargs, find_attention, patch_attention
from tests.recipes.attention.support import build, heavy, negate


@heavy
@pytest.mark.parametrize(
    "layers, error, message",
    [
        ([0, 3], ValueError, r"no attention layer 3; this model has \[0, 1, 2\]"),
        ([-4], ValueError, "no attention layer -4"),
        (1, TypeError, "layer indices"),
        (["0"], TypeError, "layer indices"),
        ([True, False, True], TypeError, "not a mask"),
    ],
)
def test_bad_layers(layers, error, message):
    with pytest.raises(error, match=message):
        patch_attention(build(), negate, layers=layers)
    assert lazypatch.patches() == ()


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: patch_attention(None, negate, scope="class", layers=[0]), ValueError, "layers="),
        (lambda: patch_attention(None, negate, scope="model"), ValueError, "scope= takes"),
        (lambda: patch_attention(None, "negate"), TypeError, "forward is a function"),
        (lambda: find_attention("gpt2"), TypeError, "torch.nn.Module, not str"),
        (lambda: allow_generate_kwargs(), TypeError, "at least one name"),
        (lambda: allow_generate_kwargs(["a", "b"]), TypeError, "not list"),
        (lambda: allow_generate_kwargs("a, b"), ValueError, "not the name"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert lazypatch.patches() == ()
