"""Tell memory that keeps growing from a cache that fills, or from a heap that swells and shrinks.

Memory grows only if it rises in each fifth of the loop. The host's figure is the largest rise among the resident size,
the bytes that malloc and Python have handed out, the child processes' sizes, and the machine's shared memory.
"""

import itertools
from collections.abc import Sequence

import psutil

from kit.base.figures import MIB
from kit.worker.messages import Repeated

# The readings are cut into this many stretches, and each must add at least this share of the whole rise.
MIN_READINGS, MIN_RISE_SHARE = 5, 0.1
# A plain loop that leaks ends before it has taken this share of the machine's free memory.
MAX_LEAKED_SHARE = 0.25


def max_bytes() -> int:
    return int(MAX_LEAKED_SHARE * psutil.virtual_memory().available)


def per_call(sizes: Sequence[float], calls_per_reading: float, min_bytes: float = 1) -> float | None:
    """Return the MiB that a call keeps, if the lowest size kept rising to the end."""
    if len(sizes) < MIN_READINGS:
        return None
    starts = [len(sizes) * stretch // MIN_READINGS for stretch in range(MIN_READINGS + 1)]
    lows = [min(sizes[start:end]) for start, end in itertools.pairwise(starts)]
    rise = lows[-1] - lows[0]
    if rise < min_bytes or min(after - before for before, after in itertools.pairwise(lows)) < MIN_RISE_SHARE * rise:
        return None
    return rise / MIB / (starts[-2] * calls_per_reading)


def of_loop(ranks: Sequence[Repeated]) -> tuple[float | None, float | None]:
    """Return the growth of host and of GPU memory. The host's gauges overlap, and each misses some leaks."""
    rates = {
        gauge: per_call(
            list(map(sum, zip(*(rank.sizes[gauge] for rank in ranks), strict=False))), ranks[0].calls_per_reading
        )
        for gauge in ranks[0].sizes
    }
    on_gpu = rates.pop("gpu")
    # The resident size also grows by the gaps between what is kept, so malloc's own count is the truer if it is near.
    if 2 * (rates["allocated"] or 0) > (rates["resident"] or 0):
        del rates["resident"]
    return max(rate or 0 for rate in rates.values()) or None, on_gpu
