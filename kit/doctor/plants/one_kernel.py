"""Time a kernel of about a millisecond with `kit.measure`, and with Triton's own timer where there is one."""

import contextlib
import json

import torch

import kit
from kit.bench import gpu
from kit.worker import devices


def kernel() -> None:
    torch.cuda._sleep(1_700_000)


def by_triton() -> float | None:
    """Triton may be missing, or lack the C compiler that it needs."""
    with contextlib.suppress(Exception):
        from triton.testing import do_bench

        return float(do_bench(kernel, warmup=200, rep=1000)) / 1000
    return None


if __name__ == "__main__":
    held = torch.ones(1, device="cuda")
    seconds = kit.measure(kernel).time
    found = gpu.find(devices.in_use().identity())
    print(json.dumps({"seconds": seconds, "triton": by_triton(), "gpu": found and found.name()}))
