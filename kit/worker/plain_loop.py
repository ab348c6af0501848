"""Call the workload again and again, as a user's own loop would, and follow the memory that it keeps."""

from __future__ import annotations

import array
import math
import os
import sys
import time
from typing import Any, Callable

from ..timing import clock, devices, memory
from . import activity, heap
from .messages import Repeat, Repeated

MAX_READINGS = 25
# Python counts its small objects but not their sizes, and none is smaller than this.
MIN_OBJECT_BYTES = 16


GAUGES: dict[str, Callable[[], int | None]] = {
    "resident": memory.resident,
    # A small leak fills the heap's free blocks long before the resident size moves.
    "allocated": lambda: heap.allocated() + MIN_OBJECT_BYTES * sys.getallocatedblocks(),
    "children": lambda: memory.resident_in(activity.descendants()),
    # Ranks' readings are added up, and this one is the whole machine's.
    "shared": lambda: memory.shared_by_machine() if os.environ.get("LOCAL_RANK", "0") == "0" else 0,
    "gpu": lambda: devices.in_use().memory(),
}


def repeat(work: Callable[[], Any], order: Repeat) -> Repeated:
    """The figures go into arrays that are made beforehand, so that the loop itself keeps nothing."""
    stride = math.ceil(order.blocks / MAX_READINGS)
    seconds = array.array("d", [0] * order.blocks)
    sizes = {name: array.array("q", [0] * MAX_READINGS) for name in GAUGES}
    deadline = time.monotonic() + (order.limit or math.inf)
    max_size = (memory.resident() or 0) + (order.max_growth or math.inf)
    blocks = calls = 0
    while blocks < order.blocks and time.monotonic() < deadline and (memory.resident() or 0) < max_size:
        block = clock.time_block(work, order.calls, order.limit and max(1e-3, deadline - time.monotonic()))
        seconds[blocks] = block.seconds
        if blocks % stride == 0:
            for name, gauge in GAUGES.items():
                sizes[name][blocks // stride] = gauge() or 0
        blocks, calls = blocks + 1, calls + block.calls
    readings = {name: list(readings[: math.ceil(blocks / stride)]) for name, readings in sizes.items()}
    return Repeated(list(seconds[:blocks]), calls, readings, stride * order.calls)
