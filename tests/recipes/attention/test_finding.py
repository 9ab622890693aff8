"""``find_attention`` finds the decoder's self-attention layers, and nothing else."""

import pytest

from lazypatch.recipes.attention import find_attention, patch_attention
from tests.recipes.attention.support import MODELS, build, heavy, negate


@heavy
@pytest.mark.parametrize("family", MODELS)
def test_finds_each_layers_attention(family):
    model = build(family)
    paths = [MODELS[family][1].format(index) for index in range(3)]
    assert [*find_attention(model).items()] == [(path, model.get_submodule(path)) for path in paths]
    assert [*find_attention(model.base_model).values()] == [*find_attention(model).values()]


@heavy
@pytest.mark.parametrize(
    "family, auto, pattern, indices",
    [
        ("t5", "Seq2SeqLM", "decoder.block.{}.layer.0.SelfAttention", range(6)),
        ("bart", "Seq2SeqLM", "model.decoder.layers.{}.self_attn", range(12)),
        ("llava", "ImageTextToText", "model.language_model.layers.{}.self_attn", range(32)),
        (
            "florence2",
            "ImageTextToText",
            "model.language_model.decoder.layers.{}.self_attn",
            range(12),
        ),
        ("phi4_multimodal", "CausalLM", "model.layers.{}.self_attn", range(32)),
        ("modernbert-decoder", "CausalLM", "model.layers.{}.attn", range(22)),
        ("olmo_hybrid", "CausalLM", "model.layers.{}.self_attn", range(3, 32, 4)),
    ],
)
def test_leaves_out_encoders_cross_attention_and_recurrent_layers(family, auto, pattern, indices):
    import torch
    import transformers

    with torch.device("meta"):
        config = transformers.AutoConfig.for_model(family)
        model = getattr(transformers, f"AutoModelFor{auto}").from_config(config)
    paths = [pattern.format(index) for index in indices]
    assert [*find_attention(model)] == paths
    patch_attention(model, negate, layers=[indices[1]])
    assert [path for path in paths if "forward" in vars(model.get_submodule(path))] == paths[1:2]


@heavy
def test_structure_decides_where_names_mislead():
    from torch import nn

    class NormBeforeAttention(nn.LayerNorm):
        pass

    def layer():
        mixer = nn.ModuleDict({name: nn.Linear(2, 2) for name in ("wq", "wk", "wv")})
        parts = {"attn": NormBeforeAttention(2), "self_attn": nn.Linear(2, 2), "mixer": mixer}
        return nn.ModuleDict(parts)

    model = nn.ModuleDict({"stack": nn.ModuleList([layer(), layer()])})
    assert [*find_attention(model)] == ["stack.0.mixer", "stack.1.mixer"]


@heavy
def test_model_without_attention_says_what_was_looked_at():
    from transformers import MambaConfig, MambaForCausalLM

    model = MambaForCausalLM(MambaConfig(vocab_size=8, hidden_size=8, num_hidden_layers=1))
    for call in find_attention, lambda model: patch_attention(model, negate):
        with pytest.raises(ValueError, match=r"MambaForCausalLM.*backbone\.layers.*MambaMixer"):
            call(model)
