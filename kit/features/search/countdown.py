"""How much of a bisection is left."""

import math
import statistics
import time
from collections.abc import Callable

from kit.base.figures import count
from kit.model.comparison import Comparison


class Countdown:
    """A step is expected to take what those so far did, and the last as long as the ends, since it needs a verdict."""

    def __init__(self, ends: Comparison, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self.verdict_seconds = sum(pair.seconds + pair.start_seconds for pair in (*ends.pairs, *ends.loops))
        self.durations: list[float] = []
        self.began: float | None = None
        self.untried = 0

    def begin(self, untried: int) -> None:
        """A step begins, with this many revisions between the good one and the bad. With none, it is the last."""
        self.durations += [] if self.began is None else [self.clock() - self.began]
        self.began, self.untried = self.clock(), untried

    def __call__(self) -> str:
        probes = math.ceil(math.log2(self.untried + 1))
        usual = statistics.fmean(self.durations or [self.verdict_seconds])
        expected = [*[usual] * probes, max(usual, self.verdict_seconds)]
        seconds = max(0, expected[0] - (self.clock() - (self.began or 0))) + sum(expected[1:])
        left = f"{10 * max(1, math.ceil(seconds / 10))} s" if seconds < 110 else f"{round(seconds / 60)} min"
        return f"{count(probes + 1, 'step')} left, about {left}"
