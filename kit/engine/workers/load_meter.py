"""Measure how much of the machine other programs use while a pair is timed."""

import contextlib
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

from kit.engine import machine
from kit.engine.judge.load import TICK, WORKING_SHARE
from kit.engine.workers.group import WorkerGroup
from kit.engine.workers.processes import descendants
from kit.model.comparison import Which

# What ended threads and children have used is known only in ticks, so less than this may be rounding.
MIN_ENDED_SECONDS = 2.5 * TICK


class LoadMeter:
    """Adds up, over the timed stretches of one pair, what other programs used and how many threads each side ran."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.others_seconds = 0.0
        self.working_threads: dict[Which, int] = {}
        self.cpu_seconds: dict[Which, float] = {}

    @contextlib.contextmanager
    def measuring(self, worker_groups: Mapping[Which, WorkerGroup]) -> Iterator[None]:
        before = {which: _cpu_seconds(workers) for which, workers in worker_groups.items()}
        began, others = time.monotonic(), machine.busy_seconds() - time.process_time()
        yield
        self.seconds += time.monotonic() - began
        self.others_seconds += machine.busy_seconds() - time.process_time() - others
        for which, workers in worker_groups.items():
            old, new = before[which], _cpu_seconds(workers)
            used = [seconds - old.threads.get(thread, 0) for thread, seconds in new.threads.items()]
            self.cpu_seconds[which] = max(0, new.total - old.total)
            # Threads and children that have ended leave only their sum, and may have been several.
            ended = new.exact_total - old.exact_total - sum(used)
            used += [ended, ended] if ended >= MIN_ENDED_SECONDS else []
            least = max(TICK, WORKING_SHARE * max(used, default=0))
            self.working_threads[which] = sum(seconds >= least for seconds in used)
            self.others_seconds -= max(0, new.exact_total - old.exact_total)

    @property
    def load(self) -> float | None:
        """It can be below zero by a tick, which makes up for the pairs in which it is above by one."""
        return round(self.others_seconds / self.seconds, 2) if self.seconds else None


class _CpuTime(NamedTuple):
    """The totals are of a team and all that it has started. `total` is in whole ticks."""

    total: float
    exact_total: float
    threads: dict[tuple[int, int], float]


def _cpu_seconds(workers: WorkerGroup) -> _CpuTime:
    total = exact_total = 0.0
    threads: dict[tuple[int, int], float] = {}
    for pid in (pid for process in workers.processes for pid in (process.pid, *descendants(process.pid))):
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            user, system, *of_children = process.cpu_times()[:4]
            total += user + system + sum(of_children)
            # A worker that lives for less than a tick would count as another program. This is clock_getcpuclockid.
            own = time.clock_gettime(~pid << 3 | 2) if sys.platform == "linux" else user + system
            exact_total += own + sum(of_children)
            for thread in process.threads():
                threads[pid, thread.id] = _exact_seconds(pid, thread.id) or thread.user_time + thread.system_time
    return _CpuTime(total, exact_total, threads)


def _exact_seconds(pid: int, thread: int) -> float | None:
    """On a crowded machine a working thread may get only a tick or two, and rounding must not hide it."""
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/task/{thread}/schedstat").read_text().split()[0]) / 1e9
    return None
