"""CPU stand-ins for the functions and classes of ``torch.cuda``, used by ``megatron_cpu``."""

import collections
import contextlib
import os
import time
from typing import Any

import torch

# Devices and memory


def device_count() -> int:
    """Report one device for each rank on this machine, as scripts that count GPUs expect."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def current_device() -> int:
    """Return the index 0.

    ``"cpu"`` would not do, because Megatron calls ``torch.device("cuda", current_device())``.
    """
    return 0


class device(contextlib.nullcontext[None]):
    def __init__(self, device: object) -> None:
        super().__init__()


def memory_stats(device: object = None) -> dict[str, int]:
    return collections.defaultdict(int)


def device_memory_used(device: object = None) -> int:
    return 0


# Streams and events. CPU operations are synchronous, so there is never anything to wait for.


class Event:
    def __init__(self, *args: object, **kwargs: object) -> None:
        self._seconds: float | None = None

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("both events must be recorded before the time between them is read")
        return (end_event._seconds - self._seconds) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: object = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Stream:
    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def wait_event(self, event: object) -> None:
        pass

    def wait_stream(self, stream: object) -> None:
        pass

    def synchronize(self) -> None:
        pass


_STREAM = Stream()


def current_stream(device: object = None) -> Stream:
    return _STREAM


def default_stream(device: object = None) -> Stream:
    return _STREAM


def stream(stream: object) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def is_current_stream_capturing() -> bool:
    return False


# Random numbers. Megatron swaps the state of the GPU's generator to give each rank its own dropout.
# Dropout now uses the CPU's generator, so these functions act on that one.


def manual_seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


def initial_seed() -> int:
    return int(torch.initial_seed())


def get_rng_state(device: object = "cuda") -> Any:
    return torch.get_rng_state()


def set_rng_state(new_state: Any, device: object = "cuda") -> None:
    torch.set_rng_state(new_state)
