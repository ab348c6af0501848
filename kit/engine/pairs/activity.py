"""Tell from a side's turns whether stopping it would change its time.

There are three signs of that: nothing in the worker is ready to run, as in a sleep; other threads or child processes
wake during calls, as a prefetching loader does; or the first calls after a stop take another time than the rest, as
when a connection expires. Helpers that wait are seen only on Linux. The cost of a stop is seen only on the CPU, in
calls of under 50 ms.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from kit.worker.messages import Timings

# The share of its time that a side may spend with no thread ready to run, and still count as computing.
IDLE_SHARE = 0.1
SLICED_IDLE_SHARE = 0.04
# Less idle time than this may be the machine's own doing.
MIN_IDLE_SECONDS = 0.002
MIN_WAKES = 3
RESTART_FACTOR, MIN_RESTARTS = 1.5, 5
# Fetching a CPU's caches again, after the other side has used them, takes up to about this long.
REFILL_SECONDS = 0.003


@dataclass
class ActivityLog:
    calls: int = 0
    helper_wakes: int = 0
    # The turns' length, and the part of that in which no thread was ready to run, or the main one was not.
    length: float = 0
    idle: float = 0
    main_idle: float = 0
    # For each turn after a stop: how long its first block took, and how long its other blocks usually did.
    restarts: list[tuple[float, float]] = field(default_factory=list)

    def add(self, replies: list[Timings], was_stopped: bool) -> None:
        slowest = max(replies, key=lambda reply: sum(reply.seconds))
        if slowest.activity is None:
            return
        ready, main_ready, wakes, sleeps = slowest.activity
        length = slowest.span[1] - slowest.span[0]
        self.length += length
        # A thread that never slept lost the time to a hypervisor, and was not waiting for anything.
        if sleeps:
            self.idle += max(0, length - ready)
            self.main_idle += max(0, length - main_ready)
        if not was_stopped:
            # A stop wakes every helper, so they are counted only where there was none.
            self.calls += slowest.calls
            self.helper_wakes += wakes
        elif len(slowest.seconds) > 1 and not slowest.aside:
            # A call with a set-up of its own never comes straight after a stop.
            first, *rest = (seconds * slowest.calls / len(slowest.seconds) for seconds in slowest.seconds)
            self.restarts.append((first, max(statistics.median(rest), 1e-9)))

    def against_stops(self, on_cpu: bool) -> str:
        """Return why this side must run without stops, or nothing. A device's work ends with each turn."""
        if self.has_helpers:
            return "it has threads or processes that work beside its calls"
        if on_cpu and self.idle > max(MIN_IDLE_SECONDS, IDLE_SHARE * self.length):
            return "it waits for a clock, a file or a server"
        return ""

    @property
    def restart_factor(self) -> float:
        """How many times as long the first block after a stop takes as the rest."""
        if len(self.restarts) < MIN_RESTARTS:
            return 1
        return statistics.median(first / rest for first, rest in self.restarts)

    @property
    def restart_seconds(self) -> float:
        return statistics.median([first - rest for first, rest in self.restarts] or [0])

    @property
    def has_helpers(self) -> bool:
        return self.helper_wakes >= max(1, min(MIN_WAKES, self.calls))

    @property
    def computes_throughout(self) -> bool:
        return self.main_idle < SLICED_IDLE_SHARE * self.length


def stops_distort(sides: Sequence[ActivityLog]) -> bool:
    """Say whether the first calls after a stop take another time than the rest, in a way that could move the ratio.

    A workload that streams through much memory pays a little after every stop, and pays it alike on both sides.
    """
    factors = [side.restart_factor for side in sides]
    if min(factors) <= 1 / RESTART_FACTOR:
        return True
    is_small = max(side.restart_seconds for side in sides) < REFILL_SECONDS
    is_alike = max(factors) - min(factors) < RESTART_FACTOR - 1
    return max(factors) >= RESTART_FACTOR and not (is_small and is_alike)
