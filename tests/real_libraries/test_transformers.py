"""The engine on torch, transformers and megatron-core 0.16.1, and beside other import hooks."""

import pytest

from tests.support import M

pytestmark = pytest.mark.heavy

LLAMA = """
    from transformers import LlamaForCausalLM
    class Llama(LlamaForCausalLM): pass
"""


def test_registering_imports_nothing(project):
    output = project.code("""
        import sys, lazypatch
        lazypatch.replace("transformers:LlamaForCausalLM", lazypatch.ref("ours:Llama"))
        lazypatch.around("megatron.core.tensor_parallel.random.checkpoint", print)
        print({"torch", "transformers", "megatron"} & set(sys.modules))
    """)
    assert output == "set()\n"


@pytest.mark.parametrize(
    "first",
    [
        "pass",
        "import ours",
        "from transformers import LlamaForCausalLM",
        "import transformers.processing_utils",  # executes transformers again, past the hook
    ],
)
def test_auto_model_builds_the_replacement(project, first):
    project.write({"ours.py": LLAMA})
    output = project.code(f"""
        import sys, lazypatch
        lazypatch.replace("transformers:LlamaForCausalLM", lazypatch.ref("ours:Llama"))
        import transformers
        print([name for name in sys.modules if ".modeling_" in name])
        {first}
        from transformers import AutoModelForCausalLM, LlamaConfig
        config = LlamaConfig(
            vocab_size=8, hidden_size=8, intermediate_size=8, num_hidden_layers=1,
            num_attention_heads=2,
        )
        model = AutoModelForCausalLM.from_config(config)
        print(type(model), end=" ")
        print(transformers.LlamaForCausalLM, sys.modules["transformers"].LlamaForCausalLM)
        print(lazypatch.verify().ok)
        lazypatch.uninstall()
        print(transformers.LlamaForCausalLM is type(model).__base__)
    """)
    assert output.splitlines() == ["[]", " ".join(["<class 'ours.Llama'>"] * 3), "True", "True"]


def test_misspelt_model_fails_the_import_of_transformers(project):
    project.write({"patches.py": "import lazypatch as l\nl.replace('transformers:LamaModel', 1)"})
    result = project.lazypatch("-p", "patches.py", "-c", "import transformers", status=1)
    assert "did you mean 'LlamaModel'" in result.stderr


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


def test_around_under_torch_compile_and_on_a_c_method(project):
    project.write(
        {
            "model.py": """
                import torch
                def act(x): return x * 2
                class Net(torch.nn.Module):
                    def forward(self, x): return act(x)
            """
        }
    )
    output = project.code("""
        import lazypatch
        def plus(amount):
            return lambda wrapped, instance, args, kwargs: wrapped(*args, **kwargs) + amount
        lazypatch.around("model:act", plus(10))
        lazypatch.around("model:Net.forward", plus(100))
        import torch, model
        for thing in (model.act, model.Net()):
            print(torch.compile(thing, fullgraph=True, backend="eager")(torch.ones(1)).item())
        before = dict(vars(torch.Tensor))
        with lazypatch.around("torch:Tensor.type", plus("!")):
            print(torch.ones(1).type())
        print(torch.ones(1).type(), dict(vars(torch.Tensor)) == before)
    """)
    assert output.split() == ["12.0", "112.0", "torch.FloatTensor!", "torch.FloatTensor", "True"]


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


HOOKS = {
    "jaxtyping": (
        "from jaxtyping import install_import_hook as hook",
        "hook('m', 'typeguard.typechecked')",
    ),
    "typeguard": ("from typeguard import install_import_hook as hook", "hook('m')"),
}


@pytest.mark.parametrize("tool", HOOKS)
def test_type_checkers_hook_takes_effect_too(project, tool):
    project.write({"m.py": "def f(x: int = 0): return 1"})
    output = project.code(f"""
        import lazypatch
        {HOOKS[tool][0]}
        lazypatch.around("m:f", lambda f, _, args, kwargs: f(*args) + 10)
        with {HOOKS[tool][1]}:
            import m
        try:
            m.f("text")
        except Exception as error:
            print(m.f(), type(error).__name__)
    """)
    assert output == "11 TypeCheckError\n"


@pytest.mark.parametrize("order", [1, -1])
def test_ddtraces_hook_takes_effect_too(project, order):
    project.write({"m.py": M})
    output = project.code(f"""
        import lazypatch
        def theirs():
            from ddtrace.internal.module import ModuleWatchdog
            ModuleWatchdog.register_module_hook("m", lambda module: print("hooked"))
        def ours():
            lazypatch.around("m:f", lambda f, *_: f() + 10)
        for step in (theirs, ours)[::{order}]:
            step()
        import m
        print(m.f())
    """)
    assert output == "hooked\n11\n"
