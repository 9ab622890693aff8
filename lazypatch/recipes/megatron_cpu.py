"""Run unmodified Megatron (megatron-core 0.16.1 and 0.21) on a CPU.

    lazypatch exec -p lazypatch.recipes.megatron_cpu torchrun --nproc-per-node 2 train.py

This patch set changes where tensors live, never the arithmetic. Every process loads it, so it
only names its replacements: they are imported with torch.
"""

import sys

from lazypatch import around, dummy, on_import, ref, replace, wrap

__all__: list[str] = []

_TENSORS = "lazypatch.recipes._megatron_tensors:"
_CUDA = "lazypatch.recipes._megatron_cuda:"
_SETUP = "lazypatch.recipes._megatron_setup:"


def _skip_call(wrapped: object, instance: object, args: object, kwargs: object) -> None:
    """For ``around``, which gives each target a function of its own, as torch._dynamo demands."""


def _has_training() -> bool:
    """Ask the path, not the metadata: beside the 0.16.1 wheel, only a checkout supplies it."""
    from importlib.util import find_spec

    return "megatron.training" in sys.modules or find_spec("megatron.training") is not None


# Tensors

for _name in (
    *("tensor", "as_tensor", "asarray", "scalar_tensor", "empty_strided", "eye"),
    *("empty", "zeros", "ones", "full", "rand", "randn", "randint"),
    *("empty_like", "zeros_like", "ones_like", "full_like"),
    *("rand_like", "randn_like", "randint_like"),
    *("arange", "linspace", "logspace", "randperm", "normal", "tril_indices", "triu_indices"),
    *("Tensor.new_tensor", "Tensor.new_empty", "Tensor.new_zeros", "Tensor.new_ones"),
    "Tensor.new_full",
):
    around(
        f"torch:{_name}",
        ref(_TENSORS + "make_on_cpu"),
        reason="device= names a GPU, and pin_memory= needs one",
    )
wrap(
    "torch.utils._device:_device_constructors",
    ref(_TENSORS + "with_originals"),
    reason='`with torch.device("meta")` knows the factories by identity',
)
for _name in ("torch:Tensor.to", "torch.nn:Module.to"):
    around(_name, ref(_TENSORS + "move_to_cpu"), reason="the destination is a GPU")
replace("torch:Tensor.cuda", ref(_TENSORS + "cuda"), reason="the destination is a GPU")
replace("torch.nn:Module.cuda", ref(_TENSORS + "module_cuda"), reason="the destination is a GPU")
replace("torch:Tensor.pin_memory", ref(_TENSORS + "pin_memory"), reason="pinning needs a GPU")
around(
    "torch:Tensor.type",
    ref(_TENSORS + "cuda_type_names"),
    reason="Megatron's optimizers accept only torch.cuda.* type names",
)

# torch.cuda. is_available() stays false, so that torch and other libraries keep to the CPU.

for _reason, _names in {
    "Megatron sets up parallel groups only if it finds a device": (
        "device_count",
        "current_device",
    ),
    "on a CPU, work is done by the time its call returns": (
        *("Stream", "Event", "stream", "current_stream", "default_stream"),
        "is_current_stream_capturing",
    ),
    "dropout now draws from the CPU's generator": (
        *("manual_seed", "initial_seed", "get_rng_state", "set_rng_state"),
    ),
    "Megatron logs the GPU's memory": ("memory_stats", "device_memory_used"),
}.items():
    for _name in _names:
        replace(f"torch.cuda:{_name}", ref(_CUDA + _name), reason=_reason)
for _name in (
    *("set_device", "set_stream", "synchronize", "reset_peak_memory_stats"),
    *("nvtx.range_push", "nvtx.range_pop"),
):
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
replace(
    "megatron.core.jit:jit_fuser",
    lambda function: function,
    reason="torch.compile would need a C++ compiler, and hides the code from a debugger",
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
    when=_has_training,
    missing="skip",  # 0.16.1 has no such module
    reason="there are no kernels to warm up",
)
