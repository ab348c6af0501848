"""Give each pair a heap layout of its own.

Whether malloc hands a call's temporaries back to the system, and faults them in again on the next call, depends on
where a few long-lived blocks happen to lie. That can be a third of a workload's time. The same imports leave the same
free lists, so every pair would draw the same lot, and the interval would take it for a real change.
"""

from __future__ import annotations

import ctypes
import functools
import random
from typing import Any

BLOCKS = 1000
# Larger blocks are mapped one by one, and freeing one would move malloc's thresholds.
LARGEST_BITS = 16


class _Totals(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _names = ("arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost")
    _fields_ = [(name, ctypes.c_size_t) for name in _names]


@functools.cache
def _mallinfo() -> Any:
    function = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if function:
        function.restype = _Totals
    return function


def allocated() -> int:
    """Return the bytes that malloc has handed out and not got back, or 0 where it does not tell."""
    totals = _mallinfo()() if _mallinfo() else _Totals()
    return int(totals.uordblks + totals.hblkhd)


def shuffle(seed: int) -> None:
    """Allocate blocks of many sizes, and free a random part of them."""
    rng = random.Random(seed)
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    libc.free.restype, libc.free.argtypes = None, [ctypes.c_void_p]
    blocks = [libc.malloc(int(2 ** rng.uniform(4, LARGEST_BITS))) for _ in range(rng.randrange(BLOCKS))]
    for block in rng.sample(blocks, int(len(blocks) * rng.random())):
        libc.free(block)
