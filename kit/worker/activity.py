"""What this process and its helpers are doing, as Linux's scheduler counts it. Elsewhere only CPU time is known."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import resource
import sys
import threading
import time
from types import FrameType
from typing import Any, Callable, NamedTuple

_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_PTRACER = 0x59616D61
# A call that reads the clock this often may be running until a deadline.
MANY_CLOCK_READS = 5


class Activity(NamedTuple):
    """Running totals. `ready` is the time spent running or waiting for a core: by all threads, and by the main one."""

    ready: float
    main_ready: float
    # How often other Python threads and child processes have been woken.
    helper_wakes: int
    main_sleeps: int

    def since(self, before: Activity) -> Activity:
        wakes, sleeps = self.helper_wakes - before.helper_wakes, self.main_sleeps - before.main_sleeps
        return Activity(self.ready - before.ready, self.main_ready - before.main_ready, wakes, sleeps)


def now() -> Activity:
    reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
    queued = sum(_scheduled(task)[0] for task in glob.glob("/proc/self/task/*"))
    others = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
    # tqdm's monitor only wakes now and then to redraw a bar.
    others = [thread for thread in others if type(thread).__name__ != "TMonitor"]
    helpers = [f"/proc/self/task/{thread.native_id}" for thread in others]
    helpers += [task for child in descendants() for task in glob.glob(f"/proc/{child}/task/*")]
    return Activity(
        ready=time.process_time() + reaped.ru_utime + reaped.ru_stime + queued,
        main_ready=time.thread_time() + _scheduled("/proc/thread-self")[0],
        helper_wakes=sum(_scheduled(task)[1] for task in helpers),
        main_sleeps=resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw,
    )


def _scheduled(task: str) -> tuple[float, int]:
    """Return how long a thread has waited for a core, and how many times it got one."""
    with contextlib.suppress(OSError, ValueError), open(f"{task}/schedstat") as file:
        _, waited, slices = map(int, file.read().split())
        return waited / 1e9, slices
    return 0.0, 0


def descendants(pid: str = "self") -> list[str]:
    family = []
    for path in glob.glob(f"/proc/{pid}/task/*/children"):
        with contextlib.suppress(OSError), open(path) as file:
            for child in file.read().split():
                family += [child, *descendants(child)]
    return family


def adopt_orphans() -> None:
    """Keep a server that turns itself into a daemon among this process's descendants, so that it ends with it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def let_attach(pid: int) -> None:
    """Many systems let only an ancestor trace a process, unless the process itself says otherwise."""

    def allow() -> None:
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)

    if sys.platform == "linux":
        allow()
        os.register_at_fork(after_in_child=allow)


def watches_clock(work: Callable[[], Any]) -> bool:
    """Make one call, and say whether it keeps an eye on a clock."""
    reads = 0

    def count(frame: FrameType, event: str, function: Any) -> None:
        nonlocal reads
        if event == "c_call" and (getattr(function, "__module__", None) == "time" or function.__name__ == "now"):
            reads += 1
            if reads >= MANY_CLOCK_READS:
                sys.setprofile(None)

    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(None)
    return reads >= MANY_CLOCK_READS
