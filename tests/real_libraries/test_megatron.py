"""Refs and ``verify()`` on megatron-core 0.16.1."""

import pytest

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("first", ["ours", "megatron.core.tensor_parallel.random"])
def test_ref_that_imports_half_of_megatron(project, first):
    project.write({"ours.py": "import megatron.core.models.gpt\ndef seed(): pass"})
    output = project.code(f"""
        import sys, lazypatch
        lazypatch.replace(
            "megatron.core.tensor_parallel.random:model_parallel_cuda_manual_seed",
            lazypatch.ref("ours:seed"),
        )
        import {first}
        for name in ("megatron.core.tensor_parallel.random", "megatron.core.tensor_parallel"):
            print(sys.modules[name].model_parallel_cuda_manual_seed is sys.modules["ours"].seed)
        print(lazypatch.verify().ok, sys.modules["megatron"].core.models.gpt.GPTModel.__name__)
    """)
    assert output.split()[-4:] == ["True", "True", "True", "GPTModel"]


def test_findings_on_megatron(project):
    output = project.code("""
        import lazypatch
        from megatron.core.models.gpt import GPTModel
        from megatron.core import tensor_parallel
        from megatron.core.models.common.language_module import language_module
        for module, name in (
            (tensor_parallel, "ColumnParallelLinear"), (language_module, "LanguageModule")
        ):
            lazypatch.replace((module, name), type("Ours", (getattr(module, name),), {}))
        for finding in lazypatch.verify().findings:
            print(finding.kind, finding.patch.target.partition(":")[2], finding.detail)
    """)
    assert "recursion ColumnParallelLinear" in output
    stale = next(line for line in output.splitlines() if line.startswith("stale LanguageModule"))
    assert "megatron.core.models.gpt.gpt_model.GPTModel" in stale


def test_around_on_swiglu_runs_for_its_compiled_caller(project):
    program = """
        import lazypatch, torch
        lazypatch.around(
            "megatron.core.fusions.fused_bias_swiglu:swiglu", lambda f, _, args, __: f(*args) * 0
        )
        from megatron.core.fusions import fused_bias_swiglu as fused
        assert hasattr(lazypatch.original((fused, "swiglu")), "_torchdynamo_inline")
        with torch.compiler.set_stance(force_backend="eager"):
            print(fused.bias_swiglu(torch.ones(1, 2), torch.ones(2)).item())
    """
    assert project.code(program).split()[-1] == "0.0"


def test_default_of_transformer_config_is_refused_and_the_cure_works(project):
    output = project.code("""
        import lazypatch
        CONFIG = "megatron.core.transformer.transformer_config:TransformerConfig"
        from megatron.core.transformer import TransformerConfig
        def show():
            config = TransformerConfig(num_layers=1, hidden_size=4, num_attention_heads=1)
            print(config.hidden_dropout, [each.kind for each in lazypatch.verify().findings])
        try: lazypatch.replace(f"{CONFIG}.hidden_dropout", 0.5)
        except lazypatch.PatchError as error: print("is a field" in str(error))
        lazypatch.around(
            f"{CONFIG}.__init__", lambda f, _, args, kw: f(*args, **{"hidden_dropout": 0.5, **kw})
        )
        show()
    """)
    assert output.splitlines()[-2:] == ["True", "0.5 []"]
