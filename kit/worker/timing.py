"""Time calls, waiting for whichever accelerator the workload has started."""

from __future__ import annotations

import itertools
import sys
import time
from typing import Any, Callable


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


def time_block(work: Callable[[], Any], calls: int) -> tuple[float, float | None]:
    """Return the wall time and the CUDA event time per call, over `calls` calls in a row."""
    found = accelerator()
    if found is None:
        start = time.perf_counter()
        for _ in itertools.repeat(None, calls):
            work()
        return (time.perf_counter() - start) / calls, None
    name, backend = found
    events = [backend.Event(enable_timing=True) for _ in range(2)] if name == "cuda" else []
    wait = synchronize if name == "cuda" and backend.device_count() > 1 else backend.synchronize
    wait()
    if events:
        events[0].record()
    start = time.perf_counter()
    for _ in itertools.repeat(None, calls):
        work()
    if events:
        events[1].record()
    wait()
    wall = time.perf_counter() - start
    return wall / calls, events[0].elapsed_time(events[1]) / 1000 / calls if events else None
