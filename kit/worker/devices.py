"""The accelerators that this process has work on: how to wait for them, and how much memory they hold.

Nothing here starts a device. Looking one up takes a while, so it is done before a timer starts.
"""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any, NamedTuple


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
        return any(each is not None for each in (self.backend, self.jax, self.cupy))

    def wait(self, output: Any = None) -> None:
        """Return once the queued work is done. JAX can wait only for an array, so it needs the last call's output."""
        if self.jax is not None and output is not None:
            self.jax.block_until_ready(output)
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
        for index in self.indexes:
            self.backend.reset_peak_memory_stats(index)

    def identity(self) -> str | None:
        """Return the main NVIDIA GPU's UUID or, where torch is too old to know it, its index."""
        if self.name != "cuda" or not self.indexes:
            return None
        return str(getattr(self.backend.get_device_properties(self.indexes[0]), "uuid", self.indexes[0]))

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
        """From Ampere on, float32 convolutions keep only ten bits of their inputs, unless that is turned off."""
        if self.name != "cuda" or not self.indexes or os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
            return False
        if self.backend.get_device_capability(self.indexes[0])[0] < 8:
            return False
        flags = sys.modules["torch"].backends
        # torch refuses to read these flags once its newer `fp32_precision` settings have been used.
        with contextlib.suppress(RuntimeError):
            return bool(flags.cudnn.allow_tf32 or flags.cuda.matmul.allow_tf32)
        return True


def in_use() -> Devices:
    jax: Any = sys.modules.get("jax")
    cupy: Any = sys.modules.get("cupy")
    found = _of_torch(sys.modules.get("torch"))
    if hasattr(jax, "block_until_ready"):
        found = found._replace(jax=jax, name=_jax_device() or found.name)
    # CuPy's pool is empty until it has used the GPU, and raises if there is none.
    with contextlib.suppress(RuntimeError):
        if hasattr(cupy, "get_default_memory_pool") and cupy.get_default_memory_pool().total_bytes():
            found = found._replace(cupy=cupy, name="cuda")
    return found


def _of_torch(torch: Any) -> Devices:
    for name in ("cuda", "xpu"):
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
    # JAX's public way to ask would start its backends.
    started = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", {})
    return "cuda" if {"cuda", "rocm", "gpu"} & set(started) else None


def _memory(backend: Any, index: int, pool: str, figure: str) -> int:
    # `memory_allocated` and its like flatten and sort every statistic, which takes ten times as long.
    statistics: Any = getattr(backend, "memory_stats_as_nested_dict", lambda _: {})(index)
    return int(statistics[f"{pool}_bytes"]["all"][figure]) if statistics else 0
