"""The manager on megatron-core 0.16.1."""

import pytest

pytestmark = pytest.mark.forked

MEGATRON = """
    import functools, sys
    from lazypatch.mindspeed import MindSpeedPatchesManager as manager
    from lazypatch.mindspeed import is_megatron_training_available
    import lazypatch

    if sys.argv[1] == "loaded":
        import megatron.core.models.gpt.gpt_layer_specs
    calls = []

    def spy_wrapper(function):
        @functools.wraps(function)
        def spy(*args, **kwargs):
            calls.append(function.__name__)
            return function(*args, **kwargs)
        return spy

    class Norm:
        pass

    core = "megatron.core."
    manager.register_patch(core + "utils.divide", spy_wrapper)
    manager.register_patch(core + "mpu.get_tensor_model_parallel_world_size", lambda: 8)
    manager.register_patch(core + "transformer.TransformerConfig.__post_init__", spy_wrapper)
    manager.register_patch(core + "tensor_parallel.utils.VocabUtility."
                           "vocab_range_from_global_vocab_size", spy_wrapper)
    manager.register_patch(core + "models.gpt.gpt_layer_specs.LNImpl", Norm)
    manager.register_patch(core + "parallel_state.get_ring_group", lambda: "ring")
    manager.register_patch("megatron.training.get_args", lambda: "args", create_dummy=True)
    manager.register_patch("torch_npu.npu_rms_norm", create_dummy=True)
    manager.apply_patches()
    manager.apply_patches()
    assert not is_megatron_training_available()
    assert ("torch" in sys.modules) == ("megatron" in sys.modules) == (sys.argv[1] == "loaded")

    import torch_npu
    from megatron.core import parallel_state, utils
    from megatron.core.models.gpt import gpt_layer_specs
    from megatron.core.tensor_parallel import layers
    from megatron.core.tensor_parallel.utils import VocabUtility
    from megatron.core.transformer import TransformerConfig, torch_norm
    from megatron.training import get_args

    calls.clear()
    TransformerConfig(num_layers=2, hidden_size=8, num_attention_heads=2)
    assert VocabUtility().vocab_range_from_global_vocab_size(100, 1, 4) == (25, 50)
    assert calls == ["__post_init__", "vocab_range_from_global_vocab_size", "divide"], calls
    assert layers.divide is utils.divide
    assert layers.get_tensor_model_parallel_world_size() == 8
    assert gpt_layer_specs.LNImpl is Norm is not torch_norm.WrappedTorchNorm
    assert (parallel_state.get_ring_group(), get_args()) == ("ring", "args")
    assert not is_megatron_training_available()
    assert lazypatch.verify().ok, lazypatch.verify()

    manager.remove_patches()
    calls.clear()
    TransformerConfig(num_layers=2, hidden_size=8, num_attention_heads=2)
    assert layers.divide(6, 3) == 2 and calls == []
    assert gpt_layer_specs.LNImpl is torch_norm.WrappedTorchNorm
    assert not hasattr(parallel_state, "get_ring_group")
    print("done")
"""


@pytest.mark.heavy
@pytest.mark.parametrize("state", ["loaded", "not loaded"])
def test_real_megatron(project, state):
    project.write({"program.py": MEGATRON})
    assert project.python("program.py", state).stdout.endswith("done\n")
