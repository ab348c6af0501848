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
        return self.model() or "NVIDIA GPU"

    def model(self) -> str | None:
        name = _ask(lambda nvml: nvml.nvmlDeviceGetName(self.handle))
        return str(name) if name else None

    def bus(self) -> str | None:
        info = _ask(lambda nvml: nvml.nvmlDeviceGetPciInfo(self.handle))
        return None if info is None else str(info.busId)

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


def _by_cuda_index(index: int, order: str | None) -> list[Gpu]:
    """Return every GPU that CUDA may mean by this index. NVML's own indexes say nothing about that.

    CUDA counts along the PCI bus if its `order` says so. Otherwise it puts the fastest first, by a guess of its own,
    and follows the bus only among equals.
    """
    gpus = installed()
    if index >= len(gpus):
        return []
    models, buses = {gpu.model() for gpu in gpus}, {gpu: gpu.bus() or "" for gpu in gpus}
    follows_bus = order == "PCI_BUS_ID" or (len(models) == 1 and None not in models)
    return [sorted(gpus, key=buses.__getitem__)[index]] if follows_bus and all(buses.values()) else gpus


def _candidates() -> list[list[Gpu]]:
    """Return, for each GPU that CUDA shows, those that it may be."""
    words = os.environ.get("CUDA_VISIBLE_DEVICES")
    if words is None:
        return [[gpu] for gpu in installed()]
    shown = []
    for word in map(str.strip, words.split(",")):
        if word.isdigit():
            gpus = _by_cuda_index(int(word), os.environ.get("CUDA_DEVICE_ORDER"))
        else:
            gpus = [gpu] if word and (gpu := _by_uuid(word)) else []
        # CUDA stops reading at the first entry that names no GPU.
        if not gpus:
            break
        shown.append(gpus)
    return shown


def visible() -> list[Gpu]:
    """Return every GPU that a worker may use. Where an index is ambiguous, that is more than CUDA shows."""
    return list(dict.fromkeys(gpu for gpus in _candidates() for gpu in gpus))


def visible_names() -> list[str]:
    """Return a name for each GPU that CUDA shows. One that cannot be told gets all that it may have."""
    return [" or ".join(dict.fromkeys(gpu.name() for gpu in gpus)) for gpus in _candidates()]


def find(identity: str | None) -> Gpu | None:
    """Find the GPU that a worker uses, from what `Devices.identity` gave. Return None unless that is certain."""
    if not identity:
        return None
    if identity.startswith(("GPU-", "MIG-")):
        return _by_uuid(identity)
    if not identity.isdigit():
        return _by_uuid(f"GPU-{identity}") or _by_uuid(f"MIG-{identity}")
    # A side can set its own order, so this process's says nothing.
    gpus = _by_cuda_index(int(identity), order=None)
    return gpus[0] if len(gpus) == 1 else None
