"""Read NVIDIA GPUs through NVML, from outside the workers. A figure that cannot be had is None."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# NVML's utilization looks back by up to this many seconds, at whatever ran then.
UTILIZATION_LAG = 1.0
# Hardware slowdown, thermal slowdowns and power brake. The other bits mean idle, a set clock, or the power cap,
# which any heavy kernel reaches on a healthy GPU.
_THROTTLED = 0x8 | 0x20 | 0x40 | 0x80


def _ask(question: Callable[[Any], Any]) -> Any:
    import pynvml

    # Some WSL2 drivers answer with bytes that are not text.
    with contextlib.suppress(pynvml.NVMLError, UnicodeDecodeError):
        pynvml.nvmlInit()
        return question(pynvml)
    return None


def driver() -> str | None:
    return _ask(lambda nvml: str(nvml.nvmlSystemGetDriverVersion()))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Gpu:
    uuid: str
    handle: Any = field(compare=False)

    def name(self) -> str:
        return str(_ask(lambda nvml: nvml.nvmlDeviceGetName(self.handle)) or "NVIDIA GPU")

    def utilization(self) -> float | None:
        rates = _ask(lambda nvml: nvml.nvmlDeviceGetUtilizationRates(self.handle))
        return None if rates is None else float(rates.gpu)

    def used_bytes(self) -> int | None:
        info = _ask(lambda nvml: nvml.nvmlDeviceGetMemoryInfo(self.handle))
        return None if info is None else int(info.used)

    def other_processes(self) -> int | None:
        running = _ask(lambda nvml: nvml.nvmlDeviceGetComputeRunningProcesses(self.handle))
        return None if running is None else sum(process.pid != os.getpid() for process in running)

    def is_throttled(self) -> bool:
        reasons = _ask(lambda nvml: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self.handle))
        return bool((reasons or 0) & _THROTTLED)


def installed() -> list[Gpu]:
    count = _ask(lambda nvml: nvml.nvmlDeviceGetCount()) or 0
    return [gpu for index in range(count) if (gpu := _by_index(index))]


def _by_index(index: int) -> Gpu | None:
    handle = _ask(lambda nvml: nvml.nvmlDeviceGetHandleByIndex(index))
    return None if handle is None else Gpu(str(_ask(lambda nvml: nvml.nvmlDeviceGetUUID(handle)) or index), handle)


def _by_uuid(uuid: str) -> Gpu | None:
    """CUDA takes the start of a UUID for the whole. NVML does not, but it alone knows the parts of a split GPU."""
    if matching := [gpu for gpu in installed() if gpu.uuid.startswith(uuid)]:
        return matching[0] if len(matching) == 1 else None
    handle = _ask(lambda nvml: nvml.nvmlDeviceGetHandleByUUID(uuid))
    return None if handle is None else Gpu(uuid, handle)


def visible() -> list[Gpu]:
    words = os.environ.get("CUDA_VISIBLE_DEVICES")
    if words is None:
        return installed()
    found = []
    for word in map(str.strip, words.split(",")):
        gpu = _by_index(int(word)) if word.isdigit() else _by_uuid(word) if word else None
        # CUDA stops reading at the first entry that names no GPU.
        if gpu is None:
            break
        found.append(gpu)
    return found


def find(identity: str | None) -> Gpu | None:
    """Find the GPU that a worker uses, from its UUID or, on old torch, its CUDA index."""
    if identity is None:
        return None
    if not identity.isdigit():
        return _by_uuid(f"GPU-{identity}") or _by_uuid(f"MIG-{identity}")
    # CUDA and NVML number devices differently, so an index is trusted only where they cannot disagree.
    gpus = visible()
    alike = len({gpu.name() for gpu in gpus}) == 1
    return gpus[int(identity)] if alike and int(identity) < len(gpus) else None
