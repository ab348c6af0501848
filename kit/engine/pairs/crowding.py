"""Notice that a side's threads are fighting other programs for the cores, which can slow its calls many times over."""

import contextlib
from collections.abc import Iterator

from kit.engine import machine
from kit.engine.judge.load import BUSY_CORES
from kit.engine.workers.group import WorkerGroup
from kit.engine.workers.load_meter import LoadMeter
from kit.model.comparison import Which

# After a quicker first call, the whole pair is soon known, and it tells better how many threads the calls use.
MIN_SECONDS = 2.0


class Crowded(Exception):
    """The step must begin again, with this many threads."""

    def __init__(self, threads: int) -> None:
        self.threads = threads


def check(threads: int, cores: int) -> None:
    """Raise `Crowded` if the machine has fewer free cores than that, now that the sides are idle."""
    free = max(1, int(cores - machine.load_now() + BUSY_CORES))
    if free < threads:
        raise Crowded(free)


@contextlib.contextmanager
def watching(which: Which, workers: WorkerGroup, cores: int) -> Iterator[None]:
    """Check after a slow first call, since the rest of its pair could take minutes."""
    meter = LoadMeter()
    with meter.measuring({which: workers}):
        yield
    threads = min(cores, meter.working_threads[which])
    if meter.seconds > MIN_SECONDS and threads > 1 and (meter.load or 0) > cores - threads + BUSY_CORES:
        workers.pause()
        check(threads, cores)
        workers.resume()
