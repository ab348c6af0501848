"""Give both sides a slow call at once, and let them run by turns of a few milliseconds.

The two calls then meet the same moments of a noisy machine. Each is charged the time that it was allowed to run,
which is its true time only if it computes throughout: a sleep, a device or a clock goes on during a stop.
"""

import select
import time

from kit.base import progress
from kit.bench.team import Team
from kit.model.comparison import Which
from kit.worker.messages import Timings, Turn

# A shorter call pairs well enough whole.
SHORTEST_CALL = 0.05
SLICE_MILLISECONDS = 10


def sliced_calls(teams: dict[Which, Team], expected: dict[Which, float]) -> dict[Which, Timings]:
    """Time one call on each of two stopped teams of one worker each, given about how long each takes."""
    windows: dict[Which, list[tuple[float, float]]] = {which: [] for which in teams}
    used = dict.fromkeys(teams, 0.0)
    timings: dict[Which, Timings] = {}
    while len(timings) < len(teams):
        # The side that is further from its end goes next, so that neither runs a long tail alone.
        which = min((each for each in teams if each not in timings), key=lambda each: used[each] / expected[each])
        team = teams[which]
        began = _now()
        if windows[which]:
            team.resume()
        else:
            team.send(Turn())
        has_ended = _has_news(team) or used[which] > team.timeout
        if has_ended:
            [timings[which]] = team.collect(Timings, "later call", extra_time=-used[which])
        team.pause()
        windows[which].append((began, _now()))
        used[which] += windows[which][-1][1] - began
        progress.checkpoint()
    return {which: each._replace(seconds=[_overlap(windows[which], *each.span)]) for which, each in timings.items()}


def _now() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def _has_news(team: Team) -> bool:
    poll = select.poll()
    poll.register(team.processes[0].channel.socket, select.POLLIN)
    return bool(poll.poll(SLICE_MILLISECONDS))


def _overlap(windows: list[tuple[float, float]], start: float, end: float) -> float:
    return sum(max(0, min(end, closed) - max(start, opened)) for opened, closed in windows)
