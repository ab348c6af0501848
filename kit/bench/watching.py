"""Figures that are read from outside a team while it runs."""

import contextlib
import re
import statistics
import time
from pathlib import Path

import psutil

from kit.bench.gpu import Gpu
from kit.bench.processes import descendants
from kit.bench.team import Team

# NVML's utilization looks back by up to a second, into the other side's turn.
UTILIZATION_LAG = 1.0


def _own_peak(pid: int) -> int:
    """Return a child's peak, less the pages that it shares: those are counted once, in the worker."""
    with contextlib.suppress(psutil.Error, OSError):
        info = psutil.Process(pid).memory_full_info()
        status = Path(f"/proc/{pid}/status")
        peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
        return int(info.uss + max(0, int(peak[1]) * 1024 - info.rss) if peak else info.uss)
    return 0


class Family:
    """The peak of a team and its child processes together. A worker's own figure covers only itself."""

    def __init__(self, team: Team) -> None:
        self.team = team
        self.peak = 0

    def __call__(self) -> None:
        workers = [process.pid for process in self.team.processes]
        if children := [child for pid in workers for child in descendants(pid)]:
            with contextlib.suppress(psutil.Error):
                resident = sum(psutil.Process(pid).memory_info().rss for pid in workers)
                self.peak = max(self.peak, resident + sum(map(_own_peak, children)))


def cpu_seconds(team: Team) -> float:
    total = 0.0
    for process in team.processes:
        for pid in (process.pid, *descendants(process.pid)):
            with contextlib.suppress(psutil.Error):
                total += sum(psutil.Process(pid).cpu_times()[:4])
    return total


class Steady:
    """Over one long turn: GPU utilization, and TorchBench's cmem (USS) and gmem (the whole device)."""

    def __init__(self, team: Team | None, gpu: Gpu | None) -> None:
        self.pids = [process.pid for process in team.processes] if team else []
        self.gpu = gpu
        self.started = time.monotonic()
        self.rates: list[float] = []
        self.cmem: int | None = None
        self.gmem: int | None = None
        self.shared: int | None = None

    def __call__(self) -> None:
        if self.pids:
            with contextlib.suppress(psutil.Error):
                sizes = [psutil.Process(pid).memory_full_info() for pid in self.pids]
                self.cmem = max(self.cmem or 0, sum(size.uss for size in sizes))
                self.shared = sum(size.rss - size.uss for size in sizes)
        if self.gpu is None:
            return
        if self.pids and (used := self.gpu.used_bytes()) is not None:
            self.gmem = max(self.gmem or 0, used)
        if time.monotonic() - self.started > UTILIZATION_LAG and (rate := self.gpu.utilization()) is not None:
            self.rates.append(rate)

    @property
    def utilization(self) -> float | None:
        return statistics.fmean(self.rates) if self.rates else None
