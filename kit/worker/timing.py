"""Time calls, waiting for whichever accelerator the workload has started."""

from __future__ import annotations

import itertools
import math
import sys
import time
from typing import Any, Callable, NamedTuple


def accelerator() -> tuple[str, Any] | None:
    """Return the name and torch module of the device in use, without starting one."""
    torch = sys.modules.get("torch")
    for name in ("cuda", "xpu"):
        backend: Any = getattr(torch, name, None)
        if getattr(backend, "is_initialized", bool)():
            return name, backend
    mps: Any = getattr(torch, "mps", None)
    if sys.platform == "darwin" and mps and torch and torch.backends.mps.is_available():
        return "mps", mps
    return None


def cuda() -> Any:
    found = accelerator()
    return found[1] if found and found[0] == "cuda" else None


def gpu_identity() -> str | None:
    """Return the current GPU's UUID or, where torch is too old to know it, its index."""
    backend = cuda()
    if backend is None:
        return None
    index = backend.current_device()
    return str(getattr(backend.get_device_properties(index), "uuid", index))


def synchronize() -> None:
    found = accelerator()
    if found is None:
        return
    name, backend = found
    backend.synchronize()
    if name == "cuda" and backend.device_count() > 1:
        for index in used_gpus(backend):
            backend.synchronize(index)


def used_gpus(backend: Any) -> list[int]:
    # Synchronising a GPU that is not in use would start a context on it.
    return [index for index in range(backend.device_count()) if backend.memory_reserved(index)]


def gpu_bytes(figure: str) -> int | None:
    """Sum an allocator figure, such as `max_memory_allocated`, over the GPUs."""
    found = accelerator()
    if found is None or not hasattr(found[1], figure):
        return None
    return sum(getattr(found[1], figure)(index) for index in range(found[1].device_count()))


def finishing(work: Callable[[], Any]) -> Callable[[], Any]:
    """JAX and CuPy also return before their work is done."""
    jax: Any = sys.modules.get("jax")
    cupy: Any = sys.modules.get("cupy")
    waits = [jax.block_until_ready] if hasattr(jax, "block_until_ready") else []
    if hasattr(cupy, "cuda") and cupy.cuda.is_available():
        waits.append(lambda _: cupy.cuda.Device().synchronize())

    def finished() -> Any:
        output = work()
        for wait in waits:
            wait(output)
        return output

    return finished if waits else work


def time_once(work: Callable[[], Any]) -> tuple[float, Any]:
    synchronize()
    start = time.perf_counter()
    output = work()
    synchronize()
    return time.perf_counter() - start, output


class Block(NamedTuple):
    """Wall time and CUDA event time, per call."""

    seconds: float
    event_seconds: float | None
    calls: int


def time_block(work: Callable[[], Any], calls: int, limit: float | None = None) -> Block:
    """Time `calls` calls in a row, or as many as fit in about `limit` seconds."""
    found = accelerator()
    if found is None:
        start = time.perf_counter()
        made = _repeat(work, calls, start + (limit or math.inf))
        return Block((time.perf_counter() - start) / made, None, made)
    name, backend = found
    events = [backend.Event(enable_timing=True) for _ in range(2)] if name == "cuda" else []
    wait = synchronize if name == "cuda" and backend.device_count() > 1 else backend.synchronize
    wait()
    if events:
        events[0].record()
    start = time.perf_counter()
    made = _repeat(work, calls, start + (limit or math.inf))
    if events:
        events[1].record()
    wait()
    wall = time.perf_counter() - start
    return Block(wall / made, events[0].elapsed_time(events[1]) / 1000 / made if events else None, made)


def _repeat(work: Callable[[], Any], calls: int, deadline: float) -> int:
    # The clock is read so seldom that it adds little even to the shortest call.
    stride, made = min(256, calls // 16 + 1), 0
    while made < calls and (not made or time.perf_counter() < deadline):
        count = min(stride, calls - made)
        for _ in itertools.repeat(None, count):
            work()
        made += count
    return made
