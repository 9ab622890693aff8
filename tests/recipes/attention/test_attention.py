"""``patch_attention`` swaps the forward of each attention layer, and undo restores it."""

import copy
import functools
import gc
import pickle
import weakref

import pytest

import lazypatch
from lazypatch import PatchConflict, original
from lazypatch.recipes.attention import find_attention, patch_attention
from tests.recipes.attention.support import (
    MODELS,
    build,
    generate,
    heavy,
    logits,
    negate,
    with_lora,
)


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


def spy(calls):
    def forward(self, *args, **kwargs):
        calls.append(self)
        return original((type(self), "forward"))(self, *args, **kwargs)

    return forward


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
