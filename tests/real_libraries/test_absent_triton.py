"""A scoped dummy lets Megatron 0.21 import without triton."""

import pytest

from tests.recipes.megatron_cpu.support import LOOPBACK


@pytest.mark.megatron
def test_a_scoped_dummy_lets_training_import_and_torch_sees_no_triton(project):
    output = project.code(
        """
        import importlib.util
        import sys
        import lazypatch

        lazypatch.dummy("triton", visible_to="megatron", version="3.5.0")
        lazypatch.replace("megatron.training.print_rank_0", lambda text: print("patched", text))
        assert "torch" not in sys.modules and "megatron" not in sys.modules

        import megatron.training.training
        import torch.utils._triton

        assert [patch.state for patch in lazypatch.patches()] == ["applied", "applied"]
        assert not torch.utils._triton.has_triton_package()
        assert "triton" not in sys.modules and importlib.util.find_spec("triton") is None
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        megatron.training.training.print_datetime("now")
        """,
        env=LOOPBACK,
    )
    assert output.splitlines()[-1].startswith("patched [now]")
