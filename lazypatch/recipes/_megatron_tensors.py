"""Wrappers that keep tensors on the CPU when code asks for a GPU, used by ``megatron_cpu``."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from lazypatch.recipes._megatron_factories import FACTORIES

Call = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def is_gpu(device: object) -> bool:
    if isinstance(device, str):
        return device.partition(":")[0] == "cuda"
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return type(device) is int  # an index, as from torch.cuda.current_device()


def make_on_cpu(wrapped: Call, instance: object, args: Args, kwargs: Kwargs) -> Any:
    if is_gpu(kwargs.get("device")):
        kwargs["device"] = "cpu"
    if kwargs.get("pin_memory"):
        kwargs["pin_memory"] = False
    return wrapped(*args, **kwargs)


def move_to_cpu(wrapped: Call, instance: object, args: Args, kwargs: Kwargs) -> Any:
    if args and is_gpu(args[0]):
        args = ("cpu", *args[1:])
    return make_on_cpu(wrapped, instance, args, kwargs)


def cuda(self: Any, device: object = None, non_blocking: bool = False, **options: object) -> Any:
    return self.to("cpu", **options)


def module_cuda(self: Any, device: object = None) -> Any:
    return self.cpu()


def pin_memory(self: Any, device: object = None) -> Any:
    return self


def cuda_type_names(wrapped: Call, tensor: Any, args: Args, kwargs: Kwargs) -> Any:
    """Make ``Tensor.type()`` return the ``torch.cuda.*`` names that Megatron's optimizers need.

    It accepts those names too, so that ``a.type(b.type())`` still works.
    """
    if args:
        args = (_cpu_type(args[0]), *args[1:])
    elif "dtype" in kwargs:
        kwargs["dtype"] = _cpu_type(kwargs["dtype"])
    result = wrapped(*args, **kwargs)
    if isinstance(result, str) and result.count(".") == 1:  # not torch.meta.* or torch.sparse.*
        return result.replace("torch.", "torch.cuda.")
    return result


def _cpu_type(kind: Any) -> object:
    if isinstance(kind, str):
        return kind.replace("torch.cuda.", "torch.")
    return kind.dtype if getattr(kind, "is_cuda", False) else kind


def heed_as_numpy(wrapped: Call, instance: object, args: Args, kwargs: Kwargs) -> Any:
    """Honour ``as_numpy=``, which ``maybe_move_tensor_to_cpu`` ignores for a CPU tensor."""
    result = wrapped(*args, **kwargs)
    as_numpy = args[1] if len(args) > 1 else kwargs.get("as_numpy")
    return result.numpy() if as_numpy and torch.is_tensor(result) else result


def find_original(wrapped: Call, instance: object, args: Args, kwargs: Kwargs) -> Any:
    """Let TorchScript find a wrapped factory's operator, by looking up the builtin under it."""
    (function,) = args
    found = wrapped(function)
    if found is None and any(function is factory for factory in _wrapped_factories()):
        return wrapped(inspect.unwrap(function))
    return found


def _wrapped_factories() -> list[Call]:
    return [getattr(torch, name) for name in FACTORIES]
