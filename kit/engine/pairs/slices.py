"""Give both sides a slow call at once, and let them run by turns of a few milliseconds.

The two calls then meet the same moments of a noisy machine. Each is charged the time that it was allowed to run,
which is its true time only if it computes throughout: a sleep, a device or a clock goes on during a stop.
"""

import select
import time

from kit.base import progress
from kit.engine.workers.group import WorkerGroup
from kit.model.comparison import Which
from kit.worker.messages import Timings, Turn

# A shorter call pairs well enough whole.
MIN_CALL_SECONDS = 0.05
SLICE_MILLISECONDS = 10


def sliced_calls(worker_groups: dict[Which, WorkerGroup], expected: dict[Which, float]) -> dict[Which, Timings]:
    """Time one call on each of two stopped teams of one worker each, given about how long each takes."""
    windows: dict[Which, list[tuple[float, float]]] = {which: [] for which in worker_groups}
    used = dict.fromkeys(worker_groups, 0.0)
    timings: dict[Which, Timings] = {}
    while len(timings) < len(worker_groups):
        # The side that is further from its end goes next, so that neither runs a long tail alone.
        which = min(
            (side for side in worker_groups if side not in timings), key=lambda side: used[side] / expected[side]
        )
        workers = worker_groups[which]
        began = _now()
        if windows[which]:
            workers.resume()
        else:
            workers.send(Turn())
        has_ended = _has_news(workers) or used[which] > workers.timeout
        if has_ended:
            [timings[which]] = workers.collect(Timings, "later call", extra_time=-used[which])
        workers.pause()
        windows[which].append((began, _now()))
        used[which] += windows[which][-1][1] - began
        progress.checkpoint()
    return {which: reply._replace(seconds=[_overlap(windows[which], *reply.span)]) for which, reply in timings.items()}


def _now() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def _has_news(workers: WorkerGroup) -> bool:
    poll = select.poll()
    poll.register(workers.processes[0].channel.socket, select.POLLIN)
    return bool(poll.poll(SLICE_MILLISECONDS))


def _overlap(windows: list[tuple[float, float]], start: float, end: float) -> float:
    return sum(max(0, min(end, closed) - max(start, opened)) for opened, closed in windows)
