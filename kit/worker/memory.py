"""This process's resident size, in bytes."""

from __future__ import annotations

import contextlib
import resource
import sys
from typing import NamedTuple


def _status(field: bytes) -> int | None:
    with contextlib.suppress(OSError, IndexError), open("/proc/self/status", "rb", buffering=0) as file:
        return int(file.read().split(field, 1)[1].split(None, 1)[0]) * 1024
    return None


def resident() -> int | None:
    return _status(b"VmRSS:")


def peak() -> int:
    # ru_maxrss is inherited across exec on Linux, so it serves only where there is no /proc.
    scale = 1 if sys.platform == "darwin" else 1024
    return _status(b"VmHWM:") or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * scale


def reset_peak() -> bool:
    """Return whether it could be done. Only Linux can."""
    with contextlib.suppress(OSError):
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
        return True
    return False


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
