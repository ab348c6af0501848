"""Figures that are read from outside a team while it runs."""

import contextlib
import re
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from kit.base.figures import MIB
from kit.engine.workers.group import WorkerGroup
from kit.engine.workers.processes import descendants
from kit.timing.nvml import UTILIZATION_LAG, Gpu
from kit.timing.timeline import TimelinePoint, thinned

# Asking NVML takes a lock in the driver, which the workload may need.
GPU_READ_SECONDS = 0.05


def _sizes(pid: int) -> tuple[int, int]:
    """Return a process's resident size, and the part that it shares with no other. macOS tells that only to root."""
    process = psutil.Process(pid)
    with contextlib.suppress(psutil.AccessDenied):
        info = process.memory_full_info()
        return info.rss, info.uss
    resident = process.memory_info().rss
    return resident, resident


class _ChildMemory(NamedTuple):
    """Its size and its peak leave out the pages that it shares, which are counted once for the whole tree."""

    size: int = 0
    peak: int = 0
    shared: int = 0


def _memory_of(pid: int) -> _ChildMemory:
    with contextlib.suppress(psutil.Error, OSError):
        resident, own = _sizes(pid)
        status = Path(f"/proc/{pid}/status")
        peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
        return _ChildMemory(own, own + (max(0, int(peak[1]) * 1024 - resident) if peak else 0), resident - own)
    return _ChildMemory()


class TimelineRecorder:
    """One side's memory and GPU utilization over time, on a clock that leaves out its turns and its rival's."""

    def __init__(self, gpus: list[Gpu]) -> None:
        # Which GPU the side uses is known only later, so each has its bytes and its utilization in every reading.
        self.readings: list[tuple[float, int, dict[Gpu, tuple[int | None, float | None]]]] = []
        self.held = dict.fromkeys(gpus, 0)
        self.seconds = 0.0
        self.resume()

    def resume(self) -> None:
        """Go on from the last reading. What a GPU has gained since then is the rival's."""
        self.resumed = self.gpus_due = time.monotonic()
        self.began = self.resumed - self.seconds
        self.others = {gpu: (gpu.used_bytes() or 0) - held for gpu, held in self.held.items()}

    def add(self, host_bytes: int, is_last: bool = False) -> None:
        now, on_gpus = time.monotonic(), {}
        if now >= self.gpus_due or is_last:
            self.gpus_due = now + GPU_READ_SECONDS
            on_gpus = {gpu: self._read(gpu, is_own=now - self.resumed > UTILIZATION_LAG) for gpu in self.held}
        self.seconds = now - self.began
        self.readings.append((self.seconds, host_bytes, on_gpus))

    def _read(self, gpu: Gpu, is_own: bool) -> tuple[int | None, float | None]:
        used = gpu.used_bytes()
        self.held[gpu] = max(0, (used or 0) - self.others[gpu])
        return None if used is None else self.held[gpu], gpu.utilization() if is_own else None

    def points(self, gpu: Gpu | None, unmapped: int) -> list[TimelinePoint]:
        points = []
        for seconds, host_bytes, on_gpus in self.readings:
            held, rate = on_gpus.get(gpu, (None, None)) if gpu else (None, None)
            points.append(
                TimelinePoint(seconds, (host_bytes + unmapped) / MIB, None if held is None else held / MIB, rate)
            )
        return thinned(points)


class ProcessTree:
    """The peak of a team and its child processes together. A worker's own figure covers only itself."""

    def __init__(
        self, workers: WorkerGroup, timeline_recorder: TimelineRecorder | None = None, counts_workers: bool = True
    ) -> None:
        self.workers = workers
        # A worker that only starts a command is no part of it.
        self.counts_workers = counts_workers
        self.timeline_recorder = timeline_recorder
        self.peak = 0

    def __call__(self, is_last: bool = False) -> None:
        workers = [process.pid for process in self.workers.processes]
        children = [_memory_of(child) for pid in workers for child in descendants(pid)]
        if not children and not self.timeline_recorder:
            return
        with contextlib.suppress(psutil.Error):
            resident = sum(psutil.Process(pid).memory_info().rss for pid in workers)
            if not self.counts_workers:
                resident = max((child.shared for child in children), default=0)
            if children:
                self.peak = max(self.peak, resident + sum(child.peak for child in children))
            if self.timeline_recorder:
                self.timeline_recorder.add(resident + sum(child.size for child in children), is_last)


class Steady:
    """Over one long turn: GPU utilization and throttling, and TorchBench's cmem (USS) and gmem (the whole device)."""

    def __init__(self, process_tree: ProcessTree, gpu: Gpu | None, whole_device: bool) -> None:
        self.process_tree = process_tree
        self.pids = [process.pid for process in process_tree.workers.processes] if whole_device else []
        self.gpu = gpu
        self.started = time.monotonic()
        self.rates: list[float] = []
        self.throttled = False
        self.cmem: int | None = None
        self.gmem: int | None = None
        self.shared: int | None = None

    def __call__(self) -> None:
        self.process_tree()
        if self.pids:
            with contextlib.suppress(psutil.Error):
                sizes = [_sizes(pid) for pid in self.pids]
                self.cmem = max(self.cmem or 0, sum(own for _, own in sizes))
                self.shared = sum(resident - own for resident, own in sizes)
        if self.gpu is None:
            return
        self.throttled |= self.gpu.is_throttled()
        if self.pids and (used := self.gpu.used_bytes()) is not None:
            self.gmem = max(self.gmem or 0, used)
        if time.monotonic() - self.started > UTILIZATION_LAG and (rate := self.gpu.utilization()) is not None:
            self.rates.append(rate)

    @property
    def utilization(self) -> float | None:
        return statistics.fmean(self.rates) if self.rates else None
