"""Give each pair a heap layout of its own.

Whether malloc hands a call's temporaries back to the system, and faults them in again on the next call, depends on
where a few long-lived blocks happen to lie. That can be a third of a workload's time. The same imports leave the same
free lists, so every pair would draw the same lot, and the interval would take it for a real change.
"""

from __future__ import annotations

import ctypes
import random

BLOCKS = 1000
# Larger blocks are mapped one by one, and freeing one would move malloc's thresholds.
LARGEST_BITS = 16


def shuffle(seed: int) -> None:
    """Allocate blocks of many sizes, and free a random part of them."""
    rng = random.Random(seed)
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    libc.free.restype, libc.free.argtypes = None, [ctypes.c_void_p]
    blocks = [libc.malloc(int(2 ** rng.uniform(4, LARGEST_BITS))) for _ in range(rng.randrange(BLOCKS))]
    for block in rng.sample(blocks, int(len(blocks) * rng.random())):
        libc.free(block)
