"""For ``megatron_cpu``: tensors that are meant for a GPU are made on the CPU, and stay there."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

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


def with_originals(factories: Callable[[], set[Call]]) -> Callable[[], set[Call]]:
    """torch lists the wrappers, but is called back with the builtins under them."""
    return functools.lru_cache(1)(lambda: {*factories(), *map(inspect.unwrap, factories())})


def move_to_cpu(wrapped: Call, instance: object, args: Args, kwargs: Kwargs) -> Any:
    if args and is_gpu(args[0]):
        args = ("cpu", *args[1:])
    return make_on_cpu(wrapped, instance, args, kwargs)


def cuda(
    self: Any,
    device: object = None,
    non_blocking: bool = False,
    memory_format: object = torch.preserve_format,
) -> Any:
    return self.to("cpu", memory_format=memory_format)


def module_cuda(self: Any, device: object = None) -> Any:
    return self.cpu()


def pin_memory(self: Any, device: object = None) -> Any:
    return self


def cuda_type_names(wrapped: Call, tensor: Any, args: Args, kwargs: Kwargs) -> Any:
    """Give ``torch.cuda.*`` names, and take them too, so that ``a.type(b.type())`` works."""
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
