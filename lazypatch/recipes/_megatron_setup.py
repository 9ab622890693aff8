"""Replacements that let Megatron start up without a GPU, used by ``megatron_cpu``."""

import inspect
import logging
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch

from lazypatch.recipes._megatron_tensors import Args, Call, Kwargs


def use_gloo(wrapped: Call, instance: object, args: Args, kwargs: Kwargs) -> Any:
    call = inspect.signature(wrapped).bind(*args, **kwargs)
    call.arguments.pop("device_id", None)
    if "nccl" in str(call.arguments.get("backend")).lower():
        call.arguments["backend"] = "gloo"
        call.arguments.pop("pg_options", None)
    return wrapped(*call.args, **call.kwargs)


def allow_no_cuda(wrapped: Call, instance: object, args: Args, kwargs: Kwargs) -> Any:
    call = inspect.signature(wrapped).bind(*args, **kwargs)
    call.arguments["allow_no_cuda"] = True
    return wrapped(*call.args, **call.kwargs)


def compile_missing_helpers() -> None:
    """Build the datasets' C++ helpers if missing: a wheel has them, a checkout does not."""
    if torch.distributed.get_rank() == 0 and not find_spec("megatron.core.datasets.helpers_cpp"):
        import_module("megatron.core.datasets.utils").compile_helpers()
    torch.distributed.barrier()


def set_rng_state(new_state: Any, device: object = -1, graph_safe: bool = False) -> None:
    torch.set_rng_state(new_state)


def allow_cpu_draws(module: ModuleType) -> None:
    """Silence Megatron's warning that the CPU's generator was used where it expects the GPU's.

    Under this recipe all random numbers come from the CPU's generator.
    """
    logging.getLogger(module.__name__).addFilter(_is_not_about_cpu_draws)


def _is_not_about_cpu_draws(record: logging.LogRecord) -> bool:
    return "CPU RNG state changed" not in str(record.msg)
