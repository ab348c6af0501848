"""Follow this process's memory and its GPU's utilization over a stretch of time."""

import mmap
import os
import statistics
import sys
import threading
import time
from typing import Any, ClassVar

import psutil

from kit.base.figures import MIB
from kit.timing import devices, gpu_peaks, nvml
from kit.timing.host_peak import HostPeak
from kit.timing.timeline import MAX_POINTS, Timeline, TimelinePoint, thinned

# A reading takes the interpreter's lock from the measured code, for up to a third of a millisecond.
READ_SECONDS = 0.05


class ResourceMonitor:
    """The readings make the timeline. The peaks come from elsewhere, so a spike between readings still counts."""

    _open: ClassVar[list["ResourceMonitor"]] = []

    def __init__(self) -> None:
        self.points: list[TimelinePoint] = []
        self.peaks: dict[str, int] = {}
        self.done = threading.Event()
        self.reading = threading.Lock()
        self.thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> "ResourceMonitor":
        # The GPU's counters are about to be reset, and a block around this one still needs what they show.
        for outer in self._open:
            outer._note_peaks()
        self._open.append(self)
        self.sizes = os.open("/proc/self/statm", os.O_RDONLY) if sys.platform == "linux" else None
        gpu_peaks.share()
        self.devices = devices.in_use()
        self.devices.reset_peaks()
        self.gpu = nvml.find(self.devices.identity())
        self.host = HostPeak()
        self.began = time.perf_counter()
        self.first = self._read()
        self.thread.start()
        return self

    def __exit__(self, *_: Any) -> None:
        # Waiting for the thread to wake and end would take longer than all the rest.
        with self.reading:
            self.done.set()
        self._open.remove(self)
        self._look_for_devices()
        self._read()
        self._note_peaks()
        self.peaks["host"], self.is_lower_bound = self.host.stop(self.peaks["host"])
        if self.sizes is not None:
            os.close(self.sizes)

    def _follow(self) -> None:
        while not self.done.wait(max(READ_SECONDS, (time.perf_counter() - self.began) / MAX_POINTS / 5)):
            with self.reading:
                if self.done.is_set():
                    return
                if self.devices.backend is None:
                    self._look_for_devices()
                self._read()

    def _look_for_devices(self) -> None:
        gpu_peaks.share()
        try:
            now = devices.in_use()
        except AttributeError:
            # The measured code is half way through importing torch.
            return
        if now != self.devices:
            self.devices, self.gpu = now, nvml.find(now.identity())

    def _resident(self) -> int:
        if self.sizes is None:
            return int(psutil.Process().memory_info().rss)
        # psutil makes several system calls, and each hands the interpreter's lock over again.
        return int(os.pread(self.sizes, 200, 0).split()[1]) * mmap.PAGESIZE

    def _read(self) -> TimelinePoint:
        host, on_gpu = self._resident(), self.devices.memory()
        self._note("host", host)
        self._note("allocated", on_gpu)
        self._note("reserved", self.devices.memory("reserved") if self.devices.name == "mps" else None)
        seconds, rate = time.perf_counter() - self.began, self.gpu.utilization() if self.gpu else None
        self.points.append(TimelinePoint(seconds, host / MIB, None if on_gpu is None else on_gpu / MIB, rate))
        return self.points[-1]

    def _note_peaks(self) -> None:
        for pool in ("allocated", "reserved"):
            self._note(pool, devices.in_use().memory(pool, "peak"))

    def _note(self, name: str, size: int | None) -> None:
        if size is not None:
            self.peaks[name] = max(size, self.peaks.get(name, 0))

    def figures(self) -> dict[str, Any]:
        """Return the fields of a `Measurement` that are not times."""
        peaks = {name: size / MIB for name, size in self.peaks.items()}
        own = [point for point in self.points if point.seconds > nvml.UTILIZATION_LAG]
        rates = [point.gpu_utilization for point in own if point.gpu_utilization is not None]
        return {
            "host_memory": peaks["host"],
            "host_memory_added": peaks["host"] - self.first.host_memory,
            "host_memory_is_lower_bound": self.is_lower_bound,
            "gpu_memory": peaks.get("allocated"),
            "gpu_memory_added": peaks["allocated"] - (self.first.gpu_memory or 0) if "allocated" in peaks else None,
            "gpu_memory_reserved": peaks.get("reserved"),
            "gpu_utilization": statistics.fmean(rates) if rates else None,
            "timeline": Timeline(thinned(self.points)),
        }
