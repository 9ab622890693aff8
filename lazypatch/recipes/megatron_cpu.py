"""Run unmodified Megatron (megatron-core 0.16.1 and 0.21) on a CPU.

    lazypatch exec -p lazypatch.recipes.megatron_cpu torchrun --nproc-per-node 2 train.py

This patch set changes where tensors live, never the arithmetic. See docs/porting.md.

Every Python process of the job loads this module, so it must not import torch. The replacements
that need torch live in the ``_megatron_*`` modules, and ``ref`` imports them when a patch applies.
"""

import sys

from lazypatch import around, dummy, group, on_import, ref, replace
from lazypatch.recipes._megatron_factories import FACTORIES

__all__: list[str] = []

_TENSORS = "lazypatch.recipes._megatron_tensors:"
_CUDA = "lazypatch.recipes._megatron_cuda:"
_SETUP = "lazypatch.recipes._megatron_setup:"

_METHOD = "torch._tensor:Tensor."


def _skip_call(wrapped: object, instance: object, args: object, kwargs: object) -> None:
    """An ``around`` wrapper that turns its target into a no-op.

    ``around`` makes a separate function for each target. Replacing them all with one shared no-op
    would break torch._dynamo, which refuses to have one function under names with different tracing
    rules.
    """


def _replace_in_cuda(*names: str, reason: str) -> None:
    for name in names:
        replace(f"torch.cuda:{name}", ref(_CUDA + name), reason=reason)


def _exists(module: str) -> bool:
    """Whether the module can be imported. ``requires=`` needs metadata, which a checkout lacks."""
    from importlib.util import find_spec

    return module in sys.modules or find_spec(module) is not None


def _has_training() -> bool:
    return _exists("megatron.training")  # the 0.16.1 wheel lacks it


# torch keeps many of these functions in tables of its own, which describe them and are no concern
# of a port. So no patch is early, and none is to remark on those tables.
with group("megatron_cpu", early=False):
    # Tensors. Methods are patched through torch._tensor, not torch, so that they are in place
    # before torch.nn builds its list of the methods that lazy parameters allow.

    for _target in (
        *(f"torch:{name}" for name in FACTORIES),
        *(f"{_METHOD}new_{name}" for name in ("tensor", "empty", "zeros", "ones", "full")),
    ):
        around(_target, ref(_TENSORS + "make_on_cpu"), reason="device= and pin_memory= need a GPU")
    for _target in (_METHOD + "to", "torch.nn:Module.to"):
        around(_target, ref(_TENSORS + "move_to_cpu"), reason="the destination is a GPU")
    replace(_METHOD + "cuda", ref(_TENSORS + "cuda"), reason="the destination is a GPU")
    replace(
        "torch.nn:Module.cuda", ref(_TENSORS + "module_cuda"), reason="the destination is a GPU"
    )
    replace(_METHOD + "pin_memory", ref(_TENSORS + "pin_memory"), reason="pinning needs a GPU")
    around(_METHOD + "record_stream", _skip_call, reason="there are no streams")
    around(
        _METHOD + "type",
        ref(_TENSORS + "cuda_type_names"),
        reason="Megatron's optimizers accept only torch.cuda.* type names",
    )

    # TorchScript looks the factories up by identity, which the wrappers break.

    around(
        "torch.jit._builtins:_find_builtin",
        ref(_TENSORS + "find_original"),
        reason="torch.jit.script would refuse a function that calls a wrapped factory",
    )

    # torch.cuda. is_available() stays false, so that other libraries keep to the CPU.

    _replace_in_cuda("device_count", reason="with no device, Megatron sets up no parallel groups")
    _replace_in_cuda("current_device", "device", reason="Megatron names a GPU by its index")
    _replace_in_cuda("memory_stats", "device_memory_used", reason="Megatron logs the GPU's memory")
    _replace_in_cuda(
        *("Stream", "Event", "stream", "current_stream", "default_stream"),
        "is_current_stream_capturing",
        reason="on a CPU, work is done by the time its call returns",
    )
    _replace_in_cuda(
        *("manual_seed", "initial_seed", "get_rng_state", "set_rng_state"),
        reason="dropout now draws from the CPU's generator",
    )
    for _name in ("set_device", "set_stream", "synchronize", "nvtx.range_push", "nvtx.range_pop"):
        around(f"torch.cuda.{_name}", _skip_call, reason="there is no GPU to tell")
    for _name in ("init_process_group", "new_group"):
        around(
            f"torch.distributed.distributed_c10d:{_name}",
            ref(_SETUP + "use_gloo"),
            reason="NCCL and device_id= need a GPU",
        )

    # megatron.core

    dummy(
        "triton",
        visible_to="megatron",
        version="3.5.0",
        reason="Megatron imports triton for kernels that a CPU run never calls",
    )
    on_import(
        "megatron.core.jit",
        lambda jit: jit.disable_jit_fuser(),
        reason="jit_fuser is torch.compile, which needs a C++ compiler and defeats debuggers",
    )
    replace(
        "megatron.core.tensor_parallel.random:_set_cuda_rng_state",
        ref(_SETUP + "set_rng_state"),
        reason="it goes past torch.cuda.set_rng_state, straight to the GPU's generator",
    )
    on_import(
        "megatron.core.tensor_parallel.random",
        ref(_SETUP + "allow_cpu_draws"),
        reason="Megatron warns at each draw from the CPU's generator, which is now the only one",
    )
    around(
        "megatron.core.transformer.moe.moe_utils:maybe_move_tensor_to_cpu",
        ref(_TENSORS + "heed_as_numpy"),
        reason="it ignores as_numpy= for a tensor that is on the CPU already",
    )

    # megatron.training

    around(
        "megatron.training.initialize:initialize_megatron",
        ref(_SETUP + "allow_no_cuda"),
        when=_has_training,
        reason="it asserts that CUDA is available",
    )
    replace(
        "megatron.training.initialize:_compile_dependencies",
        ref(_SETUP + "compile_missing_helpers"),
        when=_has_training,
        reason="it builds CUDA kernels, and runs make in a wheel that has no Makefile",
    )
    around(
        "megatron.training.initialize:set_jit_fusion_options",
        _skip_call,
        when=_has_training,
        reason="its warm-up would draw from the generator that initializes the weights",
    )
    replace(
        "megatron.training.utils:get_device_arch_version",
        lambda: 10,
        when=_has_training,
        reason="it asks the GPU, and below 10 Megatron demands CUDA_DEVICE_MAX_CONNECTIONS",
    )
    around(
        "megatron.training.kernel_warmup:warmup_training_kernels",
        _skip_call,
        when=lambda: _has_training() and _exists("megatron.training.kernel_warmup"),
        reason="there are no kernels to warm up",
    )
