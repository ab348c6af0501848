"""Start both sides alike, with the same random numbers and each rank on its GPU, whenever a library is imported."""

from __future__ import annotations

import contextlib
import os
import random
import sys
from typing import Any

from ..timing import gpu_peaks
from .after_import import after_import


def _value() -> int:
    return int(os.environ.get("RANK", "0") or 0)


def seed() -> None:
    """Seed whichever libraries the workload has imported."""
    random.seed(_value())
    # numpy loads its random module on first use, so it has to be asked for.
    with contextlib.suppress(AttributeError, KeyError):
        sys.modules["numpy"].random.seed(_value())
    with contextlib.suppress(AttributeError, KeyError):
        sys.modules["torch"].manual_seed(_value())


def begin(device: str) -> None:
    """Prepare what is imported already, and arrange to prepare the rest as it comes."""

    def start_torch(torch: Any) -> None:
        torch.manual_seed(_value())
        gpu_peaks.share()
        _choose_gpu(torch, device)

    seed()
    gpu_peaks.share()
    if "torch" in sys.modules:
        _choose_gpu(sys.modules["torch"], device)
    else:
        after_import("torch", start_torch)
    if "numpy.random" not in sys.modules:
        after_import("numpy.random", lambda module: module.seed(_value()))


def _choose_gpu(torch: Any, device: str) -> None:
    if device == "cuda" and "LOCAL_RANK" in os.environ and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
