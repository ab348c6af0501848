"""This process's resident size, in bytes."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import re
import resource
import sys
from collections.abc import Iterable
from typing import NamedTuple

RUSAGE_UNIT = 1 if sys.platform == "darwin" else 1024
_POPULATE_READ, _POPULATE_WRITE = 22, 23
_LARGEST_MAPPING = 8 << 30


def _status(field: bytes, path: str = "/proc/self/status") -> int | None:
    with contextlib.suppress(OSError, IndexError), open(path, "rb", buffering=0) as file:
        return int(file.read().split(field, 1)[1].split(None, 1)[0]) * 1024
    return None


def resident() -> int | None:
    return _status(b"VmRSS:")


def resident_in(pids: Iterable[str]) -> int:
    return sum(_status(b"VmRSS:", f"/proc/{pid}/status") or 0 for pid in pids)


def shared_by_machine() -> int | None:
    """Return all shared memory and files in memory. They count in no process's size unless it has them mapped."""
    return _status(b"Shmem:", "/proc/meminfo")


def peak() -> int:
    # ru_maxrss is inherited across exec on Linux, so it serves only where there is no /proc.
    return _status(b"VmHWM:") or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RUSAGE_UNIT


def reset_peak() -> bool:
    """Return whether it could be done. Only Linux can. It also lowers `ru_maxrss`, so it is for workers alone."""
    with contextlib.suppress(OSError):
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
        return True
    return False


def take_over_pages() -> None:
    """Fault in now what a fork would fault in as it first touches it. That can be most of a short region's time."""
    libc = ctypes.CDLL(None)
    with open("/proc/self/maps") as file:
        mappings = [line.split()[:2] for line in file if "[v" not in line and " /dev/" not in line]
    for addresses, rights in mappings:
        start, end = (int(address, 16) for address in addresses.split("-"))
        if not (rights.startswith("r") and rights.endswith("p")) or end - start > _LARGEST_MAPPING:
            continue
        in_memory = ctypes.create_string_buffer((end - start) // mmap.PAGESIZE)
        libc.mincore(ctypes.c_void_p(start), ctypes.c_size_t(end - start), in_memory)
        for run in re.finditer(b"\x01+", in_memory.raw):
            first, size = start + run.start() * mmap.PAGESIZE, len(run[0]) * mmap.PAGESIZE
            # A kernel before 5.14 refuses, and the faults then come as before.
            libc.madvise(
                ctypes.c_void_p(first), ctypes.c_size_t(size), _POPULATE_WRITE if "w" in rights else _POPULATE_READ
            )


class Inherited(NamedTuple):
    """What a fork must add to its own figures to read as a process that did its imports itself."""

    peak: int = 0
    # A fork does not count the library pages that its parent had mapped until it touches them again.
    unmapped: int = 0

    @classmethod
    def of_this_process(cls) -> Inherited:
        return cls(peak(), resident() or 0)

    def after_fork(self) -> Inherited:
        return Inherited(self.peak, max(0, self.unmapped - (resident() or 0)))

    def total_peak(self) -> int:
        return max(self.peak, peak() + self.unmapped)
