"""Tiny models, ways to run them, and a forward whose effect shows."""

import pytest

from lazypatch import original

heavy = pytest.mark.heavy

SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
LLAMA = {**SIZES, "intermediate_size": 64, "num_key_value_heads": 2}
MODELS = {
    "llama": (LLAMA, "model.layers.{}.self_attn"),
    "qwen2": (LLAMA, "model.layers.{}.self_attn"),
    "gpt2": (SIZES, "transformer.h.{}.attn"),
    "gpt_neox": ({**SIZES, "intermediate_size": 64}, "gpt_neox.layers.{}.attention"),
    "opt": ({**SIZES, "ffn_dim": 64, "init_std": 0.3}, "model.decoder.layers.{}.self_attn"),
    "falcon": (SIZES, "transformer.h.{}.self_attention"),
    "bloom": (SIZES, "transformer.h.{}.self_attention"),
    "gpt_neo": (
        {"hidden_size": 32, "num_layers": 3, "num_heads": 4, "attention_types": [[["global"], 3]]},
        "transformer.h.{}.attn.attention",
    ),
}


def build(family="llama"):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    tokens = {"vocab_size": 64, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
    config = AutoConfig.for_model(family, initializer_range=0.3, **tokens, **MODELS[family][0])
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(config).eval()


def with_lora(model):
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", init_lora_weights=False)
    return get_peft_model(model, config).eval()


def prompt():
    import torch

    return torch.tensor([[5, 9, 13, 7, 21]])


def logits(model):
    return model(prompt()).logits.tolist()


def generate(model, **extra):
    return model.generate(input_ids=prompt(), max_new_tokens=8, do_sample=False, **extra).tolist()


def negate(self, *args, **kwargs):
    output, *rest = original((type(self), "forward"))(self, *args, **kwargs)
    return -output, *rest
