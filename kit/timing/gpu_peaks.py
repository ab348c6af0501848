"""Let the kit and the measured code each reset torch's peaks of GPU memory, without the other losing any.

torch has one set of counters for each GPU. Whoever resets them first sets their values aside for the other, whose
later readings are raised to those values.

This covers `torch.cuda.memory_stats()` and what is built on it, but not C++ code that asks the allocator directly.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from collections.abc import Iterator
from typing import Any, Callable

BACKENDS = ("cuda", "xpu")
# Every public way to read or reset the counters ends in one of these, which it looks up in `torch._C` at each call.
_READERS = ("_cuda_memoryStats", "_xpu_memoryStats", "_accelerator_getDeviceStats")
_RESETTERS = ("_cuda_resetPeakMemoryStats", "_xpu_resetPeakMemoryStats", "_accelerator_resetPeakStats")

_is_kit = contextvars.ContextVar("is_kit", default=False)
# By whether they are the kit's, and the GPU's index.
_set_aside: dict[tuple[bool, int], Any] = {}


def share() -> None:
    """Start to follow resets, if torch is imported. Calling it again does nothing."""
    native = getattr(sys.modules.get("torch"), "_C", None)
    for names, wrap in ((_READERS, _reading), (_RESETTERS, _resetting)):
        for name in names:
            plain = getattr(native, name, None)
            if plain is not None and not hasattr(plain, "is_shared"):
                wrapper: Any = functools.wraps(plain)(wrap(plain))
                wrapper.is_shared = True
                setattr(native, name, wrapper)


def statistics(backend: Any, index: int) -> Any:
    """Return the allocator's statistics, with the peaks since the kit's own last reset."""
    with _asking(is_kit=True):
        return _read(backend, index)


def reset(backend: Any, index: int) -> None:
    """Reset the peaks for the kit alone."""
    share()
    with _asking(is_kit=True):
        backend.reset_peak_memory_stats(index)


@contextlib.contextmanager
def _asking(is_kit: bool) -> Iterator[None]:
    token = _is_kit.set(is_kit)
    try:
        yield
    finally:
        _is_kit.reset(token)


def _read(backend: Any, index: int) -> Any:
    # `memory_allocated` and its like flatten and sort every statistic, which takes ten times as long.
    return getattr(backend, "memory_stats_as_nested_dict", lambda _: {})(index)


def _reading(plain: Callable[[int], Any]) -> Callable[[int], Any]:
    def read(index: int) -> Any:
        return _raised(plain(index), _set_aside.get((_is_kit.get(), index)))

    return read


def _resetting(plain: Callable[[int], None]) -> Callable[[int], None]:
    def reset(index: int) -> None:
        is_kit = _is_kit.get()
        for name in BACKENDS:
            backend = getattr(sys.modules["torch"], name, None)
            if getattr(backend, "is_initialized", bool)():
                with _asking(not is_kit):
                    _set_aside[not is_kit, index] = _read(backend, index)
        plain(index)
        _set_aside.pop((is_kit, index), None)

    return reset


def _raised(now: Any, earlier: Any) -> Any:
    """Return the nested statistics `now`, with no peak lower than it was `earlier`."""
    if not isinstance(now, dict) or not isinstance(earlier, dict):
        return now
    if "peak" in now:
        return {**now, "peak": max(now["peak"], earlier.get("peak", 0))}
    return {name: _raised(part, earlier.get(name)) for name, part in now.items()}
