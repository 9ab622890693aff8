"""``allow_generate_kwargs`` lets extra arguments through ``generate()``."""

import pytest

from lazypatch import original
from lazypatch.recipes.attention import allow_generate_kwargs, patch_attention
from tests.recipes.attention.support import MODELS, build, generate, heavy, with_lora


def record_budget(seen):
    def forward(self, *args, budget=None, **kwargs):
        seen.append(budget)
        return original((type(self), "forward"))(self, *args, **kwargs)

    return forward


@heavy
@pytest.mark.parametrize("family", MODELS)
def test_generate_passes_allowed_arguments_on(family):
    model, seen = build(family), []
    patch_attention(model, record_budget(seen))
    text = generate(model)
    seen.clear()
    with allow_generate_kwargs("budget", "window"):
        assert generate(model, budget=4) == text
        assert seen == [4] * 3 * 8
        with pytest.raises(ValueError, match=r"\['budgte'\]"):
            generate(model, budget=4, budgte=4)
    with pytest.raises(ValueError, match=r"\['budget'\]"):
        generate(model, budget=4)


@heavy
def test_allowed_arguments_add_up_and_pass_through_peft():
    model, seen = with_lora(build()), []
    patch_attention(model, record_budget(seen))
    allow_generate_kwargs("budget")
    with allow_generate_kwargs("window"):
        generate(model, budget=4, window=2)
    assert set(seen) == {4}
    with pytest.raises(ValueError, match=r"\['window'\]"):
        generate(model, budget=4, window=2)


@pytest.mark.parametrize("library", ["stand-ins", pytest.param("real", marks=heavy)])
def test_recipe_imports_no_heavy_library(project, library):
    if library == "stand-ins":
        project.write({f"{name}.py": "" for name in ("torch", "transformers", "monkeytype")})
    output = project.code("""
        import sys
        from lazypatch.recipes.attention import allow_generate_kwargs
        patch = allow_generate_kwargs("budget")
        print(patch.state, {"torch", "transformers", "monkeytype"} & {*sys.modules})
    """)
    assert output == "pending set()\n"


@heavy
def test_arguments_can_be_allowed_before_transformers_is_imported(project):
    output = project.code("""
        from lazypatch.recipes.attention import allow_generate_kwargs
        patch = allow_generate_kwargs("budget")
        import torch
        from transformers import GPT2Config, GPT2LMHeadModel
        model = GPT2LMHeadModel(GPT2Config(n_embd=8, n_head=2, n_layer=1))
        print(patch.state, model.generate(torch.tensor([[1]]), max_new_tokens=2, budget=4).numel())
    """)
    assert output == "applied 3\n"
