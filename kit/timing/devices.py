"""The accelerators that this process has work on: how to wait for them, and how much memory they hold.

Nothing here starts a device. Looking one up takes a while, so it is done before a timer starts.

The wait covers every GPU on which torch holds memory. Event time and utilization are taken on the one that holds most.
"""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any, NamedTuple

from . import gpu_peaks, jax_queues


class Devices(NamedTuple):
    name: str = "cpu"
    # torch's module for the device, and the GPUs in use, the one that holds most first.
    backend: Any = None
    indexes: tuple[int, ...] = ()
    # JAX and CuPy, where they are imported. They too return before their work is done.
    jax: Any = None
    cupy: Any = None

    @property
    def is_asynchronous(self) -> bool:
        return any(library is not None for library in (self.backend, self.jax, self.cupy))

    def wait(self, output: Any = None) -> None:
        """Return once the queued work is done. `output` is the last call's, whose failure in JAX is raised here."""
        if self.jax is not None:
            jax_queues.wait(self.jax, output)
        if self.cupy is not None:
            self.cupy.cuda.Device().synchronize()
        for index in self.indexes:
            self.backend.synchronize(index)
        if self.backend is not None and not self.indexes:
            self.backend.synchronize()

    def memory(self, pool: str = "allocated", figure: str = "current") -> int | None:
        """Return the bytes of the `allocated` or `reserved` pool, `current` or at their `peak`, over all the GPUs."""
        if self.indexes:
            return sum(_memory(self.backend, index, pool, figure) for index in self.indexes)
        if self.name == "mps" and figure == "current":
            read = (
                self.backend.current_allocated_memory if pool == "allocated" else self.backend.driver_allocated_memory
            )
            return int(read())
        return None

    def reset_peaks(self) -> None:
        """Reset what `memory` returns. What the measured code reads from torch stays as it is."""
        for index in self.indexes:
            gpu_peaks.reset(self.backend, index)

    def identity(self) -> str | None:
        """Return the main NVIDIA GPU's UUID or, where torch is too old to know it, CUDA's word for it.

        That is an index among all the machine's GPUs, or whatever else `CUDA_VISIBLE_DEVICES` calls it.
        """
        if self.name != "cuda" or not self.indexes:
            return None
        index = self.indexes[0]
        if (uuid := getattr(self.backend.get_device_properties(index), "uuid", None)) is not None:
            return str(uuid)
        if "CUDA_VISIBLE_DEVICES" not in os.environ:
            return str(index)
        words = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
        return words[index].strip() if index < len(words) else None

    def room(self) -> tuple[float, float] | None:
        """Return the share of a GPU that this process has needed, and the share that is free, on the tightest one."""
        if self.name != "cuda" or not self.indexes:
            return None
        shares = []
        for index in self.indexes:
            free, total = self.backend.mem_get_info(index)
            shares.append((_memory(self.backend, index, "reserved", "peak") / total, free / total))
        return max(shares, key=lambda share: share[0] - share[1])

    def rounds_to_tf32(self) -> bool:
        """Return whether the settings let any float32 operator keep only ten bits of its inputs, as Ampere can."""
        if self.name != "cuda" or not self.indexes or os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
            return False
        if self.backend.get_device_capability(self.indexes[0])[0] < 8:
            return False
        flags = sys.modules["torch"].backends
        if not hasattr(flags, "fp32_precision"):
            return bool(flags.cudnn.allow_tf32 or flags.cuda.matmul.allow_tf32)
        # Each operator's setting reflects the wider ones and `allow_tf32`, which can itself no longer be read.
        return any(
            setting.fp32_precision == "tf32" for setting in (flags.cudnn.conv, flags.cudnn.rnn, flags.cuda.matmul)
        )


def in_use() -> Devices:
    jax: Any = sys.modules.get("jax")
    cupy: Any = sys.modules.get("cupy")
    of_torch = _of_torch(sys.modules.get("torch"))
    if hasattr(jax, "block_until_ready"):
        of_torch = of_torch._replace(jax=jax, name=_jax_device() or of_torch.name)
    # CuPy's pool is empty until it has used the GPU, and raises if there is none.
    with contextlib.suppress(RuntimeError):
        if hasattr(cupy, "get_default_memory_pool") and cupy.get_default_memory_pool().total_bytes():
            of_torch = of_torch._replace(cupy=cupy, name="cuda")
    return of_torch


def _of_torch(torch: Any) -> Devices:
    for name in gpu_peaks.BACKENDS:
        backend: Any = getattr(torch, name, None)
        if not getattr(backend, "is_initialized", bool)():
            continue
        held = {index: _memory(backend, index, "reserved", "peak") for index in range(backend.device_count())}
        # Waiting for a GPU that is not in use would start a context on it.
        used = sorted((index for index in held if held[index]), key=lambda index: -held[index])
        # Choosing a rank's GPU starts the backend, even if the rank then stays on the CPU.
        if used or "LOCAL_RANK" not in os.environ:
            return Devices(name, backend, tuple(used or [backend.current_device()]))
    has_mps = sys.platform == "darwin" and hasattr(torch, "mps") and torch.backends.mps.is_available()
    return Devices("mps", torch.mps) if has_mps and torch.mps.current_allocated_memory() else Devices()


def _jax_device() -> str | None:
    return "cuda" if {"cuda", "rocm", "gpu"} & set(jax_queues.backends()) else None


def _memory(backend: Any, index: int, pool: str, figure: str) -> int:
    statistics = gpu_peaks.statistics(backend, index)
    return int(statistics[f"{pool}_bytes"]["all"][figure]) if statistics else 0
