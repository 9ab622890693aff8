"""Attention surgery on tiny, randomly initialised Hugging Face models."""

import copy
import functools
import gc
import pickle
import weakref

import pytest

import lazypatch
from lazypatch import PatchConflict, original
from lazypatch.recipes.attention import allow_generate_kwargs, find_attention, patch_attention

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


@pytest.fixture(autouse=True)
def clean():
    yield
    lazypatch.uninstall()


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


@pytest.fixture
def offload(tmp_path):
    def offload(family="llama"):
        from transformers import AutoModelForCausalLM

        model = build(family)
        model.save_pretrained(tmp_path / "model")
        layers = MODELS[family][1].partition(".{}")[0]
        leaves = [path for path, module in model.named_modules() if not [*module.children()]]
        device_map = {path: "cpu" for path in leaves if not path.startswith(layers + ".")}
        device_map |= {f"{layers}.0": "cpu", f"{layers}.1": "disk", f"{layers}.2": "disk"}
        model = AutoModelForCausalLM.from_pretrained(
            tmp_path / "model", device_map=device_map, offload_folder=tmp_path / "offload"
        )
        last = [*find_attention(model).values()][-1]
        assert "forward" in vars(last) and next(last.parameters()).is_meta
        return model

    return offload


def prompt():
    import torch

    return torch.tensor([[5, 9, 13, 7, 21]])


def logits(model):
    return model(prompt()).logits.tolist()


def generate(model, **extra):
    return model.generate(input_ids=prompt(), max_new_tokens=8, do_sample=False, **extra).tolist()


def spy(calls):
    def forward(self, *args, **kwargs):
        calls.append(self)
        return original((type(self), "forward"))(self, *args, **kwargs)

    return forward


def negate(self, *args, **kwargs):
    output, *rest = original((type(self), "forward"))(self, *args, **kwargs)
    return -output, *rest


def attributes(model):
    """The raw values that a patch may touch."""
    return [
        vars(owner).get(name)
        for module in model.modules()
        for owner in (module, type(module))
        for name in ("forward", "_old_forward", "_hf_hook")
    ]


def check_surgery(model, scope):
    before, text, raw = logits(model), generate(model), attributes(model)
    calls = []
    with patch_attention(model, spy(calls), scope=scope) as patches:
        assert isinstance(patches, lazypatch.Group)
        assert logits(model) == before
        assert calls == [*find_attention(model).values()] and len(calls) == 3
        assert generate(model) == text
    patches = patch_attention(model, negate, scope=scope)
    assert logits(model) != before
    assert generate(model) != text
    patches.undo()
    assert (logits(model), generate(model)) == (before, text)
    assert all(now is then for now, then in zip(attributes(model), raw, strict=True))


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
@pytest.mark.parametrize("scope", ["instance", "class"])
@pytest.mark.parametrize("family", MODELS)
def test_surgery(family, scope):
    check_surgery(build(family), scope)


@heavy
@pytest.mark.parametrize("scope", ["instance", "class"])
def test_surgery_through_peft(scope):
    model = with_lora(build())
    assert "base_model.model.model.layers.0.self_attn" in find_attention(model)
    check_surgery(model, scope)


@heavy
@pytest.mark.parametrize("scope", ["instance", "class"])
@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
def test_surgery_under_offload_keeps_the_hooks(offload, family, scope):
    model = offload(family)
    check_surgery(model, scope)
    last = [*find_attention(model).values()][-1]
    hooked, entries = last.forward, []
    enter = last._hf_hook.pre_forward
    last._hf_hook.pre_forward = lambda *args, **kw: entries.append(1) or enter(*args, **kw)
    with patch_attention(model, negate, scope=scope):
        result = logits(model)
        assert last.forward is hooked and entries == [1] and next(last.parameters()).is_meta
        assert lazypatch.verify().ok
    plain = build(family)
    patch_attention(plain, negate)
    assert result == logits(plain)


@heavy
def test_instance_scope_leaves_other_models_alone_and_class_scope_does_not(offload):
    model, other, offloaded = build(), build(), offload()
    before = logits(model)
    with patch_attention(model, negate):
        changed = logits(model)
        assert logits(other) == logits(offloaded) == before != changed
    with patch_attention(model, negate, scope="class"):
        later = offload()
        assert logits(other) == logits(offloaded) == logits(later) == changed
    assert logits(other) == logits(offloaded) == logits(later) == before
    with patch_attention(model, negate, scope="class"):
        assert logits(later) == changed


