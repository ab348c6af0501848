"""Read NVIDIA GPUs through NVML, from outside the workers. A figure that cannot be had is None."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

# Power cap, hardware slowdown, thermal slowdowns and power brake. The other bits only mean idle or a set clock.
_THROTTLED = 0x4 | 0x8 | 0x20 | 0x40 | 0x80


def _nvml() -> Any:
    import pynvml

    return pynvml


def _ask(question: Callable[[Any], Any]) -> Any:
    nvml = _nvml()
    with contextlib.suppress(nvml.NVMLError):
        nvml.nvmlInit()
        return question(nvml)
    return None


def driver() -> str | None:
    return _ask(lambda nvml: str(nvml.nvmlSystemGetDriverVersion()))  # type: ignore[no-any-return]


class Gpu:
    def __init__(self, handle: Any) -> None:
        self.handle = handle

    def name(self) -> str:
        return str(_ask(lambda nvml: nvml.nvmlDeviceGetName(self.handle)) or "NVIDIA GPU")

    def utilization(self) -> float | None:
        rates = _ask(lambda nvml: nvml.nvmlDeviceGetUtilizationRates(self.handle))
        return float(rates.gpu) if rates else None

    def used_bytes(self) -> int | None:
        info = _ask(lambda nvml: nvml.nvmlDeviceGetMemoryInfo(self.handle))
        return int(info.used) if info else None

    def processes(self) -> int:
        return len(_ask(lambda nvml: nvml.nvmlDeviceGetComputeRunningProcesses(self.handle)) or [])

    def is_throttled(self) -> bool:
        reasons = _ask(lambda nvml: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self.handle))
        return bool((reasons or 0) & _THROTTLED)


def _by_word(word: str) -> Gpu | None:
    if word.isdigit():
        handle = _ask(lambda nvml: nvml.nvmlDeviceGetHandleByIndex(int(word)))
    else:
        handle = _ask(lambda nvml: nvml.nvmlDeviceGetHandleByUUID(word))
    return None if handle is None else Gpu(handle)


def visible() -> list[Gpu]:
    words = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = _ask(lambda nvml: nvml.nvmlDeviceGetCount()) or 0
    chosen = [str(index) for index in range(count)] if words is None else words.split(",")
    return [gpu for word in chosen if count and (gpu := _by_word(word.strip()))]


def find(identity: str | None) -> Gpu | None:
    """Find the GPU that a worker uses, from its UUID or, on old torch, its CUDA index."""
    if identity is None:
        return None
    if not identity.isdigit():
        return _by_word(f"GPU-{identity}") or _by_word(f"MIG-{identity}")
    # CUDA and NVML number devices differently, so an index is trusted only where they cannot disagree.
    gpus = visible()
    alike = len({gpu.name() for gpu in gpus}) == 1
    return gpus[int(identity)] if alike and int(identity) < len(gpus) else None
