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
from kit.bench import gpu
from kit.bench.host_peak import HostPeak
from kit.model.timeline import MAX_MOMENTS, Moment, Timeline, thinned
from kit.worker import devices, gpu_peaks

# A reading takes the interpreter's lock from the measured code, for up to a third of a millisecond.
READ_SECONDS = 0.05


class Gauges:
    """The readings make the timeline. The peaks come from elsewhere, so a spike between readings still counts."""

    _open: ClassVar[list["Gauges"]] = []

    def __init__(self) -> None:
        self.moments: list[Moment] = []
        self.peaks: dict[str, int] = {}
        self.done = threading.Event()
        self.reading = threading.Lock()
        self.thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> "Gauges":
        # The GPU's counters are about to be reset, and a block around this one still needs what they show.
        for outer in self._open:
            outer._note_peaks()
        self._open.append(self)
        self.sizes = os.open("/proc/self/statm", os.O_RDONLY) if sys.platform == "linux" else None
        gpu_peaks.share()
        self.devices = devices.in_use()
        self.devices.reset_peaks()
        self.gpu = gpu.find(self.devices.identity())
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
        while not self.done.wait(max(READ_SECONDS, (time.perf_counter() - self.began) / MAX_MOMENTS / 5)):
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
            self.devices, self.gpu = now, gpu.find(now.identity())

    def _resident(self) -> int:
        if self.sizes is None:
            return int(psutil.Process().memory_info().rss)
        # psutil makes several system calls, and each hands the interpreter's lock over again.
        return int(os.pread(self.sizes, 200, 0).split()[1]) * mmap.PAGESIZE

    def _read(self) -> Moment:
        host, on_gpu = self._resident(), self.devices.memory()
        self._note("host", host)
        self._note("allocated", on_gpu)
        self._note("reserved", self.devices.memory("reserved") if self.devices.name == "mps" else None)
        seconds, rate = time.perf_counter() - self.began, self.gpu.utilization() if self.gpu else None
        self.moments.append(Moment(seconds, host / MIB, None if on_gpu is None else on_gpu / MIB, rate))
        return self.moments[-1]

    def _note_peaks(self) -> None:
        for pool in ("allocated", "reserved"):
            self._note(pool, devices.in_use().memory(pool, "peak"))

    def _note(self, name: str, size: int | None) -> None:
        if size is not None:
            self.peaks[name] = max(size, self.peaks.get(name, 0))

    def figures(self) -> dict[str, Any]:
        """Return the fields of a `Measurement` that are not times."""
        peaks = {name: size / MIB for name, size in self.peaks.items()}
        own = [moment for moment in self.moments if moment.seconds > gpu.UTILIZATION_LAG]
        rates = [moment.gpu_utilization for moment in own if moment.gpu_utilization is not None]
        return {
            "host_memory": peaks["host"],
            "host_memory_added": peaks["host"] - self.first.host_memory,
            "host_memory_is_lower_bound": self.is_lower_bound,
            "gpu_memory": peaks.get("allocated"),
            "gpu_memory_added": peaks["allocated"] - (self.first.gpu_memory or 0) if "allocated" in peaks else None,
            "gpu_memory_reserved": peaks.get("reserved"),
            "gpu_utilization": statistics.fmean(rates) if rates else None,
            "timeline": Timeline(thinned(self.moments)),
        }