@heavy
@pytest.mark.parametrize("scopes", [("instance", "class"), ("class", "instance")])
@pytest.mark.parametrize("offloaded", [False, True])
def test_instance_patch_hides_class_patch(offload, offloaded, scopes):
    model = offload() if offloaded else build()
    modules = [*find_attention(model).values()]
    calls = {"instance": [], "class": []}
    groups = {
        scope: patch_attention(
            model, spy(calls[scope]), scope=scope, layers=[1] if scope == "instance" else None
        )
        for scope in scopes
    }
    logits(model)
    assert calls == {"instance": [modules[1]], "class": [modules[0], modules[2]]}
    groups["instance"].undo()
    logits(model)
    assert calls["class"][2:] == modules


@heavy
def test_undo_holds_when_hooks_come_or_go_meanwhile(offload):
    from accelerate import cpu_offload
    from accelerate.hooks import remove_hook_from_module

    def unhook(model):
        for module in find_attention(model).values():
            remove_hook_from_module(module)

    for model, change in (build(), cpu_offload), (offload(), unhook):
        before = logits(model)
        with patch_attention(model, negate):
            changed = logits(model)
            change(model)
            assert logits(model) == changed != before
        assert logits(model) == before


@heavy
def test_module_with_a_forward_of_its_own():
    from accelerate import cpu_offload

    model = build()
    module = model.model.layers[2].self_attn
    module.forward = functools.partial(type(module).forward, module)
    cpu_offload(model)
    with pytest.raises(ValueError, match=r"forward of its own.*scope='instance'"):
        patch_attention(model, negate, scope="class")
    assert lazypatch.patches() == ()
    check_surgery(model, "instance")


@heavy
@pytest.mark.parametrize(
    "layers, expected", [([1], [1]), (range(2), [0, 1]), ((2, -1, 0), [0, 2]), ([], [])]
)
def test_layers(layers, expected):
    model, calls = build("gpt2"), []
    patch_attention(model, spy(calls), layers=iter(layers))
    logits(model)
    assert calls == [model.transformer.h[index].attn for index in expected]


@heavy
def test_second_patch_on_a_layer_conflicts_and_changes_nothing():
    model, calls = build(), []
    first = patch_attention(model, spy(calls), layers=[2])
    before = logits(model)
    with pytest.raises(PatchConflict, match=r"test_attention\.py"):
        patch_attention(model, negate)
    assert lazypatch.patches() == first.patches
    assert logits(model) == before and len(calls) == 2


@heavy
def test_copies_of_a_patched_model():
    model, calls = build(), []
    before = logits(model)
    with patch_attention(model, spy(calls)):
        twin = copy.deepcopy(model)
        assert logits(pickle.loads(pickle.dumps(model))) == logits(twin) == before
    logits(twin)
    assert calls == [*find_attention(twin).values()]


@heavy
@pytest.mark.parametrize("scope", ["instance", "class"])
def test_models_are_freed(offload, scope):
    for make, undo in (offload, True), (build, False):
        model = make()
        patches = patch_attention(model, negate, scope=scope)
        if undo:
            patches.undo()
        held = weakref.ref(model.model.layers[2].self_attn)
        del model
        gc.collect()
        assert held() is None


@heavy
def test_compiled_model_takes_the_patch_in_one_graph():
    import torch

    model = build()
    unpatched = original((type(model.model.layers[0].self_attn), "forward"))

    def forward(self, *args, **kwargs):
        output, weights = unpatched(self, *args, **kwargs)
        return -output, weights

    before = logits(model)
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    with patch_attention(compiled, forward):
        assert logits(compiled) == logits(model) != before
    assert logits(compiled) == before


@heavy
def test_model_without_attention_says_what_was_looked_at():
    from transformers import MambaConfig, MambaForCausalLM

    model = MambaForCausalLM(MambaConfig(vocab_size=8, hidden_size=8, num_hidden_layers=1))
    for call in find_attention, lambda model: patch_attention(model, negate):
        with pytest.raises(ValueError, match=r"MambaForCausalLM.*backbone\.layers.*MambaMixer"):
            call(model)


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
        assert seen == [None if family in ("falcon", "bloom", "gpt_neo") else 4] * 3 * 8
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
