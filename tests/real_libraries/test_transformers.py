"""Patches on the lazy names of transformers."""

import pytest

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


def test_default_of_training_arguments_is_refused(project):
    patches = "import lazypatch as l\nl.replace('transformers:TrainingArguments.learning_rate', 1)"
    project.write({"patches.py": patches})
    program = "import transformers as t; print(t.TrainingArguments().learning_rate)"
    result = project.lazypatch("--strict", "-p", "patches.py", "-c", program, status=1)
    assert result.stdout == "" and "learning_rate is a field" in result.stderr


def test_function_that_a_decorator_of_llama_is_given(project):
    program = """
        import lazypatch
        calls = []
        target = "transformers.models.llama.modeling_llama:apply_rotary_pos_emb"
        lazypatch.around(target, lambda f, _, args, kw: calls.append(1) or f(*args, **kw))
        import torch, transformers as t
        sizes = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1)
        config = t.LlamaConfig(num_attention_heads=2, **sizes)
        t.LlamaForCausalLM(config)(torch.tensor([[1]]))
        print(calls)
    """
    assert project.code(program) == "[1]\n"
